"""Simulating everything between the newest stored results and now."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
from django.conf import settings
from django.db import connection, transaction

from alerts.apply import apply_mesh
from alerts.grids.context import Contexts
from alerts.incidents.life import moment
from alerts.incidents.models import Event
from alerts.models import SeriesState, Transition
from meshglass.demo import agents, archive, continent, experiments, hosts, neighbours, routers, staff, story
from meshglass.demo.bulk import Loader
from meshglass.demo.incidents import Replay, write_standings
from meshglass.demo.record import Record
from meshglass.demo.stack import password
from meshglass.demo.story import DAY, HOUR
from meshglass.demo.timetable import Timetable
from meshglass.demo.verdicts import Change, Standing, Verdicts
from meshglass.stack.datadir import DataDir
from probes.centre.catalog import Catalog, SeriesInfo, current_catalog
from probes.centre.inventory import note_facts
from probes.mesh.model import LatencySpec, RttSpec, ThroughputSpec, TraceSpec
from probes.models import Host, Run, Series
from probes.results import Result
from probes.simulation import latency, throughput, traces
from probes.simulation.noise import Floats
from probes.simulation.world import World
from probes.storage.write import Entry, store
from probes.version import __version__

_WITH_OUTPUT = 2  # of each series' newest results
_INTERVALS_S = 2 * DAY
_ALL_TRACES_S, _ONE_TRACE_IN_S = 3 * HOUR, 3 * DAY


def _progress(say: Callable[[str], None], what: str) -> Callable[[float], None]:
    said = time.monotonic()
    say(what)

    def tell(share: float) -> None:
        nonlocal said
        if time.monotonic() > said + 4:
            said = time.monotonic()
            say(f"  {share:.0%}")

    return tell


class _Filling:
    def __init__(self, catalog: Catalog, world: World, timetable: Timetable, start: float, end: float) -> None:
        self._catalog, self._world, self._timetable, self._start, self._end = catalog, world, timetable, start, end
        self._contexts = Contexts(catalog, {})
        self._before = {
            key: Standing(-math.inf, catalog.series[key], newest, states, (memory and bytes(memory)) or None)
            for key, newest, states, memory in SeriesState.objects.values_list("series", "newest", "states", "memory")
        }
        self.loader, self.uptimes = Loader(), archive.Uptimes()
        self.first_traces: dict[int, float] = {}
        self.recent: list[Entry] = []
        self.standings: list[Standing] = []
        self.final: list[Standing] = []
        self.changes: list[Change] = []

    def _times(self, info: SeriesInfo) -> Floats:
        newest = self._before[info.id].newest
        # The calendar may have moved a run a little from its place in the timetable.
        slack_s = self._catalog.mesh.tests[info.test].every_s / 2 if info.kind == "throughput" else 0
        return self._timetable.between(info, newest + slack_s if newest else self._start, self._end)

    def add(self, ways: Sequence[SeriesInfo]) -> None:
        """One test between two hosts, in one direction or both."""
        test = self._catalog.mesh.tests[ways[0].test]
        spec, columns = test.spec, {}
        if isinstance(spec, LatencySpec | RttSpec):
            columns = {x.source: latency.samples(self._world, x.path, spec, self._times(x), test.every_s) for x in ways}
        for info in ways:
            verdicts = Verdicts(self._catalog, self._contexts, self._before[info.id])
            if isinstance(spec, ThroughputSpec):
                runs = throughput.runs(self._world, info.path, spec, self._times(info), self._end - _INTERVALS_S)
                for at, result in self._keep(info, list(runs)):
                    verdicts.take(result, at)
            elif isinstance(spec, TraceSpec):
                kept = self._keep(info, list(traces.traces(self._world, info.path, spec, self._thinned(info))))
                deaths = [x.start for x in self._world.faults if (x.cause, x.where) == ("host-down", info.source)]
                verdicts.take_thinned(kept, deaths)
            elif len(columns[info.source].times):
                self._keep_samples(info, columns[info.source])
                verdicts.take_samples(columns[info.source], columns.get(info.dest))
            verdicts.sweep(self._end)
            self.standings += [self._before[info.id], *verdicts.standings]
            self.final.append(verdicts.standing(self._end))
            self.changes += verdicts.changes

    def _thinned(self, info: SeriesInfo) -> Floats:
        """Older traces are kept on each side of a change, and otherwise seldom."""
        times, spells = self._times(info), self._world.spells(info.source, info.dest)
        spell = np.searchsorted([one.start for one in spells], times, "right")
        keep = times > self._end - _ALL_TRACES_S
        changed = np.diff(spell) != 0
        keep[1:] |= changed | (np.diff(times // _ONE_TRACE_IN_S) != 0)
        keep[:-1] |= changed
        keep[:1] = True
        return times[keep]

    def _keep(self, info: SeriesInfo, results: list[Result]) -> list[tuple[float, Result]]:
        entries = [Entry(info, result.time.timestamp(), result) for result in results if result.time]
        self.loader.add_entries(entries[:-_WITH_OUTPUT])
        if entries and info.kind == "trace":
            self.first_traces[info.id] = entries[0].time
        spec, address = (
            self._catalog.mesh.tests[info.test].spec,
            self._world.network.address(info.dest, info.ip_version),
        )
        self.recent += [x._replace(result=hosts.with_output(x.result, spec, address)) for x in entries[-_WITH_OUTPUT:]]
        return [entry[1:] for entry in entries]

    def _keep_samples(self, info: SeriesInfo, samples: latency.Samples) -> None:
        times, newest = samples.times, self._before[info.id].newest or -math.inf
        # The hour in which the demo last stopped is finished in full, and rolled up again by the worker.
        raw = (times >= (self._end - settings.KEEP_RAW.total_seconds()) // HOUR * HOUR) | (
            times // HOUR * HOUR <= newest
        )
        raw[-1] = False
        self.loader.add_samples(info.id, samples, raw, newest)
        self.uptimes.add(info.id, samples, self._catalog.mesh.tests[info.test].every_s)
        self.recent.append(Entry(info, float(times[-1]), samples.result(len(times) - 1, detail=True)))

    def mark_due(self) -> None:
        """As storing would have: the traces to search for changes, and the hours to roll up again."""
        with connection.cursor() as cursor:
            cursor.execute(
                """INSERT INTO trace_due (series_id, since)
                   SELECT id, to_timestamp(at) FROM unnest(%s::int[], %s::float8[]) u(id, at)""",
                [list(self.first_traces), list(self.first_traces.values())],
            )
            cursor.execute(
                """INSERT INTO rollup_due (hour, series)
                   SELECT date_bin('1 hour', to_timestamp(newest), 'epoch'), array_agg(series_id)
                   FROM alerts_seriesstate JOIN probes_series s ON s.id = series_id
                   WHERE newest IS NOT NULL AND kind IN ('latency', 'rtt') GROUP BY 1"""
            )


def _note_past_facts(catalog: Catalog, world: World, start: float, end: float) -> None:
    for name in world.network.hosts:
        if catalog.mesh.hosts[name].agent:
            edges = {edge for fault in world.faults if fault.where == name for edge in (fault.start, fault.end)}
            for at in sorted(edge for edge in edges | {start} if edge < end):
                note_facts(Host.objects.get(name=name), hosts.facts(world, name, at), moment(at))
            Host.objects.filter(name=name).update(agent_version=__version__)


def _fill_calendar(catalog: Catalog, timetable: Timetable, recent: Sequence[Entry], now: float) -> None:
    Run.objects.scheduled().filter(status__in=[Run.Status.BOOKED, Run.Status.DISPATCHED]).delete()
    runs = []
    for info, at, _ in recent:
        if isinstance(spec := catalog.mesh.tests[info.test].spec, ThroughputSpec):
            slot = {"start": moment(at), "end": moment(at + spec.slot_s)}
            runs.append(Run(series_id=info.id, **info.path._asdict(), **slot, status=Run.Status.DONE))
    Run.objects.bulk_create(runs)
    due = [
        Series(id=info.id, due=moment(timetable.latest(info, now) + catalog.mesh.tests[info.test].every_s))
        for info in timetable.series
        if info.kind == "throughput"
    ]
    Series.objects.bulk_update(due, ["due"], 200)


def bring_up_to_date(data: DataDir, record: Record, say: Callable[[str], None]) -> None:
    is_new, told = not record.whole, story.episodes(record.anchor, record.days)
    world, start, end = story.world(told), record.anchor - record.days * DAY, time.time()
    if is_new:
        apply_mesh(continent.mesh_text(), "demo.yaml", moment(start))
        staff.settle_in(current_catalog(), told, record.anchor, password(data))
        neighbours.import_directory(moment(end))
        _note_past_facts(current_catalog(), world, start, end)
        experiments.run_some(current_catalog(), world, record.anchor)
    else:
        start = max(filter(None, SeriesState.objects.values_list("newest", flat=True)), default=end)
    if not (catalog := current_catalog()).mesh.simulated:
        raise SystemExit("its mesh no longer says `simulated: true`; start again with --fresh")
    record.whole = False
    record.save(data)

    timetable = Timetable(catalog, world.network, record.anchor)
    filling = _Filling(catalog, world, timetable, start, end)
    if is_new:
        say("Simulating the year before, for the reports")
        archive.add_year_before(catalog, timetable.series, filling.loader, record.anchor, start)
    progress = _progress(say, f"Simulating {record.days} days of results" if is_new else "Simulating the time away")

    def pair(info: SeriesInfo) -> tuple[str, ...]:
        return info.kind, info.test, *sorted((info.source, info.dest))

    pairs = [list(ways) for _, ways in groupby(sorted(timetable.series, key=pair), pair)]
    for count, ways in enumerate(pairs):
        filling.add(ways)
        progress(count / len(pairs))
    filling.loader.flush()
    filling.mark_due()
    changes = [
        Transition(series_id=series, grid=grid, time=moment(at), old=old, new=new)
        for at, series, grid, old, new in sorted(filling.changes)
    ]
    Transition.objects.bulk_create(changes, 2000)

    with connection.cursor() as cursor:
        cursor.execute("SET synchronous_commit = off")
    replay = Replay(catalog, world, timetable, told)
    replay.run(filling.standings, start, end, _progress(say, "Grouping them into incidents"))
    write_standings(filling.final)
    replay.correlate(end)
    Event.objects.filter(time__gte=moment(start)).update(to_deliver=False)
    say("Storing the rest")
    filling.loader.finish()
    filling.uptimes.save()
    with transaction.atomic():
        store(filling.recent)
    _fill_calendar(catalog, timetable, filling.recent, end)
    routers.report(catalog, world, end)
    with connection.cursor() as cursor:
        cursor.execute("SET default_statistics_target = 10")
        cursor.execute("ANALYZE" if is_new else "ANALYZE alerts_seriesstate")
    with connection.cursor() as cursor:
        cursor.execute("SET synchronous_commit = on")  # the next commit takes all before it to the disk
    for _ in range(2):  # the first tells the centre their ports, which changes every plan
        agents.check_in(catalog, world)
    record.whole = True
    record.save(data)
