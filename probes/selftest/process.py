"""The self-test's process. It is handed a listening socket, and ends when its standard input closes."""

import asyncio
import logging
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import uvloop

from probes.policy import Policy
from probes.selftest.gate import Gate
from probes.selftest.server import Server
from probes.selftest.service import Settings, tls_context
from probes.selftest.store import Store

_NICENESS = 5
_PRUNE_EVERY_S = 3600


async def _main(listener: socket.socket, settings: Settings) -> None:
    policy = Policy.load(settings.policy_file) if settings.policy_file else Policy()
    store, orphaned = Store(Path(settings.reports)), asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin.fileno(), orphaned.set)
    await Server(Gate(policy), store).listen(listener, tls_context(settings))
    while not orphaned.is_set():
        store.prune()
        with suppress(TimeoutError):
            await asyncio.wait_for(orphaned.wait(), _PRUNE_EVERY_S)
    os._exit(0)  # a test under way would otherwise hold up the stop


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("probes").setLevel(logging.INFO)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which closes our input
    os.nice(_NICENESS)
    uvloop.run(_main(socket.socket(fileno=int(sys.argv[1])), msgspec.json.decode(sys.argv[2], type=Settings)))
