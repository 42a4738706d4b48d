"""Finding tests: each series under one key, and the posted metadata that matches no series."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from django.db.models import Q

from dashboard.compat.esmond import names, stored
from dashboard.compat.esmond.models import Registration
from dashboard.compat.esmond.registry import series_of
from probes.addresses import ip_version_of
from probes.centre.catalog import Catalog, SeriesInfo
from probes.esmond import own
from probes.esmond.metadata import Metadata
from probes.esmond.query import ALL_TIME, Filters
from probes.pscheduler.traits import spelling, traits_wanted


class Listed(NamedTuple):
    metadata: Metadata
    series: SeriesInfo | None
    registration: int | None = None
    streams: Sequence[str] = ()


class Updated(NamedTuple):
    measured: float | None
    failed: float | None


def _own(info: SeriesInfo, catalog: Catalog) -> Listed | None:
    metadata = own.describe(info.id, info.test, info.kind, info.path, catalog.mesh)
    return Listed(metadata, info) if metadata else None


@lru_cache(maxsize=1)
def _matched(catalog: Catalog) -> dict[str, SeriesInfo | None]:
    """By key, filled as it is asked for."""
    return {}


def posted(row: Registration, catalog: Catalog) -> Listed:
    metadata, matched = row.metadata, _matched(catalog)
    if row.key not in matched:
        # What a host's own token posted never stands for a path between others.
        own_paths = (x for x in series_of(metadata, catalog) if row.reporter in (None, x.source, x.dest))
        matched[row.key] = next(own_paths, None)
    return Listed(metadata, matched[row.key], row.id, row.streams)


def by_key(key: str, catalog: Catalog) -> Listed | None:
    info = catalog.series.get(own.series_id(key) or 0)
    if info and (test := _own(info, catalog)) and test.metadata.key == key:
        return test
    row = Registration.objects.filter(key=key).first() if own.KEY.fullmatch(key) else None
    return posted(row, catalog) if row else None


def search(filters: Filters, catalog: Catalog, now: datetime) -> list[Listed]:
    """In an order that paging can rely on: by series, and then the unmatched as they were posted."""
    ends = {which: names.find(name, filters.dns_rule, catalog) for which, name in filters.ends.items()}
    if filters.key is not None:
        groups = [[test]] if (test := by_key(filters.key, catalog)) else []
    else:
        groups = _candidates(ends, catalog)
    found = []
    for group in groups:
        fitting = (one for one in group if filters.allow(one.metadata) and _has_ends(one, ends, group, catalog))
        if first := next(fitting, None):
            found.append(first)
    return _with_runs(found, filters, catalog, now)


def _candidates(ends: dict[str, names.End], catalog: Catalog) -> list[list[Listed]]:
    """For each series, the metadata that could stand for it: the newest posted first, and our own last."""
    rows = Registration.objects.order_by("id")
    series: Iterable[SeriesInfo] = catalog.series.values()
    for which, column in (("source", "sources"), ("destination", "dests")):
        if end := ends.get(which):
            rows = rows.filter(**{f"{column}__overlap": sorted(end.spellings)})
            series = [info for host in end.hosts for info in catalog.by_host.get(host, ())]
    if "source" in ends and "destination" in ends:
        series = [info for info in series if info.source in ends["source"].hosts]
        if (sources := ends["source"].hosts) and (dests := ends["destination"].hosts):
            rows = rows.filter(Q(reporter=None) | Q(reporter__in=sources | dests))
    groups: dict[int, list[Listed]] = defaultdict(list)
    for info in set(series):
        if test := _own(info, catalog):
            groups[info.id].append(test)
    unmatched = []
    for row in rows.iterator(2000):
        if (test := posted(row, catalog)).series:
            groups[test.series.id].insert(0, test)
        else:
            unmatched.append([test])
    return [*(groups[series_id] for series_id in sorted(groups)), *unmatched]


def _has_ends(test: Listed, ends: dict[str, names.End], group: list[Listed], catalog: Catalog) -> bool:
    info = test.series
    for which, end in ends.items():
        if test.registration and (given := test.metadata.names(which)):
            family = ip_version_of(given[-1])
            if (family is None or family in end.families) and any(spelling(one) in end.spellings for one in given):
                continue
        if info is None or (test.registration and which == "measurement-agent"):
            return False
        hosts = {"source": [info.source], "destination": [info.dest]}.get(which)
        if hosts is None:
            # A check of one path names the host that ran its test in perfSONAR, where ours may run it from the other.
            either = len(ends) == 3 and (len(group) == 1 or (info.active and catalog.runner(info)))
            hosts = [info.source, info.dest] if either else [own.agent(info.kind, info.path, catalog.mesh)]
        if not any(end.covers(host, info.ip_version) for host in hosts):
            return False
    return True


def _likeness(test: Listed, catalog: Catalog) -> object:
    """Alike for series that can take the same result from perfSONAR."""
    if (info := test.series) is None:
        return test.metadata.key
    mesh = catalog.mesh
    hosts = (mesh.hosts.get(name) for name in (info.source, info.dest))
    addresses = [host and (host.ipv4 if info.ip_version == 4 else host.ipv6) for host in hosts]
    return info.kind, *addresses, info.active and traits_wanted(mesh.tests[info.test].spec)


def _with_runs(tests: list[Listed], filters: Filters, catalog: Catalog, now: datetime) -> list[Listed]:
    """Those with a run in the time asked for. Of series that hold the same newest run, only the first."""
    runs: stored.Runs = "failed" if filters.event_type == "failures" else "measured" if filters.event_type else "any"
    likenesses = [_likeness(test, catalog) for test in tests]
    counts = Counter(likenesses)
    asked = [test for test, like in zip(tests, likenesses, strict=True) if filters.span or counts[like] > 1]
    newest = stored.newest((test.series for test in asked if test.series), runs, filters.span or ALL_TIME, now)
    waiting = stored.newest_unmatched(_streams(asked), runs, filters.span or ALL_TIME)
    chosen = []
    seen: set[object] = set()
    marks: set[object]
    for test, like in zip(tests, likenesses, strict=True):
        if test.series:
            marks = {(like, run)} if (run := newest.get(test.series.id)) else set()
        else:
            marks = {stream for stream in test.streams if stream in waiting}
        if not marks & seen and (marks or not filters.span):
            chosen.append(test)
            seen |= marks
    return chosen


def _streams(tests: Iterable[Listed]) -> list[str]:
    return [stream for test in tests if not test.series for stream in test.streams]


def updated(tests: Sequence[Listed], now: datetime) -> list[Updated]:
    series, streams = [test.series for test in tests if test.series], _streams(tests)
    measured, failed = stored.newest(series, "measured", ALL_TIME, now), stored.last_failures(series)
    waiting = (
        stored.newest_unmatched(streams, "measured", ALL_TIME),
        stored.newest_unmatched(streams, "failed", ALL_TIME),
    )

    def times(test: Listed) -> Updated:
        if test.series:
            run = measured.get(test.series.id)
            return Updated(run.time if run else None, failed.get(test.series.id))
        return Updated(*(max((by[one] for one in test.streams if one in by), default=None) for by in waiting))

    return list(map(times, tests))
