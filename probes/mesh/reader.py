"""The mesh file, into a Mesh. Any error stops the whole read, so nothing is half applied."""

from dataclasses import dataclass
from pathlib import Path

from probes.mesh import document
from probes.mesh.calendar import overbooking
from probes.mesh.confirmreader import read_confirming
from probes.mesh.dashboardreader import read_dashboards
from probes.mesh.gridreader import read_grids
from probes.mesh.hostreader import read_hosts, read_label
from probes.mesh.maddash import Maddash
from probes.mesh.maddashreader import read_maddash
from probes.mesh.model import Confirming, Mesh
from probes.mesh.routerreader import read_routers
from probes.mesh.testreader import read_tests
from probes.mesh.warnings import warnings_for
from probes.text import read_text, unpasted

MAX_FILE_BYTES = 1_000_000
_SECTIONS = ["name", "hosts", "tests", "grids", "dashboards", "routers", "simulated", "confirming", "maddash"]


@dataclass(frozen=True)
class Reading:
    mesh: Mesh
    warnings: list[str]


def read_mesh_text(path: Path) -> str:
    return read_text(path, MAX_FILE_BYTES)


def parse_mesh(text: str, file: str = "mesh") -> Reading:
    root = document.load(unpasted(text), file)
    if not root.is_mapping:
        root.fail("this is not a mesh file. It needs `hosts:` and `tests:`.")
    top = root.settings(_SECTIONS)
    if "hosts" not in top:
        root.fail("the key 'hosts' is missing. List the hosts under it, like `ams: 192.0.2.10`.")
    hosts = read_hosts(top["hosts"])
    written = read_tests(top["tests"], hosts) if "tests" in top else {}
    grids = read_grids(top.get("grids"), written, hosts)
    maddash, left_out = read_maddash(top["maddash"], hosts, grids) if "maddash" in top else (Maddash(), [])
    mesh = Mesh(
        name=read_label(top["name"]) if "name" in top else "Meshglass",
        hosts=hosts,
        tests={test.name: test for entry in written.values() for test in entry.tests},
        grids=grids,
        dashboards=read_dashboards(top["dashboards"], grids) if "dashboards" in top else {},
        simulated="simulated" in top and top["simulated"].flag(),
        confirming=read_confirming(top["confirming"]) if "confirming" in top else Confirming(),
        maddash=maddash,
        routers=read_routers(top["routers"], hosts) if "routers" in top else {},
    )
    if refusal := overbooking(mesh):
        name, arithmetic = refusal
        next(entry for entry in written.values() if mesh.tests[name] in entry.tests).every.fail(arithmetic)
    return Reading(mesh, [*warnings_for(mesh), *left_out])
