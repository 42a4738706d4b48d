"""The process that holds all of a host's OWAMP streams and its responder.

It is apart from the Celery worker so that nothing else delays a packet. Plans arrive on standard
input, one a line, and it ends when that closes. It answers with the ports that it listens on.
"""

import asyncio
import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from probes.addresses import canonical, free_port
from probes.agent.messages import Listening, Plan, Task
from probes.agent.spool import Spool
from probes.agent.streams import resolved, run_stream
from probes.errors import ProbeError
from probes.mesh.model import LatencySpec
from probes.owamp.sender import Pacer, allow_many_sockets
from probes.owamp.server import Server, ServerLimits
from probes.results import IpVersion, Result

log = logging.getLogger(__name__)

_REFRESH_S = 30


async def _resolve_all(addresses: set[tuple[str, IpVersion]]) -> set[str]:
    found = set()
    for address in addresses:
        with suppress(ProbeError):  # a name need not have both families
            found.add(canonical(await resolved(*address)))
    return found


class Streams:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._pacer = Pacer()
        self._peers: set[str] = set()
        # Only this host's peers get in, and what they ask for is in the plan.
        limits = ServerLimits(packets=50_000_000, bits_per_s=1e9)
        self._server = Server(self._pacer, lambda peer: peer in self._peers, limits)
        self._listeners: list[asyncio.Server] = []
        self._addresses: list[str] = []
        self._listening = Listening()
        self._running: dict[Task, asyncio.Task[None]] = {}
        self._results: list[Result] = []

    async def follow(self, plan: Plan) -> Listening:
        latency = {task: task.spec for task in plan.tasks if isinstance(task.spec, LatencySpec)}
        for task, running in list(self._running.items()):
            if running.done():
                log.error("the stream %s -> %s broke", task.source, task.dest, exc_info=running.exception())
            if running.done() or task not in latency:
                self._running.pop(task).cancel()
        for task, spec in latency.items():
            if task.leads and task.peer_port and task not in self._running:
                self._running[task] = asyncio.create_task(run_stream(task, spec, self._pacer, self._emit))
        self._peers = await _resolve_all({(task.peer, task.ip_version) for task in latency})
        await self._listen(plan)
        return self._listening

    async def _listen(self, plan: Plan) -> None:
        addresses = sorted(await _resolve_all(set(plan.addresses)))
        owamp_port, iperf3_port = self._listening.owamp_port, self._listening.iperf3_port
        still_good = {0, owamp_port} & set(plan.owamp_ports) and {0, iperf3_port} & set(plan.iperf3_ports)
        if self._listeners and addresses == self._addresses and still_good and not self._listening.problem:
            return
        while self._listeners:
            self._listeners.pop().close()
        self._addresses, self._listening = addresses, Listening()
        usable, problem = [], "" if addresses or not plan.addresses else "its own name does not resolve"
        for address in addresses:
            try:
                free_port([address])
                usable.append(address)
            except OSError:
                problem = f"{address} is not an address of the machine that it runs on"
        try:
            if usable:
                owamp_port = free_port(usable, plan.owamp_ports)
                iperf3_port = free_port(usable, plan.iperf3_ports)
                self._listeners = [await self._server.listen(address, owamp_port) for address in usable]
                self._listening = Listening(owamp_port, iperf3_port)
        except OSError as error:
            problem = f"it cannot listen on its owamp_port or iperf3_port: {error.strerror}"
        if problem:
            log.error("this agent has a problem: %s", problem)
            self._listening = msgspec.structs.replace(self._listening, problem=problem)

    def _emit(self, result: Result) -> None:
        self._results.append(result)

    async def save(self) -> None:
        results, self._results = self._results, []
        await asyncio.to_thread(self._spool.add, results)

    async def keep_saving(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            await self.save()


async def _main(spool: Spool) -> None:
    plans = asyncio.StreamReader(limit=2**28)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(plans), sys.stdin)
    streams, plan, reported = Streams(spool), Plan(), None
    saving = asyncio.create_task(streams.keep_saving())
    while True:
        # With no new plan, follow the old one again: names and interfaces may have changed.
        with suppress(TimeoutError):
            line = await asyncio.wait_for(plans.readline(), _REFRESH_S)
            if not line.endswith(b"\n"):
                break
            plan = msgspec.json.decode(line, type=Plan)
        if (listening := await streams.follow(plan)) != reported:
            print(msgspec.json.encode(reported := listening).decode(), flush=True)
    saving.cancel()
    await streams.save()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the agent too, which closes our input
    allow_many_sockets()
    asyncio.run(_main(Spool(Path(sys.argv[1]))))
