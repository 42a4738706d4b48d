"""What is worth knowing about a transfer besides its limit. Pure."""

from probes.selftest import tcpinfo
from probes.selftest.report import Finding, Transfer
from probes.selftest.signs import Signs, millis, percent

_ETHERNET_MTU = 1500
_HEADER_BYTES = {4: 40, 6: 60}
_TIMESTAMP_BYTES = 12
_BLOAT_MS = 60


def notes_on(transfer: Transfer, signs: Signs, limit: Finding) -> list[Finding]:
    loss = None if limit.cause == "loss" else _loss(signs)
    return [note for note in (_packet_size(transfer), _options(transfer), _bufferbloat(signs), loss) if note]


def _packet_size(transfer: Transfer) -> Finding | None:
    tcp, sends = transfer.tcp_info, transfer.direction == "download"
    usual_mtu = min(transfer.server_mtu or _ETHERNET_MTU, _ETHERNET_MTU)  # a client without jumbo frames is normal
    if "PMTU" not in tcp or not (sends or transfer.samples[-1].bytes > 100_000):  # a receiver learns it from the data
        return None
    if sends and tcp["PMTU"] < usual_mtu:
        evidence = f"The server's route to you takes packets of {tcp['PMTU']} bytes; {usual_mtu} is usual."
        advice = "This is normal in a VPN or tunnel, and costs little speed."
        return Finding("path-mtu", "sure", "A link on the way takes only smaller packets", evidence, advice)
    usual = min(usual_mtu, tcp["PMTU"]) - _HEADER_BYTES[transfer.ip_version]
    mss = tcp["SndMSS" if sends else "RcvMSS"] + _TIMESTAMP_BYTES * bool(tcp["Options"] & tcpinfo.TIMESTAMPS)
    if mss >= usual:
        return None
    return Finding(
        "mss",
        "likely" if sends else "possible",
        "A device on the way, such as a firewall or VPN, lowered the packet size",
        f"The TCP segment size (MSS) was {mss} bytes, where this server's network allows {usual}. A smaller MTU set on "
        "your own device looks the same.",
        "This costs little speed by itself. If you use no VPN, mention it to your network team.",
    )


def _options(transfer: Transfer) -> Finding | None:
    wanted = {"window scaling": tcpinfo.WINDOW_SCALING, "selective acknowledgements": tcpinfo.SACK}
    options = transfer.tcp_info.get("Options")
    if options is None or not (missing := [name for name, bit in wanted.items() if not options & bit]):
        return None
    return Finding(
        "tcp-options",
        "sure",
        "Features that fast transfers need are turned off",
        f"The connection had no {' and no '.join(missing)}. A firewall removed that, or one end has it turned off.",
        "Send the report's link to your network team.",
    )


def _bufferbloat(signs: Signs) -> Finding | None:
    if signs.queue_ms is None or signs.queue_ms < _BLOAT_MS:
        return None
    return Finding(
        "bufferbloat",
        "likely",
        "Delay grows a lot while the connection is busy (bufferbloat)",
        f"A round trip went from {millis(signs.rest_ms)} to {millis(signs.rest_ms + signs.queue_ms)}.",
        "Calls and games will lag during large transfers. On a router of your own, turn on smart queue management "
        "(SQM); otherwise tell your network team.",
    )


def _loss(signs: Signs) -> Finding | None:
    if signs.loss is None or signs.loss < 0.005:
        return None
    return Finding(
        "loss",
        "possible",
        "Packets were lost as well",
        f"{percent(signs.loss)} had to be sent again. Filling a link causes some of that; so does a faulty one.",
        "If transfers to distant places are slow, send the report's link to your network team.",
    )
