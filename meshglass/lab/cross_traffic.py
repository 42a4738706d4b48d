"""Other people's traffic over one link of the lab: `python -m meshglass.lab.cross_traffic ADDRESS BPS SECONDS FLAG`."""

import os
import random
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

PORT = 9
_PAYLOAD, _TICK_S, _SPELL_S = bytes(1200), 0.005, 0.2


def send(address: str, link_bps: float, duration_s: float, flag: Path) -> None:
    """A load that swings about the link's rate. It ends early when the flag is removed, or another sender takes it."""
    flag.write_text(mine := str(os.getpid()))
    end, owed = time.monotonic() + duration_s, 0.0
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp, suppress(FileNotFoundError):
        while (began := time.monotonic()) < end and flag.read_text() == mine:
            per_s, last = random.uniform(0.6, 1.8) * link_bps / 8 / len(_PAYLOAD), began
            while last < began + _SPELL_S:
                time.sleep(_TICK_S)
                now = time.monotonic()
                count, owed = divmod(owed + per_s * min(now - last, _SPELL_S), 1)
                last = now
                with suppress(OSError):  # the link's queue is full
                    for _ in range(int(count)):
                        udp.sendto(_PAYLOAD, socket.MSG_DONTWAIT, (address, PORT))


if __name__ == "__main__":
    send(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4]))
