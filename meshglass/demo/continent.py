"""The demo's invented research network, and the mesh file that measures it."""

from typing import Any, NamedTuple

import yaml

from probes.simulation.network import Cable, Host, Network, Place


class Site(NamedTuple):
    code: str
    city: str
    region: str
    latitude: float
    longitude: float
    gbps: int


SITES = [
    Site("ams", "Amsterdam", "West", 52.37, 4.90, 100),
    Site("bru", "Brussels", "West", 50.85, 4.35, 10),
    Site("dub", "Dublin", "West", 53.35, -6.26, 10),
    Site("edi", "Edinburgh", "West", 55.95, -3.19, 10),
    Site("lon", "London", "West", 51.51, -0.13, 100),
    Site("par", "Paris", "West", 48.86, 2.35, 100),
    Site("cph", "Copenhagen", "North", 55.68, 12.57, 10),
    Site("hel", "Helsinki", "North", 60.17, 24.94, 10),
    Site("osl", "Oslo", "North", 59.91, 10.75, 10),
    Site("rix", "Riga", "North", 56.95, 24.11, 1),
    Site("sto", "Stockholm", "North", 59.33, 18.07, 100),
    Site("tll", "Tallinn", "North", 59.44, 24.75, 1),
    Site("ber", "Berlin", "Centre", 52.52, 13.40, 10),
    Site("fra", "Frankfurt", "Centre", 50.11, 8.68, 100),
    Site("gva", "Geneva", "Centre", 46.20, 6.14, 100),
    Site("ham", "Hamburg", "Centre", 53.55, 9.99, 10),
    Site("prg", "Prague", "Centre", 50.08, 14.44, 10),
    Site("vie", "Vienna", "Centre", 48.21, 16.37, 10),
    Site("buh", "Bucharest", "East", 44.43, 26.10, 10),
    Site("bud", "Budapest", "East", 47.50, 19.04, 10),
    Site("lju", "Ljubljana", "East", 46.06, 14.51, 1),
    Site("sof", "Sofia", "East", 42.70, 23.32, 1),
    Site("waw", "Warsaw", "East", 52.23, 21.01, 10),
    Site("zag", "Zagreb", "East", 45.81, 15.98, 10),
    Site("ath", "Athens", "South", 37.98, 23.73, 10),
    Site("bcn", "Barcelona", "South", 41.39, 2.17, 10),
    Site("lis", "Lisbon", "South", 38.72, -9.14, 10),
    Site("mad", "Madrid", "South", 40.42, -3.70, 10),
    Site("mil", "Milan", "South", 45.46, 9.19, 100),
    Site("rom", "Rome", "South", 41.90, 12.50, 10),
]
_BACKBONE = """dub-lon dub-edi edi-lon lon-ams lon-par ams-bru bru-par ams-ham ams-fra par-gva par-mad mad-lis lis-lon
    mad-bcn bcn-gva gva-fra gva-mil mil-rom rom-ath ath-sof sof-buh buh-bud bud-vie bud-zag zag-lju lju-mil vie-prg
    prg-fra prg-ber ber-ham ber-waw waw-rix rix-tll tll-hel hel-sto sto-osl osl-cph sto-cph cph-ham vie-mil"""
_BALANCED = ("ams-fra", "gva-mil")
_SILENT = ("border.edi", "core.bru")
_POLLED = ("border.ams", "core.ams", "core.par", "core.mad", "core.lis", "border.lis")
_TWO_HOSTS = ("ams", "gva", "lon", "zag")  # one for latency, and one for throughput
_IPV6 = ("ams", "lon", "par", "sto", "hel", "fra", "gva", "prg", "mad", "mil")
_NO_AGENT = "osl"
_BEACONS = ("ams", "gva", "lon", _NO_AGENT)
_COMMUNITIES = {
    "Physics": ("ams", "gva", "lon", "ham", "prg", "mil", "mad"),
    "Astronomy": ("ams", "edi", "sto", "mad", "rom", "waw"),
    "Climate": ("ham", "osl", "hel", "bcn", "ath"),
}


def bulk_host(code: str) -> str:
    return f"{code}-dtn" if code in _TWO_HOSTS else code


