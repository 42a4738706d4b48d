"""Managing channels: who may, what is refused, and that secrets go in but never come out."""

import pytest

from dashboard.accounts.tokens import issue_scoped_token
from dashboard.models import AuditEntry
from tests.centre.conftest import MESH
from tests.centre.receivers import (
    KEY,
    Hook,
    add_channel,
    add_webhook,
    change_channel,
    deliver,
    incident,
    notices,
    send_test,
)

MAIL = {"kind": "email", "smtp_host": "127.0.0.1", "sender": "meshglass@example.net", "to": ["noc@example.net"]}
HOOK = {"kind": "webhook", "url": "http://127.0.0.1/sesame", "signing_key": KEY}
MANAGER = {"kind": "alertmanager", "url": "http://127.0.0.1/sesame"}


@pytest.fixture
def operator(centre):
    return centre.holder_of(issue_scoped_token("night-shift", ["read", "operate"]))


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({}, "kind must be one of"),
        ({"kind": ["email"]}, "kind must be one of"),
        ({"kind": "email"}, "missing required field `smtp_host`"),
        (MAIL | {"name": "a/b"}, "a channel's name is"),
        (MAIL | {"name": ".."}, "a channel's name is"),
        (MAIL | {"name": "a\0"}, "name holds a line break"),
        (MAIL | {"name": "\ud800"}, "the body is not"),
        (MAIL | {"remind": "1h"}, "Did you mean 'remind_every'?"),
        (MAIL | {"remind_every": "5"}, "needs a unit"),
        (MAIL | {"remind_every": "5s"}, "from 1m to 30d"),
        (MAIL | {"grids": ["los"]}, "Did you mean 'loss'?"),
        (MAIL | {"sites": ["AMS\0"]}, "unknown site"),
        (MAIL | {"severities": []}, "at least one severity"),
        (MAIL | {"severities": ["bad"]}, "$.severities[0]"),
        (MAIL | {"max_per_hour": 10**30}, "$.max_per_hour"),
        (MAIL | {"to": ["noc@example.net\nBcc: x@example.net"]}, "not a plain ASCII mail address"),
        (MAIL | {"to": []}, "$.to"),
        (MAIL | {"smtp_host": "127.0.0.1:25"}, "with no port"),
        (MAIL | {"smtp_host": "a..example.net"}, "smtp_host must be"),
        (MAIL | {"password": "sesame"}, "both username and password"),
        (MAIL | {"smtp_host": "192.0.2.1", "security": "none", "username": "u", "password": "sesame"}, "unencrypted"),
        (MAIL | {"ca_cert": "sesame"}, "PEM"),
        (HOOK | {"url": "file:///sesame"}, "url must be like"),
        (HOOK | {"url": "http://[sesame"}, "url must be like"),
        (HOOK | {"url": "http://127.0.0.1:sesame/"}, "url must be like"),
        (HOOK | {"url": "http://127.0.0.1/open sesame"}, "url must be like"),
        (HOOK | {"url": "sesame" * 1000}, "$.url"),
        (HOOK | {"signing_key": "sesame"}, "at least 16 bytes"),
        (HOOK | {"signing_key": "whsec_sesame!"}, "must be base64"),
        (HOOK | {"bearer_token": "sesame\r\nX: 1"}, "bearer_token holds a line break"),
        (MANAGER | {"labels": {"a-b": "c"}}, "cannot name a label"),
        (MANAGER | {"labels": {"severity": "page"}}, "sets the label severity itself"),
        (MANAGER | {"remind_every": "1h"}, "unknown alertmanager setting"),
        ({"kind": "apprise", "url": "nothing://sesame"}, "Apprise does not understand"),
    ],
)
def test_bad_settings_are_refused_by_name_without_repeating_a_secret(centre, settings, error):
    answer = centre.admin.post("/api/v1/channels", {"name": "noc"} | settings, "application/json")

    assert answer.status_code == 400
    assert error in answer.json()["error"]
    assert "sesame" not in answer.json()["error"]
    assert centre.get("/api/v1/channels").json() == {"channels": []}


def test_an_apprise_url_cannot_name_a_file(centre, tmp_path):
    (tmp_path / "template.json").write_text("{}")
    url = f"workflow://127.0.0.1:1/workflow1/signature1?template={tmp_path}/template.json"
    answer = centre.admin.post("/api/v1/channels", {"name": "x", "kind": "apprise", "url": url}, "application/json")

    assert "may not read the centre's files" in answer.json()["error"]


