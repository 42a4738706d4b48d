"""What a check asks, and what it answers."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from alerts.grids.ranges import Range
from alerts.monitoring.perfdata import plugin_output
from probes import text
from probes.errors import MeshglassError

Word = Literal["OK", "WARNING", "CRITICAL", "UNKNOWN"]
Check = Literal["paths", "incidents", "interfaces", "self"]
Direction = Literal["both", "in", "out"]

WORDS: tuple[Word, ...] = get_args(Word)  # in the order of their exit codes
_WORST_FIRST: tuple[Word, ...] = ("CRITICAL", "WARNING", "UNKNOWN", "OK")

_APPLY_TO: dict[str, tuple[str, ...]] = {
    "paths": (
        *("grid", "source", "dest", "host", "site", "direction"),
        *("warning", "critical", "count-warning", "count-critical", "missing", "maintenance"),
    ),
    "incidents": ("grid", "host", "site", "missing", "maintenance", "acknowledged"),
    "incident": ("incident", "missing", "maintenance", "acknowledged"),
    "interfaces": ("router", "interface", "missing"),
    "self": (),
}
_PARAMETERS = {"check", *(name for names in _APPLY_TO.values() for name in names)}


@dataclass(frozen=True)
class Allowance:
    """How many paths may be bad."""

    text: str = "0"

    @classmethod
    def parse(cls, given: str) -> "Allowance":
        given = given.strip()
        if not re.fullmatch(r"[0-9]{1,9}|[0-9]{1,2}(\.[0-9]{1,6})?%", given):
            raise MeshglassError(f"'{given[:50]}' is not a number of paths, such as 3, or a share under 100%")
        return cls(given)

    def of(self, total: int) -> int:
        return int(float(self.text[:-1]) * total / 100 + 1e-9) if self.text.endswith("%") else int(self.text)


@dataclass(frozen=True)
class Question:
    grid: str | None = None  # None: every grid
    source: str | None = None
    dest: str | None = None
    warning: Range | None = None
    critical: Range | None = None
    missing: Word = "UNKNOWN"  # the answer for failed, stale and never-measured cells
    check: Check = "paths"
    host: str | None = None
    site: str | None = None
    direction: Direction = "both"  # of the paths of that host or site
    incident: int | None = None
    router: str | None = None
    interface: str | None = None
    count_warning: Allowance | None = None
    count_critical: Allowance | None = None
    maintenance: Word | None = "OK"  # None, in both: as measured
    acknowledged: Word | None = None

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> "Question":
        for key in query.keys() - _PARAMETERS:
            raise MeshglassError(text.unknown("parameter", key, sorted(_PARAMETERS)))
        if not query.keys() & {"check", "grid", "source", "dest", "host", "site", "incident", "router"}:
            raise MeshglassError("ask for /nagios/GRID, or for /nagios?host=, site=, incident=, router= or check=")
        fields: dict[str, Any] = {key.replace("-", "_"): read_parameter(key, value) for key, value in query.items()}
        implied = "incidents" if "incident" in query else "interfaces" if "router" in query else "paths"
        kind = fields.setdefault("check", implied)
        kind = "incident" if kind == "incidents" and "incident" in query else kind
        for key in query.keys() - {"check", *_APPLY_TO[kind]}:
            raise MeshglassError(f"'{key}' does not apply to the {kind} check")
        ends = [key for key in ("host", "site", "source", "dest") if key in query]
        if len(ends) > 1 and ends[0] != "source":
            raise MeshglassError(f"'{ends[0]}' and '{ends[1]}' cannot be given together")
        if "direction" in query and not query.keys() & {"host", "site"}:
            raise MeshglassError("'direction' needs a host or a site")
        if query.keys() & {"warning", "critical"} and "grid" not in query:
            raise MeshglassError("a range is in one grid's unit, so name the grid")
        if "interface" in query and "router" not in query:
            raise MeshglassError("'interface' needs a router")
        return cls(**fields)


def once_each(query: Iterable[tuple[str, list[str]]]) -> dict[str, str]:
    """A second host or site would silently leave the first one unwatched."""
    found = {}
    for key, values in query:
        if key in ("grid", "host", "site", "incident", "router", "interface") and len(set(values)) > 1:
            raise MeshglassError(f"give one {key}, not {len(set(values))}")
        found[key] = values[-1]
    return found


def choice(what: str, given: str, choices: Collection[str]) -> str:
    if given.lower() not in choices:
        raise MeshglassError(f"'{given[:50]}' is no {what}. {text.suggest(given, choices)}")
    return given.lower()


def read_parameter(key: str, value: str) -> object:
    match key:
        case "check":
            return choice("kind of check", value, get_args(Check))
        case "direction":
            return choice("direction", value, get_args(Direction))
        case "warning" | "critical":
            return Range.parse(value)
        case "count-warning" | "count-critical":
            return Allowance.parse(value)
        case "missing":
            return choice("state for missing data", value, ("unknown", "warning", "critical")).upper()
        case "maintenance" | "acknowledged":
            state = choice(f"state for '{key}'", value, (*map(str.lower, WORDS), "measured"))
            return None if state == "measured" else state.upper()
        case "incident":
            if not re.fullmatch(r"#?[0-9]{1,18}", value):
                raise MeshglassError(f"'{value[:50]}' is not an incident's number")
            return int(value.removeprefix("#"))
    return value


@dataclass(frozen=True)
class Answer:
    word: Word
    text: str

    def marked(self, simulated: bool) -> "Answer":
        return Answer(self.word, self.text.replace(" - ", " - [simulated] ", 1)) if simulated else self


def unknown(reason: str) -> Answer:
    return Answer("UNKNOWN", plugin_output("UNKNOWN", reason))


def badness(word: Word) -> int:
    return -_WORST_FIRST.index(word)


def worst(words: Iterable[Word]) -> Word:
    return max(words, key=badness)
