"""How large the database will become, and when its disk will be full. Pure functions."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from probes.mesh.model import Test
from probes.mesh.preview import BYTES_PER_RESULT
from probes.results import SERVICE_KINDS, Kind
from probes.storage.rollups import DAILY, HOURLY
from probes.storage.tables import RAW_OUTPUT, TABLE_OF

REST = "rest"  # of the database: states, incidents, notices and the audit log
YEAR_DAYS = 365

_DAY_S = 86400
_HORIZON_DAYS = 10 * YEAR_DAYS
_ROLLUP_BYTES = 180
_OUTPUT_BYTES: dict[Kind, int] = {"latency": 0, "rtt": 700, "throughput": 4000, "trace": 900}
_OUTPUT_BYTES |= dict.fromkeys(SERVICE_KINDS, 400)
_SPELL_S, _LEAST_SPELLS = 6 * 3600, 4
_SETTLING_SPELLS = 4  # in which a young centre's tables of states are still filling


class Sizes(NamedTuple):
    time: float
    stored: Mapping[str, float]  # bytes, by table
    expected: Mapping[str, float]  # bytes a day, by the mesh then in force


class Growth(NamedTuple):
    stored: float
    per_day: float
    kept_days: float

    def after(self, days: float) -> float:
        """It tends to what retention allows: at its rate from below, and as old rows expire from above."""
        full = self.per_day * self.kept_days if self.per_day else 0
        if self.stored > full:
            return self.stored - (self.stored - full) * min(1, days / self.kept_days)
        return min(full, self.stored + self.per_day * days)


class Forecast(NamedTuple):
    stored_bytes: float
    most_bytes: float  # within a year
    days_left: float | None  # None: the room is unknown, or lasts for ten years
    measured: bool


def expected_growth(tests: Iterable[tuple[Test, int]]) -> dict[str, float]:
    """Bytes a day by table, of tests with that many paths each."""
    per_day = dict.fromkeys([*(table.name for table in TABLE_OF.values()), RAW_OUTPUT.name, HOURLY, DAILY], 0.0)
    for test, paths in tests:
        each, table = _DAY_S / test.every_s, TABLE_OF[test.kind].name
        per_day[table] += paths * each * BYTES_PER_RESULT[test.kind]
        per_day[RAW_OUTPUT.name] += paths * each * _OUTPUT_BYTES[test.kind]
        if table == "latency":
            per_day[HOURLY] += paths * min(24, each) * _ROLLUP_BYTES
            per_day[DAILY] += paths * min(1, each) * _ROLLUP_BYTES
    return per_day


def _spells(past: Sequence[Sizes], table: str) -> list[float]:
    """For each six hours, its growth as a share of what was expected; for the rest, in bytes a day."""
    shares, grown, due, seconds = [], 0.0, 0.0, 0.0
    for one, other in pairwise(sizes for sizes in past if table in sizes.stored):  # an upgrade may add a table
        step, rate = other.stored[table] - one.stored[table], one.expected.get(table, 1)
        # Retention and a change of mesh each hide the growth of their hour.
        if (step >= 0 or table == REST) and rate and rate == other.expected.get(table, 1):
            seconds += other.time - one.time
            grown, due = grown + step, due + rate * (other.time - one.time) / _DAY_S
            if seconds >= _SPELL_S:
                shares.append(grown / due)
                grown = due = seconds = 0.0
    return shares


def _usual(spells: Sequence[float]) -> float | None:
    """The median, which an import or an outage does not move."""
    return max(0, median(spells)) if len(spells) >= _LEAST_SPELLS else None


def forecast(
    past: Sequence[Sizes], expected: Mapping[str, float], kept_days: Mapping[str, float], free_bytes: float | None
) -> Forecast:
    """`past` ends with the present. `expected` is of the mesh to come, which may be the one in force."""
    now, measured = past[-1], False
    tables = [Growth(now.stored[REST], _usual(_spells(past, REST)[_SETTLING_SPELLS:]) or 0, math.inf)]
    for table, wanted in expected.items():
        share = None if table == DAILY else _usual(_spells(past, table))  # daily rows all come at midnight
        measured |= share is not None
        share = 1 if share is None else share
        # Hosts that have not joined lower the share, which must not make new tests look cheap.
        running = min(wanted, now.expected.get(table, 0))
        per_day = share * running + max(1, share) * (wanted - running)
        tables.append(Growth(now.stored[table], per_day, kept_days.get(table, math.inf)))

    # The sum is a straight line between the days on which some table levels off.
    bends = {0, YEAR_DAYS, _HORIZON_DAYS, *(x.kept_days for x in tables)}
    bends |= {x.kept_days - x.stored / x.per_day for x in tables if x.per_day}
    line = [(day, sum(x.after(day) for x in tables)) for day in sorted(bends) if 0 <= day <= _HORIZON_DAYS]
    stored, days_left = line[0][1], None
    if free_bytes is not None:
        room = stored + free_bytes
        crossings = (
            day + (later - day) * (room - size) / (more - size)
            for (day, size), (later, more) in pairwise(line)
            if size <= room < more
        )
        days_left = next(crossings, None)
    return Forecast(stored, max(size for day, size in line if day <= YEAR_DAYS), days_left, measured)
