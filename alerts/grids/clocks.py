"""Telling a wrong clock from a slow path. A clock moves delay one way up and the other way down; a network does not."""

from bisect import bisect_right
from collections.abc import Callable, Iterable

from alerts.grids.memory import Memory, Trend, crossed
from alerts.grids.observe import NoValue
from probes.mesh.model import Limits
from probes.results import Result
from probes.units import plain

TrendAt = Callable[[float], Trend | None]

_USUAL_OVER_S = 6 * 3600
_LEAST_SHIFT_MS = 1


def follow(trend: Trend | None, result: Result, time: float) -> Trend | None:
    if result.delay_ms is None or result.clock_trusted is False or (delay_ms := result.delay_ms.typical) is None:
        return trend
    if trend is None or trend.usual_ms < 0:
        return Trend(time, delay_ms, delay_ms)
    weight = min(1, (time - trend.time) / _USUAL_OVER_S)
    return Trend(time, delay_ms, trend.usual_ms + weight * (delay_ms - trend.usual_ms))


def trend_at(known: Trend | None, results: Iterable[tuple[float, Result]], slack_s: float) -> TrendAt:
    """A direction's trend at any time, from what was known of it and its results since."""
    trends = [known] if known else []
    for time, result in results:
        if (known is None or time > known.time) and (newer := follow(known, result, time)) and newer is not known:
            trends.append(known := newer)
    times = [trend.time for trend in trends]
    return lambda time: trends[index - 1] if (index := bisect_right(times, time + slack_s)) else None


def blame_clock(memory: Memory, limits: Limits, delay_ms: float, result: Result, back: Trend | None) -> NoValue | None:
    """For a delay that is past its limits. `back` is the other direction, if it has a fresh result."""
    error_ms = result.clock_error_ms or 0
    if back is None:
        if any(crossed(delay_ms + shift, limits, False) == "ok" for shift in (-error_ms, error_ms)):
            return NoValue("failed", f"the clocks may be {_ms(error_ms)} apart, too much to judge {_ms(delay_ms)}")
        return None
    if memory.usual_back_ms is None:
        memory.usual_back_ms = back.usual_ms
    shift_ms = memory.usual_back_ms - back.delay_ms
    explained = abs(shift_ms) >= _LEAST_SHIFT_MS and crossed(delay_ms - shift_ms, limits, False) == "ok"
    if explained or back.delay_ms < -max(error_ms, _LEAST_SHIFT_MS):
        moved = f"{'down' if shift_ms > 0 else 'up'} by {_ms(abs(shift_ms))}" if explained else "negative"
        return NoValue("failed", f"the delay reads {_ms(delay_ms)} but the way back is {moved}, so a clock is wrong")
    return None


def _ms(value: float) -> str:
    return f"{plain(value, 3)} ms"


def blames_clock(note: str | None) -> bool:
    """Whether a cell has no delay only because of a clock."""
    return note is not None and any(words in note for words in ("a clock is ", "the clocks may be "))
