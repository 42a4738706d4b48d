"""Who is told what, and when: routes, reminders, merges and the outbox."""

import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from alerts.delivery import courier, log, outbox, tasks
from alerts.delivery.backlog import Backlog, undelivered
from alerts.delivery.models import Channel, Notice
from alerts.incidents.models import Event
from tests.centre.conftest import MESH
from tests.centre.receivers import (
    KEY,
    Hook,
    add_channel,
    add_webhook,
    change_channel,
    deliver,
    happen,
    incident,
    notices,
    smtp_server,
)

SITED = MESH.replace(
    "a: 192.0.2.1, b: 192.0.2.2", "a: {address: 192.0.2.1, site: AMS}, b: {address: 192.0.2.2, site: LON}"
)


@pytest.fixture
def hook():
    with Hook() as server:
        yield server


@pytest.fixture
def box(centre):
    with smtp_server() as server:
        add_channel(centre, "mail", **server.settings)
        yield server


def statuses(centre, **query):
    return [(notice["kind"], notice["status"]) for notice in notices(centre, **query)]


def test_a_dead_host_gives_one_notice_and_one_recovery(centre, box, hook):
    add_webhook(centre, hook)
    with Hook() as chat:
        add_channel(centre, "chat", kind="apprise", url=f"json://{chat.address}")
        dead = incident()
        deliver()
        deliver(centre, 86400)
        happen(dead, "resolved", "All 4 paths are back.")
        deliver()
        deliver(centre, 86400)

    assert box.subjects == [body["title"] for body in chat.bodies] == ["[CRITICAL] a is down", "[RESOLVED] a is down"]
    assert [body["type"] for body in chat.bodies] == ["failure", "success"]
    assert hook.events == [("opened", dead.id), ("resolved", dead.id)]
    assert "All 4 paths are back." in box.text()
    assert undelivered(timezone.now()) == Backlog(0, 0, 0, [])
    told = [(line.kind, line.status) for line in log.notices_of(dead.id) if line.channel == "mail"]
    assert told == [("opened", "sent"), ("resolved", "sent")]


@pytest.mark.parametrize(
    ("route", "fields", "told"),
    [
        ({"severities": ["critical"]}, {"severity": "warning"}, False),
        ({"severities": ["warning"]}, {"severity": "warning"}, True),
        ({"grids": ["speed"]}, {}, False),
        ({"grids": ["speed", "loss"]}, {}, True),
        ({"sites": ["LON"]}, {}, False),
        ({"sites": ["AMS"], "grids": ["speed"]}, {}, False),
        ({"sites": ["AMS"], "grids": ["loss"]}, {}, True),
        ({"sites": ["LON"], "grids": ["speed"]}, {"scope": "monitor", "hosts": [], "sites": [], "grids": []}, True),
        ({"severities": ["warning"]}, {"scope": "monitor"}, False),
        ({}, {"announced": None}, False),
    ],
)
def test_a_route_decides_both_notice_and_recovery(centre, hook, route, fields, told):
    centre.apply(SITED)
    add_webhook(centre, hook, **route)
    one = incident(**fields)
    deliver()
    happen(one, "resolved")
    deliver()

    assert hook.events == ([("opened", one.id), ("resolved", one.id)] if told else [])
    assert not Event.objects.filter(to_deliver=True).exists()


def test_an_incident_that_comes_to_match_is_told_once_and_its_recovery_is_owed(centre, hook):
    centre.apply(SITED)
    add_webhook(centre, hook, "pager", severities=["critical"])
    add_webhook(centre, hook, "london", sites=["LON"])
    one = incident(severity="warning")
    deliver()
    for step in (
        lambda: happen(one, "worsened", severity="critical"),
        lambda: happen(one, sites=["AMS", "LON"]),
        lambda: add_webhook(centre, hook, "new"),
        lambda: happen(one, severity="warning", sites=["AMS"]),
        lambda: happen(one, "resolved"),
    ):
        step()
        deliver(centre, 60)
        deliver(centre, 60)

    heard = [(body["data"]["channel"], body["type"]) for body in hook.bodies]
    assert heard[:3] == [(name, "incident.opened") for name in ("pager", "london", "new")]
    assert sorted(heard[3:]) == [(name, "incident.resolved") for name in ("london", "new", "pager")]


