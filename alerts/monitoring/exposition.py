"""What /metrics shows. Units are Prometheus's base units, and what is not known is absent."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from prometheus_client.core import GaugeMetricFamily

from alerts.findings.models import DiagnosisPass, StoredFinding
from alerts.grids.cells import WORST_FIRST, read_cells
from alerts.grids.snapshot import LETTERS, PROBLEMS, snapshot
from alerts.health.check import examine
from alerts.health.parts import agent_hosts
from alerts.incidents.gist import CAUSES
from alerts.incidents.leads import STOPPED_S
from alerts.incidents.models import Incident, Severity
from alerts.monitoring.question import WORDS, Question
from alerts.monitoring.selecting import chosen_paths
from alerts.routers.status import current_interfaces, last_polls, router_status, statuses
from probes.centre.catalog import Catalog, SeriesInfo
from probes.errors import MeshglassError
from probes.mesh.model import Grid, Mesh
from probes.version import __version__

Paths = Literal["auto", "all", "problems", "none"]

MOST_UNASKED = 10_000
MOST_CELLS = 100_000

# A grid's unit -> the end of its metric's name, and the factor.
_BASE_UNITS = {
    "%": ("_ratio", 0.01),
    "ms": ("_seconds", 0.001),
    "Mbit/s": ("_bytes_per_second", 125_000),
    "bytes": ("_bytes", 1),
    "hops": ("_hops", 1),
}
_FIGURES = {
    "beat_age_seconds": "Since a worker last ran the beat's heartbeat",
    "workers": "Workers that ran a heartbeat in the last minute",
    "queue_delay_seconds": "How long the heartbeat waited for a worker",
    "queue_tasks": "Tasks waiting in Redis",
    "correlator_age_seconds": "Since cells were last grouped into incidents",
    "diagnosis_age_seconds": "Since results were last searched for faults",
    "agents": "Agents in the mesh",
    "agents_online": "Agents that are checking in",
    "database_connections": "Connections to the database server",
    "disk_used_ratio": "Share of the disk in use",
    "disk_free_bytes": "Free space on the disk",
    "disk_left_seconds": "Until the database fills its disk; absent if over ten years, or unknown",
    "database_bytes": "Size of the database",
    "database_forecast_bytes": "The most that the database will hold within a year",
    "notices_waiting": "Notices not yet delivered",
    "notices_oldest_seconds": "Age of the oldest undelivered notice",
    "notices_given_up": "Notices given up in the last day",
    "passive_failing": "Receivers of passive results that are failing",
}
_CELL = ["grid", "source", "dest"]


def _gauge(name: str, about: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"meshglass_{name}", about, labels=labels)


def _single(name: str, about: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"meshglass_{name}", about, value)


@dataclass(frozen=True)
class Exposition:
    catalog: Catalog
    paths: Paths
    questions: list[Question]  # which paths; none for all
    now: float

    def collect(self) -> Iterator[GaugeMetricFamily]:
        moment = datetime.fromtimestamp(self.now, UTC)
        if self.catalog.mesh.simulated:
            yield _single("simulated", "Present only if the results are generated, not measured", 1)
        yield from self._cells()
        yield from self._grids()
        yield from self._hosts(moment)
        yield from _interfaces(self.catalog.mesh, moment)
        yield from _incidents()
        yield from _findings(moment)
        yield from _itself(moment)

    def _grids(self) -> Iterator[GaugeMetricFamily]:
        cells = _gauge("grid_cells", "Cells of the grid in this state", "grid", "state")
        for grid in self.catalog.mesh.grids.values():
            counts = snapshot(self.catalog, grid, self.now).counts
            for state in WORST_FIRST:
                cells.add_metric([grid.name, state], counts[state])
        yield cells

    def _wanted(self) -> list[tuple[Grid, SeriesInfo]]:
        if not self.questions and not any(self.catalog.active_by_test.values()):
            return []
        wanted = []
        for question in self.questions or [Question()]:
            for grid, series in chosen_paths(self.catalog, question):
                if self.paths == "problems":
                    whole, bad = snapshot(self.catalog, grid, self.now), {LETTERS[state] for state in PROBLEMS}
                    series = [info for info in series if whole.letters[whole.layout.positions[info.id]] in bad]
                wanted += [(grid, info) for info in series]
        return wanted

    def _cells(self) -> Iterator[GaugeMetricFamily]:
        if self.paths == "none":
            return
        wanted = self._wanted()
        if self.paths == "all" and len(wanted) > MOST_CELLS:
            raise MeshglassError(
                f"that is {len(wanted):,} cells, and the limit is {MOST_CELLS:,}. Scrape by grid, site or host"
            )
        # A scrape must not fail just as a large mesh goes bad.
        too_many = len(wanted) > (MOST_UNASKED if self.paths == "auto" else MOST_CELLS)
        yield _single(
            "cells_omitted", "Cells left out of this scrape because there are too many", len(wanted) * too_many
        )
        states = _gauge("path_state", "1 for the cell's state on the wall", *_CELL, "state")
        times = _gauge("path_last_result_timestamp_seconds", "Time of the cell's newest result", *_CELL)
        values: dict[str, GaugeMetricFamily] = {}
        for cell in read_cells([] if too_many else wanted, self.now):
            labels = [cell.grid.name, cell.series.source, cell.series.dest]
            states.add_metric([*labels, cell.state], 1)
            if cell.memory.time:
                times.add_metric(labels, cell.memory.time)
            if (value := cell.value) is not None and cell.grid.metric != "status":
                suffix, factor = _BASE_UNITS.get(cell.metric.unit, ("", 1))
                if (name := f"path_{cell.grid.metric.removeprefix('low_')}{suffix}") not in values:
                    values[name] = _gauge(name, f"The cell's {cell.metric.title}, as judged", *_CELL)
                values[name].add_metric(labels, float(f"{value * factor:.12g}"))
        yield from (states, times, *values.values())

    def _hosts(self, now: datetime) -> Iterator[GaugeMetricFamily]:
        mesh = self.catalog.mesh
        info = _gauge("host_info", "The host's label and site", "host", "label", "site")
        for host in mesh.hosts.values():
            info.add_metric([host.name, host.label, host.site or ""], 1)
        up = _gauge("agent_up", "1 if the host's agent is checking in", "host")
        seen = _gauge("agent_last_seen_timestamp_seconds", "When the agent last checked in", "host")
        for agent in agent_hosts(self.catalog):
            up.add_metric([agent.name], agent.last_seen is not None and not agent.is_silent(now, mesh.check_in_s))
            if agent.last_seen:
                seen.add_metric([agent.name], agent.last_seen.timestamp())
        yield from (info, up, seen)


def _interfaces(mesh: Mesh, now: datetime) -> Iterator[GaugeMetricFamily]:
    """Counts only: the figures of each interface are for an SNMP exporter to give."""
    if not (routers := [router for router in mesh.routers.values() if router.snmp]):
        return
    polls = last_polls()
    answers = _gauge("router_up", "1 if the router's newest poll is fresh, and was answered", "router")
    states = _gauge("router_interfaces", "Interfaces of the router in this state", "router", "state")
    counts = Counter((x.router, x.state) for x in statuses(current_interfaces(mesh, polls), mesh, polls, now))
    for router in routers:
        answers.add_metric([router.name], router_status(router, polls.get(router.name), now).state == "ok")
        for state in WORST_FIRST:
            if state != "maintenance":
                states.add_metric([router.name, state], counts[router.name, state])
    yield from (answers, states)


def _incidents() -> Iterator[GaugeMetricFamily]:
    rows = Incident.objects.open().values_list("severity", "acknowledged", "in_maintenance")
    counts = Counter(
        (severity, "maintenance" if in_maintenance else "acknowledged" if acknowledged else "unacknowledged")
        for severity, acknowledged, in_maintenance in rows
    )
    incidents = _gauge("incidents_open", "Open incidents", "severity", "status")
    for severity in Severity.values:
        for status in ("unacknowledged", "acknowledged", "maintenance"):
            incidents.add_metric([severity, status], counts[severity, status])
    yield incidents


def _findings(now: datetime) -> Iterator[GaugeMetricFamily]:
    counts = Counter(StoredFinding.objects.open().values_list("shown__cause", flat=True))
    passed = DiagnosisPass.objects.exclude(paths=0).values_list("time", flat=True).first()
    is_running = passed is not None and (now - passed).total_seconds() <= STOPPED_S
    findings = _gauge("findings_open", "Open findings", "cause")
    for cause in sorted({*counts, *(CAUSES if is_running else ())}):  # 0 would say that something is looking
        findings.add_metric([cause], counts[cause])
    yield findings


def _itself(now: datetime) -> Iterator[GaugeMetricFamily]:
    states = _gauge("self_state", "Of a part of Meshglass: 0 OK, 1 warning, 2 critical, 3 unknown", "part")
    for part in examine(now):
        states.add_metric([part.name], WORDS.index(part.word))
        yield from (_single(f"self_{name}", _FIGURES[name], value) for name, value in part.figures.items())
    build = _gauge("build_info", "The version of Meshglass", "version")
    build.add_metric([__version__], 1)
    yield from (states, build)
