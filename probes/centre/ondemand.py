"""Tests that someone asks for now, between any two hosts of the mesh."""

import json
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Annotated

import msgspec
from django.db import transaction
from django.db.models import Q
from msgspec import Meta, Struct

from probes.captures import keeping
from probes.centre import booking, fleet
from probes.centre.ability import why_not
from probes.centre.catalog import Catalog, current_catalog
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError
from probes.facts import Facts
from probes.mesh import document, specreader
from probes.mesh.model import LatencySpec, Mesh, Path, RttSpec, Spec, Test, ThroughputSpec, TraceSpec
from probes.models import Host, Run
from probes.results import IpVersion, Result, contradiction
from probes.text import unknown
from probes.tools.effects import with_effects

_MOST_WAITING = 20  # for one host, so that a script in a loop cannot book it for hours
_STREAM_S = 10
_SERVICE_S = 15


class Wish(Struct, forbid_unknown_fields=True):
    test: str  # a test of the mesh, a kind or a tool
    source: str
    dest: str
    ip_version: IpVersion | None = None
    settings: Annotated[dict[str, str | int | float | bool], Meta(max_length=30)] = {}  # keys as in the mesh file


def _read_spec(wish: Wish, mesh: Mesh) -> tuple[Spec, float]:
    """The spec, and how long its run should take."""
    written, base = dict(wish.settings), mesh.tests.get(wish.test)
    kind = base.kind if base else specreader.KIND_OF_TOOL.get(wish.test, wish.test)
    if kind not in specreader.KEYS:
        known = [*mesh.tests, *specreader.KEYS, *specreader.KIND_OF_TOOL]
        raise MeshglassError(unknown("test, kind or tool", wish.test, known))
    if base is None and kind != wish.test:
        written["tool"] = wish.test
    try:
        root = document.load(json.dumps(written), "")
        settings = root.settings([*specreader.KEYS[kind], *(["duration"] if kind == "latency" else [])])
        stream = settings.pop("duration", None) if kind == "latency" else None
        spec = specreader.read_spec(kind, root, settings, base.spec if base else None)
        if isinstance(spec, LatencySpec):
            return spec, specreader.read_seconds(stream, 5, 300) if stream else _STREAM_S
    except document.MeshError as error:
        raise MeshglassError(str(error).removeprefix(":1: ")) from error
    return spec, _length_s(spec)


def _length_s(spec: Spec) -> float:
    """Of anything but a stream, whose length is not in its spec."""
    if isinstance(spec, ThroughputSpec):
        return spec.slot_s
    if isinstance(spec, RttSpec):
        return spec.count * spec.interval_s + 3
    return spec.max_hops * spec.wait_s if isinstance(spec, TraceSpec) else _SERVICE_S


def _ip_version(wish: Wish, spec: Spec, mesh: Mesh) -> IpVersion:
    for name in (wish.source, wish.dest):
        if name not in mesh.hosts:
            raise MeshglassError(unknown("host", name, mesh.hosts))
    wanted = wish.ip_version or (mesh.tests[wish.test].ip_version if wish.test in mesh.tests else None)
    paths = mesh.paths(
        Test(name="", spec=spec, every_s=0, sources=(wish.source,), dests=(wish.dest,), ip_version=wanted)
    )
    if not paths:
        family = f"an IPv{wanted} address" if wanted else "addresses of one family"
        raise MeshglassError(f"a test needs two different hosts with {family}")
    return paths[0].ip_version


def _require_agents(wish: Wish, spec: Spec, catalog: Catalog, now: datetime) -> None:
    runner = catalog.mesh.runner(spec.kind, wish.source, wish.dest)
    if runner is None:
        raise MeshglassError(f"no agent can run a {spec.kind} test from {wish.source} to {wish.dest}")
    ready = fleet.ready_hosts(catalog, now)
    waiting = Run.objects.on_demand().filter(status__in=[Run.Status.BOOKED, Run.Status.DISPATCHED], end__gt=now)
    for name in (wish.source, wish.dest) if spec.needs_peer else (runner,):
        if catalog.mesh.hosts[name].agent and name not in ready:
            raise MeshglassError(f"the agent on {name} is not taking commands now")
        if waiting.filter(Q(source=name) | Q(dest=name)).count() >= _MOST_WAITING:
            raise MeshglassError(f"{name} already has {_MOST_WAITING} runs waiting; try again when some have ended")


