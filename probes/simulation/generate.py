"""Networks of any size, and faults to plant in them, from a seed."""

import math
import random

from probes.places import Place
from probes.simulation.faults import OF_HOSTS, Cause, Fault
from probes.simulation.network import Cable, Host, Network

_AT_THE_EDGE: tuple[Cause, ...] = ("firewall", "small-buffers")
_TRIES = 1000


def random_network(hosts: int, seed: int, *, asymmetry: float = 0, balanced: float = 0, silent: float = 0) -> Network:
    """A continental core that survives any one cut, with each host behind a border router of its own.

    `balanced` is the share of core cables that have two members, and `silent` of routers that answer no trace.
    """
    if hosts < 2:
        raise ValueError("a network needs two hosts or more")
    chance = random.Random(seed)
    core = {f"core{n}": Place(chance.uniform(37, 60), chance.uniform(-8, 28)) for n in range(max(4, hosts // 3))}
    names = list(core)
    joined = {(names[0], names[1])}
    for count, name in enumerate(names[2:], 2):
        nearest = sorted(names[:count], key=lambda other: core[name].km_to(core[other]))
        joined |= {(other, name) for other in nearest[:2]}
    cables = [
        Cable(one, other, core[one].km_to(core[other]), members=1 + (chance.random() < balanced))
        for one, other in sorted(joined)
    ]
    made = [Host(f"host{n}", f"border{n}", chance.choice([1e9, 10e9, 10e9, 100e9])) for n in range(hosts)]
    cables += [Cable(names[n % len(names)], x.router, chance.uniform(5, 150), 100e9) for n, x in enumerate(made)]
    quiet = [router for router in (*names, *(host.router for host in made)) if chance.random() < silent]
    return Network(made, cables, silent=quiet, asymmetry=asymmetry, seed=seed)


def random_fault(
    network: Network, cause: Cause, seed: int, start: float, end: float = math.inf, size: float | None = None
) -> Fault:
    """At a place where it shows: a host, the link into one, or a core link that some path crosses."""
    chance, hosts = random.Random(f"{cause} {seed}"), list(network.hosts.values())
    slowest = min(host.capacity_bps for host in hosts)
    if cause in ("cpu-limited", "window-limited", "rate-limited"):
        hosts = [host for host in hosts if host.capacity_bps > slowest] or hosts
    elif cause == "small-buffers":
        hosts = [host for host in hosts if host.capacity_bps == slowest]
    host = chance.choice(hosts)
    if cause in OF_HOSTS:
        return Fault(cause, host.name, start, end, size)
    if cause in _AT_THE_EDGE:
        return Fault(cause, (host.router, host.name), start, end, size)
    for _ in range(_TRIES):
        source, dest = chance.sample(hosts if hosts[1:] else list(network.hosts.values()), 2)
        if core := network.route(source.name, dest.name)[2:-2]:
            return Fault(cause, chance.choice(core).hop, start, end, size)
    raise ValueError("no path crosses a core link")
