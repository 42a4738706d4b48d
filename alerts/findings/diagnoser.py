"""One pass: read the recent results, diagnose them, and bring the stored findings up to date."""

from datetime import datetime, timedelta

import msgspec
from django.db import transaction

from alerts.diagnosis.diagnose import diagnose
from alerts.diagnosis.finding import Finding
from alerts.findings import confirming
from alerts.findings.models import DiagnosisPass, StoredFinding
from probes.catalog import current_catalog
from probes.facts import Facts
from probes.locks import Lock, try_to_hold
from probes.models import Host
from probes.storage import read


class Diagnoser:
    def __init__(self) -> None:
        self._due: datetime | None = None

    def run_if_due(self, now: datetime) -> None:
        if self._due is None or now >= self._due:
            self.run(now)

    @transaction.atomic
    def run(self, now: datetime) -> None:
        catalog = current_catalog()
        self._due = now + timedelta(seconds=min([60, *(test.every_s for test in catalog.mesh.tests.values())]))
        if not try_to_hold(Lock.DIAGNOSIS):
            return
        results = [
            entry.result
            for name, series in catalog.active_by_test.items()
            for entry in read.latest(
                series, now - timedelta(seconds=max(2700, 6 * catalog.mesh.tests[name].every_s)), 60
            )
        ]
        known = Host.objects.filter(facts__isnull=False).values_list("name", "facts")
        found = diagnose(results, facts={name: msgspec.convert(facts, Facts) for name, facts in known})
        rows = list(StoredFinding.objects.open().select_for_update().order_by("id"))
        for finding in (one for one in found if not one.until):
            row = next((row for row in rows if _same(row.finding, finding)), None)
            if row:
                rows.remove(row)
            row = row or StoredFinding(opened=now)
            row.diagnosed = msgspec.json.decode(msgspec.json.encode(finding))
            shown = msgspec.json.decode(msgspec.json.encode(confirming.with_test_results(row, finding)))
            if shown != row.shown:
                row.shown, row.changed = shown, now
            row.save()
        StoredFinding.objects.filter(id__in=[row.id for row in rows]).update(closed=now)
        DiagnosisPass.objects.update_or_create(id=1, defaults={"time": now})


def _same(old: Finding, new: Finding) -> bool:
    return old.cause == new.cause and len({*old.pairs} & {*new.pairs}) > len({*old.pairs, *new.pairs}) / 3
