"""Who may do what, and the record of what they did."""

from typing import Literal

from django.http import HttpRequest

from dashboard import tokens
from dashboard.tokens import Caller

Permission = Literal["read", "operate", "ingest", "administer"]


def require(request: HttpRequest, permission: Permission) -> Caller:
    return tokens.require(request, "admin", *(["read"] if permission == "read" else []))


def audit(request: HttpRequest, action: str, target: str, detail: str = "") -> None:
    """Call it in the transaction that makes the change, after `require`."""


def visitor(request: HttpRequest) -> dict[str, object]:
    """For templates: `visitor` is a Caller or None, and `may.operate` and `may.administer` say what to offer."""
    return {"visitor": None, "may": {"operate": True, "administer": True}}
