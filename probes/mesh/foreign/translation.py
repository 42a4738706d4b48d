"""A mesh file in the making, to which each of perfSONAR's and MaDDash's files adds its part."""

from dataclasses import dataclass, field
from typing import Any

from probes.errors import MeshglassError
from probes.text import one_line

Entry = dict[str, Any]  # a host, test, grid or dashboard, with the keys of a mesh file


class ForeignError(MeshglassError):
    """`path` is a JSON pointer into the file, and `code` a word for the kind of fault."""

    def __init__(self, file: str, path: str, problem: str, code: str = "invalid") -> None:
        where = f"{file}: {one_line(path)}: " if path else f"{file}: "
        super().__init__("".join(c if c.isprintable() else repr(c)[1:-1] for c in where + problem))
        self.path, self.code = path, code


@dataclass
class Task:
    """A task of a template, with what MaDDash needed to draw it."""

    name: str
    type: str  # pScheduler's, like latencybg
    kind: str | None  # ours, if we have one
    pairs: list[tuple[str, ...]]  # addresses as written: end 0, and end 1 unless its group is a list
    tests: list[str] = field(default_factory=list)  # ours that stand for it; none if it cannot run
    template_title: str = ""
    display_name: str | None = None
    dashboards: list[str] = field(default_factory=list)  # display-task-group
    rows: list[str] = field(default_factory=list)  # our hosts
    columns: list[str] = field(default_factory=list)
    unidirectional: bool = False
    archivers: list[str] = field(default_factory=list)  # the kinds of its archives, like esmond
    written: dict[str, Any] = field(default_factory=dict)  # {"task", "test", "group"}, as in the template


@dataclass
class Translation:
    name: str | None = None
    hosts: dict[str, Entry] = field(default_factory=dict)
    tests: dict[str, Entry] = field(default_factory=dict)
    grids: dict[str, Entry] = field(default_factory=dict)
    dashboards: dict[str, Entry] = field(default_factory=dict)
    maddash: dict[str, Any] = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    channels: list[Entry] = field(default_factory=list)  # kept out of the mesh file, since they hold secrets
    warnings: list[str] = field(default_factory=list)

    def warn(self, file: str, path: str, text: str) -> None:
        self.warnings.append(str(ForeignError(file, path, text)))

    def document(self) -> dict[str, Any]:
        sections = ("name", "hosts", "tests", "grids", "dashboards", "maddash")
        return {key: section for key in sections if (section := getattr(self, key))}
