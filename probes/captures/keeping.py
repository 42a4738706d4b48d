"""Captures at the centre: taken in, bounded in total, and read once."""

import zlib
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal

import msgspec
from django.db import transaction
from django.db.models import Sum, Window
from msgspec import Struct

from probes.captures.models import Capture
from probes.captures.parcel import Parcel, inflate
from probes.captures.pcap import DamagedCapture, Pcap
from probes.captures.reading import Reading, read
from probes.errors import MeshglassError
from probes.models import Run

MAX_TOTAL_BYTES = 500_000_000
_PATIENCE = timedelta(minutes=5)


class Standing(Struct, frozen=True, omit_defaults=True):
    state: Literal["awaited", "kept", "none"]
    reason: str | None = None  # why there is none


def asks_for_one(run: Run) -> bool:
    return bool(run.spec and run.spec.get("capture"))


def take(run: Run, host: str, packed: bytes) -> None:
    """Empty means that the file follows. The first file for a run is final, even a damaged one."""
    Capture.objects.bulk_create([Capture(run=run, host=host)], ignore_conflicts=True)
    awaited = Capture.objects.filter(run=run, gzipped__isnull=True, problem__isnull=True)
    if not packed or not awaited.exists():
        return
    try:
        parcel = Parcel.decode(packed)
        Pcap(inflate(parcel.gzipped))
    except DamagedCapture as error:
        awaited.update(problem=f"the file from {host} was refused: {error}")
        return
    awaited.update(**msgspec.structs.asdict(parcel), stored_bytes=len(parcel.gzipped))
    _make_room()


def _make_room() -> None:
    kept = Capture.objects.filter(stored_bytes__gt=0)
    totals = kept.annotate(total=Window(Sum("stored_bytes"), order_by="-run_id")).values_list("pk", "total")
    oldest = kept.filter(pk__in=[number for number, total in totals if total > MAX_TOTAL_BYTES])
    problem = f"it made way for newer ones, since {MAX_TOTAL_BYTES // 10**6} MB of captures are kept"
    free = list(oldest.select_for_update(skip_locked=True).values_list("pk", flat=True))
    Capture.objects.filter(pk__in=free).update(gzipped=None, reading=None, stored_bytes=0, problem=problem)


def standing(run: Run, now: datetime) -> Standing:
    if not asks_for_one(run):
        return Standing("none", "it was not asked to keep one")
    row = Capture.objects.filter(run=run).values("problem", "stored_bytes", "host").first()
    if row is None:
        if run.result:
            said = run.result.get("error") or run.result.get("warning") or "its agent sent none"
            return Standing("none", said.removeprefix("no capture: "))
        return Standing("none", "the run was missed") if run.status == Run.Status.MISSED else Standing("awaited")
    if row["problem"]:
        return Standing("none", row["problem"])
    if row["stored_bytes"]:
        return Standing("kept")
    if now > run.end + _PATIENCE:
        return Standing("none", f"the file has not come from {row['host']}; its agent's log says why")
    return Standing("awaited")


def _file(capture: Capture) -> bytes:
    if capture.gzipped is None:
        raise MeshglassError(f"the capture of run {capture.pk} is gone: {capture.problem}")
    return inflate(bytes(capture.gzipped))


def file_of(run: Run) -> bytes:
    return _file(Capture.objects.defer("reading").get(run=run))


def _remembered(capture: Capture) -> Reading | None:
    with suppress(zlib.error, msgspec.DecodeError):  # such as one that another release made
        return msgspec.msgpack.decode(zlib.decompress(capture.reading or b""), type=Reading)
    return None


def reading_of(run: Run) -> tuple[Capture, Reading]:
    """Reading takes seconds, so whoever asks first does it for all. Raises DamagedCapture."""
    captures = Capture.objects.defer("gzipped")
    if reading := _remembered(capture := captures.get(run=run)):
        return capture, reading
    with transaction.atomic():
        if reading := _remembered(capture := captures.select_for_update().get(run=run)):
            return capture, reading
        try:
            has_control = (run.spec or {}).get("tool") != "iperf2"
            reading = read(_file(capture), at_sender=capture.host == run.source, has_control=has_control)
        except DamagedCapture as error:
            problem = f"the file from {capture.host} is damaged: {error}"
            captures.filter(run=run).update(gzipped=None, stored_bytes=0, problem=problem)
        else:
            packed = zlib.compress(msgspec.msgpack.encode(reading), 1)
            captures.filter(run=run).update(reading=packed, stored_bytes=len(capture.gzipped or b"") + len(packed))
            _make_room()
            return capture, reading
    raise DamagedCapture(problem)
