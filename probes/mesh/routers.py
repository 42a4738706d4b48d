"""Routers whose counters are polled or whose flows are collected. An agent checks these bounds on its plan."""

from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

MEASURES = ("utilisation", "errors", "discards")


class Threshold(Struct, frozen=True):
    """In percent. A value above a limit crosses it, and None is no limit."""

    warning: float | None = None
    critical: float | None = None


class InterfaceRule(Struct, frozen=True, kw_only=True):
    """None leaves a setting as the rules before it had it."""

    pattern: str = "*"
    ignore: bool | None = None
    speed_bps: float | None = None
    utilisation: Threshold | None = None
    errors: Threshold | None = None
    discards: Threshold | None = None


_DEFAULTS = InterfaceRule(utilisation=Threshold(80, 95), errors=Threshold(0.001, 0.01), discards=Threshold(0.1, 1))


class Export(Struct, frozen=True, kw_only=True):
    """How a router's flows reach its agent."""

    sources: tuple[str, ...]
    port: Annotated[int, Meta(ge=1024, le=65535)] = 2055
    sampling: Annotated[int, Meta(ge=1, le=10**6)] | None = None  # None: as the router announces
    inside: tuple[str, ...] = ()  # the site's own ranges, which tell in from out


class Router(Struct, frozen=True, kw_only=True):
    name: str
    address: str
    agent: str  # the host that polls it and takes its flows
    snmp: bool = True
    snmp_port: Annotated[int, Meta(ge=1, le=65535)] = 161
    every_s: Annotated[float, Meta(ge=5, le=900)] = 60
    window_s: float = 300
    interfaces: tuple[InterfaceRule, ...] = ()
    flows: Export | None = None

    @property
    def stale_after_s(self) -> float:
        return 3 * self.every_s

    def rule_for(self, interface: str) -> InterfaceRule:
        """For each setting, the last pattern that matches and gives it."""
        found = _DEFAULTS
        for rule in self.interfaces:
            if fnmatchcase(interface.casefold(), rule.pattern.casefold()):
                found = replace(found, **{key: value for key, value in asdict(rule).items() if value is not None})
        return found
