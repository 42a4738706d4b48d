"""Dashboards: MaDDash's, which list its grids, and ours, which list the grids behind their checks."""

from collections.abc import Iterable

from probes.mesh.dashboardreader import MAX_DASHBOARDS
from probes.mesh.foreign.maddash.fields import some
from probes.mesh.foreign.names import as_label, as_name
from probes.mesh.foreign.translation import Translation

_LONGEST_NAME = 300


def their_name(text: str) -> str:
    """Spaces stay as they are, since the name is in bookmarks."""
    return "".join(c if c.isprintable() else " " for c in text[:_LONGEST_NAME]).strip() or "unnamed"


def grids_behind(into: Translation, names: Iterable[str]) -> list[str]:
    theirs = into.maddash.get("grids", {})
    return list(dict.fromkeys(check["grid"] for name in names if name in theirs for check in theirs[name]["checks"]))


def add_dashboards(into: Translation, wanted: dict[str, list[str]], file: str) -> None:
    """Ours are all written again, since a MaDDash grid may have been replaced."""
    theirs, left_out = into.maddash.get("dashboards", {}), []
    for title, names in wanted.items():
        if title not in theirs and len(theirs) >= MAX_DASHBOARDS:
            left_out.append(title)
        elif names:
            theirs[title] = list(dict.fromkeys([*theirs.get(title, []), *names]))
    if left_out:
        into.warn(file, "", f"a mesh may have {MAX_DASHBOARDS} dashboards, so these are left out: {some(left_out)}")
    if theirs:
        into.maddash["dashboards"] = theirs
    into.dashboards.clear()
    for title, names in theirs.items():
        if grids := grids_behind(into, names):
            into.dashboards[as_name(slug(title), into.dashboards)] = {"title": as_label(title), "grids": grids}


def slug(text: str) -> str:
    return "-".join("".join(c if c.isalnum() else " " for c in text.lower()).split())
