"""Ways to break the lab's network. A link's fault acts one way: from its first node to its second."""

import json
import os
import signal
import sys
from contextlib import suppress

from meshglass.lab import cross_traffic
from meshglass.lab.network import HOSTS, LINKS, ROUTERS, Network, require_programs, skew_file
from probes.errors import MeshglassError
from probes.owamp.ports import TEST_PORTS

_EAST, _WEST = ("203.0.113.0/24", "2001:db8:b0::/44"), ("192.0.2.0/24", "2001:db8:a0::/44")
_DESTINATIONS = {"r1": _EAST, "r3": _WEST}
_NEXT_HOPS = {
    ("r1", "r2"): ("198.51.100.2", "2001:db8:12::2"),
    ("r1", "r4"): ("198.51.100.10", "2001:db8:14::2"),
    ("r3", "r2"): ("198.51.100.5", "2001:db8:23::1"),
    ("r3", "r4"): ("198.51.100.13", "2001:db8:43::1"),
}
_NEIGHBOUR_DISCOVERY = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"
_BUFFERS = ("net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem")
_PACKET_BITS = 12_000


def _bridge(one: str, other: str) -> str:
    for ends in ((one, other), (other, one)):
        if ends in LINKS:
            return f"br-{ends[0]}-{ends[1]}"
    links = ", ".join("-".join(link) for link in LINKS)
    raise MeshglassError(f"no link joins {one} and {other}. The links are {links}")


def _set_chain(network: Network, node: str, chain: str, hook: str, *rules: str, before: str = "") -> None:
    script = ["add table inet lab", before, f"add chain inet lab {chain} {{ type filter hook {hook} priority 0; }}"]
    script += [f"flush chain inet lab {chain}", *(f"add rule inet lab {chain} {rule}" for rule in rules)]
    network.run(node, "nft", "-f", "-", stdin="\n".join(script) + "\n")


def drop(network: Network, source: str, dest: str, percent: float, *, exact: bool, owamp_only: bool) -> None:
    """Dropped on arrival, as a bad optic would: to the sender, every packet left."""
    _bridge(source, dest)
    match = f'iifname "to-{source}"'
    if owamp_only:
        match += f" udp dport {TEST_PORTS[0]}-{TEST_PORTS[-1]}"
    if percent < 100 and exact and percent:
        match += f" numgen inc mod {round(100 / percent)} == 0"
    elif percent < 100:
        match += f" numgen random mod 100000000 < {round(percent * 1e6)}"
    rule, counter = f"{match} counter name from_{source} drop", f"add counter inet lab from_{source}"
    _set_chain(network, dest, f"from_{source}", "prerouting", _NEIGHBOUR_DISCOVERY, rule, before=counter)


def unplug(network: Network, host: str) -> None:
    router = next(node for link in LINKS if host in link for node in link if node != host)
    for source, dest in ((router, host), (host, router)):
        drop(network, source, dest, 100, exact=False, owamp_only=False)


def dropped(network: Network) -> dict[str, int]:
    """nftables' own count for each link, since the lab started. A repair does not reset it."""
    counts = {}
    for node in (*ROUTERS, *HOSTS):
        for item in json.loads(network.run(node, "nft", "--json", "list", "counters"))["nftables"]:
            if counter := item.get("counter"):
                counts[f"{counter['name'].removeprefix('from_')} -> {node}"] = counter["packets"]
    return counts


def _within(name: str, value: float, least: float, most: float, limits: str) -> None:
    if not least <= value <= most:
        raise MeshglassError(f"the {name} must be from {limits}")


def _shape(network: Network, source: str, dest: str, rate_bps: float, *bucket: str) -> None:
    _bridge(source, dest)
    shape = ["tbf", "rate", f"{rate_bps:.0f}bit", *bucket]
    network.run(source, "tc", "qdisc", "replace", "dev", f"to-{dest}", "root", *shape)


def limit(network: Network, source: str, dest: str, rate_bps: float) -> None:
    _shape(network, source, dest, rate_bps, "burst", "128k", "latency", "20ms")


