import copy
import time

import pytest

from alerts.delivery.spec import read_spec
from probes.errors import MeshglassError
from probes.mesh.foreign.translate import File, Files, translate
from probes.mesh.model import Limits
from probes.mesh.reader import parse_mesh
from tests.maddash_files import BACK, ENDS, A, B, C, check, maddash_yaml, template, translated
from tests.support import ROOT

DATA = ROOT.parent / "shared/formats/data"
LOSS = "check_loss.pl -w 0.001 -c 0.1 -r 2700"
SPEED = "check_throughput.pl -w 1: -c .5: -r 86400"


def mesh_of(*files):
    return translated(*files).reading.mesh


def said(made, *words):
    return any(all(word in warning for word in words) for warning in made.warnings)


@pytest.mark.parametrize(
    ("command", "kind", "metric", "statistic", "limits"),
    [
        ("check_throughput.pl -w .1: -c .01:", "throughput", "throughput", None, (100, 10)),
        ("check_throughput.pl --warning=13.34: --critical 6.67:", "throughput", "throughput", None, (13340, 6670)),
        ("check_loss.pl -w0.001 -c 1e-1", "latency", "loss", None, (0.001, 0.1)),
        ("check_owdelay.pl -lp -w 0 -c 0", "latency", "loss", None, (0, 0)),
        ("check_owdelay.pl -l -w 3 -c 6", "latency", "loss", None, (0.5, 1)),
        ("check_owdelay.pl -l --total -w 3 -c 60", "latency", "loss", None, (0.05, 1)),
        ("check_owdelay.pl -w 25 -c 50", "latency", "delay", "min", (25, 50)),
        ("check_owdelay.pl -q p95 -w -5:25 -c ~:50", "latency", "delay", "p95", (25, 50)),
        ("check_rtt.pl -w 100 -c 50", "rtt", "rtt", "min", (50, 50)),
        ("check_ping_loss.pl -w 1 -c 500", "rtt", "loss", None, (1, 100)),
        ("check_traceroute.pl -w :1 -c :2", "trace", "paths", None, (1, 2)),
        ("check_path_mtu.pl -w 9000: -c 1500:", "trace", "mtu", None, (9000, 1500)),
        ("check_retransmits.pl -w 100 -c 1000", "throughput", "retransmits", None, (100, 1000)),
        ("check_esmond --event-type packet-loss-rate --warning .01 --critical .1", "latency", "loss", None, (1, 10)),
        ("check_esmond --event-type throughput -w 8e8: -c 1e8:", "throughput", "throughput", None, (800, 100)),
    ],
)  # fmt: skip
def test_each_plugin_becomes_a_metric_with_limits_in_our_unit(command, kind, metric, statistic, limits):
    mesh = mesh_of(maddash_yaml(f"{command} -r 600 {ENDS}"))

    grid = mesh.grids["G"]
    assert (mesh.tests[grid.test].kind, grid.metric, grid.statistic) == (kind, metric, statistic)
    assert (grid.limits, grid.window_s, grid.stale_after_s) == (Limits(*limits), 600, 600)
    assert mesh.tests[grid.test].every_s <= 200


def test_a_bare_throughput_limit_is_taken_as_a_floor_and_says_so():
    made = translated(maddash_yaml(f"check_throughput.pl -w 1 -c .5 -r 86400 {ENDS}"))

    assert made.reading.mesh.grids["G"].limits == Limits(1000, 500)
    assert said(made, "-w 1: -c .5:")


def test_options_narrow_the_test():
    test = mesh_of(maddash_yaml(f"{SPEED} -6 -p udp --udpbandwidth 2000000000 --tool pscheduler/nuttcp {ENDS}")).tests[
        "G"
    ]

    assert (test.ip_version, test.spec.protocol, test.spec.bandwidth_bps, test.spec.tool) == (6, "udp", 2e9, "nuttcp")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"check_disk -w 1 {ENDS}", "'check_disk' is no perfSONAR plugin"),
        (f"check_pscheduler_raw.pl -w 6 -c 3 -r 60 {ENDS}", "counts results"),
        (f"{LOSS} -s %row", "pools many paths"),
        (f"check_loss.pl -w 1 -c 2 {ENDS}", "lacks --range"),
        (f"check_loss.pl -w fast -c 2 -r 60 {ENDS}", "'fast' is not a Nagios range"),
        (f"check_loss.pl -w 9:3 -c 2 -r 60 {ENDS}", "holds no value"),
        (f"check_loss.pl -w 1: -c 2: -r 60 {ENDS}", "points the wrong way"),
        (f"{LOSS} -s %row.nothing -d %col", "no address"),
        (f"{LOSS} -s %row;reboot -d %col", "no address"),
    ],
)
def test_a_command_that_cannot_be_translated_gives_no_colour_and_is_named(command, words):
    made = translated(maddash_yaml(command))

    assert made.reading is None
    assert said(made, "/checks/c0/params/command", words)


