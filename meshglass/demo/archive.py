"""What the demo's reports need: the year before its history, as daily rollups, and when each path was up."""

from collections.abc import Iterable

import numpy as np
from django.db import connection
from msgspec.structs import replace

from meshglass.demo import story
from meshglass.demo.bulk import Loader
from meshglass.demo.story import DAY, HOUR
from probes.centre.catalog import Catalog, SeriesInfo
from probes.mesh.model import LatencySpec, RttSpec, ThroughputSpec
from probes.simulation import latency, throughput
from probes.simulation.faults import Fault
from probes.simulation.noise import Floats
from probes.simulation.world import World
from probes.storage.arrays import array_parameter
from probes.storage.rollups import DAILY
from probes.storage.uptime import LATE_SHARE, UPDATE_SPANS
from probes.storage.write import Entry

_DAYS = 370  # before the first start
_SAMPLED_AT_S = 16.5 * HOUR  # where a congested link's queue is at about its mean for the day
_RUN_EVERY_DAYS = 10
# A site cut off: its host, how many days ago, and for how many hours from 03:00.
_OUTAGES = (("sof", 12, 2.5), ("rix", 44, 0.6), ("ath", 75, 7), ("dub", 140, 1.5), ("buh", 260, 14))

_INSERT = f"""INSERT INTO {DAILY} (ts, series_id, results, failed, timed, probed, answered, ipdv_results, sent, lost,
      duplicates, reordered, worst_loss, d_min, d_p25, d_median, d_p75, d_p95, d_max, jitter, ipdv_sum, burst_lost,
      burst_again, up, down)
    SELECT to_timestamp(day), %(id)s, %(results)s, 0, timed, %(results)s, timed, timed, %(sent)s,
      lost + (%(results)s - timed) * %(sent)s / %(results)s, 0, 0, CASE WHEN cut_s > 0 THEN 100 END,
      low, p25, median, p75, p95, high, p95 - median, ipdv * timed, lost, lost * again / 100,
      int8multirange(int8range(day, CASE day WHEN %(last)s THEN %(end)s ELSE day + {DAY} END)),
      CASE WHEN cut_s > 0 THEN int8multirange(int8range(day + {3 * HOUR}, day + {3 * HOUR} + cut_s)) END
    FROM unnest(%(day)s::int8[], %(cut_s)s::int8[], %(lost)s::int8[], %(low)s::real[], %(p25)s::real[],
                %(median)s::real[], %(p75)s::real[], %(p95)s::real[], %(high)s::real[], %(ipdv)s::real[],
                %(again)s::real[]) u(day, cut_s, lost, low, p25, median, p75, p95, high, ipdv, again),
      LATERAL (SELECT %(results)s - %(results)s * cut_s / {DAY}) answered(timed)"""


def _world(anchor: float) -> World:
    """A network that is getting better: new circuits, mended links and an upgraded uplink."""

    def during(first: float, last: float) -> tuple[float, float]:
        return anchor - first * DAY, anchor - last * DAY

    always = _DAYS + 10
    return story.world(
        [],
        [
            Fault("route-change", ("core.lis", "core.lon"), *during(always, 250), both_ways=True),
            Fault("route-change", ("core.ath", "core.rom"), *during(always, 150), both_ways=True),
            Fault("route-change", ("core.waw", "core.rix"), *during(always, 36), both_ways=True),
            Fault("link-loss", ("core.buh", "border.buh"), *during(always, 290), 0.014, both_ways=True),
            Fault("link-loss", ("core.buh", "border.buh"), *during(290, 170), 0.003, both_ways=True),
            Fault("link-loss", ("core.sof", "border.sof"), *during(always, 90), 0.002),
            Fault("link-loss", ("core.rix", "border.rix"), *during(110, 33), 0.0006),
            Fault("congestion", ("core.ath", "border.ath"), *during(320, 200), 40),
            Fault("window-limited", "mad", *during(always, 130), 4 * 2**20),
        ],
    )


