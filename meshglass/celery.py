"""The central worker: `celery -A meshglass.celery worker`. Its `beat` works too, but meshglass.beat is leaner."""

import os

from celery import Celery

from meshglass.schedule import CONFIG

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "meshglass.settings")

app = Celery(
    "meshglass",
    include=[
        "alerts.tasks",
        "dashboard.compat.archivers.tasks",
        "alerts.findings.confirm_tasks",
        "dashboard.compat.esmond.tasks",
        "probes.experiments.tasks",
        *(f"dashboard.{app}.tasks" for app in ("reports", "directory")),
        *(f"alerts.{app}.tasks" for app in ("incidents", "delivery", "health")),
    ],
)
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.update(CONFIG, worker_cancel_long_running_tasks_on_connection_loss=False)
app.set_default()
