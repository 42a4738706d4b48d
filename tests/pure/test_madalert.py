import json

import msgspec
import pytest
import yaml
from click.testing import CliRunner

from meshglass.cli.madalert import madalert
from probes.errors import MeshglassError
from probes.madalert.builtin import DEFAULT_RULE, built_in
from probes.madalert.reader import rule_from, rule_problem
from probes.madalert.report import NO_CHECK, Statuses, flag_unmeasured, make_report
from probes.mesh.document import MeshError
from probes.mesh.edits import MeshFile
from probes.mesh.model import Mesh
from probes.mesh.preview import differences
from probes.mesh.reader import parse_mesh
from tests.support import ROOT

SAMPLES = ROOT.parent / "shared/formats/data/maddash"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="MaDDash's own files are not here")


def grid(*bands, rows="abcd", columns="abcd"):
    """Each band is its rows of statuses, with a dot for no check."""
    packed = [bytes(NO_CHECK if x == "." else int(x) for x in band.replace(" ", "")) for band in bands]
    return Statuses("G", rows, columns, packed)


def problems(statuses, rule=DEFAULT_RULE):
    report = make_report(statuses, rule)
    entries = {"": report.overall} | report.sites
    return {site: [one.name for one in entry.problems] for site, entry in entries.items() if entry.problems}


def leaf(selector, match, name="found", severity=2, **more):
    problem = {"severity": severity, "category": "X", "message": name}
    return {"type": "rule", "selector": selector, "match": match, "problem": problem} | more


def for_sites(rule):
    return {"type": "forEachSite", "rule": rule}


ALL_CRITICAL = {"type": "status", "status": 2}


@pytest.mark.parametrize(
    ("bands", "expected"),
    [
        ([".333 3.33 33.3 333."], {"": ["Grid is down"]}),
        ([".000 0.00 00.0 000."], {"": ["No issues found"]}),
        ([".333 3.00 30.0 300."], {"a": ["Site is down"]}),
        ([".333 0.00 00.0 000.", ".000 3.00 30.0 300."], {"a": ["Site can't test"]}),
        ([".000 3.00 30.0 300.", ".333 0.00 00.0 000."], {"a": ["Site can't be tested"]}),
        ([".330 0.00 00.0 000.", ".000 3.00 30.0 300."], {"a": ["Site mostly can't test"]}),
        ([".330 0.00 00.0 000.", ".000 3.00 30.0 000."], {}),
        ([".221 0.00 00.0 000."], {"a": ["Outgoing test failures"]}),
        ([".211 0.00 00.0 000."], {}),
        ([".000 2.00 30.0 500."], {"a": ["Incoming test failures"]}),
        ([".... .... .... ...."], {}),
    ],
)
def test_the_built_in_rule(bands, expected):
    assert problems(grid(*bands)) == expected


@pytest.mark.parametrize(
    ("report", "bands", "start"),
    [
        ("ps-nagios-loss_1", [".333 0.00 00.0 000."], "No outgoing test"),
        ("ps-nagios-rtt_1", [".000 2.00 10.0 100."], "Incoming round-trip time"),
        ("ps-nagios-ping-loss_2", [".330 0.00 00.0 000.", ".000 3.00 30.0 000."], "Most outgoing tests"),
        ("ps-nagios-throughput_2", [".220 0.00 00.0 000.", ".000 2.00 20.0 000."], "Outgoing throughput"),
    ],
)
def test_reports_of_generated_grids_need_only_three_fifths(report, bands, start):
    found = problems(grid(*bands), built_in(report))

    assert [(site, name.startswith(start)) for site, (name,) in found.items()] == [("a", True)]


def test_stats_count_a_sites_row_and_column_and_its_own_cell_once():
    report = make_report(grid("01 27", rows="ab", columns="ab"), DEFAULT_RULE)

    assert msgspec.to_builtins(report)["global"] == {"stats": [1, 1, 1, 0, 0, 0, 0, 1], "severity": 0}
    assert report.sites["a"].stats == [1, 1, 1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("selector", "sites"),
    [
        ({"type": "site"}, "y"),
        ({"type": "row"}, "a"),
        ({"type": "column"}, "y"),
        ({"type": "check", "rowIndex": 1}, "ab"),
        ({"type": "check", "colIndex": 0}, "y"),
        ({"type": "check", "rowIndex": 2}, ""),
        ({"type": "cell", "colSite": "x"}, "a"),
        ({"type": "cell", "colSite": "x", "colIndex": 1}, "ab"),
        ({"type": "cell", "rowSite": "b", "rowIndex": 0}, "y"),
        ({"type": "cell", "rowSite": "nobody"}, ""),
    ],
)
def test_selectors(selector, sites):
    statuses = grid("22. 020", "22. 222", rows="ab", columns=["x", "y", "a"])
    found = problems(statuses, rule_from(for_sites(leaf(selector, ALL_CRITICAL))))

    assert "".join(found) == sites