def test_unknown_options_and_keys_are_named():
    command = check(f"{LOSS} --filter a:b -Z 3 --compare {ENDS}", colour="red")
    made = translated(maddash_yaml(command, grid={"size": 1}, theme="dark"))

    assert said(made, "--filter, -Z, --compare")
    assert all(said(made, "unknown", key) for key in ("colour", "size", "theme"))


def test_a_forward_and_a_reverse_check_share_a_test_and_a_grid():
    groups = {"all": [A], "far": [B, C]}
    checks = check(f"{LOSS} {ENDS}", "Loss"), check(f"{LOSS} {BACK}", "Back")
    mesh = mesh_of(maddash_yaml(*checks, grid={"columns": "far"}, groups=groups))

    assert set(mesh.tests["G"].pairs()) == {(A, B), (A, C), (B, A), (C, A)}
    assert list(mesh.grids) == ["G"]
    assert [(one.name, one.reverse) for one in mesh.maddash.grids["G"].checks] == [("Loss", False), ("Back", True)]


def test_opposite_checks_with_other_limits_get_a_grid_each():
    checks = check(f"{LOSS} {ENDS}", "Loss"), check(f"check_loss.pl -w 1 -c 2 -r 2700 {BACK}", "Back")
    mesh = mesh_of(maddash_yaml(*checks))

    assert {name: (grid.test, grid.limits.warning) for name, grid in mesh.grids.items()} == {
        "G": ("G", 0.001),
        "g-back": ("G", 1),
    }


@pytest.mark.parametrize(
    ("grid", "pairs"),
    [
        ({"columnAlgorithm": "afterSelf"}, {(A, B), (A, C), (B, C)}),
        ({"columnAlgorithm": "BEFORESELF"}, {(B, A), (C, A), (C, B)}),
        ({"excludeChecks": {A: [B], B: [], "default": ["all"]}}, {(A, C), (B, A), (B, C)}),
    ],
)
def test_cells_left_out_are_no_pairs(grid, pairs):
    assert set(mesh_of(maddash_yaml(f"{LOSS} {ENDS}", grid=grid)).tests["G"].pairs()) == pairs


def test_rows_are_sorted_by_label_or_stay_as_listed():
    members = [{"id": C, "label": "Zed", "pstoolkiturl": "https://c.example.net/"}]
    mesh = mesh_of(maddash_yaml(f"{LOSS} {ENDS}", grid={"rowOrder": "alphabetical"}, groupMembers=members))

    assert (mesh.maddash.grids["G"].rows, mesh.maddash.grids["G"].columns) == ((C, A, B), (A, B, C))
    assert mesh.hosts[C].label == "Zed"
    assert mesh.maddash.members[C].properties == {"pstoolkiturl": "https://c.example.net/"}


def test_variables_give_addresses_and_limits():
    members = [
        {"id": 1, "floor": 5, "map": {"default": {"ip": "192.0.2.1"}, "3": {"ip": "192.0.2.9"}}},
        {"id": 2, "floor": 1, "map": {"default": {"ip": "192.0.2.2"}}},
        {"id": 3, "floor": 1, "map": {"default": {"ip": "192.0.2.3"}}},
    ]
    command = "check_throughput.pl -w %row.floor: -c .5: -r 86400 -s %row.map.ip -d %col.map.ip"
    mesh = mesh_of(maddash_yaml(command, groups={"all": [1, 2, 3]}, groupMembers=members))

    assert (mesh.hosts["1"].ipv4, mesh.hosts["1"].aliases) == ("192.0.2.1", ("192.0.2.9",))
    assert mesh.hosts["1"].perfsonar
    assert mesh.grids["G"].limits == Limits(1000, 500)
    assert mesh.grids["G"].override_for("1", "3").limits == Limits(5000, 500)


