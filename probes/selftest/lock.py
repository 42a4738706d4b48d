"""The host's lock between booked throughput runs and self-tests. A booked run always wins.

Each side raises a flag of its own and then looks for the other's. A flag is a name in Linux's abstract socket
namespace: it is seen by every process and user that shares the network stack, and it goes when its process dies.
"""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from probes.addresses import canonical, is_loopback

_CLAIMS = [f"booked-{number}" for number in range(64)]  # an agent holds at most 32 orders at once
_SELF_TEST = "self-test"


class HostLock:
    def __init__(self, local_address: str) -> None:
        # In a mesh, each loopback address stands for a host of its own.
        host = canonical(local_address) if is_loopback(local_address) else "host"
        self._prefix = f"\0meshglass/{host}/"

    def _raise(self, flag: str) -> socket.socket | None:
        with suppress(OSError), ExitStack() as cleanup:
            holder = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            holder.bind(self._prefix + flag)
            cleanup.pop_all()
            return holder
        return None

    def _any_raised(self, flags: list[str]) -> bool:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as asker:
            return any(asker.connect_ex(self._prefix + flag) == 0 for flag in flags)
        return False

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """For a booked run: ends a self-test under way and keeps new ones out. It never blocks or fails."""
        holder = next(filter(None, map(self._raise, _CLAIMS)), None)
        try:
            yield
        finally:
            if holder:
                holder.close()

    def is_claimed(self) -> bool:
        return self._any_raised(_CLAIMS)

    def wait_for_self_test(self, most_s: float) -> None:
        deadline = time.monotonic() + most_s
        while self._any_raised([_SELF_TEST]) and time.monotonic() < deadline:
            time.sleep(0.02)

    def take_for_self_test(self) -> socket.socket | None:
        """Close it to let go. The holder must watch `is_claimed`."""
        holder = self._raise(_SELF_TEST)
        if holder and self.is_claimed():
            holder.close()
            return None
        return holder
