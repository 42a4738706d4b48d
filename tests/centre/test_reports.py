"""Reports, through real ingest and rollups. The results are generated."""

import csv
import io
import random
from datetime import UTC, date, datetime, timedelta
from itertools import permutations

import pytest
from django.db import connection
from django.utils import timezone

from alerts.incidents.models import Incident
from dashboard.reports import path_days
from dashboard.reports.measures import MEASURES
from probes.storage import retention, rollups
from tests.centre import longhand
from tests.centre.conftest import MESH, START, result
from tests.centre.people import as_admin
from tests.centre.receivers import incident

HOSTS = {  # site, region, location
    "a": ("Delft", "Europe", (52.0, 4.36)),
    "b": ("Delft", "Europe", (52.01, 4.37)),
    "c": ("Leeds", "Europe", (53.8, -1.55)),
    "d": ("Quito", "America", (-0.18, -78.47)),
}
LONG_MESH = "hosts:\n" + "".join(
    f"  {name}: {{address: 192.0.2.{n}, site: {site}, region: {region}, location: {list(place)}}}\n"
    for n, (name, (site, region, place)) in enumerate(HOSTS.items(), 1)
)
LONG_MESH += """tests:
  ping: {kind: rtt, from: [a], to: [c, d], every: 1h}
  owamp: {kind: latency, mesh: all, every: 30m}
  bulk: {kind: throughput, mesh: [a, c, d], every: 6h}
  flood: {kind: throughput, mesh: [a, c], every: 6h, protocol: udp, bandwidth: 10Mbps}
"""
PATHS = list(permutations(HOSTS, 2))
FIRST = datetime(2026, 2, 25, tzinfo=UTC)
DAYS = [FIRST.date() + timedelta(days=n) for n in range(6)]
WHOLE = {"first_day": DAYS[0], "last_day": DAYS[-1]}
ONE_WAY_MS = {"ab": 0.2, "ac": 14, "bc": 4, "ad": 70, "bd": 72, "cd": 20}  # a detour, and one quicker than light


def report(centre, name, **query):
    answer = centre.get(f"/api/v1/reports/{name}", **query)
    assert answer.status_code == 200, answer.text
    return answer.json()


def keyed(answer, *names):
    return {tuple(row[name] for name in names): row for row in answer["rows"]}


