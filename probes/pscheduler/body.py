"""What pScheduler's archivers send for one run, as one of our results."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from probes.addresses import canonical, ip_version_of
from probes.errors import MeshglassError, ProbeError
from probes.pscheduler.figures import READERS, Spec
from probes.results import MAX_ERROR_LENGTH, Address, Kind, Result, contradiction, failure
from probes.text import one_line

SYSTEM_RESOLVER = "system-resolver"
_ERROR_CODES = {
    "resolve_failed": r"resolve|name or service not known",
    "server_busy": r"server is busy",
    "connect_failed": r"unable to (?:connect|open control)|connection refused|no route to host|unreachable",
    "timed_out": r"timed? ?out|took too long",
}


class OtherTestType(MeshglassError):
    """A sound body, of a test that Meshglass has no kind for."""

    def __init__(self, name: str) -> None:
        self.name = one_line(name, 40)
        super().__init__(f"pScheduler tests of type '{self.name}' are not read")


class _Test(Struct):
    type: str
    spec: dict[str, Any]


class _Schedule(Struct):
    start: Annotated[datetime, Meta(tz=True)]


class _Run(Struct, rename="kebab"):
    state_display: str | None = None
    errors: Any = None


class _Body(Struct):
    test: _Test
    schedule: _Schedule
    participants: list[Address | None] = []
    result: Any = None
    reference: Any = None
    run: _Run | None = None


def is_body(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("test"), dict)


def read_body(value: object) -> Result:
    """From decoded JSON. A run that failed, or whose figures are unusable, is a failed result.

    Raises MeshglassError if the body does not say what was tested, between which hosts and when.
    """
    try:
        body = msgspec.convert(value, _Body)
        if body.test.type not in READERS:
            raise OtherTestType(body.test.type)
        spec = msgspec.convert(body.test.spec, Spec, strict=False)
        time = body.schedule.start.astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise MeshglassError(f"not a pScheduler archiver body: {one_line(str(error))}") from error
    kind = READERS[body.test.type][0]
    source, dest = _ends(kind, spec, body.participants)
    try:
        result = _measured(kind, spec, body)
    except ProbeError as error:
        result = failure(kind, error)
    named = body.reference.get("display-task-name") if isinstance(body.reference, dict) else None
    return replace(
        result,
        test=one_line(named, 100) if named and isinstance(named, str) else body.test.type,
        source=source,
        dest=dest,
        time=time,
        ip_version=result.ip_version or spec.ip_version or ip_version_of(dest) or ip_version_of(source),
    )


def without_password(text: str) -> str:
    """In every URL that it holds."""
    return re.sub(r"(?<=://)[^/]*@", "", text)


def _ends(kind: Kind, spec: Spec, participants: list[str | None]) -> tuple[str, str]:
    """The way the data flowed. `flip` changes only who leads; `reverse` turns the data round."""
    runners = participants[1:] if spec.flip else participants
    source = spec.source or spec.host or next(iter(runners), None)
    if kind == "http":
        dest = spec.url and without_password(spec.url)
    else:
        dest = spec.nameserver or SYSTEM_RESOLVER if kind == "dns" else spec.dest
    if not source or not dest or not (source + dest).isprintable():
        raise MeshglassError("the pScheduler body does not name both ends of its test")
    ends = canonical(source), dest if kind == "http" else canonical(dest)
    return ends[::-1] if spec.reverse and kind in ("throughput", "latency") else ends


def _measured(kind: Kind, spec: Spec, body: _Body) -> Result:
    said = body.result if isinstance(body.result, dict) else {}
    if isinstance(said.get("error"), str):
        said = said | {"error": without_password(said["error"])}
    # pScheduler calls an HTTP error a failed run. To us, an answer that says no is a measurement.
    if said.get("succeeded") is not True and not (kind == "http" and said.get("status")):
        run = body.run or _Run()
        reason = said.get("error") or run.errors or f"the run gave no result ({run.state_display or 'no reason given'})"
        message = one_line(without_password(str(reason)), MAX_ERROR_LENGTH)
        codes = (code for code, words in _ERROR_CODES.items() if re.search(words, message, re.IGNORECASE))
        raise ProbeError(next(codes, "run_broken"), f"pScheduler: {message}")
    try:
        result = msgspec.json.decode(msgspec.json.encode(READERS[body.test.type][1](said, spec)), type=Result)
        problem = contradiction(result, kind)
    except (ValueError, OverflowError) as error:
        problem = one_line(str(error))
    if problem:
        raise ProbeError("incomplete_output", f"pScheduler's result cannot be used: {problem}")
    return result
