"""A capture in a few plain sentences."""

from collections.abc import Iterator
from statistics import median

from probes.captures.reading import Reading
from probes.captures.stream import Stream
from probes.text import plural
from probes.units import format_bps, format_bytes, plain

_WINDOW_LIMITED_SHARE = 0.5
_LEAST_QUEUE_MS = 5


def doubts(reading: Reading, *, cut_short: bool, dropped: int | None) -> list[str]:
    """Why the counts may fall short of what happened."""
    said = []
    if cut_short or reading.torn:
        until = f"the first {plain(max(one.end_s for one in reading.streams), 3)} s" if reading.streams else "the start"
        said.append(f"The capture was cut short, so it shows only {until} of the test.")
    if dropped:
        said.append(
            f"The host was too busy to capture {plural(dropped, 'packet')}. The network did not lose them, "
            "but the counts here may be too low."
        )
    elif dropped is None:
        said.append("tcpdump did not say whether it missed any packets.")
    if reading.unread_packets:
        said.append(f"{plural(reading.unread_packets, 'packet')} could not be read as TCP.")
    if not all(one.handshake_seen for one in reading.streams):
        said.append("A stream's handshake is missing, so its window is unknown and its counts are of packets.")
    return said


def sentences(reading: Reading) -> list[str]:
    streams = reading.streams
    if not streams:
        return ["The capture holds no test data, so it says nothing of the path."]
    acked, span_s = (
        sum(one.acked_bytes for one in streams),
        max(x.end_s for x in streams) - min(x.start_s for x in streams),
    )
    rate = f", or {format_bps(acked * 8 / span_s)}" if span_s > 0 else ""
    opening = f"{plural(len(streams), 'stream')} delivered {format_bytes(acked)} in {plain(span_s, 3)} s{rate}."
    return [opening, *_loss(streams, reading.at_sender), *_window(streams), *_delay(streams), *_handshake(streams)]


def _loss(streams: list[Stream], at_sender: bool) -> Iterator[str]:
    resent, segments = sum(one.retransmits for one in streams), sum(one.segments for one in streams)
    share = f"{resent:,} of {plural(segments, 'segment')} ({plain(100 * resent / max(1, segments), 2)}%)"
    if at_sender and resent:
        yield f"{share} {'was a retransmission' if resent == 1 else 'were retransmissions'}, which usually means loss."
    elif at_sender:
        yield f"The capture shows no retransmission among {plural(segments, 'segment')}."
    else:
        seen = f"{share} arrived as retransmissions" if resent else "No retransmission was seen to arrive"
        doubt = ", and a segment that was only late can pass for one" * bool(resent)
        yield f"{seen}. This is the receiver's view: the sender may have made more{doubt}."
    if reordered := sum(one.reordered or 0 for one in streams):
        yield f"{plural(reordered, 'segment')} arrived out of order without being sent again."
    if stuck := [one for one in streams if one.retransmits > 1 and one.acked_bytes < (one.mss_bytes or 0)]:
        yield (
            f"{plural(len(stuck), 'stream')} connected, but had no full-sized segment acknowledged. "
            "Look for an MTU black hole."
        )
    if echoes := sum(one.ecn_echoes for one in streams):
        yield f"{plural(echoes, 'ACK')} reported congestion by ECN."


def _window(streams: list[Stream]) -> Iterator[str]:
    if closings := sum(one.zero_windows for one in streams):
        longest_ms = max(one.zero_window_s for one in streams) * 1000
        yield (
            f"The receiver closed its window {plural(closings, 'time')}, stopping a stream for up to "
            f"{plain(longest_ms, 3)} ms in all: its program did not read fast enough."
        )
    if full := [one for one in streams if (one.window_full_share or 0) >= _WINDOW_LIMITED_SHARE]:
        share = median(one.window_full_share or 0 for one in full)
        largest = format_bytes(max(one.largest_window_bytes or 0 for one in full))
        which = f" in {len(full)} of the streams" if len(streams) > 1 else ""
        yield f"The receive window, at most {largest}, was full {share:.0%} of the time{which}: it set the rate."


def _delay(streams: list[Stream]) -> Iterator[str]:
    handshakes = [one.handshake_rtt_ms for one in streams if one.handshake_rtt_ms is not None]
    timed = [one.rtt_ms for one in streams if one.rtt_ms]
    if not timed:
        if handshakes:
            yield f"The round trip took {plain(min(handshakes), 3)} ms at the handshake."
        return
    least, usual = min([*handshakes, *(one.min or 0 for one in timed)]), median(one.median or 0 for one in timed)
    queue = usual - least > max(_LEAST_QUEUE_MS, least / 2)
    why = ": data waited in a queue, or the receiver delayed its ACKs" if queue else ""
    yield f"The round trip took {plain(least, 3)} ms at best and {plain(usual, 3)} ms at the median{why}."


def _handshake(streams: list[Stream]) -> Iterator[str]:
    seen = [one for one in streams if one.handshake_seen]
    if any(one.receiver_window_scale is None for one in seen):
        yield "Window scaling was not agreed, so the window cannot pass 64 KiB. A host or a firewall turned it off."
    if any(not one.sack_permitted for one in seen):
        yield "SACK was not agreed, so recovery from loss is slow. A host or a firewall turned it off."
    if any(one.mss_bytes and one.largest_packet_bytes > one.mss_bytes for one in seen):
        yield "The host handles several segments as one packet (offload), so a mark in the plot may stand for several."
