import base64
import re

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls.resolvers import RoutePattern

from dashboard.accounts import tokens
from dashboard.api import api
from dashboard.models import ApiToken
from meshglass.urls import urlpatterns
from tests.centre.conftest import result
from tests.centre.people import Browser, as_admin, audited, person, quick_hashes, scoped_token  # noqa: F401

OWN_PASSWORD = ("POST", "/api/v1/me/password")
CHECK_IN = ("POST", "/api/v1/agent/check-in")
ADMINISTRATION = r"/api/v1/(users|tokens|audit|mesh|channels|hosts/1/token)(/1)?$"


def routes():
    """Every route of the API, those left out of its schema included, with 1 for each name or number."""
    return sorted(
        (method, "/api/v1/" + re.sub(r"\{.*?\}", "1", path).lstrip("/"))
        for _, router in api._routers
        for path, view in router.path_operations.items()
        for operation in view.operations
        for method in operation.methods
    )


def writes():
    return [(method, path) for method, path in routes() if method not in ("GET", "HEAD")]


def not_refused(client, among, status, csrf=""):
    answers = {route: client.generic(*route, "{}", headers={"X-CSRFToken": csrf}).status_code for route in among}
    return {route for route, answer in answers.items() if answer != status}


def test_no_write_is_open_to_the_anonymous_or_to_readers(centre, settings):
    settings.PRIVATE = True
    viewer, token, wall = person(centre, "viewer"), scoped_token(centre, "read"), Browser()
    wall.get(f"/wall?token={token}")
    admin = base64.b64encode(f":{scoped_token(centre, 'read', 'operate', 'ingest', 'administer')}".encode()).decode()
    basic = Client(SERVER_NAME="localhost", headers={"Authorization": f"Basic {admin}"})

    assert {OWN_PASSWORD, CHECK_IN, ("PUT", "/api/v1/mesh")} < set(writes())
    for settings.PRIVATE in (True, False):
        for stranger in (centre.anyone, wall, basic):
            assert not_refused(stranger, writes(), 401) == set()
        assert not_refused(centre.holder_of(token), writes(), 403) == set()
        assert not_refused(viewer, writes(), 403, viewer.csrf) == {OWN_PASSWORD, CHECK_IN}
    assert viewer.generic(*CHECK_IN).status_code == 401


def test_every_write_from_a_browser_needs_the_csrf_token(centre):
    browser = person(centre, "administrator")
    elsewhere = {"X-CSRFToken": browser.csrf, "Origin": "http://localhost:8001"}

    assert not_refused(browser, writes(), 403) == {CHECK_IN}
    assert "CSRF" in browser.delete("/api/v1/tokens/x", headers=elsewhere).json()["error"]
    assert browser.write("POST", "tokens", name="x", scopes=["read"]).status_code == 200
    assert browser.post("/api/v1/tokens", {"csrfmiddlewaretoken": browser.csrf}).status_code == 400


def test_operators_run_tests_and_administer_nothing(centre):
    operator = person(centre, "operator")
    centre.join(centre.agent("a"), centre.agent("b"))
    administration = [route for route in writes() if re.match(ADMINISTRATION, route[1])]
    administration += [("GET", f"/api/v1/{path}") for path in ("users", "tokens", "audit", "mesh")]
    administration += [("POST", "/api/v1/results"), ("GET", "/users"), ("GET", "/tokens"), ("GET", "/audit")]

    run = operator.write("POST", "runs", test="bulk", source="a", dest="b").json()

    assert audited(centre, "actor", "target", "detail", action="run") == [
        ("operator", "a → b", f"run {run['id']}, bulk")
    ]
    assert not_refused(operator, administration, 403, operator.csrf) == set()


def test_an_agents_token_only_reports_and_checks_in(centre, settings):
    settings.PRIVATE = True

    reports = {("POST", f"/api/v1/{what}") for what in ("results", "readings")}

    assert not_refused(centre.agent("a"), routes(), 403) == {CHECK_IN, *reports}


def test_a_private_site_has_no_open_route(centre, settings):
    settings.PRIVATE = True

    assert not_refused(centre.anyone, routes(), 401) == set()


def test_a_private_sites_pages_are_closed_to_every_method(centre, settings):
    settings.PRIVATE = True
    pages = {
        "/" + re.sub("<.*?>", "1", str(url.pattern)) for url in urlpatterns if isinstance(url.pattern, RoutePattern)
    }

    answered = {
        (method, page)
        for page in pages - {"/api/v1/"} | {"/nagios/loss"}
        for method in ("GET", "POST", "OPTIONS")
        if centre.anyone.generic(method, page).status_code not in (401, 403, 405)
    }

    assert answered == {("GET", "/healthz"), ("GET", "/directory.json"), ("GET", "/login"), ("POST", "/logout")}


@pytest.mark.parametrize("scope", ["read", "operate", "ingest", "administer"])
def test_a_scope_gives_its_permission_and_no_other(centre, settings, scope):
    settings.PRIVATE = True
    needs = {
        ("GET", "/api/v1/grids"): "read",
        ("POST", "/api/v1/runs"): "operate",
        ("POST", "/api/v1/results"): "ingest",
        ("POST", "/api/v1/users"): "administer",
    }

    allowed = not_refused(centre.holder_of(scoped_token(centre, scope)), needs, 403)

    assert [needs[route] for route in allowed] == [scope]


