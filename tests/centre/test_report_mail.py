"""Reports by mail, to a real SMTP server on loopback."""

import csv
import io
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from django.utils import timezone

from alerts.delivery import mail
from dashboard.reports import mailing
from dashboard.reports.models import Mailing
from dashboard.reports.tasks import mail_reports
from meshglass.backup import aftermath
from meshglass.cli import meshglass, reports
from probes.errors import MeshglassError
from probes.storage import rollups
from tests.centre.archiver import InProcess
from tests.centre.conftest import MESH, result
from tests.centre.people import as_admin, audited, person, quick_hashes  # noqa: F401
from tests.centre.receivers import KEY, smtp_server

APRIL = datetime(2026, 4, 1, 2, tzinfo=UTC)
LOSS = {"name": "loss", "report": "matrix", "options": {"measure": "loss"}, "channel": "mail"}


@pytest.fixture
def box(centre):
    with smtp_server() as box:
        assert as_admin(centre, "POST", "channels", name="mail", **box.settings).status_code == 200
        assert as_admin(centre, "POST", "report-schedules", **LOSS).status_code == 200
        yield box


def beat(centre, moment):
    centre.clock.move_to(moment)
    mail_reports()


def shown(centre):
    return centre.admin.get("/api/v1/report-schedules").json()["schedules"][0]


def statuses(centre):
    return [one["status"] for one in shown(centre)["mailings"]]


def test_each_period_is_mailed_once_with_its_own_figures(centre, box, settings):
    settings.PUBLIC_URL = "https://mesh.example.net"
    centre.apply(f'name: "Zürich =?utf-8?q?=0ABcc:x?="\nsimulated: true\n{MESH}')
    as_admin(centre, "PATCH", "report-schedules/loss", to=["boss@example.net"])
    centre.post(result(lost=6), result(ago_s=5 * 86400, lost=300))
    rollups.roll_up()

    beat(centre, APRIL - timedelta(seconds=1))
    assert box.mails == []
    for moment in (APRIL, APRIL, APRIL + timedelta(days=29)):
        beat(centre, moment)

    assert box.subjects == ["[Zürich =?utf-8?q?=0ABcc:x?=] Simulated: Packet loss, region to region, March 2026"]
    assert box.envelopes[0].rcpt_tos == ["boss@example.net"]
    (sheet,) = box.mails[0].iter_attachments()
    (row,) = csv.DictReader(io.StringIO(sheet.get_content()))
    assert (row["median"], row["measured_path_days"], row["simulated"]) == ("1.0", "1", "True")
    for form in ("plain", "html"):
        assert all(words in box.text(form=form) for words in ("Simulated data", "is 1%", "first_day=2026-03-01"))
    beat(centre, APRIL + timedelta(days=30))
    assert box.subjects[1].endswith("April 2026") and statuses(centre) == ["sent", "sent"]


def test_a_longer_period_ends_with_the_one_that_is_over(centre, box):
    as_admin(centre, "PATCH", "report-schedules/loss", report="trend", options={"period": "3mo"})

    beat(centre, APRIL + timedelta(days=9))

    assert box.subjects[0].endswith("1 Jan 2026 to 31 Mar 2026")


def test_a_failure_shows_and_is_tried_again_as_the_same_message(centre, box):
    box.verdict = "451 try later"
    beat(centre, APRIL)
    beat(centre, APRIL + timedelta(seconds=59))

    (waiting,) = shown(centre)["mailings"]
    assert (shown(centre)["state"], waiting["failures"], waiting["detail"]) == ("failing", 1, "SMTP 451 try later")
    assert "1 mailed report did not go out" in centre.get("/reports").text
    assert "SMTP 451" in person(centre, "operator").get("/reports/mail").text
    assert "SMTP 451" not in centre.get("/reports/mail").text

    box.verdict = "250 OK"
    beat(centre, APRIL + timedelta(seconds=60))
    assert [one["Message-ID"] for one in box.mails] == [f"<{Mailing.objects.get().uid}@example.net>"]
    assert shown(centre)["state"] == "on"


@pytest.mark.parametrize(("verdict", "days"), [("550 no", 0), ("451 later", 3)])
def test_a_mail_that_is_given_up_stays_visible_until_someone_retries_it(centre, box, verdict, days):
    box.verdict = verdict
    beat(centre, APRIL)
    beat(centre, APRIL + timedelta(days=days))
    box.verdict = "250 OK"
    beat(centre, APRIL + timedelta(days=5))
    assert (shown(centre)["state"], statuses(centre), box.mails) == ("failing", ["given-up"], [])
    assert "WARNING reports: 1 mailed report did not go out" in centre.get("/nagios", check="self").text

    retry = f"report-mailings/{Mailing.objects.get().id}/retry"
    assert [as_admin(centre, "POST", retry).status_code for _ in range(2)] == [200, 400]
    assert (shown(centre)["state"], len(box.mails)) == ("on", 1)
    assert centre.get("/api/v1/health").json()["parts"]["reports"]["state"] == "ok"


