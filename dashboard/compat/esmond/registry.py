"""The metadata that archivers have posted, within bounds."""

from datetime import datetime, timedelta

import msgspec
from django.db import transaction

from dashboard.accounts.permissions import Denied
from dashboard.compat.archivers import kept
from dashboard.compat.archivers.matching import Match, match
from dashboard.compat.archivers.receiving import is_between_others
from dashboard.compat.esmond.models import Registration
from probes.centre.catalog import Catalog, SeriesInfo
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError
from probes.esmond.arrivals import sample
from probes.esmond.metadata import Metadata
from probes.pscheduler.traits import spelling

MOST, MOST_OF_A_HOST = 50_000, 5000
KEEP = timedelta(days=400)
_IDLE = timedelta(days=2)  # the archiver posts its metadata again after one
_NOTED_EVERY = timedelta(hours=1)


def series_of(metadata: Metadata, catalog: Catalog, reporter: str | None = None) -> list[SeriesInfo]:
    """Refuses a host's own token if they are all between other hosts, or would be."""
    try:
        found = match(one := sample(metadata), catalog)
    except MeshglassError:  # no test that Meshglass has a kind for
        return []
    own = kept.own(found, reporter)
    if reporter and not own.series and (found.series or is_between_others(one, reporter, catalog)):
        raise Denied(403, kept.own(Match([]), reporter).why_not)
    return sorted(own.series)


def register(metadata: Metadata, now: datetime, reporter: str | None) -> Registration:
    if row := Registration.objects.filter(key=metadata.key).first():
        note_use(row, now)
        return row
    with transaction.atomic():
        hold(Lock.ESMOND_METADATA)
        _make_room(now, reporter)
        sources, dests = ([spelling(name) for name in metadata.names(end)] for end in ("source", "destination"))
        content = msgspec.json.encode(metadata)
        fields = {"content": content, "sources": sources, "dests": dests, "reporter": reporter, "used": now}
        return Registration.objects.get_or_create(key=metadata.key, defaults=fields)[0]


def note_use(row: Registration, now: datetime) -> None:
    if now - row.used > _NOTED_EVERY:
        Registration.objects.filter(id=row.id).update(used=now)


def _make_room(now: datetime, reporter: str | None) -> None:
    bounds = [(Registration.objects.filter(reporter=reporter), MOST_OF_A_HOST, "from one host")] if reporter else []
    for rows, most, whose in (*bounds, (Registration.objects.all(), MOST, "in all")):
        if rows.count() >= most:
            if (idlest := rows.filter(used__lt=now - _IDLE).order_by("used").first()) is None:
                raise Denied(429, f"the limit of {most:,} metadata objects {whose} is reached, and all are in use")
            idlest.delete()


def expire(now: datetime) -> None:
    Registration.objects.filter(used__lt=now - KEEP).delete()
