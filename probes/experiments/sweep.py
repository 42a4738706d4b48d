"""The heat map of two factors, and where a window holds throughput back."""

from collections.abc import Iterator, Sequence
from statistics import median

from probes.experiments.analysed import HeatCell, HeatMap, VariantSummary, WindowSweep
from probes.experiments.design import Design
from probes.experiments.verdict import listed
from probes.units import format_bps, plain

_TOP_SHARE = 0.9
# Of window x streams / RTT. Linux doubles the buffer that is asked for and keeps a varying part for itself.
_NEAR_LIMIT = (0.6, 2.2)
_CLEARLY_MORE = 1.5


def _varied(design: Design) -> list[str]:
    return [factor for factor, levels in design.factors.items() if len(levels) > 1]


def _medians(summaries: Sequence[VariantSummary]) -> dict[int, float]:
    return {summary.variant: summary.throughput_bps.value for summary in summaries if summary.throughput_bps}


def _in_flight(design: Design) -> dict[int, int]:
    specs = enumerate(variant.spec for variant in design.variants)
    return {at: spec.window_bytes * spec.streams for at, spec in specs if spec.window_bytes and spec.protocol == "tcp"}


def _rest_ms(summaries: Sequence[VariantSummary]) -> float | None:
    trips = [summary.at_rest.rtt_ms for summary in summaries if summary.at_rest and summary.at_rest.rtt_ms]
    return median(trips) if trips else None


def cells_of(design: Design, summaries: Sequence[VariantSummary]) -> list[HeatCell]:
    medians, in_flight, rtt_ms = _medians(summaries), _in_flight(design), _rest_ms(summaries)
    top = _TOP_SHARE * max(medians.values(), default=0)
    cells = []
    for summary in summaries:
        rate, size = medians.get(summary.variant), in_flight.get(summary.variant)
        limit = size * 8000 / rtt_ms if size and rtt_ms else None
        limited = None
        if size and limit and rate is not None:
            larger = [medians[at] for at in medians if in_flight.get(at, 0) >= _CLEARLY_MORE * size]
            cap = design.variants[summary.variant].spec.cap_bps
            no_use = (larger and rate >= _TOP_SHARE * max(larger)) or (cap and rate >= _TOP_SHARE * cap)
            limited = _NEAR_LIMIT[0] <= rate / limit <= _NEAR_LIMIT[1] and not no_use
        cells.append(
            HeatCell(
                variant=summary.variant,
                counted=summary.counted,
                median_bps=rate,
                at_top=bool(rate and rate >= top),
                window_limit_bps=limit,
                window_limited=limited,
            )
        )
    return cells


def heat_map(design: Design, cells: Sequence[HeatCell]) -> HeatMap | None:
    if len(factors := _varied(design)) != 2:
        return None
    down, across = sorted(factors, key=lambda factor: factor != "window")
    placed = {
        (variant.levels.get(down), variant.levels.get(across)): cell
        for variant, cell in zip(design.variants, cells, strict=True)
    }
    rows, columns = design.factors[down], design.factors[across]
    table = tuple(tuple(placed.get((row, column)) for column in columns) for row in rows)
    return HeatMap(row_factor=down, column_factor=across, rows=rows, columns=columns, cells=table)


def _limit_words(design: Design, cells: Sequence[HeatCell], rtt_ms: float | None) -> Iterator[str]:
    limited = [cell for cell in cells if cell.window_limited]
    shares = [(cell.median_bps or 0) / cell.window_limit_bps for cell in limited if cell.window_limit_bps]
    if rtt_ms is None:
        yield "No round trip was measured at rest, so the window limit cannot be worked out."
    elif not limited:
        yield f"At a round trip of {plain(rtt_ms, 3)} ms, no setting ran near its limit of window x streams / RTT."
    else:
        yield (
            f"Window-limited: {listed([design.variants[cell.variant].label for cell in limited])}. "
            f"There throughput is about {median(shares):.1f} times window x streams / RTT, at {plain(rtt_ms, 3)} ms "
            "(Linux allows up to twice the window asked for)."
        )


def window_sweep(design: Design, summaries: Sequence[VariantSummary], cells: Sequence[HeatCell]) -> WindowSweep | None:
    if set(_varied(design)) - {"streams"} != {"window"}:
        return None
    in_flight = _in_flight(design)
    medians = {at: rate for at, rate in _medians(summaries).items() if at in in_flight}
    if len(medians) < 2 or not (top := max(medians.values())):
        return None
    reaching = [at for at, rate in medians.items() if rate >= _TOP_SHARE * top]
    least = min(reaching, key=lambda at: (in_flight[at], design.variants[at].spec.streams))
    levels_off = any(in_flight[at] >= _CLEARLY_MORE * in_flight[least] for at in medians)
    label, rtt_ms = design.variants[least].label, _rest_ms(summaries)
    if levels_off:
        shape = f"Throughput levels off at about {format_bps(top)}. The least setting within 10% of that is {label}."
    else:
        shape = f"Throughput has not levelled off: {label} gave {format_bps(medians[least])}, and more may give more."
    sentences = [*_limit_words(design, cells, rtt_ms), shape]
    if missing := len(in_flight) - len(medians):
        sentences.append(f"That leaves out {missing} of {len(in_flight)} settings, for which no run counts.")
    return WindowSweep(
        rtt_ms=rtt_ms,
        limited=tuple(cell.variant for cell in cells if cell.window_limited),
        top_bps=top,
        levels_off=levels_off,
        least=least,
        sentences=tuple(sentences),
    )