def test_a_worker_that_dies_while_sending_loses_nothing(centre, box, monkeypatch):
    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(mail, "submit", die)
        beat(centre, APRIL)
    beat(centre, APRIL)

    assert len(box.mails) == 1


def test_a_long_stop_is_made_up_for_within_reason(centre, box):
    as_admin(centre, "PATCH", "report-schedules/loss", every="day")

    beat(centre, timezone.now() + timedelta(days=9))

    assert statuses(centre) == ["sent"] * 7 + ["skipped"] * 2
    assert [subject[-11:].strip() for subject in box.subjects[::6]] == ["4 Mar 2026", "10 Mar 2026"]


def test_nothing_that_may_have_gone_since_a_backup_goes_again(centre, box):
    centre.clock.move_to(APRIL)
    mailing.queue_due(APRIL)  # as the backup has it

    centre.clock.move_to(APRIL + timedelta(days=40))
    aftermath.settle(timezone.now())
    mail_reports()
    assert (statuses(centre), box.mails) == (["skipped", "skipped"], [])

    beat(centre, APRIL + timedelta(days=61))
    assert [subject[-8:] for subject in box.subjects] == ["May 2026"]


def test_periods_that_end_while_it_is_off_are_never_mailed(centre, box):
    as_admin(centre, "PATCH", "report-schedules/loss", enabled=False)
    beat(centre, APRIL)
    as_admin(centre, "PATCH", "report-schedules/loss", enabled=True)
    beat(centre, APRIL + timedelta(days=1))

    assert (box.mails, shown(centre)["next"]) == ([], "2026-05-01T02:00:00Z")


def test_a_report_that_can_no_longer_be_made_fails_visibly_and_spares_the_others(centre, box):
    as_admin(
        centre, "POST", "report-schedules", name="a", report="availability", options={"grid": "delay"}, channel="mail"
    )
    centre.apply(MESH.replace("delay: {", "lag: {"))

    beat(centre, APRIL)

    assert (len(box.mails), shown(centre)["state"]) == (1, "failing")
    assert "unknown grid 'delay'" in shown(centre)["mailings"][0]["detail"]
    as_admin(centre, "DELETE", "channels/mail")
    assert "2 mailed reports did not go out" in centre.get("/reports").text


def test_a_schedule_that_could_not_work_is_refused(centre, box):
    as_admin(centre, "POST", "channels", name="hook", kind="webhook", url="http://127.0.0.1:1/", signing_key=KEY)
    for fields, words in (
        ({"name": "loss"}, "already a schedule"),
        ({"name": "a/b"}, "letters, digits"),
        ({"channel": "hook"}, "need an email channel"),
        ({"channel": "male"}, "Did you mean 'mail'"),
        ({"to": ["a@example.net\r\nBcc: b@example.net"]}, "not a plain ASCII mail address"),
        ({"every": "hour"}, "every"),
        ({"options": {"period": "2026-01"}}, "has just ended"),
        ({"options": {"source": "nowhere"}}, "unknown host, site or region"),
        ({"report": "availability", "options": {"target": 0}}, "above 0"),
    ):
        answer = as_admin(centre, "POST", "report-schedules", **LOSS | {"name": "new"} | fields)
        assert (answer.status_code, words in answer.json()["error"]) == (400, True), answer.text


def test_the_command_line_manages_schedules(centre, box, monkeypatch):
    monkeypatch.setattr(reports, "find_centre", lambda *_: InProcess(centre))

    def run(line):
        return CliRunner().invoke(meshglass, ["report", "schedule", *line.split()], catch_exceptions=False).output

    run("add sla availability --channel mail --target 99.5 --every week")
    assert "sla (on): availability target=99.5 by=path, every week" in run("edit sla --by path")
    assert "23 Feb 2026 to 1 Mar 2026, asked for by admin: sent" in run("send sla")
    assert "against a target of 99.5%" in box.text()
    box.verdict = "550 no"
    with pytest.raises(MeshglassError, match="given-up, SMTP 550 no"):
        run("send sla")
    assert "sla (failing)" in run("list") and "Removed" in run("remove sla") and "sla" not in run("list")
    assert [action for action, target in audited(centre, "action", "target") if target == "sla"] == [
        f"schedule.{verb}" for verb in ("add", "change", "send", "send", "remove")
    ]
