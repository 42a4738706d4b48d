"""The mesh file's `routers:`."""

from collections import Counter
from typing import Any

from probes.addresses import literal
from probes.mesh.document import Value
from probes.mesh.hostreader import named_entries, read_capacity
from probes.mesh.model import Host
from probes.mesh.ranges import read_ranges
from probes.mesh.routers import MEASURES, Export, InterfaceRule, Router, Threshold
from probes.mesh.specreader import read_seconds
from probes.units import parse_percent

MAX_ROUTERS, MAX_PER_AGENT, MAX_EXPORTERS_PER_AGENT = 500, 100, 32
_MAX_RULES, _MAX_RANGES, _MAX_SOURCES = 200, 200, 8
_KEYS = ["address", "agent", "snmp", "snmp_port", "every", "window", "interfaces", "flows", *MEASURES]
_SECRETS = ("community", "password", "auth_password", "privacy_password", "user")


def read_routers(section: Value, hosts: dict[str, Host]) -> dict[str, Router]:
    routers: dict[str, Router] = {}
    counts: Counter[tuple[str, bool]] = Counter()
    senders: dict[tuple[str, int, str], str] = {}
    for name, value in named_entries(section, MAX_ROUTERS).items():
        router = routers[name] = _router(name, value, hosts)
        counts.update({(router.agent, False), (router.agent, bool(router.flows))})
        if counts[router.agent, False] > MAX_PER_AGENT or counts[router.agent, True] > MAX_EXPORTERS_PER_AGENT:
            most = f"{MAX_PER_AGENT} routers, {MAX_EXPORTERS_PER_AGENT} of them with flows"
            value.fail(f"one agent takes {most}. Give this one to another agent than {router.agent}.")
        if flows := router.flows:
            for source in flows.sources:
                if (other := senders.setdefault((router.agent, flows.port, source), name)) != name:
                    value.fail(f"flows from {source} to that port are already those of {other}. Give one another port.")
    return routers


def _router(name: str, value: Value, hosts: dict[str, Host]) -> Router:
    if not value.is_mapping:
        value.fail("a router takes keys. Write it like `{address: 198.51.100.1, agent: ams}`.")
    for key, secret in value.entries(str.lower).items():
        if key in _SECRETS:
            secret.fail("secrets stay on the host that polls. Put this under `snmp:` in that agent's policy file.")
    keys = value.settings(_KEYS)
    for key, example in (("address", "198.51.100.1"), ("agent", next(iter(hosts)))):
        if key not in keys:
            value.fail(f"the key '{key}' is missing. Add it, like `{key}: {example}`.")
    address, agent = _address(keys["address"]), keys["agent"].choice("host", hosts)
    if not hosts[agent].agent:
        keys["agent"].fail(f"{agent} has no Meshglass agent. Name a host that has one.")
    every_s = read_seconds(keys["every"], 5, 900) if "every" in keys else 60
    patterns = keys["interfaces"].entries() if "interfaces" in keys else {}
    if len(patterns) > _MAX_RULES:
        keys["interfaces"].fail(f"the limit is {_MAX_RULES} entries. Match several with a pattern, like `ge-*`.")
    rules = [_rule("*", keys)] * bool(keys.keys() & MEASURES)
    rules += [_rule(pattern, one.settings(["ignore", "speed", *MEASURES])) for pattern, one in patterns.items()]
    router = Router(
        name=name,
        address=address,
        agent=agent,
        snmp=keys["snmp"].flag() if "snmp" in keys else True,
        snmp_port=keys["snmp_port"].count(1, 65535) if "snmp_port" in keys else 161,
        every_s=every_s,
        window_s=read_seconds(keys["window"], every_s, 3600) if "window" in keys else min(5 * every_s, 3600),
        interfaces=tuple(rules),
        flows=_export(keys["flows"], address) if "flows" in keys else None,
    )
    if not router.snmp and not router.flows:
        keys["snmp"].fail("with neither SNMP nor `flows:`, nothing would be read from it. Turn one on, or remove it.")
    return router


def _address(value: Value) -> str:
    address = literal(text := value.text())
    if address is None or address.is_unspecified or address.is_multicast or "%" in text:
        value.fail(f"'{text}' is not a router's IP address. Write it like 198.51.100.1 or 2001:db8::1, not as a name.")
    return str(getattr(address, "ipv4_mapped", None) or address)


def _rule(pattern: str, keys: dict[str, Value]) -> InterfaceRule:
    fields: dict[str, Any] = {name: _threshold(keys[name]) for name in MEASURES if name in keys}
    return InterfaceRule(
        pattern=pattern,
        ignore=keys["ignore"].flag() if "ignore" in keys else None,
        speed_bps=read_capacity(keys["speed"]) if "speed" in keys else None,
        **fields,
    )


def _threshold(value: Value) -> Threshold:
    if not value.is_mapping:
        if value.text().lower() not in ("off", "false", "no", "none"):
            value.fail("write limits like `{warning: 80%, critical: 95%}`, or `off`.")
        return Threshold()
    limits = {key: one.parsed(parse_percent) for key, one in value.settings(["warning", "critical"]).items()}
    if limits.get("warning", 0) > limits.get("critical", 100):
        value.fail("the warning limit is above the critical one. Swap them.")
    return Threshold(**limits)


def _export(value: Value, address: str) -> Export | None:
    if not value.is_mapping:
        return Export(sources=(address,)) if value.flag() else None
    keys = value.settings(["from", "port", "sampling", "inside"])
    sources = tuple(dict.fromkeys(map(_address, keys["from"].items()))) if "from" in keys else (address,)
    if not 1 <= len(sources) <= _MAX_SOURCES:
        keys["from"].fail(f"list 1 to {_MAX_SOURCES} addresses that it exports from.")
    inside = [str(one) for item in keys["inside"].items() for one in read_ranges(item)] if "inside" in keys else []
    if len(inside) > _MAX_RANGES:
        keys["inside"].fail(f"the limit is {_MAX_RANGES} ranges. Join some.")
    return Export(
        sources=sources,
        port=keys["port"].count(1024, 65535) if "port" in keys else 2055,
        sampling=keys["sampling"].count(1, 10**6) if "sampling" in keys else None,
        inside=tuple(inside),
    )
