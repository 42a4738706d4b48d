"""From results to a state. No queries and no clock: what a check needs of the past is in its Memory."""

from collections.abc import Callable
from operator import eq
from typing import NamedTuple

from alerts.grids import clocks
from alerts.grids.baseline import Baseline
from alerts.grids.loss import judge_loss, put_down_to_own_test
from alerts.grids.memory import SEVERITY as SEVERITY
from alerts.grids.memory import Memory as Memory
from alerts.grids.memory import Predicted
from alerts.grids.memory import crossed as crossed
from alerts.grids.observe import NoValue, observe
from alerts.grids.observe import State as State
from alerts.grids.routes import count_paths, route_changed
from probes.mesh.limits import LEVELS
from probes.mesh.metrics import METRICS, is_dead
from probes.mesh.model import Grid, Limits
from probes.predict.basis import Forecast, NoForecast
from probes.results import Result

FLAP_CHANGES, FLAP_RESULTS = 5, 40  # the third break in so many results
_STEADY_RESULTS = 15  # end it, or for a slow test:
_STEADY_S, _FEWEST_STEADY = 3600, 3


class Context(NamedTuple):
    """What a result does not itself say of its path."""

    capacity: float | None = None  # Mbit/s
    back: clocks.TrendAt | None = None  # the other direction's delay
    back_follows: bool = False  # another agent is about to report that for the same time
    flows_vary: bool = False  # the trace's tool gives each probe other ports
    forecast: Callable[[float, Result], Forecast | NoForecast] | None = None  # of a run at that time


NO_CONTEXT = Context()


def state_at(memory: Memory, grid: Grid, now: float) -> State:
    return "stale" if memory.time and now > memory.time + grid.stale_after_s else memory.state


def judge(
    memory: Memory, grid: Grid, limits: Limits, result: Result, time: float, context: Context = NO_CONTEXT
) -> None:
    """Take one result, newer than all before it, into the memory."""
    was = memory.state
    # After a failure or a silence there is no measured state worth defending.
    settled = was in SEVERITY and time <= memory.time + grid.stale_after_s
    memory.time = time
    forecast = context.forecast(time, result) if context.forecast else None
    metric, amount = grid.metric, observe(grid, result, forecast)
    low_is_bad, confirm, votes = METRICS[metric].low_is_bad, grid.confirm, True
    written, references = limits, limits.references if limits.warning_band or limits.critical_band else None
    if references:
        memory.capacity = context.capacity
        limits = memory.resolve(limits, low_is_bad)

    if metric == "delay":
        memory.trend = clocks.follow(memory.trend, result, time)
        if not isinstance(amount, NoValue):
            amount, confirm = _check_clocks(memory, grid, limits, amount, result, context)
    elif metric == "predicted":
        memory.predicted = None
        if isinstance(amount, NoValue) and amount.verdict == "pending":
            # With no prediction a cell is not green, and a problem is not over.
            if was in ("warning", "critical"):
                amount = NoValue(was, f"{amount.note}. An earlier run fell short")
            else:
                settled = False
        elif isinstance(forecast, Forecast) and result.throughput_bps:
            memory.predicted = Predicted(result.throughput_bps, forecast.limit.throughput_bps, forecast.grounds)

    if isinstance(amount, NoValue):
        verdict, memory.note = amount
        memory.value = None
    elif metric == "loss":
        lost, sent = int(amount), result.sent or 0
        own_test = None if grid.whole_window else result.during_throughput
        if (own_test or memory.own_loss) and put_down_to_own_test(memory, grid, lost, sent, own_test):
            if settled:
                return
            if lost >= grid.min_lost and crossed(100 * lost / sent, limits, False) != "ok":
                memory.state, memory.since, memory.value, memory.votes = "pending", time, None, []
                memory.note = "Waiting for a result that can be judged"
                return
            memory.own_loss = None  # harmless, and better than no result
        memory.note = None
        verdict = judge_loss(memory, grid, limits, lost, sent)
        # A clean result does not confirm the loss that is still in the window from an earlier one.
        votes = lost > 0 or grid.whole_window or SEVERITY[verdict] < SEVERITY.get(was, 0)
    else:
        memory.note = None
        if metric == "route_changes":
            memory.slide(grid.window_s, route_changed(memory, result, context.flows_vary), 1)
            amount = sum(memory.amounts)
        elif metric == "paths":
            amount = count_paths(memory, result, grid.window_s)
        elif grid.window_s:
            memory.slide(grid.window_s, amount, 1)
            amount = sum(memory.amounts) / sum(memory.weights)
        memory.value = amount
        verdict = crossed(amount, limits, low_is_bad)

    if references and memory.value is not None:
        if "baseline" in references and not (metric == "loss" and any(map(eq, memory.amounts, memory.weights))):
            memory.baseline = memory.baseline or Baseline()
            memory.baseline.learn(memory.value, time, low_is_bad)
        # A limit that has no number yet gives no clean bill.
        if verdict == "ok" and limits.references:
            limits, settled = memory.resolve(limits, low_is_bad), False
            verdict = _without_reference(limits) or crossed(memory.value, limits, low_is_bad)
            if verdict in SEVERITY and metric == "loss" and sum(memory.amounts) < grid.min_lost:
                verdict = "ok"
        if verdict != "critical":
            all_lost = metric == "loss" and result.lost == result.sent and (result.lost or 0) >= grid.min_lost
            verdict = _if_dead(written, metric, 100 if all_lost else memory.value) or verdict

    if not settled:
        if verdict != was or verdict != "failed":
            memory.state, memory.since, memory.votes = verdict, time, []
    elif verdict == was:
        memory.votes.clear()
    elif votes:
        _vote(memory, verdict, confirm)
    elif "failed" in memory.votes:
        memory.votes.clear()
    if (memory.flips or memory.state != was) and grid.flap_detection:
        _watch_flapping(memory, was)


