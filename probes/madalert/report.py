"""Applying a rule to a grid's statuses."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec import Struct, field

from probes.madalert.rules import (
    CRITICAL,
    HIGHEST_STATUS,
    MAINTENANCE,
    NOT_RUN,
    OK,
    UNKNOWN,
    WARNING,
    ForEachSite,
    Leaf,
    MatchFirst,
    Problem,
    Rule,
    Selector,
    Share,
    Weighted,
)

NO_CHECK = HIGHEST_STATUS + 1


@dataclass(frozen=True)
class Statuses:
    name: str
    rows: Sequence[str]  # labels, and those that are alike are one site
    columns: Sequence[str]
    bands: Sequence[bytes]  # for each of a cell's checks, every cell's status or NO_CHECK, row by row


class Entry(Struct, omit_defaults=True):
    """Of the grid or of one site."""

    stats: list[int]  # checks, by status
    severity: int
    problems: list[Problem] = []

    def add(self, problem: Problem) -> None:
        self.problems.append(problem)
        self.severity = max(self.severity, problem.severity)


class Report(Struct):
    mesh: dict[str, str]
    overall: Entry = field(name="global")
    sites: dict[str, Entry]

    @property
    def entries(self) -> list[Entry]:
        return [self.overall, *self.sites.values()]


class _Tally:
    """How many of the selected checks have each status. Many rules share a selector, so each is counted once."""

    def __init__(self, grid: Statuses) -> None:
        self._bands, self._width = grid.bands, len(grid.columns)
        self._rows, self._columns = _places(grid.rows), _places(grid.columns)
        self._counted: dict[tuple[Selector, str], Counter[int]] = {}

    def of(self, selector: Selector, site: str) -> Counter[int]:
        if (counts := self._counted.get((selector, site))) is None:
            taken, twice = self._select(selector, site)
            counts = Counter({status: taken.count(status) for status in set(taken) - {NO_CHECK}}) - Counter(twice)
            self._counted[selector, site] = counts
        return counts

    def _select(self, selector: Selector, site: str) -> tuple[bytes, bytes]:
        """The statuses, and those among them that were taken from both the site's row and its column."""
        scope, in_row, in_column = selector.scope, self._band(selector.row_index), self._band(selector.column_index)
        if scope == "grid":
            return b"".join(self._bands), b""
        if scope == "cell":
            return self._cells(selector.row_site, site, in_row) + self._cells(
                site, selector.column_site, in_column
            ), b""
        if scope == "column" or (scope == "check" and selector.row_index is None):
            in_row = []
        if scope == "row" or (scope == "check" and selector.column_index is None):
            in_column = []
        width = self._width
        rows = (band[row * width : (row + 1) * width] for band in in_row for row in self._rows[site])
        columns = (band[column::width] for band in in_column for column in self._columns[site])
        overlap = in_row and in_column and selector.row_index == selector.column_index
        return b"".join([*rows, *columns]), self._cells(site, site, in_row) if overlap else b""

    def _band(self, index: int | None) -> Sequence[bytes]:
        return self._bands if index is None else self._bands[index : index + 1]

    def _cells(self, row_site: str | None, column_site: str | None, bands: Iterable[bytes]) -> bytes:
        places = [row * self._width + column for row in self._rows[row_site] for column in self._columns[column_site]]
        return bytes(band[place] for band in bands for place in places)


def _places(labels: Sequence[str]) -> defaultdict[str | None, list[int]]:
    places = defaultdict[str | None, list[int]](list)
    for place, label in enumerate(labels):
        places[label].append(place)
    return places


def _matches(match: Share | Weighted, counts: Counter[int]) -> bool:
    if isinstance(match, Share):
        weights = {status: float(status == match.status) for status in counts}
    else:
        weights = {status: weight for status, weight in enumerate(match.weights) if 0 <= weight <= 1}
    total = sum(counts[status] for status in weights)
    return total > 0 and sum(weight * counts[status] for status, weight in weights.items()) / total >= match.threshold


def make_report(grid: Statuses, rule: Rule) -> Report:
    tally, whole = _Tally(grid), Selector("grid")
    slots = max([MAINTENANCE, *tally.of(whole, "")]) + 1

    def entry(selector: Selector, site: str) -> Entry:
        counts = tally.of(selector, site)
        return Entry([counts[status] for status in range(slots)], OK)

    sites = {site: entry(Selector("site"), site) for site in dict.fromkeys([*grid.rows, *grid.columns])}
    report = Report({"name": grid.name}, entry(whole, ""), sites)

    def apply(rule: Rule, site: str | None) -> bool:
        if isinstance(rule, Leaf):
            site = rule.site or site
            if matched := _matches(rule.match, tally.of(rule.selector, site or "")):
                (report.overall if site is None else sites[site]).add(rule.problem)
            return matched
        if isinstance(rule, MatchFirst):
            return any(apply(one, site) for one in rule.rules)
        if isinstance(rule, ForEachSite):
            return sum(apply(rule.rule, one) for one in sites) > 0
        return sum(apply(one, site) for one in rule.rules) > 0

    apply(rule, None)
    return report


def flag_unmeasured(report: Report) -> None:
    """Rules can leave a grid or site that has no data at severity 0, which Nagios shows green."""
    advice = "Open one of its cells in Meshglass: the reason says why there is no result"
    for entry in report.entries:
        measured = entry.stats[OK] + entry.stats[WARNING] + entry.stats[CRITICAL]
        if (
            entry.severity == OK
            and not measured
            and (entry.stats[UNKNOWN] or entry.stats[NOT_RUN] or not any(entry.stats))
        ):
            entry.add(Problem("No check has a current result", UNKNOWN, "CONFIGURATION", (advice,)))
