"""Generated results, posted as agents post them: each host its own, with its own token and connection."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import msgspec

from benchmarks.connection import Http
from benchmarks.running import Running
from benchmarks.workload import Workload
from probes.agent.messages import CheckIn, CheckInReply, Plan
from probes.results import MAX_BATCH, Result

Batch = tuple[bytes, int]  # a body, and how many results it holds

_AT_ONCE = 4  # uploads, when the centre is given all that it can take
_MOST_WAITING = 32
_CHECK_IN_S = int(Plan().check_in_s)
_TURNS = 60 // _CHECK_IN_S


def _batch(results: Sequence[Result]) -> Batch:
    return msgspec.json.encode(results), len(results)


def _together(jobs: Iterable[Callable[[], object]]) -> None:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for job in [pool.submit(job) for job in jobs]:
            job.result()


class Agents:
    def __init__(self, stack: Running, hosts: int, workload: Workload) -> None:
        self._workload, self._hosts, centre = workload, range(hosts), stack.centre
        self._links = [Http(stack.url, centre.call("POST", f"hosts/h{host}/token")["token"]) for host in self._hosts]
        self._plans = [""] * hosts

    def _minute(self, host: int, at: float) -> list[Result]:
        return self._workload.latency(host, at) + self._workload.traces(host, at)

    def empty_spools(self, minutes: Sequence[float]) -> None:
        """Each host sends all those minutes at once."""

        def upload(host: int) -> None:
            results = [result for at in minutes for result in self._minute(host, at)]
            for first in range(0, len(results), MAX_BATCH):
                self._links[host].post(*_batch(results[first : first + MAX_BATCH]))

        _together(partial(upload, host) for host in self._hosts)

    def prepare(self, minutes: Sequence[float]) -> list[list[Batch]]:
        return [[_batch(self._minute(host, at)) for host in self._hosts] for at in minutes]

    def flood(self, minutes: list[list[Batch]]) -> None:
        """A request for each host and minute, as fast as they are answered."""
        for batches in minutes:
            _together(partial(link.post, *batch) for link, batch in zip(self._links, batches, strict=True))

    def join(self) -> None:
        _together(partial(self._check_in, host) for host in self._hosts)

    def _check_in(self, host: int) -> None:
        status = msgspec.json.encode(CheckIn(plan_version=self._plans[host]))
        reply = msgspec.json.decode(self._links[host].send("/api/v1/agent/check-in", status), type=CheckInReply)
        if reply.plan:
            self._plans[host] = reply.plan.version

    def prepare_steady(self, seconds: int) -> list[Batch]:
        """What each host has to send at each of its check-ins, in the order of their turns."""
        now = time.time()
        minutes = [[self._minute(host, now + late) for host in self._hosts] for late in range(0, seconds, 60)]
        turns = (divmod(turn, _TURNS) for turn in range(seconds // _CHECK_IN_S))
        return [_batch(results[part::_TURNS]) for minute, part in turns for results in minutes[minute]]

    def keep_time(self, batches: list[Batch]) -> float:
        """Each host checks in and uploads at its usual interval. Returns the longest that one took, from its turn."""

        def call(host: int, batch: Batch, due: float) -> float:
            self._check_in(host)
            self._links[host].post(*batch)
            return time.monotonic() - due

        hosts, start = len(self._hosts), time.monotonic()
        calls: list[Future[float]] = []
        with ThreadPoolExecutor(_MOST_WAITING) as pool:
            for turn, batch in enumerate(batches):
                due = start + turn * _CHECK_IN_S / hosts
                time.sleep(max(0, due - time.monotonic()))
                if turn >= hosts:
                    calls[turn - hosts].result()  # an agent has one connection
                calls.append(pool.submit(call, turn % hosts, batch, due))
        return max(one.result() for one in calls)
