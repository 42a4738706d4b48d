"""`admin/schedule`. A MaDDash check only reread stored results, so here it is the test behind it that is moved."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct

from dashboard.compat.maddash.events import Time
from dashboard.compat.maddash.filters import Filters
from dashboard.compat.maddash.layout import Layout
from probes.centre import booking, fleet, ondemand
from probes.centre.catalog import Catalog, SeriesInfo
from probes.errors import MeshglassError
from probes.text import plural

MOST_RUNS = 200  # started by one call
_COUNTS_AS_NOW = timedelta(minutes=1)
_FARTHEST = timedelta(days=7)
_MOST_OUTCOMES = 10

_Outcome = tuple[bool, str]  # whether the check is, or will be, as fresh as was asked; and what happened


class Rescheduling(Struct, frozen=True, rename="camel"):
    check_filters: Filters
    next_check_time: Time | None


def reschedule(asked: Rescheduling, by: str, layout: Layout, now: datetime) -> dict[str, Any]:
    when = max(now, datetime.fromtimestamp(asked.next_check_time or 0, UTC))
    if when > now + _FARTHEST:
        raise MeshglassError(f"nextCheckTime must be within {_FARTHEST.days} days; for a longer pause make an event")
    checks = Counter(check.series for check in asked.check_filters.checks(layout))
    if not checks:
        return {"status": -1, "checkUpdateCount": 0, "message": "No checks matched request"}
    outcomes = Counter[_Outcome]()
    for series, outcome in _move(list(checks), when, by, layout.catalog, now).items():
        outcomes[outcome] += checks[series]
    updated = sum(count for (done, _), count in outcomes.items() if done)
    parts = [f"{plural(count, 'check')}: {words}" for (_, words), count in outcomes.most_common(_MOST_OUTCOMES)]
    message = "; ".join(parts) + ("; and others." if len(outcomes) > _MOST_OUTCOMES else ".")
    return {"status": 0 if updated else -1, "checkUpdateCount": updated, "message": message}


def _move(
    series: list[SeriesInfo], when: datetime, by: str, catalog: Catalog, now: datetime
) -> dict[SeriesInfo, _Outcome]:
    at_once, ready = when <= now + _COUNTS_AS_NOW, fleet.ready_hosts(catalog, now)
    absent = {name for name, host in catalog.mesh.hosts.items() if host.agent and name not in ready}
    booked = booking.make_due([info.id for info in series if info.kind == "throughput"], when)
    outcomes, started = {}, 0
    for info in series:
        if info.id in booked:
            waits = ", once its agents take commands" * bool(absent & {info.source, info.dest})
            outcome = True, f"the next throughput run takes the first free slot from {when:%Y-%m-%d %H:%M} UTC{waits}"
        elif not catalog.is_measured(info):
            outcome = False, "not run, since no agent can run that test"
        elif catalog.runner(info) is None:
            outcome = at_once, "no test was started, since perfSONAR keeps its schedule; results count as they arrive"
        elif info.kind == "latency":
            outcome = at_once, "no test was started, since the stream is continuous; results count as they arrive"
        elif not at_once:
            outcome = False, "not moved, since only throughput can be booked ahead"
        elif (started := started + 1) > MOST_RUNS:
            outcome = False, f"not run, since one call starts {MOST_RUNS} tests at most"
        else:
            outcome = _run_now(info, by, now)
        outcomes[info] = outcome
    return outcomes


def _run_now(series: SeriesInfo, by: str, now: datetime) -> _Outcome:
    try:
        ondemand.request_run(ondemand.Wish(series.test, *series.path), by, now)
    except MeshglassError as error:
        return False, f"not run, since {error}"
    return True, "the test runs now"
