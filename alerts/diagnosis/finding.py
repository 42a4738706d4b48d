"""What a diagnosis says. Hosts are named as the results name them."""

from datetime import datetime

from msgspec import Struct, field

# Incidents tell these cases by the words, since a stored finding has no other trace of them.
LOOKS_THE_SAME, BLACK_HOLE = "would look the same", "black hole"


class Link(Struct, frozen=True):
    """One way, named by the addresses that traces show. None is a silent hop."""

    start: str | None = field(name="from")
    end: str | None = field(name="to")


def sureness(confidence: float) -> str:
    """Never 100%: it is an estimate."""
    return "over 99%" if confidence > 0.99 else f"{confidence:.0%}"


class Finding(Struct, frozen=True, kw_only=True):
    """One fault."""

    cause: str
    summary: str
    suspects: list[Link] = []  # all the links that the data cannot tell apart, and no more
    hosts: list[str] = []  # at fault
    pairs: list[tuple[str, str]] = []  # affected
    since: datetime | None = None
    until: datetime | None = None  # if it had ended before the newest results
    confidence: float | None = None  # that the fault is among the suspects
    evidence: list[str] = []
    against: list[str] = []
    also_changed: list[str] = []
    cost: str | None = None  # to TCP
    next_step: str = ""
