"""Carrying edits made on the centre over to a new version of the file that they were made to."""

from typing import Any

from probes.mesh import document
from probes.mesh.edits import resolve
from probes.mesh.rewrite import as_data, dump, flow, rewrite
from probes.text import unpasted

_ABSENT = object()
_SECTIONS = (
    *(("tests",), ("grids",), ("dashboards",), ("routers",)),
    *(("maddash",), ("maddash", "members"), ("maddash", "reports")),
)


def merged(base: str, edited: str, new: str) -> str:
    """Where both changed one setting, the edit stays. What the new version removes goes, edited or not."""
    if edited == base:
        return new
    if new == base:
        return edited
    was, ours, theirs = (as_data(document.load(unpasted(text), "mesh")) for text in (base, edited, new))
    wanted = _merge(was, ours, theirs, ())
    for test in wanted["tests"].values() if isinstance(wanted.get("tests"), dict) else ():
        _fit_exclusions(test, wanted.get("hosts") or {})
    return rewrite(edited, wanted) or dump(wanted)


def _merge(was: Any, ours: Any, theirs: Any, path: tuple[str, ...]) -> Any:
    if ours == was:
        return theirs
    if theirs == was:
        return ours
    if (empty := _when_absent(path)) is not None:
        was, ours, theirs = (empty if one in (_ABSENT, None) else one for one in (was, ours, theirs))
    if theirs is _ABSENT:
        return _ABSENT
    if isinstance(ours, dict) and isinstance(theirs, dict):
        was = was if isinstance(was, dict) else {}
        each = {
            key: _merge(was.get(key, _ABSENT), ours.get(key, _ABSENT), theirs.get(key, _ABSENT), (*path, key))
            for key in ours | theirs
        }
        kept = {key: value for key, value in each.items() if value is not _ABSENT}
        is_bare_dashboard = path[:-1] == ("dashboards",) and each.get("grids") is _ABSENT
        return kept if kept and not is_bare_dashboard else _ABSENT
    if path[-1] != "address" and all(map(_lists_names, (was, ours, theirs))):
        before, mine, now = ({flow(item): item for item in one} for one in (was, ours, theirs))
        gone = before.keys() - (mine.keys() & now.keys())
        return [item for key, item in (mine | now).items() if key not in gone] or _ABSENT
    return ours


def _when_absent(path: tuple[str, ...]) -> Any:
    """These only hold things, so a version without one has removed no more than what it had there."""
    if path in _SECTIONS:
        return {}
    return [] if len(path) == 3 and path[2] in ("exclude", "aliases") else None


def _lists_names(value: Any) -> bool:
    """Or pairs of them. Overrides and rules depend on each other, so a list of those is one setting."""
    return isinstance(value, list) and not any(isinstance(item, dict) for item in value)


def _fit_exclusions(test: dict[str, Any], hosts: dict[str, Any]) -> None:
    """A pair that was left out must not hold up a version that drops one of its hosts, or that lists its pairs."""
    if not isinstance(exclude := test.get("exclude"), list) or not all(isinstance(pair, list) for pair in exclude):
        return
    test["exclude"] = [pair for pair in exclude if all(resolve(name, hosts) in hosts for name in pair)]
    if "pairs" in test and "direction" not in test:
        left_out = {*map(flow, exclude)}
        test["pairs"], test["exclude"] = [pair for pair in test["pairs"] if flow(pair) not in left_out], []
    if not test["exclude"]:
        del test["exclude"]
