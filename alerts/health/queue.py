"""The central worker's queue in Redis."""

from contextlib import closing
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
import redis
from celery import current_app
from django.conf import settings


class Queue(NamedTuple):
    length: int
    oldest: datetime | None  # when the beat sent the tasks at either end
    newest: datetime | None


def sent_at(task: str, expires: str | None) -> datetime | None:
    """Celery's messages do not say when they were sent, but the beat's expire a fixed time later."""
    entry = current_app.conf.beat_schedule.get(task)
    if entry is None or expires is None:
        return None
    return datetime.fromisoformat(expires) - timedelta(seconds=entry["options"]["expires"])


def read_queue() -> Queue:
    name = current_app.conf.task_default_queue
    with closing(
        redis.Redis.from_url(settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2, retry=None)
    ) as server:
        length, *ends = server.pipeline().llen(name).lindex(name, -1).lindex(name, 0).execute()
    return Queue(length, *map(_message_time, ends))


def _message_time(message: bytes | None) -> datetime | None:
    try:
        headers = msgspec.json.decode(message or b"")["headers"]
        return sent_at(headers["task"], headers["expires"])
    except (msgspec.DecodeError, ValueError, KeyError, TypeError):
        return None
