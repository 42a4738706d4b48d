"""Tests that confirm a finding: booking them, and taking in their results.

Everything is in the tables, and changes under the finding's row lock, so any process may do any step at any time.
"""

import logging
from datetime import datetime, timedelta

import msgspec
from django.db import transaction
from django.utils import timezone

from alerts.diagnosis.finding import Finding
from alerts.diagnosis.trials import sequel
from alerts.diagnosis.trials.choose import choose
from alerts.diagnosis.trials.revise import FRESH, Basis, revised, why_out_of_date
from alerts.diagnosis.trials.trial import Plan
from alerts.findings.confirm.rounds import UNDER_WAY, Round, Status, latest_round, rounds_of, trial_of
from alerts.findings.confirm.scene import scene_of
from alerts.findings.models import ConfirmingTest, StoredFinding
from probes.centre import ondemand
from probes.centre.catalog import current_catalog
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError
from probes.mesh.model import Path
from probes.models import Run
from probes.results import Result
from probes.text import one_line

log = logging.getLogger(__name__)

_LONGEST_ROUND = timedelta(hours=1)  # after which its trials could no longer be compared
_MISSED = "no result came in two tries: an agent did not carry the run out, or the mesh was changed meanwhile"


def as_diagnosed(stored: StoredFinding) -> Finding:
    return msgspec.convert(stored.diagnosed, Finding)


def with_test_results(stored: StoredFinding, diagnosed: Finding, now: datetime | None = None) -> Finding:
    """What to show of a finding. `stored` may be unsaved. The newest round that measured anything speaks."""
    now = now or timezone.now()
    rounds = rounds_of(stored.tests.filter(asked__gte=now - FRESH)) if stored.pk else []
    for one in sorted(rounds, key=lambda one: one.running):
        if not why_stale(one, stored, diagnosed, now) and (answers := one.answers()):
            return revised(diagnosed, one.basis, list(answers.values()), one.asked, whole=not one.running)
    return diagnosed


def why_stale(one: Round, stored: StoredFinding, diagnosed: Finding, now: datetime) -> str | None:
    if stored.spells and not stored.closed and (diagnosed.since or now) > one.asked:
        return "The fault has ended and come back since."
    return why_out_of_date(one.basis, one.asked, diagnosed, now)


def why_over(stored: StoredFinding) -> str | None:
    if stored.merged_into_id:
        return f"The finding was merged into finding {stored.merged_into_id}."
    return "The finding has closed." if stored.closed else None


def plan_for(stored: StoredFinding, now: datetime) -> Plan:
    if over := why_over(stored):
        return Plan(notes=[over])
    return choose(scene_of(as_diagnosed(stored), current_catalog(), now))


def _locked(finding_id: int) -> StoredFinding | None:
    hold(Lock.MESH, shared=True)  # before the row, or a waiting apply could close a circle
    return StoredFinding.objects.select_for_update(no_key=True).filter(pk=finding_id).first()


@transaction.atomic
def start(finding_id: int, asked_by: str, now: datetime, *, chosen: Plan | None = None) -> Plan | None:
    """Begin a round, and return its plan; or None if one is under way. `chosen` is the plan that a policy paid for."""
    if (stored := _locked(finding_id)) is None:
        raise MeshglassError(f"there is no finding {finding_id}")
    last = latest_round(stored.id)
    if last and last.running:
        return None
    plan = chosen if chosen and not why_over(stored) else plan_for(stored, now)
    if not plan.trials:
        why = plan.notes[0].rstrip(".")
        raise MeshglassError(f"finding {stored.id} cannot be tested: {why[0].lower()}{why[1:]}")
    finding = as_diagnosed(stored)
    tested = {way for one in plan.trials for way in ((one.source, one.dest), (one.dest, one.source))}
    basis = Basis(finding.cause, finding.hosts, sorted(tested.intersection(finding.pairs)), finding.suspects)
    rows = ConfirmingTest.objects.bulk_create(
        ConfirmingTest(
            finding=stored,
            round=last.rows[0].round + 1 if last else 1,
            position=position,
            asked=now,
            asked_by=asked_by,
            automatic=chosen is not None,
            basis=msgspec.to_builtins(basis),
            trial=msgspec.to_builtins(trial),
        )
        for position, trial in enumerate(plan.trials)
    )
    _step(stored, Round(rows), now)
    return plan


def advance(now: datetime) -> None:
    """Take in the results that have come, and book what follows them."""
    for finding_id in sorted({*ConfirmingTest.objects.filter(status__in=UNDER_WAY).values_list("finding", flat=True)}):
        try:
            with transaction.atomic():
                if (stored := _locked(finding_id)) and (last := latest_round(finding_id)):
                    _step(stored, last, now)
        except Exception:  # one round must not hold up the others
            log.exception("could not advance the tests of finding %d", finding_id)


def _step(stored: StoredFinding, current: Round, now: datetime) -> None:
    diagnosed, moved = as_diagnosed(stored), False
    stop = why_over(stored) or why_stale(current, stored, diagnosed, now)
    if not stop and now - current.asked > _LONGEST_ROUND:
        stop = "The tests before it were too long ago."
    busy = False
    for row in (row for row in current.rows if row.status in UNDER_WAY):
        before = row.status, row.run_id
        if row.status == Status.BOOKED:
            _take_result(row)
        if row.status == Status.WAITING and stop:
            row.status, row.problem = Status.SKIPPED, stop
        elif row.status == Status.WAITING and not busy:
            _book(row, current, now)
        busy = busy or row.status == Status.BOOKED
        if (row.status, row.run_id) != before:
            row.save()
            moved = True
    if moved and not why_over(stored):
        shown = msgspec.json.decode(msgspec.json.encode(with_test_results(stored, diagnosed, now)))
        if shown != stored.shown:
            stored.shown, stored.changed = shown, now
            stored.save(update_fields=["shown", "changed"])


def _take_result(row: ConfirmingTest) -> None:
    if row.run is None or (row.run.result is None and row.run.status == Run.Status.MISSED):
        # A busy centre may send an order out too late, so the first miss is forgiven.
        row.status, row.problem = Status.UNTESTED if row.problem else Status.WAITING, _MISSED
    elif row.run.result is not None:
        result = msgspec.structs.replace(msgspec.convert(row.run.result, Result), output=None, histogram=None)
        if result.outcome == "failed":
            row.status, row.problem = Status.UNTESTED, one_line(result.error or "the tool failed", 500)
        else:
            row.status, row.problem, row.result = Status.DONE, "", msgspec.to_builtins(result)


def _book(row: ConfirmingTest, current: Round, now: datetime) -> None:
    trial, earlier = trial_of(row), current.answers()
    if reason := sequel.why_not(trial, earlier, current.basis.suspects):
        row.status, row.problem = Status.SKIPPED, reason
        return
    trial = sequel.settled(trial, earlier)
    row.trial, path = msgspec.to_builtins(trial), Path(trial.source, trial.dest, trial.ip_version)
    try:
        row.run = ondemand.request_aside(trial.spec, path, trial.seconds, row.asked_by, now, trial.bystanders)
        row.status = Status.BOOKED
    except MeshglassError as refusal:
        row.status, row.problem = Status.UNTESTED, str(refusal)
