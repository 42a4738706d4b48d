import threading

import pytest
from django.conf import settings as django_settings
from django.contrib.sessions.models import Session
from django.core.management import call_command
from django.db import connection

from dashboard.accounts import logins, users
from dashboard.models import LoginAttempt
from dashboard.tasks import expire_access
from tests.centre.people import PASSWORD, Browser, add_user, as_admin, audited, person, quick_hashes  # noqa: F401


def test_a_new_site_says_how_to_get_its_first_login(centre):
    assert "meshglass user add NAME --role administrator" in Browser().get("/login").text

    add_user(centre, "noc")

    assert "meshglass user add" not in Browser().get("/login").text


def test_djangos_own_command_makes_an_administrator(centre, monkeypatch):
    monkeypatch.setenv("DJANGO_SUPERUSER_PASSWORD", PASSWORD)
    browser = Browser()

    call_command("createsuperuser", name="NOC", interactive=False, verbosity=0)
    browser.log_in("noc")

    assert browser.role == "administrator"


def test_logging_in_and_out(centre):
    add_user(centre, "NOC", "operator")
    browser = Browser()

    assert browser.log_in(" Noc ", path="/login?next=/grids/loss%3Fx%3D1").url == "/grids/loss?x=1"
    assert browser.role == "operator"
    copy = Browser()
    copy.cookies.load({name: cookie.value for name, cookie in browser.cookies.items()})
    assert [browser.get("/logout").status_code, browser.post("/logout").status_code] == [405, 403]
    assert browser.post("/logout", {"csrfmiddlewaretoken": browser.csrf}).status_code == 302
    assert (browser.role, copy.role) == (None, None)
    assert audited(centre, "actor", "address", "action", action="login") == [
        ("noc", "192.0.2.100", "login.succeed"),
        ("noc", "192.0.2.100", "login.end"),
    ]


@pytest.mark.parametrize(
    "wanted", ["https://example.net/", "//example.net", "/%5Cexample.net", "/%09/example.net", "javascript:x", "/%0Ax"]
)
def test_next_stays_on_this_site(centre, wanted):
    add_user(centre, "noc")

    assert Browser().log_in("noc", path=f"/login?next={wanted}").url == "/"


def test_a_login_needs_the_forms_csrf_token(centre):
    add_user(centre, "noc")
    browser = Browser()

    answer = browser.post("/login", {"username": "noc", "password": PASSWORD})

    assert (answer.status_code, browser.role) == (403, None)


def test_every_failure_looks_alike_and_only_the_log_tells_them_apart(centre):
    add_user(centre, "noc")
    add_user(centre, "gone")
    as_admin(centre, "PATCH", "users/gone", enabled=False)
    tries = [("noc", "wrong"), ("gone", PASSWORD), (PASSWORD, ""), ("a\0b", "\0"), ("x" * 100_000, "y" * 100_000)]

    answers = [Browser().log_in(*attempt) for attempt in tries]

    assert {(answer.status_code, "Wrong name or password" in answer.text) for answer in answers} == {(403, True)}
    assert audited(centre, "target", "detail", action="login.fail") == [
        ("noc", "wrong password"),
        ("gone", "the user is disabled"),
        *[("", "no such user")] * 3,
    ]


def test_five_wrong_passwords_bar_that_name_from_that_address_for_a_while(centre):
    add_user(centre, "noc")

    statuses = [Browser().log_in("noc", "wrong").status_code for _ in range(8)]
    centre.wait(899)
    barred = Browser().log_in("noc")

    assert statuses == [403] * 5 + [429] * 3
    assert (barred.status_code, barred["Retry-After"]) == (429, "1")
    assert len(audited(centre, "id", action="login.fail")) == LoginAttempt.objects.count() == 5
    assert Browser("192.0.2.101").log_in("noc").status_code == 302
    centre.wait(1)
    assert Browser().log_in("noc").status_code == 302


def test_one_network_cannot_try_many_names_even_with_a_login_of_its_own(centre):
    add_user(centre, "noc")

    for number in range(20):
        assert Browser("2001:db8::1").log_in("noc").status_code == 302
        assert Browser(f"2001:db8::{number + 2:x}").log_in(f"name{number}").status_code == 403

    assert Browser("2001:db8::ffff").log_in("another").status_code == 429
    assert Browser("2001:db8:0:1::1").log_in("another").status_code == 403


@pytest.mark.parametrize(("limit", "guessed"), [("MOST_FOR_NAME", "noc"), ("MOST_IN_ALL", "other")])
def test_guesses_from_many_places_are_limited_but_spare_the_usual_desk(centre, monkeypatch, limit, guessed):
    monkeypatch.setattr(logins, limit, 3)
    person(centre, "operator", "noc")

    for number in range(3):
        Browser(f"198.51.100.{number}").log_in(guessed, "wrong")

    assert Browser("198.51.100.99").log_in("noc").status_code == 429
    assert Browser().log_in("noc").status_code == 302