def test_match_all_runs_every_rule_and_unknown_outranks_critical():
    rules = [
        leaf({"type": "row"}, ALL_CRITICAL, "first", 3, type="siteRule", site="a"),
        leaf({"type": "row"}, ALL_CRITICAL, "absent", type="siteRule", site="z"),
        for_sites(leaf({"type": "row"}, {"type": "statusThreshold", "status": 2, "threshold": ".5"}, "second")),
    ]
    statuses = grid(".222 2.20 00.2 000.")

    report = make_report(statuses, rule_from({"type": "matchAll", "rules": rules}))

    assert [(entry.severity, len(entry.problems)) for entry in report.entries] == [
        (0, 0),
        (3, 2),
        (2, 1),
        (0, 0),
        (0, 0),
    ]
    assert problems(statuses, rule_from({"type": "matchFirst", "rules": rules})) == {"a": ["first"]}


def test_what_has_no_data_is_never_left_at_severity_zero():
    report = make_report(grid(".434 4.00 40.5 555."), DEFAULT_RULE)

    flag_unmeasured(report)

    assert [entry.severity for entry in report.entries] == [0, 3, 0, 0, 0]


def nested(depth):
    return {"type": "matchAll", "rules": [nested(depth - 1)]} if depth else leaf({"type": "grid"}, ALL_CRITICAL)


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        (None, "'type' is missing"),
        ([1], "expected keys"),
        ({"type": "matchfrist"}, "Did you mean 'matchFirst'"),
        (leaf({"type": "row"}, ALL_CRITICAL), "needs a site"),
        (for_sites(leaf({"type": "grid"}, ALL_CRITICAL)), "cannot select the grid"),
        (for_sites(for_sites(None)), "cannot be inside forEachSite"),
        (for_sites(leaf({"type": "check"}, ALL_CRITICAL)), "needs rowIndex"),
        (leaf({"type": "grid"}, {"type": "statusThreshold", "status": 1, "threshold": "nan"}), "not a number"),
        ({"type": "matchAll", "rules": [nested(0)] * 200}, "200 rules at most"),
        (nested(8), "20 levels"),
    ],
)
def test_a_bad_rule_is_explained(rule, why):
    assert why in rule_problem(rule)


def run(*argv):
    return CliRunner().invoke(madalert, list(map(str, argv)), catch_exceptions=False).output


@needs_samples
@pytest.mark.parametrize(
    ("file", "row", "problem"), [("site3Down.json", 3, "Site is down"), ("site2CantTest.json", 2, "Site can't test")]
)
def test_madalerts_samples_give_their_reports(file, row, problem):
    site = json.loads((SAMPLES / file).read_text())["rows"][row]["name"]

    report = json.loads(run(SAMPLES / file, "--json"))

    assert "problems" not in report["global"]
    found = {name: [x["name"] for x in one["problems"]] for name, one in report["sites"].items() if "problems" in one}
    assert found == {site: [problem]}


@needs_samples
@pytest.mark.parametrize("suffix", ["1", "2"])
def test_built_in_reports_judge_as_psconfigs_files_do(suffix):
    def without_words(data):
        if isinstance(data, dict):
            return {key: without_words(item) for key, item in data.items() if key not in ("name", "solutions")}
        return list(map(without_words, data)) if isinstance(data, list | tuple) else data

    theirs = {
        x["id"]: x["rule"] for x in yaml.safe_load((SAMPLES / "ps-nagios-loss-report.yaml").read_text())["reports"]
    }
    rules = rule_from(theirs[f"ps-nagios-loss_{suffix}"]), built_in(f"ps-nagios-loss_{suffix}")

    assert without_words(msgspec.to_builtins(rules[0])) == without_words(msgspec.to_builtins(rules[1]))


