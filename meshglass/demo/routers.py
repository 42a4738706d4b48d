"""A few of the demo's routers, with simulated counters and flows."""

import math
import random
from typing import Any

import msgspec
from django.db.models import Min

from alerts.incidents.life import moment
from alerts.routers.ingest import ingest_readings
from alerts.routers.models import LastPoll
from meshglass.demo.story import DAY, HOUR
from probes.centre.catalog import Catalog
from probes.routers.readings import Counts, Period, Poll, Port, Reading
from probes.routers.tally import Flow, Tally
from probes.simulation import noise
from probes.simulation.network import Link
from probes.simulation.world import World

_HISTORY_S = 12 * HOUR
_PACKET_BYTES, _SMALL_FLOWS, _TRANSFERS = 4000, 300, 6
_SERVICES = ((6, 443), (6, 443), (17, 443), (6, 22), (17, 53), (6, 80), (6, 993))
_BULK = (1094, 2811, 443, 873)


def _rate_bps(link: Link, at: float) -> float:
    """Each link has a load of its own, which follows the day."""
    usual = 0.05 + 0.3 * noise.fraction("load", link.hop)
    return link.capacity_bps * usual * (1 - 0.5 * math.cos(2 * math.pi * at / DAY) + 0.2 * noise.fraction(link.hop, at))


def _cables(world: World, router: str) -> list[tuple[Link, Link]]:
    """The way in and the way out of each of its interfaces."""
    links = world.network.links
    return [(x, links[hop[::-1]][x.member]) for hop, members in links.items() if hop[1] == router for x in members]


def _port(world: World, index: int, inward: Link, outward: Link, at: float, seconds: float) -> Port:
    received, sent = (round(_rate_bps(link, at) * seconds / 8) for link in (inward, outward))
    spoilt = sum(x.amount for x in world.faults if x.cause == "link-loss" and x.is_on(inward) and x.is_active(at))
    packets = received // _PACKET_BYTES
    return Port(
        name=f"et-0/0/{index}",
        index=index,
        alias=f"to {inward.source}",
        speed_bps=inward.capacity_bps,
        addresses=(f"{inward.ipv4}/32", f"{inward.ipv6}/128"),
        counts=Counts(seconds, received, sent, packets, sent // _PACKET_BYTES, round(packets * spoilt), 0, 0, 0),
    )


def _traffic(world: World, router: str, inside: tuple[str, ...], at: float, seconds: float) -> Tally:
    """What crosses a border router's uplink: a few long transfers, and many small flows."""
    rng, tally = random.Random(noise.number(router, at)), Tally(inside)
    index, uplink = next((n, x) for n, x in enumerate(_cables(world, router), 1) if x[0].source.startswith("core."))
    for link in uplink:
        flows: list[Any] = [
            (
                f"10.1.{rng.randrange(20)}.{rng.randrange(1, 255)}",
                f"198.18.{rng.randrange(256)}.9",
                *rng.choice(_SERVICES),
            )
            for _ in range(_SMALL_FLOWS)
        ]
        weights = [rng.paretovariate(0.9) for _ in flows]
        for number in range(_TRANSFERS):
            steady = random.Random(noise.number(link.hop, number, (at + number * HOUR / 2) // (3 * HOUR)))
            flows.append(
                (f"10.2.0.{steady.randrange(1, 6)}", f"198.19.{steady.randrange(4)}.7", 6, steady.choice(_BULK))
            )
            weights.append(2000 * steady.random())
        scale = _rate_bps(link, at) * seconds / 8 / sum(weights)
        for (near, far, protocol, port), weight in zip(flows, weights, strict=True):
            ends, interfaces = ((far, near), (index, 0)) if link is uplink[0] else ((near, far), (0, index))
            tally.add(Flow(*ends, protocol, port, rng.randrange(40000, 60000), *interfaces, round(weight * scale)))
    tally.accepted = 2 * _SMALL_FLOWS // 25
    return tally


def report(catalog: Catalog, world: World, now: float) -> None:
    """Every reading that has fallen due since the last."""
    routers = [one for one in catalog.mesh.routers.values() if _cables(world, one.name)]
    last = LastPoll.objects.filter(router__in=[x.name for x in routers]).aggregate(oldest=Min("time"))["oldest"]
    after = max(last.timestamp() if last else 0, now - _HISTORY_S)
    for router in routers:
        readings: list[Reading] = []
        seconds = router.every_s
        for turn in range(int(after // seconds) + 1, int(now // seconds) + 1)[-500:]:
            cables, at = enumerate(_cables(world, router.name), 1), turn * seconds
            ports = tuple(_port(world, index, *cable, at, seconds) for index, cable in cables)
            readings.append(Poll(router=router.name, time=moment(at), interfaces=ports))
            if router.flows and router.name.startswith("border."):
                traffic = _traffic(world, router.name, router.flows.inside, at, seconds).traffic()
                readings.append(Period(router=router.name, time=moment(at), seconds=seconds, traffic=traffic))
        if readings:
            ingest_readings(msgspec.json.encode(readings), moment(now))
