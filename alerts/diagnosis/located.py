"""Where a fault is, before anything is said of why."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from alerts.diagnosis.finding import Link

Pair = tuple[str, str]
What = Literal["loss", "delay"]


class Located(Struct, frozen=True, kw_only=True):
    what: What
    suspects: list[Link] = []  # all the links that the data cannot tell apart
    hosts: list[str] = []  # whose untraced way in or out is suspect
    pairs: list[Pair]  # that crossed the fault while it lasted
    since: datetime  # the first result that it bore on
    until: datetime | None = None  # the first result after it, if it has ended
    size: float  # loss as a fraction, or ms
    confidence: float  # that the fault is among the suspects
    evidence: list[str] = []
    narrow_by: str | None = None
    onset_seen: bool = True  # False if it was there from the first result, so may be older than `since`
    round_trip: bool = False  # some of the evidence is from pings, which do not show the direction
    ip_version: int | None = None
