"""Each kind of channel against a real server on loopback."""

import base64
import hashlib
import hmac
import threading
import time
from datetime import UTC, datetime

import pytest
import time_machine
from aiosmtpd.smtp import AuthResult
from django.utils import timezone

from alerts.delivery import network
from alerts.delivery.chat import defuse
from probes.addresses import free_port
from tests.centre.conftest import START
from tests.centre.receivers import (
    KEY,
    Hook,
    add_channel,
    add_webhook,
    certificate,
    change_channel,
    deliver,
    happen,
    incident,
    notices,
    real_alertmanager,
    send_test,
    smtp_server,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(Session.login_data|Requiring AUTH)")


@pytest.fixture(autouse=True)
def public_url(settings):
    settings.PUBLIC_URL = "https://mesh.example.net"


def outcome(centre):
    notice = notices(centre)[-1]
    return notice["status"], notice["attempts"][0]["detail"]


def test_mail_says_what_where_since_when_and_how_bad_and_is_threaded(centre):
    with smtp_server() as box:
        add_channel(centre, "mail", **box.settings)
        one = incident()
        deliver()
        incident("b")
        deliver(centre, 600)
        happen(one, "resolved")
        deliver()

    graph = "https://mesh.example.net/pairs/b/a?grid=loss&start=2026-03-02T08%3A57%3A00Z"
    assert box.text(0) == (
        "[CRITICAL] a is down\n\n"
        "Severity: critical\nHosts: a\nSites: AMS\nGrids: loss\nPaths: 4\nSince: 2026-03-02 09:57:00 UTC (3 min)\n\n"
        f"Graph: {graph}\nIncident: https://mesh.example.net/incidents/{one.id}\n\n"
        "Worst paths:\n- b to a, loss: lost 600 of 600\n"
    )
    assert f'href="{graph.replace("&", "&amp;")}"' in box.text(0, "html")
    assert "Ended: 2026-03-02 10:10:00 UTC, after 13 min" in box.text(2)
    opened, other, resolved = box.mails
    assert resolved["References"].split() == [opened["References"], opened["Message-ID"]]
    assert other["References"] != opened["References"]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\r\nBcc: other@example.net\r\n\r\n.\r\n", "a Bcc: other@example.net ."),
        ("=?utf-8?q?x=0D=0ABcc:_other@example.net?=",) * 2,
        ("<script>\"a\" | b; 'c'</script>",) * 2,
        ("Zürich 東京 " * 9 + "x",) * 2,
        ("a\u2028b\u202ec\x85d", "a b c d"),
        ("x" * 150,) * 2,
    ],
)
def test_a_name_stays_text_in_mail(centre, name, shown):
    with smtp_server() as box:
        add_channel(centre, "mail", **box.settings)
        incident(name, grids=[name], owner=name)
        deliver()

    (mail,) = box.mails
    assert box.subjects == [f"[CRITICAL] {shown} is down"]
    assert (mail["Bcc"], mail.defects, box.envelopes[0].rcpt_tos) == (None, [], ["noc@example.net"])
    assert f"\nHosts: {shown}\n" in box.text()
    assert "<script" not in box.text(form="html")
    raw = box.envelopes[0].content
    assert raw.isascii()
    assert b"\n" not in raw.replace(b"\r\n", b"")


@pytest.mark.parametrize(("security", "password"), [("starttls", "open sesame"), ("tls", "sésame ouvre-toi")])
def test_mail_is_sent_only_to_a_verified_server_and_with_the_right_login(centre, tmp_path, security, password):
    context, pem = certificate(tmp_path)
    offered = []

    def check(server, session, envelope, mechanism, login):
        offered.append(login.password.decode())
        return AuthResult(success=(login.login, offered[-1]) == (b"meshglass", password), handled=False)

    tls = {"tls_context": context} if security == "starttls" else {"ssl_context": context, "auth_require_tls": False}
    with smtp_server(authenticator=check, auth_required=True, **tls) as box:
        add_channel(centre, "mail", **box.settings | {"security": security}, username="meshglass", password="wrong")
        assert send_test(centre, "mail")["detail"].startswith("its certificate is not trusted: self")
        assert offered == []
        change_channel(centre, "mail", ca_cert=pem)
        incident()
        deliver()
        assert outcome(centre) == ("given-up", "the server refused the login (SMTP 535)")
        change_channel(centre, "mail", password=password)
        deliver()

    assert box.subjects == ["[CRITICAL] a is down"]


def test_starttls_is_never_skipped(centre):
    with smtp_server() as box:
        add_channel(centre, "mail", **box.settings | {"security": "starttls"})
        assert send_test(centre, "mail")["detail"] == "the server does not offer STARTTLS, so nothing was sent"
        change_channel(centre, "mail", security="tls")
        assert "does that port speak TLS?" in send_test(centre, "mail")["detail"]

    assert box.mails == []


