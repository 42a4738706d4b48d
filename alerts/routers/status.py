"""Routers and their interfaces as they are now, or were at some time."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from msgspec import Struct, field

from alerts.grids.cells import NotFound
from alerts.grids.observe import State
from alerts.routers import counts
from alerts.routers.judge import WAYS, Load, Way, judge, load
from alerts.routers.models import Interface, LastPoll
from probes.mesh.model import Mesh
from probes.mesh.routers import MEASURES, Router, Threshold
from probes.routers.readings import Counts
from probes.text import unknown
from probes.units import format_seconds

_MISSED_FOR = timedelta(days=7)


class RouterStatus(Struct, frozen=True, kw_only=True):
    name: str
    address: str
    agent: str
    state: State  # of the polling, not of its interfaces
    reason: str
    polled: datetime | None
    has_flows: bool


class InterfaceStatus(Struct, frozen=True, kw_only=True):
    id: int
    router: str
    name: str
    alias: str
    addresses: list[str]
    speed_bps: float | None
    state: State
    reason: str
    inward: Load | None = field(name="in")  # None unless the counts are fresh
    outward: Load | None = field(name="out")
    limits: dict[str, Threshold]
    page: str


def find_router(mesh: Mesh, name: str) -> Router:
    if name not in mesh.routers:
        raise NotFound(unknown("router", name, mesh.routers))
    return mesh.routers[name]


def find_interface(number: int) -> Interface:
    if not 0 < number < 2**63 or not (found := Interface.objects.filter(pk=number).first()):
        raise NotFound(f"there is no interface {number}")
    return found


def last_polls() -> dict[str, LastPoll]:
    return LastPoll.objects.in_bulk()


def unlisted_for(interface: Interface, poll: LastPoll | None) -> timedelta:
    """Zero if its router listed it when it last answered."""
    return max(timedelta(), poll.answered - interface.seen) if poll and poll.answered else timedelta()


def current_interfaces(mesh: Mesh, polls: dict[str, LastPoll]) -> list[Interface]:
    """With those that have lately vanished unexplained, as the ports of a dead line card do."""
    polled = [name for name, router in mesh.routers.items() if router.snmp and name in polls]
    return [
        one
        for one in Interface.objects.filter(router__in=polled).order_by("router", "index")
        if unlisted_for(one, polls[one.router]) <= _MISSED_FOR * one.was_up
        if not mesh.routers[one.router].rule_for(one.name).ignore
    ]


def _polling(router: Router, poll: LastPoll | None, now: datetime) -> tuple[State, str]:
    if poll is None:
        return "pending", f"{router.agent} has not polled {router.name} yet"
    if (age_s := (now - poll.time).total_seconds()) > router.stale_after_s:
        return "stale", f"{router.agent} has sent no poll of {router.name} for {format_seconds(round(age_s))}"
    return ("failed", f"{router.agent} cannot poll it: {poll.error}") if poll.error else ("ok", "it answers")


def router_status(router: Router, poll: LastPoll | None, now: datetime) -> RouterStatus:
    state, reason = _polling(router, poll, now)
    return RouterStatus(
        name=router.name,
        address=router.address,
        agent=router.agent,
        state=state,
        reason=reason,
        polled=poll.answered if poll else None,
        has_flows=router.flows is not None,
    )


def speed_of(interface: Interface, mesh: Mesh) -> float | None:
    router = mesh.routers.get(interface.router)
    return (router and router.rule_for(interface.name).speed_bps) or interface.speed_bps


def statuses(
    interfaces: Iterable[Interface],
    mesh: Mesh,
    polls: dict[str, LastPoll],
    now: datetime,
    at: datetime | None = None,
    ways: Sequence[Way] = WAYS,
) -> list[InterfaceStatus]:
    """With `at`, by the counts of that time and the limits of today."""
    interfaces = list(interfaces)
    routers = {x.router: mesh.routers.get(x.router) or Router(name=x.router, address="", agent="") for x in interfaces}
    sums: dict[int, Counts] = {}
    for name, router in routers.items():
        # An agent's clock may be a little ahead of ours.
        start, end = (at or now) - timedelta(seconds=router.stale_after_s), at or now + timedelta(minutes=1)
        sums |= counts.latest([one.id for one in interfaces if one.router == name], router, start, end)
    result = []
    for one in interfaces:
        router, counted = routers[one.router], sums.get(one.id)
        rule, loads = router.rule_for(one.name), {}
        speed_bps = rule.speed_bps or one.speed_bps
        if not at and (verdict := _present(one, router, polls.get(one.router), now)):
            state, reason = verdict
        elif counted:
            loads = {way: load(counted, way, speed_bps) for way in ways}
            state, reason = judge(loads, rule, counted.seconds)
        else:
            state, reason = ("stale", "no counts are kept from that time") if at else _uncounted(one)
        status = InterfaceStatus(
            id=one.id,
            router=one.router,
            name=one.name,
            alias=one.alias,
            addresses=one.addresses,
            speed_bps=speed_bps,
            state=state,
            reason=reason,
            inward=loads.get("in"),
            outward=loads.get("out"),
            limits={measure: getattr(rule, measure) for measure in MEASURES},
            page=f"/interfaces/{one.id}",
        )
        result.append(status)
    return result


def _present(one: Interface, router: Router, poll: LastPoll | None, now: datetime) -> tuple[State, str] | None:
    """What makes its counts beside the point."""
    if not router.agent or not router.snmp:
        return "stale", f"{router.name} is no longer polled"
    if (polling := _polling(router, poll, now))[0] != "ok":
        return polling
    if unlisted_for(one, poll):
        return (
            "stale",
            "the router no longer lists it, or it is ignored" if one.was_up else "it is switched off or gone",
        )
    if not one.up:
        return ("critical", "the link is down") if one.was_up else ("pending", "its link has not been seen up")
    return None


def _uncounted(one: Interface) -> tuple[State, str]:
    return ("failed", one.gap) if one.gap else ("pending", "it takes two polls to count")