def test_a_token_is_shown_once_and_revoked_at_once(centre):
    token = scoped_token(centre, "ingest", name="feed")
    feed = centre.holder_of(token)

    assert centre.post(result(), client=feed)["stored"] == 1
    shown = [centre.admin.get(path).text for path in ("/api/v1/tokens", "/tokens", "/api/v1/audit")]
    assert all("feed" in text and token not in text for text in [*shown, str(list(ApiToken.objects.values()))])
    as_admin(centre, "DELETE", "tokens/feed")
    assert "revoked" in centre.post(result(), client=feed)["error"]


def test_a_token_expires(centre):
    holder = centre.holder_of(scoped_token(centre, "read", expires_in="1h"))

    centre.wait(3599)
    assert holder.get("/api/v1/me").json()["permissions"] == ["read"]
    centre.wait(1)
    assert holder.get("/api/v1/me").json()["error"] == "the token expired on 2026-03-02 at 11:00 UTC"


def test_last_use_is_written_once_in_five_minutes_by_the_query_that_finds_the_token(centre, django_assert_num_queries):
    holder, seen = centre.holder_of(scoped_token(centre, "read")), []

    for wait_s in (60, 299, 1):
        centre.wait(wait_s)
        with django_assert_num_queries(1):
            holder.get("/api/v1/me")
        seen.append(f"{ApiToken.objects.get(name='read').last_used:%M:%S}")

    assert seen == ["01:00", "01:00", "06:00"]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"scopes": []}, "at least one scope"),
        ({"scopes": ["write"]}, "$.scopes[0]"),
        ({"role": "read"}, "not both"),
        ({"expires": "1d"}, "unknown field"),
        ({"expires_in": "90"}, "needs a unit"),
        *[({"expires_in": life}, "from 1s to 100y") for life in ("0s", "101y")],
        ({"name": "read"}, "already a token"),
        *[({"name": name}, "up to 100 letters") for name in ("..", "a/b", "a\0", "")],
        ({"name": "admin", "replace": True}, "set at every start"),
    ],
)
def test_a_bad_token_is_refused_with_the_reason(centre, fields, why):
    scoped_token(centre, "read")

    answer = as_admin(centre, "POST", "tokens", **{"name": "new", "scopes": ["read"]} | fields)

    assert (answer.status_code, why in answer.json()["error"]) == (400, True)


def test_a_token_made_by_role_replaces_only_its_like(centre):
    old, new = (as_admin(centre, "POST", "tokens", name="nagios", role="read").json()["token"] for _ in range(2))

    assert [centre.holder_of(token).get("/api/v1/me").status_code for token in (old, new)] == [401, 200]
    assert "another role" in as_admin(centre, "POST", "tokens", name="nagios", role="admin").json()["error"]


def test_tokens_stored_with_roles_keep_their_rights(db, rf):
    latest = MigrationExecutor(connection).loader.graph.leaf_nodes("dashboard")
    old = MigrationExecutor(connection).migrate([("dashboard", "0001_initial")]).apps.get_model("dashboard", "ApiToken")
    for role in ("admin", "read"):
        old.objects.create(name=role, role=role, digest=tokens.digest(f"mg_{role}"))

    MigrationExecutor(connection).migrate(latest)

    admin, read = (rf.get("/", headers={"Authorization": f"Bearer mg_{role}"}) for role in ("admin", "read"))
    assert tokens.require(admin, "admin").permissions == ("read", "operate", "ingest", "administer")
    assert tokens.require(read, "read").permissions == ("read",)
    with pytest.raises(tokens.Denied, match="role admin, not read"):
        tokens.require(read, "admin")


def test_a_walls_url_gives_a_lasting_cookie_that_dies_with_its_token(centre, settings):
    settings.PRIVATE = True
    wall = Browser()

    answer = wall.get(f"/wall?grid=loss&token={scoped_token(centre, 'read')}&grid=delay")
    centre.wait(399 * 86400)

    assert (answer.url, answer["Referrer-Policy"]) == ("/wall?grid=loss&grid=delay", "no-referrer")
    assert [(one["max-age"], one["httponly"]) for one in answer.cookies.values()] == [(400 * 86400, True)]
    assert {wall.get(path).status_code for path in (answer.url, "/api/v1/wall", "/pairs/a/b")} == {200}
    scoped_token(centre, "read", "operate", name="read", replace=True)
    assert wall.get("/api/v1/wall").status_code == 401


def test_a_walls_url_takes_no_stronger_token_and_never_repeats_one(centre, settings):
    settings.PRIVATE = True
    strong, agents = scoped_token(centre, "read", "operate"), as_admin(centre, "POST", "hosts/a/token").json()["token"]

    for token, status in [(strong, 403), (agents, 403), ("mg_mistyped", 401)]:
        answer = Browser().get(f"/wall?token={token}")
        assert (answer.status_code, answer["Referrer-Policy"], len(answer.cookies)) == (status, "no-referrer", 0)
        assert token not in answer.text
    assert Browser().get(f"/api/v1/wall?token={scoped_token(centre, 'read')}").status_code == 401


@pytest.mark.parametrize("path", ["/", "/wall", "/api/v1/wall", "/nagios/loss/a/b"])
def test_open_reading_costs_no_cookie_and_no_look_up(centre, path):
    stranger = Browser(Cookie="another_site=1")

    with CaptureQueriesContext(connection) as queries:
        answers = [centre.get(path), stranger.get(path)]

    assert not [query for query in queries if re.search("django_session|dashboard_", query["sql"])]
    assert not [answer for answer in answers if answer.cookies or "Cookie" in answer.get("Vary", "")]
