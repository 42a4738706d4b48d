"""Which incident each trouble belongs to. A trouble stays where it is unless a stronger cause explains it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, pairwise

from alerts.diagnosis.finding import Link
from alerts.incidents.causes import Cause, clusters, common, dead_hosts, find_outages, find_patterns
from alerts.incidents.leads import Claim, Diagnoses, Lead, divide
from alerts.incidents.troubles import TOGETHER_S, Evidence, Key, Scope, Trouble

_FEWEST_FOR_PATTERN = 3
_AFTER_A_BLIP_S = 180  # nobody was told of the host, so its cells may not hide behind it for long
_OUTDATED_S = 600  # a diagnosis that has stopped for so long explains no further cell

Homes = Mapping[Key, tuple["Group", float | None]]  # and when the cell went bad there; None if it has since recovered


@dataclass(eq=False)
class Group:
    """An incident, as the rules see it."""

    scope: Scope
    since: float
    hosts: frozenset[str] = frozenset()
    grids: frozenset[str] = frozenset()  # those that showed its cause
    cause_seen: float = 0
    id: int | None = None  # None: it is new
    announced: bool = False
    handled: bool = False  # it has an owner or a ticket
    withdrawn: bool = False  # its last cells did not recover: an edit of the mesh took them away
    troubles: dict[Key, Trouble] = field(default_factory=dict)
    causes: list[Cause] = field(default_factory=list)  # that bear it out now
    finding: int | None = None  # that last gave its cause
    suspects: frozenset[Link] = frozenset()  # of that finding
    lead: Lead | None = None  # that gives its cause now
    related: set[int] = field(default_factory=set)  # findings that bear on it now
    merged_into: "Group | None" = None
    lost_to: "Counter[Group]" = field(default_factory=Counter)

    @property
    def seniority(self) -> tuple[bool, bool, float]:
        """Of two that become one, the lesser lives on."""
        return not self.announced, self.id is None, self.since

    @property
    def is_empty(self) -> bool:
        """Only a dead host, a deaf monitor or a finding needs no cell."""
        return not self.troubles and not (self.causes and self.scope in (Scope.HOST, Scope.MONITOR, Scope.FINDING))

    def yields_to(self, cause: Cause) -> bool:
        was_a_guess = self.scope.strength > cause.scope.strength and not (self.causes or self.announced)
        return was_a_guess or self.scope.strength < cause.scope.strength


def regroup(evidence: Evidence, diagnoses: Diagnoses, groups: Sequence[Group], homes: Homes) -> list[Group]:
    """Returns the given groups and the new."""
    return _Grouping(evidence, diagnoses, groups, homes).run()


def _same_place(group: Group, lead: Lead) -> bool:
    """A finding that has closed may be back under a new number, with another cause."""
    if group.suspects or lead.finding.suspects:
        return not group.suspects.isdisjoint(lead.finding.suspects)
    return not group.troubles and bool(group.hosts) and group.hosts == lead.hosts


class _Grouping:
    def __init__(self, evidence: Evidence, diagnoses: Diagnoses, groups: Sequence[Group], homes: Homes) -> None:
        self._diagnoses = diagnoses
        self._followed = {group.finding for group in groups if group.scope is Scope.FINDING}
        # A clock that was seen to jump is no less wrong once the jump is too old to be examined.
        self._likely = {x.id for x in diagnoses.leads if x.is_likely or (x.cause == "clock" and x.id in self._followed)}
        self._evidence, self._shape, self._groups = evidence, evidence.shape, list(groups)
        self._dead = dead_hosts(evidence)
        self._joined = {key: joined for key, (_, joined) in homes.items() if joined}
        self._home: dict[Key, Group] = {}
        self._standing: set[Group] = set()  # whose finding needs no cell
        self._troubles = [trouble for trouble in evidence.troubles if not trouble.muted]
        self._at_site: dict[str, list[Trouble]] = defaultdict(list)
        self._bad_pairs: dict[str, set[tuple[str, str]]] = defaultdict(set)  # by grid
        for trouble in evidence.troubles:
            if trouble.key in homes:
                self._put(trouble, homes[trouble.key][0])
        for trouble in self._troubles:
            self._bad_pairs[trouble.key.grid].add(trouble.ends)
            for site in {self._shape.site[end] for end in trouble.ends}:
                self._at_site[site].append(trouble)

    def run(self) -> list[Group]:
        for cause in find_outages(self._evidence, self._dead):
            self._follow(cause)
        claims = divide(self._diagnoses.leads, self._troubles, self._shape)
        # Those that have an incident first, so that a newcomer cannot take it over.
        for claim in sorted(claims, key=lambda claim: claim.lead.id not in self._followed):
            if claim.lead.id in self._likely:
                self._follow_finding(claim)
        for group in self._groups:
            if group.lead and not group.troubles and group not in self._standing:  # a later finding took its cells
                group.causes = []
        explained = (t.route for group in self._groups if group.lead for t in group.troubles.values())
        for cause in find_patterns(self._evidence, self._dead, explained):
            self._follow(cause)
        for group in sorted(self._groups, key=lambda group: (-group.scope.strength, group.since)):
            if not group.causes and not group.merged_into:
                self._outlive_cause(group)
        self._link_the_rest()
        for claim in claims:
            self._relate(claim)
        for group in sorted(self._groups, key=lambda group: group.seniority):
            if group.lost_to and not (group.troubles or group.causes or group.merged_into):
                group.merged_into = group.lost_to.most_common(1)[0][0]
        return self._keep_identities()

    def _put(self, trouble: Trouble, group: Group) -> None:
        if (old := self._home.get(trouble.key)) is not None and old is not group:
            del old.troubles[trouble.key]
            old.lost_to[group] += 1
        self._home[trouble.key], group.troubles[trouble.key] = group, trouble

    def _merge(self, group: Group, into: Group) -> None:
        for trouble in list(group.troubles.values()):
            self._put(trouble, into)
        into.hosts, into.since, group.merged_into = into.hosts | group.hosts, min(into.since, group.since), into

    def _follow(self, cause: Cause) -> None:
        kin = sorted(
            (g for g in self._groups if not g.merged_into and self._is_kin(g, cause)), key=lambda g: g.seniority
        )
        group = kin[0] if kin else Group(cause.scope, cause.since)
        if not kin:
            if not self._deserves_incident(cause):
                return
            self._groups.append(group)
        for other in kin[1:]:
            if cause.scope is Scope.HOST or not other.announced:
                self._merge(other, group)
        if group.scope.is_site and cause.scope is not group.scope:
            tells_way = self._shape.is_one_way(self._shape.mesh.grids[cause.grid].test)
            if tells_way or not any(self._shape.is_one_way(t.route.test) for t in group.troubles.values()):
                group.scope = Scope.SITE
        group.causes.append(cause)
        group.hosts |= cause.hosts
        group.grids |= {cause.grid} - {""}
        group.cause_seen = self._evidence.now
        for trouble in self._takeable(self._fitting(group, cause.hosts), cause):
            self._put(trouble, group)

    def _follow_finding(self, claim: Claim) -> None:
        lead, now = claim.lead, self._evidence.now
        cause = Cause(Scope.FINDING, claim.since)
        current = [group for group in self._groups if group.scope is Scope.FINDING and not group.merged_into]
        own = [group for group in current if group.finding == lead.id]
        is_fresh = self._diagnoses.age_s(now) <= _OUTDATED_S
        gathers = is_fresh and bool(own or not lead.is_vague)
        troubles = self._claimable(claim, cause) if gathers else []
        held = Counter(self._home[trouble.key] for trouble in troubles if trouble.key in self._home)
        forerunners = [
            group
            for group, count in held.items()
            if self._is_unclaimed(group) and 2 * count >= sum(not t.muted for t in group.troubles.values())
        ]
        if is_fresh:
            forerunners += [group for group in current if self._is_unclaimed(group) and _same_place(group, lead)]
        kin = sorted(dict.fromkeys(own + forerunners), key=lambda g: (not g.announced, not g.handled, g.seniority))
        stands = lead.stands_alone(raised=any(group.announced for group in kin)) and not self._is_of_dead_host(lead)
        if not kin:
            if not troubles and not (is_fresh and stands and self._is_news(claim)):
                return
            kin.append(Group(Scope.FINDING, claim.since))
            self._groups.append(kin[0])
        group = kin[0]
        if group.scope is not Scope.FINDING:
            for key in group.troubles.keys() - {trouble.key for trouble in troubles}:
                # With no fresh results from a dead host's paths, the diagnosis could not have claimed them.
                if not group.troubles[key].muted and self._dead.keys().isdisjoint(group.troubles[key].ends):
                    del group.troubles[key], self._home[key]
            group.scope, group.grids, group.since = Scope.FINDING, frozenset(), min(group.since, claim.since)
        for other in kin[1:]:
            if other.scope is Scope.FINDING:
                self._merge(other, group)
        for trouble in troubles:
            self._put(trouble, group)
        group.finding, group.lead, group.hosts = lead.id, lead, lead.hosts
        if stands:
            self._standing.add(group)
        if group.troubles or stands:
            group.causes, group.cause_seen = [cause], now

    def _claimable(self, claim: Claim, cause: Cause) -> list[Trouble]:
        """Findings have already divided the troubles among them, so one may take from another."""
        moving, others = list[Trouble](), list[Trouble]()
        for trouble in claim.troubles:
            home = self._home.get(trouble.key)
            (moving if home and home.scope is Scope.FINDING else others).append(trouble)
        return moving + self._takeable(others, cause)

    def _is_unclaimed(self, group: Group) -> bool:
        return group.scope is not Scope.FINDING or group.finding not in self._likely

    def _is_of_dead_host(self, lead: Lead) -> bool:
        return any(g.scope is Scope.HOST and lead.hosts and lead.hosts <= g.hosts for g in self._groups)

    def _is_news(self, claim: Claim) -> bool:
        """For a finding with no cell of its own."""
        lead, diagnoses = claim.lead, self._diagnoses
        if lead.id in diagnoses.muted or lead.id in diagnoses.just_resolved or self._evidence.blind_since is not None:
            return False
        is_echo = lead.is_vague and bool(claim.troubles or claim.has_rival)
        return not is_echo and all(group.finding != lead.id for group in self._groups)

    def _relate(self, claim: Claim) -> None:
        """A finding that regroups nothing is still linked, and gives the cause where it covers the incident."""
        lead = claim.lead
        held = Counter(self._home[trouble.key] for trouble in claim.troubles if trouble.key in self._home)
        for group, count in held.items():
            group.related.add(lead.id)
            is_pattern = group.scope.strength < Scope.FINDING.strength
            if is_pattern and lead.is_vague and lead.is_likely and 2 * count >= len(group.troubles):
                group.lead = group.lead or lead
        for group in self._groups if lead.cause == "host-down" else ():
            if group.scope is Scope.HOST and not group.hosts.isdisjoint(lead.finding.hosts):
                group.related.add(lead.id)
                group.lead = group.lead or lead

    def _deserves_incident(self, cause: Cause) -> bool:
        if cause.scope is Scope.MONITOR:
            return True
        # A dead host is news even if its few paths were bad already.
        shown_by = [trouble for trouble in cause.shown_by if not trouble.muted]
        if cause.scope is Scope.HOST:
            return any(t.since >= cause.earliest and t.state != "ok" for t in shown_by)
        return 2 * len(self._takeable(shown_by, cause)) >= len(shown_by)

    def _is_kin(self, group: Group, cause: Cause) -> bool:
        if group.scope.strength != cause.scope.strength:
            return False
        if cause.scope is Scope.MONITOR:
            return True
        if cause.scope is Scope.HOST:
            return not group.hosts.isdisjoint(cause.hosts)
        together = -TOGETHER_S <= cause.since - group.since <= self._shape.lag_s(cause.shown_by[0])
        if cause.scope is Scope.GRID:
            return together or cause.grid in group.grids
        if not self._sites(group.hosts).isdisjoint(self._sites(cause.hosts)):
            return together or any(trouble.key in group.troubles for trouble in cause.shown_by)
        # Sites that reach each other well, and the rest badly, are behind the same link.
        bad = self._bad_pairs[cause.grid]
        between = (pair for ours in group.hosts for theirs in cause.hosts for pair in ((ours, theirs), (theirs, ours)))
        alike = group.scope in (cause.scope, Scope.SITE) and cause.grid in group.grids
        return together and alike and bad.isdisjoint(between)

    def _sites(self, hosts: Iterable[str]) -> set[str]:
        return {self._shape.site[host] for host in hosts if host in self._shape.site}

    def _fitting(self, group: Group, hosts: frozenset[str]) -> list[Trouble]:
        """Troubles of the group's pattern: on its own grids at any time, and on others if they began with it."""
        shape, sites = self._shape, self._sites(hosts)
        near = self._troubles if group.scope is Scope.GRID else [t for site in sites for t in self._at_site[site]]
        if group.scope is Scope.HOST:
            return [trouble for trouble in near if not hosts.isdisjoint(trouble.ends)]

        def crosses(trouble: Trouble) -> bool:
            any_way = group.scope is Scope.SITE or not shape.is_one_way(trouble.route.test)
            return any(
                site in sites and (any_way or way is group.scope) for way, site in shape.crossings(trouble.route)
            )

        return [
            trouble
            for trouble in near
            if (trouble.key.grid in group.grids or -TOGETHER_S <= trouble.since - group.since <= shape.lag_s(trouble))
            and (group.scope is Scope.GRID or crosses(trouble))
        ]

    def _takeable(self, troubles: Iterable[Trouble], cause: Cause) -> list[Trouble]:
        earliest, taken = cause.earliest, []
        borrowed: dict[Group, dict[Key, Trouble]] = defaultdict(dict)
        for trouble in troubles:
            home = self._home.get(trouble.key)
            if home is None:
                taken.append(trouble)
            elif home.yields_to(cause) and trouble.since >= earliest:
                if self._joined.get(trouble.key, trouble.since) >= earliest:
                    taken.append(trouble)
                else:
                    borrowed[home][trouble.key] = trouble
        # An old incident, with its owner and ticket, is not swallowed by a new one.
        return taken + [t for home, some in borrowed.items() if len(some) < len(home.troubles) for t in some.values()]

    def _outlive_cause(self, group: Group) -> None:
        """Its pattern has gone. The cells get time to recover; what is still bad then is a problem of its own."""
        quiet_s, grids = self._evidence.now - group.cause_seen, self._shape.mesh.grids

        def may_recover(trouble: Trouble) -> bool:
            most_s = math.inf if group.announced else _AFTER_A_BLIP_S
            return quiet_s <= min(most_s, self._shape.catch_up_s(grids[trouble.key.grid]))

        if group.scope is Scope.HOST:
            for trouble in list(filterfalse(may_recover, group.troubles.values())):
                del group.troubles[trouble.key], self._home[trouble.key]
            fitting = list(filter(may_recover, self._fitting(group, group.hosts)))
        elif group.scope is Scope.PATHS:
            fitting = self._more_of_the_same(group)
        elif group.scope is Scope.MONITOR:
            return
        elif group.scope is Scope.FINDING:
            live = [trouble for trouble in group.troubles.values() if not trouble.muted]
            is_over = quiet_s > TOGETHER_S and group.finding not in self._diagnoses.unmended
            if live and is_over and not any(map(may_recover, live)):
                group.scope = Scope.PATHS
            return
        else:
            fitting = self._fitting(group, group.hosts)
            if quiet_s > TOGETHER_S and any(not trouble.muted for trouble in group.troubles.values()):
                group.scope, fitting = Scope.PATHS, []
        for trouble in fitting:
            if trouble.key not in self._home:
                self._put(trouble, group)

    def _more_of_the_same(self, group: Group) -> list[Trouble]:
        """Once several paths share an end, another through it is no news, however late. Faint loss shows that way."""
        own = group.troubles.values()
        if len({trouble.ends for trouble in own}) < _FEWEST_FOR_PATTERN:
            return []
        grids = {trouble.key.grid for trouble in own}
        shared = [(0, end) for end in common(own, lambda trouble: trouble.ends[:1])]
        shared += [(1, end) for end in common(own, lambda trouble: trouble.ends[1:])]
        near = ((side, end, trouble) for side, end in shared for trouble in self._at_site[self._shape.site[end]])
        return [trouble for side, end, trouble in near if trouble.ends[side] == end and trouble.key.grid in grids]

    def _link_the_rest(self) -> None:
        """Troubles that share an end and began together are one incident, whatever their cause."""
        loose = [t for t in self._troubles if t.key not in self._home or self._home[t.key].scope is Scope.PATHS]
        if all(trouble.key in self._home for trouble in loose):
            return
        for cluster in clusters(loose, self._links(loose)):
            new = [trouble for trouble in cluster if trouble.key not in self._home]
            if not new:
                continue
            known = sorted({self._home[t.key] for t in cluster if t.key in self._home}, key=lambda g: g.seniority)
            if not known:
                known.append(Group(Scope.PATHS, min(trouble.since for trouble in new)))
                self._groups.append(known[0])
            for trouble in new:
                self._put(trouble, known[0])
            for other in known[1:]:
                if not other.announced:
                    self._merge(other, known[0])

    def _links(self, troubles: list[Trouble]) -> Iterator[tuple[int, int]]:
        at_end: dict[str, list[tuple[float, int]]] = defaultdict(list)
        for index, trouble in enumerate(troubles):
            sites = [site for _, site in self._shape.crossings(trouble.route)]
            onset = self._joined.get(trouble.key, trouble.since)
            for end in {*sites, *trouble.ends}:
                at_end[end].append((onset, index))
        for onsets in at_end.values():
            for (earlier, one), (later, other) in pairwise(sorted(onsets)):
                if later - earlier <= self._shape.lag_s(troubles[other]):
                    yield one, other

    def _keep_identities(self) -> list[Group]:
        """A new group that swallows an incident is that incident, better understood: it takes over its number."""
        groups = sorted(self._groups, key=lambda group: group.seniority)
        for group in groups:
            while group.merged_into and group.merged_into.merged_into:
                group.merged_into = group.merged_into.merged_into
            if (heir := group.merged_into) and heir.id is None and group.id is not None:
                heir.id, heir.announced, heir.since = group.id, group.announced, min(heir.since, group.since)
                group.id = None
        return [group for group in groups if group.id is not None or not (group.merged_into or group.is_empty)]
