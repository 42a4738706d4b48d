"""How results map to the rows of the three hypertables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from probes.results import MAX_ERROR_LENGTH, Delay, Kind, Result

_NO_DELAY = Delay()
_pack = msgspec.msgpack.encode


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, str]  # name -> SQL type, besides ts and series_id
    to_row: Callable[[Result], tuple[Any, ...]]
    from_row: Callable[[Sequence[Any]], Result]  # leaves the series' names and the time unset


def _error(result: Result) -> str | None:
    return result.error[:MAX_ERROR_LENGTH] if result.error and result.outcome == "failed" else None


def _latency_row(result: Result) -> tuple[Any, ...]:
    if result.outcome == "failed":
        return (None,) * 17 + (_error(result), result.error_code, result.warning)
    return (
        *(result.sent, result.lost, result.duplicates, result.reordered, result.host_dropped),
        *astuple(result.delay_ms or _NO_DELAY),
        *(result.jitter_ms, result.clock_error_ms, result.hops, result.clock_trusted),
        _pack(result.histogram) if result.histogram else None,
        *(None, None, result.warning),
    )


def _latency_result(row: Sequence[Any]) -> Result:
    sent, lost, duplicates, reordered, host_dropped = row[:5]
    delay = Delay(*row[5:12])
    jitter_ms, clock_error_ms, hops, clock_trusted, histogram, error, error_code, warning = row[12:]
    return Result(
        outcome="failed" if error else "measured",
        error=error,
        error_code=error_code,
        warning=warning,
        sent=sent,
        lost=lost,
        duplicates=duplicates,
        reordered=reordered,
        host_dropped=host_dropped,
        delay_ms=None if delay == _NO_DELAY else delay,
        jitter_ms=jitter_ms,
        clock_error_ms=clock_error_ms,
        clock_trusted=clock_trusted,
        hops=hops,
        histogram=msgspec.msgpack.decode(histogram, type=list[tuple[int, int]]) if histogram else None,
    )


def _body(result: Result) -> str:
    """Everything but what the series and the key already say."""
    if result.outcome == "failed":
        bare = Result(outcome="failed", error=_error(result), error_code=result.error_code, warning=result.warning)
    else:
        bare = replace(result, test=None, source=None, dest=None, time=None, kind=None, ip_version=None)
    return msgspec.json.encode(bare).decode()


def _throughput_row(result: Result) -> tuple[Any, ...]:
    if result.outcome == "failed":
        return None, None, _body(result)
    return result.throughput_bps, result.retransmits, _body(result)


def _from_body(row: Sequence[Any]) -> Result:
    return msgspec.json.decode(row[-1], type=Result)


LATENCY = Table(
    "latency",
    dict.fromkeys(["sent", "lost", "duplicates", "reordered", "host_dropped"], "int")
    | dict.fromkeys(["d_min", "d_p25", "d_median", "d_mean", "d_p75", "d_p95", "d_max"], "real")
    | {"jitter": "real", "clock_error": "real", "hops": "smallint", "clock_trusted": "bool", "histogram": "bytea"}
    | dict.fromkeys(["error", "error_code", "warning"], "text"),
    _latency_row,
    _latency_result,
)
THROUGHPUT = Table("throughput", {"bps": "float8", "retransmits": "int", "body": "jsonb"}, _throughput_row, _from_body)
TRACE = Table("trace", {"body": "jsonb"}, lambda result: (_body(result),), _from_body)

TABLES = (LATENCY, THROUGHPUT, TRACE)
TABLE_OF: dict[Kind, Table] = {"latency": LATENCY, "rtt": LATENCY, "throughput": THROUGHPUT, "trace": TRACE}
