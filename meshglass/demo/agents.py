"""Simulated agents. They check in, report and answer the calendar through the functions that the API calls."""

import time
from contextlib import closing
from typing import NoReturn

import msgspec
import redis
from django.conf import settings
from msgspec.structs import replace

from alerts.incidents.life import moment
from alerts.ingest import ingest
from alerts.models import SeriesState
from meshglass.demo import experiments, hosts, routers, story
from meshglass.demo.record import Record
from meshglass.demo.timetable import Timetable
from probes.agent.messages import QUEUE, CheckIn, Listening
from probes.centre import fleet
from probes.centre.catalog import Catalog, current_catalog
from probes.mesh.model import LatencySpec, Path, Spec, ThroughputSpec
from probes.models import Host, Run
from probes.results import MAX_BATCH, Result
from probes.simulation.measure import Simulable, measure
from probes.simulation.world import World
from probes.version import __version__

_TICK_S = 1
_LONGEST_CATCH_UP_S = 6 * story.HOUR  # after the machine has slept
_LISTENING = Listening(861, 862, 5201)


def check_in(catalog: Catalog, world: World) -> None:
    for host in Host.objects.filter(name__in=world.network.hosts.keys() & catalog.mesh.hosts.keys()):
        if catalog.mesh.hosts[host.name].agent and world.is_up(host.name, now := time.time()):
            version = fleet.plan_version(catalog, host)  # a plan itself would go unread
            status = CheckIn(
                agent_version=__version__,
                plan_version=version,
                clock_id=host.name,
                takes_commands=True,
                listening=_LISTENING,
                facts=hosts.facts(world, host.name, now),
            )
            fleet.check_in(host, status, catalog, "127.0.0.1", moment(now))


def _printed(world: World, path: Path, spec: Spec, result: Result) -> Result:
    return hosts.with_output(result, spec, world.network.address(path.dest, path.ip_version))


def _scheduled(
    catalog: Catalog, world: World, timetable: Timetable, done: dict[int, float], now: float
) -> list[Result]:
    results = []
    for info in timetable.series:
        if info.kind != "throughput" and timetable.latest(info, now) > done.get(info.id, 0):
            test = catalog.mesh.tests[info.test]
            after = max(done.get(info.id, now - test.every_s), now - _LONGEST_CATCH_UP_S)
            for result in measure(world, info.path, test.spec, timetable.between(info, after, now), test.every_s):
                printed = result if info.kind == "latency" else _printed(world, info.path, test.spec, result)
                results.append(replace(printed, test=info.test))
            done[info.id] = now
    return results


def _booked(catalog: Catalog, world: World, answered: set[int], now: float) -> list[Result]:
    """Each run is answered when a real one would have ended."""
    results = []
    runs = list(Run.objects.filter(status=Run.Status.DISPATCHED, start__lte=moment(now)))
    answered &= {run.id for run in runs}
    for run in runs:
        test = catalog.series[run.series_id].test if run.series_id else None
        if run.id in answered or not (run.spec or test in catalog.mesh.tests):
            continue
        spec: Spec = msgspec.convert(run.spec, Spec) if run.spec else catalog.mesh.tests[test or ""].spec
        start, slot_s = run.start.timestamp(), (run.end - run.start).total_seconds()
        is_stream = isinstance(spec, LatencySpec)
        if now < start + (spec.sending_s if isinstance(spec, ThroughputSpec) else slot_s if is_stream else 2):
            continue
        path = Path(run.source, run.dest, 6 if run.ip_version == 6 else 4)
        if isinstance(spec, Simulable) and {run.source, run.dest} <= world.network.hosts.keys():
            made = measure(world, path, spec, [start + slot_s * is_stream], slot_s)
            made = [_printed(world, path, spec, result) for result in made]
            if isinstance(spec, ThroughputSpec) and spec.closely:
                made = [experiments.watched(world, path, spec, start, result) for result in made]
        else:
            error = "the demo does not simulate this test or host"
            made = [Result(outcome="failed", error=error, source=run.source, dest=run.dest, time=run.start)]
        results += [replace(result, test=test, run=run.id if run.asked_by else None) for result in made]
        answered.add(run.id)
    return results


def _drop_orders() -> None:
    """The calendar already told us what they say."""
    with closing(redis.Redis.from_url(settings.REDIS_URL, socket_timeout=3)) as server:
        for queue in server.scan_iter(f"host:*:{QUEUE}"):
            server.delete(queue)


def run(record: Record) -> NoReturn:
    started, told = time.time(), story.episodes(record.anchor, record.days)
    done = {key: newest for key, newest in SeriesState.objects.values_list("series_id", "newest") if newest}
    answered: set[int] = set()
    while True:
        catalog, planned = current_catalog(), time.time()
        world = story.world(told, story.visits(started, planned))
        timetable, next_check_in = Timetable(catalog, world.network, record.anchor), 0.0
        while catalog is current_catalog() and (now := time.time()) < planned + story.DAY:
            if catalog.mesh.simulated:  # nothing generated may pass for measured
                if now >= next_check_in:
                    check_in(catalog, world)
                    routers.report(catalog, world, now)
                    _drop_orders()
                    next_check_in = now + catalog.mesh.check_in_s
                results = _scheduled(catalog, world, timetable, done, now) + _booked(catalog, world, answered, now)
                for first in range(0, len(results), MAX_BATCH):
                    ingest(msgspec.json.encode(results[first : first + MAX_BATCH]), moment(time.time()))
            time.sleep(_TICK_S)
