"""The agent's process for routers, so that a flood of flows disturbs no measurement. Plans come on standard input."""

import logging
import os
import queue
import signal
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from probes.addresses import resolve
from probes.agent.centre_clock import CentreClock
from probes.agent.messages import Plan
from probes.agent.spool import readings_spool
from probes.errors import ProbeError
from probes.policy import Policy
from probes.routers.collector import Collector
from probes.routers.poller import Poller

_TICK_S = 0.2


def _read_plans(plans: "queue.SimpleQueue[Plan | None]") -> None:
    for line in sys.stdin.buffer:
        with suppress(msgspec.DecodeError):  # cut short by the agent's end
            plans.put(msgspec.json.decode(line, type=Plan))
    plans.put(None)


def _own_addresses(plan: Plan) -> list[str]:
    found = set()
    for address in plan.addresses:
        with suppress(ProbeError):  # a name need not have both families
            found.add(resolve(*address))
    return sorted(found)


def _main(data: Path, policy: Policy) -> None:
    spool, clock = readings_spool(data), CentreClock(data)

    def now() -> datetime:
        return datetime.now(UTC) + timedelta(seconds=clock.offset_s())

    poller = Poller(policy.snmp, now, lambda poll: spool.add([poll]))
    collector = Collector(now, lambda period: spool.add([period]))
    plans: queue.SimpleQueue[Plan | None] = queue.SimpleQueue()
    threading.Thread(target=_read_plans, args=[plans], daemon=True).start()
    while True:
        with suppress(queue.Empty):
            if (plan := plans.get_nowait()) is None:
                break
            poller.follow(plan.routers)
            collector.follow(plan.routers, _own_addresses(plan))
        poller.tick()
        collector.work(_TICK_S)
    collector.close()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the agent too, which closes our input
    os.nice(5)
    folder, policy_file = sys.argv[1:]
    _main(Path(folder), Policy.load(policy_file) if policy_file else Policy())
    os._exit(0)  # without waiting for a poll of a router that does not answer
