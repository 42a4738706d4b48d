"""What limited a transfer, in words for someone who is not a network engineer. Pure.

The rules are tried in order: those that rest on the server's own counters come before those that infer.
"""

import math

from probes.results import Pings
from probes.selftest.notes import notes_on
from probes.selftest.report import Confidence, Finding, Judged, Transfer
from probes.selftest.signs import Signs, millis, percent, read_signs
from probes.units import format_bps, format_bytes

_LINKS_BPS = (10e6, 100e6, 1e9, 2.5e9, 10e9)
_PAYLOAD_SHARE = (0.90, 0.995)  # of a link's speed: 94% with 1,500-byte packets, 99% with jumbo frames
_MOSTLY, _OFTEN = 0.4, 0.15  # of the time
_SATURATED = 0.85
_NOTABLE_LOSS = 0.0001
_LEAST_BYTES = 30_000
_ASK = "send the report's link to your network team"
_CLOSE_TABS = "Close other tabs and programs and try again, or use a faster computer. The network may carry more."
_NOT_YOURS = "Your connection may be faster than this test can show."


def judge(transfer: Transfer, at_rest: Pings | None) -> Judged:
    if transfer.throughput_bps is None:
        why = transfer.problem or "Nothing was measured."
        advice = "This says nothing about your connection. Try again in a minute."
        return Judged(None, Finding("unfinished", None, "The test did not finish", why, advice), [], transfer)
    signs = read_signs(transfer, at_rest)
    rules = (
        *(_policy, _link, _server, _client_receiver, _client_pauses),
        *(_stalled, _loss, _client_lags, _bottleneck, _client_sender),
    )
    limit = next(filter(None, (rule(transfer, signs) for rule in rules)), None) or _unknown(signs)
    return Judged(signs.rate_bps, limit, notes_on(transfer, signs, limit), transfer)


def _stalled(transfer: Transfer, _: Signs) -> Finding | None:
    if (moved := transfer.samples[-1].bytes) >= _LEAST_BYTES:
        return None
    return Finding(
        "unknown",
        None,
        "Almost nothing got through",
        f"The connection opened, but only {format_bytes(moved)} followed. The sender may have stopped, or something "
        "on the way drops large packets.",
        f"Try again without a VPN. If it stays the same, {_ASK}.",
    )


def _policy(transfer: Transfer, signs: Signs) -> Finding | None:
    if transfer.cap_bps is None or signs.rate_bps < 0.9 * transfer.cap_bps:
        return None
    cap = format_bps(transfer.cap_bps)
    evidence = f"This server holds tests from your address to {cap}, and yours reached that."
    return Finding("policy", "sure", f"The limit was ours: this server allows {cap}", evidence, _NOT_YOURS)


def _link(transfer: Transfer, signs: Signs) -> Finding | None:
    low, high = _PAYLOAD_SHARE
    link_bps = next((bps for bps in _LINKS_BPS if low * bps <= signs.plateau_bps <= high * bps), None)
    if link_bps is None or not signs.is_steady:
        return None
    # An end that is the limit can land on a link's speed by chance, but then no queue builds.
    if not signs.is_queued and (_client_receiver(transfer, signs) or _server(transfer, signs)):
        return None
    speed = format_bps(link_bps)
    evidence = f"The speed held near {format_bps(signs.plateau_bps)}, which is all that a {speed} link can carry."
    if signs.is_queued:
        evidence += f" Data queued for {millis(signs.queue_ms or 0)}, as it does before a full link."
    if transfer.server_link_bps == link_bps:
        return Finding("link", "likely", f"This server's own {speed} link", evidence, _NOT_YOURS)
    advice = (
        "That is full speed for such a link. If you expected more, " + _ASK + "."
        if link_bps >= 1e9
        else f"If you expected more, try another cable, socket, dock or adapter: old or damaged ones fall back to "
        f"{speed}, and so do many desk phones that a computer is plugged into. If that does not help, {_ASK}."
    )
    confidence: Confidence = "likely" if signs.is_queued or signs.steady >= 0.8 else "possible"
    return Finding("link", confidence, f"A {speed} link between you and this server", evidence, advice)


