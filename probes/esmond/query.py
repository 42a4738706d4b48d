"""The query string of a read: filters, times and paging."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from probes.errors import MeshglassError
from probes.esmond.events import LAST_TIME
from probes.esmond.metadata import ENDS, Metadata

DEFAULT_LIMIT = 1500
_DNS_RULES = ("v4v6", "only-v4", "only-v6", "prefer-v4", "prefer-v6")
_TIMES = ("time", "time-start", "time-end", "time-range")
_NOT_PARAMETERS = (
    *(*ENDS, *_TIMES, "format", "limit", "offset", "dns-match-rule", "metadata-key"),
    *("event-type", "summary-type", "summary-window"),
)


class Span(NamedTuple):
    """Unix seconds, both included."""

    start: int
    end: int


ALL_TIME = Span(0, LAST_TIME)


class Page(NamedTuple):
    limit: int
    offset: int


class Filters(NamedTuple):
    ends: dict[str, str]  # of ENDS, those asked for
    dns_rule: str
    key: str | None
    fields: dict[str, str]
    event_type: str | None
    summary_type: str | None
    summary_window: int | None
    span: Span | None

    def allow(self, metadata: Metadata) -> bool:
        """By everything but the ends, the key and the times."""
        if any(metadata.fields.get(name) != text for name, text in self.fields.items()):
            return False
        if self.event_type is not None and self.event_type not in metadata.event_types:
            return False
        return (self.summary_type is None and self.summary_window is None) or any(
            self.summary_type in (None, kind) and self.summary_window in (None, window_s)
            for name, summaries in metadata.event_types.items()
            if self.event_type in (None, name)
            for kind, window_s in summaries
        )


def _integer(parameters: Mapping[str, str], name: str, least: int | None = None) -> int | None:
    if (text := parameters.get(name)) is None:
        return None
    if not re.fullmatch(r"-?[0-9]{1,18}", text.strip()) or (least is not None and int(text) < least):
        raise MeshglassError(f"{name} must be a whole number{'' if least is None else f', {least} or more'}")
    return int(text)


def span(parameters: Mapping[str, str], now: int) -> Span | None:
    time, start, end = (_integer(parameters, name) for name in _TIMES[:3])
    length = _integer(parameters, "time-range", 0)
    if time is not None:
        start = end = time
    elif length is not None and start is None:
        start = (now if end is None else end) - length
    elif length is not None and start is not None and end is None:
        end = start + length
    if start is None and end is None:
        return None
    if start is not None and end is not None and end < start:
        raise MeshglassError("time-end is before time-start")
    return Span(*(min(max(0, one), LAST_TIME) for one in (start or 0, LAST_TIME if end is None else end)))


def page(parameters: Mapping[str, str], most: int) -> Page:
    """As in esmond, a limit of 0 is the usual one."""
    limit = _integer(parameters, "limit", 0) or DEFAULT_LIMIT
    return Page(min(limit, most), _integer(parameters, "offset", 0) or 0)


def filters(parameters: Mapping[str, str], now: int) -> Filters:
    ends = {end: parameters[end] for end in ENDS if end in parameters}
    for end, name in ends.items():
        if not name.strip() or len(name) > 255 or not name.isprintable():
            raise MeshglassError(f"{end} must be an address or a host name")
    if (rule := parameters.get("dns-match-rule", _DNS_RULES[0])) not in _DNS_RULES:
        raise MeshglassError(f"dns-match-rule must be one of {', '.join(_DNS_RULES)}")
    return Filters(
        ends,
        rule,
        parameters.get("metadata-key"),
        {name: text for name, text in parameters.items() if name not in _NOT_PARAMETERS},
        parameters.get("event-type"),
        parameters.get("summary-type"),
        _integer(parameters, "summary-window", 0),
        span(parameters, now),
    )
