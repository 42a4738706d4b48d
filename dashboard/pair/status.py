"""How a pair stands now: its cells, their open incidents and findings, and its hosts."""

from datetime import datetime
from typing import Any

from alerts.findings.models import StoredFindingQuerySet
from alerts.incidents.models import Incident, Member
from dashboard.pair.ends import Pair, pair_cells
from dashboard.topology import briefs
from probes.models import Host

_FACTS = ("interfaces", "clock_synchronised", "clock_error_ms")


def _incidents(pair: Pair) -> list[dict[str, Any]]:
    members = Member.objects.filter(
        series__in=[info.id for info in pair.series], left__isnull=True, incident__state=Incident.State.OPEN
    )
    found: dict[int, dict[str, Any]] = {}
    for member in members.select_related("incident").order_by("incident_id"):
        fields = ("id", "summary", "severity", "since", "owner", "ticket", "acknowledged_by")
        one = found.setdefault(member.incident_id, {name: getattr(member.incident, name) for name in fields})
        one.setdefault("cells", []).append(
            {"grid": member.grid, "source": pair.catalog.series[member.series_id].source}
        )
    return list(found.values())


def hosts(pair: Pair, now: datetime) -> list[dict[str, Any]]:
    mesh, (near, far) = pair.catalog.mesh, pair.sides
    agents = Host.objects.in_bulk([*near, *far], field_name="name")
    described = []
    for host in (mesh.hosts[name] for name in (*near, *far) if name in mesh.hosts):
        agent = agents.get(host.name) or Host()
        described.append(
            {name: getattr(host, name) for name in ("name", "label", "site", "addresses", "agent", "capacity_bps")}
            | {name: (agent.facts or {}).get(name) for name in _FACTS}
            | {"last_seen": agent.last_seen, "problem": agent.problem or None}
            | {"online": agent.last_seen is not None and not agent.is_silent(now, mesh.check_in_s)}
        )
    return described


def findings(pair: Pair, among: StoredFindingQuerySet) -> list[dict[str, Any]]:
    return briefs.briefs(briefs.between(among, ((x.source, x.dest) for x in pair.series)), pair.catalog.mesh)


def status(pair: Pair, now: datetime) -> dict[str, Any]:
    return {
        "now": now,
        "cells": pair_cells(pair, now.timestamp()),
        "incidents": _incidents(pair),
        "findings": findings(pair, briefs.at_moment(None)),
        "hosts": hosts(pair, now),
    }
