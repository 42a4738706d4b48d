"""From a measured result to yes, no or unclear, with the figures that say so."""

import math
from collections.abc import Callable, Mapping

from alerts.diagnosis.observed import floor_ms, hops_of, percent
from alerts.diagnosis.runs import bps, run_loss
from alerts.diagnosis.trials.asking import cables, splits
from alerts.diagnosis.trials.scene import crossing
from alerts.diagnosis.trials.trial import Answer, Check, Trial
from probes.mesh.model import ThroughputSpec
from probes.results import Result
from probes.text import plural
from probes.units import format_bps, plain

Said = tuple[bool | None, str]

_DECISIVE = math.log(100)  # odds
_HEALTHY = 1 / 20  # of the finding's loss: what a path without the fault may lose
_QUEUE_MS, _SKEW_MS, _BUSY_PERCENT = 1, 1, 90


def _between(value: float, no_below: float, yes_from: float) -> bool | None:
    return True if value >= yes_from else False if value < no_below else None


def _lost(result: Result) -> str:
    lost, sent = result.lost or 0, result.sent or 0
    return f"{lost:,} of {plural(sent, 'packet')} lost" + (f" ({percent(lost / sent)})" if 0 < lost < sent else "")


def _rate(result: Result) -> str:
    if result.sent:
        offered = f" of {format_bps(result.offered_bps)}" if result.offered_bps else ""
        return f"{format_bps(bps(result))}{offered} arrived, with {percent(run_loss(result))} lost"
    resent = "" if result.retransmits is None else f" with {plural(result.retransmits, 'retransmit')}"
    return format_bps(bps(result)) + resent


def _log_odds(lost: int, sent: int, bad: float, good: float) -> float:
    """Poisson: that packets are lost at the first rate rather than the second."""
    return lost * math.log(bad / good) - sent * (bad - good)


def _lossy(trial: Trial, result: Result, _: Result | None) -> Said:
    lost, sent, loss = result.lost or 0, result.sent or 0, trial.usual or 1
    figures = f"{_lost(result)}, where the recent {percent(loss)} would lose {plain(loss * sent, 2)}"
    if result.kind == "throughput" and lost > 10 * loss * sent + 10:
        return None, f"{figures}; so much more may be the receiver's own doing"
    if lost >= 3 and _log_odds(lost, sent, loss, loss * _HEALTHY) > _DECISIVE:
        return True, figures
    # Loss varies, so to clear a path even half as much must be unlikely.
    return False if _log_odds(lost, sent, loss / 2, loss * _HEALTHY) < -_DECISIVE else None, figures


def _lossier(_: Trial, result: Result, small: Result | None) -> Said:
    if not (small and small.sent and result.sent):
        return None, _lost(result)
    lost, before = result.lost or 0, small.lost or 0
    figures = f"{_lost(result)}, against {percent(before / small.sent)} of small ones"
    # The ratio of two counts, with three standard errors either side.
    ratio = math.log((lost + 0.5) / result.sent / ((before + 0.5) / small.sent))
    error = 3 * math.sqrt(1 / (lost + 0.5) + 1 / (before + 0.5))
    return True if ratio - error > 0 else False if ratio + error < math.log(8) else None, figures


def _queued(trial: Trial, result: Result, _: Result | None) -> Said:
    floor, typical = floor_ms(result), result.delay_ms and result.delay_ms.typical
    if floor is None or not isinstance(typical, int | float):
        return None, _lost(result)
    wait_ms = typical - min(floor, floor if trial.usual is None else trial.usual)
    figures = f"packets waited {plain(wait_ms, 2)} ms as a rule, with {_lost(result)}"
    return _between(wait_ms, _QUEUE_MS / 2, _QUEUE_MS + 0.02 * abs(floor)), figures


def _slow(trial: Trial, result: Result, whole: Result | None) -> Said:
    if not trial.usual:
        return None, f"{_rate(result)}, with nothing to compare"
    cap_bps = trial.spec.cap_bps if isinstance(trial.spec, ThroughputSpec) else None
    due_bps = min(trial.usual, cap_bps or math.inf)
    figures = f"{_rate(result)}, where {format_bps(due_bps)} is due"
    if due_bps < 0.7 * trial.usual and bps(result) >= 0.7 * due_bps:
        return None, f"{_rate(result)}, which is near the cap on these tests"
    fast = _between(bps(result) / due_bps, 0.7, 0.8)
    # A third host may just be slow, so a half must also lose packets as the whole path does.
    if fast is False and whole and not (result.retransmits and run_loss(result) >= run_loss(whole) / 5):
        return None, f"{figures}, but without the loss of the whole path"
    return None if fast is None else not fast, figures


def _flowing(trial: Trial, result: Result, _: Result | None) -> Said:
    return bps(result) > (trial.usual or 0), _rate(result)


def _busy(trial: Trial, result: Result, _: Result | None) -> Said:
    busy = result.receiver_cpu_percent if trial.usual else result.sender_cpu_percent
    if busy is None:
        return None, f"{_rate(result)}, and no CPU figure"
    return _between(busy, 70, _BUSY_PERCENT), f"{_rate(result)}, and the core {plain(busy, 3)}% busy"


