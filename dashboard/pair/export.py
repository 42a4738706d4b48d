"""A pair's range as files."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from dashboard.pair.ends import Pair
from dashboard.spreadsheet import labelled_csv
from probes.errors import MeshglassError
from probes.results import Delay, Result
from probes.storage import read

MOST_RESULTS, _PAGE = 200_000, 5000
_RESULT_FIELDS = """test source dest ip_version time kind outcome error sent lost duplicates reordered host_dropped
    jitter_ms clock_trusted clock_error_ms throughput_bps retransmits reached path_mtu hops
    ipdv_ms conditional_loss_percent status answer time_ms"""
_SERIES_FIELDS = ("test", "kind", "source", "dest", "ip_version", "bucket_s")


def _cell(value: object) -> object:
    return " ".join(",".join(hop) or "*" for hop in value) if isinstance(value, list) else value


def results_csv(results: Iterable[Result], simulated: bool) -> str:
    fields, quantiles = _RESULT_FIELDS.split(), Delay.__struct_fields__

    def row(result: Result) -> list[object]:
        delay = result.delay_ms or Delay()
        return [*(_cell(getattr(result, f)) for f in fields), *(getattr(delay, q) for q in quantiles)]

    return labelled_csv([*fields, *(f"delay_{name}_ms" for name in quantiles)], map(row, results), simulated)


def all_results(pair: Pair, start: datetime, end: datetime) -> Iterator[Result]:
    """A page at a time, since all at once would take ten times the memory of their CSV."""
    if read.count(pair.series, start, end) > MOST_RESULTS:
        raise MeshglassError(
            f"that range holds more than {MOST_RESULTS:,} results; shorten it, or page through /api/v1/results"
        )
    for info in sorted(pair.series, key=lambda info: info.id):
        after = read.BEGINNING
        while entries := read.page([info], max(start, after), end, (info.id, after), _PAGE):
            yield from (entry.result for entry in entries)
            after = entries[-1].result.time or end


def points_csv(series: list[dict[str, Any]], simulated: bool) -> str:
    """A row for each point. A plugin's point has one for each item of its performance data."""
    records = []
    for one in series:
        for point in one["points"]:
            record = {name: one[name] for name in _SERIES_FIELDS} | point
            values = record.pop("values", None) or {}
            items = [dict(zip(("label", "mean", "min", "max"), (k, *v), strict=True)) for k, v in values.items()]
            records += [record | item for item in items or [{}]]
    fields = list(dict.fromkeys([*_SERIES_FIELDS, "time", *(name for record in records for name in record)]))
    return labelled_csv(fields, ([record.get(name) for name in fields] for record in records), simulated)
