import copy
import hashlib
import json
import socket
import time

import jsonschema
import pytest
from click.testing import CliRunner

from meshglass.cli.mesh import plan, psconfig
from probes.errors import MeshglassError
from probes.mesh.edits import MeshFile
from probes.mesh.foreign.psconfig import jq
from probes.mesh.foreign.psconfig.publish import as_template
from probes.mesh.foreign.translate import File, Files, translate
from probes.mesh.foreign.translation import ForeignError
from probes.mesh.reader import parse_mesh
from tests.support import ROOT, json_case

DATA = ROOT.parent / "shared/formats/data"
needs_real_files = pytest.mark.skipif(not DATA.exists(), reason="perfSONAR's own files are not here")
ENDS = {"source": "{% address[0] %}", "dest": "{% address[1] %}"}


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    for name in ("getaddrinfo", "gethostbyname", "gethostbyaddr", "create_connection"):
        monkeypatch.setattr(socket, name, lambda *given, **more: pytest.fail(f"looked up {given}"))


def named(names):
    return [{"name": name} for name in names]


def template(addresses=None, group=None, kind="rtt", spec=ENDS, task=None, **more):
    plain = {name: {"address": f"192.0.2.{number}"} for number, name in enumerate("abc", 1)}
    return {
        "addresses": plain | {name: plain.get(name, {}) | keys for name, keys in (addresses or {}).items()},
        "groups": {"g": group or {"type": "mesh", "addresses": named("abc")}},
        "tests": {"t": {"type": kind, "spec": spec}},
        "schedules": {"s": {"repeat": "PT10M"}},
        "tasks": {"k": {"group": "g", "test": "t", "schedule": "s"} | (task or {})},
    } | more


def read(*templates, includes=None):
    given = [File(name, json.dumps(part)) for name, part in (includes or {}).items()]
    return translate(Files([File("t.json", json.dumps(one)) for one in templates], given))


def pairs(made, test="k"):
    return " ".join(sorted(source + dest for source, dest in made.reading.mesh.tests[test].pairs()))


def warns(made, *words):
    return any(all(word in warning for word in words) for warning in made.warnings)


def refusal(data):
    with pytest.raises(ForeignError) as caught:
        read(data)
    return caught.value


@needs_real_files
def test_real_templates_give_the_pairs_that_perfsonar_does():
    for file, expected in json.loads((DATA / "expected-pairs.json").read_text())["templates"].items():
        planned = json.loads(CliRunner().invoke(plan, [str(DATA / file), "--json"], catch_exceptions=False).stdout)
        found = {}
        for name, test in planned["tests"].items():
            lines = sorted(f"{' '.join(pair)}\n".encode() for pair in test["pairs"])
            found[name] = (len(lines), hashlib.sha256(b"".join(lines)).hexdigest())
        assert found == {name: (task["pairs"], task["sha256"]) for name, task in expected["tasks"].items()}, file


@needs_real_files
def test_our_tests_have_just_the_pairs_of_real_tasks_and_publish_them_again():
    def measured(made):
        mesh = made.reading.mesh
        return {
            (test.name.removesuffix("-ipv6"), mesh.hosts[a].address(ip), mesh.hosts[b].address(ip))
            for test in mesh.tests.values()
            for a, b, ip in mesh.paths(test)
        }

    for file in [*DATA.glob("psconfig/e*-[1235pd]*"), *DATA.glob("meshconfig/*")]:
        made = translate(Files([File(file.name, file.read_text())]))
        wanted = set()
        for task in (task for task in made.translation.tasks if task.pairs):
            turned = task.written["test"]["spec"].get("source") == ENDS["dest"]
            wanted |= {(task.tests[0], *(pair[::-1] if turned else pair)) for pair in task.pairs}
        assert measured(made) == wanted
        assert measured(read(as_template(made.reading.mesh))) == wanted


