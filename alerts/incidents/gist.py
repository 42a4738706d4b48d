"""What a finding says of an incident: the cause and the place, with people's names."""

from collections.abc import Sequence

from alerts.diagnosis.finding import Link
from alerts.diagnosis.names import Names
from alerts.incidents.leads import Lead
from alerts.incidents.report import Diagnosis
from alerts.incidents.summary import WAYS, labels, listed, sites

_MOST_LINKS, _MOST_SUSPECTS, _MOST_REASONS = 3, 20, 4
CAUSES = {
    "link-loss": "Packet loss",
    "congestion": "Congestion",
    "route-change": "Route change",
    "mtu": "Reduced path MTU",
    "firewall": "Firewall-like loss of fast flows",
    "rate-limited": "Policer-like loss of bursts",
    "small-buffers": "Buffer overflow from faster hosts",
    "window-limited": "Small TCP window",
    "cpu-limited": "Too little CPU for fast TCP",
    "host-down": "Dead host",
    "clock": "Wrong clock",
    "unexplained": "Slowness of no known cause",
}
_OF_A_HOST = ("window-limited", "cpu-limited", "clock", "host-down")


def _links(suspects: Sequence[Link], names: Names) -> str:
    """One cable has an address in each family, so the family that narrows it most speaks for both."""
    cables: dict[str | Link, Link] = {}
    for link in suspects:  # the steps into one address are one cable
        if (link.end or link) not in cables or names.given_to(link):
            cables[link.end or link] = link
    families: dict[bool, dict[str, None]] = {}
    for link in cables.values():
        families.setdefault(":" in (link.start or link.end or ""), {})[names.link(link)] = None
    links = min([list(families[family]) for family in sorted(families)], key=len)
    if len(links) == 1:
        is_unnamed = links[0].startswith(f"{names.hop(None)} → ")
        return f"the link from {links[0].replace(' → ', ' to ', 1)}" if is_unnamed else f"the link {links[0]}"
    return f"one of {len(links)} links: {', '.join(links[:_MOST_LINKS])}{' and others' * (len(links) > _MOST_LINKS)}"


def _place(lead: Lead, names: Names) -> str:
    if lead.finding.suspects:
        return _links(lead.finding.suspects, names)
    hosts = lead.finding.hosts
    return f"host{'s' * (len(hosts) > 1)} {listed(hosts)}" if hosts else ""


def headline(lead: Lead, names: Names) -> str:
    """It holds no measurement, so that it stays the same while the numbers move."""
    what = "MTU black hole" if lead.is_black_hole else CAUSES.get(lead.cause, lead.cause.capitalize())
    place, (way, hosts) = _place(lead, names), lead.way
    if lead.cause in _OF_A_HOST and lead.finding.hosts:
        return f"{what} on {place}" + ", so its one-way delays are unknown" * (lead.cause == "clock")
    crossing = f" {WAYS[way]} {sites(hosts, lead.shape)}" if way else ""
    if lead.finding.suspects:
        return f"{what}{crossing}{',' * bool(way)} {'away from' if lead.cause == 'route-change' else 'on'} {place}"
    if way:
        return what + crossing
    if place:
        return f"{what} near {place}"
    return f"{what} {'between' if len(lead.ends) == 2 else 'among'} {labels(set(lead.ends), lead.shape)}"


def gist(lead: Lead, names: Names) -> Diagnosis:
    finding = names.in_finding(lead.finding)
    return Diagnosis(
        finding=lead.id,
        summary=finding.summary,
        place=_place(lead, names),
        suspects=finding.suspects[:_MOST_SUSPECTS],
        confidence=finding.confidence,
        evidence=finding.evidence[:_MOST_REASONS],
        against=finding.against[:_MOST_REASONS],
        cost=finding.cost,
        next_step=finding.next_step,
        page=f"/findings/{lead.id}",
        topology=f"/topology?finding={lead.id}",
    )