def police(network: Network, source: str, dest: str, rate_bps: float) -> None:
    """A token bucket with room for one packet to wait. The kernel may lack tc's own policer."""
    _within("rate", rate_bps, 1e6, 10e9, "1Mbps to 10Gbps")
    _bridge(source, dest)
    mtu = json.loads(network.run(source, "ip", "--json", "link", "show", f"to-{dest}"))[0]["mtu"]
    _shape(network, source, dest, rate_bps, "burst", "48k", "limit", str(mtu + 500))


def firewall(network: Network, source: str, dest: str, rate_bps: float) -> None:
    """Each flow's large packets are inspected at this rate, from a short buffer. Slow flows never notice."""
    _within("rate", rate_bps, 1e6, 10e9, "1Mbps to 10Gbps")
    _bridge(source, dest)
    over = f"limit rate over {round(rate_bps / _PACKET_BITS)}/second burst 32 packets"
    flows = f"flows_{source}"
    rule = f'iifname "to-{source}" meta length > 500 meta l4proto {{ tcp, udp }}'
    rule += f" update @{flows} {{ th sport . th dport {over} }} drop"
    table = f"add set inet lab {flows} {{ type inet_service . inet_service; flags dynamic; timeout 10s; }}"
    _set_chain(network, dest, f"firewall_{source}", "prerouting", rule, before=table)


def congest(network: Network, source: str, dest: str, rate_bps: float, duration_s: float) -> None:
    """The cross traffic goes over this link only."""
    _within("rate", rate_bps, 1e6, 100e6, "1Mbps to 100Mbps")
    _within("time", duration_s, 1, 3600, "1s to 1h")
    _shape(network, source, dest, rate_bps, "burst", "16k", "latency", "20ms")
    _set_chain(network, dest, "discard", "input", f"udp dport {cross_traffic.PORT} drop")
    far = json.loads(network.run(dest, "ip", "-4", "--json", "address", "show", f"to-{source}"))[0]["addr_info"][0]
    sender = [sys.executable, "-P", "-m", cross_traffic.__name__, far["local"], str(rate_bps), str(duration_s)]
    detach = ["sh", "-c", 'setsid -f "$@" </dev/null >/dev/null 2>&1', "sh"]
    network.run(source, *detach, *sender, f"/run/cross-{source}-{dest}", ends_with_lab=True)


def set_window(network: Network, host: str, size_bytes: int) -> None:
    _within("size", size_bytes, 2**13, 2**30, "8KiB to 1GiB")
    network.run(host, "sysctl", "-qw", *(f"{key}=4096 {min(size_bytes, 2**17)} {size_bytes}" for key in _BUFFERS))


def skew_clock(network: Network, host: str, ahead_s: float) -> None:
    """From the host's next OWAMP session on."""
    _within("time", abs(ahead_s), 0, 60, "0s to 60s")
    network.run(host, "tee", skew_file(host), stdin=str(round(ahead_s * 1e9)))


def delay(network: Network, source: str, dest: str, delay_ms: float) -> None:
    """The kernel may lack netem, so the link is led through wirefilter between two taps."""
    bridge, name = _bridge(source, dest), f"{source}{dest}"
    require_programs("vde_switch", "wirefilter")
    if network.rootless:
        raise MeshglassError("delay needs tap devices, and so a lab started as root")
    if f"near-{name}" in (links := network.run("wire", "ip", "link")) or f"near-{dest}{source}" in links:
        raise MeshglassError("that link is already delayed; run `meshglass lab repair` first")
    script = f"""set -e
        for tap in near far; do ip tuntap add $tap-{name} mode tap; ip link set $tap-{name} up; done
        vde_switch --daemon --hub --tap near-{name} --sock /run/vde-{name} </dev/null >/dev/null 2>&1
        until [ -S /run/vde-{name}/ctl ]; do sleep 0.05; done
        setsid -f sh -c 'sleep infinity | wirefilter -v /run/vde-{name}:tap://far-{name} -d LR{delay_ms:f}' \
            </dev/null >/dev/null 2>&1
        sleep 0.3
        ip link add slow-{name} up type bridge mcast_snooping 0
        ip link set near-{name} master {bridge}
        ip link set far-{name} master slow-{name}
        ip link set {dest}-{source} master slow-{name}"""
    network.run("wire", "sh", "-c", script, ends_with_lab=True)