def _client_receiver(transfer: Transfer, signs: Signs) -> Finding | None:
    waited, window = signs.receiver_limited or 0, signs.window_bytes or 0
    # A sender that paces itself settles just under the window, and so is seldom counted as waiting for it.
    fills_window = (signs.window_used or 0) >= 0.75 and signs.rest_ms >= 2 and signs.is_steady
    if transfer.direction != "download" or not (waited >= _MOSTLY or fills_window):
        return None
    if signs.is_queued and signs.rest_ms < (signs.queue_ms or 0) and window >= 64_000 and signs.is_steady:
        return None  # most of the window sat in a queue, so a larger one would gain nothing
    confidence: Confidence = "sure" if waited >= 0.7 else "likely"
    evidence = f"The server spent {percent(waited)} of the time waiting for your device to make room."
    if not fills_window:
        summary = "Your device did not take the data in fast enough"
        return Finding("receiver", confidence, summary, evidence, _CLOSE_TABS)
    most = format_bps(window * 8000 / signs.rest_ms)
    return Finding(
        "receiver",
        confidence,
        "Your device accepts too little data at a time",
        f"Its TCP receive window was {format_bytes(window)}, which allows about {most} over a round trip of "
        f"{millis(signs.rest_ms)}. {evidence}",
        "Ask your IT support to check that TCP receive window auto-tuning is on. The network may carry more.",
    )


def _server(transfer: Transfer, signs: Signs) -> Finding | None:
    sends = transfer.direction == "download"
    confidence: Confidence = "likely"
    if (busy := transfer.server_busy or 0) >= _SATURATED:
        evidence = f"Its test program was working, or waiting for a processor, {percent(min(1, busy))} of the time."
    elif (stalled := transfer.server_stalled or 0) >= _MOSTLY:
        evidence = f"Its test program was kept from running for at least {percent(stalled)} of the time."
    elif (idle := signs.idle or 0) >= _MOSTLY and transfer.cap_bps is None:
        evidence, confidence = f"It had nothing ready to send for {percent(idle)} of the time.", "sure"
    elif (full := signs.buffer_limited or 0) >= _MOSTLY:
        evidence, confidence = f"Its send buffer held it back for {percent(full)} of the time.", "sure"
    elif full >= 0.05 and signs.is_steady and not signs.is_queued and (signs.loss or 0) < _NOTABLE_LOSS:
        # Linux counts only the time with nothing left to send, and a sender that paces itself seldom gets there.
        evidence = "Its send buffer kept filling, while the network showed no queue and no loss."
    elif not sends and (signs.window_used or 0) >= 0.75 and signs.rest_ms >= 2 and not signs.is_queued:
        evidence = f"Its receive window of {format_bytes(signs.window_bytes or 0)} was full."
    elif not signs.is_steady and (paused := max(stalled, 0 if transfer.cap_bps else idle)) >= _OFTEN:
        evidence, confidence = f"The speed varied, and it paused for {percent(paused)} of the time.", "possible"
    else:
        return None
    summary = "This server, not your connection"
    return Finding("sender" if sends else "receiver", confidence, summary, evidence, _NOT_YOURS)


def _client_pauses(transfer: Transfer, signs: Signs) -> Finding | None:
    """Loss stops a sender too, but leaves gaps, and does not make its program slower to answer than its kernel."""
    silent, answer_ms = signs.silent or 0, signs.answer_ms or 0
    is_slow = answer_ms >= max(50, signs.rest_ms + (signs.queue_ms or 0))
    has_no_gaps = signs.gappy is not None and signs.gappy <= 0.1
    if silent < 0.2 or not (is_slow or has_no_gaps) or transfer.samples[-1].bytes < _LEAST_BYTES:
        return None
    evidence = f"Nothing arrived for {percent(silent)} of the time, though this server had room."
    if is_slow:
        evidence += f" Your browser took {millis(answer_ms)} longer to answer than the network did."
    confidence: Confidence = "likely" if is_slow and has_no_gaps else "possible"
    return Finding("sender", confidence, "Your device kept pausing, as a busy one does", evidence, _CLOSE_TABS)


