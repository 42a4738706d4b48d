"""The reports worked out longhand from the raw rows, as docs/reports.md defines them. It uses none of the product."""

import math
from collections import defaultdict
from datetime import timedelta
from statistics import mean

from django.db import connection


def _rows(table):
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT *, {table}.ts AS time FROM {table} JOIN probes_series ON id = series_id ORDER BY ts")
        return [dict(zip([column.name for column in cursor.description], row, strict=True)) for row in cursor]


def _share(part, whole):
    return 100 * part / whole if whole else None


def _either(one, other):
    return other if one is None else one


def _average(values):
    known = [value for value in values if value is not None]
    return mean(known) if known else None


def _total(rows, name):
    return sum(row[name] or 0 for row in rows)


def _tested(row):
    return bool(row["sent"]) and (row["host_dropped"] or 0) <= row["sent"]


def _burstiness(rows):
    lossy = [row for row in rows if row["conditional_loss"] is not None and row["lost"] < row["sent"]]
    return _share(sum(row["lost"] * row["conditional_loss"] / 100 for row in lossy), _total(lossy, "lost"))


OF_ROWS = {
    "delay": lambda rows: _average(row["d_median"] for row in rows),
    "loss": lambda rows: _share(_total(rows, "lost"), _total(rows, "sent")),
    "least_loss": lambda rows: _share(max(1, _total(rows, "lost")), _total(rows, "sent")),
    "reachability": lambda rows: _average(100 * (row["lost"] < row["sent"]) for row in rows if _tested(row)),
    "jitter": lambda rows: _average(row["ipdv"] for row in rows),
    "reordering": lambda rows: _share(_total(rows, "reordered"), _total(rows, "sent") - _total(rows, "lost")),
    "duplicates": lambda rows: _share(_total(rows, "duplicates"), _total(rows, "sent") - _total(rows, "lost")),
    "burstiness": _burstiness,
}


def percentile(values, percent):
    """The least value that at least that share of them do not exceed."""
    return min(value for value in values if 100 * sum(other <= value for other in values) >= percent * len(values))


def summary(values):
    known = [value for value in values if value is not None]
    figures = {"median": 50, "p90": 90, "p10": 10}
    found = {name: percentile(known, percent) if known else None for name, percent in figures.items()}
    return found | {"mean": _average(known), "measured_path_days": len(known), "path_days": len(values)}


def km_between(one, other):
    lat1, lon1, lat2, lon2 = map(math.radians, (*one, *other))
    haversine = math.sin((lat2 - lat1) / 2) ** 2 + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371 * math.asin(math.sqrt(haversine))


class Longhand:
    def __init__(self, every_minutes):
        self.every_minutes, self.by_day, self.by_test = every_minutes, defaultdict(list), defaultdict(list)
        for row in [*_rows("latency"), *_rows("throughput")]:
            self.by_day[row["kind"], row["source"], row["dest"], row["time"].date()].append(row)
            self.by_test[row["test"], row["source"], row["dest"]].append(row)

    def value(self, measure, source, dest, day):
        def of(kind, figure=measure, ends=(source, dest)):
            return OF_ROWS[figure](self.by_day[kind, *ends, day])

        if measure == "throughput":
            runs = self.by_day["throughput", source, dest, day]
            return _average(row["bps"] / 1e6 for row in runs if row["bps"] is not None and "udp" not in row["body"])
        if measure == "rtt":
            ways = of("latency", "delay"), of("latency", "delay", (dest, source))
            return _either(of("rtt", "delay"), None if None in ways else sum(ways))
        if measure == "derived":
            loss, rtt_ms = self.value("least_loss", source, dest, day), self.value("rtt", source, dest, day)
            if loss == 100:
                return 0
            return rtt_ms and loss and 1460 * 8 / (rtt_ms / 1000) * math.sqrt(1.5 / (loss / 100)) / 1e6
        if measure in ("reachability", "jitter"):
            return _either(of("rtt"), of("latency"))
        return _either(of("latency"), of("rtt"))

    def values(self, measure, paths, days):
        return [self.value(measure, *path, day) for path in paths for day in days]

    def minutes(self, source, dest, start, count):
        """Up, down or None for each. The results' times must be whole minutes."""
        said = {}
        for test, every in self.every_minutes.items():  # a later test overrules an earlier one
            before = -math.inf
            for row in self.by_test[test, source, dest]:
                at = (row["time"] - start) // timedelta(minutes=1)
                for minute in range(before if at - before <= 1.75 * every else at - every, at) if _tested(row) else ():
                    said[minute] = "down" if row["lost"] / row["sent"] > 0.5 else "up"
                before = at
        return [said.get(minute) for minute in range(count)]


def site_minutes(inbound, outbound):
    def state(into, out_of):
        if any(way.count("down") > way.count("up") for way in (into, out_of)):
            return "down"
        return "up" if "up" in into + out_of else "planned" if set(into + out_of) == {"planned"} else None

    return list(map(state, zip(*inbound, strict=True), zip(*outbound, strict=True)))


def availability(minutes):
    up, down = minutes.count("up"), minutes.count("down")
    outages = "".join("x" if minute == "down" else " " for minute in minutes).split()
    return {
        "availability_percent": _share(up, up + down),
        "available_s": 60 * up,
        "unavailable_s": 60 * down,
        "unmeasured_s": 60 * minutes.count(None),
        "maintenance_s": 60 * minutes.count("planned"),
        "outages": len(outages),
        "longest_outage_s": 60 * max(map(len, outages), default=0),
    }
