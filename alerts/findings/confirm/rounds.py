"""A round of confirming tests, read from its rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby

import msgspec

from alerts.diagnosis.trials.answers import answer
from alerts.diagnosis.trials.revise import Basis
from alerts.diagnosis.trials.trial import Answer, Trial
from alerts.findings.models import ConfirmingTest
from probes.results import Result

Status = ConfirmingTest.Status
UNDER_WAY = (Status.WAITING, Status.BOOKED)


def trial_of(row: ConfirmingTest) -> Trial:
    return msgspec.convert(row.trial, Trial)


@dataclass(frozen=True)
class Round:
    rows: list[ConfirmingTest]  # in order

    @property
    def asked(self) -> datetime:
        return self.rows[0].asked

    @cached_property
    def basis(self) -> Basis:
        return msgspec.convert(self.rows[0].basis, Basis)

    @property
    def running(self) -> bool:
        return any(row.status in UNDER_WAY for row in self.rows)

    def answers(self) -> dict[str, Answer]:
        """By key. Only what was measured says anything."""
        found: dict[str, Answer] = {}
        for row in self.rows:
            if row.status == Status.DONE:
                trial = trial_of(row)
                found[trial.key] = answer(trial, msgspec.convert(row.result, Result), found)
        return found


def rounds_of(rows: Iterable[ConfirmingTest]) -> list[Round]:
    """Of one finding, newest first."""
    ordered = sorted(rows, key=lambda row: (-row.round, row.position))
    return [Round(list(some)) for _, some in groupby(ordered, key=lambda row: row.round)]


def latest_round(finding_id: int) -> Round | None:
    rows = ConfirmingTest.objects.filter(finding_id=finding_id)
    newest = rows.filter(round=rows.order_by("-round").values("round")[:1])
    return next(iter(rounds_of(newest.select_related("run"))), None)