SAVED = {
    "name": "G",
    "rows": [{"name": "a\x1b"}],
    "columnNames": ["b"],
    "checkNames": ["L"],
    "grid": [[[{"status": 2}]]],
}


def test_the_command_takes_the_report_that_a_file_gives_the_grid(tmp_path):
    reports = [{"id": name, "rule": leaf({"type": "grid"}, ALL_CRITICAL, name)} for name in ("one", "two")]
    (rules := tmp_path / "maddash.yaml").write_text(yaml.dump({"reports": reports, "defaultReport": "two"}))
    (saved := tmp_path / "grid.json").write_text(json.dumps(SAVED))

    assert "CRITICAL [X] two" in run(saved, "--rules", rules)
    assert "CRITICAL [X] one" in run(saved, "--rules", rules, "--report", "one")
    assert "a: 1 critical\n  CRITICAL [PERFORMANCE] Outgoing loss" in run(saved, "--report", "ps-nagios-loss_1")
    with pytest.raises(MeshglassError, match="Did you mean 'one'"):
        run(saved, "--rules", rules, "--report", "on")


@pytest.mark.parametrize("change", [{"grid": []}, {"grid": [[[{"status": -1}]]]}, {"checkNames": []}, {"rows": 3}])
def test_a_damaged_grid_is_refused(tmp_path, change):
    (saved := tmp_path / "grid.json").write_text(json.dumps(SAVED | change))

    with pytest.raises(MeshglassError, match=r"grid\.json"):
        run(saved)


LONG = "Campus/" * 40
MESH = f"""\
hosts: {{a: 192.0.2.1, b: 192.0.2.2, c: 192.0.2.3}}
tests:
  owamp: {{kind: latency, mesh: all, every: 60s}}
  ping: {{kind: rtt, mesh: all, every: 60s}}
maddash:
  grids:
    {LONG}: {{checks: [{{name: Loss, grid: owamp-loss}}], rows: [c, a], report: mine}}
    Ping: {{checks: [{{name: Loss, grid: ping-loss}}], report: ps-nagios-ping-loss_1}}
  dashboards: {{All: [{LONG}, Ping]}}
  reports: {{mine: {json.dumps(nested(2))}}}
  members: {{c: {{id: c.example.net, URL: x}}}}
"""


def test_the_section_survives_being_stored():
    reading = parse_mesh(MESH)

    assert reading.warnings == []
    assert msgspec.json.decode(msgspec.json.encode(reading.mesh), type=Mesh) == reading.mesh


def test_removing_what_the_section_names_leaves_the_file_valid():
    file = MeshFile(MESH, old := parse_mesh(MESH).mesh)

    file.remove("tests", "ping")
    file = MeshFile(text := file.written()[0], parse_mesh(text).mesh)
    file.remove("hosts", "c")
    new = parse_mesh(file.written()[0])

    assert (new.mesh.maddash.dashboards, new.mesh.maddash.grids[LONG].rows) == ({"All": (LONG,)}, ("a",))
    assert new.warnings == [
        "maddash: left out 2 unknown grids: 'ping-loss', 'Ping'",
        "maddash: left out 1 unknown host: 'c'",
    ]
    assert {"- MaDDash grid Ping", "~ MaDDash dashboard All", "- MaDDash member c"} < set(differences(old, new.mesh))


def test_no_two_hosts_share_an_id():
    reading = parse_mesh(MESH.replace("id: c.example.net", "id: a"))

    assert reading.mesh.maddash.members["c"].id is None
    assert "another host has the id 'a'" in reading.warnings[0]


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("rows:", "row:", "mesh:7: .*Did you mean 'rows'"),
        ("name: Loss, grid: ping-loss", "name: Loss", "mesh:8: .*'grid' is missing"),
        ("grid: ping-loss}", "grid: ping-loss}, {name: Loss, grid: ping-rtt}", "two checks named 'Loss'"),
        ("URL: x", "URL: [x]", "expected a single value"),
        (f"{LONG}:", f"{LONG * 2}:", "longer than 300"),
    ],
)
def test_a_mistake_in_the_section_is_placed(old, new, why):
    with pytest.raises(MeshError, match=why):
        parse_mesh(MESH.replace(old, new))