def test_reminders_stop_for_acknowledgement_and_maintenance(centre, box):
    change_channel(centre, "mail", remind_every="1h")
    one = incident()
    deliver()
    deliver(centre, 3599)
    assert len(box.mails) == 1
    deliver(centre, 1)
    happen(one, "acknowledged", by="night-shift")
    deliver(centre, 7200)
    happen(one, "worsened", "Now 8 paths.", acknowledged=None)
    deliver()
    happen(one, in_maintenance=True)
    deliver(centre, 7200)
    happen(one, "resumed", in_maintenance=False)
    deliver()
    deliver(centre, 10 * 3600)
    deliver(centre, 2)

    notes = ["", ", reminder", ", worse", ", after maintenance", ", reminder"]
    assert box.subjects == [f"[CRITICAL{note}] a is down" for note in notes]


def test_a_waiting_reminder_is_dropped_once_someone_acknowledges(centre, box):
    change_channel(centre, "mail", remind_every="1h")
    one = incident()
    deliver()
    box.verdict = "451 later"
    for _ in range(3):
        deliver(centre, 3600)
    happen(one, "acknowledged", by="noc")
    box.verdict = "250 OK"
    deliver(centre, 600)

    assert statuses(centre) == [("opened", "sent"), ("reminder", "dropped")]


def test_acknowledgements_and_recoveries_are_each_channel_s_choice(centre, box, hook):
    add_webhook(centre, hook)
    change_channel(centre, "mail", recoveries=False)
    one = incident()
    deliver()
    happen(one, "acknowledged", "On it.", by="night-shift")
    deliver()
    happen(one, "resolved")
    deliver()

    assert box.subjects == ["[CRITICAL] a is down"]
    assert [kind for kind, _ in hook.events] == ["opened", "acknowledged", "resolved"]
    assert (hook.bodies[1]["data"]["by"], hook.bodies[1]["data"]["note"]) == ("night-shift", "On it.")


@pytest.mark.parametrize("announced", [True, False])
def test_a_merge_is_no_recovery_but_hands_on_the_debt(centre, box, hook, announced):
    add_webhook(centre, hook, grids=["loss"])
    change_channel(centre, "mail", grids=["loss"])
    whole = incident("b", grids=["speed"], **{} if announced else {"announced": None})
    part = incident()
    deliver()
    happen(part, "merged", merged_into=whole)
    deliver(centre, 60)
    assert box.subjects == ["[CRITICAL] a is down"]
    happen(whole, "resolved")
    deliver(centre, 60)

    assert box.subjects == ["[CRITICAL] a is down", "[RESOLVED] b is down"]
    assert box.mails[1]["In-Reply-To"] == box.mails[0]["Message-ID"]
    takes_over = [("opened", whole.id)] if announced else []
    assert hook.events == [("opened", part.id), ("merged", part.id), *takes_over, ("resolved", whole.id)]
    assert hook.bodies[1]["data"]["incident"]["merged_into"] == whole.id


def test_merges_that_happen_before_anything_is_sent_leave_one_notice(centre, box):
    first, second, last = incident("a"), incident("b"), incident("c")
    happen(first, "merged", merged_into=second)
    happen(second, "merged", merged_into=last)
    deliver()

    assert box.subjects == ["[CRITICAL] c is down"]


def test_retries_back_off_and_nothing_is_sent_until_it_is(centre, hook):
    add_webhook(centre, hook)
    hook.otherwise = 503
    incident()
    assert undelivered(timezone.now()).waiting == 1
    deliver()
    for tries, wait_s in enumerate((5, 10, 20, 40, 80, 160, 300, 300), 1):
        deliver(centre, wait_s - 1)
        assert len(hook.posts) == tries
        deliver(centre, 1)
    assert undelivered(timezone.now()) == Backlog(1, 915, 0, ["hook"])
    hook.otherwise = 204
    deliver(centre, 300)

    (notice,) = notices(centre)
    assert (notice["status"], notice["attempt_count"]) == ("sent", 10)
    assert [one["detail"] for one in notice["attempts"][:2]] == ["HTTP 204", "HTTP 503 Service Unavailable"]
    assert len({(post.headers["webhook-id"], post.body) for post in hook.posts}) == 1
    assert undelivered(timezone.now()) == Backlog(0, 0, 0, [])


