"""The values of one run as an Arrival. They are put back into pScheduler's form, so that one reader serves both."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from probes.addresses import canonical, ip_version_of
from probes.errors import MeshglassError, ProbeError
from probes.esmond.events import Values, checked
from probes.esmond.metadata import Metadata
from probes.pscheduler.arrival import Arrival, settings_in
from probes.pscheduler.body import read_body
from probes.pscheduler.figures import READERS
from probes.results import Kind, failure
from probes.text import one_line

_COUNTS = ("packet-count-sent", "packet-count-lost", "packet-loss-rate")
_INTERVALS = {
    "throughput-subintervals": "throughput-bits",
    "packet-retransmits-subintervals": "retransmits",
    "packet-rtt-subintervals": "rtt",
    "tcp-windowsize-subintervals": "tcp-window-size",
}
_FIGURES: dict[Kind, tuple[str, ...]] = {
    "throughput": ("throughput", "packet-retransmits", *_COUNTS, *_INTERVALS),
    "latency": (
        *_COUNTS,
        *("histogram-owdelay", "histogram-ttl", "packet-duplicates", "packet-reorders", "time-error-estimates"),
    ),
    "rtt": (
        *("packet-count-sent", "packet-count-lost-bidir", "packet-loss-rate-bidir"),
        *("histogram-rtt", "packet-duplicates-bidir", "packet-reorders-bidir"),
    ),
    "trace": ("packet-trace", "packet-trace-multi", "path-mtu"),
}
_WHOLE_RUNS = ("failures", "pscheduler-raw")


def kind_of(metadata: Metadata) -> Kind | None:
    """None for a type of test that Meshglass has no kind for."""
    reader = READERS.get(metadata.test_type or "")
    return reader[0] if reader else None


def useful(metadata: Metadata) -> tuple[str, ...]:
    """The event types that go into a result of this test."""
    kind = kind_of(metadata)
    return (*_FIGURES.get(kind, ()), *_WHOLE_RUNS) if kind else ()


def is_enough(metadata: Metadata, values: Values) -> bool:
    """Whether they give the test's main figure, or say why there is none."""
    kind = kind_of(metadata)
    if any(name in values for name in _WHOLE_RUNS):
        return True
    if kind == "latency" or kind == "rtt":
        return None not in _packets(values, kind)
    return any(name in values for name in ("throughput", "packet-trace", "packet-trace-multi"))


def is_whole(metadata: Metadata, values: Values) -> bool:
    """Whether no further part of the run is to be expected."""
    expected = {name for name in useful(metadata) if name in metadata.event_types and name not in _WHOLE_RUNS}
    return any(name in values for name in _WHOLE_RUNS) or (expected <= values.keys() and is_enough(metadata, values))


def arrival(metadata: Metadata, time: int, values: Values) -> Arrival:
    """Values that cannot be used make a failed result. Raises MeshglassError if the metadata names no test of ours."""
    try:
        return _arrival(metadata, time, *_as_pscheduler(metadata, values))
    except ProbeError as error:
        bare = sample(metadata)
        result = bare.result
        failed = failure(result.kind or "latency", error, source=result.source, dest=result.dest, time=_moment(time))
        return replace(bare, result=replace(failed, test=result.test, ip_version=result.ip_version))


def sample(metadata: Metadata) -> Arrival:
    """An Arrival with the test's ends and settings, and no figures: enough to find its series."""
    return _arrival(metadata, 0, metadata.test_type or "unknown", {})


def _moment(time: int) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def _arrival(metadata: Metadata, time: int, read_as: str, said: dict[str, Any]) -> Arrival:
    settings, fields = metadata.spec, metadata.fields
    task = fields.get("pscheduler-reference-display-task-name")
    sources, dests = metadata.names("source"), metadata.names("destination")
    # By address, so that a trace can tell whether it arrived.
    spec = settings | ({"source": sources[-1], "dest": dests[-1]} if sources and dests else {})
    if said.get("by-ttl"):
        spec.pop("first-ttl", None)
    body = {
        "test": {"type": read_as, "spec": spec},
        "schedule": {"start": _moment(time).isoformat()},
        "participants": [sources[0]] * 2 if sources else [],
        "reference": {"display-task-name": task or metadata.test_type},
        "result": said,
    }
    result = read_body(body)
    if result.kind != kind_of(metadata):
        result = replace(result, kind="rtt", clock_trusted=None, clock_error_ms=None)
    source, dest = result.source, result.dest
    source_names, dest_names = (next((one for one in (sources, dests) if end in one), ()) for end in (source, dest))
    return Arrival(
        replace(
            result,
            source=source_names[0] if source_names else source,
            dest=dest_names[0] if dest_names else dest,
            # With no destination, the archiver's choice of address says nothing of the test's.
            ip_version=(ip_version_of(dests[-1]) if dests else None) or result.ip_version,
        ),
        source_names=source_names[1:],
        dest_names=dest_names[1:],
        task=one_line(task, 300) if task else None,
        test_type=metadata.test_type,
        tool=one_line(fields.get("tool-name", "").rpartition("/")[2], 40) or None,
        settings=settings_in(settings),
        sender=metadata.sender,
    )


