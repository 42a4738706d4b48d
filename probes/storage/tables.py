"""How results map to the rows of the hypertables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from probes.results import MAX_ERROR_LENGTH, SERVICE_KINDS, Delay, Kind, OwnTest, Result
from probes.storage import histograms

_NO_DELAY = Delay()
_KEPT_ELSEWHERE = dict.fromkeys(["test", "source", "dest", "time", "kind", "ip_version", "run", "command", "output"])
_KEPT_ELSEWHERE["capture"] = None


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
        return (None,) * 19 + (_error(result), result.error_code, result.warning, None, None)
    return (
        *(result.sent, result.lost, result.duplicates, result.reordered, result.host_dropped),
        *astuple(result.delay_ms or _NO_DELAY),
        *(
            result.jitter_ms,
            result.ipdv_ms,
            result.conditional_loss_percent,
            result.clock_error_ms,
            result.hops,
            result.clock_trusted,
        ),
        histograms.pack(result.histogram) if result.histogram else None,
        *(None, None, result.warning),
        *(astuple(result.during_throughput) if result.during_throughput else (None, None)),
    )


def _latency_result(row: Sequence[Any]) -> Result:
    sent, lost, duplicates, reordered, host_dropped = row[:5]
    delay = Delay(*row[5:12])
    jitter_ms, ipdv_ms, conditional_loss_percent = row[12:15]
    clock_error_ms, hops, clock_trusted, histogram, error, error_code, warning, own_test_host, own_test_share = row[15:]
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
        during_throughput=OwnTest(own_test_host, own_test_share) if own_test_host else None,
        delay_ms=None if delay == _NO_DELAY else delay,
        jitter_ms=jitter_ms,
        ipdv_ms=ipdv_ms,
        conditional_loss_percent=conditional_loss_percent,
        clock_error_ms=clock_error_ms,
        clock_trusted=clock_trusted,
        hops=hops,
        histogram=histograms.unpack(histogram) if histogram else None,
    )


def _body(result: Result) -> str:
    """Everything but what the series and the key already say."""
    if result.outcome == "failed":
        bare = Result(outcome="failed", error=_error(result), error_code=result.error_code, warning=result.warning)
    else:
        bare = replace(result, **_KEPT_ELSEWHERE)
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
    | dict.fromkeys(["jitter", "ipdv", "conditional_loss", "clock_error"], "real")
    | {"hops": "smallint", "clock_trusted": "bool", "histogram": "bytea"}
    | dict.fromkeys(["error", "error_code", "warning", "own_test_host"], "text")
    | {"own_test_share": "real"},
    _latency_row,
    _latency_result,
)
THROUGHPUT = Table("throughput", {"bps": "float8", "retransmits": "int", "body": "jsonb"}, _throughput_row, _from_body)
TRACE = Table("trace", {"body": "jsonb"}, lambda result: (_body(result),), _from_body)

SERVICE = Table("service", {"body": "jsonb"}, TRACE.to_row, _from_body)
# Beside the others, and for a shorter time.
RAW_OUTPUT = Table(
    "raw_output",
    {"command": "jsonb", "output": "text"},
    lambda result: (result.command and msgspec.json.encode(result.command).decode(), result.output),
    lambda row: Result(outcome="measured", command=row[0] and msgspec.json.decode(row[0]), output=row[1]),
)

TABLES = (LATENCY, THROUGHPUT, TRACE, SERVICE)
TABLE_OF: dict[Kind, Table] = {"latency": LATENCY, "rtt": LATENCY, "throughput": THROUGHPUT, "trace": TRACE}
TABLE_OF |= dict.fromkeys(SERVICE_KINDS, SERVICE)
