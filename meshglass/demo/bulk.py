"""Writing weeks of results by COPY, on a connection of its own so that the database works while we simulate."""

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

import numpy as np
from django.db import connection
from numpy.typing import NDArray

from meshglass.demo.story import DAY, HOUR
from probes.simulation.latency import CLOCK_ERROR_MS, Samples
from probes.simulation.noise import Flags, Floats
from probes.storage.rollups import DAILY, HOURLY
from probes.storage.tables import LATENCY, TABLE_OF
from probes.storage.write import Entry

DELAYS = ("d_min", "d_p25", "d_median", "d_mean", "d_p75", "d_p95", "d_max")
_MEANS = ("d_p25", "d_median", "d_p75", "d_p95", "jitter")
_BINARY = {"int2": ">i2", "int4": ">i4", "int8": ">i8", "float4": ">f4", "float8": ">f8", "bool": "?"}
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_POSTGRES_EPOCH = 946_684_800
_BATCH_BYTES = 4_000_000

Columns = dict[str, NDArray[Any] | float]


class Loader:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._sent: list[Future[None]] = []
        self._waiting: dict[str, bytearray] = defaultdict(bytearray)
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT table_name, column_name, udt_name FROM information_schema.columns WHERE table_name = ANY(%s)",
                [[LATENCY.name, HOURLY, DAILY]],
            )
            self._types = {(table, name): _BINARY.get(kind, ">i8") for table, name, kind in cursor.fetchall()}

    def add_samples(self, series: int, samples: Samples, raw: Flags, after: float) -> None:
        """Those marked `raw` as they are, and the rollups of all hours and days that begin later than `after`."""
        times, lost, sent = samples.times, samples.lost, samples.sent
        delays = dict(zip(DELAYS, samples.delay_ms, strict=True))
        delays["jitter"] = delays["d_p95"] - delays["d_median"]
        timed = lost < sent
        counts: Columns = {"series_id": series, "sent": sent, "lost": lost, "duplicates": 0, "reordered": 0}
        clock: Columns = {"clock_trusted": True, "clock_error": CLOCK_ERROR_MS} if samples.one_way else {}
        arrivals = counts | clock | delays | {"hops": samples.routers, "ipdv": samples.ipdv_ms}
        again = samples.conditional_loss_percent
        self.add_columns(LATENCY.name, times, arrivals, raw & (lost == 0))
        self.add_columns(LATENCY.name, times, arrivals | {"conditional_loss": again}, raw & timed & (lost > 0))
        self.add_columns(LATENCY.name, times, counts | clock, raw & ~timed)
        weighed = {name: delays[name] * timed for name in _MEANS}
        least, most = np.where(timed, delays["d_min"], np.inf), np.where(timed, delays["d_max"], -np.inf)
        for table, length_s in ((HOURLY, HOUR), (DAILY, DAY)):
            edges = np.arange(times[0] // length_s, times[-1] // length_s + 1) * length_s
            firsts = np.unique(np.searchsorted(times, edges))
            starts, results = times[firsts] // length_s * length_s, np.diff(firsts, append=len(times))
            weights = np.add.reduceat(timed, firsts, dtype=np.int64)
            sums: Columns = counts | {"results": results, "failed": 0, "timed": weights, "sent": results * sent}
            sums |= {
                **{"probed": results, "answered": weights, "ipdv_results": weights},
                "ipdv_sum": np.add.reduceat(samples.ipdv_ms * timed, firsts),
                "burst_lost": np.add.reduceat(lost * timed, firsts),
                "burst_again": np.add.reduceat(lost * timed * again / 100, firsts),
                "lost": np.add.reduceat(lost, firsts),
                "worst_loss": np.maximum.reduceat(lost, firsts) * 100 / sent,
            }
            means: Columns = {name: np.add.reduceat(x, firsts) / np.maximum(1, weights) for name, x in weighed.items()}
            means |= {"d_min": np.minimum.reduceat(least, firsts), "d_max": np.maximum.reduceat(most, firsts)}
            self.add_columns(table, starts, sums | means, (starts > after) & (weights > 0))
            self.add_columns(table, starts, sums, (starts > after) & (weights == 0))

    def add_columns(self, table: str, times: Floats, columns: Columns, wanted: Flags) -> None:
        if not len(chosen := np.flatnonzero(wanted)):
            return
        columns = {"ts": (times - _POSTGRES_EPOCH) * 1e6} | columns
        fields = [field for name in columns for field in ((f"{name} size", ">i4"), (name, self._types[table, name]))]
        rows = np.empty(len(chosen), [("fields", ">i2"), *fields])
        rows["fields"] = len(columns)
        for name, values in columns.items():
            rows[f"{name} size"] = rows.dtype[name].itemsize
            rows[name] = values[chosen] if isinstance(values, np.ndarray) else values
        self._queue(f"COPY {table} ({', '.join(columns)}) FROM STDIN (FORMAT binary)", rows.tobytes())

    def add_entries(self, entries: Iterable[Entry]) -> None:
        """Throughput runs and traces, without raw output."""
        for series, time, result in entries:
            table = TABLE_OF[series.kind]
            values = (r"\N" if x is None else str(x).replace("\\", "\\\\") for x in table.to_row(result))
            line = "\t".join([datetime.fromtimestamp(time, UTC).isoformat(), str(series.id), *values])
            self._queue(
                f"COPY {table.name} (ts, series_id, {', '.join(table.columns)}) FROM STDIN", f"{line}\n".encode()
            )

    def _queue(self, statement: str, rows: bytes) -> None:
        self._waiting[statement] += rows
        if len(self._waiting[statement]) > _BATCH_BYTES:
            self._sent.append(self._thread.submit(_copy, statement, self._waiting.pop(statement)))

    def flush(self) -> None:
        while self._waiting:
            self._sent.append(self._thread.submit(_copy, *self._waiting.popitem()))

    def finish(self) -> None:
        self.flush()
        for sent in self._sent:
            sent.result()
        self._thread.shutdown()


def _copy(statement: str, rows: bytearray) -> None:
    with connection.cursor() as cursor, cursor.copy(statement) as copy:
        copy.write(_HEADER + rows + _TRAILER if "binary" in statement else rows)
