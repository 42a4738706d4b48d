"""Each part of Meshglass that can fail, judged from what is stored."""

from contextlib import closing
from datetime import datetime

import redis
from django.conf import settings
from django.db import connection
from msgspec import Struct
from redis.backoff import NoBackoff
from redis.retry import Retry

from alerts.delivery.backlog import undelivered
from alerts.findings.models import DiagnosisPass
from alerts.health.disk import cannot_measure, outlook
from alerts.health.models import Heartbeat, Push
from alerts.imports import following
from alerts.incidents.models import Pass
from alerts.monitoring.question import Word, worst
from probes.centre.catalog import Catalog
from probes.models import Host
from probes.text import plural
from probes.units import format_bytes, format_seconds, plain

STOPPED_AFTER_S = 60
# (warning, critical)
BEAT_AGE_S = (30, STOPPED_AFTER_S)
QUEUE_DELAY_S = (3, 8)  # after 10 s a heartbeat expires unrun
DIAGNOSIS_AGE_S = (180, 600)
FOLLOWING_FAILED_S = 900
NOTICE_AGE_S = (120, 900)
DISK_USED_PERCENT = (90, 95)
DISK_DAYS_LEFT = (30, 7)

_QUEUE = "centre"


class Part(Struct, frozen=True):
    name: str
    word: Word = "OK"
    text: str = ""
    figures: dict[str, float] = {}  # what is not known is absent


def _over(value: float, limits: tuple[float, float]) -> Word:
    return "CRITICAL" if value > limits[1] else "WARNING" if value > limits[0] else "OK"


def _span(seconds: float) -> str:
    return format_seconds(round(seconds))


def _age_s(time: datetime, now: datetime) -> float:
    return max(0.0, (now - time).total_seconds())


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def broker() -> Part:
    quickly = {"socket_timeout": 1, "socket_connect_timeout": 1, "retry": Retry(NoBackoff(), 0)}
    try:
        with closing(redis.Redis.from_url(settings.REDIS_URL, **quickly)) as server:
            waiting = server.llen(_QUEUE)
    except (redis.RedisError, OSError, ValueError) as error:
        return Part("redis", "CRITICAL", f"Redis does not answer ({str(error).rstrip('.')})")
    return Part("redis", "OK", f"Redis holds {plural(waiting, 'waiting task')}", {"queue_tasks": waiting})


def scheduling(waiting: float | None, now: datetime) -> list[Part]:
    """A heartbeat needs both the beat and a worker. If there is none, tasks piling up in Redis show which is gone."""
    beats = list(Heartbeat.objects.order_by("-time"))
    alive = [beat for beat in beats if _age_s(beat.time, now) <= STOPPED_AFTER_S]
    age_s = _age_s(beats[0].time, now) if beats else None
    word: Word = "CRITICAL" if age_s is None else _over(age_s, BEAT_AGE_S)
    figures = {} if age_s is None else {"beat_age_seconds": age_s}
    if word == "OK":
        delay_s = max(beat.queue_delay_s or 0 for beat in alive if _age_s(beat.time, now) <= BEAT_AGE_S[0])
        waited = f"tasks wait {plain(round(delay_s, 3), 2)} s for a worker"
        return [
            Part("beat", "OK", f"the last heartbeat was {_span(age_s or 0)} ago", figures),
            Part("workers", "OK", f"{plural(len(alive), 'worker')} in the last minute", {"workers": len(alive)}),
            Part("queue", _over(delay_s, QUEUE_DELAY_S), waited, {"queue_delay_seconds": delay_s}),
        ]
    silence = "no scheduled task has run " + ("yet" if age_s is None else f"for {_span(age_s)}")
    queue = Part("queue", "UNKNOWN", "the queue's delay is unknown without a heartbeat")
    if waiting:
        stuck = f"{silence}, and {plural(int(waiting), 'task')} queued: the workers are stopped or stuck"
        return [
            Part("beat", "UNKNOWN", "no worker reports the beat", figures),
            Part("workers", word, stuck, {"workers": 0}),
            queue,
        ]
    cause = "" if waiting is None else ", and none is queued: the beat has stopped"
    return [
        Part("beat", word, silence + cause, figures),
        Part("workers", "UNKNOWN", "no task has reached a worker"),
        queue,
    ]


def correlator(now: datetime) -> Part:
    if (time := Pass.objects.values_list("time", flat=True).first()) is None:
        return Part("correlator", "CRITICAL", "cells have never been grouped into incidents")
    age_s = _age_s(time, now)
    text = f"cells were last grouped into incidents {_span(age_s)} ago"
    return Part("correlator", "CRITICAL" if age_s > STOPPED_AFTER_S else "OK", text, {"correlator_age_seconds": age_s})


