"""Passive results: which are due, and handing them to a receiver."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Protocol

from msgspec import Meta, Struct

from probes.errors import MeshglassError
from probes.text import plural

# As objects.py makes them. The command file has no way to escape anything else.
ObjectName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_. -]{1,255}\Z")]
Sent = dict[str, tuple[int, float]]  # "host!service" -> the state last sent, and when
_UNDEFINED = -1  # in place of a state: the receiver has no such service


class CheckResult(Struct, frozen=True):
    host: ObjectName
    service: ObjectName
    state: Annotated[int, Meta(ge=0, le=3)]
    output: str

    @property
    def key(self) -> str:
        return f"{self.host}!{self.service}"

    @property
    def lines(self) -> list[str]:
        # Receivers read a backslash and an n as a line break, and do not agree on how to escape that.
        return self.output.replace("\\", "＼").splitlines() or [""]


class Receiver(Protocol):
    @property
    def name(self) -> str: ...

    def submit(self, results: Sequence[CheckResult], now: float) -> Iterator[tuple[CheckResult, bool]]:
        """Each result once it has been handed over, and whether the receiver knew its service."""


@dataclass
class Outcome:
    submitted: int = 0
    error: str = ""
    undefined: list[str] = field(default_factory=list)

    @property
    def problem(self) -> str:
        if self.error or not self.undefined:
            return self.error
        lacking = plural(len(self.undefined), "service")
        return f"it lacks {lacking}, such as {self.undefined[0]}; generate its configuration again"


def due(results: Sequence[CheckResult], sent: Sent, every_s: float, now: float) -> list[CheckResult]:
    """Changes of state first, then those that have waited longest."""

    def last_sent(result: CheckResult) -> float:
        state, when = sent.get(result.key, (None, 0.0))
        return when if state in (result.state, _UNDEFINED) and when <= now else 0

    return sorted((result for result in results if now - last_sent(result) >= every_s), key=last_sent)


def push(
    receiver: Receiver,
    results: Sequence[CheckResult],
    sent: Sent,
    every_s: float,
    now: float,
    budget_s: float | None = None,
) -> Outcome:
    """Submits what is due and notes it in `sent`. What fails, or does not fit the budget, stays due."""
    for key in sent.keys() - {result.key for result in results}:
        del sent[key]
    outcome, started = Outcome(), time.monotonic()
    try:
        for result, known in receiver.submit(due(results, sent, every_s, now), now):
            outcome.submitted += known
            sent[result.key] = (result.state if known else _UNDEFINED, now)
            if budget_s is not None and time.monotonic() > started + budget_s:
                break
    except MeshglassError as error:
        outcome.error = str(error)
    outcome.undefined = [key for key, (state, _) in sent.items() if state == _UNDEFINED]
    return outcome
