"""pSConfig templates, perfSONAR's way of saying which hosts test to which."""

from typing import Any

from probes.mesh.foreign.names import as_label
from probes.mesh.foreign.node import root
from probes.mesh.foreign.psconfig.tasks import Tasks
from probes.mesh.foreign.psconfig.template import Template
from probes.mesh.foreign.translation import Translation


def add_template(data: dict[str, Any], file: str, into: Translation, includes: dict[str, Any]) -> None:
    """`includes` holds the only other files that may be read, each under the name that the template gives it."""
    template = Template(root(data, file), includes)
    Tasks(template, into).add_all()
    into.name = into.name or as_label(template.title) or None
    for source in template.sources:
        source.report(into)
