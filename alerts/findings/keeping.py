"""Findings' lives, to and from their table."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.db.models import Q

from alerts.diagnosis.finding import Finding
from alerts.findings.confirm import confirming
from alerts.findings.life import Life
from alerts.findings.models import StoredFinding
from alerts.routers.evidence import talkers
from alerts.routers.wiring import wiring_of
from probes.mesh.model import Mesh

_KEEP = timedelta(days=400)  # as long as the incidents that name them


def load(closed_after: datetime) -> list[Life]:
    rows = StoredFinding.objects.filter(Q(closed=None) | Q(closed__gte=closed_after)).defer("shown").order_by("id")
    return [
        Life(
            id=row.id,
            finding=msgspec.convert(row.diagnosed, Finding),
            opened=row.opened,
            seen=row.seen or row.opened,
            worded=row.worded or row.opened,
            closed=row.closed,
            merged_into=row.merged_into_id,
            spells=msgspec.convert(row.spells, list[tuple[datetime, datetime]]),
        )
        for row in rows
    ]


def _plain(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def save(lives: Sequence[Life], now: datetime) -> None:
    """Call inside a transaction. The row locks keep out whatever is taking in the results of confirming tests."""
    locked = StoredFinding.objects.filter(id__in=[life.id for life in lives if life.id]).order_by("id")
    rows = {row.id: row for row in locked.select_for_update()}
    for life in lives:
        row = rows[life.id] if life.id else StoredFinding(opened=life.opened)
        row.seen, row.worded, row.spells = life.seen, life.worded, _plain(life.spells)
        row.closed, row.merged_into_id = life.closed, life.merged_into
        before, row.diagnosed = (row.diagnosed, row.shown), _plain(life.finding)
        if (shown := _plain(confirming.with_test_results(row, life.finding))) != row.shown:
            row.shown, row.changed = shown, now
        unchanged = before == (row.diagnosed, row.shown)
        row.save(update_fields=["seen", "worded", "spells", "closed", "merged_into"] if unchanged else None)


def name_talkers(mesh: Mesh, now: datetime) -> None:
    """Of open findings of congestion. They stay with it when it closes, since the flows expire sooner."""
    if not any(router.flows for router in mesh.routers.values()):
        return
    if congested := list(StoredFinding.objects.open().filter(shown__cause="congestion").only("shown")):
        wiring = wiring_of(mesh)
        for row in congested:
            if found := talkers(row.finding, mesh, wiring, now):
                StoredFinding.objects.filter(id=row.id).update(talkers=_plain(found))


def expire(now: datetime) -> None:
    StoredFinding.objects.filter(closed__lt=now - _KEEP).only("id").delete()
