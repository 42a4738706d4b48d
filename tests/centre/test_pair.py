"""The pair page's data: marks, routes, neighbours, notes and exports."""

import csv
import random
from datetime import timedelta
from importlib import import_module

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.models import AuditEntry
from dashboard.pair import export
from probes.models import Host, HostEvent
from probes.storage import retention, rollups
from tests.centre.conftest import MESH, result

DAY_S = 86400
SITES = """hosts:
  a: {address: 192.0.2.1, site: A}
  b: {address: 192.0.2.2, site: B}
  c: 192.0.2.3
  d: 192.0.2.4
  a2: {address: 192.0.2.11, site: A}
  b2: {address: 192.0.2.12, site: B}
tests:
  owamp: {kind: latency, mesh: [a, b, c, d]}
  bulk: {kind: throughput, mesh: [a2, b2]}
  path: {kind: trace, mesh: [a2, b2, c, d]}
grids:
  loss: {test: owamp, warning: 0.1%, critical: 1%, confirm: 1}
"""


def trace(ago_s, *hops, source="a", dest="b", **fields):
    listed = [[f"198.51.100.{n}" for n in str(hop).split()] for hop in hops]
    return result(source, dest, ago_s, test="path", hops=listed, reached=True, **fields)


def marks(centre, kind, span="1d", path="a/b"):
    found = centre.get(f"/api/v1/pairs/{path}", range=span).json()["marks"]
    return [(mark["time"][5:16], mark["text"].split(": ", 1)[-1]) for mark in reversed(found) if mark["kind"] == kind]


def test_balancing_and_silent_hops_are_no_change_of_route(centre):
    routes = [(1, "2 3", 9), (1, 2, 9), (1, 3, 9), (1, "", 9), ("", "", ""), (1, 2, 9), (1, 4, 9), (1, 4, 9), (1, 2, 9)]
    for n, hops in enumerate(routes):
        centre.post(trace(6000 - 600 * n, *hops))
        rollups.roll_up()

    assert marks(centre, "route") == [
        ("03-02T09:20", "route changed at hop 2 from 198.51.100.2 to 198.51.100.4"),
        ("03-02T09:40", "route changed at hop 2 from 198.51.100.4 to 198.51.100.2"),
    ]


def test_where_each_probe_is_a_new_flow_a_detour_and_its_end_show_but_balancing_does_not(centre):
    centre.apply(MESH.replace("every: 10m", "every: 10m, tool: tracepath"))
    chance = random.Random(1)
    hops = [(1, chance.choice([2, 3]), 7 if 100 <= n < 200 else 5, 9) for n in range(300)]

    centre.post(*(trace(600 * (300 - n), *one) for n, one in enumerate(hops)))

    assert [text for _, text in marks(centre, "route", "7d")] == [
        "route changed at hop 3 from 198.51.100.5 to 198.51.100.7",
        "route changed at hop 3 from 198.51.100.7 to 198.51.100.5",
    ]


def test_the_order_in_which_traces_arrive_makes_no_difference(centre):
    traces = [trace(600 * (9 - n), 1, 2 if n < 4 else 3, path_mtu=9000 if n < 6 else 1500) for n in range(9)]
    random.Random(2).shuffle(traces)
    for one in traces:
        centre.post(one, one)
        rollups.roll_up()

    assert [time for time, _ in marks(centre, "route")] == ["03-02T09:10"]
    assert marks(centre, "mtu") == [("03-02T09:30", "path MTU changed from 9000 to 1500")]


def test_a_change_outlives_its_traces_and_no_view_scans_them(centre):
    centre.post(trace(200 * DAY_S + 600, 1, 2), trace(200 * DAY_S, 1, 3))
    retention.expire(timezone.now())
    rollups.roll_up()
    retention.expire(timezone.now())

    with CaptureQueriesContext(connection) as queries:
        assert len(marks(centre, "route", "1y")) == 1
    when = (timezone.now() - timedelta(days=200)).isoformat()
    (one,) = centre.get("/api/v1/pairs/a/b/routes", at=when, change=True).json()["routes"]

    assert (one["before"]["hops"][1], one["route"]["hops"][1]) == (["198.51.100.2"], ["198.51.100.3"])
    assert all("LIMIT 1)" in query["sql"] for query in queries if "FROM trace " in query["sql"])
    assert centre.get("/api/v1/results", test="path").json()["results"] == []


