"""How the matrix and the trend show a group's summary."""

from collections.abc import Mapping
from typing import Any

from dashboard.reports.measures import MEASURES
from dashboard.reports.path_days import meaning
from dashboard.reports.question import STATISTICS, Question
from dashboard.reports.report import NOT_MEASURED, Cell, figure

Row = Mapping[str, Any]

_SHADES = 7


class Presenter:
    def __init__(self, question: Question) -> None:
        self._question, self.measure = question, MEASURES[question.measure]
        self.first = question.statistic
        # Where more is better, the bad days are at the low end.
        self.second = "median" if self.first != "median" else "p10" if self.measure.low_is_bad else "p90"

    @property
    def caption(self) -> str:
        return f"{STATISTICS[self.first].capitalize()} ({STATISTICS[self.second]}), in {self.measure.unit}"

    def _look(self, band: int) -> str:
        return f"band{1 + round((band - 1) * (_SHADES - 1) / len(self.measure.edges))}"

    @property
    def key(self) -> list[tuple[str, str]]:
        return [(self._look(band), words) for band, words in enumerate(self.measure.bands, 1)]

    def labelled(self, summary: Row) -> dict[str, Any]:
        band = None if summary[self.first] is None else self.measure.bands[self.measure.band(summary[self.first]) - 1]
        return {"measure": self._question.measure, "unit": self.measure.unit, **summary, "band": band}

    def badness(self, row: Row) -> tuple[float, ...]:
        sign = -1 if self.measure.low_is_bad else 1
        return tuple(sign * row[name] for name in (self.first, self.second, "mean"))

    def cell(self, row: Row) -> Cell:
        if row[self.first] is None:
            return figure(NOT_MEASURED, look="pending")
        thin = 2 * row["measured_path_days"] < row["path_days"]
        first, second = (
            "<.001" if 0 < x < 0.001 else self.measure.number(x) for x in (row[self.first], row[self.second])
        )
        return figure(first + "*" * thin, second, self._look(self.measure.band(row[self.first])))

    def notes(self, group: str) -> list[str]:
        return [
            meaning(self._question.measure),
            f"The median, percentiles and mean are taken over the daily values of {group}, each counting once. "
            "Percentiles are by nearest rank. Maintenance is not left out.",
            f"{NOT_MEASURED} has no value. * rests on fewer than half of its paths' days.",
        ]
