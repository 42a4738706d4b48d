"""A result in a line or a few, for a terminal."""

from probes import units
from probes.results import Result


def describe(result: Result) -> str:
    return f"{result.source or 'here'} -> {result.dest or 'here'}: {_findings(result)}"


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
