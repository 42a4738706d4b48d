"""Which links lose packets or add delay. docs/fault-location.md gives the method."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from alerts.diagnosis import link_signals
from alerts.diagnosis.finding import Link
from alerts.diagnosis.link_graph import Graph, links_of
from alerts.diagnosis.link_report import report
from alerts.diagnosis.link_search import Search
from alerts.diagnosis.link_table import Blocks, Rows, Table
from alerts.diagnosis.located import Located, Pair
from probes.results import Result

__all__ = ["Located", "common_links", "locate", "locate_blocks", "locate_in"]


def locate(results: Sequence[Result]) -> list[Located]:
    """One for each fault. A fault with neither suspects nor hosts is on paths that nothing known accounts for."""
    return [replace(one, ip_version=version) for version, table in _tables(results) for one in locate_in(table)]


def locate_in(table: Table) -> list[Located]:
    return locate_blocks(table.blocks(), Graph(table.traces.items()))


def locate_blocks(blocks: Blocks, graph: Graph) -> list[Located]:
    rows = Rows(blocks, graph)
    if not rows.tracks:
        return []
    return [one for measure in (link_signals.loss, link_signals.delay) for one in _search(rows, graph, measure(rows))]


def _search(rows: Rows, graph: Graph, signal: link_signals.Signal) -> list[Located]:
    return report(Search(rows, graph.parts, signal), graph) if signal.amount.any() else []


def _tables(results: Iterable[Result]) -> list[tuple[int | None, Table]]:
    by_version: dict[int | None, list[Result]] = defaultdict(list)
    for one in results:
        by_version[one.ip_version].append(one)
    if None in by_version and len(by_version) > 1:  # results that do not say join those that do
        for one in by_version.pop(None):
            by_version[6 if ":" in (one.dest or "") or 4 not in by_version else 4].append(one)
    tables = [(version, Table()) for version in sorted(by_version, key=lambda version: version or 0)]
    for version, table in tables:
        table.add(by_version[version])
    return tables


def common_links(
    results: Sequence[Result], bad_pairs: Iterable[Pair], good_pairs: Iterable[Pair], time: datetime | None
) -> list[Link]:
    """The links that every traced bad pair crossed at that time (None: last), and that no good pair surely did."""
    bad, at = set(bad_pairs), time.timestamp() if time else None
    good, links = set(good_pairs) - bad, []
    for _, table in _tables(one for one in results if one.kind == "trace"):
        graph = Graph(table.traces.items())
        traced = [pair for pair in bad if graph.is_traced(pair)] or list(bad & graph.spells.keys())
        crossed = Counter(part for pair in traced for part in graph.route(pair, graph.spell_at(pair, at)))
        cleared = {
            part for pair in good if graph.is_traced(pair) for part in graph.route(pair, graph.spell_at(pair, at))
        }
        common = [part for part, count in crossed.items() if count == len(traced)]
        parts = [part for part in common if part not in cleared]
        if not any(graph.parts[part].steps for part in parts):
            parts = [part for part in common if graph.parts[part].shared]
        taken = {step for pair in traced for step in graph.steps(pair, graph.spell_at(pair, at))}
        links += links_of(step for part in parts for step in graph.parts[part].steps & taken)
    return links
