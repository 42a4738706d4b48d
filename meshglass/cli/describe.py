"""A result in a line or a few, for a terminal."""

from probes import units
from probes.results import Effect, Pings, Result


def describe(result: Result) -> str:
    lines = [f"{result.source or 'here'} -> {result.dest or 'here'}: {_findings(result)}"]
    for when, pings in (("at rest", result.at_rest), ("under load", result.under_load)):
        lines += [f"  Ping {when}: {_pings(pings)}"] if pings else []
    return "\n".join(lines + _effects(result.effects or []))


def _pings(pings: Pings) -> str:
    delay, text = pings.delay_ms, f"{pings.lost} of {pings.sent} lost"
    if delay and delay.typical is not None and delay.max is not None:
        return f"median {units.plain(delay.typical, 3)} ms, most {units.plain(delay.max, 3)} ms, {text}"
    return text


def _effects(effects: list[Effect]) -> list[str]:
    lines = [
        f"  DID NOT TAKE EFFECT: {one.setting} {one.wanted}" + (f"; saw {one.seen}" if one.seen else "")
        for one in effects
        if one.took is False
    ]
    for title, took in (("Not checked", None), ("Took effect", True)):
        if some := [f"{one.setting} {one.wanted}" for one in effects if one.took is took]:
            lines.append(f"  {title}: {', '.join(some)}")
    return lines


def _findings(result: Result) -> str:
    if result.outcome == "failed":
        return f"FAILED: {result.error}"
    if result.status:
        parts = [f"{result.status.upper()}: {result.answer or 'no text'}"]
        parts += [] if result.time_ms is None else [f"{units.plain(result.time_ms)} ms"]
        parts += [f"{name} {units.plain(value)}" for name, value in (result.values or {}).items()]
    elif isinstance(result.hops, list):
        text = "reached" if result.reached else "not reached"
        text += f", path MTU {result.path_mtu}" if result.path_mtu else ""
        return text + "".join(f"\n{ttl:3}  {' '.join(hop) or '*'}" for ttl, hop in enumerate(result.hops, 1))
    elif result.throughput_bps is not None:
        parts = [units.format_bps(result.throughput_bps)]
        parts += [] if result.retransmits is None else [f"{result.retransmits} retransmits"]
        parts += [] if result.sent is None else [f"{result.sent} sent, {result.lost} lost"]
    else:
        text = f"{result.sent} sent, {result.lost} lost, {result.duplicates} duplicates"
        if delay := result.delay_ms:
            text += f"; delay min/median/max {delay.min}/{delay.typical}/{delay.max} ms"
        parts = [text + (" (clocks not synchronised)" if result.clock_trusted is False else "")]
    return ", ".join(parts) + (f" ({result.warning})" if result.warning else "")
