"""Reading other sites' directories. Whatever goes wrong, what was last read stays."""

import time
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import msgspec
from django.db import transaction

from alerts.grids.cells import NotFound
from dashboard.directory.entries import folded
from dashboard.directory.listing import MAX_BYTES, MAX_HOSTS, Listing, read_listing
from dashboard.directory.models import FarHost, Source
from probes.addresses import is_loopback
from probes.errors import MeshglassError
from probes.mesh.foreign.fetch import fetch, is_url, shown_name
from probes.mesh.foreign.names import as_name
from probes.text import one_line, unknown

PUBLISHED_AT = "/directory.json"
EVERY, RETRY_AFTER = timedelta(hours=1), timedelta(minutes=10)
KEEP_UNLISTED = timedelta(days=7)
MAX_SOURCES = 50

_ROUND_S = 25  # with one more fetch, a round ends before the next begins
_COPIED = ("entry_json", "listed", "expired", "words", "communities", "services", "location")


def find(name: str) -> Source:
    sources = {source.name: source for source in Source.objects.all()}
    if name not in sources:
        raise NotFound(unknown("directory", one_line(name), sources))
    return sources[name]


def full_url(url: str) -> str:
    """A Meshglass site's own address stands for its directory."""
    try:
        parts = urlsplit(url := url.strip())
    except ValueError:
        parts = urlsplit("")
    if not is_url(url) or not parts.hostname or not url.isprintable():
        raise MeshglassError("give the directory's URL, like https://meshglass.example.net")
    is_site = parts.path.rstrip("/") in ("", "/hosts", "/directory") and not parts.query
    return parts._replace(path=PUBLISHED_AT, fragment="").geturl() if is_site else url


def listing_at(url: str) -> Listing:
    return read_listing(fetch(url, MAX_BYTES), shown_name(url), loopback=is_loopback(urlsplit(url).hostname or ""))


@transaction.atomic
def add(name: str | None, url: str, listing: Listing, now: datetime) -> Source:
    """With no URL it is a file, which updates an earlier one of its name."""
    others = list(Source.objects.all())
    if url and (same := next((one for one in others if one.url == url), None)):
        raise MeshglassError(f"that directory is already read, as {same.name}")
    if name is None:
        name = as_name(listing.title or urlsplit(url).hostname, [one.name for one in others])
    if name != as_name(name):
        raise MeshglassError("a directory's name is part of a URL. Use up to 90 printable characters, with no '/'")
    if len(others) >= MAX_SOURCES and name not in [one.name for one in others]:
        raise MeshglassError(f"there are {MAX_SOURCES} directories, which is the limit. Remove one first")
    source, is_new = Source.objects.select_for_update().get_or_create(name=name, defaults={"url": url, "read": now})
    if not is_new and (url or source.url):
        raise MeshglassError(f"there is already a directory named {name}. Choose another name, or remove that one")
    _keep(source, listing, now)
    return source


def read_again(source: Source, now: datetime) -> None:
    """A failure is noted on the source, not raised."""
    stored = Source.objects.filter(pk=source.pk)
    try:
        listing = listing_at(source.url)
    except MeshglassError as error:
        since = source.failing_since or now
        stored.update(failing_since=since, problem=one_line(str(error), 600), due=now + RETRY_AFTER)
        return
    with transaction.atomic():
        # It may have been removed, or read by somebody else, during the fetch.
        if current := stored.select_for_update().filter(read__lte=now).first():
            _keep(current, listing, now)


def read_due(now: datetime) -> None:
    began = time.monotonic()
    for source in Source.objects.filter(due__lte=now).order_by("due"):
        if time.monotonic() - began > _ROUND_S:
            return
        # Taking the turn first keeps two workers from fetching at once.
        if Source.objects.filter(pk=source.pk, due=source.due).update(due=now + RETRY_AFTER):
            read_again(source, now)


def _keep(source: Source, listing: Listing, now: datetime) -> None:
    source.format, source.simulated, source.warnings = listing.format, listing.simulated, listing.warnings
    source.read, source.due = now, now + EVERY if source.url else None
    source.failing_since, source.problem = None, ""
    source.save()
    rows = [
        FarHost(
            source=source,
            name=entry.name,
            entry_json=msgspec.json.encode(entry).decode(),
            listed=now,
            expired=entry.expires is not None and entry.expires < now,
            words=f"{entry.words} {folded(source.name)}",
            communities=list(entry.communities),
            services=[service.kind for service in entry.services],
            location=entry.location and list(entry.location),
        )
        for entry in listing.entries
    ]
    FarHost.objects.bulk_create(
        rows, 500, update_conflicts=True, update_fields=_COPIED, unique_fields=["source", "name"]
    )
    source.hosts.filter(listed__lt=now - KEEP_UNLISTED).delete()
    FarHost.objects.filter(id__in=source.hosts.order_by("-listed", "id").values("id")[MAX_HOSTS:]).delete()