def _obstacles(spec: ThroughputSpec, mesh: Mesh, path: Path) -> list[str]:
    reported = Host.objects.filter(name__in=[path.source, path.dest], facts__isnull=False).values_list("name", "facts")
    return why_not(spec, mesh, path, {name: msgspec.convert(facts, Facts) for name, facts in reported})


def why_no_capture(mesh: Mesh, source: str, dest: str) -> list[str]:
    """What stands in the way of a capture, beyond what would stop any throughput test."""
    if mesh.runner("throughput", source, dest) is None:
        return [f"neither {source} nor {dest} has an agent"]
    path = Path(source, dest, 4)
    anyway = _obstacles(ThroughputSpec(), mesh, path)
    return [reason for reason in _obstacles(ThroughputSpec(capture=True), mesh, path) if reason not in anyway]


def request_run(wish: Wish, asked_by: str, now: datetime) -> Run:
    with transaction.atomic():
        hold(Lock.MESH, shared=True)
        hold(Lock.BOOKING)
        catalog = current_catalog()
        spec, length_s = _read_spec(wish, catalog.mesh)
        ip_version = _ip_version(wish, spec, catalog.mesh)
        _require_agents(wish, spec, catalog, now)
        path = Path(wish.source, wish.dest, ip_version)
        if isinstance(spec, ThroughputSpec) and (reasons := _obstacles(spec, catalog.mesh, path)):
            raise MeshglassError("; ".join(reasons))
        # Only a scheduled test, run just as scheduled, joins the history. A stream's is already continuous.
        series = catalog.find(wish.test, wish.source, wish.dest, ip_version)
        same = series and series.active and catalog.mesh.tests[series.test].spec == spec and spec.kind != "latency"
        run = Run(
            series_id=series.id if series and same else None,
            source=wish.source,
            dest=wish.dest,
            ip_version=ip_version,
            spec=msgspec.to_builtins(spec),
            asked_by=asked_by,
        )
        booking.book_soon(catalog, run, timedelta(seconds=length_s), now)
    return run


def request_aside(
    spec: Spec, path: Path, stream_s: float, asked_by: str, now: datetime, bystanders: Collection[str] = ()
) -> Run:
    """A run that never joins the history, whatever its settings."""
    with transaction.atomic():
        hold(Lock.MESH, shared=True)
        hold(Lock.BOOKING)
        catalog, wish = current_catalog(), Wish("", *path)
        _ip_version(wish, spec, catalog.mesh)
        _require_agents(wish, spec, catalog, now)
        run = Run(**path._asdict(), spec=msgspec.to_builtins(spec), asked_by=asked_by)
        length_s = stream_s if isinstance(spec, LatencySpec) else _length_s(spec)
        booking.book_soon(catalog, run, timedelta(seconds=length_s), now, bystanders)
    return run


def _keep_capture(run: Run, packed: bytes, reporter: str | None) -> None:
    if not keeping.asks_for_one(run):
        raise MeshglassError(f"run {run.id} did not ask for a capture")
    mesh = current_catalog().mesh
    known = run.source in mesh.hosts and run.dest in mesh.hosts
    client = (known and mesh.runner("throughput", run.source, run.dest)) or run.source
    if reporter not in (None, client):
        raise MeshglassError(f"only {client}, which ran the test, may send the capture of run {run.id}")
    keeping.take(run, client, packed)


def record(result: Result, reporter: str | None) -> bool:
    """Keep a result with the run that it answers. False if that already has one."""
    run = Run.objects.on_demand().filter(pk=result.run or 0, source=result.source, dest=result.dest).first()
    if run is None or run.spec is None or reporter not in (None, run.source, run.dest):
        raise MeshglassError(f"there is no run {result.run} on that path that this token may answer")
    if problem := contradiction(result, run.spec["kind"]):
        raise MeshglassError(problem)
    if result.capture is not None:
        _keep_capture(run, result.capture, reporter)
        result = msgspec.structs.replace(result, capture=None)
    if run.spec["kind"] == "throughput":
        result = with_effects(result, msgspec.convert(run.spec, ThroughputSpec))
    unanswered = Run.objects.filter(pk=run.pk, result__isnull=True)
    return bool(unanswered.update(result=msgspec.to_builtins(result), status=Run.Status.DONE))
