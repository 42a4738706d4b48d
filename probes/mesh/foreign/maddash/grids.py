"""A maddash.yaml's grids, as hosts, tests and grids of ours."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from probes.addresses import ip_version_of
from probes.mesh.foreign.maddash.boards import grids_behind, slug, their_name
from probes.mesh.foreign.maddash.cells import Band, BandReader, cells_of
from probes.mesh.foreign.maddash.commands import Measure
from probes.mesh.foreign.maddash.fields import Field, some
from probes.mesh.foreign.maddash.measuring import Pair, Tests
from probes.mesh.foreign.maddash.members import Hosts, Member, read_members
from probes.mesh.foreign.maddash.ranges import Thresholds, UntranslatableError
from probes.mesh.foreign.maddash.rules import Rule, add_grid, grid_entry
from probes.mesh.foreign.translation import Entry
from probes.mesh.gridreader import MAX_GRIDS, MAX_OVERRIDES
from probes.mesh.hostreader import MAX_HOSTS
from probes.mesh.maddash import STATUS_LABELS
from probes.mesh.maddashreader import LONGEST_TEXT, MOST_CHECKS
from probes.text import plural, unknown
from probes.units import format_seconds

MOST_CELL_CHECKS = 200_000
_KEYS = ["name", "rows", "columns", "checks", "rowOrder", "colOrder", "excludeSelf", "columnAlgorithm"]
_KEYS += ["excludeChecks", "statusLabels", "report"]


@dataclass
class _Shared:
    """Checks that one grid of ours can stand for."""

    measure: Measure
    rule: Rule
    limits: dict[Pair, Thresholds] = field(default_factory=dict)
    bands: list[Band] = field(default_factory=list)


def add_grids(root: Field) -> None:
    grids, members = root["grids"].items(), read_members(root["groupMembers"])
    if len(grids) > MAX_GRIDS:
        root["grids"].fail(f"there are {len(grids):,} grids, and the limit is {MAX_GRIDS:,}")
    groups = {
        name: [members.setdefault(member, Member(member)) for member in listed.texts()]
        for name, listed in root["groups"].entries().items()
    }
    checks, size = root["checks"].entries(), 0
    for grid in grids:
        rows, columns = (_group(grid[side], groups) for side in ("rows", "columns"))
        if len(keys := grid["checks"].texts()) > MOST_CHECKS:
            grid["checks"].fail(f"a grid may have {MOST_CHECKS} checks at most")
        if (size := size + len(rows) * len(columns) * max(1, len(keys))) > MOST_CELL_CHECKS:
            grid.fail(f"rows x columns x checks pass the limit of {MOST_CELL_CHECKS:,} for a file")
        if missing := [key for key in keys if key not in checks]:
            grid["checks"].fail(unknown("check", missing[0], checks))
    if unused := sorted(checks.keys() - {key for grid in grids for key in grid["checks"].texts()}):
        root["checks"].warn(f"no grid uses these, so they have no effect: {some(unused)}")
    if not grids:
        return
    reader, hosts, tests = BandReader(), Hosts(root.into), Tests(root.into, root.file)
    seen: set[str] = set()
    for grid in grids:
        grid.warn_of_others(*_KEYS)
        if (name := their_name(grid["name"].text())) in seen:
            grid.warn(f"an earlier grid is named '{name}' too, so this one is left out")
            continue
        seen.add(name)
        cells = cells_of(grid, groups[grid["rows"].text()], groups[grid["columns"].text()])
        bands = [band for key in grid["checks"].texts() if (band := reader.band(checks[key], cells))]
        try:
            if not bands:
                raise UntranslatableError("it has no check that we can read" if cells else "it has no cells")
            host_of = _hosts(bands, hosts)
        except UntranslatableError as error:
            grid.warn(f"the grid '{name}' is left out: {error}")
        else:
            _add(grid, name, _share(bands, host_of), tests, _layout(grid, groups, bands, host_of))


def _group(name: Field, groups: dict[str, list[Member]]) -> list[Member]:
    if name.text() not in groups:
        name.fail(unknown("group", name.text(), groups))
    if len(members := groups[name.text()]) > MAX_HOSTS:
        name.fail(f"this group has {len(members):,} members, and the limit is {MAX_HOSTS:,}")
    return members


def _hosts(bands: list[Band], hosts: Hosts) -> dict[str, str]:
    """Our host for each member's id. Its commonest address leads."""
    members, addresses = {}, defaultdict[str, Counter[str]](Counter)
    for ask in (ask for band in bands for ask in band.asks):
        for member, address in zip((ask.source, ask.dest), ask.addresses, strict=True):
            members[member.id] = member
            addresses[member.id][address] += 1
    host_of: dict[str, str] = {}
    for name, member in members.items():
        host_of[name] = hosts.of(member, [address for address, _ in addresses[name].most_common()], host_of.values())
    return host_of


