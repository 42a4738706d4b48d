"""Each periodic task, run by two workers at the same moment, on a centre with work of every kind outstanding."""

import threading
from concurrent.futures import ThreadPoolExecutor

import time_machine
from django.db import connection, transaction
from django.db.models import Count

from alerts.delivery.models import Channel
from alerts.incidents import tasks as incident_tasks
from alerts.models import Transition
from meshglass.backup import archive, load
from meshglass.backup.schema import query
from meshglass.celery import app
from probes.centre import broker
from tests.centre.receivers import Hook
from tests.formats.conftest import check_all_in
from tests.formats.versions import versions


def twice_at_once(tasks):
    together = threading.Barrier(2)

    def work(_):
        try:
            for task in tasks:
                together.wait()
                task()
        except threading.BrokenBarrierError:
            pass  # the other worker has the error
        except Exception:
            together.abort()
            raise
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))
    for thread in threading.enumerate():
        if thread.name.startswith("courier-"):
            thread.join()


def test_no_task_fails_or_does_anything_twice(scratch, monkeypatch):
    with archive.reading(versions()[-1] / "backup.zip") as backup, transaction.atomic():
        load.load(backup, lambda *_: None)
        load.migrate_forward()
    app.loader.import_default_modules()
    orders = []
    monkeypatch.setattr(broker, "send_order", lambda host, order: orders.append((host.name, order.run)))

    with time_machine.travel(backup.manifest.made, tick=False) as clock, Hook() as hook:
        webhook = Channel.objects.filter(name="noc")
        webhook.update(settings=webhook.get().settings | {"url": hook.url})
        for pause_s in (18, 600):
            clock.shift(pause_s)
            check_all_in()
            monkeypatch.setattr(incident_tasks, "_rest_until", 0.0)
            twice_at_once([app.tasks[name] for name in app.conf.beat_schedule])

    assert orders and len(set(orders)) == len(orders)
    assert ("opened", 3) in hook.events and len(set(hook.events)) == len(hook.events)
    gone_stale = Transition.objects.filter(new="stale").values("series", "grid", "time").annotate(times=Count("id"))
    assert {one["times"] for one in gone_stale} == {1}
    assert query("SELECT sum(results) FROM latency_hourly") == query("SELECT count(*) FROM latency")
