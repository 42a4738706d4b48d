"""What a transport is handed, and how it says that it failed."""

from datetime import datetime
from uuid import UUID

from django.conf import settings
from msgspec import Struct

from alerts.incidents.report import Report


class Item(Struct, frozen=True, kw_only=True):
    kind: str
    time: datetime
    text: str
    by: str
    incident: Report | None = None  # none in a test
    missed: bool = False  # it is over, and this is the first that the channel hears of it
    follows: UUID | None = None  # the first letter about the incident
    absorbed: list[int] = []


class Letter(Struct, frozen=True):
    id: UUID  # the same on every attempt
    items: list[Item]  # several make a digest
    simulated: bool = False


class Undelivered(Exception):
    """Its text goes to the log, so it holds no secret."""

    def __init__(self, reason: str, *, permanent: bool = False, retry_after_s: int = 0) -> None:
        super().__init__(reason)
        self.permanent, self.retry_after_s = permanent, retry_after_s


def link(path: str) -> str:
    return f"{settings.PUBLIC_URL}{path}"