def set_mtu(network: Network, one: str, other: str, mtu: int) -> None:
    _bridge(one, other)
    for node, peer in ((one, other), (other, one)):
        network.run(node, "ip", "link", "set", f"to-{peer}", "mtu", str(mtu))
    _forget_path_mtus(network)


def black_hole(network: Network, one: str, other: str, mtu: int) -> None:
    """The link is narrow, and its ends do not say so. They still answer traces."""
    _bridge(one, other)
    rules = "icmp type destination-unreachable icmp code frag-needed drop", "icmpv6 type packet-too-big drop"
    for node in (one, other):
        _set_chain(network, node, "hole", "output", *rules)
    set_mtu(network, one, other, mtu)


def _forget_path_mtus(network: Network) -> None:
    for host in HOSTS:
        network.run(host, "sh", "-c", "ip route flush cache; ip -6 route flush cache")


def silence(network: Network, router: str) -> None:
    """It still forwards, but is a silent hop, and a black hole for packets that are too big."""
    rules = (
        "icmp type { time-exceeded, destination-unreachable } drop",
        "icmpv6 type { time-exceeded, packet-too-big, destination-unreachable } drop",
    )
    _set_chain(network, router, "silent", "output", *rules)


def reject(network: Network, router: str) -> None:
    _set_chain(network, router, "refuse", "forward", "reject with icmpx type host-unreachable")


def route(network: Network, router: str, vias: tuple[str, ...]) -> None:
    """With two routers to go by, flows are balanced over both."""
    # Policy 3 hashes exactly the 5-tuple; with policy 1 one flow can still change path.
    keys = [f"net.ipv{v}.fib_multipath_hash_{key}" for v in "46" for key in ("policy=3", "fields=0x37")]
    if len(vias) > 1:
        network.run(router, "sysctl", "-qw", *keys)
    for family, prefix in enumerate(_DESTINATIONS[router]):
        hops = [word for via in vias for word in ("nexthop", "via", _NEXT_HOPS[router, via][family])]
        network.run(router, "ip", "route", "replace", prefix, *hops)


def repair(network: Network) -> None:
    network.run("wire", "sh", "-c", f"rm -f /run/cross-* {skew_file('*')}")
    untouched = network.run("wire", "sysctl", *_BUFFERS).replace(" = ", "=").splitlines()
    for host in HOSTS:
        network.run(host, "sysctl", "-qw", *untouched)
    for node in (*ROUTERS, *HOSTS):
        network.run(node, "nft", "add table inet lab; flush table inet lab")
    for ends in LINKS:
        for node, peer in (ends, ends[::-1]):
            network.run(node, "sh", "-c", f"tc qdisc del dev to-{peer} root; ip link set to-{peer} mtu 1500")
    _forget_path_mtus(network)
    for router in _DESTINATIONS:
        route(network, router, ("r2",))

    rejoin = "".join(f"link set {a}-{b} master {_bridge(a, b)}\n" for ends in LINKS for a, b in (ends, ends[::-1]))
    added = [link["ifname"] for link in json.loads(network.run("wire", "ip", "--json", "link"))]
    remove = "".join(f"link del {name}\n" for name in added if name.startswith(("near-", "far-", "slow-")))
    network.run("wire", "ip", "-batch", "-", stdin=rejoin + remove)
    # Only `delay` starts processes in that namespace.
    for pid in network.run("r1", "ip", "netns", "pids", "wire").split():
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    network.run("wire", "sh", "-c", "rm -rf /run/vde-*")
