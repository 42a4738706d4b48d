"""Generated results for a full mesh. Nothing is probed: no host has an agent running."""

import random
from datetime import UTC, datetime

from probes.results import Delay, Result

TRACE_EVERY_MINUTES = 10

_LOSSY_SHARE = 0.02
_REGIONS = 8


def mesh_file(hosts: int, *, traces: bool = False) -> str:
    """A latency test with the two grids that it gets by default."""
    lines = ["name: Benchmark (generated data)", "hosts:"]
    lines += [f"  h{n}: {_address(n)}" for n in range(hosts)]
    lines += ["tests:", "  owamp: {kind: latency, mesh: all, every: 60s}"]
    lines += [f"  path: {{kind: trace, mesh: all, every: {TRACE_EVERY_MINUTES}m}}"] * traces
    lines += ["grids:"]
    lines += [f"  {metric}: {{test: owamp, metric: {metric}, stale_after: 1d}}" for metric in ("loss", "delay")]
    return "\n".join(lines)


def _address(host: int) -> str:
    return f"2001:db8::{host + 1:x}"


def _route(source: int, dest: int) -> list[list[str]]:
    """Up through a site's and a region's routers, across the core, and down again."""
    here, there = source % _REGIONS, dest % _REGIONS
    routers = [f"1:{source:x}::1", f"1:{source:x}::2", f"2:{here}::1", f"3:{here}::1", f"3:{there}::2"]
    routers += [f"2:{there}::2", f"1:{dest:x}::3", f"1:{dest:x}::4"]
    return [[f"2001:db8:{router}"] for router in routers] + [[_address(dest)]]


class Workload:
    def __init__(self, hosts: int, first_minute: float) -> None:
        self._random = random.Random(1)
        self._time, self._hosts = first_minute, range(hosts)
        self._paths_into = [
            [
                (f"h{source}", f"h{dest}", self._random.uniform(1, 120), self._random.random() < _LOSSY_SHARE)
                for source in self._hosts
                if source != dest
            ]
            for dest in self._hosts
        ]

    def next_minute(self) -> list[Result]:
        """A latency result for every path, grouped by the host that would report it."""
        self._time += 60
        return [result for host in self._hosts for result in self.latency(host, self._time)]

    def latency(self, host: int, time: float) -> list[Result]:
        """Of the streams that this host receives."""
        moment = datetime.fromtimestamp(time, UTC)
        return [self._result(moment, *path) for path in self._paths_into[host]]

    def traces(self, host: int, time: float) -> list[Result]:
        """Those of this host's that are due in that minute."""
        moment, turn = datetime.fromtimestamp(time, UTC), int(time // 60 + host) % TRACE_EVERY_MINUTES
        return [self._trace(moment, host, dest) for dest in self._hosts[turn::TRACE_EVERY_MINUTES] if dest != host]

    def _trace(self, moment: datetime, source: int, dest: int) -> Result:
        hops, step_ms = _route(source, dest), 1 + (source + dest) % 20 + self._random.random() / 50
        rtts_ms = [round(ttl * step_ms, 3) for ttl in range(1, len(hops) + 1)]
        return Result(
            test="path",
            source=f"h{source}",
            dest=f"h{dest}",
            time=moment,
            kind="trace",
            outcome="measured",
            ip_version=6,
            hops=hops,
            hop_rtt_ms=list(rtts_ms),
            reached=True,
            command=["traceroute", "-6", "-n", _address(dest)],
            output="\n".join(f"{ttl + 1:2}  {hop}  {rtts_ms[ttl]} ms" for ttl, (hop,) in enumerate(hops)),
        )

    def _result(self, moment: datetime, source: str, dest: str, base_ms: float, lossy: bool) -> Result:
        lost = self._random.randrange(6) if lossy else 0
        least, step = int(base_ms * 10_000), 500 + self._random.getrandbits(7)  # in units of 0.1 µs
        delay = Delay(*[ticks / 10_000 for ticks in range(least, least + 7 * step, step)])
        return Result(
            test="owamp",
            source=source,
            dest=dest,
            time=moment,
            kind="latency",
            outcome="measured",
            ip_version=6,
            sent=600,
            lost=lost,
            duplicates=0,
            reordered=0,
            delay_ms=delay,
            jitter_ms=3 * step / 10_000,
            histogram=list(enumerate((80, 400 - lost, 100, 17, 3), int(base_ms * 10))),
            hops=9,
            clock_trusted=True,
            clock_error_ms=0.25,
        )
