"""A large mesh's window as columns, kept from pass to pass. Only what is missing from it is read."""

import numpy as np

from alerts.diagnosis.link_table import Flags, Floats
from alerts.diagnosis.survey import Columns, Layout, Survey
from alerts.findings.window import Blank, Scope, Window, span_s
from probes.storage import columns
from probes.storage.tables import TABLE_OF

_GAP, _SOON = 1.5, 0.5  # intervals: between two results that may have one between them, and before the next is due
_TICK_S = 1e-5
_AHEAD_S = 3600


class Recent:
    def __init__(self, scope: Scope) -> None:
        series = sorted(scope.series, key=lambda x: (x.ip_version, x.source, x.dest, x.kind, x.test))
        every_s = {name: test.every_s for name, test in scope.tests.items()}
        self._layout = Layout([(x.test, x.kind, x.source, x.dest, x.ip_version) for x in series], every_s)
        self._ids = np.array([info.id for info in series], np.int32)
        self._place = np.full(self._ids.max(initial=0) + 2, -1, np.int32)  # the last stands for any newer series
        self._place[self._ids] = np.arange(len(series))
        self._twin = np.array([scope.twins.get(info.id, -1) for info in series], np.int32)
        spans_s = {name: span_s(test) for name, test in scope.tests.items()}
        self._span_s = np.array([spans_s[info.test] for info in series])
        tables = np.array([TABLE_OF[info.kind].name for info in series])
        self._members = {table: tables == table for table in columns.FIELDS}
        self._kept: dict[str, Columns] = {}
        self._aside: dict[str, tuple[Flags, Columns]] = {}  # blanked for one pass: where they were not, and the rows
        self._routes: dict[int, list[list[str]]] = {}

    def survey(self, window: Window) -> Survey:
        for table in self._members:
            self._update(table, window.now.timestamp())
        self._update_routes()
        probes, traces, runs = (self._without(table, window.blanks) for table in columns.FIELDS)
        return Survey(self._layout, probes, traces, runs, self._routes)

    def newest(self, survey: Survey) -> dict[int, float]:
        """Series -> the time of its newest measurement."""
        newest = np.zeros(len(self._ids))
        for rows, measured in (
            (survey.probes, survey.probes["sent"] > 0),
            (survey.traces, survey.traces["route"] != 0),
            (survey.runs, np.isfinite(survey.runs["bps"])),
        ):
            np.maximum.at(newest, rows["series"], rows["time"] * measured)
        return dict(zip(self._ids.tolist(), newest.tolist(), strict=True))

    def _update(self, table: str, now: float) -> None:
        starts, kept = now - self._span_s, self._take(table)
        new = None if kept is None else self._missing(table, kept, starts, now)
        if kept is None or new is None:
            kept, new = None, columns.since(table, float(starts[self._members[table]].min(initial=now)))
        new["series"] = self._place[np.minimum(new["series"], len(self._place) - 1)]
        _narrow(new)
        known = new["series"] >= 0
        if kept:
            known = np.concatenate([np.ones(len(kept["time"]), bool), known])
            new = {name: np.concatenate([kept.pop(name), new[name]]) for name in new}
        known &= new["time"] >= starts[new["series"]]
        # One key, since a stable sort then only has to merge the new rows in. Those not wanted go to the end.
        key = new["time"] - starts.min(initial=now)
        key += new["series"] * (key.max(initial=0) + 1)
        key[~known] = np.inf
        order = key.argsort(kind="stable")[: known.sum()]
        del key
        self._kept[table] = {name: new.pop(name)[order] for name in list(new)}

    def _take(self, table: str) -> Columns | None:
        """All that is kept of it, with what the last pass set aside back in its place."""
        kept = self._kept.pop(table, None)
        if kept and table in self._aside:
            wanted, aside = self._aside.pop(table)
            for name, column in aside.items():
                whole = np.empty(len(wanted), column.dtype)
                whole[wanted], whole[~wanted] = kept[name], column
                kept[name] = whole
        return kept

    def _missing(self, table: str, kept: Columns, starts: Floats, now: float) -> Columns | None:
        """New results, and late ones, which can only lie in a gap. None if reading everything would be quicker."""
        series, time, every_s = kept["series"], kept["time"], self._layout.every_s
        same = series[1:] == series[:-1]
        inner = np.flatnonzero(same & (np.diff(time) > _GAP * every_s[series[1:]]))
        if len(inner) > max(1000, len(series) / 8):
            return None
        oldest, newest = np.full(len(starts), np.inf), starts.copy()
        np.minimum.at(oldest, series, time)
        np.maximum.at(newest, series, time)
        early = np.flatnonzero(np.isfinite(oldest) & (oldest - starts > _GAP * every_s))
        due = np.flatnonzero(self._members[table] & (now - newest > _SOON * every_s))
        return columns.within(
            table,
            self._ids[np.concatenate([series[inner], early, due])],
            np.concatenate([time[inner], starts[early], newest[due]]) + _TICK_S,
            np.concatenate([time[inner + 1], oldest[early], np.full(len(due), now + _AHEAD_S)]) - _TICK_S,
        )

    def _update_routes(self) -> None:
        traces = self._kept["trace"]
        keys, first = np.unique(traces["route"], return_index=True)
        self._routes = {key: self._routes[key] for key in keys.tolist() if key in self._routes}
        if unknown := [at for key, at in zip(keys.tolist(), first, strict=True) if key and key not in self._routes]:
            self._routes |= columns.routes(self._ids[traces["series"][unknown]], traces["time"][unknown])

    def _without(self, table: str, blanks: list[Blank]) -> Columns:
        """The rows left out are set aside, so that the others are not held twice."""
        rows = self._kept[table]
        wanted: Flags = np.ones(len(rows["time"]), bool)
        oldest = rows["time"].min(initial=np.inf)
        for blank in (blank for blank in blanks if blank.end > oldest):
            covered = np.zeros(len(self._ids), bool)
            covered[self._place[list(blank.series)]] = True
            wanted &= ~(covered[rows["series"]] & (rows["time"] >= blank.start) & (rows["time"] < blank.end))
        if len(twinned := np.flatnonzero(wanted & (self._twin[rows["series"]] >= 0))):
            twin, time = self._twin[rows["series"][twinned]], rows["time"][twinned]
            order = np.lexsort((time, twin))
            wanted[twinned[order[1:][(np.diff(twin[order]) == 0) & (np.diff(time[order]) == 0)]]] = False
        if not wanted.all():
            self._aside[table] = wanted, {name: column[~wanted] for name, column in rows.items()}
            for name in rows:
                rows[name] = rows[name][wanted]
        return rows


def _narrow(rows: Columns) -> None:
    """Half the bytes, where that loses nothing."""
    if "sent" in rows and max(rows["sent"].max(initial=0), rows["lost"].max(initial=0)) < 2**15:
        rows["sent"], rows["lost"] = rows["sent"].astype(np.int16), rows["lost"].astype(np.int16)
    if "routers" in rows and not (rows["routers"] > 2**11).any():
        rows["routers"] = rows["routers"].astype(np.float16)
