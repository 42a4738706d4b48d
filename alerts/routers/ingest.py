"""Taking in routers' readings, and dropping the old ones."""

from collections import defaultdict
from datetime import datetime, timedelta
from ipaddress import ip_interface

import msgspec
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from alerts.ingest import CLOCK_SLACK_S, Receipt, Rejection, TooManyResults, items_of
from alerts.routers import counts, flows
from alerts.routers.models import FlowSum, Interface, LastPoll
from probes.centre.catalog import current_catalog
from probes.centre.locks import Lock, hold_for
from probes.errors import MeshglassError
from probes.mesh.model import Mesh
from probes.routers.readings import MAX_INTERFACES, MAX_READINGS, Period, Poll, Reading
from probes.storage.retention import drop_before
from probes.text import unknown

KEEP_HOURLY = timedelta(days=400)

_MOST_KNOWN = 5 * MAX_INTERFACES  # of one router, past ones included
_DESCRIBED = ("index", "alias", "speed_bps", "up", "addresses", "under", "gap")
_decode = msgspec.json.Decoder(Reading).decode


def ingest_readings(body: bytes, now: datetime, reporter: str | None = None) -> Receipt:
    """`reporter` is the host whose token was used, which may report only its own routers."""
    if len(items := items_of(body)) > MAX_READINGS:
        raise TooManyResults(f"a batch may hold {MAX_READINGS:,} readings at most")
    mesh, receipt = current_catalog().mesh, Receipt(0, 0, [])
    by_source: dict[str, list[tuple[int, Reading]]] = defaultdict(list)
    for index, item in enumerate(items):
        try:
            reading = _decode(item)
            by_source[_source(reading, mesh, now, reporter)].append((index, reading))
        except (ValueError, RecursionError, MeshglassError) as error:
            receipt.rejected.append(Rejection(index, str(error)))
    for source, readings in by_source.items():
        with transaction.atomic():
            hold_for(Lock.READINGS, source)
            receipt.stored += flows.store(source, [one for _, one in readings if isinstance(one, Period)])
            for index, one in readings:
                try:
                    receipt.stored += isinstance(one, Poll) and _store_poll(one)
                except MeshglassError as error:
                    receipt.rejected.append(Rejection(index, str(error)))
    receipt.duplicates = len(items) - receipt.stored - len(receipt.rejected)
    return receipt


def _source(reading: Reading, mesh: Mesh, now: datetime, reporter: str | None) -> str:
    # Once its own row has gone, one that was sent again would be added to its hour twice.
    kept = settings.KEEP_RAW if isinstance(reading, Poll) else flows.KEEP[FlowSum.Span.PERIOD]
    if not now - kept <= reading.time <= now + timedelta(seconds=CLOCK_SLACK_S):
        raise MeshglassError(f"its time is in the future, or over {kept.days} days ago")
    if isinstance(reading, Poll):
        if len({port.name for port in reading.interfaces}) < len(reading.interfaces):
            raise MeshglassError("two of its interfaces have one name")
        for address in (address for port in reading.interfaces for address in port.addresses):
            ip_interface(address)
    if reading.router is None:
        if reporter is None:
            raise MeshglassError("only an agent can report flows of no router")
        return flows.collector_of(reporter)
    if (router := mesh.routers.get(reading.router)) is None:
        raise MeshglassError(unknown("router", reading.router, mesh.routers))
    if reporter not in (None, router.agent):
        raise MeshglassError(f"{router.name} is read by {router.agent}, not by {reporter}")
    if not (router.snmp if isinstance(reading, Poll) else router.flows):
        raise MeshglassError(f"the mesh does not ask for this from {router.name}")
    return router.name


def _store_poll(poll: Poll) -> bool:
    """Polls may come in any order. Only the newest describes the interfaces."""
    ports = () if poll.error else poll.interfaces
    known = {one.name: one for one in Interface.objects.filter(router=poll.router)} if ports else {}
    if len(known.keys() | {port.name for port in ports}) > _MOST_KNOWN:
        raise MeshglassError(f"{poll.router} has had over {_MOST_KNOWN:,} interfaces; `ignore` those that come and go")
    changed, unchanged = [], []
    for port in ports:
        fields = {name: getattr(port, name) for name in _DESCRIBED}
        fields |= {"addresses": list(port.addresses), "under": list(port.under)}
        old = known.get(port.name)
        if old and old.seen >= poll.time:
            fields = {name: getattr(old, name) for name in fields}
        was_up = port.up or bool(old and old.was_up)
        if old and old.was_up == was_up and all(getattr(old, name) == value for name, value in fields.items()):
            unchanged.append(old.id)
        else:
            seen = max(poll.time, old.seen) if old else poll.time
            changed.append(Interface(router=poll.router, name=port.name, seen=seen, was_up=was_up, **fields))
    same = {"unique_fields": ["router", "name"], "update_fields": [*_DESCRIBED, "seen", "was_up"]}
    known |= {x.name: x for x in Interface.objects.bulk_create(changed, 1000, False, True, **same)}
    Interface.objects.filter(id__in=unchanged, seen__lt=poll.time).update(seen=poll.time)
    meant = Interface.objects.filter(router=poll.router, name__in=poll.switched_off, seen__lt=poll.time)
    meant.filter(was_up=True).update(was_up=False)
    stored = counts.store(poll.time, [(known[port.name].id, port.counts) for port in ports if port.counts])

    last, is_first = LastPoll.objects.get_or_create(router=poll.router, defaults={"time": poll.time})
    if is_newest := is_first or poll.time > last.time:
        last.time, last.error = poll.time, poll.error
    if not poll.error:
        listed = {name for name, one in known.items() if one.seen == last.answered}
        if changed or listed != {port.name for port in ports}:
            last.rewired = timezone.now()
        last.answered = max(poll.time, last.answered or poll.time)
    last.save()
    return is_newest or stored > 0


def expire(now: datetime) -> None:
    drop_before(counts.RAW, now - settings.KEEP_RAW)
    drop_before(counts.HOURLY, now - KEEP_HOURLY)
    Interface.objects.filter(seen__lt=now - KEEP_HOURLY).delete()
    LastPoll.objects.filter(time__lt=now - KEEP_HOURLY).delete()
    for span, keep in flows.KEEP.items():
        FlowSum.objects.filter(span=span, time__lt=now - keep - timedelta(seconds=span)).delete()
