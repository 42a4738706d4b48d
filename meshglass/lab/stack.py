"""`meshglass up`, with each agent inside its own host of the lab."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from meshglass.lab import network, routers
from meshglass.lab.network import HOSTS, Network, killed_flag, network_file, skew_file
from meshglass.stack.datadir import DataDir
from meshglass.stack.supervisor import Service
from meshglass.stack.up import CENTRE, GivenMesh, Stack
from probes.addresses import is_loopback, join_port
from probes.errors import MeshglassError
from probes.owamp.clock import SKEW_FILE_VARIABLE


class LabStack(Stack):
    def __init__(self, data: DataDir, listen: tuple[str, int | None], say: Callable[[str], None]) -> None:
        if listen[0] != "0.0.0.0" and (not is_loopback(listen[0]) or ":" in listen[0]):
            raise MeshglassError("the lab listens on an IPv4 loopback address, or on 0.0.0.0")
        super().__init__(data, listen, say)
        self._default_mesh = Path(__file__).with_name("lab.yaml")
        self._network: Network

    def run(self, mesh: GivenMesh | None) -> None:
        # Not in the data directory, whose path may be too long for a socket.
        with network.built() as self._network, tempfile.TemporaryDirectory(dir="/tmp") as self._sockets:
            super().run(mesh)

    def _before_agents(self) -> None:
        """Relay the centre to each host's own loopback. Unix sockets cross namespaces, and no fault touches them."""
        self._network.save(network_file(self.data))
        for name, url in (("web", self.url), ("redis", self.environment["MESHGLASS_REDIS_URL"])):
            address, port, socket = (
                urlsplit(url).hostname or "",
                urlsplit(url).port or 6379,
                f"{self._sockets}/{name}",
            )
            outside = ["socat", f"UNIX-LISTEN:{socket},fork,unlink-early", f"TCP:{join_port(address, port)},nodelay"]
            self.supervisor.start(Service(f"relay-{name}", outside, stage=CENTRE))
            inside = ["socat", f"TCP-LISTEN:{port},bind={address},fork,reuseaddr,nodelay", f"UNIX:{socket}"]
            for host in HOSTS:
                self.supervisor.start(
                    Service(f"relay-{name}-{host}", self._network.command(host, inside), stage=CENTRE)
                )
        for service in routers.services(self._network, Path(self._sockets), self.say):
            self.supervisor.start(service)
        for host in HOSTS:
            killed_flag(self.data, host).unlink(missing_ok=True)
        self.say(network.DIAGRAM)
        self.say("Break it from another terminal: meshglass lab loss r2 r3 5%")

    def _runs_here(self, host: dict[str, Any]) -> bool:
        return host["agent"] and host["name"] in HOSTS and not killed_flag(self.data, host["name"]).exists()

    def _stop_agents(self, services: list[str]) -> None:
        self.supervisor.stop(services, abruptly=True)

    def _agent_command(self, name: str) -> list[str]:
        own_clock = ["env", f"{SKEW_FILE_VARIABLE}={skew_file(name)}"]
        policy = self.environment.get("MESHGLASS_POLICY") or str(Path(__file__).with_name("policy.yaml"))
        return self._network.command(name, [*own_clock, *super()._agent_command(name), "--policy", policy])