def test_a_passing_error_is_given_up_after_three_days_of_trying_not_of_our_being_down(centre, hook):
    add_webhook(centre, hook)
    hook.otherwise = 500
    incident()
    outbox.fill(timezone.now())
    deliver(centre, 5 * 86400)
    deliver(centre, 3 * 86400 - 600)
    assert statuses(centre) == [("opened", "waiting")]
    deliver(centre, 600)

    assert statuses(centre) == [("opened", "given-up")]
    assert undelivered(timezone.now()).given_up == 1
    assert undelivered(timezone.now() + timedelta(days=1)).given_up == 0


@pytest.mark.parametrize(
    "mend",
    [
        lambda centre, hook: centre.admin.post(f"/api/v1/notices/{notices(centre)[0]['id']}/retry"),
        lambda centre, hook: centre.admin.post("/api/v1/channels/hook/retry"),
        lambda centre, hook: change_channel(centre, "hook", url=f"{hook.url}/right"),
    ],
)
def test_a_permanent_error_is_given_up_at_once_and_can_be_retried(centre, hook, mend):
    add_webhook(centre, hook)
    hook.answers = [404]
    incident()
    deliver()
    deliver(centre, 3600)
    assert undelivered(timezone.now()) == Backlog(0, 0, 1, ["hook"])
    mend(centre, hook)
    deliver()

    assert [one["outcome"] for one in notices(centre)[0]["attempts"]] == ["sent", "refused"]
    assert undelivered(timezone.now()) == Backlog(0, 0, 0, [])


@pytest.mark.parametrize("before_it_is_sent", [True, False])
def test_a_retry_never_sends_old_news_after_the_recovery(centre, hook, before_it_is_sent):
    add_webhook(centre, hook)
    hook.answers = [400]
    one = incident()
    deliver()
    happen(one, "resolved")
    if before_it_is_sent:
        centre.admin.post(f"/api/v1/notices/{notices(centre)[0]['id']}/retry")
    deliver(centre, 60)
    centre.admin.post("/api/v1/channels/hook/retry")
    deliver(centre, 60)

    assert statuses(centre) == [("opened", "superseded"), ("resolved", "sent")]
    assert [(body["type"], body["data"]["missed"]) for body in hook.bodies[1:]] == [("incident.resolved", True)]


def test_after_an_outage_each_incident_is_one_message(centre, box):
    known = incident("known", severity="warning")
    deliver()
    box.verdict = "421 going down"
    brief, fresh = incident("brief"), incident("fresh", severity="warning")
    deliver(centre, 60)
    for paths in (8, 16):
        happen(known, "worsened", f"Now {paths} paths.", severity="critical", paths=paths)
        deliver(centre, 60)
    happen(fresh, "worsened", severity="critical")
    happen(brief, "resolved")
    deliver(centre, 60)
    box.verdict = "250 OK"
    deliver(centre, 300)

    assert sorted(box.subjects[1:]) == [
        "[CRITICAL, worse] known is down",
        "[CRITICAL] fresh is down",
        "[RESOLVED, was critical] brief is down",
    ]
    assert "Now 16 paths." in box.text(box.subjects.index("[CRITICAL, worse] known is down"))
    assert statuses(centre, incident=brief.id) == [("opened", "superseded"), ("resolved", "sent")]


def test_a_storm_is_a_digest_for_people_and_paced_for_machines(centre, box, hook):
    add_webhook(centre, hook, max_per_hour=60)
    storm = [incident(f"h{n}", severity="warning" if n < 58 else "critical") for n in range(60)]
    happen(storm[0], "resolved")
    deliver()

    assert box.subjects == ["[CRITICAL] 60 incidents: 2 critical, 57 warning, 1 resolved"]
    lines = [line for line in box.text().splitlines() if line.startswith("- ")]
    assert lines[0] == f"- [CRITICAL] h58 is down, since 2026-03-02 09:57:00 UTC /incidents/{storm[58].id}"
    assert (len(lines), lines[-1]) == (51, "- and 10 more")
    assert len(hook.posts) == 10
    deliver(centre, 59)
    assert len(hook.posts) == 10
    deliver(centre, 1)
    assert len(hook.posts) == 11


