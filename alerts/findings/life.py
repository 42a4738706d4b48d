"""The life of a finding: which of a pass's findings continues which stored one, and when one is over."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from alerts.diagnosis.finding import Finding
from alerts.diagnosis.observed import FOREVER, NEVER, moment

# In results of the mesh's quickest probes, so a minute each as a rule.
_SETTLE, _MISSING, _YOUNG, _REWORD, _REOPEN = 2, 5, 10, 10, 60
_MOST_DOUBLINGS = 4
_MOST_SPELLS = 20
_OWN_KIND = ("host-down", "clock", "route-change")  # share paths with other faults, without being them
_NUMBER = re.compile(r"(?<![\w.:])\d+(?:\.\d+)?(?![\w.:])")

OLDER = "It was already there in the oldest results examined, so it may be older."
UNWATCHED = "Its paths have stopped giving results, so it is not known whether it has ended."
FADED = "It no longer stands out in the results."
USUAL = "It has lasted so long that the results show nothing else. It is not known to be mended."
REMOVED = "Its paths were taken out of the mesh. It is not known to be mended."

Watch = Literal["measured", "silent", "removed"]


class Life(Struct, frozen=True, kw_only=True):
    id: int | None = None
    finding: Finding
    opened: datetime
    seen: datetime  # the last pass that found it
    worded: datetime  # the pass that `finding` is from
    closed: datetime | None = None
    merged_into: int | None = None
    spells: list[tuple[datetime, datetime]] = []  # from when to when, each time that it was seen to end


@dataclass(frozen=True)
class Moment:
    now: datetime
    beat: timedelta  # between results of the quickest probes
    window_start: datetime  # of probes
    watch: Callable[[Finding], Watch]  # whether results that could show it are still coming
    edges: Sequence[tuple[datetime, datetime]] = ()  # between which lie each test's oldest results

    def patience(self, life: Life, beats: int) -> timedelta:
        """A fault that has come back must stay away for longer each time."""
        return self.beat * beats * (1 << min(len(life.spells), _MOST_DOUBLINGS))


def advance(lives: Sequence[Life], found: Sequence[Finding], at: Moment) -> list[Life]:
    """`lives` are those open or lately closed. Returns them as they now are, and then new ones."""
    going, ended = [x for x in found if not x.until], [x for x in found if x.until]
    opened = [life for life in lives if not life.closed]
    recent = [x for x in lives if x.closed and not x.merged_into and at.now - x.closed <= _REOPEN * at.beat]
    after: dict[int | None, Life] = {}

    heirs = _matched(opened, going, at)
    for index, life in heirs.items():
        kin = [x for x in opened if x not in heirs.values() and x.id not in after and _absorbs(going[index], x, at)]
        eldest, *others = sorted([life, *kin], key=lambda x: x.id or 0)
        after[eldest.id] = _continued(eldest, going[index], at)
        after |= {x.id: replace(x, closed=at.now, merged_into=eldest.id) for x in others}

    left = [life for life in opened if life.id not in after]
    for index, life in _matched(left, ended, at).items():
        after[life.id] = _ending(life, ended[index], at)
    after |= {life.id: _missed(life, at) for life in left if life.id not in after}

    fresh = [one for index, one in enumerate(going) if index not in heirs]
    back = _matched(recent, fresh, at, same_cause=True)
    after |= {life.id: _reopened(life, fresh[index], at) for index, life in back.items()}
    new = [
        Life(finding=_dated(one, at), opened=at.now, seen=at.now, worded=at.now)
        for index, one in enumerate(fresh)
        if index not in back
    ]
    return [after.get(life.id, life) for life in lives] + new


def _likeness(old: Finding, new: Finding, at: Moment) -> float:
    """0 if they are two faults."""
    if (new.until or FOREVER) <= (old.since or NEVER):
        return 0
    links = [{link for link in one.suspects if link.start or link.end} for one in (old, new)]
    shared = len(set(old.pairs).intersection(new.pairs))
    of_all = shared / max(1, len(old.pairs) + len(new.pairs) - shared)
    of_fewer = shared / max(1, min(len(old.pairs), len(new.pairs)))
    place = bool(links[0] & links[1] or set(old.hosts) & set(new.hosts))
    together = abs((old.since or NEVER) - (new.since or NEVER)) <= _MISSING * at.beat
    if old.cause == new.cause:
        if old.hosts and new.hosts and not place:
            return 0
        # The first few paths to show a fault may point to another link.
        grown = together and shared >= 0.9 * len(old.pairs)
        same = place or ((of_all > 0.6 or grown) if all(links) else of_fewer >= 0.5)
        return 2 + place + of_all if same else 0
    if old.cause in _OWN_KIND:
        return 0
    if new.cause in _OWN_KIND:  # its first sign may have been taken for loss, or for delay
        return of_all if together and of_fewer >= 0.8 else 0
    return place + of_all if (place and of_fewer >= 0.5) or of_all > 0.6 else 0


def _matched(lives: Sequence[Life], found: Sequence[Finding], at: Moment, same_cause: bool = False) -> dict[int, Life]:
    """By the finding's index, the likeliest first."""
    scores = [
        (-score, position, index)
        for position, life in enumerate(lives)
        for index, one in enumerate(found)
        if (not same_cause or one.cause == life.finding.cause) and (score := _likeness(life.finding, one, at))
    ]
    taken: dict[int, int] = {}
    for _, position, index in sorted(scores):
        if index not in taken and position not in taken.values():
            taken[index] = position
    return {index: lives[position] for index, position in taken.items()}


