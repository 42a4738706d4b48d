"""What each role may do. A token's scopes are the same permissions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, get_args

from probes.errors import MeshglassError

Permission = Literal["read", "operate", "ingest", "administer"]
Via = Literal["token", "basic", "wall", "login", "proxy"]

PERMISSIONS: tuple[Permission, ...] = get_args(Permission)
ROLES: dict[str, tuple[Permission, ...]] = {
    "viewer": ("read",),
    "operator": ("read", "operate"),
    "administrator": PERMISSIONS,
}
TOKEN_ROLES: dict[str, tuple[Permission, ...]] = {"admin": PERMISSIONS, "read": ("read",)}


class Denied(MeshglassError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Throttled(Denied):
    def __init__(self, wait: timedelta, message: str) -> None:
        super().__init__(429, message)
        self.wait_s = math.ceil(wait.total_seconds())


@dataclass(frozen=True)
class Caller:
    role: str  # a person's is in ROLES; a token's is admin, read, scoped or agent
    name: str
    permissions: tuple[str, ...] = ()
    via: Via = "token"

    @property
    def is_person(self) -> bool:
        return self.via in ("login", "proxy")


def token_role(scopes: Iterable[str]) -> str:
    held = set(scopes)
    return next((role for role, given in TOKEN_ROLES.items() if held == set(given)), "scoped")
