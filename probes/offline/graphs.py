"""Results from the pair page's JSON export, which holds its graphs' points and its newest routes."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

_NAMES = ("test", "kind", "source", "dest", "ip_version")


class _Export(Struct):
    series: list[dict[str, Any]]
    routes: list[dict[str, Any]] = []


def is_export(value: dict[str, Any]) -> bool:
    return "series" in value and "cells" in value


def results(value: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """In the shape of results. A point that merges several results counts as one."""
    export = msgspec.convert(value, _Export)
    for series in export.series:
        if series.get("kind") not in ("latency", "rtt", "throughput"):
            continue
        names = {name: series.get(name) for name in _NAMES}
        for point in msgspec.convert(series.get("points"), list[dict[str, Any]]):
            result = names | {"time": point.get("time")}
            if point.get("failed") == point.get("results"):
                yield result | {"outcome": "failed", "error": "the run failed; the graphs do not say why"}
                continue
            delays = {name: point.get(f"{name}_ms") for name in ("min", "p25", "median", "p75", "max")}
            retransmits = point.get("retransmits")
            yield result | {
                "outcome": "measured",
                **{name: point.get(name) for name in ("sent", "lost", "throughput_bps")},
                "retransmits": round(retransmits) if isinstance(retransmits, float) else retransmits,
                "delay_ms": delays if any(ms is not None for ms in delays.values()) else None,
            }
    for route in export.routes:
        yield {"kind": "trace", "outcome": "measured"} | route
