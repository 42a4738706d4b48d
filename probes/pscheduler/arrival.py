"""A result from perfSONAR, with what its sender said of the test behind it."""

from datetime import timedelta
from typing import Any

import msgspec
from msgspec import Struct

from probes.pscheduler.body import read_body, without_password
from probes.results import Result
from probes.text import one_line

# What tells one test from another. The rest of a spec may hold secrets, such as HTTP headers, and is not kept.
SETTINGS = (
    *("udp", "protocol", "parallel", "ip-tos", "ip-version", "bandwidth", "duration", "congestion"),
    *("packet-count", "packet-interval", "packet-padding", "count", "length", "query", "record", "url"),
)


class Arrival(Struct, frozen=True, omit_defaults=True):
    result: Result  # its ends are as the sender wrote them
    source_names: tuple[str, ...] = ()  # other names or addresses of each end
    dest_names: tuple[str, ...] = ()
    task: str | None = None  # its `display-task-name`
    test_type: str | None = None
    tool: str | None = None
    settings: dict[str, Any] = {}  # under the keys of pScheduler's spec
    sender: str | None = None  # the host that ran the test, if known
    repeat_s: float | None = None  # the task's interval, if it says


def settings_in(spec: dict[str, Any]) -> dict[str, Any]:
    kept = {key: spec[key] for key in SETTINGS if isinstance(spec.get(key), str | int | float)}
    texts = {key: one_line(without_password(value), 2048) for key, value in kept.items() if isinstance(value, str)}
    return {key: value for key, value in (kept | texts).items() if isinstance(value, str) or abs(value) < 1e18}


def _text(value: Any, *path: str) -> str | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return one_line(value, 255) or None if isinstance(value, str) else None


def lead_of(body: Any) -> str | None:
    """The host that ran the test and sent this."""
    participants = body.get("participants")
    return _text(participants[0]) if isinstance(participants, list) and participants else None


def read_arrival(body: Any, lead_names: tuple[str, ...] = ()) -> Arrival:
    """`lead_names` are other names of the sender. They count only where the test does not name its own source."""
    result, spec = read_body(body), body["test"]["spec"]
    written = str(spec.get("source") or spec.get("host") or "localhost")
    names = lead_names if written == "localhost" and not spec.get("flip") else ()
    backwards = bool(spec.get("reverse")) and result.kind in ("throughput", "latency")
    return Arrival(
        result,
        source_names=() if backwards else names,
        dest_names=names if backwards else (),
        task=_text(body, "reference", "display-task-name") or _text(body, "task", "reference", "display-task-name"),
        test_type=body["test"]["type"],
        tool=_text(body, "tool", "name") or _text(body, "task", "tool"),
        settings=settings_in(spec),
        sender=lead_of(body),
        repeat_s=seconds(_text(body, "task", "schedule", "repeat")),
    )


def seconds(duration: object) -> float | None:
    """An ISO 8601 duration, or a number of seconds."""
    try:
        return msgspec.convert(duration, timedelta, strict=False).total_seconds()
    except (ValueError, OverflowError):
        return None