def generated_packets(chance, test, source, dest, hour):
    """Leeds is cut off for four hours, in which streams cannot start; and c to d is dead for a whole day."""
    if "c" in (source, dest) and 30 <= hour < 34:
        return {"error": "timed out"} if test == "owamp" else {"sent": 10, "lost": 10, "conditional_loss_percent": 100}
    if chance.random() < 0.03:
        return {"error": "refused"}
    sent = 10 if test == "ping" else 600
    lost = chance.choice([0] * 20 + [1, 2, 4, sent // 2, sent // 2 + 1, sent]) * (source != "b")
    lost = sent if (source, dest, hour // 24) == ("c", "d", 4) else lost
    clock_ms = 9 * ((dest == "d") - (source == "d"))
    delay_ms = ONE_WAY_MS["".join(sorted(source + dest))] * (1 + (source + dest == "bc" and hour >= 72))
    delay_ms = (2 * delay_ms if test == "ping" else delay_ms + clock_ms) + chance.random()
    fields = {"sent": sent, "lost": lost, "duplicates": 0, "reordered": 0, "delay_ms": None}
    if lost < sent:
        fields |= {
            "duplicates": chance.randrange(2),
            "reordered": chance.randrange(3),
            "delay_ms": {"median": delay_ms},
        }
        fields |= {"ipdv_ms": chance.choice([None, chance.random(), 9 * chance.random()])}
    fields |= {"host_dropped": 700} if chance.random() < 0.02 else {}
    return fields | ({"conditional_loss_percent": chance.uniform(0, 100)} if lost else {})


def generated_results(chance):
    plans = [("owamp", 30, PATHS), ("ping", 60, [("a", "c"), ("a", "d")])]
    plans += [("bulk", 360, list(permutations("acd", 2))), ("flood", 360, [("a", "c")])]
    for test, every, paths in plans:
        for source, dest in paths:
            for minute in range(10, len(DAYS) * 1440, every):
                hour, day = minute // 60, minute // 1440
                if (source + dest, day) in (("db", 1), ("db", 2)) or (test, dest, day) == ("ping", "d", 3):
                    continue
                if (test, source + dest, day) == ("owamp", "ac", 2) or chance.random() < 0.03:
                    continue
                if test in ("owamp", "ping"):
                    fields = generated_packets(chance, test, source, dest, hour)
                elif chance.random() < 0.1:
                    fields = {"error": "busy"}
                else:
                    fields = {"throughput_bps": chance.uniform(1e8, 9e9) if test == "bulk" else 1e7}
                    fields |= {"protocol": "udp"} if test == "flood" else {"retransmits": chance.choice([None, 3])}
                time = FIRST + timedelta(minutes=minute + chance.randrange(4))
                yield result(source, dest, test=test, time=time.isoformat(), **fields)


def plan_work(centre):
    """Gives the minutes from FIRST in which a path is in maintenance."""
    centre.clock.move_to(FIRST)
    for window in (
        {"sites": ["Leeds"], "start": "2026-02-26 08:30", "duration": "3h"},
        {"pairs": [["a", "d"]], "start": "22:00", "duration": "4h", "repeat": "daily"},
        {"grids": ["bulk-throughput"], "start": "2026-02-27 01:00", "duration": "9h"},  # which says nothing of loss
    ):
        answer = as_admin(centre, "POST", "maintenance", reason="generated", zone="UTC", **window)
        assert answer.status_code == 200, answer.text

    def is_planned(path, minute):
        nightly = set(path) == {"a", "d"} and minute >= 22 * 60 and (minute + 120) % 1440 < 240
        return nightly or ("c" in path and 32.5 * 60 <= minute < 35.5 * 60)

    return is_planned


def expected_summaries(plain, measure):
    paths = list(permutations("acd", 2)) if measure == "throughput" else PATHS
    for by, part in (("site", 0), ("region", 1)):
        pairs = {path: tuple(HOSTS[host][part] for host in path) for path in paths}
        cells = {pair: [path for path in paths if pairs[path] == pair] for pair in pairs.values()}
        rows = {pair: longhand.summary(plain.values(measure, some, DAYS)) for pair, some in cells.items()}
        yield "matrix", {"measure": measure, "by": by, **WHOLE}, ("source", "dest"), rows
    lines = {None: paths} | {to: [x for x in paths if HOSTS[x[1]][1] == to] for to in ("Europe", "America")}
    rows = {
        (to, str(days[0])): longhand.summary(plain.values(measure, some, days))
        for to, some in lines.items()
        for days in (DAYS[:4], DAYS[4:])
    }
    yield "trend", {"measure": measure, "step": "month", **WHOLE}, ("dest", "first_day"), rows
    sides = {"before": DAYS[:3], "after": DAYS[3:]}
    rows = {
        path: {side: longhand.summary(plain.values(measure, [path], days))["mean"] for side, days in sides.items()}
        for path in paths
    }
    yield "changes", {"measure": measure, "first_day": DAYS[3], "last_day": DAYS[5]}, ("source", "dest"), rows


def expected_reports(is_planned):
    plain = longhand.Longhand({"ping": 60, "owamp": 30})
    for measure in MEASURES:
        yield from expected_summaries(plain, measure)
    rows = {}
    for pair in map(tuple, ONE_WAY_MS):
        km = longhand.km_between(*(HOSTS[host][2] for host in pair))
        rtt_ms = longhand.summary(plain.values("rtt", [pair, pair[::-1]], DAYS))["median"]
        rows[pair] = {"distance_km": round(km, 1), "rtt_ms": rtt_ms, "direct_ms": round(2 * km / 0.6 / 299.792, 3)}
    yield "distance", WHOLE, ("source", "dest"), rows
    minutes = {
        path: ["planned" if is_planned(path, n) else x for n, x in enumerate(plain.minutes(*path, FIRST, 6 * 1440))]
        for path in PATHS
    }
    rows = {path: longhand.availability(states) for path, states in minutes.items()}
    yield "availability", {"by": "path", **WHOLE}, ("source", "dest"), rows
    rows = {}
    for site in ("Delft", "Leeds", "Quito"):
        ways = [[minutes[x] for x in PATHS if HOSTS[x[end]][0] == site != HOSTS[x[1 - end]][0]] for end in (1, 0)]
        rows[(site,)] = longhand.availability(longhand.site_minutes(*ways))
    yield "availability", WHOLE, ("site",), rows


def count(table):
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT count(*) FROM {table}")
        return cursor.fetchone()[0]


def test_reports_match_a_longhand_computation_from_the_raw_rows_and_outlive_them(centre, monkeypatch):
    monkeypatch.setattr(path_days, "_READ_AT_ONCE", 48)  # so that the days are read in two pieces
    centre.apply(LONG_MESH)
    is_planned, chance = plan_work(centre), random.Random(7)
    centre.clock.move_to(FIRST + timedelta(days=6, hours=5))
    on_time, late = [], []
    for one in generated_results(chance):
        (late if "02-26T03" < one["time"][5:] < "02-26T20" and chance.random() < 0.3 else on_time).append(one)
    for batch in (on_time, late):
        assert centre.post(*batch)["stored"] == len(batch) > 50
        rollups.roll_up()
    expected = list(expected_reports(is_planned))

    def check():
        for name, query, key, rows in expected:
            found = keyed(report(centre, name, **query), *key)
            assert found.keys() == rows.keys(), (name, query)
            for which, row in rows.items():
                near = {field: value and pytest.approx(value, rel=1e-5) for field, value in row.items()}
                assert {field: found[which][field] for field in row} == near, (name, query, which)

    check()
    leeds = expected[-1][3][("Leeds",)]
    assert min(leeds["unavailable_s"], leeds["maintenance_s"], expected[-2][3]["d", "b"]["unmeasured_s"]) > 3600
    verdicts = {
        pair: row["verdict"] for pair, row in keyed(report(centre, "distance", **WHOLE), "source", "dest").items()
    }
    assert (verdicts["a", "c"], verdicts["c", "d"], verdicts["a", "d"]) == ("detour", "too-quick", "usual")
    moved = report(centre, "changes", first_day=DAYS[3], last_day=DAYS[5])
    assert {(x["source"], x["dest"]) for x in moved["rows"] if x["verdict"] == "worsened"} == {("b", "c"), ("c", "b")}
    assert keyed(moved, "source", "dest")["d", "b"]["verdict"] == "not-compared"
    assert report(centre, "matrix", measure="throughput", test="flood", **WHOLE)["totals"]["median"] == 10

    centre.wait(timedelta(days=500))
    retention.expire(timezone.now())
    assert (count("latency"), count("latency_hourly")) == (0, 0)
    check()


def hours_ago(*hours, **fields):
    return [result(ago_s=3600 * hour, **fields) for hour in hours]


def hourly(centre, *results, mesh=MESH):
    """With a result an hour, of which those from 10 to 33 hours before START cover yesterday."""
    centre.apply(mesh.replace("every: 60s", "every: 1h"))
    assert centre.post(*results)["stored"] == len(results)
    rollups.roll_up()


@pytest.mark.parametrize(
    ("odd_hour", "target", "verdict", "percent"),
    [
        ({}, 100, "met", 100),
        ({"lost": 300}, 100, "met", 100),
        ({"lost": 301}, 95.8, "met", 95.833333),
        ({"lost": 301}, 95.9, "missed", 95.833333),
        ({"error": "refused"}, 95.8, "met", 100),
        ({"error": "refused"}, 95.9, "unproven", 100),
    ],
)
def test_a_target_is_met_only_if_the_unmeasured_time_could_not_have_missed_it(
    centre, odd_hour, target, verdict, percent
):
    hourly(centre, *hours_ago(*range(10, 33)), *hours_ago(33, **odd_hour))

    rows = keyed(report(centre, "availability", by="path", period="yesterday", target=target), "source", "dest")

    assert (rows["a", "b"]["verdict"], rows["a", "b"]["availability_percent"]) == (verdict, percent)
    assert (rows["b", "a"]["verdict"], rows["b", "a"]["availability_percent"]) == ("unmeasured", None)


def test_a_late_result_takes_back_the_time_that_the_next_had_spoken_for(centre):
    hourly(centre, *hours_ago(20, lost=600))
    centre.post(*hours_ago(20.25))
    rollups.roll_up()

    row = keyed(report(centre, "availability", by="path"), "source", "dest")["a", "b"]

    assert (row["available_s"], row["unavailable_s"]) == (3600, 900)


def test_results_still_on_their_way_are_no_gap(centre):
    hourly(centre, *hours_ago(*range(1, 11)))

    row = keyed(report(centre, "availability", by="path", period="today", target=100), "source", "dest")["a", "b"]

    assert (row["verdict"], row["available_s"]) == ("met", 8 * 3600 + 58 * 60)


def test_availability_by_a_grid_follows_its_states_and_its_own_maintenance(centre):
    as_admin(centre, "POST", "maintenance", reason="x", grids=["delay"], duration="1m")
    as_admin(centre, "POST", "maintenance", reason="x", grids=["loss"], duration="4m")
    for fields in [{}] * 3 + [{"delay_ms": {"median": ms}} for ms in (30, 80, 80)] + [{"error": "refused"}, {}]:
        centre.post(result(**fields))
        centre.wait(60)
    centre.wait(3600)  # and no sweep records that it has gone stale

    row = keyed(report(centre, "availability", by="path", period="today", grid="delay"), "source", "dest")["a", "b"]

    assert (row["maintenance_s"], row["available_s"], row["unavailable_s"]) == (60, 180 + 180, 120)


def test_rollups_from_before_the_newer_figures_show_them_as_not_measured(centre):
    hourly(centre, *hours_ago(20, lost=6, ipdv_ms=1, conditional_loss_percent=50))

    def medians():
        found = [
            report(centre, "matrix", measure=x)["totals"]["median"] for x in ("reachability", "jitter", "burstiness")
        ]
        return [*found, report(centre, "availability", by="path")["totals"]["unmeasured"]]

    assert medians() == [100, 1, 50, 5]
    with connection.cursor() as cursor:
        added = ("probed", "answered", "ipdv_results", "ipdv_sum", "burst_lost", "burst_again", "up", "down")
        cursor.execute(f"UPDATE latency_daily SET {', '.join(f'{name} = NULL' for name in added)}")
    assert medians() == [None, None, None, 6]
    assert report(centre, "matrix", measure="loss")["totals"]["median"] == 1


def test_a_host_that_has_left_keeps_its_region_and_its_history(centre):
    hourly(centre, *hours_ago(20, lost=6), mesh=MESH.replace("a: 192.0.2.1", "a: {address: 192.0.2.1, region: North}"))
    centre.apply("hosts: {b: 192.0.2.2, c: 192.0.2.3}\ntests: {owamp: {kind: latency, mesh: all}}\n")

    rows = keyed(report(centre, "matrix", measure="loss"), "source", "dest")

    assert {pair: (row["median"], row["paths"]) for pair, row in rows.items()} == {
        ("North", "No region"): (1, 1),
        ("No region", "No region"): (None, 2),
    }


def test_a_months_incidents_are_those_open_in_it_cut_to_it(centre):
    def on(day):
        return datetime(2026, 1, 31, tzinfo=UTC) + timedelta(days=day)

    lives = {"early": (-3, 1), "across": (0, 3), "open": (27, None), "merged": (5, 6), "late": (29, None)}
    for host, (since, closed) in lives.items():
        state = "merged" if host == "merged" else "resolved" if closed else "open"
        times = {"since": on(since), "opened": on(since), "closed": closed and on(closed)}
        Incident.objects.filter(id=incident(host).id).update(state=state, **times)

    answer = report(centre, "incidents", period="last-month")

    assert [(row["summary"], row["in_period_s"] / 86400) for row in answer["rows"]] == [
        ("across is down", 2),
        ("open is down", 2),
    ]
    assert (answer["totals"]["open"], answer["totals"]["median_duration_s"]) == (1, 3 * 86400)
    assert report(centre, "incidents", period="last-month", place="a")["rows"] == []


@pytest.mark.parametrize("name", ["matrix", "trend", "distance", "availability", "changes", "incidents"])
def test_every_form_of_a_report_says_that_it_is_generated_and_keeps_names_as_text(centre, name):
    assert "Simulated" not in centre.get(f"/reports/{name}").text  # of a centre with no results
    odd = "{address: 192.0.2.2, site: '=<i>', region: '=<i>', label: '=<i>', location: [1, 1]}"
    mesh = "simulated: true\n" + MESH.replace("192.0.2.2", odd).replace(
        "192.0.2.1", "{address: 192.0.2.1, location: [2, 2]}"
    )
    slower = {"delay_ms": {"median": 99}}
    there = [*hours_ago(20, **slower), *hours_ago(44)]
    hourly(centre, *there, *(one | {"source": "b", "dest": "a"} for one in there), mesh=mesh)
    incident("=<i>")
    centre.wait(1)
    query = {"period": "yesterday" if name == "changes" else "7d"}

    page, text = centre.get(f"/reports/{name}", **query), centre.get(f"/api/v1/reports/{name}", format="text", **query)
    sheet, answer = centre.get(f"/api/v1/reports/{name}", format="csv", **query), report(centre, name, **query)

    rows = list(csv.DictReader(io.StringIO(sheet.text)))
    assert "Simulated" in page.text and "=&lt;i&gt;" in page.text and "<i>" not in page.text
    assert text.text.startswith("Simulated") and "=<i>" in text.text
    assert answer["simulated"] and len(rows) == len(answer["rows"]) and {row["simulated"] for row in rows} == {"True"}
    assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]


def test_a_question_that_cannot_be_answered_says_why(centre, monkeypatch):
    monkeypatch.setattr(path_days, "MOST_PATH_DAYS", 600)
    refusals = {
        "matrix?measure=los": "Did you mean 'loss'",
        "matrix?target=99": "unknown option of the matrix report 'target'",
        "matrix?source=nowhere": "unknown host, site or region",
        "matrix?test=owmap": "Did you mean 'owamp'",
        "matrix?source=%00": "one line",
        "matrix?period=101d": "6 paths for 101 days is over the limit",
        "trend?period=2027": "has not begun",
        "availability?target=101": "above 0 and up to 100",
        "availability?target=nan": "above 0 and up to 100",
        "availability?grid=los": "unknown grid",
    }
    for query, words in refusals.items():
        answer, page = centre.get(f"/api/v1/reports/{query}"), centre.get(f"/reports/{query}")
        assert (answer.status_code, page.status_code, words in answer.json()["error"]) == (400, 400, True), query
        assert 'id="question"' in page.text
    assert report(centre, "matrix", period="100d")["first_day"] == str(START.date() - timedelta(days=99))
    assert centre.get("/reports/matrics").status_code == 404


def test_exported_rollups_give_the_same_reports_elsewhere(centre):
    hourly(centre, *hours_ago(20, lost=400, ipdv_ms=1, conditional_loss_percent=50), *hours_ago(21))
    questions = [
        ("availability", {"by": "path"}),
        *(("matrix", {"measure": x}) for x in ("reachability", "burstiness")),
    ]
    before = [report(centre, name, period=date(2026, 3, 1), **query) for name, query in questions]
    pages = (centre.admin.get("/api/v1/history", {"after": f"{part}_0_0"}).json() for part in (4, 5))
    exported = [record["rollup"] for page in pages for record in page["records"]]
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM latency; DELETE FROM latency_hourly; DELETE FROM latency_daily")

    assert as_admin(centre, "POST", "history/imports/job", rollups=exported).json()["rollups"] == 3
    assert [report(centre, name, period=date(2026, 3, 1), **query) for name, query in questions] == before
