"""One OWAMP test each way, as owping does."""

import asyncio
from datetime import UTC, datetime

from msgspec.structs import replace

from probes.addresses import ip_version_of, resolve, source_address
from probes.errors import ProbeError
from probes.owamp import client, clock, wire
from probes.owamp.sender import Pacer
from probes.results import IpVersion, Result, failure

_LEAD_S = 1.5  # set-up takes four round trips


async def both_ways(
    host: str,
    port: int | None,
    ip_version: IpVersion | None,
    packets: int,
    mean_gap_s: float,
    *,
    dscp: int = 0,
    padding: int = 0,
) -> list[Result]:
    """To the host, then from it."""
    pacer, started = Pacer(), datetime.now(UTC)

    async def one_way(outgoing: bool) -> Result:
        here = None
        try:
            peer = resolve(host, ip_version)
            here, start = source_address(peer), clock.now() + clock.ticks(_LEAD_S)
            session = client.Session(
                peer, port or wire.DEFAULT_PORT, outgoing, start, mean_gap_s, packets, padding=padding, dscp=dscp
            )
            result = replace(await client.measure(session, pacer), ip_version=ip_version_of(peer))
        except ProbeError as error:
            result = failure("latency", error)
        source, dest = (here, host) if outgoing else (host, here)
        return replace(result, source=source, dest=dest, time=started)

    return list(await asyncio.gather(one_way(True), one_way(False)))
