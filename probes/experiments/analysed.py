"""What an experiment's runs show. What was not measured is None, never 0. A `variant` is a place in Design.variants."""

from typing import Literal

from msgspec import Struct

from probes.experiments.statistics import Estimate

VerdictKind = Literal["winner", "tie", "no-difference", "too-few", "depends", "no-data"]
Standing = Literal["best", "tied", "behind", "undecided", "unmeasured"]


class LeftOut(Struct, frozen=True, kw_only=True):
    trial: int  # Trial.number
    variant: int
    cause: Literal["failed", "missed", "no-effect"]
    reason: str


class Harm(Struct, frozen=True, kw_only=True):
    """What pings met: the median of the runs' round trips, and loss by packets."""

    rtt_ms: float | None
    loss_percent: float | None
    sent: int


class VariantSummary(Struct, frozen=True, kw_only=True):
    variant: int
    label: str
    planned: int
    counted: int
    left_out: int
    unchecked: tuple[str, ...]  # settings that could not be checked in some counted run
    standing: Standing = "undecided"
    throughput_bps: Estimate | None  # the median
    retransmits: Estimate | None  # the median, a run
    udp_loss_percent: float | None
    at_rest: Harm | None
    under_load: Harm | None
    added_delay_ms: Estimate | None  # under load less at rest, run by run


class Comparison(Struct, frozen=True, kw_only=True):
    """The leader against another variant, in the rounds where both counted."""

    leader: int
    other: int
    rounds: int
    gain_percent: Estimate  # of the other's throughput; the interval is for this pair alone
    p_value: float  # before any correction
    real: bool  # after the corrections, and large enough to name


class Verdict(Struct, frozen=True, kw_only=True):
    kind: VerdictKind
    headline: str  # one sentence
    details: tuple[str, ...] = ()  # further sentences: the price, the doubt, what was left out
    best: tuple[int, ...] = ()  # the winner, or those tied for first
    final: bool = True  # False while runs are still to come
    could_hide_percent: float | None = None
    repeats_needed: int | None = None


class HeatCell(Struct, frozen=True, kw_only=True):
    variant: int
    counted: int
    median_bps: float | None
    at_top: bool = False
    window_limit_bps: float | None = None  # window x streams / RTT. Linux allows up to twice this
    window_limited: bool | None = None  # None: no window was set, or no RTT is known


class HeatMap(Struct, frozen=True, kw_only=True):
    row_factor: str
    column_factor: str
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    cells: tuple[tuple[HeatCell | None, ...], ...]  # [row][column]; None where there is no such variant


class WindowSweep(Struct, frozen=True, kw_only=True):
    rtt_ms: float | None
    limited: tuple[int, ...]
    top_bps: float
    levels_off: bool
    least: int  # the variant with the least window x streams that reaches the top
    sentences: tuple[str, ...]


class PathAnalysis(Struct, frozen=True, kw_only=True):
    source: str
    dest: str
    variants: tuple[VariantSummary, ...]  # in the design's order
    comparisons: tuple[Comparison, ...]
    left_out: tuple[LeftOut, ...]
    verdict: Verdict
    heat_map: HeatMap | None = None  # when exactly two factors vary
    window: WindowSweep | None = None  # when the window varies, alone or with streams; also in verdict.details


class Analysis(Struct, frozen=True, kw_only=True):
    verdict: Verdict  # over all paths; with one path, that path's
    paths: tuple[PathAnalysis, ...]
    comparisons: tuple[Comparison, ...]  # over all paths
    planned: int
    counted: int
    left_out: int
