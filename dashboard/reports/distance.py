"""Round-trip time against the distance between the two hosts, which shows detours."""

from collections import defaultdict
from typing import Any

from dashboard.reports.measures import MEASURES
from dashboard.reports.path_days import meaning, path_days, rounded, summary
from dashboard.reports.report import Cell, Contents, Table, figure
from dashboard.reports.scope import Scope
from probes.mesh.model import Path
from probes.places import FIBRE_KM_PER_MS, LIGHT_KM_PER_MS, Place
from probes.text import plural

_DETOUR_TIMES, _DETOUR_MS = 2, 10
_LISTED, _MOST_DRAWN = 30, 5000
_FIELDS = ("source", "dest", "ip_version", "distance_km", "rtt_ms", "direct_ms", "excess_ms", "ratio", "verdict")
_VERDICTS = {
    "detour": Cell("▲ Detour", look="badge warning"),
    "too-quick": Cell("? Faster than light: check the locations", look="badge failed"),
    "usual": Cell(""),
}


def _row(pair: Path, km: float, rtt_ms: float) -> dict[str, Any]:
    direct_ms = 2 * km / FIBRE_KM_PER_MS
    is_detour = rtt_ms >= max(_DETOUR_TIMES * direct_ms, direct_ms + _DETOUR_MS)
    return pair._asdict() | {
        "distance_km": round(km, 1),
        "rtt_ms": rtt_ms,
        "direct_ms": round(direct_ms, 3),
        "excess_ms": round(rtt_ms - direct_ms, 3),
        "ratio": rounded(rtt_ms / direct_ms) if km >= 1 else None,
        "verdict": "detour" if is_detour else "too-quick" if rtt_ms < 2 * km / LIGHT_KM_PER_MS else "usual",
    }


def _cells(scope: Scope, row: dict[str, Any]) -> list[Cell]:
    return [
        scope.path_cell(Path(row["source"], row["dest"], row["ip_version"]), "↔"),
        figure(f"{row['distance_km']:,.0f} km"),
        *(figure(f"{row[name]:.1f} ms") for name in ("rtt_ms", "direct_ms", "excess_ms")),
        figure(f"{row['ratio']:.1f}×" if row["ratio"] else ""),
        _VERDICTS[row["verdict"]],
    ]


def contents(scope: Scope) -> Contents:
    paths, values = path_days(scope, "rtt", scope.period)
    places = {name: Place(*host.location) for name, host in scope.hosts.items() if host.location}
    pairs = defaultdict(list)
    for index, (source, dest, version) in enumerate(paths):
        pairs[Path(min(source, dest), max(source, dest), version)].append(index)
    located = [pair for pair in pairs if pair.source in places and pair.dest in places]
    rows = [
        _row(pair, places[pair.source].km_to(places[pair.dest]), rtt_ms)
        for pair in located
        if (rtt_ms := summary(values[pairs[pair]])["median"]) is not None
    ]
    rows.sort(key=lambda row: (row["verdict"] == "usual", -row["excess_ms"]))
    totals = {"pairs": len(rows), "without_location": len(pairs) - len(located), "unmeasured": len(located) - len(rows)}
    totals |= {name: sum(row["verdict"] == name for row in rows) for name in ("detour", "too-quick")}
    said = [f"{plural(totals['detour'], 'detour')} among {plural(len(rows), 'pair')} of hosts."] if rows else []
    for name, words in (
        ("too-quick", "Quicker than light, so a location is wrong: {}."),
        ("unmeasured", "No round-trip time: {}."),
        ("without_location", "Left out, for want of a host's `location` in the mesh file: {}."),
    ):
        said += [words.format(plural(totals[name], "pair"))] * bool(totals[name])
    found = Contents(
        title=f"{MEASURES['rtt'].title} against distance",
        headline=" ".join(said) or "There is no value for this period.",
        notes=[
            meaning("rtt"),
            "A pair's round-trip time is the median of the daily values of its two directions. “Direct” is the great "
            f"circle, there and back, at 0.6 of the speed of light. A detour takes at least {_DETOUR_TIMES} times as "
            f"long, and {_DETOUR_MS} ms more. A standing queue or a slow access link looks the same.",
        ],
        fields=_FIELDS,
        rows=rows,
        totals=totals,
    )
    if rows:
        columns = ["Pair", "Distance", "Round trip", "Direct", "Excess", "Ratio", "Verdict"]
        listed = [_cells(scope, row) for row in rows[:_LISTED]]
        found.tables = [Table("Furthest from direct", columns, listed, len(rows) - len(listed))]
        drawn = rows[:: 1 + (len(rows) - 1) // _MOST_DRAWN]
        points = [
            {
                "x": row["distance_km"],
                "y": row["rtt_ms"],
                "verdict": row["verdict"],
                "name": cell.text,
                "link": cell.link,
            }
            for row in drawn
            for cell in _cells(scope, row)[:1]
        ]
        found.chart = {"kind": "distance", "points": points, "ms_per_km": 2 / FIBRE_KM_PER_MS}
        if len(drawn) < len(rows):
            found.notes.append(f"The graph shows an even sample of {len(drawn):,} pairs.")
    return found
