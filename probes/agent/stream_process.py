"""The process that holds all of a host's OWAMP streams and its responder.

It is apart from the Celery worker so that nothing else delays a packet. Plans arrive on standard
input, one a line, and it ends when that closes. It answers with the ports that it listens on, and
with what the policy allows the hosts of the plan.
"""

import asyncio
import gc
import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import uvloop
from msgspec.structs import replace

from probes.addresses import literal
from probes.agent.centre_clock import CentreClock
from probes.agent.messages import Listening, Plan, Task
from probes.agent.responder import Responder
from probes.agent.spool import Spool
from probes.agent.streams import resolved, run_stream
from probes.agent.terms import terms_of
from probes.errors import ProbeError
from probes.mesh.model import LatencySpec
from probes.owamp.ports import allow_many_sockets, use_test_ports
from probes.owamp.sender import Pacer
from probes.policy import Policy
from probes.results import Result

log = logging.getLogger(__name__)

_REFRESH_S = 30
_START_GAP_S = 0.003
_RETRY_SAVING_S = 5


class Streams:
    def __init__(self, spool: Spool, policy: Policy, clock: CentreClock) -> None:
        self._spool, self._policy, self._clock = spool, policy, clock
        self._pacer = Pacer()
        self._responder = Responder(self._pacer, policy)
        self._running: dict[Task, asyncio.Task[None]] = {}
        self._results: list[Result] = []
        self._unsaved = asyncio.Event()
        self._starting = asyncio.Lock()

    async def follow(self, plan: Plan) -> Listening:
        latency = {task: task.spec for task in plan.tasks if isinstance(task.spec, LatencySpec)}
        for task, running in list(self._running.items()):
            if running.done():
                log.error("the stream %s -> %s broke", task.source, task.dest, exc_info=running.exception())
            if running.done() or task not in latency:
                self._running.pop(task).cancel()
        for task, spec in latency.items():
            if spec.tool == "owamp" and task not in self._running:
                self._running[task] = asyncio.create_task(self._stream(task, spec))
        listening, peers = await self._responder.follow(plan), await self._peers(plan)
        return replace(listening, terms=terms_of(self._policy, peers))

    async def _peers(self, plan: Plan) -> dict[str, set[str]]:
        if not self._policy.has_rules:
            return {}
        peers: dict[str, set[str]] = {peer: set() for peer in plan.targets - {own for own, _ in plan.addresses}}
        for peer, addresses in peers.items():
            if literal(peer):
                addresses.add(peer)
        # Of names, only those that the responder looks up too.
        for peer, ip_version in plan.callers:
            if peer in peers and not literal(peer):
                with suppress(ProbeError):
                    peers[peer].add(await resolved(peer, ip_version))
        return peers

    async def _stream(self, task: Task, spec: LatencySpec) -> None:
        # In turn: hundreds set up at once would miss their first packets.
        async with self._starting:
            await asyncio.sleep(_START_GAP_S)
        await run_stream(task, spec, self._pacer, self._policy, self._emit)

    def _emit(self, result: Result) -> None:
        self._results.append(self._clock.redate(result))
        self._unsaved.set()

    async def save(self) -> None:
        results, self._results = self._results, []
        await asyncio.to_thread(self._spool.add, results)

    async def keep_saving(self) -> None:
        while True:
            with suppress(TimeoutError):  # then try again what a full disk refused
                await asyncio.wait_for(self._unsaved.wait(), _RETRY_SAVING_S)
            await asyncio.sleep(0.3)  # sessions end in groups
            self._unsaved.clear()
            await self.save()


async def _main(spool_file: Path, policy: Policy) -> None:
    plans = asyncio.StreamReader(limit=2**28)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(plans), sys.stdin)
    streams, plan, reported = Streams(Spool(spool_file), policy, CentreClock(spool_file.parent)), Plan(), None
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
    gc.freeze()
    gc.set_threshold(50_000)  # by default, every few sessions set off a collection
    spool_file, first_port, end_port, policy_file = sys.argv[1:]
    use_test_ports(range(int(first_port), int(end_port)))
    uvloop.run(_main(Path(spool_file), Policy.load(policy_file) if policy_file else Policy()))