def _loss(transfer: Transfer, signs: Signs) -> Finding | None:
    if signs.is_queued and signs.is_steady:
        return None  # a full link drops what TCP sends beyond it
    confidence: Confidence
    if signs.loss is not None and signs.loss >= _NOTABLE_LOSS and transfer.tcp_info["TotalRetrans"] >= 10:
        # Mathis et al.: what a loss-based TCP reaches. CUBIC does somewhat better, and BBR far better.
        round_trip_s = max(signs.rest_ms + (signs.queue_ms or 0), 0.1) / 1000
        allowed_bps = transfer.tcp_info["SndMSS"] * 8 / round_trip_s * math.sqrt(1.5 / signs.loss)
        explains = allowed_bps / 4 <= signs.rate_bps <= allowed_bps * 3
        if not explains and signs.loss < 0.005:
            return None
        confidence = "likely" if explains or signs.loss >= 0.03 else "possible"
        evidence = f"{percent(signs.loss)} of the packets had to be sent again."
        if explains:
            evidence += " That is enough to hold TCP to about this speed."
    elif (signs.out_of_order or 0) >= 0.01 and (signs.gappy or 0) >= 0.25:
        confidence = "likely" if (signs.gappy or 0) >= 0.5 and not signs.is_queued else "possible"
        evidence = (
            f"{percent(signs.out_of_order or 0)} of the packets arrived behind a gap. A receiver cannot tell whether "
            "the missing ones were lost or only late."
        )
    else:
        return None
    if signs.is_queued:
        evidence += " Delay rose too, so the path may be crowded."
    advice = f"On Wi-Fi, move closer or use a cable. On a cable, try another one. If it stays the same, {_ASK}."
    return Finding("loss", confidence, "The network is losing packets", evidence, advice)


def _client_lags(transfer: Transfer, signs: Signs) -> Finding | None:
    """A busy sender's bursts build a short queue too. But a full network delays its kernel as much as its program."""
    answer_ms = signs.answer_ms or 0
    is_slow = answer_ms >= max(10, 2 * (signs.queue_ms or 0))
    if transfer.direction != "upload" or not is_slow or signs.is_steady or (signs.gappy or 0) > 0.1:
        return None
    evidence = f"The speed varied, and your browser took {millis(answer_ms)} longer to answer than the network did."
    return Finding("sender", "possible", "Your device seems to be busy", evidence, _CLOSE_TABS)


def _bottleneck(_: Transfer, signs: Signs) -> Finding | None:
    if not signs.is_queued:
        return None
    return Finding(
        "bottleneck",
        "likely" if signs.is_steady else "possible",
        f"The network was full at about {format_bps(signs.plateau_bps if signs.is_steady else signs.rate_bps)}",
        f"Data queued for {millis(signs.queue_ms or 0)} on the way, and the speed "
        + ("was steady, as under a set rate limit." if signs.is_steady else "varied, as on Wi-Fi or a shared link."),
        f"Pause other transfers, or use a cable instead of Wi-Fi. If you expected more, {_ASK}.",
    )


def _client_sender(transfer: Transfer, signs: Signs) -> Finding | None:
    """By elimination, since a receiver cannot see why a sender held back."""
    if transfer.direction != "upload" or signs.queue_ms is None or signs.gappy is None or signs.gappy > 0.1:
        return None
    evidence = "Hardly a packet went missing, no queue built up, and this server had room for more."
    if signs.rest_ms >= 5 and signs.is_steady:
        in_flight = format_bytes(signs.plateau_bps / 8 * signs.rest_ms / 1000)
        evidence += f" Your device kept about {in_flight} on the way at a time, which suggests a small send buffer."
    advice = "Close other tabs and programs and try again. If it stays the same, ask your IT support about the device."
    return Finding("sender", "possible", "Your device did not send any faster", evidence, advice)


def _unknown(signs: Signs) -> Finding:
    return Finding(
        "unknown",
        None,
        "This test cannot tell what set the limit",
        f"It reached {format_bps(signs.rate_bps)}, and nothing that the server measured says why it went no higher.",
        f"If that is fast enough, there is nothing to do. If not, try again, and {_ASK}.",
    )
