"""The periodic tasks, and the scheduler by which only one of several beats sends them. No Django."""

import logging
import os
import socket
import time
from contextlib import suppress
from typing import Any
from uuid import uuid4

import redis
from celery.beat import Scheduler
from redis.exceptions import LockError

log = logging.getLogger(__name__)

LEASE_KEY = "meshglass:beat"
_LEASE_S, _RENEW_S = 4, 1
_FIRST_WITHIN_S = 600  # so that a beat which is restarted often still gets to its hourly tasks

_EVERY_S = {
    "meshglass.book": 2,
    "meshglass.sweep": 10,
    "meshglass.roll_up": 30,
    "meshglass.expire": 3600,
    "meshglass.expire_access": 3600,
    "meshglass.expire_incidents": 3600,
    "meshglass.correlate": 3,
    "meshglass.deliver": 2,
    "meshglass.heartbeat": 5,
    "meshglass.measure_disk": 300,
    "meshglass.push_passive": 10,
    "meshglass.confirm": 2,
    "meshglass.confirm_by_policy": 20,
    "meshglass.advance_experiments": 2,
    "meshglass.expire_experiments": 3600,
    "meshglass.follow": 30,
    "meshglass.adopt_unmatched": 5,
    "meshglass.expire_archivers": 600,
    "meshglass.settle_esmond": 10,
    "meshglass.mail_reports": 60,
    "meshglass.read_directories": 60,
}

# What a beat and the workers must agree on.
CONFIG = {
    "task_default_queue": "centre",
    "task_ignore_result": True,
    "broker_connection_max_retries": None,
    "broker_connection_retry_on_startup": True,
    "beat_scheduler": "meshglass.schedule:LeasedScheduler",
    # Each expires, so that a worker back from an outage does not face a backlog of them.
    "beat_schedule": {
        task: {"task": task, "schedule": seconds, "options": {"expires": 2 * seconds}}
        for task, seconds in _EVERY_S.items()
    },
}


def connect(url: str) -> redis.Redis:
    return redis.Redis.from_url(url, socket_timeout=2, socket_connect_timeout=2)


class LeasedScheduler(Scheduler):  # type: ignore[misc]
    """Sends only while it holds a lease in Redis. Unlike a connection's lock, that also lapses if its holder hangs."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._lease = connect(self.app.conf.broker_url).lock(LEASE_KEY, timeout=_LEASE_S, thread_local=False)
        self._name = f"{socket.gethostname()} {os.getpid()} {uuid4().hex}"
        self._state = ""
        # On the monotonic clock: Celery's own times would stall for as long as the wall clock was stepped back.
        self._due = {task: time.monotonic() + min(seconds, _FIRST_WITHIN_S) for task, seconds in _EVERY_S.items()}

    def _holds_lease(self) -> bool:
        try:
            held = (
                self._lease.reacquire() if self._lease.owned() else self._lease.acquire(None, False, None, self._name)
            )
            state = "active" if held else "standing by"
        except LockError:  # it lapsed between the two calls
            state = "standing by"
        except redis.RedisError as error:
            state = f"waiting for Redis ({error})"
        if state != self._state:
            log.warning("this beat is %s", state)
            self._state = state
        return state == "active"

    def tick(self, *args: Any, **options: Any) -> float:
        """Gives the time until the next. A beat that takes over sends each overdue task once."""
        if not self._holds_lease():
            return _RENEW_S
        for task, due in self._due.items():
            if (now := time.monotonic()) >= due:
                self._due[task] = now + _EVERY_S[task]
                self.apply_entry(self.schedule[task], producer=self.producer)
        return min(_RENEW_S, min(self._due.values()) - time.monotonic())

    def close(self) -> None:
        with suppress(redis.RedisError):
            self._lease.release()
        super().close()
