"""What routers' counters add to a finding of loss or congestion: which link, and whether it is full or faulty."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from msgspec.structs import replace

from alerts.diagnosis.finding import Finding, Link
from alerts.diagnosis.place import place
from probes.text import plural
from probes.units import format_bps, plain

CAUSES = ("link-loss", "congestion")

_FULL, _BUSY = 85, 50  # percent. Counters leave out framing, and TCP backs off, so a full link reads under 100
_FEWEST_POLLS, _FEWEST_BAD = 2, 5
_SEE_WHO = "See who is sending, then shape or move that traffic, or add capacity."


@dataclass(frozen=True)
class Gauge:
    """One way through an interface, poll by poll, while a fault lasted. None is a counter that it lacks."""

    name: str
    way: str
    speed_bps: float | None
    rates_bps: Sequence[float]
    errors: Sequence[int] | None
    discards: Sequence[int] | None

    def _share_above(self, percent: float) -> float:
        limit_bps = (self.speed_bps or float("inf")) * percent / 100
        return sum(rate >= limit_bps for rate in self.rates_bps) / len(self.rates_bps)

    @property
    def is_full(self) -> bool:
        """Bursts can overflow a queue while the mean is well below the link's rate."""
        overflows = self.overflows and self._share_above(_BUSY) >= 0.25
        on_average = self.speed_bps is not None and fmean(self.rates_bps) >= self.speed_bps * _FULL / 100
        return overflows or on_average or self._share_above(_FULL) >= 0.5

    @property
    def is_idle(self) -> bool:
        return self.speed_bps is not None and self._share_above(_BUSY) < 0.25 and not _is_steady(self.discards)

    @property
    def overflows(self) -> bool:
        return self.way == "out" and _is_steady(self.discards)

    @property
    def has_errors(self) -> bool:
        return _is_steady(self.errors)

    def __str__(self) -> str:
        mean_bps = fmean(self.rates_bps)
        load = format_bps(mean_bps)
        if self.speed_bps:
            load = f"{plain(100 * mean_bps / self.speed_bps, 2)}% of {format_bps(self.speed_bps)}"
        counted = (("error", self.errors), ("discard", self.discards))
        bad = " and ".join(plural(sum(polls), f"{self.way}put {what}") for what, polls in counted if polls is not None)
        return f"{self.name} {'sent' if self.way == 'out' else 'received'} {load}{f', with {bad}' if bad else ''}."


def _is_steady(polls: Sequence[int] | None) -> bool:
    """One burst, as when a cable is plugged in, does not account for lasting loss."""
    return polls is not None and sum(polls) >= _FEWEST_BAD and sum(map(bool, polls)) >= max(2, len(polls) / 4)


def with_counters(finding: Finding, gauges: Mapping[Link, Sequence[Gauge]]) -> Finding:
    """`gauges` are those at the ends of each suspect. Clean counters clear no link: a bad optic may count nothing."""
    on = {link: [x for x in gauges.get(link, ()) if len(x.rates_bps) >= _FEWEST_POLLS] for link in finding.suspects}
    if finding.cause not in CAUSES or not any(on.values()):
        return finding
    full = {link: some for link, its in on.items() if (some := [x for x in its if x.is_full])}
    faulty = {link: some for link, its in on.items() if (some := [x for x in its if x.has_errors])}
    if full and (finding.cause == "congestion" or not faulty):
        return _congested(_narrowed(finding, on, full), _distinct(full), _distinct(faulty))
    if faulty and finding.cause == "link-loss":
        return _bad_optic(_narrowed(finding, on, faulty), _distinct(faulty))
    every = _distinct(on)
    lines, overflowing = list(map(str, every[:4])), [x.name for x in every if x.overflows][:2]
    bursts = [f"{name} discards on output, as when bursts overflow its queue." for name in overflowing]
    if finding.cause == "link-loss":
        is_idle = all(on.values()) and all(one.is_idle for one in every)
        idle = ["So it is not congestion, though no counter shows the fault."] * is_idle
        return replace(finding, evidence=[*finding.evidence, *lines, *idle], against=[*finding.against, *bursts])
    if bursts or any(one.speed_bps is None for one in every):
        unknown = [f"How full {x.name} is cannot be told: give its `speed`." for x in every if x.speed_bps is None]
        return replace(finding, evidence=[*finding.evidence, *lines, *bursts], against=[*finding.against, *unknown[:2]])
    doubt = "No polled interface was full. A shaper, or a switch between the routers, may be slower than they are."
    return replace(finding, against=[*finding.against, doubt, *lines])


def _distinct(gauges: Mapping[Link, Sequence[Gauge]]) -> list[Gauge]:
    return list({(one.name, one.way): one for some in gauges.values() for one in some}.values())


def _narrowed(finding: Finding, on: Mapping[Link, Sequence[Gauge]], shown: Mapping[Link, Sequence[Gauge]]) -> Finding:
    ends = {link.end for link in shown}
    suspects = [link for link in finding.suspects if link.end in ends]
    evidence = [*finding.evidence, *map(str, _distinct({link: on[link] for link in suspects})[:4])]
    if len(suspects) == len(finding.suspects):
        return replace(finding, evidence=evidence)
    what = finding.summary.removesuffix(place(finding.suspects, finding.hosts, finding.pairs))
    evidence.append("The probes could not tell it from the links beside it, but only its counters show the fault.")
    return replace(finding, summary=what + place(suspects, [], finding.pairs), suspects=suspects, evidence=evidence)


def _congested(finding: Finding, full: Sequence[Gauge], faulty: Sequence[Gauge]) -> Finding:
    summary, against = finding.summary, [f"{one.name} also counts errors." for one in faulty[:2]]
    evidence = [*finding.evidence, f"{full[0].name} was full."]
    if finding.cause == "link-loss":
        where = place(finding.suspects, finding.hosts, finding.pairs)
        summary = f"Congestion ({summary.removesuffix(where).strip()}, and the link is full) {where}"
        against.append("The probes met no queue, so its buffers may be shallow.")
    against = [*finding.against, *against]
    return replace(finding, cause="congestion", summary=summary, evidence=evidence, against=against, next_step=_SEE_WHO)


def _bad_optic(finding: Finding, faulty: Sequence[Gauge]) -> Finding:
    load = "on a link with room to spare" if all(one.is_idle for one in faulty) else "beside the loss"
    evidence = [*finding.evidence, f"Errors {load} point to a bad optic, fibre or connector."]
    step = f"Check the light level at {faulty[0].name}, then clean the connectors or swap the optics at both ends."
    return replace(finding, evidence=evidence, next_step=step)