@pytest.mark.parametrize("name", ["trailing-space", "no-agent-anywhere"])
def test_reported_mistakes_are_refused(name):
    data, expect = json_case(f"psconfig-{name}.json")

    error = refusal(data)

    assert error.code == expect["error"]
    assert expect["message_contains"] in str(error)
    assert expect.get("path", "") in str(error)


def test_an_unknown_spec_key_is_named():
    data, expect = json_case("psconfig-unknown-spec-key.json")

    made = read(data)

    assert warns(made, expect["path"])
    assert pairs(made, "bw-all") == "ab ba"


DISJOINT = {"type": "disjoint", "a-addresses": named("a"), "b-addresses": named("abc")}
MESH = {"type": "mesh", "addresses": named("aabc")}
ONE_HOST = {"a": {"host": "h"}, "b": {"host": "H"}}


@pytest.mark.parametrize(
    ("addresses", "group", "wanted"),
    [
        ({}, DISJOINT, "ab ac ba ca"),
        ({}, DISJOINT | {"unidirectional": True}, "ab ac"),
        ({}, MESH | {"excludes": [{"local-address": {"name": "a"}, "target-addresses": named("b")}]}, "ac ba bc ca cb"),
        (ONE_HOST, MESH, "ac bc ca cb"),
        (ONE_HOST, MESH | {"excludes-self": "address"}, "ab ac ba bc ca cb"),
        ({"c": {"disabled": True}}, MESH | {"excludes-self": "disabled"}, "ab ba"),
        ({"a": {"no-agent": True}, "b": {"host": "quiet"}}, MESH, "ac bc ca cb"),
        ({}, MESH | {"addresses": [*named("ab"), {"name": "c", "disabled": True}]}, "ab ba"),
    ],
)
def test_groups(addresses, group, wanted):
    assert pairs(read(template(addresses, group, hosts={"h": {}, "H": {}, "quiet": {"no-agent": True}}))) == wanted


def test_labels_and_remote_addresses_are_hosts_of_the_same_machine():
    addresses = {
        "a": {
            "labels": {"v6": {"address": "2001:db8::1"}},
            "remote-addresses": {"c": {"labels": {"v6": {"address": "2001:db8::c"}}}},
            "_meta": {"display-name": "Site A", "display-set": "North"},
        },
        "b": {"labels": {"v6": {"address": "2001:db8::2", "no-agent": True}}},
        "c": {"labels": {"v6": {"address": "2001:db8::3"}}},
    }

    mesh = read(template(addresses, DISJOINT | {"default-address-label": "v6", "unidirectional": True})).reading.mesh

    assert list(mesh.tests["k"].pairs()) == [("a:v6", "b:v6"), ("a:c:v6", "c:v6")]
    host = mesh.hosts["a:c:v6"]
    assert (host.ipv6, host.label, host.site, host.machine) == ("2001:db8::c", "Site A (c, v6)", "North", "a")
    assert (mesh.hosts["b"].perfsonar, mesh.hosts["b:v6"].perfsonar) == (True, False)


def with_class(match, **classes):
    addresses = {"a": {"tags": ["Core"]}, "b": {"host": "h"}, "c": {"address": "c.example.net", "host": "quiet"}}
    group = {"type": "disjoint", "a-addresses": named("z"), "b-addresses": [{"class": "x"}], "unidirectional": True}
    classes = {"x": {"data-source": {"type": "current-config"}, "match-filter": match}} | classes
    hosts = {"h": {"tags": ["core"], "_meta": {"gbps": 100}}, "quiet": {"no-agent": True}}
    return template(addresses | {"z": {"address": "z.example.net"}}, group, hosts=hosts, **{"address-classes": classes})


CORE = {"type": "tag", "tag": "CORE"}


