"""Bytes that the lab's snmpd and softflowd report through Meshglass, beside what iperf3 sent.

python -m benchmarks.lab_routers
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.running import MESHGLASS, Running, running
from meshglass.cli.options import print_table
from meshglass.lab import faults
from meshglass.lab.network import Network, network_file

_PORT, _WAIT_S = 5333, 60
_VERSIONS = {"r1": "NetFlow v9", "r2": "IPFIX", "r3": "NetFlow v5"}


class Counted(NamedTuple):
    by: str
    sent: int
    counted: int

    @property
    def share(self) -> float:
        return self.counted / self.sent


def _send(network: Network, host: str, address: str, size: str, protocol: str) -> int:
    server = network.command(host, ["iperf3", "--server", "--one-off", "--forceflush", "--port", str(_PORT)])
    with subprocess.Popen(server, stdout=subprocess.PIPE) as listening:
        try:
            assert listening.stdout and listening.stdout.readline()
            client = [
                "iperf3",
                "--json",
                "--client",
                address,
                "--port",
                str(_PORT),
                "--bytes",
                size,
                "--bitrate",
                "80M",
            ]
            client += ["--udp"] * (protocol == "UDP")
            return int(json.loads(network.run("h1", *client))["end"]["sum_sent"]["bytes"])
        finally:
            listening.kill()


def _settled(read: Callable[[], int], sent: int) -> int:
    """What is read once most has come, and no more does for a poll and an export."""
    deadline, last, since = time.monotonic() + _WAIT_S, -1, 0.0
    while time.monotonic() < deadline and (last < 0.9 * sent or time.monotonic() - since < 12):
        if (now := read()) > last + sent / 1000:
            last, since = now, time.monotonic()
        time.sleep(0.5)
    return read()


def measure(lab: Running, size: str, protocol: str) -> list[Counted]:
    """The counters are those of the link r1-r4, which no scheduled test crosses. The flows are told by their port."""
    network, call = Network.load(network_file(lab.data)), lab.centre.call
    faults.repair(network)
    deadline = time.monotonic() + _WAIT_S
    while {x["state"] for x in call("GET", "interfaces")["interfaces"]} & {"pending", "stale", "failed"}:
        assert time.monotonic() < deadline, "the routers are not being polled"
        time.sleep(0.5)
    numbers = {(x["router"], x["name"]): x["id"] for x in call("GET", "interfaces")["interfaces"]}

    def polled(router: str, name: str, way: str) -> int:
        return sum(point[f"{way}_bytes"] for point in call("GET", f"interfaces/{numbers[router, name]}")["points"])

    def exported(router: str) -> int:
        rows = call("GET", f"flows/{router}?limit=100")["tables"]["applications"]
        return sum(row["bytes"] for row in rows if row["key"] == f"{protocol} {_PORT}")

    readers: dict[str, Callable[[], int]] = {
        "SNMP, r1 to-r4 out": lambda: polled("r1", "to-r4", "out"),
        "SNMP, r4 to-r1 in": lambda: polled("r4", "to-r1", "in"),
    }
    flows = {f"{version}, {name}": name for name, version in _VERSIONS.items()}
    readers |= {by: lambda name=name: exported(name) for by, name in flows.items()}
    before = {by: read() for by, read in readers.items()}
    to_r4, to_h3 = (_send(network, *far, size, protocol) for far in (("r4", "198.51.100.10"), ("h3", "203.0.113.2")))
    sent = {by: to_h3 if by in flows else to_r4 for by in readers}
    _settled(lambda: sum(read() - before[by] for by, read in readers.items()), sum(sent.values()))
    return [Counted(by, sent[by], read() - before[by]) for by, read in readers.items()]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, running(Path(folder, "lab"), command=[MESHGLASS, "lab", "up"]) as lab:
        time.sleep(25)  # two polls
        found = [(protocol, one) for protocol in ("TCP", "UDP") for one in measure(lab, "100M", protocol)]
    rows = [[x.by, protocol, f"{x.sent:,}", f"{x.counted:,}", f"{x.share - 1:+.1%}"] for protocol, x in found]
    print_table([["Counted by", "Protocol", "iperf3 sent", "Bytes counted", "Difference"], *rows])


if __name__ == "__main__":
    main()