@pytest.mark.parametrize(
    ("refusals", "verdict", "wanted"),
    [
        ({}, "451 greylisted", ("waiting", "SMTP 451 greylisted")),
        ({}, "554 spam", ("given-up", "SMTP 554 spam")),
        ({"x": "550 who?"}, "250 OK", ("sent", "but not to all: x@example.net: SMTP 550 who?")),
        ({"x": "550 no", "y": "550 no"}, "", ("given-up", "x@example.net: SMTP 550 no; y@example.net: SMTP 550 no")),
        ({"x": "550 no", "y": "450 no"}, "", ("waiting", "x@example.net: SMTP 550 no; y@example.net: SMTP 450 no")),
    ],
)
def test_smtp_replies_tell_permanent_from_passing(centre, refusals, verdict, wanted):
    with smtp_server() as box:
        box.refusals, box.verdict = {f"{who}@example.net": reply for who, reply in refusals.items()}, verdict
        add_channel(centre, "mail", **box.settings | {"to": ["x@example.net", "y@example.net"]})
        incident()
        deliver()

    assert outcome(centre) == wanted


@pytest.mark.parametrize(("key", "raw"), [(KEY, b"secret" * 4), ("a passphrase of some length",) * 2])
def test_a_webhook_is_signed_afresh_under_one_id(centre, key, raw):
    with Hook() as hook:
        add_webhook(centre, hook, url=f"http://noc:p%40ss@{hook.address}/in?x=1#y", signing_key=key)
        hook.answers = [lambda handler: handler.answer(429, Retry_After="120")]
        one = incident('a"\n<b>')
        deliver()
        deliver(centre, 119)
        assert len(hook.posts) == 1
        deliver(centre, 1)

    for post, after_s in zip(hook.posts, (0, 120), strict=True):
        signed = f"{hook.posts[0].headers['webhook-id']}.{int(START.timestamp()) + after_s}.".encode() + post.body
        digest = hmac.new(raw if isinstance(raw, bytes) else raw.encode(), signed, hashlib.sha256).digest()
        assert post.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
        assert post.headers["webhook-timestamp"] == str(int(START.timestamp()) + after_s)
        assert (post.path, post.headers["Authorization"]) == ("/in?x=1", "Basic bm9jOnBAc3M=")
    sent = hook.bodies[0]["data"]["incident"]
    assert (sent["hosts"], sent["page"]) == (['a"\n<b>'], f"https://mesh.example.net/incidents/{one.id}")


def test_a_webhook_follows_no_redirect(centre):
    with Hook() as hook, Hook() as elsewhere:
        add_webhook(centre, hook)
        hook.otherwise = lambda handler: handler.answer(307, Location=elsewhere.url)
        incident()
        deliver()

    assert elsewhere.posts == []
    assert outcome(centre) == (
        "given-up",
        "HTTP 307 Temporary Redirect; redirects are not followed, so give the final URL",
    )


def test_a_webhook_verifies_the_certificate_and_its_name(centre, tmp_path):
    (right, right_pem), (wrong, wrong_pem) = certificate(tmp_path), certificate(tmp_path, "192.0.2.1")
    with Hook(right) as hook, Hook(wrong) as misnamed:
        add_webhook(centre, hook, bearer_token="let-me-in")
        add_webhook(centre, misnamed, "misnamed", ca_cert=wrong_pem)
        assert "not trusted" in send_test(centre, "hook")["detail"]
        assert "mismatch" in send_test(centre, "misnamed")["detail"]
        change_channel(centre, "hook", ca_cert=right_pem)
        assert send_test(centre, "hook") == {"sent": True, "detail": "HTTP 200"}

    assert [post.headers["Authorization"] for post in hook.posts] == ["Bearer let-me-in"]
    assert hook.bodies[0]["type"] == "test"


@pytest.mark.parametrize(
    ("start", "wanted"),
    [
        (b"HTTP/1.1 2", {"sent": False, "detail": "no answer in time"}),
        (b"HTTP/1.1 200 OK\r\n\r\n", {"sent": True, "detail": "HTTP 200"}),
    ],
)
def test_a_reply_that_never_ends_is_cut_short(centre, monkeypatch, start, wanted):
    monkeypatch.setattr(network, "LIMIT_S", 5 if wanted["sent"] else 0.5)
    over = threading.Event()

    def drip(handler):
        handler.wfile.write(start)
        for _ in range(600):
            handler.wfile.write(b"x")
            time.sleep(0.05)
        over.set()

    with Hook() as hook:
        hook.otherwise = drip
        add_webhook(centre, hook)
        assert send_test(centre, "hook") == wanted
        assert not over.is_set()


def test_nobody_listening_is_a_passing_error(centre):
    add_channel(centre, "hook", kind="webhook", url=f"http://127.0.0.1:{free_port(['127.0.0.1'])}", signing_key=KEY)
    incident()
    deliver()

    assert outcome(centre) == ("waiting", "cannot connect: Connection refused")


