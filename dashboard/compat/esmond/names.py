"""Which hosts a filter's name means. Nothing is looked up in DNS."""

from typing import NamedTuple

from django.db.models import Q

from dashboard.compat.archivers.matching import hosts_at
from dashboard.compat.esmond.models import Registration
from probes.addresses import ip_version_of
from probes.centre.catalog import Catalog
from probes.pscheduler.traits import spelling
from probes.results import IpVersion

_MOST_TOLD = 200


class End(NamedTuple):
    spellings: set[str]  # all that an archiver may have called it
    hosts: set[str]
    families: set[IpVersion]

    def covers(self, host: str, family: IpVersion) -> bool:
        return host in self.hosts and family in self.families


def find(name: str, rule: str, catalog: Catalog) -> End:
    """What archivers said counts only for a name that the mesh lacks, so that no sender can claim another's."""
    spellings = {name := spelling(name)}
    if not (found := hosts_at([name], catalog)):
        told = Registration.objects.filter(Q(sources__contains=[name]) | Q(dests__contains=[name])).order_by("-id")
        for ends in told.values_list("sources", "dests")[:_MOST_TOLD]:
            spellings.update(*(end for end in ends if name in end))
        found = hosts_at(sorted(spellings), catalog)
    hosts = [catalog.mesh.hosts[host] for host in found]
    own = [address for host in hosts for address in (*host.addresses, *host.aliases, host.name)]
    spellings.update(map(spelling, own))
    if family := ip_version_of(name):
        return End(spellings, set(found), {family})
    has: set[IpVersion] = {family for one in spellings if (family := ip_version_of(one))}
    has.update(family for host in hosts for _, family in host.addresses_by_version)
    if found and None not in found.values():  # the name of one family's address
        has = {family for family in found.values() if family}
    return End(spellings, set(found), _by_rule(has or {4, 6}, rule))


def _by_rule(has: set[IpVersion], rule: str) -> set[IpVersion]:
    if rule == "v4v6":
        return has
    wanted: set[IpVersion] = {4 if rule.endswith("4") else 6}
    return has & wanted or (has if rule.startswith("prefer") else set())
