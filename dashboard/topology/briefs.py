"""Findings in a line each, for pages that point to them."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Q

from alerts.findings.models import StoredFinding, StoredFindingQuerySet
from alerts.findings.naming import current_names
from probes.mesh.model import Mesh

MOST = 50


def during(start: float, end: float) -> StoredFindingQuerySet:
    """By the fault's own times where they are known, since it is found after it begins and closed after it ends."""
    first, last = (datetime.fromtimestamp(time, UTC) for time in (start, end))
    rows = StoredFinding.objects.filter(Q(closed=None) | Q(closed__gte=first), merged_into=None)
    ids = [
        number
        for number, opened, since, until in rows.values_list("id", "opened", "shown__since", "shown__until")
        if (datetime.fromisoformat(since) if since else opened) <= last
        and (not until or datetime.fromisoformat(until) >= first)
    ]
    return StoredFinding.objects.filter(id__in=ids)


def at_moment(at: float | None) -> StoredFindingQuerySet:
    return StoredFinding.objects.open() if at is None else during(at, at)


def between(findings: StoredFindingQuerySet, pairs: Iterable[tuple[str, str]]) -> StoredFindingQuerySet:
    """In either direction."""
    return findings.filter(reduce(or_, (Q(shown__pairs__contains=[list(pair)]) for pair in set(pairs)), Q(pk=None)))


def briefs(findings: StoredFindingQuerySet, mesh: Mesh) -> list[dict[str, Any]]:
    """The newest first. Their lists of paths, which may be long, are not read."""
    fields = ("cause", "summary", "since", "until")
    rows = list(findings.order_by("-id").values("id", "closed", *(f"shown__{name}" for name in fields))[:MOST])
    if not rows:
        return []
    names = current_names(mesh)
    found = [{key.removeprefix("shown__"): value for key, value in row.items()} for row in rows]
    return [one | {"summary": names.in_text(one["summary"]), "page": f"/findings/{one['id']}"} for one in found]