def _check_clocks(
    memory: Memory, grid: Grid, limits: Limits, delay_ms: float, result: Result, context: Context
) -> tuple[float | NoValue, int]:
    """The delay unless a clock explains it, and how many results must agree on that."""
    if crossed(delay_ms, limits, False) == "ok":
        memory.usual_back_ms = None
        return delay_ms, grid.confirm
    back = context.back(memory.time) if context.back else None
    if back and back.time < memory.time - grid.stale_after_s:
        back = None
    if wrong := clocks.blame_clock(memory, limits, delay_ms, result, back):
        return wrong, grid.confirm
    waits = context.back_follows and back and back.time < memory.time and memory.state == "ok"
    return delay_ms, max(grid.confirm, 2 if waits else 1)


def _if_dead(written: Limits, metric: str, value: float) -> State | None:
    """A path that carries nothing is past any relative limit, whatever its baseline or capacity may be."""
    low_is_bad = METRICS[metric].low_is_bad
    if is_dead(metric, value):
        for level in reversed(LEVELS):
            if (band := written.band(level, low_is_bad)) and band.references and not band.inverted:
                return level
    return None


def _without_reference(limits: Limits) -> State | None:
    """A baseline comes by itself. A capacity needs somebody."""
    missing = limits.references
    return "failed" if "capacity" in missing else "pending" if missing else None


def accept_baseline(memory: Memory, grid: Grid, limits: Limits, value: float, now: float) -> None:
    """Take a new normal, and judge the newest value by it at once."""
    low_is_bad = METRICS[grid.metric].low_is_bad
    memory.baseline, memory.usual_back_ms = Baseline(value, now), None
    if memory.value is None:
        return
    written, limits = limits, memory.resolve(limits, low_is_bad)
    verdict = crossed(memory.value, limits, low_is_bad)
    if verdict == "ok" or (grid.metric == "loss" and memory.state == "ok"):  # loss is raised only on evidence
        verdict = _without_reference(limits) or "ok"
    if verdict != "critical":
        verdict = _if_dead(written, grid.metric, memory.value) or verdict
    if verdict != memory.state:
        memory.state, memory.since = verdict, now
    memory.votes, memory.flips, memory.flapping = [], [], False


def _vote(memory: Memory, verdict: State, confirm: int) -> None:
    """Change only as far as all the votes agree, so that warning and critical by turns is not OK."""
    votes = memory.votes = [*memory.votes, verdict][-confirm:]
    if len(votes) < confirm:
        return
    if "failed" not in votes:
        mildest, worst = min(votes, key=SEVERITY.__getitem__), max(votes, key=SEVERITY.__getitem__)
        if SEVERITY[mildest] < SEVERITY[memory.state] < SEVERITY[worst]:
            return
        verdict = mildest if SEVERITY[mildest] > SEVERITY[memory.state] else worst
    memory.state, memory.since = verdict, memory.time
    memory.votes = [] if votes[-1] == verdict else votes[-1:]


def _watch_flapping(memory: Memory, was: State) -> None:
    """It takes several changes to start, and a steady spell to end."""
    flips = [age + 1 for age in memory.flips if age + 1 < FLAP_RESULTS]
    if (was == "ok") != (memory.state == "ok") and "pending" not in (was, memory.state):
        flips = [*flips, 0][-FLAP_CHANGES:]
        memory.flapping = memory.flapping or len(flips) == FLAP_CHANGES
        memory.failed_flips = memory.failed_flips + 1 if "failed" in (was, memory.state) else 0
    elif memory.flapping:
        steady = flips[-1]
        if steady >= _STEADY_RESULTS or (steady >= _FEWEST_STEADY and memory.time >= memory.since + _STEADY_S):
            memory.flapping, flips = False, []
    memory.flips, memory.failed_flips = flips, min(memory.failed_flips, len(flips))
