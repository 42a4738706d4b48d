"""What goes wrong in the demo, when, and what its staff say. Times count from the demo's first start."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from meshglass.demo import continent
from probes.simulation.faults import Fault
from probes.simulation.network import Hop
from probes.simulation.world import World

MINUTE, HOUR, DAY = 60, 3600, 86400
SEED = 1

_LEAD_S = 7 * HOUR  # of calm at the start of the history, in which every test runs once
_VISIT_AFTER_S, _VISIT_S, _VISIT_EVERY_S = 20, 6 * MINUTE, 45 * MINUTE
_VISITS = 64


@dataclass(frozen=True)
class Episode:
    title: str
    fault: Fault
    pair: tuple[str, str]  # where it shows well
    remark: str = ""  # with which the night shift acknowledges it
    note: str = ""  # on the pair's graphs, once it is over
    planned: str = ""  # the reason of a maintenance window round it

    @property
    def is_live(self) -> bool:
        return self.fault.end == math.inf


def _core(one: str, other: str) -> Hop:
    return f"core.{one}", f"core.{other}"


def _into(host: str) -> Hop:
    return f"border.{host.removesuffix('-dtn')}", host


def episodes(anchor: float, days: int) -> list[Episode]:
    """Those that fit in so many days, the live ones first."""

    def ago(days: float, lasting_hours: float = math.inf) -> tuple[float, float]:
        return anchor - days * DAY, anchor - days * DAY + lasting_hours * HOUR

    midnight = anchor % DAY / DAY
    every = [
        Episode(
            "A failing optic loses 0.4% from Madrid to Lisbon",
            Fault("link-loss", _core("mad", "lis"), *ago(0.37), 0.004),
            ("gva", "lis"),
        ),
        Episode(
            "A firewall throttles everything into Zagreb's DTN",
            Fault("firewall", _into("zag-dtn"), *ago(2.6)),
            ("ams-dtn", "zag-dtn"),
            "Inbound only, and pings are clean. Asked the site about its new firewall.",
        ),
        Episode("Tallinn's test host is dead", Fault("host-down", "tll", *ago(0.033)), ("hel", "tll")),
        Episode(
            "The path MTU into Edinburgh has fallen to 1500",
            Fault("mtu", ("core.edi", "border.edi"), *ago(1.4)),
            ("par", "edi"),
            "Began with the line card swap. The site will set jumbo frames again.",
        ),
        Episode(
            "A fibre cut sends Stockholm to Helsinki the long way",
            Fault("route-change", _core("sto", "hel"), *ago(1.1, 5), both_ways=True),
            ("sto", "hel"),
            "The carrier confirms a cut. Traffic goes round by Warsaw.",
            "Fibre spliced; back on the direct route.",
        ),
        Episode(
            "Rome's clock is 12 ms ahead",
            Fault("clock", "rom", *ago(1.7, 4)),
            ("mil", "rom"),
            note="Replaced a bad time source.",
        ),
        Episode(
            "Vienna's host is off for planned work",
            Fault("host-down", "vie", *ago(4.2, 1.2)),
            ("prg", "vie"),
            planned="Kernel upgrade on the test host",
        ),
        Episode(
            "Athens's uplink is congested each afternoon",
            Fault("congestion", ("core.ath", "border.ath"), *ago(midnight + 8, 72)),
            ("fra", "ath"),
            note="A bulk transfer was moved to the night.",
        ),
        Episode(
            "An MTU black hole stops bulk TCP into Bucharest",
            Fault("mtu", ("core.buh", "border.buh"), *ago(10.3, 13), black_hole=True),
            ("bud", "buh"),
            "Small packets pass and large ones vanish.",
            "Tunnel MTU corrected.",
        ),
        Episode(
            "Dublin's TCP buffers are too small",
            Fault("window-limited", "dub", *ago(14, 48), 6 * 2**20),
            ("dub", "ath"),
            "No retransmits, and worse with distance.",
            "An upgrade had reset the TCP buffers.",
        ),
        Episode(
            "Dirty fibre loses 0.0046% out of Barcelona",
            Fault("link-loss", ("border.bcn", "core.bcn"), *ago(17.5, 40), 0.000046),
            ("bcn", "hel"),
            note="Cleaned the connectors at the border router.",
        ),
        Episode(
            "Warsaw's host is short of CPU",
            Fault("cpu-limited", "waw", *ago(21, 30), 2.5e9),
            ("fra", "waw"),
            note="Stopped a runaway backup job.",
        ),
        Episode(
            "A policer collapses TCP out of Brussels",
            Fault("rate-limited", ("border.bru", "core.bru"), *ago(24, 26), 2e9),
            ("bru", "mad"),
            "UDP under 2 Gbit/s is clean, so this looks like a policer.",
            "The provider removed the policer.",
        ),
        Episode(
            "A shallow switch drops bursts into Sofia's 1G host",
            Fault("small-buffers", _into("sof"), *ago(28, 44)),
            ("par", "sof"),
            note="Moved the host to a switch with deep buffers.",
        ),
    ]
    earliest = anchor - days * DAY + _LEAD_S
    return [
        replace(one, fault=replace(one.fault, start=max(earliest, one.fault.start)))
        for one in every
        if one.is_live or one.fault.start >= earliest
    ]


def visits(started: float, now: float) -> list[Fault]:
    """The fault that comes and goes while the demo runs, from about `now` for a day or two."""
    first = started + _VISIT_AFTER_S
    done = max(0, int((now - first) // _VISIT_EVERY_S) - 1)
    starts = (first + number * _VISIT_EVERY_S for number in range(done, done + _VISITS))
    # On a host that runs no throughput tests: the judge would blame those, and their cells would stay red for hours.
    return [Fault("link-loss", ("lon", "border.lon"), start, start + _VISIT_S, 0.02) for start in starts]


def world(told: Iterable[Episode], more: Iterable[Fault] = ()) -> World:
    return World(continent.network(), [*(one.fault for one in told), *more], seed=SEED)
