"""The `dashboards` part of a mesh file."""

from probes.mesh.document import Value
from probes.mesh.hostreader import named_entries, read_label
from probes.mesh.model import Dashboard, Grid

MAX_DASHBOARDS = 200


def read_dashboards(section: Value, grids: dict[str, Grid]) -> dict[str, Dashboard]:
    dashboards = {}
    for name, value in named_entries(section, MAX_DASHBOARDS).items():
        settings = value.settings(["title", "grids"]) if value.is_mapping else {"grids": value}
        if "grids" not in settings or not (listed := settings["grids"].items()):
            value.fail("it has no grids. List them like `grids: [loss, speed]`.")
        title = read_label(settings["title"]) if "title" in settings else name
        dashboards[name] = Dashboard(name, title, tuple(dict.fromkeys(item.choice("grid", grids) for item in listed)))
    return dashboards
