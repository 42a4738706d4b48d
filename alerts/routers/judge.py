"""An interface's state, from its counts in the last window. No queries and no clock."""

from operator import attrgetter
from typing import Literal

from msgspec import Struct

from alerts.grids.observe import State
from probes.mesh.routers import MEASURES, InterfaceRule, Threshold
from probes.routers.readings import Counts
from probes.text import plural
from probes.units import format_bps, format_seconds, plain

Way = Literal["in", "out"]
WAYS: tuple[Way, ...] = ("in", "out")

FEWEST_BAD = 5  # on a quiet link, one bad packet would be a large share
_TYPICAL_PACKET_BYTES = 1000
_OF_WAY = {way: attrgetter(*(f"{way}_{x}" for x in ("bytes", "packets", "errors", "discards"))) for way in WAYS}


class Load(Struct, frozen=True):
    """One way through an interface. The shares are in percent, and None is not known."""

    rate_bps: float
    utilisation: float | None
    errors: float | None
    discards: float | None
    error_count: int | None
    discard_count: int | None


def load(counts: Counts, way: Way, speed_bps: float | None) -> Load:
    size, packets, errors, discards = _OF_WAY[way](counts)
    rate_bps = size * 8 / counts.seconds
    offered = (packets or size / _TYPICAL_PACKET_BYTES) + (errors or 0) + (discards or 0)
    error_share, discard_share = (None if x is None else 100 * x / (offered or 1) for x in (errors, discards))
    return Load(
        rate_bps, 100 * rate_bps / speed_bps if speed_bps else None, error_share, discard_share, errors, discards
    )


def judge(loads: dict[Way, Load], rule: InterfaceRule, counted_s: float) -> tuple[State, str]:
    crossed = [
        (state, f"{_said(measure, one, way)} (over {plain(limit)}%)")
        for measure in MEASURES
        for way, one in loads.items()
        for state, limit in _crossed(one, measure, getattr(rule, measure) or Threshold())
    ]
    over = f"in the last {format_seconds(round(counted_s))}"
    if crossed:
        crossed.sort(key=lambda one: one[0] != "critical")
        return crossed[0][0], f"{'; '.join(text for _, text in crossed)} {over}"
    rates = ", ".join(f"{format_bps(one.rate_bps)} {way}" for way, one in loads.items())
    if unknown := [measure for measure in MEASURES if all(getattr(one, measure) is None for one in loads.values())]:
        state: State = "failed" if len(unknown) == len(MEASURES) else "ok"
        return state, f"{rates} {over}; not known: {', '.join(unknown)}"
    return "ok", f"{rates} {over}"


def _crossed(one: Load, measure: str, limits: Threshold) -> list[tuple[State, float]]:
    count = {"errors": one.error_count, "discards": one.discard_count}.get(measure, FEWEST_BAD)
    if (value := getattr(one, measure)) is None or (count or 0) < FEWEST_BAD:
        return []
    levels: list[tuple[State, float | None]] = [("critical", limits.critical), ("warning", limits.warning)]
    return [(state, limit) for state, limit in levels if limit is not None and value > limit][:1]


def _said(measure: str, one: Load, way: Way) -> str:
    if measure == "utilisation":
        return f"{plain(one.utilisation or 0, 3)}% full {way}bound"
    count = (one.error_count if measure == "errors" else one.discard_count) or 0
    return f"{plural(count, f'{way}put {measure[:-1]}')}, {plain(getattr(one, measure), 2)}% of packets"
