"""The central worker: `celery -A meshglass.celery worker`. Its `beat` works too, but meshglass.beat is leaner."""

import os

from celery import Celery

from meshglass.schedule import CONFIG

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "meshglass.settings")

_WITH_TASKS = """probes.experiments alerts alerts.delivery alerts.findings.confirm alerts.health alerts.incidents
    dashboard dashboard.compat.archivers dashboard.compat.esmond dashboard.directory dashboard.reports"""

app = Celery("meshglass", include=[f"{package}.tasks" for package in _WITH_TASKS.split()])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.update(CONFIG, worker_cancel_long_running_tasks_on_connection_loss=False)
app.set_default()
