"""What the answers make of a finding. It always starts from the finding as diagnosed, so it can be done again."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from alerts.diagnosis.finding import Finding, Link
from alerts.diagnosis.observed import Pair, moment
from alerts.diagnosis.place import place
from alerts.diagnosis.runs import bps
from alerts.diagnosis.trials.asking import cables
from alerts.diagnosis.trials.narrowing import meaning_of, narrowed
from alerts.diagnosis.trials.trial import Answer
from probes.text import plural
from probes.units import format_bps

Verdict = Literal["confirmed", "revised", "doubted", "open", "untested"]

FRESH = timedelta(hours=24)

_ODDS, _SUREST = 4, 0.99
_SUMMARIES = {
    "rate-limited": "Bursts are dropped {}, as by a policer",
    "firewall": "Fast flows lose packets {}, as behind a firewall",
    "congestion": "Congestion {}",
}
_NEXT_STEPS = {
    "link-loss": "Check light levels and error counters {}, and clean or swap the optics; counters may be clean.",
    "congestion": "Read the utilisation and output drops {}, and see who is sending.",
    "mtu": "Compare the MTU at both ends {}, and let ICMP 'packet too big' through.",
    "firewall": "Find the device that inspects flows {}, and take bulk data around it.",
    "rate-limited": "Ask what rate the circuit is policed to {}.",
    "small-buffers": "Look for output drops on the switch port {}.",
}


class Basis(Struct, frozen=True):
    """What a finding said when its trials were chosen."""

    cause: str
    hosts: list[str]
    pairs: list[Pair]  # those of its paths that the trials test, either way
    suspects: list[Link]


class Conclusion(NamedTuple):
    verdict: Verdict
    cause: str
    suspects: list[Link]
    text: str
    conflict: bool = False  # no one suspect fits all the answers


def why_out_of_date(basis: Basis, asked: datetime, finding: Finding, now: datetime) -> str | None:
    if finding.cause != basis.cause:
        return f"They tested for {basis.cause}, and the cause now appears to be {finding.cause}."
    elsewhere = basis.hosts and finding.hosts and not {*basis.hosts} & {*finding.hosts}
    moved = basis.suspects and finding.suspects and not {*basis.suspects} & {*finding.suspects}
    if elsewhere or moved:
        return "The fault now appears to be elsewhere."
    if basis.pairs and not {*basis.pairs} & {*finding.pairs}:
        return "The paths that they tested are no longer part of the finding."
    if finding.until and finding.until < asked:
        return "The fault had ended before they ran."
    return "They are more than a day old." if now - asked > FRESH else None


def conclude(finding: Finding, basis: Basis, answers: Sequence[Answer]) -> Conclusion:
    cause, suspects = finding.cause, finding.suspects
    if not answers:
        return Conclusion("untested", cause, suspects, "No test gave a result, which says nothing about the network.")
    pro, con = ([one.meaning for one in answers if one.meaning.bearing == side] for side in ("for", "against"))
    settled, others = any(x.settles for x in pro), {x.points_to for x in con if x.points_to}
    verdict: Verdict
    if len(others) == 1:
        verdict, cause = "revised", others.pop()
        text = f"The tests point to {cause}" + ("." if finding.cause == "unexplained" else f", not {finding.cause}.")
    elif settled and not con:
        verdict, text = "confirmed", f"The tests bear out the cause, {cause}."
    elif con and not settled and (not pro or any(x.settles for x in con)):
        verdict, text = "doubted", con[-1].text
    else:
        verdict, text = "open", "The answers disagree." if con else "The answers do not settle the cause."
    left = narrowed(suspects, basis.suspects, answers)
    if suspects and not left:
        conflict = f"{text} No one suspect fits them all: there may be two faults, or one that comes and goes."
        return Conclusion(verdict, cause, suspects, conflict, conflict=True)
    if cables(left) < cables(suspects):
        text += f" They narrow {plural(cables(suspects), 'suspect link')} to {cables(left)}."
    return Conclusion(verdict, cause, left, text)


def _line(one: Answer) -> str:
    word = "Unclear" if one.yes is None else "Yes" if one.yes else "No"
    asked = f"Tested from {one.trial.source} to {one.trial.dest}: {one.trial.question}"
    return f"{asked} {word}: {one.figures}. {meaning_of(one)}"


def _confidence(before: float | None, found: Conclusion) -> float | None:
    factor = 1 / _ODDS if found.verdict == "doubted" or found.conflict else _ODDS if found.verdict == "confirmed" else 1
    if before is None or factor == 1:
        return before
    after = round(before * factor / (before * factor + 1 - before), 4)
    return max(before, min(_SUREST, after)) if factor > 1 else after


def _next_step(finding: Finding, found: Conclusion, where: str, answers: Sequence[Answer]) -> str:
    if advice := next((one.meaning.advice for one in answers if one.meaning.advice), None):
        return advice
    if found.verdict == "doubted":
        return f"The tests did not bear this out: see whether the finding lasts, then test again. {finding.next_step}"
    if found.verdict not in ("confirmed", "revised") or found.cause not in _NEXT_STEPS:
        return finding.next_step
    step = _NEXT_STEPS[found.cause].format(where)
    for one in answers:
        if one.trial.share and one.yes:
            step += f" Meanwhile, pace senders at {format_bps(bps(one.result))}, which ran clean."
    return step + " A test host between the suspects would tell them apart." * (cables(found.suspects) > 1)


def revised(finding: Finding, basis: Basis, answers: Sequence[Answer], asked: datetime, *, whole: bool) -> Finding:
    """Until the round is `whole`, its answers are shown, and nothing is concluded from them."""
    if not answers:
        return finding
    telling = [one for one in answers if one.yes is not None and one.trial.check not in ("splits", "answered")]
    lifted = [words for one in telling if (words := one.meaning.lifts)]
    evidence = [_line(one) for one in telling if one.meaning.bearing != "against"]
    against = [line for line in finding.against if not any(words in line for words in lifted)]
    against += [_line(one) for one in telling if one.meaning.bearing == "against"]
    if not whole:
        return replace(finding, evidence=finding.evidence + evidence, against=against)

    found = conclude(finding, basis, answers)
    was, where = (place(links, finding.hosts, finding.pairs) for links in (finding.suspects, found.suspects))
    summary = finding.summary
    if found.verdict == "revised":
        summary = _SUMMARIES[found.cause].format(where)
    elif found.suspects != finding.suspects:
        summary = _moved(finding, found.suspects, was, where)
    verdict = [f"Tests asked for at {moment(asked)}: {found.text}"]
    doubtful = found.verdict == "doubted" or found.conflict
    return replace(
        finding,
        cause=found.cause,
        summary=summary,
        suspects=found.suspects,
        confidence=_confidence(finding.confidence, found),
        evidence=verdict * (not doubtful) + finding.evidence + evidence,  # notices quote only the first few
        against=verdict * doubtful + against,
        next_step=_next_step(finding, found, where, answers),
    )


def _moved(finding: Finding, left: list[Link], was: str, where: str) -> str:
    """The summary, with the narrower place. One of a fault both ways names only the suspects of the first."""
    if was in finding.summary:
        return finding.summary.replace(was, where)
    for count in range(len(finding.suspects) - 1, 0, -1):
        first = finding.suspects[:count]
        if (named := place(first, [], finding.pairs)) in finding.summary:
            kept = [link for link in first if link in left]
            return finding.summary.replace(named, place(kept, [], finding.pairs) if kept else where)
    return finding.summary