@pytest.mark.parametrize(("other", "agents"), [("127.0.0.2", 2), (B, 0)])
def test_loopback_members_get_agents_unless_they_would_probe_beyond_it(other, agents):
    mesh = mesh_of(maddash_yaml(f"{LOSS} {ENDS}", groups={"all": ["127.0.0.1", other]}))

    assert sum(host.agent for host in mesh.hosts.values()) == agents


def test_a_members_other_interface_is_another_host_but_its_ipv6_address_is_not():
    members = [{"id": f"m{n}", "ip": f"192.0.2.{n}", "fast": f"198.51.100.{n}", "v6": f"2001:db8::{n}"} for n in (1, 2)]
    checks = {key: check(f"{SPEED} -s %row.{key} -d %col.{key}") for key in ("ip", "v6", "fast")}
    grids = [{"name": key, "rows": "all", "columns": "all", "checks": [key]} for key in checks]
    mesh = mesh_of({"groups": {"all": ["m1", "m2"]}, "groupMembers": members, "checks": checks, "grids": grids})

    assert mesh.paths(mesh.tests["v6"])[0] == ("m1", "m2", 6)
    assert mesh.paths(mesh.tests["fast"])[0] == ("m1 (198.51.100.1)", "m2 (198.51.100.2)", 4)


def test_a_command_map_becomes_overrides_on_the_right_direction():
    def command(warning):
        return f"check_loss.pl -w {warning} -c 9 -r 60 {BACK}"

    commands = {"default": command(1), A: {"default": command(2), C: command(3)}}
    grid = mesh_of(maddash_yaml(check(commands))).grids["G"]

    assert [grid.override_for(source, A).limits.warning for source in (B, C)] == [2, 3]
    assert (grid.limits.warning, grid.override_for(A, B)) == (1, None)


@pytest.mark.parametrize(("command", "confirm"), [(LOSS, 3), (SPEED, 1)])
def test_retries_confirm_only_with_results_that_come_meanwhile(command, confirm):
    retried = check(f"{command} {ENDS}", retryAttempts=3, retryInterval=300)

    assert mesh_of(maddash_yaml(retried)).grids["G"].confirm == confirm


def test_a_templates_test_and_hosts_are_reused_and_its_grids_can_be_listed():
    generated = "Campus - Campus - owamp - Loss"
    boards = [{"name": "Both", "grids": [{"name": "G"}, {"name": generated}, {"name": "Gone"}]}]
    made = translated(maddash_yaml(f"{LOSS} {ENDS}", dashboards=boards), template(owamp={"test": "latencybg"}))

    mesh = made.reading.mesh
    assert (list(mesh.hosts), list(mesh.tests)) == (["a", "b", "c"], ["owamp"])
    assert mesh.dashboards["both"].grids == ("G", "owamp-loss")
    assert said(made, "'Both' lacks", "Gone")


def test_a_grid_in_the_file_replaces_the_generated_one_of_its_name():
    theirs = maddash_yaml(f"check_loss.pl -w 1 -c 2 -r 60 {ENDS}", grid={"name": "Campus - Campus - owamp - Loss"})
    mesh = mesh_of(template(owamp={"test": "latencybg"}), theirs)

    (grid,) = mesh.grids.values()
    assert (grid.limits, mesh.dashboards["campus"].grids) == (Limits(1, 2), (grid.name,))


def test_a_broken_report_is_left_out_alone():
    leaf = {"type": "rule", "selector": {"type": "grid"}, "match": {"type": "status", "status": 3}}
    rule = leaf | {"problem": {"severity": 3, "category": "X", "message": "Down"}}
    reports = [{"id": "good", "rule": rule}, {"id": "bad", "rule": leaf}]
    made = translated(maddash_yaml(f"{LOSS} {ENDS}", reports=reports, defaultReport="good"))

    assert (list(made.reading.mesh.maddash.reports), made.reading.mesh.maddash.default_report) == (["good"], "good")
    assert said(made, "'bad' is left out")


def notice(*filters, **parameters):
    parameters = {"from": "Dash <dash@example.net>", "to": ["noc@example.net"], **parameters}
    filters = [{"type": kind, "value": value} for kind, value in filters]
    return {"name": "To the NOC", "type": "email", "problemReportFrequency": 86400, "filters": filters} | {
        "parameters": parameters
    }


