"""For each service of a host, the lines that test to it. People paste them into a shell, so every word is quoted."""

import shlex

from msgspec import Struct

from dashboard.directory.entries import Entry
from probes.addresses import join_port
from probes.mesh.model import Host, Mesh
from probes.mesh.services import Service


class Way(Struct, frozen=True):
    service: str
    measures: str
    commands: list[str]


_MEASURES = {
    "owamp": "One-way loss and delay",
    **dict.fromkeys(("twamp", "twamp-light", "ping"), "Round trips"),
    **dict.fromkeys(("iperf3", "iperf2", "nuttcp"), "Throughput"),
    "traceroute": "The route",
    "pscheduler": "Throughput, from a perfSONAR host",
    "selftest": "Throughput, in a browser",
}


def _lines(service: Service, address: str) -> list[list[str]]:
    target = join_port(address, service.port) if service.port else address
    port = ["-p", str(service.port)] if service.port else []
    if service.kind == "pscheduler":
        node = ["--dest-node", target] if service.port else []
        return [["pscheduler", "task", "throughput", "--dest", address, *node]]
    if service.kind == "selftest":
        return [["xdg-open", f"http://{target}/"]]
    native = {
        "owamp": ["owping", target],
        "twamp": ["twping", target],
        "iperf3": ["iperf3", "-c", address, *port],
        "iperf2": ["iperf", "-c", address, *port],
        "ping": ["ping", "-c", "10", address],
        "traceroute": ["traceroute", address],
    }
    return [["meshglass", "probe", service.kind, target], *([native[service.kind]] if service.kind in native else [])]


def open_ways(entry: Entry) -> list[Way]:
    """From any machine."""
    return [
        Way(service.kind, _MEASURES[service.kind], list(map(shlex.join, _lines(service, entry.address_of(service)))))
        for service in (*entry.services, Service("ping"), Service("traceroute"))
    ]


def agent_ways(host: Host, mesh: Mesh) -> list[Way]:
    """An agent answers only the mesh's other agents, so the centre runs these, from one that is not on its machine."""
    machines = mesh.machines()
    peers = [
        other.name
        for other in mesh.hosts.values()
        if other.agent and machines[other.name] != machines[host.name] and host.ip_versions & other.ip_versions
    ]
    if not host.agent or not peers:
        return []
    ends = ["--"] * any(name.startswith("-") for name in (peers[0], host.name)) + [peers[0], host.name]
    tools = ("owamp", "twamp", "iperf3")
    return [Way(tool, _MEASURES[tool], [shlex.join(["meshglass", "run", tool, *ends])]) for tool in tools]
