"""State, as the plain data that the API and the pages share."""

from datetime import UTC, datetime
from typing import Any

from alerts.grids import explain
from alerts.grids.cells import Cell


def _moment(time: float | None) -> str | None:
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z") if time else None


def cell(cell: Cell, reason: str) -> dict[str, Any]:
    limits, memory, low_is_bad = cell.limits, cell.memory, cell.metric.low_is_bad
    votes = [] if cell.measured_state == "stale" else memory.votes
    own = memory.own_loss if explain.recent_own_loss(memory, cell.grid) else None
    return {
        "source": cell.series.source,
        "dest": cell.series.dest,
        "state": cell.state,
        "value": cell.value,
        "unit": cell.metric.unit,
        "reason": reason,
        "since": _moment(cell.since),
        "measured": _moment(cell.memory.time),
        "ip_version": cell.series.ip_version,
        "warning": limits.warning,
        "critical": limits.critical,
        "warning_range": limits.range_text("warning", low_is_bad, signed=not cell.metric.unit),
        "critical_range": limits.range_text("critical", low_is_bad, signed=not cell.metric.unit),
        "baseline": memory.baseline and memory.baseline.value,
        "capacity": memory.capacity,
        "state_type": "soft" if votes else "hard",
        "soft_state": votes[-1] if votes else None,
        "attempt": len(votes),
        "max_attempts": explain.attempts_needed(cell),
        "measured_state": cell.measured_state,
        "maintenance": cell.maintenance and cell.maintenance.id,
        "flapping": memory.flapping,
        "during_throughput": own
        and {"host": own.host, "time": _moment(own.time), "lost": own.lost, "counted": own.counted},
    }