def test_a_notice_becomes_a_channel_and_its_password_goes_nowhere_else():
    server = {"address": "mail.example.net", "username": "u", "password": "hunter2", "odd": 1}
    mail = notice(
        ("dashboard", "D"), ("site", "Bee"), ("category", "PERFORMANCE"), mailServer=server, bcc="x@example.net"
    )
    sections = {"dashboards": [{"name": "D", "grids": [{"name": "G"}]}], "groupMembers": [{"id": B, "label": "Bee"}]}
    made = translated(
        maddash_yaml(f"{LOSS} {ENDS}", notifications=[mail, {"name": "S", "type": "servicenow"}], **sections)
    )

    channel, hidden = map(read_spec, made.translation.channels)
    assert (channel.name, channel.grids, channel.sites) == ("to-the-noc", ["G"], [B])
    assert (channel.severities, channel.remind_every) == (["warning", "critical"], "24h")
    assert (channel.sender, channel.security, channel.password) == ("dash@example.net", "starttls", "hunter2")
    assert (channel.to, hidden.to) == (["noc@example.net"], ["x@example.net"])
    assert "hunter2" not in made.text + "".join(made.warnings)
    assert said(made, "servicenow is not supported")


def test_a_filter_that_finds_nothing_does_not_pass_everything():
    made = translated(maddash_yaml(f"{LOSS} {ENDS}", notifications=[notice(("grid", "Gone"))]))

    assert made.translation.channels == []
    assert said(made, "no such grid: Gone")


def test_too_many_cells_are_refused_before_any_is_made():
    data = maddash_yaml(f"{LOSS} {ENDS}", groups={"all": [f"h{n}.example.net" for n in range(1000)]})
    started = time.process_time()

    with pytest.raises(MeshglassError, match="/grids/0: rows x columns x checks pass the limit of 200,000"):
        translated(data)
    assert time.process_time() - started < 1


def test_tasks_get_maddashs_default_checks_under_its_names():
    tasks = {kind: {"test": kind} for kind in ("latencybg", "trace", "rtt")}
    shown = {"_meta": {"display-name": "Hub speed"}, "reference": {"display-task-group": ["Hubs"]}}
    mesh = mesh_of(template(bulk={"test": "throughput", "group": "star", **shown}, **tasks))

    assert {name: (grid.limits, grid.window_s, grid.stale_after_s) for name, grid in mesh.grids.items()} == {
        "bulk-throughput": (Limits(1000, 500), 86400, 86400),
        "latencybg-loss": (Limits(0.001, 0.1), 2700, 2700),
        "trace-paths": (Limits(1, 2), 3600, 3 * 3600),
        "rtt-loss": (Limits(0.001, 0.1), 2700, 3 * 3600),
    }
    star, loss = (mesh.maddash.grids[f"Campus - {x}"] for x in ("Hub speed - Throughput", "Campus - latencybg - Loss"))
    assert [(one.name, one.reverse) for one in star.checks] == [("Throughput", False), ("Throughput - Reverse", True)]
    assert (star.report, loss.report, loss.checks[0].name) == (
        "ps-nagios-throughput_2",
        "ps-nagios-loss_1",
        "Packet Loss",
    )
    assert {one.title: len(one.grids) for one in mesh.dashboards.values()} == {
        "Hubs": 1,
        "Campus: other tests": 3,
        "Campus": 4,
    }


def setting(floor, level=None, **selector):
    check = {"type": "ps-nagios-throughput", "warning-threshold": str(floor), "params": {"time-range": "43200"}}
    priority = {"priority": {"group": "speed", "level": level}} if level else {}
    return {"display-name": "Speed", "check": check, "selector": selector, **priority}


def test_the_highest_level_that_selects_a_task_makes_its_grid():
    grids = {
        "usual": setting(1, 1),
        "named": setting(2, 2, **{"task-name": ["named"], "test-type": ["throughput"]}),
        "tool": setting(3, 2, tool=["nuttcp"]),
        "clever": setting(5, 9, jq={"script": "true"}),
        "idle": setting(6, 9, **{"task-name": ["gone"]}),
    }
    own = {"plain": {}, "named": {"group": "star"}, "tool": {"tools": ["nuttcp"]}}
    tasks = {name: {"test": "throughput", **keys} for name, keys in own.items()}
    made = translated({"grids": grids}, template(**tasks, ping={"test": "rtt"}))

    speeds = [grid for grid in made.reading.mesh.grids.values() if grid.metric == "throughput"]
    assert {grid.test: grid.limits.warning for grid in speeds} == dict(zip(own, (1000, 2000, 3000), strict=True))
    assert {grid.window_s for grid in speeds} == {43200}
    assert said(made, "/grids/clever", "jq") and said(made, "suit no task", "idle") and said(made, "default", "ping")


