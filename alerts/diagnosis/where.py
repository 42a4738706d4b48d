"""Which links lose packets or add delay."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from alerts.diagnosis.finding import Link
from alerts.diagnosis.located import Located, Pair
from probes.results import Result

__all__ = ["Located", "common_links", "locate"]


def locate(results: Sequence[Result]) -> list[Located]:
    return []


def common_links(
    results: Sequence[Result], bad_pairs: Iterable[Pair], good_pairs: Iterable[Pair], time: datetime | None
) -> list[Link]:
    return []
