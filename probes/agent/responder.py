"""The agent's OWAMP and TWAMP servers, on its mesh addresses and for the mesh's other agents alone."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from msgspec.structs import replace

from probes.addresses import canonical, free_port
from probes.agent.messages import Listening, Plan
from probes.agent.streams import resolved
from probes.errors import ProbeError
from probes.owamp.admission import ServerLimits
from probes.owamp.sender import Pacer
from probes.owamp.server import Server
from probes.policy import Policy
from probes.results import IpVersion
from probes.twamp.server import TwampServer

log = logging.getLogger(__name__)

# Wide, because only the mesh's agents get in, and what they ask for is in the plan.
_LIMITS = ServerLimits(packets=50_000_000, bits_per_s=1e9)


async def _resolve_all(addresses: Iterable[tuple[str, IpVersion]]) -> set[str]:
    found = set()
    for address in addresses:
        with suppress(ProbeError):  # a name need not have both families
            found.add(canonical(await resolved(*address)))
    return found


class Responder:
    def __init__(self, pacer: Pacer, policy: Policy) -> None:
        self._callers: set[str] = set()
        self._owamp = Server(pacer, lambda peer: peer in self._callers, _LIMITS, policy)
        self._twamp = TwampServer(lambda peer: peer in self._callers, policy, _LIMITS)
        self._listeners = ExitStack()
        self._addresses: list[str] = []
        self._listening = Listening()

    async def follow(self, plan: Plan) -> Listening:
        self._callers = await _resolve_all(plan.callers)
        addresses, now = sorted(await _resolve_all(plan.addresses)), self._listening
        wishes = (
            (now.owamp_port, plan.owamp_ports),
            (now.twamp_port, plan.twamp_ports),
            (now.iperf3_port, plan.iperf3_ports),
        )
        if addresses != self._addresses or now.problem or not all(port and {0, port} & set(ok) for port, ok in wishes):
            self._listeners.close()
            self._addresses, self._listening = addresses, await self._listen(addresses, plan)
            if self._listening.problem:
                log.error("this agent has a problem: %s", self._listening.problem)
        return self._listening

    async def _listen(self, addresses: list[str], plan: Plan) -> Listening:
        usable, listening = [], Listening()
        problem = "its own name does not resolve" if plan.addresses and not addresses else ""
        for address in addresses:
            try:
                free_port([address])
                usable.append(address)
            except OSError:
                problem = f"{address} is not an address of the machine that it runs on"
        if not usable:
            return Listening(problem=problem)
        try:
            port = free_port(usable, plan.owamp_ports)
            for address in usable:
                self._listeners.callback((await self._owamp.listen(address, port)).close)
            listening = replace(listening, owamp_port=port, iperf3_port=free_port(usable, plan.iperf3_ports))
            port = free_port(usable, plan.twamp_ports)
            for address in usable:
                self._listeners.callback((await self._twamp.listen(address, port)).close)
                self._listeners.callback((await self._twamp.listen_light(address, port)).close)
            listening = replace(listening, twamp_port=port)
        except OSError as error:
            problem = f"it cannot listen on its owamp_port, twamp_port or iperf3_port: {error.strerror}"
        return replace(listening, problem=problem)
