import csv
import io

import pytest

from dashboard.accounts import audit_log
from dashboard.tasks import expire_access
from tests.centre.conftest import MESH
from tests.centre.people import (  # noqa: F401
    PASSWORD,
    Browser,
    as_admin,
    audited,
    person,
    quick_hashes,
    scoped_token,
)


def note(target, detail="", action="note.add"):
    audit_log.record(None, None, action, target, detail)


def test_changes_are_recorded_with_who_and_where_and_no_secret(centre):
    boss = person(centre, "administrator", "noc")

    boss.write("POST", "users", name="night-shift", password=PASSWORD)
    boss.write("PATCH", "users/night-shift", role="operator", enabled=False, password=PASSWORD)
    boss.write("DELETE", "users/night-shift")
    boss.write("POST", "tokens", name="wall", scopes=["read"], expires_in="1d")
    boss.write("DELETE", "tokens/wall")
    boss.write("POST", "hosts/a/token")
    as_admin(centre, "DELETE", "users/noc")

    assert set(audited(centre, "time", "via", "address", actor="NOC")) == {
        ("2026-03-02T10:00:00Z", "login", "192.0.2.100")
    }
    assert audited(centre, "action", "target", "detail", actor="noc") == [
        ("login.succeed", "noc", ""),
        ("user.add", "night-shift", "viewer"),
        ("user.role", "night-shift", "from viewer to operator"),
        ("user.disable", "night-shift", ""),
        ("user.password", "night-shift", "set by an administrator"),
        ("user.remove", "night-shift", ""),
        ("token.create", "wall", "read; expires 2026-03-03 10:00 UTC"),
        ("token.revoke", "wall", ""),
        ("token.create", "a", "for the host's agent"),
    ]


def test_only_a_mesh_that_changes_something_is_recorded(centre):
    changed = MESH.replace("c: 192.0.2.3", "c: 192.0.2.4")

    for query, text in [("", MESH), ("dry_run=true", changed), ("", "hosts: ["), ("file=campus.yaml", changed)]:
        centre.wait(1)
        answer = centre.admin.put(f"/api/v1/mesh?{query}", text).json()

    assert audited(centre, "target", "detail", action="mesh")[1:] == [("campus.yaml", "; ".join(answer["changes"]))]


def test_any_text_is_stored_on_one_bounded_line_without_pasted_secrets(centre):
    note("a\nb\0\ud800\x1b", f"see https://noc:pw@example.net/x and {scoped_token(centre, 'read')} " + "x" * 10**6)

    ((target, detail),) = audited(centre, "target", "detail", action="note")

    assert target == r"a\nb\x00\ud800\x1b"
    assert (detail[:50], len(detail)) == ("see https://[hidden]@example.net/x and [hidden] xx", 4000)


def test_text_stays_text_in_the_page_and_the_csv(centre):
    note("=1+1", '<img src=x>, "quoted"')

    rows = list(csv.DictReader(io.StringIO(centre.admin.get("/api/v1/audit?format=csv&action=note").text)))

    assert [(row["target"], row["detail"]) for row in rows] == [("'=1+1", '<img src=x>, "quoted"')]
    assert "&lt;img src=x&gt;" in centre.admin.get("/audit").text


def test_filters_and_pages(centre):
    for number in range(5):
        centre.wait(60)
        note(f"Link {number}", "100%" if number == 3 else "100", "note.add" if number else "notebook.add")

    assert audited(centre, "target", text="0%") == [("Link 3",)]
    assert audited(centre, "target", start="2026-03-02T10:02", end="2026-03-02T11:03+01:00") == [("Link 1",)]
    assert audited(centre, "target", text="\0") == []
    first = centre.admin.get("/api/v1/audit?action=note&limit=2").json()
    note("newer")
    second = centre.admin.get(first["next"]).json()
    assert [entry["target"][-1] for entry in first["entries"] + second["entries"]] == ["4", "3", "2", "1"]
    assert second["next"] is None


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=10001", "before=x", f"before={10**30}", "start=soon", "end=0001-01-01"]
)
def test_a_bad_filter_is_refused(centre, query):
    assert [centre.admin.get(f"{path}?{query}").status_code for path in ("/audit", "/api/v1/audit")] == [400, 400]


def test_old_entries_go(centre):
    centre.wait(86400)
    note("kept")
    centre.wait(400 * 86400)

    expire_access()

    assert audited(centre, "target") == [("kept",)]


def test_failed_logins_push_out_only_each_other(centre, monkeypatch):
    monkeypatch.setattr(audit_log, "MOST_FAILED_LOGINS", 2)

    for number in range(4):
        Browser(f"192.0.2.{number}").log_in("nobody")

    assert audited(centre, "action", "address") == [
        ("mesh.apply", "127.0.0.1"),
        ("login.fail", "192.0.2.2"),
        ("login.fail", "192.0.2.3"),
    ]
