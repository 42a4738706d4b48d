"""What goes on around a throughput test that is run `closely`, or with `ecn`."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from probes.mesh.model import ThroughputSpec
from probes.results import MAX_ERROR_LENGTH, IpVersion, Result
from probes.tools import ecn, effects, iperf3
from probes.tools.bystander import Bystander
from probes.tools.sockets import SocketLog

_SET_UP_S = 1.5

# Runs the tool by a deadline, showing its process id to the watcher. Gives the result and the whole output.
Transfer = Callable[[float, Callable[[int], None]], tuple[Result, str]]


def scrutinised(
    spec: ThroughputSpec,
    transfer: Transfer,
    deadline_s: float,
    *,
    peer: str,
    bind: str | None,
    ip_version: IpVersion | None,
    sending: bool,
    may_ping: bool,
    may_switch_ecn: bool,
) -> Result:
    end, warnings = time.monotonic() + deadline_s, []
    bystander = Bystander(peer, bind) if spec.closely and may_ping else None
    if spec.closely and not may_ping:
        warnings.append("no delay at rest or under load: this host's policy does not allow ping")
    elif bystander and deadline_s < spec.rest_s + spec.sending_s + _SET_UP_S:
        warnings.append("no delay at rest: the run began too late in its slot")
    elif bystander:
        bystander.rest()

    measured = False
    try:
        with ecn.asking(spec.ecn if spec.protocol == "tcp" else None, permitted=may_switch_ecn) as put_back:
            log = SocketLog(spec)

            def watch(pid: int) -> None:
                log.sample(pid)
                if log.opened_after is not None:
                    put_back()
                    if bystander:
                        bystander.join_in(spec, log.opened_after)

            result, output = transfer(end - time.monotonic(), watch)
        measured = result.outcome == "measured"
    finally:
        if bystander:
            bystander.finish(end - time.monotonic() if measured else 0)
    if not measured:
        return result

    streams, own_bytes, peer_bytes = iperf3.settings_in(output, sending) if spec.tool == "iperf3" else (None,) * 3
    evidence = effects.Evidence(result, sending, log.sockets, streams, own_bytes, peer_bytes)
    if bystander:
        result = replace(result, at_rest=bystander.at_rest, under_load=bystander.under_load)
        warnings += bystander.warnings
    warning = "; ".join(filter(None, [result.warning, *warnings]))[:MAX_ERROR_LENGTH]
    return replace(result, effects=effects.check(spec, ip_version, evidence), warning=warning or None)