def test_alertmanager_holds_exactly_what_is_open(centre, tmp_path):
    # Alertmanager keeps the real time, so ours starts a little behind it.
    centre.clock.move_to(time_machine.escape_hatch.time.time() - 900)

    def firing():
        return sorted((alert["labels"]["host"], alert["labels"]["severity"]) for alert in manager.firing())

    with real_alertmanager(tmp_path) as manager:
        add_channel(centre, "am", kind="alertmanager", url=manager.url, labels={"team": "noc"})
        one, part = incident("a", severity="warning"), incident('b"\n<i>')
        deliver()
        alert = next(alert for alert in manager.firing() if alert["labels"]["host"] == "a")
        assert alert["labels"] == {
            **{"alertname": "MeshglassIncident", "incident": str(one.id), "severity": "warning"},
            **{"scope": "host", "host": "a", "site": "AMS", "team": "noc"},
        }
        assert alert["generatorURL"] == f"https://mesh.example.net/incidents/{one.id}"
        assert alert["annotations"]["description"] == "b to a, loss: lost 600 of 600"
        assert firing() == [("a", "warning"), ('b"\n<i>', "critical")]

        happen(one, "worsened", severity="critical", grids=["loss", "delay"])
        happen(part, "merged", merged_into=one)
        deliver(centre, 10)
        assert firing() == [("a", "critical")]
        happen(one, severity="warning")
        deliver(centre, 60)
        assert firing() == [("a", "warning")]

    deliver(centre, 60)
    assert centre.admin.get("/api/v1/channels/am").json()["state"] == "failing"
    with real_alertmanager(tmp_path, manager.port) as manager:
        assert firing() == []
        deliver(centre, 60)
        (alert,) = manager.firing()
        assert (datetime.fromisoformat(alert["endsAt"]).astimezone(UTC) - timezone.now()).seconds in (3599, 3600)
        happen(one, "resolved")
        deliver(centre, 10)
        assert firing() == []
        assert [(notice["kind"], notice["status"]) for notice in notices(centre, incident=one.id)] == [
            (kind, "sent") for kind in ("opened", "worsened", "resolved")
        ]
        centre.wait(700)
        assert send_test(centre, "am")["sent"]
        assert [alert["labels"]["alertname"] for alert in manager.firing()] == ["MeshglassTest"]


@pytest.mark.parametrize(
    ("text", "defused"),
    [
        ("ps-lat_1.example.net: 0.5% > 0.1% (R&E, #4)", "ps-lat_1.example.net: 0.5% › 0.1% (R&E, #4)"),
        ("@here <!channel> <@U1> &#64;all", "＠here ‹!channel› ‹＠U1› ＆#64;all"),
        ("[x](y) *b* _i_ `c` ~s~ ||z|| #noc", "［x］(y) ∗b∗ ＿i＿ ˋcˋ ∼s∼ ¦¦z¦¦ ＃noc"),
    ],
)
def test_chat_markup_and_mentions_are_defused(text, defused):
    assert defuse(text) == defused


def test_chat_gets_names_as_text_and_its_errors_keep_the_token_back(centre, caplog):
    with Hook() as server:
        shown = add_channel(centre, "chat", kind="apprise", url=f"mmost://{server.address}/sesametoken")
        server.answers = [502, 404]
        incident("@channel\n# [x](http://example.net)")
        deliver()
        assert outcome(centre) == ("waiting", "HTTP 502 Bad Gateway")
        deliver(centre, 5)
        assert outcome(centre) == ("given-up", "HTTP 404 Not Found")

    assert (shown["destination"], server.posts[0].path) == ("Mattermost", "/hooks/sesametoken")
    text = server.bodies[0]["text"]
    assert "Hosts: ＠channel ＃ ［x］(http://example.net)" in text
    assert "@" not in text
    assert "https://mesh.example.net/incidents/" in text
    assert "sesametoken" not in caplog.text


def test_links_reach_a_markdown_service_whole(centre):
    with Hook() as server:
        url = f"rocket://{'a' * 16}%2F{'b' * 24}@{server.address}/#noc?mode=webhook"
        add_channel(centre, "chat", kind="apprise", url=url)
        one = incident("*ps_1*")
        deliver()

    assert f"Incident: https://mesh.example.net/incidents/{one.id}\n" in server.bodies[0]["text"]
    assert "Hosts: ∗ps_1∗\n" in server.bodies[0]["text"]


def test_a_paging_service_has_each_alert_closed_under_the_key_that_opened_it(centre):
    with Hook() as goalert:
        key = "ab12cd34-ab12-4c5d-8e9f-0123456789ab"
        add_channel(centre, "pager", kind="apprise", url=f"goalert://{goalert.address}/{key}?action=trigger")
        whole, part = incident("a"), incident("b")
        deliver()
        happen(part, "merged", merged_into=whole)
        deliver()
        assert len(goalert.posts) == 2
        happen(whole, "resolved")
        deliver()

    first, second = (body["dedup"] for body in goalert.bodies[:2])
    assert first != second
    actions = [(body["dedup"], body.get("action")) for body in goalert.bodies]
    assert actions == [(first, None), (second, None), (first, "close"), (second, "close")]