def test_secrets_never_come_out_and_addresses_only_for_operators(centre, operator, caplog):
    with Hook() as hook:
        hook.otherwise = 403
        url = f"http://u:sesame@{hook.address}/sesame?key=sesame"
        answers = [
            add_webhook(centre, hook, url=url, signing_key="sesame" * 3, bearer_token="sesame"),
            add_channel(centre, "mail", **MAIL, username="meshglass", password="sesame", enabled=False),
            change_channel(centre, "mail", password="sesame again"),
            send_test(centre, "hook"),
        ]
        one = incident("<script>")
        deliver(centre, 5)
    paths = ["/api/v1/channels", "/api/v1/channels/mail", "/notifications", "/notifications?edit=mail"]
    paths += ["/notifications?edit=hook", "/api/v1/notices"]

    def seen_by(client):
        return "".join(client.get(path).content.decode() for path in paths)

    audit = list(AuditEntry.objects.filter(action__startswith="channel").order_by("id").values_list("action", "detail"))
    assert audit == [
        ("channel.add", "webhook"),
        ("channel.add", "email"),
        ("channel.change", "password"),
        ("channel.test", ""),
    ]
    assert "sesame" not in f"{answers}{seen_by(centre.admin)}{caplog.text}"
    assert answers[0]["secrets"] == ["url", "signing_key", "bearer_token"]
    assert all(word in seen_by(operator) for word in (hook.address, "noc@example.net", "HTTP 403"))
    assert not any(word in seen_by(centre.anyone) for word in ("127.0.0.1", "example.net", "HTTP 403"))
    assert f'<a href="/incidents/{one.id}">&lt;script&gt; is down</a>' in operator.get("/notifications").text


def test_operators_test_and_retry_and_only_administrators_change(centre, operator):
    with Hook() as hook:
        add_webhook(centre, hook)
        calls = [("post", "channels"), ("patch", "channels/hook"), ("delete", "channels/hook")]
        calls += [("post", "channels/hook/test"), ("post", "channels/hook/retry"), ("get", "notices")]
        calls += [("post", "notices/999999/retry")]
        viewer = centre.holder_of(issue_scoped_token("viewer", ["read"]))
        anyone, viewers, operators = (
            [getattr(client, method)(f"/api/v1/{path}").status_code for method, path in calls]
            for client in (centre.anyone, viewer, operator)
        )

    assert (anyone, viewers, operators) == ([401] * 7, [403] * 7, [403, 403, 403, 200, 200, 200, 404])
    assert "night-shift sent this test" in hook.bodies[0]["data"]["message"]


def test_a_change_keeps_what_is_not_given_but_never_takes_a_password_to_another_server(centre):
    add_channel(centre, "mail", **MAIL, username="u", password="sesame", grids=["loss"], remind_every="4h")
    add_channel(centre, "other", **MAIL)

    changed = change_channel(centre, "mail", name="noc", grids=None)
    assert (changed["grids"], changed["remind_every"], changed["secrets"]) == ([], "4h", ["password"])
    assert "give the password again" in change_channel(centre, "noc", smtp_host="127.0.0.2")["error"]
    assert "already a channel" in change_channel(centre, "noc", name="other")["error"]
    assert "kind cannot change" in change_channel(centre, "noc", kind="webhook")["error"]
    assert change_channel(centre, "noc", username="", smtp_host="127.0.0.2")["secrets"] == []
    assert "Did you mean 'noc'?" in change_channel(centre, "nok", enabled=False)["error"]


def test_a_route_that_names_what_has_left_the_mesh_is_pointed_out(centre):
    add_channel(centre, "mail", **MAIL, grids=["delay"])
    centre.apply(MESH.replace("  delay:", "  lag:"))

    assert change_channel(centre, "mail", remind_every="1h")["not_in_mesh"] == ["delay"]
    assert "No longer in the mesh: delay" in centre.get("/notifications").text


def test_the_log_is_paged_and_outlives_its_channel(centre):
    with Hook() as hook:
        add_webhook(centre, hook)
        answers = [send_test(centre, "hook") for _ in range(7)]
        hook.otherwise = 500
        incident()
        deliver()
    centre.admin.delete("/api/v1/channels/hook")

    assert "6 tests in the last minute" in answers[-1]["error"]
    assert [notice["status"] for notice in notices(centre, channel="hook")] == ["sent"] * 6 + ["dropped"]
    first = centre.admin.get("/api/v1/notices?limit=4").json()
    second = centre.admin.get(first["next"]).json()
    assert (first["notices"] + second["notices"], second["next"]) == (notices(centre)[::-1], None)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/v1/notices?channel=%00", 404),
        ("/api/v1/notices?status=%00", 400),
        ("/api/v1/notices?limit=0", 400),
        (f"/api/v1/notices?before={10**30}", 400),
        ("/api/v1/channels/%00", 404),
        ("/notifications?before=x", 400),
        ("/notifications?add=pigeon", 400),
        ("/notifications?edit=nobody", 404),
        *((f"/notifications?add={kind}", 200) for kind in ("email", "webhook", "alertmanager", "apprise")),
    ],
)
def test_queries_get_a_clear_answer(centre, path, status):
    assert centre.admin.get(path).status_code == status
