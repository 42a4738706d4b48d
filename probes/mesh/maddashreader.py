"""The `maddash` part of a mesh file. It only names things, so a name that has gone is a warning and not an error."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import cast, get_args

from msgspec.structs import replace

from probes.madalert.builtin import built_in
from probes.madalert.reader import read_rule
from probes.mesh.document import Value
from probes.mesh.maddash import LONGEST_NAME, STATUS_LABELS, ColumnsShown, Maddash, MaddashCheck, MaddashGrid, Member
from probes.text import plural

LONGEST_TEXT = 2000
MOST_ENTRIES = 2000  # of grids, of dashboards and of reports
MOST_CHECKS = 20  # in a grid


def read_maddash(section: Value, hosts: Collection[str], grids: Collection[str]) -> tuple[Maddash, list[str]]:
    """The section without the names that are unknown, and warnings about those."""
    settings = section.settings(["grids", "dashboards", "reports", "default_report", "members"])
    reports = {name: read_rule(value) for name, value in _named(settings.get("reports")).items()}
    names = _Names(hosts, grids, reports)
    read = {name: _read_grid(value, names) for name, value in _named(settings.get("grids")).items()}
    shown = {name: grid for name, grid in read.items() if grid.checks}
    dashboards = None
    if "dashboards" in settings:
        known = {*shown, *grids}
        dashboards = {
            name: names.kept("grid", map(_name, value.items()), known)
            for name, value in _named(settings["dashboards"]).items()
        }
    written = settings["members"].entries() if "members" in settings else {}
    members = {host: _read_member(written[host]) for host in names.kept("host", written, hosts)}
    clashes = _drop_shared_ids(members, hosts)
    maddash = Maddash(shown, dashboards, reports, names.report(settings.get("default_report")), members)
    return maddash, [*names.warnings(), *clashes]


class _Names:
    """What the section may refer to, and what it named in vain."""

    def __init__(self, hosts: Collection[str], grids: Collection[str], reports: Collection[str]) -> None:
        self.hosts, self.grids, self._reports = hosts, grids, reports
        self._unknown: dict[str, dict[str, None]] = defaultdict(dict)

    def kept(self, what: str, given: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
        names = dict.fromkeys(given)
        self._unknown[what] |= {name: None for name in names if name not in known}
        return tuple(name for name in names if name in known)

    def report(self, value: Value | None) -> str | None:
        if value is None:
            return None
        name = _name(value)
        return name if built_in(name) or self.kept("report", [name], self._reports) else None

    def warnings(self) -> list[str]:
        return [
            f"maddash: left out {plural(len(names), f'unknown {what}')}: "
            + ", ".join(map(repr, list(names)[:4]))
            + ", ..." * (len(names) > 4)
            for what, names in self._unknown.items()
            if names
        ]


def _name(value: Value) -> str:
    if not (name := value.text(LONGEST_NAME)).isprintable():
        value.fail("this holds a control character. Remove it.")
    return name


def _text(value: Value) -> str:
    """Free text, which may be empty."""
    return value.text(LONGEST_TEXT) if value.is_mapping or str(value.node.value).strip() else ""


def _named(section: Value | None) -> dict[str, Value]:
    entries = section.entries(longest=LONGEST_NAME) if section else {}
    if section and len(entries) > MOST_ENTRIES:
        section.fail(f"there are {len(entries):,} entries, and the limit is {MOST_ENTRIES:,}. Split the mesh.")
    for name, value in entries.items():
        if not name.isprintable():
            value.fail("this name holds a control character. Remove it.")
    return entries


def _read_grid(value: Value, names: _Names) -> MaddashGrid:
    settings = value.settings(["checks", "rows", "columns", "columns_shown", "report", "labels"])
    listed = settings["checks"].items() if "checks" in settings else []
    if not 1 <= len(listed) <= MOST_CHECKS:
        value.fail(f"it needs 1 to {MOST_CHECKS} checks. List them like `checks: [{{name: Loss, grid: loss}}]`.")
    checks: dict[str, MaddashCheck] = {}
    for item in listed:
        check = _read_check(item)
        if checks.setdefault(check.name, check) is not check:
            item.fail(f"there are two checks named '{check.name}'. Rename one.")
    grids = names.kept("grid", (check.grid for check in checks.values()), names.grids)
    rows, columns = (
        names.kept("host", (item.text() for item in settings[key].items()), names.hosts) if key in settings else None
        for key in ("rows", "columns")
    )
    shown = settings["columns_shown"].choice("choice", get_args(ColumnsShown)) if "columns_shown" in settings else "all"
    labels = settings["labels"].settings(STATUS_LABELS) if "labels" in settings else {}
    return MaddashGrid(
        tuple(check for check in checks.values() if check.grid in grids),
        rows,
        columns,
        cast(ColumnsShown, shown),
        names.report(settings.get("report")),
        {status: _text(label) for status, label in labels.items()},
    )


def _read_check(value: Value) -> MaddashCheck:
    settings = value.settings(["name", "grid", "reverse", "description"])
    for key in ("name", "grid"):
        if key not in settings:
            value.fail(f"the key '{key}' is missing. Write a check like {{name: Loss, grid: loss}}.")
    return MaddashCheck(
        _name(settings["name"]),
        settings["grid"].text(),
        "reverse" in settings and settings["reverse"].flag(),
        _text(settings["description"]) if "description" in settings else None,
    )


def _read_member(value: Value) -> Member:
    entries = value.entries()
    given_id, by_other_end = entries.pop("id", None), entries.pop("map", None)
    return Member(
        _name(given_id) if given_id else None,
        {key.lower(): _text(item) for key, item in entries.items()},
        {
            other: {key: _text(item) for key, item in properties.entries().items()}
            for other, properties in _named(by_other_end).items()
        },
    )


def _drop_shared_ids(members: dict[str, Member], hosts: Collection[str]) -> list[str]:
    """An id is how a URL tells hosts apart. Going back to a name may free one id and take another."""
    warnings: list[str] = []
    while True:
        holders = Counter((members[host].id if host in members else None) or host for host in hosts)
        clashing = [host for host, member in members.items() if member.id and holders[member.id] > 1]
        if not clashing:
            return warnings
        for host in clashing:
            warnings.append(f"maddash: {host} goes by its name, since another host has the id '{members[host].id}' too")
            members[host] = replace(members[host], id=None)
