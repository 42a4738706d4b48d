"""Report rules after validation. They are stored with the mesh, so new fields need defaults."""

from typing import Literal

from msgspec import Struct

OK, WARNING, CRITICAL, UNKNOWN, NOT_RUN, MAINTENANCE = range(6)
HIGHEST_STATUS = 254

Scope = Literal["grid", "site", "row", "column", "check", "cell"]


class Selector(Struct, frozen=True, omit_defaults=True):
    scope: Scope
    row_index: int | None = None  # which of a cell's checks
    column_index: int | None = None
    row_site: str | None = None
    column_site: str | None = None


class Share(Struct, frozen=True, tag=True):
    """At least this share of the checks have the status."""

    status: int
    threshold: float = 1


class Weighted(Struct, frozen=True, tag=True):
    """The checks' mean weight is at least the threshold. A status with no weight from 0 to 1 is left out."""

    weights: tuple[float, ...]
    threshold: float


class Problem(Struct, frozen=True):
    """With the fields of MaDDash's replies."""

    name: str
    severity: int
    category: str
    solutions: tuple[str, ...] = ()


class Leaf(Struct, frozen=True, tag=True):
    selector: Selector
    match: Share | Weighted
    problem: Problem
    site: str | None = None  # of a siteRule


class MatchFirst(Struct, frozen=True, tag=True):
    rules: tuple["Rule", ...]


class MatchAll(Struct, frozen=True, tag=True):
    rules: tuple["Rule", ...]


class ForEachSite(Struct, frozen=True, tag=True):
    rule: "Rule"


Rule = Leaf | MatchFirst | MatchAll | ForEachSite
