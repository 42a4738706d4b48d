"""How the mesh looks to MaDDash's clients. It is stored with the mesh, so new fields need defaults."""

from typing import Literal

from msgspec import Struct

from probes.madalert.rules import Rule

ColumnsShown = Literal["all", "after", "before"]
LONGEST_NAME = 300
STATUS_LABELS = ("ok", "warning", "critical", "unknown", "notrun")  # by status


class MaddashCheck(Struct, frozen=True, omit_defaults=True):
    name: str
    grid: str  # ours
    reverse: bool = False  # from the column to the row
    description: str | None = None


class MaddashGrid(Struct, frozen=True, omit_defaults=True):
    checks: tuple[MaddashCheck, ...]
    rows: tuple[str, ...] | None = None  # None: the tests' sources, by label
    columns: tuple[str, ...] | None = None
    columns_shown: ColumnsShown = "all"
    report: str | None = None
    labels: dict[str, str] = {}


class Member(Struct, frozen=True, omit_defaults=True):
    id: str | None = None  # None: the host's name
    properties: dict[str, str] = {}
    map: dict[str, dict[str, str]] = {}  # properties, by the id at the other end


class Maddash(Struct, frozen=True, omit_defaults=True):
    grids: dict[str, MaddashGrid] = {}
    dashboards: dict[str, tuple[str, ...]] | None = None  # None: ours
    reports: dict[str, Rule] = {}
    default_report: str | None = None
    members: dict[str, Member] = {}