def diagnosis(now: datetime) -> Part:
    if (time := DiagnosisPass.objects.values_list("time", flat=True).first()) is None:
        return Part("diagnosis", "WARNING", "results have not been searched for faults yet")
    age_s = _age_s(time, now)
    text = f"results were last searched for faults {_span(age_s)} ago"
    return Part("diagnosis", _over(age_s, DIAGNOSIS_AGE_S), text, {"diagnosis_age_seconds": age_s})


def followed(now: datetime) -> list[Part]:
    state = following.state()
    if not state.urls:
        return []
    failing_s = _age_s(state.failing_since, now) if state.failing_since else 0
    # Why is on the set-up page, since it can quote a file that not every reader may see.
    text = f"the followed files have been unusable for {_span(failing_s)}; see /setup"
    word: Word = "WARNING" if failing_s > FOLLOWING_FAILED_S else "OK"
    return [Part("following", word, text if state.problem else "the mesh is as its followed files say")]


def agent_hosts(catalog: Catalog) -> list[Host]:
    names = [name for name, host in catalog.mesh.hosts.items() if host.agent]
    return list(Host.objects.filter(name__in=names).only("name", "last_seen").order_by("name"))


def agents(catalog: Catalog, now: datetime) -> Part:
    if not catalog.mesh.hosts:
        return Part("agents", "WARNING", "no mesh has been applied")
    hosts = agent_hosts(catalog)
    silent = [host.name for host in hosts if host.is_silent(now, catalog.mesh.check_in_s)]
    absent = [host.name for host in hosts if host.last_seen is None]
    online = len(hosts) - len(silent) - len(absent)
    text = f"{online:,} of {plural(len(hosts), 'agent')} online"
    text += "".join(
        f"; {how}: {_some(names)}" for how, names in (("silent", silent), ("never joined", absent)) if names
    )
    word: Word = "OK" if online == len(hosts) else "WARNING" if online else "CRITICAL"
    return Part("agents", word, text, {"agents": len(hosts), "agents_online": online})


def database() -> Part:
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT current_setting('transaction_read_only') = 'on', current_setting('max_connections')::int,
                 (SELECT sum(numbackends)::int FROM pg_stat_database)"""
        )
        ((read_only, most, used),) = cursor.fetchall()
    figures = {"database_connections": used}
    if read_only:
        return Part("database", "CRITICAL", "the database is read-only, so no result can be stored", figures)
    text = f"the database has {used:,} of {plural(most, 'connection')} in use"
    return Part("database", "WARNING" if used > 0.9 * most else "OK", text, figures)


def disk(now: datetime) -> Part:
    try:
        room, ahead = seen = outlook(now)
    except OSError as error:
        # Not UNKNOWN, which in generated configuration means an unreachable centre and silences every other service.
        return Part("disk", "WARNING", cannot_measure(error))
    used = 100 * room.used_bytes / max(1, room.used_bytes + room.free_bytes)  # as df has it
    text = f"{room.name} is {used:.0f}% full, with {format_bytes(room.free_bytes)} free; {seen.words()}"
    word, figures = _over(used, DISK_USED_PERCENT), {"disk_used_ratio": used / 100, "disk_free_bytes": room.free_bytes}
    figures |= {"database_bytes": ahead.stored_bytes, "database_forecast_bytes": round(ahead.most_bytes)}
    if ahead.days_left is not None:
        word = worst([word, _over(-ahead.days_left, (-DISK_DAYS_LEFT[0], -DISK_DAYS_LEFT[1]))])
        figures["disk_left_seconds"] = round(ahead.days_left * 86400)
    return Part("disk", word, text, figures)


def notices(now: datetime) -> Part:
    backlog = undelivered(now)
    text = f"{plural(backlog.waiting, 'notice')} undelivered"
    text += f", the oldest for {_span(backlog.oldest_s)}" if backlog.waiting else ""
    text += f"; {backlog.given_up:,} given up in the last day" if backlog.given_up else ""
    text += f"; failing: {_some(backlog.failing_channels)}" if backlog.failing_channels else ""
    word = _over(backlog.oldest_s, NOTICE_AGE_S)
    if word == "OK" and (backlog.given_up or backlog.failing_channels):
        word = "WARNING"
    figures = {"notices_waiting": backlog.waiting, "notices_oldest_seconds": backlog.oldest_s}
    return Part("notices", word, text, figures | {"notices_given_up": backlog.given_up})


def passive(now: datetime) -> Part:
    pushes = list(Push.objects.defer("sent").order_by("receiver"))
    failing = [
        f"{push.receiver}: {push.error or f'not tried for {_span(_age_s(push.tried, now))}'}"
        for push in pushes
        if push.tried and (push.error or _age_s(push.tried, now) > 2 * STOPPED_AFTER_S)
    ]
    figures: dict[str, float] = {"passive_failing": len(failing)}
    if failing:
        return Part("passive", "WARNING", f"passive results are failing: {'; '.join(failing)}", figures)
    where = " and ".join(push.receiver for push in pushes)
    return Part(
        "passive", "OK", f"passive results go to {where}" if pushes else "the centre pushes no passive results", figures
    )
