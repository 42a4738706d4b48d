"""Carrying edits made on the centre over to a new version of the file that they were made to."""

from typing import Any

from probes.mesh import document
from probes.mesh.rewrite import as_data, dump, rewrite
from probes.text import unpasted

_ABSENT = object()


def merged(base: str, edited: str, new: str) -> str:
    """Where both changed one setting, the edit stays. What the new version removes goes, edited or not."""
    if edited == base:
        return new
    if new == base:
        return edited
    was, ours, theirs = (as_data(document.load(unpasted(text), "mesh")) for text in (base, edited, new))
    wanted = _merge(was, ours, theirs)
    return rewrite(edited, wanted) or dump(wanted)


def _merge(was: Any, ours: Any, theirs: Any) -> Any:
    if ours == was or (theirs is _ABSENT and was is not _ABSENT):
        return theirs
    if not isinstance(ours, dict) or not isinstance(theirs, dict):
        return ours
    was = was if isinstance(was, dict) else {}
    each = {key: _merge(*(one.get(key, _ABSENT) for one in (was, ours, theirs))) for key in ours | theirs}
    return {key: value for key, value in each.items() if value is not _ABSENT}
