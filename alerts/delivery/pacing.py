"""When, and how much, to send. Pure rules."""

from collections.abc import Sequence
from datetime import datetime, timedelta

DIGEST_FROM = 5  # incidents waiting at once
PAUSE = timedelta(seconds=5)  # of a whole channel, after any failure
PATIENCE = timedelta(days=3)  # long enough for a weekend's outage

_WEIGHT = ("reminder", "acknowledged", "explained", "opened", "resumed", "worsened", "merged", "resolved")


def back_off(failures: int) -> timedelta:
    return timedelta(seconds=min(300, 5 * 2 ** min(failures - 1, 6)))


def weightiest(kinds: Sequence[str]) -> int:
    """Which of an incident's waiting notices stands for them all: the latest of the weightiest kind."""
    return max(range(len(kinds)), key=lambda index: (_WEIGHT.index(kinds[index]), index))


def _bucket(per_hour: int, spent_until: datetime | None, now: datetime) -> tuple[datetime, timedelta]:
    """A token bucket that holds ten minutes' worth, kept as the time at which it was empty."""
    gap = timedelta(hours=1) / per_hour
    full = now - gap * max(1, per_hour // 6)
    return min(now, max(full, spent_until or full)), gap


def allowance(per_hour: int, spent_until: datetime | None, now: datetime) -> tuple[int, datetime]:
    """How many messages may go now, and from when one may."""
    empty, gap = _bucket(per_hour, spent_until, now)
    return (now - empty) // gap, empty + gap


def spend(per_hour: int, spent_until: datetime | None, now: datetime) -> datetime:
    empty, gap = _bucket(per_hour, spent_until, now)
    return empty + gap
