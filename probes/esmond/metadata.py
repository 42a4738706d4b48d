"""A metadata object: what esmond knows of one test."""

import hashlib
import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from probes.addresses import canonical
from probes.errors import MeshglassError
from probes.esmond.events import SHAPES, SUMMARIES, Time, shape_of
from probes.pscheduler.body import without_password
from probes.text import one_line

Summary = tuple[str, int]  # its type, and its window in seconds

MAX_BYTES = 16_384
_TOO_LARGE = f"the metadata is larger than the limit of {MAX_BYTES:,} bytes"
ENDS = ("source", "destination", "measurement-agent")
_SERVERS_OWN = re.compile(r"ur[il]|event-types|metadata-(?:key|count-total|previous-page|next-page)")
_PRIVATE = re.compile(r"pscheduler-(?:.*-_|http-headers)")
_TELLTALES = {
    "throughput": "throughput",
    "histogram-owdelay": "latency",
    "histogram-rtt": "rtt",
    "packet-loss-rate-bidir": "rtt",
    "packet-count-lost-bidir": "rtt",
    "packet-trace": "trace",
    "packet-loss-rate": "latency",
    "packet-count-lost": "latency",
}
# The parameter that pScheduler's archiver makes of a key of the test's spec.
_SPEC_KEYS = {
    "bw-parallel-streams": "parallel",
    "bw-target-bandwidth": "bandwidth",
    "bw-buffer-size": "buffer-length",
    "bw-ignore-first-seconds": "omit",
    "tcp-window-size": "window-size",
    "tcp-max-segment-size": "mss",
    "sample-bucket-width": "bucket-width",
    "ip-packet-padding": "packet-padding",
    "ip-packet-size": "length",
    "ip-tos": "ip-tos",
    "time-probe-interval": "packet-interval",
    "trace-first-ttl": "first-ttl",
    "trace-max-ttl": "hops",
}
_TEXT_KEYS = ("source", "dest", "host", "nameserver", "url", "query", "parse")


class Metadata(Struct, frozen=True):
    key: str
    fields: dict[str, str]  # the ends, the tool and the free parameters
    event_types: dict[str, tuple[Summary, ...]]
    updated: int | None = None  # when an archive that listed it was last written to

    @property
    def test_type(self) -> str | None:
        """pScheduler's name for it. Older tools do not say, but their event types do."""
        told = (test_type for event_type, test_type in _TELLTALES.items() if event_type in self.event_types)
        return self.fields.get("pscheduler-test-type") or next(told, None)

    @property
    def spec(self) -> dict[str, Any]:
        """The test's pScheduler spec, as far as the parameters give it."""
        prefix = f"pscheduler-{self.test_type}-"
        texts = {key: self.fields[name] for name, key in _SPEC_KEYS.items() if name in self.fields}
        texts |= {name.removeprefix(prefix): text for name, text in self.fields.items() if name.startswith(prefix)}
        spec = {key: text if key in _TEXT_KEYS else _typed(text) for key, text in texts.items()}
        if self.test_type == "throughput" and self.fields.get("ip-transport-protocol", "").lower() == "udp":
            spec["udp"] = True
        return spec

    @property
    def sender(self) -> str | None:
        """The host that ran the test, by name if it is one of the ends."""
        agent = self.names("measurement-agent") or self.names("source")
        ends = (names for end in ENDS[:2] if agent and agent[-1] in (names := self.names(end)))
        return next(iter(next(ends, agent)), None)

    def names(self, end: str) -> tuple[str, ...]:
        """Of "source", "destination" or "measurement-agent": as its user wrote it, then its address."""
        given = (self.fields.get(name) for name in (f"input-{end}", end))
        return tuple(dict.fromkeys(canonical(name) for name in given if name))


def _typed(text: str) -> object:
    try:
        return msgspec.json.decode(text.lower(), type=bool | int | float)
    except ValueError:
        return text


class _Summary(Struct, rename="kebab"):
    summary_type: str
    summary_window: Annotated[int, Meta(ge=0, le=10**9)]


class _EventType(Struct, rename="kebab"):
    event_type: str
    summaries: Annotated[list[_Summary], Meta(max_length=50)] | None = None
    time_updated: Time | None = None


class _Object(Struct, rename="kebab"):
    event_types: Annotated[list[_EventType], Meta(max_length=200)]
    metadata_key: Annotated[str, Meta(pattern=r"^[0-9A-Za-z_-]{1,128}\Z")] | None = None


def _parse(value: Any) -> tuple[_Object, dict[str, str]]:
    try:
        parsed = msgspec.convert(value, _Object, strict=False)
    except ValueError as error:
        raise MeshglassError(f"not esmond metadata: {one_line(str(error))}") from error
    given = {name: one for name, one in value.items() if one is not None and not _SERVERS_OWN.fullmatch(name)}
    texts = {name: one if isinstance(one, str) else msgspec.json.encode(one).decode() for name, one in given.items()}
    return parsed, texts


def _event_types(parsed: _Object) -> dict[str, tuple[Summary, ...]]:
    found: dict[str, set[Summary]] = {}
    for one in parsed.event_types:
        summaries = ((summary.summary_type.lower(), summary.summary_window) for summary in one.summaries or ())
        found.setdefault(one.event_type.lower(), set()).update(summaries)
    return {name: tuple(sorted(summaries)) for name, summaries in found.items()}


def listed(value: object) -> Metadata:
    """As an archive lists it. Event types that we do not know are left out."""
    parsed, fields = _parse(value)
    if parsed.metadata_key is None:
        raise MeshglassError("not esmond metadata: it has no metadata-key")
    known = {name: summaries for name, summaries in _event_types(parsed).items() if name in SHAPES}
    updated = max((one.time_updated for one in parsed.event_types if one.time_updated), default=None)
    return Metadata(parsed.metadata_key, fields, known, updated)


def posted(value: object) -> Metadata:
    """As an archiver registers it. The key comes from the content, whatever its order and case."""
    parsed, fields = _parse(value)
    if sum(len(name) + len(text) for name, text in fields.items()) > MAX_BYTES:
        raise MeshglassError(_TOO_LARGE)
    subject = fields.get("subject-type")
    if subject not in ("point-to-point", "network-element"):
        raise MeshglassError("subject-type must be point-to-point or network-element")
    for end in ENDS[: 2 if subject == "point-to-point" else 1]:
        # The archiver sends no address for a name that it could not resolve, and then reports the failure.
        if end not in fields and f"input-{end}" in fields:
            fields[end] = fields[f"input-{end}"]
        if not fields.get(end):
            raise MeshglassError(f"{end} is required")
    # A raw test's whole spec becomes parameters, and anyone may read those.
    fields = {name: without_password(text) for name, text in fields.items() if not _PRIVATE.match(name)}
    for name in fields.keys() & {*ENDS, "input-source", "input-destination"}:
        if len(fields[name]) > 255 or not fields[name].isprintable() or " " in fields[name]:
            raise MeshglassError(f"{name} must be an address or a host name")
    fields |= {end: canonical(fields[end]) for end in ENDS if end in fields}
    event_types = _event_types(parsed)
    for name, summaries in event_types.items():
        allowed = SUMMARIES[shape_of(name)]
        if wrong := next((kind for kind, _ in summaries if kind not in allowed), None):
            raise MeshglassError(f"{name} has no summary of type '{one_line(wrong, 40)}'")
    content = msgspec.json.encode([fields, event_types], order="sorted")
    if len(content) > MAX_BYTES:
        raise MeshglassError(_TOO_LARGE)
    return Metadata(hashlib.sha256(content.lower()).hexdigest()[:32], fields, event_types)
