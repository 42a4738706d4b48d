"""Hosts' facts, and the record of their changes."""

from datetime import datetime
from typing import Any

import msgspec

from probes.facts import Facts
from probes.models import Host, HostEvent

_RESTLESS = ("load", "clock_error_ms", "memory_bytes")
# What a host could do or would allow is no change to its measurements. A test that loads a module changes some.
_OF_NO_CONSEQUENCE = ("congestion_available", "congestion_usable", "permits", "permits_unusable", "tcpdump version")
_NOT_IN_OLD_AGENTS = ("ecn", "processor")
_MOST_EVENTS = 1000  # for each host


def flattened(facts: dict[str, Any]) -> dict[str, Any]:
    """One entry for each thing that can change by itself, such as `eth0 mtu` or `iperf3 version`."""
    flat = {key: value for key, value in facts.items() if key not in ("interfaces", "tools", "allowances")}
    for interface in facts.get("interfaces", ()):
        flat |= {f"{interface['name']} {key}": interface[key] for key in ("speed_bps", "mtu")}
    flat |= {f"{tool} version": version for tool, version in facts.get("tools", {}).items()}
    return {key: " ".join(value) if isinstance(value, list | tuple) else value for key, value in flat.items()}


def _is_news(key: str, old: object, new: object) -> bool:
    if key in _RESTLESS + _OF_NO_CONSEQUENCE or (key in _NOT_IN_OLD_AGENTS and None in (old, new)):
        return False
    return old != new


def note_facts(host: Host, facts: Facts, now: datetime) -> None:
    reported = msgspec.to_builtins(facts)
    Host.objects.filter(pk=host.pk).update(facts=reported)
    if host.facts is None:
        return
    old, new = flattened(host.facts), flattened(reported)
    changed = [key for key in old | new if _is_news(key, old.get(key), new.get(key))]
    if changed:
        events = [HostEvent(host=host, time=now, fact=key, old=old.get(key), new=new.get(key)) for key in changed]
        HostEvent.objects.bulk_create(events)
        oldest = HostEvent.objects.filter(host=host).order_by("-id").values("id")[_MOST_EVENTS:]
        HostEvent.objects.filter(id__in=oldest).delete()
