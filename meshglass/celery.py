"""The central worker and beat: `celery -A meshglass.celery worker` and `... beat`."""

import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "meshglass.settings")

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
    "meshglass.push_passive": 10,
    "meshglass.confirm": 2,
    "meshglass.confirm_by_policy": 20,
    "meshglass.follow": 30,
    "meshglass.adopt_unmatched": 5,
    "meshglass.expire_archivers": 600,
    "meshglass.settle_esmond": 10,
}

app = Celery(
    "meshglass",
    include=[
        "alerts.tasks",
        "dashboard.compat.archivers.tasks",
        "alerts.findings.confirm_tasks",
        "dashboard.compat.esmond.tasks",
        *(f"alerts.{app}.tasks" for app in ("incidents", "delivery", "health")),
    ],
)
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.update(
    task_default_queue="centre",
    task_ignore_result=True,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    # Each expires, so that a worker back from an outage does not face a backlog of them.
    beat_schedule={
        task: {"task": task, "schedule": seconds, "options": {"expires": 2 * seconds}}
        for task, seconds in _EVERY_S.items()
    },
)
app.set_default()
