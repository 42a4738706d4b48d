"""Every path's route at one time, indexed by step. The topology and the pair page both read this."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
from django.db import connection
from numpy.typing import NDArray

from alerts.diagnosis.link_graph import Hop, Step, Trace, spells_of
from probes.addresses import canonical
from probes.centre.catalog import Catalog, SeriesInfo
from probes.results import SERVICE_KINDS, IpVersion
from probes.storage.arrays import array_parameter

Ends = tuple[str, str]
Paths = NDArray[np.intp]  # places in Routes.pairs

SILENT = "*"  # a silent hop goes by the next address that answers, after one of these for each hop until then

_REACH_S = 86400
_TURNS = 3  # missed, after which a route is old
_MOST_EACH, _MOST_READ = 6, 30_000  # traces
_LEAST_KEPT_S, _REST = 3, 30  # routes are kept so many times as long as they took to read
_PAST_KEPT_S = 300
_MOST_KEPT = 4

_canonical = lru_cache(maxsize=50_000)(canonical)


class Route(NamedTuple):
    hops: tuple[Hop, ...]  # from the source itself
    reached: bool
    fresh: bool
    borrowed: Ends | None = None  # from these hosts of the same two sites


@dataclass(frozen=True, eq=False)
class Routes:
    pairs: list[Ends]
    routes: list[Route]
    places: dict[Ends, int]
    fresh: NDArray[np.bool_]
    steps: dict[Step, Paths]
    traced: set[Step]  # the others are only assumed, for a host that borrows its routes
    hosts: dict[str, str]  # name -> the address that stands for it
    aliases: dict[str, str]  # whatever else a finding may call a host -> that address
    untraced: int


class _Body(msgspec.Struct, gc=False):
    hops: list[list[str]]
    reached: bool | None = None


def _read(series: list[SeriesInfo], start: float, end: float, each: int, whole: bool) -> dict[Ends, list[Trace]]:
    by_id, decode = {info.id: info for info in series}, msgspec.json.Decoder(_Body).decode
    found: dict[Ends, list[Trace]] = defaultdict(list)
    if not series:
        return found
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT id, date_part('epoch', ts), body::text FROM unnest(%s::int[]) AS wanted(id),
               LATERAL (SELECT ts, body FROM trace WHERE series_id = wanted.id AND ts >= %s AND ts <= %s
                          AND jsonb_typeof(body -> 'hops') = 'array' AND (NOT %s OR body -> 'reached' = 'true')
                        ORDER BY ts DESC LIMIT %s) r""",
            [array_parameter(list(by_id), "int"), *(datetime.fromtimestamp(x, UTC) for x in (start, end)), whole, each],
        )
        for key, moment, text in cursor.fetchall():
            body, info = decode(text), by_id[key]
            hops = [[_canonical(address) for address in hop] for hop in body.hops]
            found[info.source, info.dest].append(Trace(moment, hops, bool(body.reached and hops)))
    return found


def _named(hops: list[Hop]) -> tuple[Hop, ...]:
    for ttl in range(len(hops) - 2, 0, -1):
        hops[ttl] = hops[ttl] or (SILENT + hops[ttl + 1][0],)
    return tuple(hops)


