"""Marking loss that came while one of the path's own machines ran a throughput test."""

from collections import defaultdict
from datetime import UTC, datetime
from functools import lru_cache

from django.db import connection
from msgspec.structs import replace

from probes.centre.catalog import Catalog
from probes.mesh.model import RttSpec, ThroughputSpec
from probes.results import OwnTest
from probes.storage.arrays import array_parameter
from probes.storage.write import Entry

Span = tuple[float, float]

_SLACK_S = 2  # for queues to drain, and clocks to differ
_LONGEST_RUN_S = 360


def mark_own_tests(entries: list[Entry], catalog: Catalog) -> list[Entry]:
    """One query, and none if nothing was lost. Only the centre sets the mark."""
    lossy = {
        index: _span(entry, catalog)
        for index, entry in enumerate(entries)
        if (entry.result.lost and entry.series.kind != "throughput" and entry.series.active)
    }
    marks: dict[int, OwnTest | None] = {i: None for i, entry in enumerate(entries) if entry.result.during_throughput}
    if lossy:
        machines = catalog.machines
        ends = {machines[name] for i in lossy for name in (entries[i].series.source, entries[i].series.dest)}
        whole = min(start for start, _ in lossy.values()), max(end for _, end in lossy.values())
        busy = _busy(catalog, ends, whole, entries)
        for index, span in lossy.items():
            series = entries[index].series
            if mark := _mark(span, {name: busy.get(machines[name], []) for name in (series.source, series.dest)}):
                marks[index] = mark
    for index, mark in marks.items():
        entries[index] = entries[index]._replace(result=replace(entries[index].result, during_throughput=mark))
    return entries


def _span(entry: Entry, catalog: Catalog) -> Span:
    """A stream's result is dated by its end, and any other by its start."""
    test = catalog.mesh.tests[entry.series.test]
    if isinstance(test.spec, RttSpec):
        return entry.time, entry.time + test.spec.count * test.spec.interval_s
    return entry.time - test.every_s, entry.time


def _mark(span: Span, busy: dict[str, list[Span]]) -> OwnTest | None:
    (start, end), host, covered = span, None, 0.0
    reached = start
    overlapping = [(one, name) for name, runs in busy.items() for one in runs if one[0] < end and one[1] > start]
    for (since, until), name in sorted(overlapping):
        host = host or name
        covered += max(0, min(until, end) - max(since, reached))
        reached = max(reached, until)
    return OwnTest(host, min(1, round(covered / (end - start), 3))) if host else None


@lru_cache(maxsize=1)
def _throughput_series(catalog: Catalog) -> dict[str, list[int]]:
    by_machine = defaultdict(list)
    for info in catalog.series.values():
        if info.active and info.kind == "throughput":
            for name in (info.source, info.dest):
                by_machine[catalog.machines[name]].append(info.id)
    return dict(by_machine)


def _busy(catalog: Catalog, machines: set[str], span: Span, batch: list[Entry]) -> dict[str, list[Span]]:
    """From the calendar, which knows of a run under way, and from results, which tell of those that others ran."""
    ids = {key for machine in machines for key in _throughput_series(catalog).get(machine, ())}
    start, end = (datetime.fromtimestamp(time, UTC) for time in (span[0] - _SLACK_S, span[1] + _SLACK_S))
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT v.machine, NULL::int, extract(epoch FROM r.start)::float8, extract(epoch FROM r."end")::float8
               FROM probes_run r JOIN probes_reservation v ON v.run_id = r.id
               WHERE r."end" > %(start)s AND r.start < %(end)s AND r.status IN ('dispatched', 'done')
                 AND v.machine = ANY(%(machines)s)
               UNION ALL
               SELECT NULL, series_id, extract(epoch FROM ts)::float8, NULL FROM throughput
               WHERE series_id = ANY(%(ids)s::int[]) AND ts > %(early)s AND ts < %(end)s AND bps IS NOT NULL""",
            {
                "start": start,
                "early": datetime.fromtimestamp(span[0] - _LONGEST_RUN_S, UTC),
                "end": end,
                "machines": list(machines),
                "ids": array_parameter(list(ids), "int"),
            },
        )
        rows = cursor.fetchall()
    rows += [(None, x.series.id, x.time, None) for x in batch if x.series.id in ids and x.result.throughput_bps]
    busy = defaultdict(list)
    for machine, series_id, since, until in rows:
        if machine is not None:
            busy[machine].append((since, until))
        elif isinstance(spec := catalog.mesh.tests[(info := catalog.series[series_id]).test].spec, ThroughputSpec):
            for name in (info.source, info.dest):
                busy[catalog.machines[name]].append((since - _SLACK_S, since + spec.sending_s + _SLACK_S))
    return busy
