"""Confirming findings unasked, where the mesh file says to: once each, one at a time, within a budget."""

from datetime import datetime, timedelta

from django.db import transaction

from alerts.diagnosis.trials import words
from alerts.diagnosis.trials.trial import Plan
from alerts.findings.confirm import confirming
from alerts.findings.confirm.rounds import UNDER_WAY, Status, trial_of
from alerts.findings.models import ConfirmingTest, StoredFinding
from alerts.maintenance.active import read_cover
from probes.centre.catalog import current_catalog
from probes.centre.locks import Lock, hold, try_to_hold
from probes.mesh.model import Confirming

ASKER = "the mesh's policy"

_DAY = timedelta(days=1)
_MOST_CONSIDERED = 20


def _spent(now: datetime) -> Plan:
    """In the last 24 hours. A trial that was never booked cost nothing."""
    rows = ConfirmingTest.objects.filter(automatic=True, asked__gt=now - _DAY)
    return Plan([trial_of(row) for row in rows if row.run_id or row.status == Status.WAITING])


def over_budget(policy: Confirming, plan: Plan, now: datetime) -> str | None:
    spent = _spent(now)
    left_s, left_bytes = policy.time_per_day_s - spent.cost_s, policy.data_per_day_bytes - spent.cost_bytes
    if plan.cost_s <= left_s and plan.cost_bytes <= left_bytes:
        return None
    return f"The policy will not run these: it has {words.cost(max(0, left_s), max(0, left_bytes))} left for the day."


def covers(policy: Confirming, stored: StoredFinding) -> bool:
    return policy.automatic and (not policy.causes or stored.diagnosed["cause"] in policy.causes)


def _in_maintenance(plan: Plan, now: datetime) -> bool:
    """Tests of a path that is being worked on would only mislead."""
    cover, catalog = read_cover(now.timestamp()), current_catalog()
    series = [info for trial in plan.trials for info in catalog.between(trial.source, trial.dest)]
    grids = catalog.mesh.grids.values()
    return any(info.id in cover.mask(grid) for info in series for grid in grids if grid.test == info.test)


@transaction.atomic
def start_due(now: datetime) -> tuple[int, Plan] | None:
    """The finding whose tests it began, if any, with their plan."""
    hold(Lock.MESH, shared=True)
    policy = current_catalog().mesh.confirming
    if not policy.automatic or not try_to_hold(Lock.CONFIRMING):
        return None
    if ConfirmingTest.objects.filter(status__in=UNDER_WAY).exists():
        return None
    untried = StoredFinding.objects.open().filter(opened__lte=now - timedelta(seconds=policy.after_s), tests=None)
    for stored in [one for one in untried.order_by("-id") if covers(policy, one)][:_MOST_CONSIDERED]:
        plan = confirming.plan_for(stored, now)
        if not plan.trials or plan.absent or over_budget(policy, plan, now) or _in_maintenance(plan, now):
            continue
        if confirming.start(stored.id, ASKER, now, chosen=plan):
            return stored.id, plan
    return None
