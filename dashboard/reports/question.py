"""Which report is wanted, checked once as it comes in. No Django: the command line makes its flags from this."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple, get_args

from msgspec import Struct

from dashboard.reports.measures import MEASURES
from dashboard.reports.periods import Unit
from probes.errors import MeshglassError
from probes.text import unknown

STATISTICS = {"median": "median", "p90": "90th percentile", "p10": "10th percentile", "mean": "mean"}
OPTIONS = {
    "period": "30d, 12mo or 5y up to today; 2026, 2026-Q1, 2026-03 or 2026-03-02; this-month, last-week and the like.",
    "first_day": "In place of a period: its first day, such as 2026-03-02.",
    "last_day": "Its last day. Default: today.",
    "measure": f"One of {', '.join(MEASURES)}.",
    "statistic": f"What is shaded or drawn: {', '.join(STATISTICS)}.",
    "by": "region, site or host; for availability, site or path.",
    "step": f"Of a trend: {', '.join(get_args(Unit))}. Default: to suit the period.",
    "source": "Only paths from this host, site or region.",
    "dest": "Only paths to this host, site or region.",
    "place": "Only what touches this host, site or region.",
    "test": "Only this test's results.",
    "ip_version": "Only paths over IP version 4, or 6.",
    "target": "Of availability, such as 99.9%.",
    "grid": "Count a path as unavailable while it was critical on this grid.",
}

_LONGEST = 200
_DAYS = {"first_day": "", "last_day": ""}
_PATHS = {"source": "", "dest": "", "test": "", "ip_version": ""}
_SUMMARY = {"measure": "rtt", "statistic": "median", "by": "region"}


class Kind(NamedTuple):
    title: str
    about: str
    defaults: dict[str, str]  # every option that it takes
    groups: tuple[str, ...] = ()


KINDS = {
    "matrix": Kind(
        "Matrix",
        "From each region or site to each other: the median and the 90th percentile",
        {"period": "30d", **_DAYS, **_SUMMARY, **_PATHS},
        ("region", "site", "host"),
    ),
    "trend": Kind(
        "Trend",
        "How each region or site has fared over months and years",
        {"period": "12mo", **_DAYS, **_SUMMARY, "step": "", **_PATHS},
        ("region", "site", "host"),
    ),
    "distance": Kind(
        "Distance", "Round-trip time against distance, which shows detours", {"period": "30d", **_DAYS, **_PATHS}
    ),
    "availability": Kind(
        "Availability",
        "Each site or path against a target, with maintenance left out",
        {"period": "30d", **_DAYS, "by": "site", "target": "99.9", "grid": "", "place": "", "ip_version": ""},
        ("site", "path"),
    ),
    "changes": Kind(
        "Changes",
        "The paths that improved or worsened most since the period before",
        {"period": "30d", **_DAYS, "measure": "rtt", **_PATHS},
    ),
    "incidents": Kind(
        "Incidents",
        "A month's incidents, with their causes and lengths",
        {"period": "this-month", **_DAYS, "place": ""},
    ),
}


class Question(Struct, frozen=True, kw_only=True):
    report: str
    period: str
    first_day: str
    last_day: str
    measure: str = ""
    statistic: str = ""
    by: str = ""
    step: str = ""
    source: str = ""
    dest: str = ""
    place: str = ""
    test: str = ""
    ip_version: str = ""
    target: str = ""
    grid: str = ""

    @property
    def target_percent(self) -> float:
        return float(self.target.rstrip(" %"))

    @property
    def options(self) -> dict[str, str]:
        """Those that differ from the defaults."""
        usual = KINDS[self.report].defaults
        return {name: getattr(self, name) for name in usual if getattr(self, name) != usual[name]}


def given(options: Mapping[str, object]) -> dict[str, str]:
    """As text, and without the empty ones."""
    texts = {
        name: f"{x:.10g}" if isinstance(x, float) else str(x).strip() for name, x in options.items() if x is not None
    }
    return {name: text for name, text in texts.items() if text}


def read_question(report: str, options: Mapping[str, object]) -> Question:
    if report not in KINDS:
        raise MeshglassError(unknown("report", report, KINDS))
    kind, wanted = KINDS[report], given(options)
    choices: dict[str, Collection[str]] = {"measure": MEASURES, "statistic": STATISTICS, "by": kind.groups}
    choices |= {"step": get_args(Unit), "ip_version": ("4", "6")}
    for name, value in wanted.items():
        if name not in kind.defaults:
            raise MeshglassError(unknown(f"option of the {report} report", name, kind.defaults))
        if len(value) > _LONGEST or not value.isprintable():
            raise MeshglassError(f"{name} must be one line of at most {_LONGEST} characters")
        if value not in (known := choices.get(name, [value])):
            raise MeshglassError(unknown(f"value of {name}", value, known))
    question = Question(report=report, **kind.defaults | wanted)
    if "target" in wanted and not (
        re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,6})? ?%?", question.target) and 0 < question.target_percent <= 100
    ):
        raise MeshglassError("target must be a percentage above 0 and up to 100, such as 99.9%")
    return question
