import pytest
from django.db import OperationalError

from dashboard.views import nagios as view
from tests.centre.conftest import MESH, clean_results, result


def test_a_pair_gives_its_sentence_and_performance_data(centre):
    centre.post(result(lost=1, sent=2_700_000), result(ago_s=600, test="bulk", throughput_bps=312.5e6))

    assert centre.nagios("loss/a/b")[1].endswith("| loss=0.00003703704%;0.1;1;0;100\n")
    assert centre.nagios("delay/a/b")[1].endswith("| delay=12.2ms;~:25;~:50\n")
    assert centre.nagios("speed/a/b") == (
        409,
        f"MESHGLASS WARNING - speed, a to b: {centre.cell('speed')['reason']} | throughput_mbps=312.5;800:;100:;0\n",
    )
    assert centre.nagios("speed/b/a")[1].endswith("| throughput_mbps=U;800:;100:;0\n")


def test_a_grid_is_ok_only_when_every_path_is(centre):
    first, *others = clean_results()

    centre.post(*others)
    assert [centre.nagios(path)[0] for path in ("loss", "loss/a", "loss/b/")] == [424, 424, 200]
    assert centre.nagios("loss", missing="critical")[0] == 503
    centre.post(first)
    assert centre.nagios("loss")[0] == 200


def test_the_worst_paths_are_listed_first(centre):
    centre.post(result("a", "c", lost=30), result("b", "c", lost=300))

    lines = centre.nagios("loss", dest="c")[1].splitlines()

    assert lines[0].startswith("MESHGLASS CRITICAL - loss to c, 2 paths: 2 critical; worst b to c | critical=2;;;0;2")
    assert [line[:15] for line in lines[1:]] == ["CRITICAL b to c", "CRITICAL a to c"]


def test_paths_that_no_agent_can_run_do_not_hold_a_grid_at_unknown(centre):
    centre.apply("hosts: {a: 192.0.2.1, b: {address: 192.0.2.2, agent: false}}\ntests: {p: {kind: rtt, mesh: all}}")

    centre.post(result(test="p", sent=10, lost=0))

    assert [centre.nagios(path)[0] for path in ("p-loss", "p-loss/b")] == [200, 424]


@pytest.mark.parametrize(
    ("ranges", "word"),
    [
        ({"warning": "10", "critical": "20"}, "OK"),
        ({"warning": "1", "critical": "20"}, "WARNING"),
        ({"critical": "20"}, "WARNING"),  # the grid's own warning limit still holds
        ({"warning": "10"}, "CRITICAL"),
        ({"warning": "10", "critical": "@4:6"}, "CRITICAL"),
    ],
)
def test_ranges_replace_the_grids_limits(centre, ranges, word):
    centre.post(result(lost=30))

    text = centre.nagios("loss/a/b", **ranges)[1]

    assert (text.split()[1], "judged by -" in text) == (word, True)


def test_loosening_one_range_cannot_make_things_worse(centre):
    centre.apply(MESH.replace(", warning: 0.1%, critical: 1%", ""))

    centre.post(result(lost=1))

    assert [centre.nagios("loss/a/b", **query)[0] for query in ({}, {"warning": "5"})] == [200, 200]
    assert "too few to judge" in centre.cell()["reason"]


def test_ranges_cannot_make_old_data_ok(centre):
    centre.post(result(ago_s=600))

    assert centre.nagios("loss/a/b", warning="100", critical="100")[1].startswith("MESHGLASS UNKNOWN")


@pytest.mark.parametrize(
    ("path", "query", "reason"),
    [
        ("los", {}, "unknown grid 'los'. Did you mean 'loss'?"),
        ("loss/z", {}, "unknown host 'z'"),
        ("speed/c", {}, "no path from c to any host"),
        ("loss/a/a", {}, "no path from a to a"),
        ("", {}, "ask for /nagios/GRID"),
        ("loss", {"warning": "9:3"}, "'9:3'"),
        ("loss", {"critcal": "1"}, "Did you mean 'critical'?"),
        ("speed", {"warning": "800"}, "write -w 800:"),
    ],
)
def test_a_typo_is_unknown_with_the_reason(centre, path, query, reason):
    status, text = centre.nagios(path, **query)

    assert (status // 100, text[:17]) == (4, "MESHGLASS UNKNOWN")
    assert reason in text


def test_our_own_database_failing_is_not_a_critical_network(centre, monkeypatch):
    def down():
        raise OperationalError

    monkeypatch.setattr(view, "current_catalog", down)

    assert centre.nagios("loss") == (424, "MESHGLASS UNKNOWN - Meshglass cannot reach its database\n")


def test_names_and_errors_stay_text(centre):
    name = "<b>|x=1;'"
    centre.apply(MESH.replace("c: 192.0.2.3", f'"{name}": 192.0.2.3'))
    centre.post(result(name, "a", error="one | two\nthree"))

    text = centre.nagios("loss")[1]

    assert (text.count("|"), text.count("\n")) == (1, 2)
    assert "<b>" not in centre.get(f"/pairs/{name}/a").content.decode()
