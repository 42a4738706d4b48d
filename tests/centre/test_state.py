import random
from datetime import datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from alerts.grids import snapshot, state
from alerts.models import Transition
from probes.centre.catalog import current_catalog
from probes.tools import ping
from tests.centre.conftest import MESH, clean_results, result
from tests.support import case, json_case


def mesh_for(series):
    return MESH.replace("critical: 1%}", f"critical: 1%, window: {series['window_s']}s}}")


def test_loss_is_pooled_packets_in_percent(centre):
    series, expect = json_case("series-loss-units.json")
    centre.apply(mesh_for(series))
    centre.clock.move_to(datetime.fromisoformat(series["now"]))

    centre.post(*(result(**sample) for sample in series["samples"]))

    cell = centre.cell()
    assert (cell["state"].upper(), cell["value"], cell["unit"]) == (expect["state"], expect["loss_percent"], "%")
    assert cell["reason"].startswith(f"Lost {expect['packets_lost']} of {expect['packets_sent']:,} packets")


def test_a_silent_host_is_unknown_and_leaves_a_gap(centre):
    series, expect = json_case("series-silent-host.json")
    centre.apply(mesh_for(series))

    for moment, word in expect["state_at"].items():
        centre.clock.move_to(datetime.fromisoformat(moment))
        centre.post(*(result(**sample) for sample in series["samples"] if sample["time"] <= moment))
        assert centre.nagios("loss/a/b")[1].split()[1] == word, moment

    assert centre.series()["owamp"]["gaps"] == [expect["graph_gap"]]


def test_ping_with_everything_lost_is_critical(centre):
    text, expect = case("ping-all-lost-errors.txt")
    centre.apply("hosts: {a: 192.0.2.1, b: 192.0.2.2}\ntests: {ping: {kind: rtt, mesh: all}}")
    (parsed,) = ping.parse(text)

    centre.post(result(test="ping", sent=parsed.sent, lost=parsed.lost))

    assert centre.cell("ping-loss")["state"].upper() == expect["values"]["loss_state"]
    assert centre.cell("ping-rtt")["value"] is None


@pytest.mark.parametrize("large", [False, True])
def test_every_state_stays_distinct_and_all_views_agree(centre, monkeypatch, large):
    monkeypatch.setattr(snapshot, "MOST_WITH_VALUES", 0 if large else 400)
    centre.post(
        *(result("a", "b"), result("a", "c", lost=3), result("b", "a", lost=30)),
        *(result("b", "c", error="refused"), result("c", "a", ago_s=181)),
    )

    cells = centre.get("/api/v1/grids/loss").json()["cells"]

    assert [cell["state"] for cell in cells] == ["ok", "warning", "critical", "failed", "stale", "pending"]
    assert [cell["value"] for cell in cells] == [0, 0.5, 5, None, None, None]
    assert centre.letters() == ".owc.fsp."
    assert [cell["reason"] for cell in cells[2:]] == [
        "Lost 30 of 600 packets (5%), above the critical limit of 1% set for this grid, since 10:00 UTC.",
        "The test has failed since 10:00 UTC: refused.",
        "No result for 3 min 1 s, since 09:56 UTC: the agent on c has not joined, and the agent on a has not joined.",
        "Never measured: the agent on c has not joined, and the agent on b has not joined.",
    ]
    checks = [centre.nagios(f"loss/{cell['source']}/{cell['dest']}") for cell in cells]
    assert [status for status, _ in checks] == [200, 409, 503, 424, 424, 424]
    assert all(cell["reason"] in text for cell, (_, text) in zip(cells, checks, strict=True))
    assert "1 critical, 1 warning, 1 test failed, 1 stale, 1 never measured, 1 OK" in centre.nagios("loss")[1]


@pytest.mark.parametrize("large", [False, True])
def test_the_wall_goes_stale_on_time_with_no_sweeper(centre, monkeypatch, large):
    monkeypatch.setattr(snapshot, "MOST_WITH_VALUES", 0 if large else 400)
    centre.post(*clean_results())

    centre.wait(180)
    assert centre.letters() == ".ooo.ooo."
    centre.wait(0.5)
    assert centre.letters() == ".sss.sss."
    centre.post(result())
    assert centre.letters() == ".oss.sss."


