"""From results to a state. No queries and no clock: what a check needs of the past is in its Memory."""

from msgspec import Struct

from alerts.observe import NoValue, observe
from alerts.observe import State as State
from probes.mesh.metrics import METRICS
from probes.mesh.model import Grid, Limits
from probes.results import Result

SEVERITY: dict[State, int] = {"ok": 0, "warning": 1, "critical": 2}

_MAX_SAMPLES = 60  # a longer window pools neighbouring results
_HARD_FAULT_PACKETS = 10  # or, of a short run, half and at least three
# If the old loss had gone on, this many more packets would be missing: under one chance in 1,000 of none.
_REPAIR_PACKETS = 7


class Memory(Struct, array_like=True, gc=False):
    """Stored, so new fields go last and need defaults."""

    state: State = "pending"
    since: float = 0
    time: float = 0  # of the newest result
    value: float | None = None
    note: str | None = None  # why the newest result gave no value; a whole sentence unless it failed
    votes: list[State] = []  # verdicts in a row against `state`
    # The window. For loss, an amount is packets lost and a weight is packets sent.
    times: list[int] = []
    amounts: list[float] = []
    weights: list[int] = []
    clean_results: int = 0  # in a row, with nothing lost
    clean_packets: int = 0
    flapping: bool = False


def crossed(value: float, limits: Limits, low_is_bad: bool) -> State:
    critical, warning = limits.critical, limits.warning
    if critical is not None and (value < critical if low_is_bad else value > critical):
        return "critical"
    if warning is not None and (value < warning if low_is_bad else value > warning):
        return "warning"
    return "ok"


def state_at(memory: Memory, grid: Grid, now: float) -> State:
    return "stale" if memory.time and now > memory.time + grid.stale_after_s else memory.state


def judge(memory: Memory, grid: Grid, limits: Limits, result: Result, time: float) -> None:
    """Take one result, newer than all before it, into the memory."""
    # After a failure or a silence there is no measured state worth defending.
    settled = memory.state in SEVERITY and time <= memory.time + grid.stale_after_s
    memory.time = time
    amount = observe(grid, result)
    votes = True
    if isinstance(amount, NoValue):
        verdict, memory.note = amount
        memory.value = None
    elif grid.metric == "loss":
        memory.note = None
        verdict = _judge_loss(memory, grid, limits, int(amount), result.sent or 0)
        # A clean result does not confirm the loss that is still in the window from an earlier one.
        votes = amount > 0 or SEVERITY[verdict] < SEVERITY.get(memory.state, 0)
    else:
        memory.note = None
        memory.value = amount
        if grid.window_s:
            _slide(memory, grid.window_s, amount, 1)
            memory.value = sum(memory.amounts) / sum(memory.weights)
        verdict = crossed(memory.value, limits, METRICS[grid.metric].low_is_bad)

    if not settled:
        if verdict != memory.state or verdict != "failed":
            memory.state, memory.since, memory.votes = verdict, time, []
    elif verdict == memory.state:
        memory.votes.clear()
    elif votes:
        _vote(memory, verdict, grid.confirm)
    elif "failed" in memory.votes:
        memory.votes.clear()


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


def _slide(memory: Memory, window_s: float, amount: float, weight: int) -> None:
    times, amounts, weights, second = memory.times, memory.amounts, memory.weights, round(memory.time)
    while times and times[0] <= second - window_s:
        del times[0], amounts[0], weights[0]
    if times and (second - times[-1]) * _MAX_SAMPLES < window_s:
        amounts[-1] += amount
        weights[-1] += weight
    else:
        times.append(second)
        amounts.append(amount)
        weights.append(weight)


def _judge_loss(memory: Memory, grid: Grid, limits: Limits, lost: int, sent: int) -> State:
    """Pool the window's packets, but restart the window where the path plainly broke or was repaired."""
    _slide(memory, grid.window_s, lost, sent)
    memory.clean_results = 0 if lost else memory.clean_results + 1
    memory.clean_packets = 0 if lost else memory.clean_packets + sent
    all_lost, all_sent = sum(memory.amounts), sum(memory.weights)

    if lost >= max(min(_HARD_FAULT_PACKETS, max(3, sent / 2)), grid.min_lost):
        full_size = 2 * sent * len(memory.times) >= all_sent  # a short run may not outweigh long ones
        alone, pooled = (crossed(100 * n / of, limits, False) for n, of in ((lost, sent), (all_lost, all_sent)))
        if full_size and alone == "critical" != pooled:
            memory.times, memory.amounts, memory.weights = [round(memory.time)], [lost], [sent]
            all_lost, all_sent = lost, sent
    elif all_lost and memory.state != "ok" and memory.clean_results >= grid.clear_after:
        sent_before = all_sent - memory.clean_packets
        if memory.clean_packets * all_lost >= _REPAIR_PACKETS * sent_before:
            while any(memory.amounts):
                del memory.times[0], memory.amounts[0], memory.weights[0]
            if not memory.times:
                _slide(memory, grid.window_s, 0, sent)
            all_lost, all_sent = 0, sum(memory.weights)

    memory.value = 100 * all_lost / all_sent
    if all_lost < min(grid.min_lost, all_sent):
        return "ok"
    return crossed(memory.value, limits, False)