def test_failures_keep_their_reasons_and_an_upgrade_finds_the_same_marks(centre):
    failures = [result(ago_s=60 * n, error="port 861 refused") for n in (1, 2, 3)]
    own = [result(test="bulk", ago_s=4000, throughput_bps=1e9), result(ago_s=3990, lost=4)]
    centre.post(*failures[:2], *own, trace(1200, 1, 2), trace(600, 1, 3))
    centre.post(*failures, result(test="bulk", ago_s=9000, error="busy"))
    expected = [
        [("03-02T07:30", "1 run failed: busy"), ("03-02T09:57", "3 runs failed: port 861 refused")],
        [("03-02T08:53", "4 packets lost during a throughput test on a")],
        [("03-02T09:50", "route changed at hop 2 from 198.51.100.2 to 198.51.100.3")],
    ]
    assert [marks(centre, kind) for kind in ("failed", "own_test", "route")] == expected

    (migration,) = import_module("probes.migrations.0005_marks").Migration.operations
    with connection.cursor() as cursor:
        cursor.execute(migration.reverse_sql)
        cursor.execute(migration.sql)

    assert [marks(centre, kind) for kind in ("failed", "own_test", "route")] == expected


def test_only_the_pairs_own_maintenance_and_host_changes_are_marked(centre):
    for name in "ac":
        window = {"hosts": [name], "reason": f"work on {name}", "duration": "1h"}
        assert centre.admin.post("/api/v1/maintenance", window, "application/json").status_code < 300
        HostEvent.objects.create(
            host=Host.objects.get(name=name), time=timezone.now(), fact="eth0 mtu", old=9000, new=1500
        )
    centre.wait(60)

    assert marks(centre, "maintenance") == [("03-02T10:00", "work on a")]
    assert marks(centre, "host") == [("03-02T10:00", "eth0 MTU changed from 9000 to 1500")]


def test_a_sites_other_hosts_are_joined_only_when_asked(centre):
    centre.apply(SITES)

    def drawn(**query):
        return {
            (x["test"], x["source"], x["forward"]) for x in centre.get("/api/v1/pairs/a/b", **query).json()["series"]
        }

    assert drawn() == {("owamp", "a", True), ("owamp", "b", False)}
    assert drawn(join=True) - drawn() == {("bulk", "a2", True), ("bulk", "b2", False)}


def test_good_pairs_clear_a_hop_and_broken_tests_count_for_nothing(centre):
    centre.apply(SITES)
    centre.wait(60)
    routes = {("a2", "b2"): (1, 2, 3, 9), ("c", "b2"): (4, 2, 3, 9), ("d", "b2"): (5, 3, 9), ("c", "d"): (4, 2, 8)}
    centre.post(*(trace(0, *hops, source=source, dest=dest) for (source, dest), hops in routes.items()))
    centre.post(result(lost=60), result("c", "b", lost=60), result("d", "b"), result("c", "d", error="refused"))

    shares = centre.get("/api/v1/pairs/a/b/neighbours", grid="loss", join=True).json()["shares"]

    assert [(one["name"], one["bad"], one["good"], one["verdict"]) for one in shares] == [
        ("a", 0, 0, "unknown"),
        ("198.51.100.1", 0, 0, "unknown"),
        ("198.51.100.2", 1, 0, "suspect"),
        ("198.51.100.3", 1, 1, "cleared"),
        ("b", 1, 1, "cleared"),
    ]