def _add_days(
    world: World, info: SeriesInfo, spec: LatencySpec | RttSpec, every_s: float, days: Floats, cuts: Floats, end: float
) -> None:
    results = round(DAY / every_s)
    whole_day = replace(spec, count=spec.count * results) if isinstance(spec, RttSpec) else spec
    samples = latency.samples(world, info.path, whole_day, days + _SAMPLED_AT_S, DAY)
    columns = dict(zip(("low", "p25", "median", "mean", "p75", "p95", "high"), samples.delay_ms, strict=True))
    columns |= {"day": days.astype(int), "cut_s": cuts.astype(int), "lost": samples.lost, "ipdv": samples.ipdv_ms}
    columns["again"] = samples.conditional_loss_percent
    arrays = {name: array_parameter(column.tolist(), "float8") for name, column in columns.items()}
    same = {"id": info.id, "results": results, "sent": samples.sent, "last": int(days[-1]), "end": int(end)}
    with connection.cursor() as cursor:
        cursor.execute(_INSERT, arrays | same)


def add_year_before(catalog: Catalog, series: Iterable[SeriesInfo], loader: Loader, anchor: float, end: float) -> None:
    world, today = _world(anchor), anchor // DAY * DAY
    days = np.arange(today - _DAYS * DAY, end // DAY * DAY, DAY, dtype=float)
    for info in series:
        test = catalog.mesh.tests[info.test]
        if isinstance(test.spec, LatencySpec | RttSpec):
            cuts = np.zeros(len(days))
            for host, ago, hours in _OUTAGES:
                cuts[(days == today - ago * DAY) & (host in info.path)] = hours * HOUR
            _add_days(world, info, test.spec, test.every_s, days, cuts, end)
        elif isinstance(test.spec, ThroughputSpec):
            times = days[info.id % _RUN_EVERY_DAYS :: _RUN_EVERY_DAYS] + _SAMPLED_AT_S
            runs = throughput.runs(world, info.path, test.spec, times, np.inf)
            loader.add_entries(Entry(info, run.time.timestamp(), run) for run in runs if run.time)


class Uptimes:
    """The spans that the rollup job would have drawn from results that the demo does not store."""

    def __init__(self) -> None:
        self._rows: list[tuple[int, int, bool, int, int]] = []

    def add(self, series: int, samples: latency.Samples, every_s: float) -> None:
        times, is_down = samples.times, samples.lost > samples.sent // 2
        after_gap = np.diff(times) > LATE_SHARE * every_s
        firsts = np.flatnonzero([True, *(after_gap | (np.diff(times // DAY) != 0) | (is_down[1:] != is_down[:-1]))])
        for first, last in zip(firsts.tolist(), [*(firsts[1:] - 1).tolist(), len(times) - 1], strict=True):
            since = times[first - 1] if first and not after_gap[first - 1] else times[first] - every_s
            day = int(times[first] // DAY * DAY)
            self._rows.append((series, day, bool(is_down[first]), int(since), int(times[last])))

    def save(self) -> None:
        """Once the daily rollups are in."""
        if not self._rows:
            return
        with connection.cursor() as cursor:
            cursor.execute(
                f"""UPDATE {DAILY} old SET {UPDATE_SPANS}
                    FROM (SELECT id, day, range_agg(int8range(since, until)) AS spoken,
                                 range_agg(int8range(since, until)) FILTER (WHERE NOT is_down) AS up,
                                 range_agg(int8range(since, until)) FILTER (WHERE is_down) AS down
                          FROM unnest(%s::int[], %s::int8[], %s::bool[], %s::int8[], %s::int8[])
                            u(id, day, is_down, since, until) GROUP BY 1, 2) new
                    WHERE series_id = new.id AND ts = to_timestamp(day) AND ts >= to_timestamp(%s)""",
                [*(array_parameter(x, "int") for x in zip(*self._rows, strict=True)), min(x[1] for x in self._rows)],
            )
