"""How a MaDDash check judges, and the grid of ours that judges alike."""

from typing import NamedTuple

from probes.mesh import document
from probes.mesh.foreign.maddash.ranges import Thresholds, UntranslatableError
from probes.mesh.foreign.names import as_label, as_name
from probes.mesh.foreign.translation import Entry, ForeignError, Translation
from probes.mesh.gridreader import MAX_GRIDS, MAX_GRIDS_PER_TEST
from probes.mesh.hostreader import read_hosts
from probes.mesh.metrics import STATISTICS
from probes.mesh.model import Test
from probes.mesh.rewrite import dump, in_words
from probes.mesh.testreader import read_tests
from probes.text import unknown

LONGEST_RANGE_S = 365 * 86400
_MOST_CONFIRMING = 20


class Rule(NamedTuple):
    """All but its thresholds, which may differ from cell to cell."""

    metric: str
    range_s: int
    statistic: str | None = None
    attempts: int = 1
    retry_s: int = 0


def read_quantile(name: str) -> str:
    if name not in STATISTICS:
        raise UntranslatableError(unknown("quantile", name, STATISTICS))
    return name


def duration(seconds: float) -> str:
    size, unit = next((one for one in ((3600, "h"), (60, "m")) if seconds % one[0] == 0), (1, "s"))
    return f"{seconds / size:.10g}{unit}"


def grid_entry(test: str, every_s: float, rule: Rule, limits: Thresholds) -> Entry:
    # MaDDash retries on the clock, mostly with no new result. Only the results that come meanwhile can confirm.
    confirm = min(rule.attempts, 1 + int((rule.attempts - 1) * rule.retry_s // every_s), _MOST_CONFIRMING)
    entry: Entry = {"test": test, "metric": rule.metric, **limits._asdict(), "window": duration(rule.range_s)}
    # A run may slip by a whole interval. Where that can outlast the range, the default of three intervals holds.
    if rule.range_s > 2 * every_s:
        entry["stale_after"] = duration(rule.range_s)
    if rule.statistic:
        entry["statistic"] = rule.statistic
    if rule.metric == "loss":
        entry |= {"min_lost": 1, "whole_window": True}
    return entry | ({"confirm": confirm} if confirm > 1 else {})


def add_grid(into: Translation, name: str, title: str, entry: Entry) -> str:
    if len(into.grids) >= MAX_GRIDS:
        raise UntranslatableError(f"a mesh may have {MAX_GRIDS:,} grids at most")
    if grids_on(into, entry["test"]) >= MAX_GRIDS_PER_TEST:
        raise UntranslatableError(f"a test may have {MAX_GRIDS_PER_TEST} grids at most")
    name = as_name(name, into.grids)
    into.grids[name] = {"title": as_label(title)} | entry
    return name


def grids_on(into: Translation, test: str) -> int:
    return sum(grid["test"] == test for grid in into.grids.values())


def tests_so_far(into: Translation, file: str) -> dict[str, Test]:
    """Through the mesh file's own reader, which knows every default."""
    if not into.tests:
        return {}
    try:
        top = document.load(dump(in_words({"hosts": into.hosts, "tests": into.tests})), file).entries()
        written = read_tests(top["tests"], read_hosts(top["hosts"]))
    except document.MeshError as error:
        raise ForeignError(file, "", f"as a mesh file, {error.key or 'it is'}: {error.problem}") from error
    return {name: entry.tests[0] for name, entry in written.items()}