@pytest.mark.parametrize(
    ("match", "wanted"),
    [
        (CORE, "za zb"),
        ({"type": "not", "filter": CORE}, "zc"),
        ({"type": "host"}, "zb"),
        ({"type": "host", "no-agent": True}, "zc"),
        ({"type": "host", "jq": {"script": ["._meta.gbps", ">= 100"]}}, "zb"),
        ({"type": "netmask", "netmask": "192.0.2.2/31"}, "zb"),
        ({"type": "ip-version", "ip-version": 4}, "za zb"),
        ({"type": "and", "filters": []}, "za zb zc"),
        ({"type": "or", "filters": [{"type": "jq", "jq": {"script": '.tags[0] == "Core"'}}]}, "za"),
        ({"type": "address-class", "class": "y"}, "zc"),
    ],
)
def test_class_filters(match, wanted):
    assert pairs(read(with_class(match, y={"exclude-filter": CORE}))) == wanted


def test_what_a_filter_cannot_know_is_said():
    filters = [{"type": "netmask", "netmask": "192.0.2.0/24"}, {"type": "jq", "jq": {"script": "env.HOME | length"}}]

    made = read(with_class({"type": "or", "filters": filters}))

    assert warns(made, "/match-filter/filters/0", "c.example.net")
    assert warns(made, "/filters/1/jq/script")
    assert refusal(with_class({"type": "address-class", "class": "x"})).code == "cycle"


@pytest.mark.parametrize(
    ("script", "value"),
    [('.a."b-c"[-1]', 2), ('.["a"].x // "none"', "none"), (".n == 1 and (.a.x | not)", True), (".n.x", None)],
)
def test_jq(script, value):
    assert jq.compile_script(script)({"a": {"b-c": [1, 2]}, "n": 1}) == value


@pytest.mark.parametrize("script", ["", "..", ".[]", "input", "$ENV", 'include "x"; .', "(" * 90, '"\\(1)"'])
def test_the_rest_of_jq_is_not_run(script):
    with pytest.raises(jq.UnsupportedError):
        jq.compile_script(script)


@pytest.mark.parametrize(
    ("spec", "task", "wanted"),
    [
        ({"source": ENDS["dest"], "dest": ENDS["source"]}, {}, "ba ca"),
        (ENDS | {"reverse": True}, {}, "ba ca"),
        (ENDS, {"scheduled-by": 1}, "ab ac"),
        ({"dest": ENDS["source"]}, {"scheduled-by": 1}, "ba ca"),
    ],
)
def test_pairs_go_the_way_that_the_data_flows(spec, task, wanted):
    made = read(template({}, DISJOINT | {"unidirectional": True}, "throughput", spec, task))

    assert pairs(made) == wanted
    assert made.translation.tasks[0].pairs == [("192.0.2.1", "192.0.2.2"), ("192.0.2.1", "192.0.2.3")]


def test_the_far_end_of_a_list_is_the_server():
    group, host = {"type": "list", "addresses": named("a")}, {"host": ENDS["source"]}
    web = read(template({}, group, "http", host | {"url": "https://www.example.net:8443/a b?c=1"})).reading.mesh
    dns = read(template({}, group, "dns", host | {"nameserver": "192.0.2.3", "query": "example.net", "record": "mx"}))
    unnamed = read(template({}, group, "dns", host | {"query": "example.net", "record": "a"}))

    assert list(web.tests["k"].pairs()) == [("a", "www.example.net")]
    assert (web.tests["k"].spec.port, web.tests["k"].spec.path) == (8443, "/a%20b?c=1")
    assert (pairs(dns), dns.reading.mesh.tests["k"].spec.record) == ("ac", "MX")
    assert unnamed.translation.tasks[0].pairs == [("192.0.2.1",)]
    assert warns(unnamed, "/tasks/k", "nameserver")