def _as_pscheduler(metadata: Metadata, given: Values) -> tuple[str, dict[str, Any]]:
    """The type of test to read it as, and its `result`."""
    test_type, kind = metadata.test_type or "unknown", kind_of(metadata)
    if isinstance(raw := given.get("pscheduler-raw"), dict) and raw:
        return test_type, raw
    if "failures" in given:
        reason = given["failures"].get("error") if isinstance(given["failures"], dict) else given["failures"]
        return test_type, {"succeeded": False, "error": reason}
    try:
        values = {name: checked(name, given[name]) for name in useful(metadata) if name in given}
        if "pscheduler-raw" in values or not is_enough(metadata, values):
            raise ValueError(f"the run has only {', '.join(values) or 'values of other tests'}")
        if kind == "latency" or kind == "rtt":
            # A histogram of round trips is read as one of delays: pScheduler's own form lists every packet.
            return "latency", _delays(values, kind) | {"succeeded": True}
        return test_type, (_throughput(values) if kind == "throughput" else _trace(values)) | {"succeeded": True}
    except (ValueError, MeshglassError) as error:
        raise ProbeError("incomplete_output", f"esmond's values cannot be used: {one_line(str(error))}") from error


def _packets(values: Values, kind: Kind) -> tuple[int | None, int | None]:
    """Sent and lost, from whichever values give them."""
    tail = "-bidir" if kind == "rtt" else ""
    sent, lost = values.get("packet-count-sent"), values.get(f"packet-count-lost{tail}")
    rate = values.get(f"packet-loss-rate{tail}")
    if isinstance(rate, dict):
        return rate["denominator"] if sent is None else sent, rate["numerator"] if lost is None else lost
    if sent is None and lost and rate:
        sent = round(lost / max(rate, 1e-12))
    elif sent is None and (lost == 0 or rate == 0):
        histogram = values.get("histogram-rtt" if kind == "rtt" else "histogram-owdelay", {})
        sent = sum(histogram.values()) or None
    return sent, round(rate * sent) if lost is None and rate is not None and sent is not None else lost


def _delays(values: Values, kind: Kind) -> dict[str, Any]:
    sent, lost = _packets(values, kind)
    tail = "-bidir" if kind == "rtt" else ""
    return {
        "packets-sent": sent,
        "packets-lost": lost,
        "packets-duplicated": values.get(f"packet-duplicates{tail}"),
        "packets-reordered": values.get(f"packet-reorders{tail}"),
        "max-clock-error": values.get("time-error-estimates"),
        "histogram-latency": values.get("histogram-rtt" if kind == "rtt" else "histogram-owdelay"),
        "histogram-ttl": values.get("histogram-ttl"),
    }


def _throughput(values: Values) -> dict[str, Any]:
    sent, lost = _packets(values, "throughput")
    periods: dict[float, dict[str, Any]] = defaultdict(dict)
    for name, figure in _INTERVALS.items():
        for one in values.get(name, ()):
            # After a warm-up the starts begin again at 0, and the later intervals replace it.
            start = round(one["start"], 2)
            periods[start] |= {"start": start, "end": round(one["start"] + one["duration"], 6), figure: one["val"]}
    totals = {"throughput-bits": values["throughput"], "retransmits": values.get("packet-retransmits")}
    totals |= {"sent": sent, "lost": lost, "end": max((period["end"] for period in periods.values()), default=None)}
    intervals = [{"summary": period, "streams": [period]} for _, period in sorted(periods.items())[:1000]]
    return {"summary": {"summary": totals}, "intervals": intervals}


class _Hop(Struct, rename={"error": "error-message", "old_error": "error_message"}):
    ttl: Annotated[int, Meta(ge=1, le=255)]
    query: int | None = None
    ip: str | None = None
    hostname: str | None = None
    rtt: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    mtu: int | None = None
    error: str | None = None
    old_error: str | None = None


def _trace(values: Values) -> dict[str, Any]:
    """Each query of each trace is a path."""
    given = values.get("packet-trace-multi") or [values.get("packet-trace")]
    paths: dict[tuple[int, int | None], dict[int, _Hop]] = defaultdict(dict)
    for index, trace in enumerate(msgspec.convert(given, list[list[_Hop]], strict=False)):
        for hop in trace:
            paths[index, hop.query][hop.ttl] = hop
    if len(paths) > 1000:
        raise ValueError("the trace has over 1,000 paths")
    mtu = values.get("path-mtu")
    return {
        "paths": [[_reply(hops.get(ttl), mtu) for ttl in range(1, max(hops) + 1)] for hops in paths.values()],
        # pScheduler numbers hops from 1 whatever the first TTL was. Older tools give the real one.
        "by-ttl": all(1 not in hops for hops in paths.values()),
    }


def _reply(hop: _Hop | None, path_mtu: int | None) -> dict[str, Any]:
    if hop is None or not hop.ip:
        return {}
    return {
        "ip": canonical(hop.ip),
        "hostname": hop.hostname,
        "rtt": None if hop.rtt is None else f"PT{hop.rtt / 1000:.6f}S",
        "mtu": path_mtu or hop.mtu,
        "error": hop.error or hop.old_error,
    }
