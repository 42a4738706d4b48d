import base64

import pytest
import redis
from django.conf import settings as django_settings
from django.core.management import call_command

from probes.centre import broker
from probes.models import Host
from tests.centre.conftest import result

WRITES = [
    ("POST", "/api/v1/results"),
    ("PUT", "/api/v1/mesh"),
    ("GET", "/api/v1/mesh"),
    ("POST", "/api/v1/hosts/a/token"),
    ("POST", "/api/v1/tokens"),
    ("POST", "/api/v1/runs"),
    ("POST", "/api/v1/findings/1/tests"),
    ("PUT", "/api/v1/names"),
    ("POST", "/api/v1/agent/check-in"),
]
READS = ["/", "/wall", "/grids/loss", "/pairs/a/b", "/calendar", "/hosts/a", "/api/v1/calendar", "/api/v1/hosts/a"]
READS += [
    f"/api/v1/{path}" for path in ("grids", "grids/loss", "wall", "results", "pairs/a/b", "hosts", "openapi.json")
]
READS += ["/findings", "/topology", "/api/v1/findings", "/api/v1/topology", "/api/v1/names"]


def read_token(centre):
    return centre.admin.post("/api/v1/tokens", {"name": "nagios", "role": "read"}, "application/json").json()["token"]


@pytest.mark.parametrize(("method", "path"), WRITES)
def test_writing_needs_a_token_that_may_write(centre, method, path):
    callers = (centre.anyone, centre.holder_of("guess"), centre.holder_of(read_token(centre)))

    assert [caller.generic(method, path, "[]").status_code for caller in callers] == [401, 401, 403]


def test_an_agent_may_report_only_its_own_series_and_administer_nothing(centre):
    a = centre.agent("a")

    receipt = centre.post(result("b", "a"), result("b", "c"), client=a)

    assert (receipt["stored"], receipt["rejected"][0]["index"]) == (1, 1)
    assert a.post("/api/v1/hosts/b/token").status_code == 403


def test_reading_is_open_unless_private(centre, settings):
    assert {centre.get(path).status_code for path in READS} == {200}

    settings.PRIVATE = True
    token = read_token(centre)
    basic = {"Authorization": "Basic " + base64.b64encode(f"noc:{token}".encode()).decode()}

    assert {centre.get(path).status_code for path in [*READS, "/nagios/loss"]} == {401}
    assert {centre.holder_of(token).get(path).status_code for path in READS} == {200}
    assert centre.anyone.get("/wall", headers=basic).status_code == 200
    assert centre.nagios("loss")[1].startswith("MESHGLASS UNKNOWN - this needs a token")
    assert centre.get("/healthz").status_code == 200


def test_private_mode_leaks_no_name_to_other_methods(centre, settings):
    settings.PRIVATE = True

    for path in ("/grids/los", "/nagios/los", "/api/v1/grids/los", "/api/v1/openapi.json"):
        assert b"loss" not in centre.anyone.post(path).content


def test_a_hosts_redis_user_reaches_only_its_own_keys(centre):
    mine, theirs = (plan["broker"] for plan in centre.join(centre.agent("a"), centre.agent("b")))
    server = redis.Redis.from_url(mine["url"])

    assert server.llen(mine["key_prefix"] + "commands") == 0
    for key in (theirs["key_prefix"] + "commands", "centre"):
        with pytest.raises(redis.exceptions.NoPermissionError):
            server.lpush(key, "order")


def test_a_new_token_ends_the_old_one_and_renews_the_redis_login(centre):
    old = centre.agent("a")
    (plan,) = centre.join(old)

    renewed = centre.check_in(centre.agent("a"), plan_version=plan["version"])

    assert old.post("/api/v1/results", [], "application/json").status_code == 401
    assert redis.Redis.from_url(renewed["broker"]["url"]).ping()
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(plan["broker"]["url"]).ping()


def test_redis_users_are_rebuilt_from_the_database(centre):
    (plan,) = centre.join(centre.agent("a"))
    broker.revoke(Host.objects.get(name="a"))

    broker.sync_users(["a"])
    assert redis.Redis.from_url(plan["broker"]["url"]).ping()
    broker.sync_users([])
    assert redis.Redis.from_url(django_settings.REDIS_URL).acl_users() == ["default"]


def test_the_migrations_match_the_models(db, capsys):
    call_command("makemigrations", "--check", "--dry-run")

    assert "No changes detected" in capsys.readouterr().out
