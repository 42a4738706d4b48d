"""The centre's side of its agents: who is there, and what each should do."""

from collections.abc import Mapping
from datetime import datetime

from django.db.models import Max

from probes import broker
from probes.addresses import is_loopback
from probes.agent.messages import CheckIn, Plan, Task
from probes.catalog import Catalog, SeriesInfo
from probes.mesh import model
from probes.models import Host
from probes.owamp.wire import DEFAULT_PORT as OWAMP_PORT
from probes.results import IpVersion
from probes.tools.iperf3 import DEFAULT_PORT as IPERF3_PORT

_UNPRIVILEGED_OWAMP_PORT = 8861


def _mesh_version(catalog: Catalog) -> str:
    changed = Host.objects.aggregate(at=Max("contact_changed"))["at"]
    applied = catalog.revision[1].timestamp() if catalog.revision else 0
    return f"{applied:.6f}-{changed.timestamp() if changed else 0:.6f}"


def _plan_version(mesh_version: str, host: Host) -> str:
    return f"{mesh_version}-{broker.fingerprint(host)}"


def ready_hosts(catalog: Catalog, now: datetime) -> dict[str, Host]:
    """Agents that could start a throughput run now. An order for any other would rot in its queue."""
    version = _mesh_version(catalog)
    return {
        host.name: host
        for host in Host.objects.filter(takes_commands=True, iperf3_port__isnull=False)
        if host.plan_version == _plan_version(version, host) and not host.is_silent(now, catalog.mesh.check_in_s)
    }


def silent_hosts(catalog: Catalog, now: datetime) -> set[str]:
    with_agent = [name for name, host in catalog.mesh.hosts.items() if host.agent]
    hosts = Host.objects.filter(name__in=with_agent)
    return {host.name for host in hosts if host.is_silent(now, catalog.mesh.check_in_s)}


def check_in(host: Host, status: CheckIn, catalog: Catalog, centre_host: str, now: datetime) -> Plan | None:
    """Note that the agent is alive, and give it a plan if its own is out of date."""
    listening = status.listening
    contact = {
        "owamp_port": listening.owamp_port or host.owamp_port,
        "iperf3_port": listening.iperf3_port or host.iperf3_port,
        "clock_id": status.clock_id,
    }
    changed = any(getattr(host, field) != value for field, value in contact.items())
    Host.objects.filter(pk=host.pk).update(
        last_seen=now,
        agent_version=status.agent_version,
        plan_version=status.plan_version,
        takes_commands=status.takes_commands,
        problem=listening.problem,
        **contact,
    )
    if changed:
        # Strictly after every earlier change, even if requests commit out of order.
        latest = Host.objects.aggregate(at=Max("contact_changed"))["at"] or now
        Host.objects.filter(pk=host.pk).update(contact_changed=max(now, latest + now.resolution))
    version = _plan_version(_mesh_version(catalog), host)
    if version == status.plan_version:
        return None
    return _plan(host, version, catalog, centre_host)


def _plan(host: Host, version: str, catalog: Catalog, centre_host: str) -> Plan:
    configured = catalog.mesh.hosts.get(host.name)
    if configured is None or not configured.agent:
        return Plan(version=version, host=host.name)
    agents = {agent.name: agent for agent in Host.objects.all()}
    host = agents[host.name]
    tasks = (_task(info, host.name, catalog, agents) for info in catalog.by_host.get(host.name, ()) if info.active)
    families: list[tuple[str | None, IpVersion]] = [(configured.ipv4, 4), (configured.ipv6, 6)]
    return Plan(
        version=version,
        host=host.name,
        check_in_s=catalog.mesh.check_in_s,
        broker=broker.grant(host, centre_host),
        addresses=tuple((address, family) for address, family in families if address),
        owamp_ports=_ports(configured, configured.owamp_port, host.owamp_port, OWAMP_PORT, _UNPRIVILEGED_OWAMP_PORT),
        iperf3_ports=_ports(configured, configured.iperf3_port, host.iperf3_port, IPERF3_PORT),
        tasks=tuple(task for task in tasks if task),
    )


def _ports(host: model.Host, chosen: int | None, last_used: int | None, *usual: int) -> tuple[int, ...]:
    if chosen:
        return (chosen,)
    # Several meshes may share the loopback addresses, so there the usual ports are left alone.
    preferred = () if any(map(is_loopback, host.addresses)) else usual
    return (*preferred, *([last_used] if last_used else []), 0)


def _task(info: SeriesInfo, name: str, catalog: Catalog, agents: Mapping[str, Host]) -> Task | None:
    leads = catalog.runner(info) == name
    if not leads and info.kind in ("rtt", "trace"):
        return None
    mesh, outgoing = catalog.mesh, info.source == name
    peer = mesh.hosts[info.dest if outgoing else info.source]
    peer_agent = agents[peer.name]
    port = None
    if info.kind == "latency":
        port = peer_agent.owamp_port if peer.agent else peer.owamp_port or OWAMP_PORT
    elif info.kind == "throughput":
        port = peer_agent.iperf3_port if peer.agent else peer.iperf3_port or IPERF3_PORT
    same_kernel = peer.agent and peer_agent.clock_id != "" and peer_agent.clock_id == agents[name].clock_id
    return Task(
        test=info.test,
        source=info.source,
        dest=info.dest,
        ip_version=info.ip_version,
        every_s=mesh.tests[info.test].every_s,
        spec=mesh.tests[info.test].spec,
        local=mesh.hosts[name].address(info.ip_version),
        peer=peer.address(info.ip_version),
        peer_port=port,
        outgoing=outgoing,
        leads=leads,
        same_clock=info.kind == "latency" and (same_kernel or is_loopback(peer.address(info.ip_version))),
    )
