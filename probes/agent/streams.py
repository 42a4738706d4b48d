"""Continuous OWAMP streams: back-to-back sessions, one for each result."""

import asyncio
import math
import time
import zlib
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec.structs import replace

from probes.addresses import ip_version_of, resolve
from probes.agent.centre_clock import booted, has_stepped
from probes.agent.messages import Task
from probes.agent.tasks import admitted
from probes.errors import ProbeError
from probes.mesh.model import LatencySpec
from probes.owamp import client, clock, wire
from probes.owamp.control import OUTAGE_TIMEOUT_S
from probes.owamp.sender import Pacer
from probes.policy import Policy
from probes.results import IpVersion, Result, failure

_SHORTEST_SESSION_S = 2
_ORDERING_WAIT_S = 10
_PHASES = 15
_SETUP_S = 4  # room for TCP to retransmit on a lossy path before the first packet is due


async def resolved(address: str, ip_version: IpVersion) -> str:
    if ip_version_of(address):
        return address
    return await asyncio.to_thread(resolve, address, ip_version)


def interval_end(task: Task, after: float) -> float:
    """A host's sessions turn over in groups: all at once would hold up packets, and one by one costs more."""
    phase = zlib.crc32(f"{task.test}/{task.source}/{task.dest}".encode()) % _PHASES * task.every_s // _PHASES
    return phase + math.ceil((after + _SHORTEST_SESSION_S - phase) / task.every_s) * task.every_s


def _ticks(unix_s: float) -> int:
    return clock.from_unix_ns(round(unix_s * 1000) * 10**6)


def _moment(unix_s: float) -> datetime:
    return datetime.fromtimestamp(round(unix_s, 3), UTC)


async def run_stream(
    task: Task, spec: LatencySpec, pacer: Pacer, policy: Policy, emit: Callable[[Result], None]
) -> None:
    async def run_interval(start: float, end: float, earlier: list[asyncio.Task[None]]) -> None:
        was_booted = booted()
        try:
            allowed = admitted(task, policy, await resolved(task.peer, task.ip_version))
            results = await _measure_interval(allowed, spec, pacer, start, end)
        except ProbeError as error:
            await asyncio.sleep(min(task.every_s + _SETUP_S, end - time.time()))
            results = [failure("latency", error, time=_moment(end))]
        if earlier and results[-1].outcome == "measured":
            # After a cut, the session that saw it may still be waiting on TCP. Out of order, it would go unjudged.
            await asyncio.wait(earlier, timeout=max(task.every_s, _ORDERING_WAIT_S))
        for result in () if has_stepped(was_booted) else results:
            emit(task.label(result))

    async with asyncio.TaskGroup() as sessions:
        start = 0.0
        unfinished: list[asyncio.Task[None]] = []
        while True:
            if abs(start - time.time()) > 2 * _SETUP_S:  # at first, and after a stall or a clock step
                start = time.time() + 0.5
            end = interval_end(task, start)
            unfinished = [session for session in unfinished if not session.done()]
            unfinished.append(sessions.create_task(run_interval(start, end, unfinished.copy())))
            was_booted = booted()
            await asyncio.sleep(end - _SETUP_S - time.time())
            start = end
            if has_stepped(was_booted):  # after a step back they would wait until their end came round again
                for session in unfinished:
                    session.cancel()
                start = 0


async def _measure_interval(task: Task, spec: LatencySpec, pacer: Pacer, start: float, end: float) -> list[Result]:
    """If a session breaks, measure what is left of the interval, and report the failure beside it."""
    retry_s, first_start = max(1, task.every_s / 10), start
    failures: list[Result] = []
    while True:
        try:
            session = client.Session(
                peer=task.peer,
                local=await resolved(task.local, task.ip_version),
                port=task.peer_port or wire.DEFAULT_PORT,
                dscp=spec.dscp,
                outgoing=task.outgoing,
                start=_ticks(start),
                end=_ticks(end),
                mean_gap_s=1 / spec.packets_per_s,
                padding=spec.padding_bytes,
                patience_s=OUTAGE_TIMEOUT_S,
            )
            return [*failures, replace(await client.measure(session, pacer), time=_moment(end))]
        except ProbeError as error:
            start = max(start, time.time() + retry_s + 0.5)
            if start + _SHORTEST_SESSION_S > end:
                await asyncio.sleep(min(task.every_s, end - time.time()))  # never report the future
                return [failure("latency", error, time=_moment(end))]
            # One retry is routine: the peer may get a new plan a moment after we do.
            if start - first_start > retry_s + 1:
                failures = [failure("latency", error, time=_moment(start))]
            await asyncio.sleep(retry_s)
