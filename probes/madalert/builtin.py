"""The reports that need no definition: MaDDash's own, and those of the grids that pSConfig generates."""

import re

from probes.madalert.rules import (
    CRITICAL,
    OK,
    UNKNOWN,
    ForEachSite,
    Leaf,
    MatchAll,
    MatchFirst,
    Problem,
    Rule,
    Selector,
    Share,
    Weighted,
)

_GRID, _SITE, _ROW, _COLUMN = Selector("grid"), Selector("site"), Selector("row"), Selector("column")
# Where a cell is split, its first check is from the row to the column, and its second is the way back.
_OUTGOING, _INCOMING = Selector("check", 0, 1), Selector("check", 1, 0)
_WEIGHTS = (0, 0.5, 1, -1)


def _infrastructure(selector: Selector, name: str, share: float = 1) -> Leaf:
    return Leaf(selector, Share(UNKNOWN, share), Problem(name, UNKNOWN, "INFRASTRUCTURE"))


def _cannot(selector: Selector, verb: str) -> Rule:
    wholly = _infrastructure(selector, f"Site can't {verb}")
    return MatchFirst((wholly, _infrastructure(selector, f"Site mostly can't {verb}", 0.7)))


_PARTLY_DOWN = (
    _cannot(_OUTGOING, "test"),
    _cannot(_INCOMING, "be tested"),
    Leaf(_ROW, Weighted(_WEIGHTS, 0.7), Problem("Outgoing test failures", CRITICAL, "ACTUAL")),
    Leaf(_COLUMN, Weighted(_WEIGHTS, 0.7), Problem("Incoming test failures", CRITICAL, "ACTUAL")),
)
DEFAULT_RULE = MatchFirst(
    (
        _infrastructure(_GRID, "Grid is down"),
        Leaf(_GRID, Share(OK), Problem("No issues found", OK, "INFRASTRUCTURE")),
        ForEachSite(MatchFirst((_infrastructure(_SITE, "Site is down"), MatchAll(_PARTLY_DOWN)))),
    )
)

_OWAMP = "OWAMP (TCP port 861, and the UDP ports of its tests)"
_BULK = "the ports of the throughput tool (TCP 5201 for iperf3)"
# Check type -> what it judges, and what a firewall must let through.
_GENERATED = {
    "throughput": ("throughput", _BULK),
    "retransmits": ("TCP retransmission", _BULK),
    "loss": ("loss", _OWAMP),
    "owdelay": ("one-way delay", _OWAMP),
    "ping-loss": ("loss", "ICMP echo"),
    "rtt": ("round-trip time", "ICMP echo"),
    "traceroute": ("route change", "traceroute's probes and the ICMP replies"),
    "pathmtu": ("path MTU", "tracepath's probes and the ICMP replies"),
    "dns": ("DNS query time", "DNS (port 53)"),
    "http": ("HTTP request time", "HTTP and HTTPS"),
    "pscheduler-raw": ("result count", "the test's own traffic"),
}


def built_in(report: str) -> Rule | None:
    """The rule of an id like ps-nagios-loss_1 (one check a cell) or ps-nagios-loss_2 (one each way)."""
    found = re.fullmatch(r"ps-nagios-(.+)_([12])", report)
    if found is None or found[1] not in _GENERATED:
        return None
    measure, traffic = _GENERATED[found[1]]
    firewall = f"Check that the firewalls at both ends let through {traffic}"
    sending = "Check that the host's agent is running, or that its pScheduler archiver reaches Meshglass"
    reason = "Open one of its cells in Meshglass: the reason says why there is no result"

    def down(selector: Selector, name: str, *solutions: str, share: float = 1) -> Leaf:
        return Leaf(selector, Share(UNKNOWN, share), Problem(name, UNKNOWN, "CONFIGURATION", solutions))

    def poor(selector: Selector, way: str) -> Leaf:
        name = f"{way} {measure} is past its warning or critical limit on most paths"
        advice = "Look at the findings in Meshglass, then at the site's own uplink and test host"
        return Leaf(selector, Weighted(_WEIGHTS, 0.6), Problem(name, CRITICAL, "PERFORMANCE", (advice,)))

    by_direction: tuple[Rule, ...]
    if found[2] == "1":
        by_direction = (
            down(_ROW, "No outgoing test gives a result", sending, firewall),
            down(_COLUMN, "No incoming test gives a result", firewall, reason),
            MatchAll((poor(_ROW, "Outgoing"), poor(_COLUMN, "Incoming"))),
        )
    else:
        outgoing = down(_OUTGOING, "Most outgoing tests give no result", sending, firewall, share=0.6)
        incoming = down(_INCOMING, "Most incoming tests give no result", firewall, reason, share=0.6)
        by_direction = (MatchAll((outgoing, incoming, poor(_OUTGOING, "Outgoing"), poor(_INCOMING, "Incoming"))),)
    everyone = "Check that agents and pScheduler archivers can reach Meshglass, and that their tokens are valid"
    site_down = down(_SITE, "Site is down", "Check that the host is up", sending, firewall)
    return MatchFirst(
        (
            down(_GRID, "Grid is down", everyone, reason),
            Leaf(_GRID, Share(OK), Problem("Entire grid has OK status", OK, "PERFORMANCE")),
            ForEachSite(MatchFirst((site_down, *by_direction))),
        )
    )