def _faster(trial: Trial, result: Result, before: Result | None) -> Said:
    """Also for flows of UDP. A run that reaches its own cap has gained all that it could."""
    if before is None or not bps(before):
        return None, _rate(result)
    gain, figures = bps(result) / bps(before), f"{_rate(result)}, against {format_bps(bps(before))} before"
    capped = isinstance(trial.spec, ThroughputSpec) and bps(result) >= 0.9 * (trial.spec.cap_bps or math.inf)
    return (gain >= 1.25 or None) if capped else _between(gain, 1.25, 1.6), figures


def _carried(trial: Trial, result: Result, before: Result | None) -> Said:
    offered_bps = (trial.spec.cap_bps if isinstance(trial.spec, ThroughputSpec) else None) or math.inf
    if not result.sent:
        figures = f"{_rate(result)}, of {format_bps(offered_bps)} allowed"
        if bps(result) >= 0.8 * offered_bps and run_loss(result) < 0.005:
            return True, figures
        return False if bps(result) < 0.6 * offered_bps or run_loss(result) > 0.02 else None, figures
    if max(result.receiver_cpu_percent or 0, result.sender_cpu_percent or 0) >= _BUSY_PERCENT and result.lost:
        return None, f"{_rate(result)}, but a host was too busy to keep up"
    if (loss := run_loss(result)) > 0.15:
        return False, _rate(result)
    if before is None or bps(result) < 1.25 * bps(before):
        return None, f"{_rate(result)}, which is little more than TCP got"
    # A bad link costs UDP the same share as it does TCP.
    return loss < 0.002 or loss < min(0.03, run_loss(before) / 5) or None, _rate(result)


def _answered(_: Trial, result: Result, __: Result | None) -> Said:
    if not result.sent:
        return None, "no packets were sent"
    return _between(1 - run_loss(result), 1e-9, 0.7), _lost(result)


def _unanswered(trial: Trial, result: Result, _: Result | None) -> Said:
    answered, figures = _answered(trial, result, None)
    # After "packet too big" the sender fragments, which does not show that the packets fit.
    if result.warning and any(words in result.warning.lower() for words in ("frag", "too big")):
        return None, f"{figures}; {result.warning}"
    return None if answered is None else not answered, figures


def _narrow(trial: Trial, result: Result, _: Result | None) -> Said:
    if result.reached and result.path_mtu:
        return result.path_mtu < (trial.usual or 0), f"the path MTU is {result.path_mtu}"
    last = next((hop[0] for hop in reversed(hops_of(result)) if hop), None)
    return None, f"they got as far as {last}" if last else "no hop answered"


def _skewed(_: Trial, result: Result, there: Result | None) -> Said:
    out, home = floor_ms(there) if there else None, floor_ms(result)
    if out is None or home is None:
        return None, _lost(result)
    figures = f"the least delay is {plain(out, 3)} ms one way and {plain(home, 3)} ms back"
    return _between(abs(out - home) / 2, _SKEW_MS / 2, _SKEW_MS), figures


def _avoids(trial: Trial, result: Result, _: Result | None) -> Said:
    if not result.reached:
        return None, "the trace did not reach the far end"
    old, seen = trial.crossing.perhaps, {address for hop in hops_of(result) for address in hop}
    named = {link.end for link in old if link.end}
    figures = f"it crosses {len(named & seen)} of the {plural(len(named), 'link')}"
    return False if named and named <= seen else (bool(named) and all(hops_of(result))) or None, figures


def _splits(trial: Trial, result: Result, _: Result | None) -> Said:
    if not result.reached:
        return None, "the trace did not reach the far end"
    crossed, count = crossing(result, trial.crossing.perhaps), cables(trial.crossing.perhaps)
    return splits(crossed, count), f"it crosses {cables(crossed.perhaps)} of the {count} suspect links"


_CHECKS: dict[Check, Callable[[Trial, Result, Result | None], Said]] = {
    "lossy": _lossy,
    "lossier": _lossier,
    "queued": _queued,
    "slow": _slow,
    "flowing": _flowing,
    "busy": _busy,
    "faster": _faster,
    "carried": _carried,
    "answered": _answered,
    "unanswered": _unanswered,
    "narrow": _narrow,
    "skewed": _skewed,
    "avoids": _avoids,
    "splits": _splits,
}


def answer(trial: Trial, result: Result, earlier: Mapping[str, Answer]) -> Answer:
    """`result` was measured. `earlier` are by key."""
    beside = earlier.get(trial.beside or "")
    yes, figures = _CHECKS[trial.check](trial, result, beside.result if beside else None)
    # Many hosts ignore traces, so one that stops short counts only where large pings vanish as well.
    vanish = any(one.yes and one.trial.check == "unanswered" for one in earlier.values())
    if trial.check == "narrow" and vanish and not result.reached and not result.stopped_by:
        yes = True
    return Answer(trial, result, yes, figures)
