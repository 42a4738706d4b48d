"""An experiment as it was asked for, and its runs. The centre stores these, so new fields need defaults."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from probes.mesh.model import ThroughputSpec
from probes.results import IpVersion, Result


class Variant(Struct, frozen=True, kw_only=True):
    label: str  # such as "bbr" or "256 KiB, 4 streams"; no two are the same
    levels: dict[str, str]  # factor -> one of its levels
    spec: ThroughputSpec
    ip_version: IpVersion | None = None  # None: the path's usual one


class Design(Struct, frozen=True, kw_only=True):
    name: str
    paths: tuple[tuple[str, str], ...]  # source and destination
    factors: dict[str, tuple[str, ...]]  # what is varied, by its key in the mesh file -> its levels, in order
    variants: tuple[Variant, ...]
    repeats: int  # rounds. In each, every variant runs once on every path, in random order
    seed: int


class Trial(Struct, frozen=True, kw_only=True):
    """One run of one variant."""

    number: int  # from 1, in the order of running
    round: int  # from 1
    source: str
    dest: str
    variant: int  # its place in Design.variants
    status: Literal["waiting", "booked", "done", "failed", "missed", "stopped"]
    start: datetime | None = None
    run: int | None = None
    result: Result | None = None
    problem: str | None = None  # why it has no measurement
    earlier: tuple[str, ...] = ()  # why each try before this one gave none
