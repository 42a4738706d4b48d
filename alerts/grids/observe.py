"""What one result says of one metric: a number, or a verdict with the reason why there is none."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from probes.mesh.metrics import METRICS, STATISTICS
from probes.mesh.model import Grid
from probes.predict.basis import Forecast, NoForecast
from probes.results import MAX_ERROR_LENGTH, Delay, Result
from probes.units import format_bps

State = Literal["ok", "warning", "critical", "failed", "stale", "pending", "maintenance"]

NONE_ARRIVED = "no packet arrived, so none could be timed"

_OF_ARRIVALS = frozenset(["delay", "rtt", "jitter", "ipdv", "reordering", "duplicates"])
_UNREACHABLE_MARKS = ("!H", "!N")
_NOT_REACHED = "The trace did not reach its destination"


class NoValue(NamedTuple):
    verdict: State
    note: str


def observe(grid: Grid, result: Result, forecast: Forecast | NoForecast | None = None) -> float | NoValue:
    metric = grid.metric
    if result.outcome == "failed":
        return NoValue("failed", (result.error or "")[:MAX_ERROR_LENGTH])
    if result.host_dropped and result.host_dropped > (result.sent or 0):
        return NoValue("failed", f"a host itself dropped {result.host_dropped:,} packets, leaving too few to judge")
    if result.sent == 0:
        return NoValue("failed", "no packets were sent")
    if metric in _OF_ARRIVALS and result.sent and result.lost == result.sent:
        return NoValue("failed", NONE_ARRIVED)
    if metric == "predicted":
        return _share(result, forecast or NoForecast("none was asked for"))
    if (amount := _OBSERVERS[metric](result, grid)) is None:
        return NoValue("failed", f"the result has no {grid.label or METRICS[metric].title}")
    return amount


def _share(result: Result, forecast: Forecast | NoForecast) -> float | NoValue:
    if (bps := result.throughput_bps) is None:
        return NoValue("failed", "the result has no throughput")
    if not bps:  # no prediction can excuse that
        return 0
    if isinstance(forecast, NoForecast):
        why = forecast.why
    elif forecast.doubts:
        keys = ", ".join(f"`{key}`" for key in forecast.doubts)
        why = f"not every input is known; run agents at both ends, or set {keys} in the test"
    else:
        return 100 * bps / forecast.limit.throughput_bps
    return NoValue("pending", f"The receiver got {format_bps(bps)}, but there is no prediction to judge it by: {why}")


def _delay(result: Result, grid: Grid) -> float | NoValue | None:
    if grid.metric == "delay" and result.clock_trusted is False:
        return NoValue("failed", "a clock is not synchronised, so one-way delay cannot be trusted")
    delay_ms: float | None = getattr(result.delay_ms or Delay(), grid.statistic or "typical")
    if delay_ms is None and grid.statistic:
        return NoValue("failed", f"the result has no {STATISTICS[grid.statistic]} of its delays")
    if delay_ms is not None and delay_ms < -(result.clock_error_ms or 0):
        return NoValue("failed", f"the delay is negative ({delay_ms:g} ms), so a clock is wrong")
    return delay_ms


def _route(result: Result, _: Grid) -> float | NoValue:
    hops = result.hops if isinstance(result.hops, list) else []
    if result.reached:
        return len(hops)
    if stop := result.stopped_by:
        verdict: State = "critical" if stop.mark in _UNREACHABLE_MARKS else "warning"
        return NoValue(verdict, f"{_NOT_REACHED}: {stop.address} refused it at hop {stop.ttl} ({stop.mark})")
    # Only a warning: many firewalls drop traceroute and nothing else.
    answered = [(ttl, hop[0]) for ttl, hop in enumerate(hops, 1) if hop]
    last = "the last answer came from {1}, hop {0}".format(*answered[-1]) if answered else "no router answered"
    return NoValue("warning", f"{_NOT_REACHED}: {last}")


def _traced(result: Result, _: Grid) -> float | NoValue:
    """Any number: the judge compares the route with those before."""
    return 0 if isinstance(result.hops, list) and any(result.hops) else NoValue("failed", "no router answered")


def _reachability(result: Result, _: Grid) -> float | None:
    if result.sent is not None and result.lost is not None:
        return 100 * (result.lost < result.sent)
    if isinstance(result.hops, list):
        return 100 * bool(result.reached)
    return 100 * (result.time_ms is not None or result.status == "ok") if result.status else None


def _status(result: Result, _: Grid) -> NoValue | None:
    return result.status and NoValue(result.status, f"The answer was: {result.answer or result.status}")


def _burstiness(result: Result, _: Grid) -> float | NoValue | None:
    if result.conditional_loss_percent is None and result.lost is not None and result.lost <= 1:
        return NoValue("ok", "No two packets were lost")
    return result.conditional_loss_percent


def _reordering(result: Result, _: Grid) -> float | None:
    return None if result.reordered is None else 100 * result.reordered / ((result.sent or 0) - (result.lost or 0) or 1)


def _cpu(result: Result, _: Grid) -> float | None:
    return max((x for x in (result.sender_cpu_percent, result.receiver_cpu_percent) if x is not None), default=None)


def _labelled(result: Result, grid: Grid) -> float | None:
    return (result.values or {}).get(grid.label or "")


_OBSERVERS: dict[str, Callable[[Result, Grid], float | NoValue | None]] = {
    "loss": lambda result, _: result.lost,
    "delay": _delay,
    "rtt": _delay,
    "jitter": lambda result, _: (result.delay_ms or Delay()).jitter if result.jitter_ms is None else result.jitter_ms,
    "ipdv": lambda result, _: result.ipdv_ms,
    "reordering": _reordering,
    "duplicates": lambda result, _: result.duplicates,
    "burstiness": _burstiness,
    "throughput": lambda result, _: None if result.throughput_bps is None else result.throughput_bps / 1e6,
    "retransmits": lambda result, _: result.retransmits,
    "cpu": _cpu,
    "route": _route,
    "route_changes": _traced,
    "paths": _traced,
    "reachability": _reachability,
    "mtu": lambda result, _: result.path_mtu,
    # A quick error is not a quick answer.
    "time": lambda result, grid: result.time_ms if result.status == "ok" else _status(result, grid),
    "status": _status,
    "value": _labelled,
    "low_value": _labelled,
}
