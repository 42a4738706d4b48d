"""The reply for one check."""

import re
import shlex
from typing import Any

from django.urls import reverse

from alerts.grids.cells import read_grid
from alerts.grids.explain import reasons
from dashboard.compat.maddash.history import history, return_code
from dashboard.compat.maddash.layout import Check
from dashboard.compat.maddash.readings import STATUS_OF, worded
from dashboard.compat.maddash.reports import current_report
from probes.madalert.rules import UNKNOWN
from probes.models import Series

_SHORT_NAMES = ("OK", "WARNING", "CRITICAL", "UNKNOWN", "NOT RUN", "MAINTENANCE")


def _description(check: Check) -> str:
    written = check.band.check
    text = written.description or f"{written.name} from {'%col to %row' if written.reverse else '%row to %col'}"
    values = {}
    for end, site, other in (("%row", check.row, check.column), ("%col", check.column, check.row)):
        props: dict[str, Any] = {"label": site.label} | site.props
        mapped = props.pop("map", {})
        values[end] = site.id
        values |= {f"{end}{dot}{key}": value for key, value in props.items() for dot in ("", ".")}
        values |= {f"{end}.map.{key}": value for key, value in mapped.get(other.id, mapped.get("default", {})).items()}
    longest_first = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    return re.sub(longest_first, lambda found: values[found[0]], text)


def describe_check(check: Check, base_url: str, now: float, page: int, per_page: int) -> dict[str, Any]:
    catalog, grid, series = check.board.layout.catalog, check.band.grid, check.series
    (cell,) = read_grid(grid, [series], now)
    status, every_s = STATUS_OF[cell.state], round(catalog.mesh.tests[grid.test].every_s)
    stale, report = cell.measured_state == "stale", current_report(check.board, now)
    due = Series.objects.get(pk=series.id).due if series.kind == "throughput" else None
    archive, graph = f"{base_url}/esmond/perfsonar/archive", base_url + reverse("pair", args=series.path[:2])
    runs, total = history(catalog, cell, now, page * per_page, per_page)
    for run in runs:
        run.return_params |= {"maUrl": archive, "graphUrl": graph}
    command = shlex.join(["check_meshglass", "-u", base_url, "-g", grid.name, "-s", series.source, "-d", series.dest])
    return {
        "gridName": check.board.name,
        "rowName": check.row.id,
        "colName": check.column.id,
        "checkName": check.band.check.name,
        "description": _description(check),
        "prevCheckTime": int(cell.memory.time),
        "nextCheckTime": int(due.timestamp() if due else cell.memory.time and cell.memory.time + every_s),
        "status": status,
        "statusShortName": _SHORT_NAMES[status],
        "returnCode": UNKNOWN if stale else return_code(cell.memory),
        "returnCodeCount": 0 if stale else len(cell.memory.votes),
        "message": worded(catalog, reasons([cell], catalog, now)[0]),
        "type": "net.es.maddash.checks.PSNagiosCheck",
        "params": {"command": command, "maUrl": {"default": archive}, "graphUrl": graph},
        "checkInterval": every_s,
        "retryInterval": every_s,
        "retryAttempts": grid.confirm,
        "historyPageCount": -(-total // per_page),
        "historyResultPerPage": per_page,
        "history": runs,
        "globalReport": report.overall,
        "rowReport": report.sites[check.row.label],
        "colReport": report.sites[check.column.label],
    }