def test_guesses_sent_together_over_many_connections_get_no_further(transactional_db):
    users.add("noc", "viewer", PASSWORD)
    statuses, together = [], threading.Barrier(10)

    def guess():
        together.wait()
        statuses.append(Browser().log_in("noc", "wrong").status_code)
        connection.close()

    threads = [threading.Thread(target=guess) for _ in range(10)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert sorted(statuses) == [403] * 5 + [429] * 5


def test_a_new_password_from_an_administrator_lifts_the_bar(centre):
    add_user(centre, "noc")
    for _ in range(5):
        Browser().log_in("noc", "wrong")

    as_admin(centre, "PATCH", "users/noc", password="another long phrase")

    assert Browser().log_in("noc", "another long phrase").status_code == 302


def test_a_new_role_holds_for_an_open_session(centre):
    browser = person(centre, "administrator", "noc")

    as_admin(centre, "PATCH", "users/noc", role="viewer")

    assert (browser.role, browser.get("/users").status_code) == ("viewer", 403)


@pytest.mark.parametrize(
    "changes",
    [
        [("PATCH", {"enabled": False})],
        [("PATCH", {"enabled": False}), ("PATCH", {"enabled": True})],
        [("PATCH", {"password": PASSWORD})],
        [("DELETE", {})],
    ],
)
def test_disabling_resetting_and_removing_end_open_sessions_for_good(centre, changes):
    browser = person(centre, "operator", "noc")

    for method, body in changes:
        assert as_admin(centre, method, "users/noc", **body).status_code == 200

    assert browser.role is None


def test_changing_ones_password_keeps_this_session_and_ends_the_others(centre):
    here, elsewhere = person(centre, "viewer", "noc"), Browser()
    elsewhere.log_in("noc")

    wrong = here.write("POST", "me/password", old_password="wrong", password="another long phrase")
    right = here.write("POST", "me/password", old_password=PASSWORD, password="another long phrase")

    assert (wrong.status_code, right.status_code) == (403, 200)
    assert (here.role, elsewhere.role) == ("viewer", None)
    assert [Browser().log_in("noc", word).status_code for word in (PASSWORD, "another long phrase")] == [403, 302]


def test_an_open_session_cannot_be_used_to_guess_its_password(centre):
    browser = person(centre, "viewer")

    answers = [browser.write("POST", "me/password", old_password="wrong", password=PASSWORD) for _ in range(6)]

    assert [answer.status_code for answer in answers] == [403] * 5 + [429]


def test_administrators_cannot_lock_themselves_out(centre):
    browser = person(centre, "administrator", "noc")

    for method, body in [("PATCH", {"role": "viewer"}), ("PATCH", {"enabled": False}), ("DELETE", {})]:
        assert "another administrator can" in browser.write(method, "users/NOC", **body).json()["error"]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"name": "NOC"}, "already a user named noc"),
        *[({"name": name}, "name starts with") for name in ("", "..", "a b", "a\0", "<b>", "x" * 151)],
        ({"name": "\ud800"}, "not what this route takes"),
        ({"role": "admin"}, "$.role"),
        ({"rol": "operator"}, "unknown field"),
        ({"password": "short"}, "at least 10"),
        ({"password": "1234567890"}, "too common"),
        ({"password": "night-shift1"}, "too similar"),
        ({"password": "two lines\nof password"}, "one line"),
        ({"password": "xy" * 501}, "at most 1,000"),
    ],
)
def test_a_bad_user_is_refused_with_the_reason(centre, fields, why):
    add_user(centre, "noc")

    answer = as_admin(centre, "POST", "users", **{"name": "night-shift", "password": PASSWORD} | fields)

    assert (answer.status_code, why in answer.json()["error"]) == (400, True)


def test_a_refused_change_changes_and_records_nothing(centre):
    browser = person(centre, "viewer", "noc")

    assert as_admin(centre, "PATCH", "users/noc", role="operator", password="short").status_code == 400
    assert (browser.role, audited(centre, "id", action="user.role")) == ("viewer", [])
    assert "Did you mean 'noc'" in as_admin(centre, "DELETE", "users/nocc").json()["error"]
    assert {as_admin(centre, "DELETE", f"{kind}/a%00").status_code for kind in ("users", "tokens")} == {404}


def test_sessions_expire_and_are_cleared(centre):
    browser = person(centre, "viewer")
    centre.wait(7 * 86400 + 1)
    fresh = person(centre, "operator")

    expire_access()

    assert (browser.role, fresh.role, Session.objects.count()) == (None, "operator", 1)


@pytest.mark.parametrize("value", ['"aaaaaaaa\\000"', "a" * 32, ""])
def test_a_damaged_session_cookie_is_no_login(centre, value):
    cookie = f"{django_settings.SESSION_COOKIE_NAME}={value}; {django_settings.CSRF_COOKIE_NAME}={value}"

    assert ">Log in</a>" in centre.anyone.get("/", headers={"Cookie": cookie}).text


@pytest.mark.parametrize("secure", [False, True])
def test_cookies_are_hidden_from_scripts_and_secure_over_tls(centre, secure):
    add_user(centre, "noc")

    answer = Browser().log_in("noc", secure=secure, headers={"Referer": "https://localhost/login"})

    flags = [(bool(one["secure"]), one["httponly"], one["samesite"]) for one in answer.cookies.values()]
    assert flags == [(secure, True, "Lax")] * 2


def test_a_private_site_sends_people_to_log_in_and_back(centre, settings):
    settings.PRIVATE = True
    add_user(centre, "noc")
    browser = Browser()

    sent_to = browser.get("/pairs/a/b?range=1y").url
    assert "loss" not in browser.get(sent_to).text
    assert browser.log_in("noc", path=sent_to).url == "/pairs/a/b?range=1y"
    assert {browser.get(path).status_code for path in ("/pairs/a/b", "/wall", "/api/v1/wall")} == {200}

    centre.wait(8 * 86400)
    ended = browser.get("/api/v1/wall")
    assert (ended.status_code, ended.has_header("WWW-Authenticate")) == (401, False)
    for path in ("/nagios/loss", "/wall"):
        assert Browser().get(path)["WWW-Authenticate"].startswith("Basic")
