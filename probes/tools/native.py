"""One run of Meshglass's own OWAMP or TWAMP client, for a caller that has no event loop."""

import asyncio
from collections.abc import Awaitable, Callable

from probes.mesh.model import LatencySpec, RttSpec
from probes.owamp import client, clock, wire
from probes.owamp.sender import Pacer
from probes.results import Result
from probes.tools.runner import overdue

_LEAD_S = 1.5  # set-up takes four round trips


def one_way(
    spec: LatencySpec,
    peer: str,
    port: int | None,
    packets: int,
    gap_s: float,
    deadline_s: float,
    *,
    bind: str | None,
    reverse: bool,
) -> Result:
    async def measure() -> Result:
        session = client.Session(
            peer=peer,
            port=port or wire.DEFAULT_PORT,
            outgoing=not reverse,
            start=clock.now() + clock.ticks(_LEAD_S),
            mean_gap_s=gap_s,
            packets=packets,
            padding=spec.padding_bytes,
            dscp=spec.dscp,
            local=bind,
        )
        return await client.measure(session, Pacer())

    return _run(measure, spec.tool, deadline_s)


def two_way(spec: RttSpec, peer: str, port: int | None, deadline_s: float, *, bind: str | None) -> Result:
    from probes.twamp import client as twamp

    async def measure() -> Result:
        return await twamp.measure(
            peer,
            port,
            light=spec.tool == "twamp-light",
            count=spec.count,
            interval_s=spec.interval_s,
            padding=spec.padding_bytes,
            dscp=spec.dscp,
            local=bind,
        )

    return _run(measure, spec.tool, deadline_s)


def _run(measure: Callable[[], Awaitable[Result]], tool: str, deadline_s: float) -> Result:
    async def bounded() -> Result:
        async with asyncio.timeout(deadline_s):
            return await measure()

    try:
        return asyncio.run(bounded())
    except TimeoutError as error:
        raise overdue(tool, deadline_s) from error
