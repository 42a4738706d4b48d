"""Turns incidents' events into notices, for the channels that want them or are owed them."""

from datetime import datetime

import msgspec
from django.db import transaction
from django.db.models import Exists, OuterRef

from alerts.delivery.models import Channel, Notice, Told
from alerts.delivery.spec import Alertmanager, Spec, reminder_s
from alerts.incidents.models import Event, Incident
from alerts.incidents.report import report
from probes.centre.locks import Lock, hold

Kind = Notice.Kind


def matches(route: Spec, incident: Incident) -> bool:
    if incident.severity not in route.severities:
        return False
    filters = ((route.grids, incident.grids), (route.sites, incident.sites))
    return incident.scope == "monitor" or all(not wanted or set(wanted) & set(has) for wanted, has in filters)


@transaction.atomic
def fill(now: datetime) -> None:
    hold(Lock.DELIVERY)
    filling = _Filling(now)
    events = list(Event.objects.filter(to_deliver=True).select_related("incident").order_by("id"))
    for event in events:
        filling.relay(event)
    Event.objects.filter(id__in=[event.id for event in events]).update(to_deliver=False)
    if filling.channels:
        filling.end_closed()
        filling.catch_up()
        filling.save()


def _unread_events(incident: str) -> Exists:
    """The correlator may commit while we work. Such an incident waits a turn, so that its events come in order."""
    return Exists(Event.objects.filter(incident=OuterRef(incident), to_deliver=True))


class _Filling:
    def __init__(self, now: datetime) -> None:
        self.now = now
        self.channels = {channel.id: channel for channel in Channel.objects.all()}
        self.enabled = [channel for channel in self.channels.values() if channel.enabled]
        self.live = {(told.channel_id, told.incident_id): told for told in Told.objects.filter(ended=False)}
        self._changed: dict[tuple[int, int], Told] = {}
        self._notices: list[Notice] = []

    def relay(self, event: Event) -> None:
        """Ends are read off the incidents instead: one that was never announced has no event, yet may be owed."""
        for channel in self.enabled:
            told, spec = self.live.get((channel.id, event.incident_id)), channel.spec
            if event.kind == Kind.ACKNOWLEDGED:
                wanted = told is not None and (isinstance(spec, Alertmanager) or spec.acknowledgements)
            else:
                news = event.kind in (Kind.OPENED, Kind.EXPLAINED, Kind.WORSENED, Kind.RESUMED)
                wanted = news and (told is not None or matches(spec, event.incident))
            if wanted:
                self._queue(channel, event.incident, event.kind if told else Kind.OPENED, event)

    def end_closed(self) -> None:
        owed = Told.objects.filter(ended=False).exclude(incident__state=Incident.State.OPEN)
        # Merges first, as each may add to those who are owed a recovery.
        for state in (Incident.State.MERGED, Incident.State.RESOLVED):
            ready = owed.filter(~_unread_events("incident_id"), incident__state=state)
            self.save()
            for told in ready.select_related("incident").order_by("id"):
                self._end(self.channels[told.channel_id], told.incident)

    def catch_up(self) -> None:
        """Tells of incidents that have come to match a route, and reminds."""
        current = Incident.objects.open().filter(~_unread_events("id"), announced__isnull=False, in_maintenance=False)
        for incident in current.defer("worst").order_by("id"):
            for channel in self.enabled:
                if not matches(channel.spec, incident):
                    continue
                told = self.live.get((channel.id, incident.id))
                if told is None:
                    self._queue(channel, incident, Kind.OPENED)
                elif self._reminder_is_due(channel, told) and not incident.acknowledged:
                    self._queue(channel, incident, Kind.REMINDER)

    def _reminder_is_due(self, channel: Channel, told: Told) -> bool:
        every_s = reminder_s(channel.spec)
        return every_s is not None and (self.now - told.last).total_seconds() >= every_s

    def _end(self, channel: Channel, incident: Incident) -> None:
        merged = incident.state == Incident.State.MERGED
        waiting = Notice.objects.waiting().filter(channel=channel, incident=incident)
        if merged and channel.for_people:
            waiting.update(status=Notice.Status.SUPERSEDED, finished=self.now)
        elif channel.enabled and (merged or wants_recoveries(channel.spec) or waiting.exists()):
            self._queue(channel, incident, incident.state, incident.events.filter(kind=incident.state).last())
        told = self._changed[channel.id, incident.id] = self.live.pop((channel.id, incident.id))
        told.ended, told.last = True, self.now
        if merged:
            self._hand_on(channel, incident, told)

    def _hand_on(self, channel: Channel, merged: Incident, told: Told) -> None:
        survivor, seen = merged, set()
        while survivor.merged_into and survivor.id not in seen:
            seen.add(survivor.id)
            survivor = survivor.merged_into
        if survivor.state == Incident.State.MERGED:
            return
        is_new = (channel.id, survivor.id) not in self.live
        heir = self._changed[channel.id, survivor.id] = self._follow(channel, survivor)
        heir.first_message = heir.first_message or told.first_message
        heir.absorbed = [*heir.absorbed, *told.absorbed, told.incident_id]
        # Whoever keeps state has just lost the old incident, and whoever had not heard yet must not lose the news.
        if is_new and channel.enabled and survivor.announced and not (channel.for_people and told.first_message):
            self._queue(channel, survivor, Kind.OPENED)

    def _follow(self, channel: Channel, incident: Incident) -> Told:
        key = channel.id, incident.id
        if key not in self.live:
            self.live[key] = self._changed[key] = Told(channel=channel, incident=incident, last=self.now)
        return self.live[key]

    def _queue(self, channel: Channel, incident: Incident, kind: str, event: Event | None = None) -> None:
        told = self._changed[channel.id, incident.id] = self._follow(channel, incident)
        told.last = self.now
        if kind == Kind.REMINDER and Notice.objects.waiting().filter(channel=channel, incident=incident).exists():
            return
        notice = Notice(channel=channel, channel_name=channel.name, incident=incident, time=self.now, due=self.now)
        notice.kind, notice.report = kind, msgspec.to_builtins(report(incident))
        if event:
            notice.text, notice.by = event.text, event.by
        self._notices.append(notice)

    def save(self) -> None:
        """In bulk, as a storm may bring thousands."""
        Told.objects.bulk_create(
            self._changed.values(),
            update_conflicts=True,
            unique_fields=["channel", "incident"],
            update_fields=["last", "first_message", "absorbed", "ended"],
        )
        Notice.objects.bulk_create(self._notices)
        self._changed, self._notices = {}, []


def wants_recoveries(spec: Spec) -> bool:
    return isinstance(spec, Alertmanager) or spec.recoveries
