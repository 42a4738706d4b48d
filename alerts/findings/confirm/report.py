"""A finding's confirming tests as plain data, with people's names for hops and links."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from alerts.diagnosis.names import Names
from alerts.diagnosis.trials import words
from alerts.diagnosis.trials.narrowing import meaning_of
from alerts.diagnosis.trials.revise import Verdict, conclude
from alerts.diagnosis.trials.trial import Answer, Bearing, Plan, Trial
from alerts.findings.confirm import confirming
from alerts.findings.confirm.policy import covers, over_budget
from alerts.findings.confirm.rounds import UNDER_WAY, Round, Status, latest_round, trial_of
from alerts.findings.models import ConfirmingTest, StoredFinding
from probes.mesh.model import Confirming, Spec
from probes.results import IpVersion

_LATE_S = 150  # by when the calendar has given up on a run, if it is working


class PlannedTrial(Struct, kw_only=True):
    key: str
    question: str
    source: str
    dest: str
    ip_version: IpVersion
    what: str
    spec: Spec
    if_yes: str
    if_no: str
    condition: str | None
    seconds: float
    bytes: int
    cost: str


class AskedTrial(PlannedTrial, kw_only=True):
    status: str  # a ConfirmingTest's, or for one that is booked, "running" or "reporting"
    reason: str | None = None
    run: int | None = None
    starts_in_s: int | None = None
    progress: float | None = None
    answer: Literal["yes", "no", "unclear"] | None = None
    figures: str | None = None
    meaning: str | None = None
    bearing: Bearing | None = None


class PlanReport(Struct):
    trials: list[PlannedTrial]
    seconds: float
    bytes: int
    cost: str
    notes: list[str]


class RoundReport(Struct, kw_only=True):
    number: int
    asked: datetime
    asked_by: str
    running: bool
    ended: int
    verdict: Verdict | None
    conclusion: str | None
    out_of_date: str | None
    trials: list[AskedTrial]


class TestsReport(Struct):
    finding: int
    plan: PlanReport | None  # what a click would run
    cannot: str | None  # why there is no plan
    round: RoundReport | None  # the latest


def _planned(trial: Trial, among: list[Trial]) -> PlannedTrial:
    return PlannedTrial(
        key=trial.key,
        question=trial.question,
        source=trial.source,
        dest=trial.dest,
        ip_version=trial.ip_version,
        what=words.what(trial),
        spec=trial.spec,
        if_yes=trial.yes.text,
        if_no=trial.no.text,
        condition=words.condition(trial, among),
        seconds=trial.cost_s,
        bytes=round(trial.cost_bytes),
        cost=words.cost(trial.cost_s, trial.cost_bytes),
    )


def _asked(row: ConfirmingTest, planned: PlannedTrial, said: Answer | None, names: Names, now: datetime) -> AskedTrial:
    reason = None if row.status in UNDER_WAY else row.problem or None
    asked = AskedTrial(**asdict(planned), status=str(row.status), reason=reason, run=row.run_id)
    if said:
        asked.answer = "unclear" if said.yes is None else "yes" if said.yes else "no"
        asked.figures, asked.meaning = names.in_text(said.figures), names.in_text(meaning_of(said))
        asked.bearing = said.meaning.bearing
    elif row.status == Status.BOOKED and (run := row.run):
        asked.status = "booked" if now < run.start else "running" if now < run.end else "reporting"
        asked.starts_in_s = max(0, round((run.start - now).total_seconds()))
        asked.progress = round(min(1, max(0, (now - run.start) / (run.end - run.start))), 2)
        if (now - run.end).total_seconds() > _LATE_S:
            asked.reason = "it is overdue, and the centre's worker may have stopped"
    return asked


def _round(one: Round, stored: StoredFinding, names: Names, now: datetime) -> RoundReport:
    finding, answers, trials = confirming.as_diagnosed(stored), one.answers(), list(map(trial_of, one.rows))
    out_of_date = confirming.why_over(stored) or confirming.why_stale(one, stored, finding, now)
    found = None if one.running or out_of_date else conclude(finding, one.basis, list(answers.values()))
    return RoundReport(
        number=one.rows[0].round,
        asked=one.asked,
        asked_by=one.rows[0].asked_by,
        running=one.running,
        ended=sum(row.status not in UNDER_WAY for row in one.rows),
        verdict=found.verdict if found else None,
        conclusion=found.text if found else None,
        out_of_date=out_of_date,
        trials=[
            _asked(row, _planned(trial, trials), answers.get(trial.key), names, now)
            for row, trial in zip(one.rows, trials, strict=True)
        ],
    )


def _plan(plan: Plan, notes: list[str]) -> PlanReport:
    trials = [_planned(trial, plan.trials) for trial in plan.trials]
    return PlanReport(trials, plan.cost_s, round(plan.cost_bytes), words.whole_cost(plan), notes)


def report_tests(stored: StoredFinding, policy: Confirming, names: Names, now: datetime) -> TestsReport:
    last = latest_round(stored.id)
    asked = _round(last, stored, names, now) if last else None
    if last and last.running:
        return TestsReport(stored.id, None, "Its tests are under way.", asked)
    if not (plan := confirming.plan_for(stored, now)).trials:
        return TestsReport(stored.id, None, plan.notes[0], asked)
    notes = [*plan.notes, *(f"The agent on {name} is not taking commands now." for name in plan.absent)]
    if not last and covers(policy, stored):
        notes.append(over_budget(policy, plan, now) or "The mesh's policy will run these by itself.")
    return TestsReport(stored.id, _plan(plan, notes), None, asked)
