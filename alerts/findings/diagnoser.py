"""One pass: read the recent results, diagnose them, and bring the stored findings up to date."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta

import msgspec
from django.db import transaction

from alerts.diagnosis.diagnose import diagnose
from alerts.diagnosis.finding import Finding
from alerts.diagnosis.whole import Whole
from alerts.findings import keeping
from alerts.findings.life import Life, Moment, advance
from alerts.findings.models import DiagnosisPass
from alerts.findings.process import give_way_as_session, release_memory
from alerts.findings.recent import Recent
from alerts.findings.watch import Watcher, failing_hosts, newest_of
from alerts.findings.window import WINDOW_S, Scope, Window
from alerts.garbage import collector_paused
from alerts.maintenance.active import in_force
from alerts.routers.evidence import weighed
from probes.centre.catalog import current_catalog
from probes.centre.locks import Lock, try_to_hold
from probes.facts import Facts
from probes.models import Host
from probes.results import Result

MOST_READ_WHOLE = 100_000  # results in a window. Beyond that they are screened as columns

_REST_FACTOR, _LONGEST_REST_S = 5, 60
_REMEMBER = timedelta(hours=1)  # closed findings, which may reopen


class Diagnoser:
    """What it keeps between passes only saves time, or delays a doubtful finding: a new one carries on."""

    def __init__(self, most_whole: int = MOST_READ_WHOLE) -> None:
        self._most_whole = most_whole
        self._recent: Recent | None = None
        self._scope = Scope(current_catalog())
        self._due: datetime | None = None
        self._silent_since: dict[str, datetime] = {}

    def run_if_due(self, now: datetime) -> None:
        """As often as the quickest probes give results, unless passes would then take over a fifth of the time."""
        if self._due is None or now >= self._due or current_catalog() is not self._scope.catalog:
            began = time.monotonic()
            self.run(now)
            took_s = time.monotonic() - began
            rest_s = max(self._scope.beat_s, min(_LONGEST_REST_S, _REST_FACTOR * took_s), 1.5 * took_s)
            self._due = now + timedelta(seconds=rest_s)

    @transaction.atomic
    def run(self, now: datetime) -> None:
        if not try_to_hold(Lock.DIAGNOSIS):
            return
        if (catalog := current_catalog()) is not self._scope.catalog:
            self._scope, self._recent = Scope(catalog), None
        scope = self._scope
        lives = keeping.load(now - max(scope.longest, _REMEMBER))
        hosts = {host.name: host for host in Host.objects.filter(name__in=catalog.mesh.hosts)}
        facts = {name: msgspec.convert(host.facts, Facts) for name, host in hosts.items() if host.facts}
        window = Window(scope, scope.blanks(lives, now), now)
        with collector_paused():
            found, results, newest = self._diagnose(window, facts)
        release_memory()
        watcher = Watcher(scope, newest, now)
        found = weighed(list(self._believed(found, results, lives, hosts, now)), catalog.mesh, now)
        at = Moment(
            now, timedelta(seconds=scope.beat_s), now - timedelta(seconds=WINDOW_S), watcher.watch, window.edges()
        )
        was_open = {life.id for life in lives if not life.closed}
        keeping.save([life for life in advance(lives, found, at) if not life.closed or life.id in was_open], now)
        keeping.name_talkers(catalog.mesh, now)
        keeping.expire(now)
        DiagnosisPass.objects.update_or_create(id=1, defaults={"time": now, "paths": watcher.paths()})

    def _diagnose(
        self, window: Window, facts: dict[str, Facts]
    ) -> tuple[list[Finding], list[Result], dict[int, float]]:
        """The findings, the results that the rules saw, and when each series was last measured."""
        scope = self._scope
        if scope.results <= self._most_whole:
            results, last_words = window.read(scope.series)
            return diagnose(results, facts=facts, last_words=last_words), results, newest_of(results, scope)
        if self._recent is None:
            give_way_as_session()  # a pass now takes seconds
            self._recent = Recent(scope)
        survey = self._recent.survey(window)
        whole = Whole(survey, lambda pairs: window.read(scope.on(pairs))[0])
        results, last_words = window.read(scope.on(whole.sample))
        return diagnose(results, facts=facts, last_words=last_words, whole=whole), results, self._recent.newest(survey)

    def _believed(
        self, found: list[Finding], results: list[Result], lives: list[Life], hosts: dict[str, Host], now: datetime
    ) -> Iterator[Finding]:
        """A host's results also stop for a backlog, an edit of the mesh, maintenance, or our own outage."""
        mesh, silent_since = self._scope.catalog.mesh, {}
        known = {name for x in lives if x.finding.cause == "host-down" and not x.closed for name in x.finding.hosts}
        for one in found:
            if one.cause != "host-down" or one.until or (name := one.hosts[0]) in known:
                yield one
                continue
            if any(window.covers_host(name, mesh) for window in in_force(now.timestamp())):
                continue
            host = hosts.get(name)
            checks_in = host and host.last_seen and not host.is_silent(now, mesh.check_in_s)
            if name in failing_hosts(results, one.since or now):
                yield one
            elif not checks_in:  # agents come back one by one after an outage of the centre
                silent_since[name] = self._silent_since.get(name, now)
                if now - silent_since[name] >= timedelta(seconds=self._scope.beat_s):
                    yield one
        self._silent_since = silent_since