def _traced(
    catalog: Catalog, series: list[SeriesInfo], hosts: dict[str, str], at: float
) -> tuple[dict[Ends, Route], dict[str, str]]:
    every_s: dict[Ends, float] = {}
    for info in series:
        ends, own = (info.source, info.dest), catalog.mesh.tests[info.test].every_s
        every_s[ends] = min(own, every_s.get(ends, own))
    start = at - max(_REACH_S, _TURNS * max(every_s.values(), default=0))
    traces = _read(series, start, at, max(1, min(_MOST_EACH, _MOST_READ // max(1, len(series)))), False)
    # Where traces now stop short, the last whole one says what lies beyond.
    short = {ends for ends, some in traces.items() if not any(one.reached for one in some)}
    traces |= _read([info for info in series if (info.source, info.dest) in short], start, at, 1, True)

    routes, aliases, shared = {}, {}, dict[Hop, Hop]()
    for (source, dest), some in traces.items():
        spell = spells_of(some)[-1]
        hops = [(hosts[source],), *(shared.setdefault(hop := tuple(sorted(each)), hop) for each in spell.hops)]
        if spell.reached:
            aliases.update(dict.fromkeys(hops[-1], hosts[dest]))
            hops[-1] = (hosts[dest],)
        if hops[1:]:
            fresh = spell.reached and at - spell.last <= _TURNS * every_s[source, dest] + 60
            routes[source, dest] = Route(_named(hops), spell.reached, fresh)
    return routes, aliases


def _borrowed(catalog: Catalog, own: dict[Ends, Route], wanted: set[Ends], hosts: dict[str, str]) -> dict[Ends, Route]:
    """A trace between two sites stands for the route of every test between them."""
    site = {name: (host.site,) if host.site else name for name, host in catalog.mesh.hosts.items()}
    lenders = {(site[a], site[b]): (a, b) for (a, b), route in own.items() if route.reached and site[a] != site[b]}
    routes = {}
    for source, dest in sorted(wanted):
        if lender := lenders.get((site[source], site[dest])):
            hops = ((hosts[source],), *own[lender].hops[1:-1], (hosts[dest],))
            routes[source, dest] = own[lender]._replace(hops=hops, borrowed=lender)
    return routes


def _build(catalog: Catalog, version: IpVersion, at: float) -> Routes:
    written = {name: host.ipv4 if version == 4 else host.ipv6 for name, host in catalog.mesh.hosts.items()}
    hosts = {name: canonical(address) for name, address in written.items() if address}
    active = [x for x in catalog.series.values() if x.active and x.ip_version == version]
    routes, aliases = _traced(catalog, [info for info in active if info.kind == "trace"], hosts, at)
    wanted = {(info.source, info.dest) for info in active if info.kind not in SERVICE_KINDS} - routes.keys()
    own = len(routes)
    if wanted:
        routes |= _borrowed(catalog, routes, wanted, hosts)
    steps: dict[Step, list[int]] = defaultdict(list)
    for place, route in enumerate(routes.values()):
        for step in pairwise(route.hops):
            steps[step].append(place)
    return Routes(
        pairs=list(routes),
        routes=list(routes.values()),
        places={ends: place for place, ends in enumerate(routes)},
        fresh=np.array([route.fresh for route in routes.values()], bool),
        steps={step: np.array(places, np.intp) for step, places in steps.items()},
        traced={step for step, places in steps.items() if places[0] < own},
        hosts=hosts,
        aliases=aliases | hosts,
        untraced=len(wanted - routes.keys()),
    )


_kept: dict[tuple[Catalog, IpVersion, float | None], tuple[float, float, Routes]] = {}
_building = threading.Lock()


def routes_of(catalog: Catalog, version: IpVersion, now: float, at: float | None = None) -> Routes:
    """`catalog` is the mesh of that time. Shared within the process, and built by one thread at a time."""

    def usable() -> Routes | None:
        made, until, routes = _kept.get((catalog, version, at), (0, 0, None))
        return routes if made - _LEAST_KEPT_S <= now <= until else None

    if routes := usable():
        return routes
    with _building:
        if routes := usable():
            return routes
        began = time.process_time(), time.perf_counter()
        routes = _build(catalog, version, at or now + 60)  # an agent's clock may be a little ahead
        cost_s = min(time.process_time() - began[0], time.perf_counter() - began[1])
        kept_s = _PAST_KEPT_S if at else max(_LEAST_KEPT_S, _REST * cost_s)
        _kept.pop((catalog, version, at), None)
        _kept[catalog, version, at] = now, now + kept_s, routes
        for key in list(_kept)[:-_MOST_KEPT]:
            del _kept[key]
        return routes