def test_a_patched_snapshot_equals_a_rebuilt_one(centre, monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_WITH_VALUES", 0)
    monkeypatch.setattr(snapshot, "MOST_PROBLEMS", 2)
    chance = random.Random(1)
    outcomes = [{}, {}, {"lost": 3}, {"lost": 300}, {"error": "refused"}, {"ago_s": 170}]
    for _ in range(150):
        centre.wait(chance.choice([1, 1, 5, 40]))
        centre.post(result(*chance.sample("abc", 2), **chance.choice(outcomes)))

        shown = centre.get("/api/v1/wall", grid="loss").json()["grids"][0]

        states = [cell["state"] for cell in centre.get("/api/v1/grids/loss").json()["cells"]]
        assert shown["states"].replace(".", "") == "".join(state[0] for state in states)
        worst = sorted((state for state in states if state in snapshot.PROBLEMS), key=snapshot.PROBLEMS.index)
        assert [cell["state"] for cell in shown["problems"]] == worst[:2]


def _scans(queries):
    return sum("string_agg" in query["sql"] for query in queries.captured_queries)


def test_a_recovered_cell_gives_its_place_in_the_list_without_a_scan(centre, monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_WITH_VALUES", 0)
    monkeypatch.setattr(snapshot, "MOST_PROBLEMS", 1)
    centre.post(result("a", "b", error="refused"), result("c", "b", error="refused"))
    centre.letters()
    centre.wait(1)
    centre.post(result("a", "b"))

    with CaptureQueriesContext(connection) as queries:
        (problem,) = centre.get("/api/v1/wall", grid="loss").json()["grids"][0]["problems"]

    assert (problem["source"], problem["dest"], _scans(queries)) == ("c", "b", 0)


@pytest.mark.parametrize(("last_read_s", "scans_ahead", "scans_later"), [(50, 1, 0), (5, 0, 1)])
def test_only_a_watched_grid_is_rebuilt_ahead(centre, monkeypatch, last_read_s, scans_ahead, scans_later):
    monkeypatch.setattr(snapshot, "MOST_WITH_VALUES", 0)
    centre.post(*clean_results())
    centre.letters()
    centre.wait(last_read_s)
    centre.letters()
    centre.wait(55 - last_read_s)

    with CaptureQueriesContext(connection) as ahead:
        snapshot.rebuild_ahead(current_catalog(), timezone.now().timestamp())
    assert _scans(ahead) == scans_ahead
    centre.wait(10)
    with CaptureQueriesContext(connection) as later:
        assert centre.letters() == ".ooo.ooo."
    assert _scans(later) == scans_later


def test_rebuilding_ahead_does_not_count_as_watching(centre, monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_WITH_VALUES", 0)
    monkeypatch.setattr(snapshot, "_REBUILD_S", 12)  # as when cells are always near to going stale
    centre.post(*clean_results())
    centre.letters()

    scans = []
    for _ in range(6):
        centre.wait(4)
        with CaptureQueriesContext(connection) as queries:
            snapshot.rebuild_ahead(current_catalog(), timezone.now().timestamp())
        scans.append(_scans(queries))

    assert scans == [1, 1, 1, 0, 0, 0]


def test_an_unchanged_wall_is_not_sent_again(centre):
    etag = centre.get("/api/v1/wall")["ETag"]

    assert centre.anyone.get("/api/v1/wall", headers={"If-None-Match": etag}).status_code == 304
    centre.post(result())
    assert centre.anyone.get("/api/v1/wall", headers={"If-None-Match": etag}).status_code == 200


def test_the_sweeper_records_each_silence_once(centre):
    centre.post(result())
    centre.wait(200)

    state.sweep(timezone.now())
    state.sweep(timezone.now())
    centre.post(result(lost=60))

    changes = Transition.objects.filter(grid="loss").order_by("id")
    assert [(f"{one.time:%M:%S}", one.new) for one in changes] == [
        ("00:00", "ok"),
        ("03:00", "stale"),
        ("03:20", "critical"),
    ]


def test_a_dead_agents_row_and_column_both_go_stale(centre):
    a, b = centre.agent("a"), centre.agent("b")
    centre.join(a, b)
    centre.post(result("a", "b"), result("b", "a"))

    for _ in range(4):
        centre.wait(60)
        centre.check_in(a)
        centre.post(result("b", "a", error="connection refused"), client=a)

    assert [centre.cell("loss", *pair)["state"] for pair in ("ab", "ba")] == ["stale", "stale"]
    assert "the agent on b was last heard at 10:00 UTC" in centre.cell("loss", "b", "a")["reason"]


def test_failing_to_reach_a_live_agent_is_a_failure(centre):
    a = centre.agent("a")
    centre.join(a, centre.agent("b"))

    centre.post(result("b", "a", error="timed out"), client=a)

    assert centre.cell("loss", "b", "a")["state"] == "failed"
