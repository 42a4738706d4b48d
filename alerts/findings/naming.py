"""The names that people gave to hops and links."""

from alerts.diagnosis.finding import Link
from alerts.diagnosis.names import Names
from alerts.findings.models import Name
from probes.mesh.model import Mesh


def current_names(mesh: Mesh) -> Names:
    """A host's addresses go by the host's name."""
    given = list(Name.objects.values_list("start", "end", "name"))
    hosts = {address: host.name for host in mesh.hosts.values() for address in host.addresses}
    hops = {start: name for start, end, name in given if not end}
    return Names(hops | hosts, {Link(start, end): name for start, end, name in given if end})