def test_a_spec_that_varies_becomes_several_tests():
    spec = ENDS | {"bandwidth": "{% jq .addresses[1]._meta.cap %}", "duration": "PT1H", "udp": False}
    task = {"tools": ["x", "bwctlnuttcp"], "reference": {"display-task-name": "Bulk {% jq .task.group %}"}}

    made = read(template({"c": {"_meta": {"cap": "50M"}}}, None, "throughput", spec, task))

    test = made.reading.mesh.tests["k-2"]
    assert (pairs(made), pairs(made, "k-2")) == ("ab ba ca cb", "ac bc")
    assert (test.spec.bandwidth_bps, test.spec.tool, test.every_s, test.label) == (50e6, "nuttcp", 600, "Bulk g")
    assert warns(made, "/tests/t/spec/duration", "taken as 300")


def test_only_includes_that_were_given_are_read_and_the_first_definition_wins():
    base = template(includes=["more.json", "/etc/passwd"], group={"type": "mesh", "addresses": named("ad")})
    more = {"addresses": {"a": {"address": "192.0.2.9"}, "d": {"address": "192.0.2.4", "#": 1}, "#e": "comment"}}

    made = read(base, includes={"more.json": more})

    assert made.translation.tasks[0].pairs[0] == ("192.0.2.1", "192.0.2.4")
    assert warns(made, "/includes/1", "--include")
    assert warns(made, "more.json: /addresses/a", "first definition")
    assert "--include" in str(refusal(base))


def test_one_name_for_two_addresses_makes_two_hosts():
    made = read(template(), template({"a": {"address": "192.0.2.9"}}))

    assert made.reading.mesh.hosts["a-2"].ipv4 == "192.0.2.9"
    assert [task.tests for task in made.translation.tasks] == [["k"], ["k-2"]]
    assert "a-2b" in pairs(made, "k-2")


def test_loopback_hosts_get_our_agent_unless_they_would_reach_beyond_the_machine():
    addresses = {name: {"address": f"127.0.0.{number}"} for number, name in enumerate("ab", 2)}

    inside = read(template(addresses, {"type": "mesh", "addresses": named("ab")}))
    beyond = read(template(addresses))

    assert [host.runs_beside_centre for host in inside.reading.mesh.hosts.values()] == [True, True, False]
    assert not any(host.agent for host in beyond.reading.mesh.hosts.values())
    assert warns(beyond, "--agents")


@pytest.mark.parametrize(
    ("data", "path"),
    [
        (template(task={"schedule": "x"}), "/tasks/k/schedule"),
        (template(task={"archives": ["x"]}), "/tasks/k/archives/0"),
        (template(task={"scheduled-by": 2}), "/tasks/k/scheduled-by"),
        (template({"a": {"host": "x"}}), "/addresses/a/host"),
        (template({"a": {"address": "-oProxyCommand=x"}}), "/addresses/a/address"),
        (template(group=MESH | {"addresses": [{"name": "a", "label": "x"}]}), "/groups/g/addresses/0/label"),
        (template(spec=ENDS | {"count": "{% count %}"}), "/tests/t/spec/count"),
        (template(spec=ENDS | {"interval": "P1M"}), "/tests/t/spec/interval"),
    ],
)
def test_an_error_gives_its_path(data, path):
    assert refusal(data).path == path


def test_too_many_pairs_are_refused_before_they_are_made():
    data = with_class({"type": "and", "filters": []})
    data["addresses"] |= {f"h{number}": {"address": f"h{number}.example.net"} for number in range(5000)}
    data["groups"]["g"] = {"type": "mesh", "addresses": [{"class": "x"}]}
    started = time.process_time()

    assert "1,000,000 pairs" in str(refusal(data))
    assert time.process_time() - started < 3


