"""A pair's range as plain text in UTC, for a ticket to another network."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from alerts.grids.explain import STATE_WORDS
from dashboard.pair import status
from dashboard.pair.ends import Pair, pair_cells
from dashboard.pair.graphs import histories
from dashboard.pair.marks import marks
from dashboard.pair.routes import routes_at
from probes.mesh.metrics import METRICS
from probes.text import plural
from probes.units import format_bps, format_seconds, plain

_MOST_EVENTS = 40


def _utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def _host(host: dict[str, Any]) -> str:
    parts = [", ".join(host["addresses"])]
    for one in host["interfaces"] or ():
        parts += [format_bps(one["speed_bps"])] if one["speed_bps"] else []
        parts += [f"MTU {one['mtu']}"] if one["mtu"] else []
    if host["clock_synchronised"] is not None:
        parts.append("clock synchronised" if host["clock_synchronised"] else "clock NOT synchronised")
    label = f" ({host['label']})" if host["label"] != host["name"] else ""
    return f"{host['name']}{label}: {'; '.join(parts)}"


def _figures(series: dict[str, Any]) -> Iterator[str]:
    def column(name: str) -> list[float]:
        return [point[name] for point in series["points"] if point.get(name) is not None]

    def mean(name: str) -> float:
        weighed = [(p[name], p["results"] - p["failed"]) for p in series["points"] if p.get(name) is not None]
        return float(sum(value * weight for value, weight in weighed) / sum(weight for _, weight in weighed))

    def rate(bps: float) -> str:
        return METRICS["throughput"].show(bps / 1e6)

    if not series["points"]:
        yield "no results"
        return
    failed = int(sum(column("failed")))
    yield plural(int(sum(column("results"))), "result") + (f", of which {failed:,} failed to run" if failed else "")
    if sent := sum(column("sent")):
        lost, worst = sum(column("lost")), max(column("worst_loss_percent"))
        yield f"lost {lost:,} of {sent:,} packets ({plain(100 * lost / sent, 3)}%); worst result {plain(worst, 3)}%"
    typical = "median_ms" if column("median_ms") else "time_ms"
    if column(typical):
        what = {"latency": "one-way delay", "rtt": "round trip"}.get(series["kind"], "response time")
        ends = [
            f"{word} {plain(pick(column(f'{word}_ms')))} ms"
            for word, pick in (("min", min), ("max", max))
            if column(f"{word}_ms")
        ]
        yield f"{what}: {', '.join([f'typically {plain(mean(typical))} ms', *ends])}"
    if column("throughput_bps"):
        least, most = min(column("min_bps")), max(column("max_bps"))
        yield f"throughput: mean {rate(mean('throughput_bps'))}, min {rate(least)}, max {rate(most)}"
    if column("retransmits"):
        yield f"retransmits a run: mean {mean('retransmits'):,.0f}, max {max(column('max_retransmits')):,}"
    if series["gaps"]:
        yield f"{plural(len(series['gaps']), 'gap')} with no results"


def _heading(one: dict[str, Any]) -> str:
    return f"{one['source']} -> {one['dest']}, {one['test']}, IPv{one['ip_version']}"


def _route(one: dict[str, Any]) -> Iterator[str]:
    route = one["route"]
    if route is None or route.hops is None:
        yield f"{_heading(one)}: {f'the trace failed: {route.error}' if route else 'no trace'}"
        return
    outcome = ("reached" if route.reached else "not reached") + (
        f", path MTU {one['path_mtu']}" if one["path_mtu"] else ""
    )
    yield f"{_heading(one)}, at {_utc(route.time)}: {outcome}"
    answered = max((ttl for ttl, hop in enumerate(route.hops, 1) if hop), default=0)
    for ttl, hop in enumerate(route.hops[: answered + 1], 1):
        rtt = route.hop_rtt_ms[ttl - 1] if route.hop_rtt_ms and ttl <= len(route.hop_rtt_ms) else None
        yield f"  {ttl:2}  {', '.join(hop) or '*'}{'' if rtt is None else f'  {plain(rtt)} ms'}"


def summary(pair: Pair, start: datetime, end: datetime, now: datetime, link: str) -> str:
    """People's notes and the reasons for maintenance are left out: they are written for one's own network."""
    series = histories(pair, start, end, now)
    events = [mark for mark in marks(pair, start, end)[0] if mark.kind != "note"]
    problems = [cell for cell in pair_cells(pair, now.timestamp()) if cell["state"] not in ("ok", "maintenance")]
    measured = []
    for one in series:
        rounded = f" (in whole steps of {format_seconds(one['bucket_s'])})" if one["bucket_s"] >= 3600 else ""
        measured += [_heading(one) + rounded, *(f"  {line}" for line in _figures(one))]
    sections = {
        "Hosts": [_host(host) for host in status.hosts(pair, now)],
        f"Problems at {_utc(now)}": [
            f"{_heading(cell)}: {STATE_WORDS[cell['state']]}. {cell['reason']}" for cell in problems
        ],
        "Measurements": measured,
        "Events" + (f" (the last {_MOST_EVENTS})" if len(events) > _MOST_EVENTS else ""): [
            f"{_utc(mark.time)}{f' to {_utc(mark.end)}' if mark.end else ''}  "
            + {"maintenance": "Our maintenance", "incident": f"Incident: {mark.text}"}.get(mark.kind, mark.text)
            for mark in reversed(events[:_MOST_EVENTS])
        ],
        "Routes": [line for one in routes_at(pair, min(end, now), around_change=False) for line in _route(one)],
    }
    lines = ["SIMULATED DATA. Nothing here was measured.", ""] if pair.catalog.mesh.simulated else []
    lines += [f"Path between {pair.source.label} and {pair.dest.label}"]
    lines += [f"From {_utc(start)} to {_utc(end)}. All times are UTC.", f"Graphs: {link}"]
    for title, body in sections.items():
        lines += ["", title, *(f"  {line}" for line in body)] if body else []
    # A tool's error may hold line breaks, which would pass for lines of ours.
    return "".join(" ".join(line.splitlines()).replace("→", "->") + "\n" for line in lines)