def _share(bands: list[Band], host_of: dict[str, str]) -> list[_Shared]:
    shared: list[_Shared] = []
    for band in bands:
        limits = {(host_of[source.id], host_of[dest.id]): one for source, dest, one in band.paths()}
        measure = band.measure
        if all(6 in map(ip_version_of, ask.addresses) for ask in band.asks):
            measure = measure._replace(ip_version=6)
        for one in shared:
            if (one.measure, one.rule) == (measure, band.rule) and all(
                one.limits.get(pair, mine) == mine for pair, mine in limits.items()
            ):
                break
        else:
            shared.append(one := _Shared(measure, band.rule))
        one.limits |= limits
        one.bands.append(band)
    return shared


def _add(grid: Field, name: str, shared: list[_Shared], tests: Tests, layout: Entry) -> None:
    into, first, checks = grid.into, shared[0], dict[str, Entry]()
    # The file holds what its site really ran, so it wins over a grid generated from a template.
    theirs = into.maddash.setdefault("grids", {})
    if replaced := grids_behind(into, [name]):
        del theirs[name]
        for generated in set(replaced) - set(grids_behind(into, theirs)):
            del into.grids[generated]
    for one in shared:
        title = name if one is first else f"{name} ({one.bands[0].check['name'].text()})"
        short = title if re.fullmatch(r"[\w.-]+", title) else slug(title)
        # Our grids all run from source to destination, so a title that says "Reverse" would mislead.
        if one.bands[0].reverse and one.rule.metric == first.rule.metric and one.rule.range_s != first.rule.range_s:
            title = f"{name}, over {format_seconds(one.rule.range_s)}"
        alike = [other for other in shared if other.measure == one.measure]
        pairs = dict.fromkeys(pair for other in alike for pair in other.limits)
        usual = Counter(one.limits.values()).most_common(1)[0][0]
        try:
            overrides = _overrides(one.limits, usual)
            test = tests.of(short, one.measure, pairs, layout, min(other.rule.range_s for other in alike))
            entry = grid_entry(test, tests.every_s[test], one.rule, usual)
            ours = add_grid(into, short, title, entry | ({"overrides": overrides} if overrides else {}))
        except UntranslatableError as error:
            grid.warn(f"'{title}' is left out: {error}")
            continue
        if extra := len(tests.pairs[test]) - len(one.limits):
            grid.warn(f"our grid {ours} shows all of test {test}, so it judges {plural(extra, 'more path')}")
        for band in one.bands:
            check: Entry = {"name": their_name(band.check["name"].text()), "grid": ours}
            if band.reverse:
                check["reverse"] = True
            if description := band.check["description"].text("")[:LONGEST_TEXT]:
                check["description"] = description
            if checks.setdefault(check["name"], check) is not check:
                grid.warn(f"two checks are named '{check['name']}', and MaDDash's clients see only the first")
    if checks:
        theirs[name] = {"checks": list(checks.values()), **layout}


def _overrides(limits: dict[Pair, Thresholds], usual: Thresholds) -> list[Entry]:
    dests_of, sources_of = defaultdict(list), defaultdict(list)
    for (source, dest), own in limits.items():
        if own != usual:
            dests_of[own, source].append(dest)
    for (own, source), dests in dests_of.items():
        sources_of[own, tuple(dests)].append(source)
    if len(sources_of) > MAX_OVERRIDES:
        raise UntranslatableError(f"its cells' own limits need more than {MAX_OVERRIDES:,} overrides")
    return [{"from": sources, "to": list(dests), **own._asdict()} for (own, dests), sources in sources_of.items()]


def _layout(grid: Field, groups: dict[str, list[Member]], bands: list[Band], host_of: dict[str, str]) -> Entry:
    cells = [(ask.dest, ask.source) if band.reverse else (ask.source, ask.dest) for band in bands for ask in band.asks]
    layout: Entry = {}
    for end, (side, order) in enumerate((("rows", "rowOrder"), ("columns", "colOrder"))):
        used = {cell[end].id for cell in cells}
        members = [member for member in groups[grid[side].text()] if member.id in used]
        if grid[order].text("") == "alphabetical":
            members.sort(key=lambda member: member.label)
        layout[side] = [host_of[member.id] for member in members]
    # Checks in one direction have only half of the paths anyway.
    half = grid["columnAlgorithm"].text("all").lower().removesuffix("self")
    if half != "all" and len({band.reverse for band in bands}) == 2:
        layout["columns_shown"] = half
    if report := grid["report"].text(""):
        layout["report"] = their_name(report)
    labels = grid["statusLabels"]
    labels.warn_of_others(*STATUS_LABELS, "extra")
    if labels["extra"].items():
        labels["extra"].warn("this has no effect: no check gives a state of its own, and maintenance has our label")
    if texts := {state: text[:LONGEST_TEXT] for state in STATUS_LABELS if (text := labels[state].text(""))}:
        layout["labels"] = texts
    return layout
