import json
import sys
from ipaddress import ip_network

import pytest

from benchmarks.running import clean_environment
from dashboard.accounts.addresses import client_address
from tests.centre.people import PASSWORD, Browser, as_admin, audited, person, quick_hashes  # noqa: F401
from tests.support import run

PROXY, SECRET = "198.51.100.1", "s" * 32


@pytest.fixture
def sign_on(settings):
    settings.PROXY_USER_HEADER, settings.PROXY_GROUPS_HEADER = "X-User", "X-Groups"
    settings.PROXY_ADDRESSES = [ip_network("198.51.100.0/30")]
    settings.PROXY_GROUPS = {"viewer": {"*"}, "operator": {"noc", "réseau"}, "administrator": {"net-admins"}}
    return settings


def through(name="night-shift@example.net", groups="noc", address=PROXY, **headers):
    return Browser(address, **{"X-User": name, "X-Groups": groups.encode().decode("latin-1")}, **headers)


def test_it_is_off_by_default(centre):
    assert through(address="127.0.0.1", **{"Remote-User": "noc"}).role is None


@pytest.mark.parametrize(
    ("groups", "role"),
    [("", "viewer"), ("noc-friends", "viewer"), ("réseau", "operator"), ("x,noc, net-admins", "administrator")],
)
def test_the_highest_group_gives_the_role(centre, sign_on, groups, role):
    assert through(groups=groups).role == role


def test_viewers_can_be_limited_to_groups(centre, sign_on):
    sign_on.PRIVATE, sign_on.PROXY_GROUPS["viewer"] = True, {"staff"}

    assert through(groups="staff").get("/").status_code == 200
    assert "is in no group that has a role" in through(groups="students").get("/").text


def test_headers_count_only_with_every_proof_that_is_set(centre, sign_on):
    def roles():
        secrets = [{"X-Meshglass-Proxy-Secret": secret} for secret in (SECRET, "wrong é")]
        addresses = (f"::ffff:{PROXY}", "192.0.2.9")
        return [through(address=a, **s, **{"X-Forwarded-For": PROXY}).role for a in addresses for s in secrets]

    assert roles() == ["operator", "operator", None, None]
    sign_on.PROXY_SECRET = SECRET
    assert roles() == ["operator", None, None, None]
    sign_on.PROXY_ADDRESSES = []
    assert roles() == ["operator", None, "operator", None]


@pytest.mark.parametrize("name", ["boss,night-shift", "x" * 151, "a\x7fb"])
def test_a_doubled_or_unusable_name_is_refused(centre, sign_on, name):
    assert "must hold one user name" in through(name).get("/api/v1/me").json()["error"]


def test_writes_need_the_csrf_token_and_the_proxys_own_basic_login_is_ignored(centre, sign_on):
    browser = through(groups="net-admins", Authorization="Basic bm9jOnB3", **{"X-Forwarded-For": "192.0.2.7"})

    assert browser.write("POST", "tokens", name="x", scopes=["read"]).status_code == 403
    assert browser.open_page().write("POST", "tokens", name="x", scopes=["read"]).status_code == 200
    assert audited(centre, "actor", "via", "address", action="token") == [
        ("night-shift@example.net", "proxy", "192.0.2.7")
    ]


def test_arrivals_and_new_roles_are_recorded_but_not_each_request(centre, sign_on):
    assert [through(groups=groups).role for groups in ("noc", "noc", "")] == ["operator", "operator", "viewer"]

    assert audited(centre, "detail", action="login") == [("as operator",), ("as viewer",)]


def test_an_administrator_can_disable_such_a_user_but_set_no_role_or_password(centre, sign_on):
    browser, route = through("campus/noc|1"), "users/campus%2Fnoc%7C1"
    assert browser.role == "operator"

    for change in ({"role": "viewer"}, {"password": PASSWORD}):
        assert "single sign-on" in as_admin(centre, "PATCH", route, **change).json()["error"]
    as_admin(centre, "PATCH", route, enabled=False)

    assert browser.role is None


def test_a_namesake_gets_nothing_of_a_local_users_role(centre, sign_on):
    local = person(centre, "administrator", "noc")

    assert (through("noc", "").role, local.role) == ("viewer", "administrator")


@pytest.mark.parametrize(
    ("listed", "behind", "peer", "forwarded", "client"),
    [
        (False, False, PROXY, "192.0.2.7", PROXY),
        (False, True, PROXY, "192.0.2.66, 192.0.2.7", "192.0.2.7"),
        (True, True, "192.0.2.9", "192.0.2.7", "192.0.2.9"),
        (True, False, PROXY, "192.0.2.66, 192.0.2.7, 198.51.100.2", "192.0.2.7"),
        (True, True, PROXY, "unknown", PROXY),
    ],
)
def test_a_forwarded_address_is_believed_only_from_a_proxy(rf, settings, listed, behind, peer, forwarded, client):
    settings.PROXY_ADDRESSES, settings.BEHIND_PROXY = [ip_network("198.51.100.0/30")] * listed, behind

    assert client_address(rf.get("/", REMOTE_ADDR=peer, HTTP_X_FORWARDED_FOR=forwarded)) == client


def read_settings(**variables):
    given = {"DATABASE_URL": "postgresql:///unused", "SECRET_KEY": "one", **variables}
    code = "import json, meshglass.settings as s; print(json.dumps(vars(s), default=repr))"
    return run(sys.executable, "-c", code, env=clean_environment() | {f"MESHGLASS_{k}": v for k, v in given.items()})


@pytest.mark.parametrize(
    ("variables", "why"),
    [
        ({}, "anyone could send that header"),
        ({"PROXY_ADDRESSES": "127.0.0.1, 0.0.0.0/0"}, "anyone could send that header"),
        ({"PROXY_ADDRESSES": "proxy"}, "MESHGLASS_PROXY_ADDRESSES: 'proxy'"),
        ({"PROXY_SECRET": "short"}, "24 characters"),
    ],
)
def test_a_site_that_would_believe_anyone_does_not_start(variables, why):
    assert why in read_settings(PROXY_USER_HEADER="X-User", **variables).stderr.splitlines()[-1]


def test_two_centres_name_their_cookies_apart():
    both = [json.loads(read_settings(SECRET_KEY=key).stdout) for key in ("one", "two")]

    assert len({one[f"{use}_COOKIE_NAME"] for one in both for use in ("SESSION", "CSRF", "WALL")}) == 6
