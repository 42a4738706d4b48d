"""What becomes of a booked run: it counts, it failed, it is tried again, or its result may yet come. No Django."""

from typing import Literal, NamedTuple

from probes.experiments import limits
from probes.results import Result
from probes.text import one_line

# A test that never began says nothing of its variant. One that broke off may, so it gets one more try and no more.
_TRIES = {"server_busy": limits.MOST_TRIES, "connect_failed": limits.MOST_TRIES, "run_broken": 2}
_NO_RESULT = "no result came: an agent did not carry the run out, or was restarted meanwhile"
_UNSENT = "its slot passed before it was sent out: the centre or an agent was away, or the mesh was changed"


class Seen(NamedTuple):
    result: Result | None
    unsent: bool  # it never reached an agent, and now never will
    heard: bool  # its agents have checked in since its slot ended
    awaited_s: float  # since then, not counting time for which the centre or an agent was away


class Outcome(NamedTuple):
    status: Literal["waiting", "done", "failed", "missed"]
    problem: str | None = None


def outcome_of(seen: Seen, tries: int, *, under_way: bool) -> Outcome | None:
    """None: it is too soon to say."""
    result = seen.result
    if result is None:
        if seen.unsent:
            return Outcome("waiting" if under_way else "missed", _UNSENT)
        if seen.awaited_s < limits.RESULT_WAIT_S:  # it may be in an agent's spool
            return None
        return Outcome("waiting" if under_way and tries < limits.MOST_TRIES else "missed", _NO_RESULT)
    if result.outcome == "measured":
        return Outcome("done")
    problem = one_line(result.error or "the tool failed", 500)
    if not under_way or tries >= _TRIES.get(result.error_code or "", 1):
        return Outcome("failed", problem)
    # An agent that has just died still looks ready, and would use up the tries.
    return Outcome("waiting", problem) if seen.heard else None
