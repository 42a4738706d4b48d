from datetime import UTC, datetime

import pytest
from django.db import connection
from django.utils import timezone

from alerts import tasks
from probes.centre.catalog import current_catalog
from probes.storage import retention, rollups
from tests.centre.conftest import result
from tests.support import json_case

DAY_S = 86400


def rows(query):
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchall()


def test_results_live_in_hypertables(centre):
    names = rows("SELECT hypertable_name FROM timescaledb_information.hypertables ORDER BY 1")

    assert " ".join(name for (name,) in names) == (
        "interface_count interface_count_hourly "
        "latency latency_daily latency_hourly raw_output service throughput trace"
    )
    assert centre.get("/healthz").json()["timescaledb"].startswith("2.")


def test_zooming_out_keeps_a_spike(centre):
    series, expect = json_case("series-zoom-spike.json")
    centre.clock.move_to(datetime.fromisoformat("2026-03-02T10:20:00Z"))
    centre.post(*(result(**sample) for sample in series["samples"]))

    points = centre.series(bucket=f"{series['bucket_s']}s")["owamp"]["points"]

    assert [(p["time"], p["loss_percent"], p["worst_loss_percent"]) for p in points] == [
        tuple(bucket.values()) for bucket in expect["buckets"]
    ]


@pytest.mark.parametrize("span", ["6h", "1d", "7d", "30d", "1y"])
def test_every_range_keeps_packet_counts_and_peaks(centre, span):
    spike = {"lost": 600, "delay_ms": None}
    slow = {"delay_ms": {"min": 3.0, "median": 12.2, "max": 900.0}}
    special = {7: spike, 70: slow, 90: {"error": "refused"}}
    centre.post(*(result(ago_s=60 * n, **special.get(n, {})) for n in range(1, 121)))
    rollups.roll_up()

    series = centre.series(range=span)["owamp"]

    def column(name):
        return [point[name] for point in series["points"] if point[name] is not None]

    assert [sum(column(name)) for name in ("results", "failed", "sent", "lost")] == [120, 1, 119 * 600, 600]
    assert (max(column("worst_loss_percent")), min(column("min_ms")), max(column("max_ms"))) == (100, 3, 900)
    assert column("median_ms") == pytest.approx([12.2] * len(column("median_ms")))
    assert series["gaps"] == []


def test_a_gap_survives_zooming_out(centre):
    centre.post(*(result(ago_s=days * DAY_S) for days in (1, 2, 5, 6)))
    rollups.roll_up()

    assert centre.series(range="1y")["owamp"]["gaps"] == [["2026-02-25T00:00:00Z", "2026-02-28T00:00:00Z"]]


def test_throughput_history_keeps_the_dips_and_leaves_failures_out(centre):
    rates = [{"throughput_bps": 9e9}, {"throughput_bps": 1e9}, {"error": "busy"}]
    centre.post(*(result(test="bulk", ago_s=3600 * (n + 1), **fields) for n, fields in enumerate(rates)))

    (point,) = centre.series(range="1y")["bulk"]["points"]

    assert (point["throughput_bps"], point["min_bps"], point["failed"]) == (5e9, 1e9, 1)


def test_no_stored_value_can_stop_the_rollups(centre):
    centre.post(*(result(ago_s=n + 1, delay_ms={"median": ms}) for n, ms in enumerate([1e-45, 0, 0, 0])))

    rollups.roll_up()

    assert rows("SELECT results, d_median FROM latency_daily") == [(4, 0)]


def test_a_late_result_reaches_the_rollups(centre):
    centre.post(result(ago_s=3 * DAY_S))
    rollups.roll_up()
    centre.post(result(ago_s=3 * DAY_S - 60, lost=5))
    rollups.roll_up()

    for table in (rollups.HOURLY, rollups.DAILY):
        assert rows(f"SELECT results, sent, lost FROM {table}") == [(2, 1200, 5)]


@pytest.mark.parametrize("span", ["30d", "1y", "3y"])
def test_graphs_are_whole_while_a_large_mesh_waits_for_the_end_of_the_hour(centre, monkeypatch, span):
    monkeypatch.setattr(rollups, "_MOST_REDONE", 1)
    centre.post(*(result(ago_s=600 * n + 1, lost=n, delay_ms={"median": 10.0 + n}) for n in range(200)))

    tasks.roll_up()
    ((waiting,),), early = rows("SELECT 200 - sum(results) FROM latency_daily"), centre.series(range=span)["owamp"]
    rollups.roll_up()

    assert 0 < waiting <= 7
    assert sum(point["results"] for point in early["points"]) == 200
    for one, other in zip(early["points"], centre.series(range=span)["owamp"]["points"], strict=True):
        assert one | {"median_ms": pytest.approx(one["median_ms"])} == other


@pytest.mark.parametrize(("most", "minute", "hour"), [(1, 2, 9), (1, 3, 10), (10**6, 3, None)])
def test_only_a_large_mesh_waits_and_only_until_the_last_results_are_in(centre, monkeypatch, most, minute, hour):
    monkeypatch.setattr(rollups, "_MOST_REDONE", most)

    before = rollups.settled(current_catalog(), datetime(2026, 3, 2, 10, minute, tzinfo=UTC))

    assert before == (hour and datetime(2026, 3, 2, hour, tzinfo=UTC))


@pytest.mark.parametrize("hypertables", [True, False])
def test_retention_drops_raw_rows_only_once_they_are_rolled_up(centre, monkeypatch, hypertables):
    monkeypatch.setattr(retention, "_is_hypertable", lambda table: hypertables)
    centre.post(*(result(ago_s=days * DAY_S) for days in (1, 10, 200)))
    counts = "SELECT " + ", ".join(f"(SELECT count(*) FROM latency{part})" for part in ("", "_hourly", "_daily"))

    retention.expire(timezone.now())
    assert rows(counts) == [(3, 0, 0)]
    rollups.roll_up()
    retention.expire(timezone.now())
    assert rows(counts) == [(1, 2, 3)]


def test_a_straggler_does_not_replace_an_hour_whose_raw_rows_are_gone(centre):
    old = [result(ago_s=10 * DAY_S - 60 * n, lost=n) for n in range(3)]
    centre.post(*old)
    rollups.roll_up()
    retention.expire(timezone.now())

    centre.post(old[0])
    rollups.roll_up()

    assert rows("SELECT results, lost FROM latency_hourly") == [(3, 3)]


@pytest.mark.parametrize(
    "query",
    [{"range": "soon"}, {"range": "999y"}, {"bucket": "1s", "range": "1y"}, {"start": "2027-01-01"}, {"end": "x"}],
)
def test_a_bad_range_is_a_clear_error(centre, query):
    response = centre.get("/api/v1/pairs/a/b", **query)

    assert (response.status_code, list(response.json())) == (400, ["error"])
