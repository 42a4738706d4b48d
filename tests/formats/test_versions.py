"""What each released version stored is loaded at its own migrations, migrated, and read through today's API."""

import json
import shutil
from datetime import datetime, timedelta
from types import SimpleNamespace
from unittest.mock import ANY

import pytest
import time_machine
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import transaction
from django.db.migrations.loader import MigrationLoader
from django.test import Client
from django.utils import timezone

from alerts.delivery import courier, outbox
from alerts.delivery.models import Notice
from alerts.findings.confirm import confirming
from alerts.findings.diagnoser import Diagnoser
from alerts.incidents.correlate import correlate
from alerts.incidents.models import Incident
from meshglass.backup import aftermath, archive, load, schema
from probes.agent.link import Link
from probes.agent.spool import Spool
from probes.centre import booking, catalog
from probes.mesh.model import Mesh
from probes.models import Run
from probes.storage import rollups
from tests.centre.archiver import InProcess
from tests.centre.people import Browser
from tests.centre.receivers import happen
from tests.formats.conftest import check_all_in
from tests.formats.versions import versions


@pytest.fixture(scope="module", params=versions(), ids=lambda folder: f"version-{folder.name}")
def migrated(request, scratch):
    with archive.reading(request.param / "backup.zip") as backup, transaction.atomic():
        assert load.load(backup, lambda *_: None) == []
        assert schema.migrations() == backup.manifest.migrations
        load.migrate_forward()
    # Every version was made at one frozen time, so their revisions look alike.
    catalog._cached = catalog.Catalog(None, Mesh(), [])
    return SimpleNamespace(folder=request.param, **json.loads((request.param / "expected.json").read_text()))


@pytest.fixture
def old(migrated):
    """At the moment of its backup. Whatever a test changes is undone."""
    with time_machine.travel(datetime.fromisoformat(migrated.time), tick=False) as migrated.clock, transaction.atomic():
        yield migrated
        transaction.set_rollback(True)


def holder(old, who):
    return Client(SERVER_NAME="localhost", headers={"Authorization": f"Bearer {old.tokens[who]}"})


def read(old, path):
    return holder(old, "admin").get(f"/api/v1/{path}").json()


def as_far_as(then, now):
    """Today's answer, less the keys that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: as_far_as(then[key], now[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [as_far_as(*both) for both in zip(then, now, strict=True)]
    return now


def test_the_api_gives_the_answers_that_it_gave_then(old):
    assert len(old.answers) > 20
    for path, then in old.answers.items():
        assert as_far_as(then, read(old, path)) == then, path


def test_the_migrated_tables_are_those_of_the_models(old):
    call_command("makemigrations", "--check", "--dry-run")

    tables = schema.tables()
    assert set(schema.migrations()) == MigrationLoader(None).graph.nodes.keys()
    for model in apps.get_models():
        assert set(tables[model._meta.db_table]) == {field.column for field in model._meta.concrete_fields}, model


def test_its_login_password_and_tokens_still_work(old):
    remembered, typed = Browser(), Browser()
    remembered.cookies[settings.SESSION_COOKIE_NAME] = old.login["cookie"]
    typed.log_in(old.login["name"], old.login["password"])

    assert (remembered.role, typed.role) == ("operator", "operator")
    assert [holder(old, who).get("/api/v1/users").status_code for who in ("admin", "wall")] == [200, 403]


def test_its_mesh_file_still_means_the_stored_mesh(old):
    assert holder(old, "admin").put("/api/v1/mesh", (old.folder / "mesh.yaml").read_text()).json()["changes"] == []


def test_its_agent_resumes_its_plan_and_uploads_its_spool(old, tmp_path):
    for name in ("spool.sqlite3", "plan.json"):
        shutil.copy(old.folder / name, tmp_path)
    spool, plans = Spool(tmp_path / "spool.sqlite3"), []
    link = Link(InProcess(SimpleNamespace(admin=holder(old, "agent"))), spool, tmp_path / "plan.json", plans.append)

    link.resume_cached_plan()
    link.upload(10)

    cached = json.loads((old.folder / "plan.json").read_text())["tasks"]
    assert [(task.test, task.source, task.dest) for task in plans[0].tasks] == [
        (task["test"], task["source"], task["dest"]) for task in cached
    ]
    assert not spool.newest()
    for sent in old.unsent:
        stored = read(old, f"results?test={sent['test']}&source={sent['source']}&dest={sent['dest']}")["results"]
        time = datetime.fromisoformat(sent["time"])
        (same,) = (one for one in stored if datetime.fromisoformat(one["time"]) == time)
        assert as_far_as(sent, same) == sent | {"time": ANY}


def test_the_background_work_carries_on_from_it(old):
    rollups.roll_up()
    Diagnoser().run(timezone.now())
    correlate(timezone.now())
    confirming.advance(timezone.now())

    assert schema.query("SELECT sum(results) FROM latency_hourly") == schema.query("SELECT count(*) FROM latency")
    assert (1, "link-loss") in [(one["id"], one["cause"]) for one in read(old, "findings")["findings"]]


def test_restored_cells_are_stale_once_their_results_are_old(old):
    def states():
        return {cell["state"] for path in old.answers if "grids/" in path for cell in read(old, path)["cells"]}

    assert "ok" in states()
    old.clock.shift(timedelta(days=1))
    aftermath.settle(timezone.now())

    assert states() - {"pending"} == {"stale"}


def test_no_booking_from_before_a_restore_runs(old):
    booked, sent = set(Run.objects.filter(status="booked").values_list("id", flat=True)), []

    aftermath.settle(timezone.now())
    for _ in range(20):
        check_all_in()
        booking.tick(timezone.now(), lambda host, order: sent.append(order.run))
        confirming.advance(timezone.now())
        old.clock.shift(4)

    assert booked and sent and not booked & set(sent)
    assert not Run.objects.on_demand().filter(id__in=sent).exists()


def test_no_notice_from_before_a_restore_is_sent_but_the_end_of_its_incident_is(old):
    assert courier.due_channels(timezone.now())

    aftermath.settle(timezone.now())
    outbox.fill(timezone.now())
    assert not courier.due_channels(timezone.now())

    ended = happen(Incident.objects.get(summary="host0 is down"), "resolved")
    outbox.fill(timezone.now())
    assert list(Notice.objects.waiting().values_list("incident", "kind")) == [(ended.id, "resolved")]
