"""The centre's side of its agents: who is there, and what each should do."""

from collections.abc import Mapping
from datetime import datetime

from django.db import connection

from probes.addresses import is_loopback
from probes.agent.messages import CheckIn, Plan, Task
from probes.centre import broker
from probes.centre.catalog import Catalog
from probes.centre.inventory import note_facts
from probes.mesh import model
from probes.mesh.model import Mesh, Path, Spec
from probes.models import Host

# The usual one first, then one that needs no privilege.
_OWAMP_PORTS, _TWAMP_PORTS, _IPERF3_PORTS = (861, 8861), (862, 8862), (5201,)
_PORT_OF_KIND = {"latency": "owamp_port", "rtt": "twamp_port", "throughput": "iperf3_port"}


def _basis(catalog: Catalog, host: Host) -> str:
    """The part of a plan's version without which its agent cannot follow an order."""
    return f"{catalog.revision[1].timestamp() if catalog.revision else 0:.6f}-{broker.fingerprint(host)}-"


def _contact_changed() -> datetime | None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT max(contact_changed) FROM probes_host")
        changed: datetime | None = cursor.fetchall()[0][0]
    return changed


def _note(host: Host, **fields: str | int | datetime | None) -> None:
    """300 hosts check in 30 times a second, and the ORM would take longer to write this than the database to run it."""
    with connection.cursor() as cursor:
        changes = ", ".join(f"{name} = %s" for name in fields)
        cursor.execute(f"UPDATE probes_host SET {changes} WHERE id = %s", [*fields.values(), host.pk])


def plan_version(catalog: Catalog, host: Host) -> str:
    changed = _contact_changed()
    return f"{_basis(catalog, host)}{changed.timestamp() if changed else 0:.6f}"


def ready_hosts(catalog: Catalog, now: datetime) -> dict[str, Host]:
    """Agents that could start a run now. An order for any other would rot in its queue."""
    return {
        host.name: host
        for host in Host.objects.filter(takes_commands=True, iperf3_port__isnull=False).defer("facts")
        if host.plan_version.startswith(_basis(catalog, host)) and not host.is_silent(now, catalog.mesh.check_in_s)
    }


def silent_hosts(catalog: Catalog, now: datetime) -> set[str]:
    with_agent = [name for name, host in catalog.mesh.hosts.items() if host.agent]
    hosts = Host.objects.filter(name__in=with_agent)
    return {host.name for host in hosts if host.is_silent(now, catalog.mesh.check_in_s)}


def live_hosts(catalog: Catalog, now: datetime) -> set[str]:
    """Those whose agent has joined, and still checks in."""
    hosts = Host.objects.filter(last_seen__isnull=False).only("name", "last_seen")
    return {host.name for host in hosts if not host.is_silent(now, catalog.mesh.check_in_s)}


def check_in(host: Host, status: CheckIn, catalog: Catalog, centre_host: str, now: datetime) -> Plan | None:
    """Note that the agent is alive, and give it a plan if its own is out of date."""
    if (configured := catalog.mesh.hosts.get(host.name)) and configured.perfsonar:
        # Its token only sends results. An agent that it once had is told to stop, and vouches for nothing.
        version = plan_version(catalog, host)
        return None if version == status.plan_version else Plan(version=version, host=host.name)
    listening = status.listening
    contact = {
        "owamp_port": listening.owamp_port or host.owamp_port,
        "twamp_port": listening.twamp_port or host.twamp_port,
        "iperf3_port": listening.iperf3_port or host.iperf3_port,
        "clock_id": status.clock_id,
    }
    changed = any(getattr(host, field) != value for field, value in contact.items())
    _note(
        host,
        last_seen=now,
        agent_version=status.agent_version,
        plan_version=status.plan_version,
        takes_commands=status.takes_commands,
        problem=listening.problem,
        **contact,
    )
    if status.facts:
        note_facts(host, status.facts, now)
    if changed:
        # Strictly after every earlier change, even if requests commit out of order.
        latest = _contact_changed() or now
        _note(host, contact_changed=max(now, latest + now.resolution))
    version = plan_version(catalog, host)
    if version == status.plan_version:
        return None
    return _plan(host, version, catalog, centre_host)


def _plan(host: Host, version: str, catalog: Catalog, centre_host: str) -> Plan:
    configured = catalog.mesh.hosts.get(host.name)
    if configured is None or not configured.agent:
        return Plan(version=version, host=host.name)
    agents = {agent.name: agent for agent in Host.objects.all()}
    host = agents[host.name]
    mesh = catalog.mesh
    tasks = (
        task_for(host.name, info.test, test.spec, test.every_s, info.path, mesh, agents)
        for info in catalog.by_host.get(host.name, ())
        if info.active and (test := mesh.tests[info.test])
    )
    return Plan(
        version=version,
        host=host.name,
        check_in_s=catalog.mesh.check_in_s,
        broker=broker.grant(host, centre_host),
        addresses=configured.addresses_by_version,
        targets=frozenset(address for other in mesh.hosts.values() for address in other.addresses),
        callers=tuple(pair for other in mesh.hosts.values() if other.agent for pair in other.addresses_by_version),
        twamp_ports=_ports(configured, configured.twamp_port, host.twamp_port, *_TWAMP_PORTS),
        owamp_ports=_ports(configured, configured.owamp_port, host.owamp_port, *_OWAMP_PORTS),
        iperf3_ports=_ports(configured, configured.iperf3_port, host.iperf3_port, *_IPERF3_PORTS),
        tasks=tuple(task for task in tasks if task),
        routers=tuple(router for router in mesh.routers.values() if router.agent == host.name),
    )


def _ports(host: model.Host, chosen: int | None, last_used: int | None, *usual: int) -> tuple[int, ...]:
    if chosen:
        return (chosen,)
    # Several meshes may share the loopback addresses, so there the usual ports are left alone.
    preferred = () if any(map(is_loopback, host.addresses)) else usual
    return (*preferred, *([last_used] if last_used else []), 0)


def task_for(
    name: str, test: str, spec: Spec, every_s: float, path: Path, mesh: Mesh, agents: Mapping[str, Host]
) -> Task | None:
    """What the agent on `name` must do for this test on this path, if anything."""
    leads, outgoing = mesh.runner(spec.kind, path.source, path.dest) == name, path.source == name
    if not leads and spec.kind != "throughput":
        return None  # its responder is always there
    peer = mesh.hosts[path.dest if outgoing else path.source]
    peer_agent, address = agents[peer.name], peer.address(path.ip_version)
    port = None
    if spec.needs_peer:
        field = _PORT_OF_KIND[spec.kind]
        port = getattr(peer_agent if peer.agent else peer, field)
        if port is None and peer.agent and spec.kind != "throughput":
            return None  # it has not joined; a throughput run gets the port with its order
    same_kernel = peer.agent and peer_agent.clock_id != "" and peer_agent.clock_id == agents[name].clock_id
    return Task(
        test=test,
        source=path.source,
        dest=path.dest,
        ip_version=path.ip_version,
        every_s=every_s,
        spec=spec,
        local=mesh.hosts[name].address(path.ip_version),
        peer=address,
        peer_port=port,
        outgoing=outgoing,
        leads=leads,
        same_clock=spec.kind == "latency" and (same_kernel or is_loopback(address)),
    )
