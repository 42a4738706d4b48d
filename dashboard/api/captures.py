"""The packet headers that a run kept: read, plotted and for download."""

import math
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router

from alerts.grids.cells import NotFound
from dashboard.accounts import access
from dashboard.api.runs import find_run
from dashboard.api.simulated import labelled
from dashboard.api.wire import reply
from probes.captures import keeping, words
from probes.captures.plot import plot
from probes.centre import ondemand
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.models import Run
from probes.text import unknown

router = Router(tags=["runs"])

_MOST_LISTED = 100


def _with_capture(number: int) -> Run:
    run = find_run(number)
    standing = keeping.standing(run, timezone.now())
    if standing.state == "awaited":
        raise NotFound(f"the capture of run {number} has not arrived yet")
    if standing.state == "none":
        raise NotFound(f"run {number} has no capture: {standing.reason}")
    return run


@router.get("runs/{int:number}/capture")
def get_capture(request: HttpRequest, number: int) -> HttpResponse:
    """What a run's packet headers show, in sentences and for each stream."""
    run = _with_capture(number)
    capture, reading = keeping.reading_of(run)
    answer = {
        "run": run.id,
        "host": capture.host,
        "taken_at": "sender" if reading.at_sender else "receiver",
        "packets": reading.packets,
        "cut_short": capture.cut_short or reading.torn,
        "dropped": capture.dropped,
        "retransmits": sum(one.retransmits for one in reading.streams) if reading.streams else None,
        "summary": words.sentences(reading),
        "doubts": words.doubts(reading, cut_short=capture.cut_short, dropped=capture.dropped),
        "streams": reading.streams,
    }
    return reply(labelled(answer))


@router.get("runs/{int:number}/capture/plot")
def plot_capture(
    request: HttpRequest, number: int, stream: int = 1, start_s: float | None = None, end_s: float | None = None
) -> HttpResponse:
    """One stream's data, ACKs and receive window between two times. Retransmissions are never thinned."""
    _, reading = keeping.reading_of(_with_capture(number))
    if not 1 <= stream <= len(reading.streams):
        raise NotFound(f"there is no stream {stream}: the capture has {len(reading.streams)}")
    whole = reading.streams[stream - 1]
    start_s = whole.start_s - 1e-6 if start_s is None else start_s
    end_s = whole.end_s + 1e-6 if end_s is None else end_s
    if not (math.isfinite(end_s - start_s) and start_s < end_s):
        raise MeshglassError("start_s and end_s must be seconds into the capture, with start_s first")
    return reply(labelled(msgspec.structs.asdict(plot(reading.traces[stream - 1], start_s, end_s))))


@router.get("runs/{int:number}/capture.pcap")
def download_capture(request: HttpRequest, number: int) -> HttpResponse:
    """The headers as a pcap file, for Wireshark or tcptrace."""
    access.require(request, "operate")
    headers = {"Content-Disposition": f'attachment; filename="meshglass-run-{number}.pcap"'}
    return HttpResponse(keeping.file_of(_with_capture(number)), "application/vnd.tcpdump.pcap", headers=headers)


@router.get("captures")
def list_captures(request: HttpRequest, source: str = "", dest: str = "") -> HttpResponse:
    """The newest 100 captures. Given both hosts, also whether a test between them could keep one."""
    mesh = current_catalog().mesh
    ends = {key: name for key, name in (("source", source), ("dest", dest)) if name}
    for name in ends.values():
        if name not in mesh.hosts:
            raise NotFound(unknown("host", name, mesh.hosts))
    runs = Run.objects.filter(**ends, capture__stored_bytes__gt=0).order_by("-id")[:_MOST_LISTED]
    answer: dict[str, Any] = {"captures": list(runs.values("id", "source", "dest", "ip_version", "start"))}
    if source and dest:
        answer["why_not"] = ondemand.why_no_capture(mesh, source, dest)
    return reply(labelled(answer))