def test_a_stream_of_incidents_keeps_to_the_rate_and_loses_none(centre, box):
    change_channel(centre, "mail", max_per_hour=12)
    for n in range(30):
        incident(f"h{n}")
        deliver(centre, 20)
    deliver(centre, 300)

    assert len(box.mails) == 4
    assert statuses(centre) == [("opened", "sent")] * 30


def test_a_notice_that_the_far_end_chokes_on_holds_up_no_other(centre, hook):
    add_webhook(centre, hook)
    hook.otherwise = lambda handler: handler.answer(500 if b"bad is down" in hook.posts[-1].body else 200)
    incident("bad")
    deliver()
    good = incident("good")
    deliver(centre, 5)

    assert statuses(centre, incident=good.id) == [("opened", "sent")]


def test_a_channel_that_is_off_gets_nothing_and_catches_up_with_what_is_open(centre, box):
    box.verdict = "451 later"
    incident("early")
    deliver()
    assert change_channel(centre, "mail", enabled=False)["state"] == "off"
    box.verdict = "250 OK"
    happen(incident("brief"), "resolved")
    deliver(centre, 600)
    assert (box.mails, undelivered(timezone.now())) == ([], Backlog(0, 0, 0, []))
    change_channel(centre, "mail", enabled=True)
    deliver()

    assert box.subjects == ["[CRITICAL] early is down"]


def test_the_log_expires_but_what_is_owed_does_not(centre, box):
    one = incident()
    deliver()
    centre.wait(91 * 86400)
    log.expire(timezone.now())
    assert notices(centre) == []
    happen(one, "resolved")
    deliver()

    assert box.subjects == ["[CRITICAL] a is down", "[RESOLVED] a is down"]


def test_a_crash_while_sending_leaves_the_notice_to_the_next_worker(centre, hook, monkeypatch):
    add_webhook(centre, hook)
    incident()

    def killed(*_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(courier, "_record_success", killed)
        deliver()
    assert statuses(centre) == [("opened", "waiting")]
    deliver()

    assert statuses(centre) == [("opened", "sent")]
    assert hook.posts[0].headers["webhook-id"] == hook.posts[1].headers["webhook-id"]


def test_a_quiet_turn_costs_the_same_however_much_is_open(centre, box, django_assert_max_num_queries):
    for n in range(20):
        incident(f"h{n}")
    deliver()
    with django_assert_max_num_queries(10):
        deliver(centre, 60)


@pytest.mark.django_db(transaction=True)
def test_a_hanging_channel_delays_no_other_and_a_second_worker_sends_nothing_twice():
    arrived, release = threading.Event(), threading.Event()

    def hang(handler):
        arrived.set()
        release.wait(15)
        handler.answer(200)

    def second_worker():
        outbox.fill(timezone.now())
        courier.drain(slow_channel.id)
        connection.close()

    with Hook() as slow, Hook() as quick:
        slow.answers = [hang]
        slow_channel, _ = (
            Channel.objects.create(name=name, kind="webhook", settings={"url": server.url, "signing_key": KEY})
            for name, server in (("slow", slow), ("quick", quick))
        )
        one = incident()
        outbox.fill(timezone.now())
        couriers = {thread.name: thread for thread in tasks.start_couriers()}
        hanging = couriers.pop(f"courier-{slow_channel.id}")
        assert arrived.wait(15)
        happen(one, "resolved")
        couriers.popitem()[1].join()
        rival = threading.Thread(target=second_worker)
        rival.start()
        rival.join()
        for thread in tasks.start_couriers():
            thread.join()
        assert quick.events[-1] == ("resolved", one.id)
        assert slow.events == [("opened", one.id)]
        release.set()
        hanging.join()
        courier.drain(slow_channel.id)

    assert slow.events == [("opened", one.id), ("resolved", one.id)]
    assert not Notice.objects.waiting().exists()