OLD = {
    "description": "Campus",
    "organizations": [{"sites": [{"hosts": [{"description": "A", "addresses": ["a.example.net"], "tags": ["x"]}]}]}],
    "hosts": [{"addresses": [{"address": "b.example.net"}], "no_agent": "1"}, {"addresses": ["c.example.net"]}],
    "host_classes": [
        {"name": "x", "data_sources": [{"type": "current_mesh"}], "match_filters": [{"type": "tag", "tag": "x"}]}
    ],
    "tests": [
        {
            "description": "Bulk",
            "members": {"type": "star", "center_address": "b.example.net", "members": ["host_class::x"]},
            "parameters": {
                "type": "perfsonarbuoy/bwctl", "tool": "bwctl/iperf", "duration": "900", "interval": 7200,
                "protocol": "udp", "udp_bandwidth": "5000000", "ipv6_only": 1, "force_bidirectional": "1",
            },
        },
        {"members": {"type": "ordered_mesh", "members": []}, "parameters": {"type": "pinger"}},
    ],
}  # fmt: skip


def test_meshconfig_is_read_and_warnings_give_its_own_paths():
    made = read(OLD)

    (test,) = made.reading.mesh.tests.values()
    assert set(test.pairs()) == {("a.example.net", "b.example.net"), ("b.example.net", "a.example.net")}
    assert (test.every_s, test.ip_version, test.spec.tool, test.spec.bandwidth_bps) == (7200, 6, "iperf2", 5e6)
    assert [(host.label, host.perfsonar) for host in made.reading.mesh.hosts.values()][:1] == [("b.example.net", False)]
    assert warns(made, "/tests/0/parameters/duration", "300")
    assert warns(made, "/tests/1/members/type", "ordered_mesh")


def damaged(data):
    for key in range(len(data)) if isinstance(data, list) else data if isinstance(data, dict) else ():
        for wrong in (None, [[]], {"x": 1}, "\ud800 {% %}", -1, float("inf"), *damaged(data[key])):
            changed = copy.copy(data)
            changed[key] = wrong
            yield changed


def test_a_wrong_type_anywhere_is_never_a_traceback():
    reference = {"reference": {"display-task-name": "x", "display-task-group": ["y"]}, "tools": ["iperf3"]}
    spec = ENDS | {"duration": "PT5S", "parallel": 2, "ip-version": 4, "udp": True}
    web = template(kind="http", spec={"host": ENDS["source"], "url": "http://{% address[1] %}/"})
    refused = 0
    for sample in (template({}, DISJOINT, "throughput", spec, reference), with_class(CORE), web, OLD):
        for data in damaged(sample):
            try:
                read(data)
            except MeshglassError:
                refused += 1
    assert refused > 500


OURS = """
name: Campus
hosts:
  ams: {address: [192.0.2.1, "2001:db8::1"], agent: perfsonar, machine: rack 1}
  New York: {address: [192.0.2.2, "2001:db8::2"], agent: perfsonar, machine: rack 1}
  six: {address: "2001:db8::3", agent: perfsonar}
  ours: 192.0.2.4
  far: {address: far.example.net, agent: false}
tests:
  owamp: {kind: latency, mesh: all, packets_per_second: 20, dscp: ef, label: "Loss {% x %}"}
  bulk: {kind: throughput, pairs: [[ams, far], [New York, ams]], protocol: udp, bandwidth: 5Mbps, omit: 2s}
  path: {kind: trace, from: [ams], to: [ours, far], direction: both, tool: tracepath}
  ping: {kind: rtt, mesh: [ams, six, far], direction: one-way, ip_version: 6}
  web: {kind: http, from: [ams], to: [six], port: 8080, path: /x}
  dns: {kind: dns, from: [ams], to: [far], query: example.net}
"""


@pytest.mark.parametrize("everything", [False, True])
def test_what_we_publish_asks_for_each_pair_that_no_agent_runs(everything):
    def runs(mesh, wanted):
        return {
            (test.spec, test.every_s, mesh.hosts[source].address(version), mesh.hosts[dest].address(version))
            for test in mesh.tests.values()
            for source, dest, version in mesh.paths(test)
            if mesh.is_measured(test.kind, source, dest) and (wanted or not mesh.runner(test.kind, source, dest))
        }

    mesh = parse_mesh(OURS).mesh
    published = as_template(mesh, everything=everything)

    assert runs(read(published).reading.mesh, True) == runs(mesh, everything)
    assert published["addresses"]["ours"].get("no-agent", False) is not everything