def network() -> Network:
    hosts = [Host(bulk_host(site.code), f"border.{site.code}", site.gbps * 1e9) for site in SITES]
    hosts += [Host(code, f"border.{code}", 1e9) for code in _TWO_HOSTS]
    places = {site.code: Place(site.latitude, site.longitude) for site in SITES}
    cables = [Cable(f"core.{code}", f"border.{code}", 12, 100e9) for code in places]
    for name in _BACKBONE.split():
        one, other = name.split("-")
        km = places[one].km_to(places[other])
        cables.append(Cable(f"core.{one}", f"core.{other}", km, members=1 + (name in _BALANCED)))
    return Network(hosts, cables, silent=_SILENT, asymmetry=0.15)


def _hosts() -> dict[str, Any]:
    built, hosts = network(), {}
    for site in SITES:
        for name in dict.fromkeys([site.code, bulk_host(site.code)]):
            host: dict[str, Any] = {"address": built.address(name, 4)}
            if site.code in _IPV6:
                host["address6"] = built.address(name, 6)
            host |= {"label": site.city + " DTN" * (name != site.code), "site": site.city, "region": site.region}
            host["location"] = [site.latitude, site.longitude]
            if communities := [word for word, codes in _COMMUNITIES.items() if site.code in codes]:
                host["communities"] = communities
            if site.code in _BEACONS and name == site.code:
                host["services"] = ["owamp", "twamp"] if name == _NO_AGENT else ["owamp:8861", "twamp:8862"]
            host["capacity"] = f"{built.hosts[name].capacity_bps / 1e9:g}Gbps"
            hosts[name] = host | ({"agent": False} if name == _NO_AGENT else {})
    return hosts


def _routers() -> dict[str, Any]:
    addresses = {link.dest: link.ipv4 for members in network().links.values() for link in members}
    return {
        name: {"address": addresses[name], "agent": "ams", "every": "5m", "window": "15m"}
        | ({"flows": {"inside": "10.0.0.0/8"}} if name.startswith("border.") else {})
        for name in _POLLED
    }


def mesh_text() -> str:
    everyone = [site.code for site in SITES]
    tracing = [code for code in everyone if code != _NO_AGENT]
    delay = {"metric": "delay", "warning": "baseline + 4ms", "critical": "baseline + 30ms", "confirm": 2}
    mesh = {
        "name": "Demo network",
        "simulated": True,
        "hosts": _hosts(),
        "tests": {
            "owamp": {"kind": "latency", "mesh": everyone, "every": "2m"},
            "owamp-v6": {"kind": "latency", "mesh": list(_IPV6), "every": "2m", "ip_version": 6},
            "bulk": {"kind": "throughput", "mesh": list(map(bulk_host, everyone)), "every": "6h", "dscp": "scavenger"},
            "path": {"kind": "trace", "from": list(tracing), "to": list(everyone), "every": "30m"},
            "pmtu": {"kind": "trace", "tool": "tracepath", "from": list(tracing), "to": list(everyone), "every": "2h"},
            "ping": {"kind": "rtt", "from": ["ams", "gva"], "to": list(everyone), "every": "5m"},
        },
        "grids": {
            "loss": {"title": "Packet loss", "test": "owamp", "metric": "loss"},
            "throughput": {"title": "Throughput", "test": "bulk", "warning": "70% of capacity"}
            | {"critical": "25% of capacity"},
            "delay": {"title": "One-way delay", "test": "owamp", **delay},
            "mtu": {"title": "Path MTU", "test": "pmtu", "metric": "mtu", "warning": 9000, "critical": 1280},
            "route": {"title": "Route", "test": "path", "metric": "route"},
            "loss-v6": {"title": "Packet loss, IPv6", "test": "owamp-v6", "metric": "loss"},
            "delay-v6": {"title": "One-way delay, IPv6", "test": "owamp-v6", **delay},
            "rtt": {"title": "Round-trip time", "test": "ping", "metric": "rtt"},
        },
        "dashboards": {
            "noc": {"title": "Operations", "grids": ["loss", "throughput"]},
            "paths": {"title": "Delay and routes", "grids": ["delay", "route", "mtu", "rtt"]},
            "ipv6": {"title": "IPv6", "grids": ["loss-v6", "delay-v6"]},
        },
        "routers": _routers(),
    }
    text = yaml.safe_dump(mesh, sort_keys=False, default_flow_style=None, width=200)
    return f"# The network of `meshglass demo`. It is invented, and every result is simulated.\n{text}"