def _absorbs(new: Finding, life: Life, at: Moment) -> bool:
    old = life.finding
    related = old.cause in (new.cause, "unexplained") or bool(set(old.suspects) & set(new.suspects))
    return related and _likeness(old, new, at) > 0


def _dated(finding: Finding, at: Moment) -> Finding:
    if finding.since and any(first <= finding.since <= last for first, last in at.edges):
        return replace(finding, evidence=[*finding.evidence, OLDER])
    return finding


def _with_onset(life: Life, new: Finding, at: Moment) -> Finding:
    """An onset may be corrected while it is recent. It does not follow the start of the window."""
    old = life.finding
    if not old.since or not new.since:
        return replace(new, since=old.since or new.since)
    young = at.now - life.opened <= _YOUNG * at.beat and old.since > at.window_start + _YOUNG * at.beat
    young &= OLDER not in old.evidence
    floor = life.spells[-1][1] if life.spells else NEVER
    if floor <= new.since < old.since - at.beat or (young and new.since > old.since + at.beat):
        return new
    in_view = abs(new.since - old.since) <= _MISSING * at.beat and old.since > at.window_start + _MISSING * at.beat
    meanwhile, evidence = (new if in_view else old).also_changed, new.evidence + [OLDER] * (OLDER in old.evidence)
    return replace(new, since=old.since, also_changed=meanwhile, evidence=evidence)


def _much_the_same(old: Finding, new: Finding) -> bool:
    if any(getattr(old, name) != getattr(new, name) for name in ("cause", "hosts", "since", "also_changed")):
        return False
    if set(old.suspects) != set(new.suspects) or old.pairs != new.pairs or UNWATCHED in old.against:
        return False
    figures = zip(*(map(float, _NUMBER.findall(one.summary)) for one in (old, new)), strict=True)
    return (
        _NUMBER.split(old.summary) == _NUMBER.split(new.summary)
        and all(math.isclose(one, other, rel_tol=0.25) for one, other in figures)
        and abs((old.confidence or 0) - (new.confidence or 0)) < 0.1
    )


def _with_past(finding: Finding, life: Life) -> Finding:
    if not life.spells:
        return finding
    since, until = life.spells[-1]
    times = f"It has come back {len(life.spells)} times. Last" if life.spells[1:] else "It has come back. Before,"
    return replace(finding, evidence=[*finding.evidence, f"{times} it lasted from {moment(since)} to {moment(until)}."])


def _continued(life: Life, new: Finding, at: Moment) -> Life:
    # What is left in the window says less with each pass. Of a dead host, silence is the symptom.
    if new.cause != "host-down" and at.watch(life.finding) == "silent":
        return _noted(replace(life, seen=at.now), UNWATCHED)
    new = _with_past(_with_onset(life, new, at), life)
    if at.now - life.worded < _REWORD * at.beat and _much_the_same(life.finding, new):
        return replace(life, seen=at.now)
    return replace(life, finding=new, seen=at.now, worded=at.now)


def _ending(life: Life, ended: Finding, at: Moment) -> Life:
    """It keeps the words that it had while it lasted, unless it was so brief that only now is it understood."""
    until = ended.until or at.now
    if at.watch(life.finding) != "measured":
        return _missed(life, at)
    if at.now - until < at.patience(life, _SETTLE):
        return life
    old = _noted(life, None).finding
    finding = replace(old if old.cause == ended.cause else _with_onset(life, ended, at), until=until)
    spells = [*life.spells, (min(finding.since or life.opened, until), until)][-_MOST_SPELLS:]
    return replace(life, finding=finding, closed=at.now, spells=spells)


def _missed(life: Life, at: Moment) -> Life:
    watch, finding = at.watch(life.finding), life.finding
    if watch == "removed":
        return replace(_noted(life, REMOVED), closed=at.now)
    if watch == "silent":  # the wait begins when results do
        return _noted(replace(life, seen=at.now), UNWATCHED)
    if at.now - life.seen < at.patience(life, _MISSING):
        return life
    # These are seen only as a change, which is lost with the last result from before it.
    outlasted = finding.cause in ("route-change", "clock", "unexplained") and (finding.since or NEVER) < at.window_start
    return replace(_noted(life, USUAL if outlasted else FADED), closed=at.now)


def _noted(life: Life, note: str | None) -> Life:
    against = [text for text in life.finding.against if text != UNWATCHED]
    return replace(life, finding=replace(life.finding, against=[*against, note] if note else against))


def _reopened(life: Life, new: Finding, at: Moment) -> Life:
    """One that only faded never ended, so it keeps its onset."""
    if life.finding.until:
        new = replace(new, since=max(new.since or at.now, life.finding.until))
    else:
        new = _with_onset(life, new, at)
    return replace(life, finding=_with_past(new, life), closed=None, seen=at.now, worded=at.now)
