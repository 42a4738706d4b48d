"""The -R form of owping and twping: a line for each packet, and no totals."""

import re
import statistics
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from probes.owamp import clock, records
from probes.owamp.summary import summarise
from probes.results import Result
from probes.tools.owping_summary import time_of
from probes.tools.reading import NUMBER, failed, number

_STAMP = rf"(\d{{20}}) ([01]) ({NUMBER})"
_LEG = rf"(\d{{1,10}}) {_STAMP} {_STAMP} (\d{{1,3}})"
_LINE = re.compile(rf"{_LEG}(?: {_LEG})?")
_BEGUN = re.compile(r"\d{1,10} \d[\d .e+-]*")


class _Packet(NamedTuple):
    number: int
    sent_at: int
    received_at: int  # 0: lost. Of a round trip, less the time spent in the reflector.
    ttl: int
    synchronised: bool
    error_ms: float


def from_raw(output: str, two_way: bool) -> list[Result]:
    sessions: list[list[_Packet]] = []
    sent_at: dict[int, int] = {}
    round_trips = cut_short = False
    # A duplicate has its own time of arrival, so identical lines are a report printed twice.
    for line in dict.fromkeys(map(str.strip, output.splitlines())):
        found = _LINE.fullmatch(line)
        if found is None or (round_trips and not found[9]) or not _fits_the_wire(packet := _packet(found)):
            cut_short = cut_short or bool(sessions and _BEGUN.fullmatch(line))
            continue
        round_trips = bool(found[9])
        # Nothing separates the two directions but a number used again for another packet.
        if not sessions or sent_at.get(packet.number, packet.sent_at) != packet.sent_at:
            sessions.append([])
            sent_at = {}
        sent_at[packet.number] = packet.sent_at
        sessions[-1].append(packet)
    results = [_summary(session, round_trips) for session in sessions]
    if cut_short:
        # Losses are listed late, so part of a list would look better than the run was.
        results[-1] = failed("rtt" if two_way else "latency", "incomplete_output", "the list of packets is cut short")
    return results


def _packet(found: re.Match[str]) -> _Packet:
    received_at = int(found[5])
    if found[9] and received_at:
        received_at = int(found[13]) and int(found[13]) - (int(found[10]) - received_at)
    error_ms = (number(found[4], 1000) or 0) + (number(found[7], 1000) or 0)
    synchronised = found[3] == found[6] == "1"
    return _Packet(int(found[1]), int(found[2]), received_at, int(found[8]), synchronised, error_ms)


def _fits_the_wire(packet: _Packet) -> bool:
    stamps_fit = packet.sent_at <= clock.WIRE_MASK and 0 <= packet.received_at <= clock.WIRE_MASK
    return stamps_fit and packet.number < 2**32 and packet.ttl < 256


def _summary(packets: list[_Packet], round_trips: bool) -> Result:
    skipped = _skipped(packets)
    flags = (clock.UNKNOWN_ERROR, clock.UNKNOWN_ERROR)
    kept = [packet for packet in packets if packet.number not in skipped]
    rows = [(one.number, *flags, one.sent_at, one.received_at, one.ttl) for one in kept]
    result = summarise(records.of(rows), len(skipped))
    result = replace(result, time=time_of(min(packet.sent_at for packet in packets)))
    numbers = {packet.number for packet in packets}
    if skipped:
        result = replace(result, warning=f"the sender seems to have stalled and skipped {len(skipped)} packets")
    elif unlisted := max(numbers) - min(numbers) + 1 - len(numbers):
        result = replace(result, warning=f"{unlisted} packets are not listed: skipped, or the list is cut short")
    if round_trips:
        return replace(result, kind="rtt", clock_trusted=None)
    if arrived := [packet for packet in kept if packet.received_at]:
        trusted = all(
            one.synchronised and one.error_ms >= (one.sent_at - one.received_at) / 2**32 * 1e3 for one in arrived
        )
        error_ms = round(max(packet.error_ms for packet in arrived), 4) if trusted else None
        result = replace(result, clock_trusted=trusted, clock_error_ms=error_ms)
    return result


def _skipped(packets: list[_Packet]) -> set[int]:
    """-R lists what a stalled sender skipped as lost. The stall shows: a long gap, then a burst to catch up."""
    ordered = sorted({packet.number: packet for packet in packets}.values())
    gaps = [after.sent_at - before.sent_at for before, after in pairwise(ordered)]
    usual = statistics.median(gaps) if gaps else 0
    skipped: set[int] = set()
    missing: list[int] = []
    for index, packet in enumerate(ordered):
        if not packet.received_at:
            missing.append(packet.number)
            continue
        burst = gaps[index : index + 2]
        if missing and len(burst) == 2 and gaps[index - 1] > 2 * usual and max(burst) < usual / 200:
            skipped.update(missing)
        missing = []
    return skipped
