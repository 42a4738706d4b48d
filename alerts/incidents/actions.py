"""What people do with an incident. Each takes the correlator's lock, so neither overwrites the other."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from django.db import transaction

from alerts.grids.cells import NotFound
from alerts.incidents.life import take_as_known
from alerts.incidents.models import Event, Incident
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError

LONGEST_NOTE, LONGEST_OWNER, LONGEST_TICKET = 4000, 150, 500


def find(number: int) -> Incident:
    incident = Incident.objects.filter(pk=number).first()
    if incident is None:
        raise NotFound(f"there is no incident {number}")
    return incident


@contextmanager
def changing(number: int) -> Iterator[Incident]:
    with transaction.atomic():
        hold(Lock.INCIDENTS)
        incident = find(number)
        yield incident
        incident.save()


def _text(what: str, text: str, longest: int, *, lines: bool = False) -> str:
    if len(text) > longest:
        raise MeshglassError(f"the {what} is over the limit of {longest:,} characters")
    text = "\n".join(text.strip().splitlines()) if lines else " ".join(text.split())
    if any(unicodedata.category(letter) == "Cc" and letter not in "\n\t" for letter in text):
        raise MeshglassError(f"the {what} holds a control character")
    return text


def _must_be_open(incident: Incident) -> None:
    if incident.merged_into_id:
        raise MeshglassError(f"incident {incident.id} is now part of incident {incident.merged_into_id}")
    if incident.state != Incident.State.OPEN:
        raise MeshglassError(f"incident {incident.id} is over")


def acknowledge(incident: Incident, note: str, by: str, now: datetime) -> None:
    """Whoever acknowledges owns it, unless someone does already."""
    _must_be_open(incident)
    text, news = _text("note", note, LONGEST_NOTE, lines=True), bool(incident.announced and not incident.acknowledged)
    incident.acknowledged, incident.acknowledged_by, incident.owner = now, by, incident.owner or by
    incident.acknowledgement_note = text
    take_as_known(incident)
    incident.events.create(time=now, kind=Event.Kind.ACKNOWLEDGED, text=text, by=by, to_deliver=news)


def unacknowledge(incident: Incident, by: str, now: datetime) -> None:
    _must_be_open(incident)
    if incident.acknowledged:
        incident.forget_acknowledgement()
        incident.events.create(time=now, kind=Event.Kind.UNACKNOWLEDGED, by=by)


def assign(incident: Incident, owner: str, by: str, now: datetime) -> None:
    if (owner := _text("owner", owner, LONGEST_OWNER)) != incident.owner:
        incident.owner = owner
        incident.events.create(time=now, kind=Event.Kind.ASSIGNED, text=owner, by=by)


def link_ticket(incident: Incident, ticket: str, by: str, now: datetime) -> None:
    """A number, or a web address. Any other kind of address would be code in somebody's page."""
    ticket = _text("ticket", ticket, LONGEST_TICKET)
    if re.match(r"(?i)(javascript|data|vbscript):|(?!https?://\S+$)[a-z][a-z0-9+.-]*://", ticket):
        raise MeshglassError("a ticket is a reference such as INC-1042, or an http or https address with no spaces")
    if ticket != incident.ticket:
        incident.ticket = ticket
        incident.events.create(time=now, kind=Event.Kind.TICKET, text=ticket, by=by)


def add_note(incident: Incident, note: str, by: str, now: datetime) -> None:
    if not (text := _text("note", note, LONGEST_NOTE, lines=True)):
        raise MeshglassError("the note is empty")
    incident.events.create(time=now, kind=Event.Kind.NOTE, text=text, by=by)