@needs_real_files
def test_what_we_publish_fits_perfsonars_schema(tmp_path):
    (tmp_path / "mesh.yaml").write_text(OURS)
    (tmp_path / "token").write_text("secret")
    argv = [f"{tmp_path}/mesh.yaml", "--archive", "https://mg.example.net/", f"--archive-token-file={tmp_path}/token"]

    published = json.loads(CliRunner().invoke(psconfig, argv).stdout)

    jsonschema.Draft4Validator(json.loads((DATA / "schemas/psconfig-schema.json").read_text())).validate(published)
    assert published["archives"]["meshglass"]["data"]["_url"] == "https://mg.example.net/ingest/pscheduler"


def test_listed_pairs_are_the_only_ones_and_follow_a_removed_host():
    file = MeshFile(OURS, parse_mesh(OURS).mesh)
    file.remove("hosts", "far")

    assert list(file.mesh.tests["bulk"].pairs()) == [("ams", "far"), ("New York", "ams")]
    assert list(parse_mesh(file.written()[0]).mesh.tests["bulk"].pairs()) == [("New York", "ams")]
    with pytest.raises(MeshglassError, match="already lists"):
        parse_mesh(OURS.replace("pairs:", "mesh: all, pairs:"))


def test_a_display_url_is_the_link_that_maddash_clients_get():
    links = {"a": "https://a.example.net/toolkit", "b": "javascript:alert(1)"}
    made = read(template({name: {"_meta": {"display-url": url}} for name, url in links.items()}))

    members = made.reading.mesh.maddash.members
    assert {name: one.properties for name, one in members.items()} == {"a": {"pstoolkiturl": links["a"]}}
    assert warns(made, "/addresses/b/_meta/display-url", "left out")


def test_a_capped_test_is_judged_by_its_cap_unless_limits_are_asked_for():
    def limits(bandwidth, *settings):
        mesh = read(
            template(kind="throughput", spec=ENDS | {"udp": True, "bandwidth": bandwidth}), *settings
        ).reading.mesh
        (grid,), (theirs,) = mesh.grids.values(), mesh.maddash.grids.values()
        return grid.limits.warning, grid.limits.critical, theirs.labels["ok"]

    asked = {"grids": {"g": {"check": {"type": "ps-nagios-throughput", "warning-threshold": "1"}}}}
    assert limits("50M") == (40, 25, "Throughput >= 0.04Gbps")
    assert limits("5G") == limits("50M", asked) == (1000, 500, "Throughput >= 1Gbps")


def test_notes_on_tests_and_tasks_that_are_not_shown_are_named():
    data = template(task={"reference": {"display-task-colour": "red"}})
    data["tests"]["t"]["_meta"] = {"owner": "me"}

    assert warns(read(data), "/tasks/k/reference/display-task-colour", "/tests/t/_meta/owner")


def test_a_meshconfig_with_too_many_members_is_refused_where_they_are():
    members = {"type": "mesh", "members": [f"h{number}.example.net" for number in range(10_001)]}

    assert refusal({"tests": [{"members": members}]}).path == "/tests/0/members/members/10000"


def test_a_rate_is_for_each_stream_in_a_template_and_for_all_in_a_mesh():
    rates = {"parallel": 8, "bandwidth": 8_000_000_000, "fq-rate": 1_000_000_000}
    mesh = read(template(kind="throughput", spec=ENDS | rates)).reading.mesh

    assert (mesh.tests["k"].spec.bandwidth_bps, mesh.tests["k"].spec.pacing_bps) == (64e9, 8e9)
    assert rates.items() <= as_template(mesh)["tests"]["k"]["spec"].items()