def test_notes_need_an_operator_show_both_ways_and_are_audited(centre):
    def add(client):
        return client.post("/api/v1/pairs/a/b/notes", {"text": "optic\ncleaned"}, "application/json")

    assert add(centre.anyone).status_code == 401
    url = f"/api/v1/notes/{add(centre.admin).json()['id']}"
    assert marks(centre, "note", path="b/a") == [("03-02T10:00", "optic cleaned (admin)")]
    assert marks(centre, "note", path="a/c") == []
    assert "optic" not in centre.get("/api/v1/pairs/a/b/export", what="summary").content.decode()

    assert [client.delete(url).status_code for client in (centre.anyone, centre.admin, centre.admin)] == [401, 200, 404]
    assert centre.admin.delete(f"/api/v1/notes/{10**30}").status_code == 404
    assert AuditEntry.objects.filter(action__in=["note.add", "note.remove"]).count() == 2


@pytest.mark.parametrize(
    "body",
    [
        *({"text": text} for text in (" ", "a\0", "\ud800", "x" * 501, 7)),
        {"text": "a", "time": "9999-12-31T23:59:59-09:00"},
    ],
)
def test_a_bad_note_is_a_clear_error(centre, body):
    response = centre.admin.post("/api/v1/pairs/a/b/notes", body, "application/json")

    assert (response.status_code, list(response.json())) == (400, ["error"])


@pytest.mark.parametrize(
    "path", ["routes?at=0001-01-01T00:00Z", "routes?at=x", "neighbours?grid=%00", "export?what=pdf", "export?range=-1"]
)
def test_a_bad_question_is_a_clear_error(centre, path):
    response = centre.anyone.get(f"/api/v1/pairs/a/b/{path}")

    assert response.status_code in (400, 404)
    assert list(response.json()) == ["error"]


def test_the_csv_holds_the_whole_range_both_ways_or_is_refused(centre, monkeypatch):
    for ends in ("ab", "ba"):
        centre.post(*(result(*ends, ago_s=n + 1) for n in range(2600)))

    rows = csv.DictReader(centre.get("/api/v1/pairs/a/b/export", what="results").content.decode().splitlines())

    assert len(list(rows)) == 5200
    monkeypatch.setattr(export, "MOST_RESULTS", 5199)
    assert "shorten it" in centre.get("/api/v1/pairs/a/b/export", what="results").json()["error"]


def test_the_summary_is_in_utc_with_counts_events_and_routes(centre):
    centre.post(result(ago_s=120), result(ago_s=60, lost=3), trace(900, 1, 2), trace(300, 1, 3, path_mtu=1500))

    text = centre.get("/api/v1/pairs/a/b/export", what="summary", start="2026-03-02T18:00:00+09:00").content.decode()

    assert "From 2026-03-02 09:00:00 to 2026-03-02 10:00:00. All times are UTC." in text
    assert "/pairs/a/b?start=2026-03-02T09:00:00Z&end=2026-03-02T10:00:00Z" in text
    assert "lost 3 of 1,200 packets (0.25%); worst result 0.5%" in text
    assert "2026-03-02 09:55:00  a -> b, path: route changed at hop 2" in text
    assert "reached, path MTU 1500\n     1  198.51.100.1\n" in text


def test_two_trace_tests_give_one_route_with_the_path_mtu(centre):
    centre.apply(MESH.replace("grids:", "  pmtu: {kind: trace, from: a, to: b, every: 1h, tool: tracepath}\ngrids:"))
    centre.post(trace(60, 1, 2), trace(1800, 1, 2, path_mtu=9000) | {"test": "pmtu"})

    (one,) = centre.get("/api/v1/pairs/a/b/routes").json()["routes"]

    assert (one["test"], one["path_mtu"]) == ("path", 9000)


def test_a_test_is_offered_only_where_an_agent_could_run_it(centre):
    hosts = "hosts: {a: 192.0.2.1, b: &p {address: 192.0.2.2, agent: perfsonar}, c: {<<: *p, address: 192.0.2.3}}\n"
    centre.apply(hosts + "tests: {owamp: {kind: latency, mesh: all}}")

    assert ["Test now" in centre.admin.get(f"/pairs/{pair}").text for pair in ("a/b", "b/c")] == [True, False]
    assert "note-dialog" in centre.admin.get("/pairs/b/c").text