def test_a_selector_may_name_the_kind_of_archive():
    tasks = template(kept={"test": "throughput", "archives": ["store"]}, other={"test": "throughput", "group": "star"})
    archives = {"store": {"archiver": "esmond", "data": {"url": "https://store.example.net/"}}}
    mesh = mesh_of(tasks | {"archives": archives}, {"grids": {"a": setting(4, **{"archive-type": ["esmond"]})}})

    assert {grid.test: grid.limits.warning for grid in mesh.grids.values()} == {"kept": 4000, "other": 500}


def test_tasks_that_are_one_test_share_a_grid():
    mesh = mesh_of(template(bulk={"test": "throughput"}, again={"test": "throughput", "scheduled-by": 1}))

    assert (list(mesh.grids), len(mesh.maddash.grids)) == (["bulk-throughput"], 2)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("metric: loss, statistic: min", "only to the metrics delay and rtt"),
        ("metric: delay, statistic: p99", "unknown statistic"),
        ("metric: delay, whole_window: true", "for `metric: loss`"),
        ("metric: loss, whole_window: true, background: 2ppm", "with no `background`"),
    ],
)
def test_the_keys_for_imported_checks_are_refused_where_they_mean_nothing(settings, words):
    text = "hosts: {a: 192.0.2.1, b: 192.0.2.2}\ntests: {t: {kind: latency, mesh: all}}\n"

    with pytest.raises(MeshglassError, match=words):
        parse_mesh(f"{text}grids: {{g: {{test: t, {settings}}}}}")


def test_an_agent_file_alone_names_its_remotes_without_their_secrets():
    made = translated({"remotes": [{"url": "https://u:hunter2@x.example.net/t.json"}], "grids": {"a": setting(1)}})

    assert said(made, "https://x.example.net/t.json is not fetched", "command line")
    assert said(made, "settings for 1 grid")


def places(data):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield (key,)
            yield from ((key, *rest) for rest in places(data[key]))


@pytest.mark.parametrize("wrong", [None, "", -1.5, [[]], {"x": {"y": []}}, "a/\x1b" * 200])
def test_a_wrong_value_anywhere_is_a_warning_or_one_line(wrong):
    sections = {
        "groupMembers": [{"id": A, "label": "A", "url": "x", "map": {"default": {"ip": A}}}],
        "dashboards": [{"name": "D", "grids": [{"name": "G"}]}],
        "notifications": [notice(("grid", "G"), mailServer={"port": 25})],
    }
    grid = {"excludeChecks": {A: [B]}, "statusLabels": {"ok": "Fine"}, "report": "r"}
    agent = {"remotes": [{"url": "x"}], "grids": {"a": setting(1, 1, tool=["iperf3"])}}
    for data in (maddash_yaml(check(f"{LOSS} {ENDS}", description="d", retryAttempts=2), grid=grid, **sections), agent):
        for *path, last in places(data):
            inner = spoilt = copy.deepcopy(data)
            for key in path:
                inner = inner[key]
            inner[last] = wrong
            try:
                lines = translated(spoilt).warnings
            except MeshglassError as error:
                lines = [str(error)]
                assert "as a mesh file" not in lines[0]
            assert all(line.isprintable() for line in lines)


@pytest.mark.skipif(not DATA.is_dir(), reason="needs ESnet's and MaDDash's own files")
def test_the_real_files_load_together():
    paths = [DATA / "psconfig/esnet-psconfig.json", *(DATA / "maddash").glob("[mp]*")]
    made = translate(Files([File(path.name, path.read_text()) for path in paths]))

    mesh = made.reading.mesh
    (band,) = mesh.maddash.grids["ESnet - ESnet6 to ESnet6 IPv4 Packet Loss Testing - Loss"].checks
    assert mesh.grids[band.grid].limits == Limits(0.001, 0.1)
    assert mesh.maddash.dashboards["My Sites"] == ("OWAMP", "Throughput")
    assert {name for board in mesh.dashboards.values() for name in board.grids} >= {band.grid, "OWAMP"}
    assert len(made.translation.channels) == 2
