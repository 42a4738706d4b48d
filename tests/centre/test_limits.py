"""What one host's token can cost the centre, how soon it stops, and the settings for production."""

import csv
import io
import sys

import msgspec
import pytest
import redis
from django.db import connection, transaction
from django.utils import timezone

from alerts.apply import apply_reading, in_force
from benchmarks.running import clean_environment
from dashboard.accounts import allowance
from dashboard.spreadsheet import as_csv
from probes.agent.link import Link
from probes.agent.spool import Spool
from probes.centre import broker
from probes.centre.registry import Source
from probes.client import CentreError
from probes.mesh.reader import parse_mesh
from probes.models import Host
from probes.results import Result
from tests.centre.archiver import stored
from tests.centre.conftest import result
from tests.support import ROOT, run

SENDING = [
    ("POST", "/api/v1/results"),
    ("PUT", "/ingest/pscheduler"),
    ("POST", "/esmond/perfsonar/archive/"),
    ("PUT", "/esmond/perfsonar/archive/0/"),
]


@pytest.fixture
def clock(monkeypatch):
    """Allowances of two empty requests, on a clock that the test moves."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(allowance, "time", clock := Clock())
    monkeypatch.setattr(allowance, "_full_at", {})
    monkeypatch.setattr(allowance, "BURST_BYTES", 2.5 * allowance.REQUEST_BYTES)
    return clock


@pytest.mark.parametrize("route", SENDING)
def test_a_host_that_sends_too_fast_waits_and_costs_nobody_else(centre, clock, route):
    a, b = centre.agent("a"), centre.agent("b")

    answers = [a.generic(*route, "[]") for _ in range(3)]

    assert [answer.status_code == 429 for answer in answers] == [False, False, True]
    assert centre.check_in(a)["host"] == "a"
    assert 429 not in {client.generic(*route, "[]").status_code for client in (b, *[centre.admin] * 3)}
    clock.now += int(answers[-1]["Retry-After"])
    assert a.generic(*route, "[]").status_code != 429


def test_an_agent_keeps_what_is_throttled_and_sends_it_later(centre, clock, tmp_path):
    agent = centre.agent("a")

    class Line:
        def call(self, method, path, body, timeout_s):
            answer = agent.generic(method, f"/api/v1/{path}", body)
            if answer.status_code != 200:
                raise CentreError(answer.json()["error"], answer.status_code)
            return answer.json()

    spool = Spool(tmp_path / "spool")
    spool.add([msgspec.convert(result(), Result)])
    link = Link(Line(), spool, tmp_path / "plan", print)
    for _ in range(2):
        centre.post(client=agent)

    with pytest.raises(CentreError, match="too fast"):
        link.upload(10)
    clock.now += 1
    link.upload(10)

    assert (len(stored(centre)), spool.newest()) == (1, {})


@pytest.mark.parametrize("route", [*SENDING, ("POST", "/api/v1/agent/check-in")])
def test_a_body_of_too_many_values_is_refused_unread(centre, route):
    answer = centre.agent("a").generic(*route, "[" + "0," * allowance.MOST_VALUES + "0]")

    assert (answer.status_code, "2,000,000 values" in answer.text) == (413, True)


def test_a_query_that_takes_too_long_is_not_called_an_outage(centre, monkeypatch):
    def slow():
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET LOCAL statement_timeout = 1")
            cursor.execute("SELECT pg_sleep(5)")

    monkeypatch.setattr("dashboard.api.results.current_catalog", slow)
    answer = centre.get("/api/v1/results")

    assert (answer.status_code, "took too long" in answer.json()["error"]) == (503, True)


def test_every_way_of_applying_a_mesh_gets_the_longer_limit(centre):
    text = in_force().text

    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL statement_timeout = '30s'")
        apply_reading(parse_mesh(text), text, timezone.now(), Source("admin", "browser", ""), dry_run=True)
        cursor.execute("SHOW statement_timeout")

        assert cursor.fetchall() == [("10min",)]


@pytest.mark.parametrize("revoke_fails", [False, True])
def test_a_new_token_closes_the_old_ones_open_redis_connections(centre, monkeypatch, revoke_fails):
    (plan,) = centre.join(centre.agent("a"))
    line = redis.ConnectionPool.from_url(plan["broker"]["url"]).get_connection()
    line.send_command("BRPOP", plan["broker"]["key_prefix"] + "idle", 5)

    if revoke_fails:
        monkeypatch.setattr(broker, "revoke", lambda host: None)
    centre.agent("a")
    if revoke_fails:
        broker.sync_users(["a"])

    with pytest.raises(redis.ConnectionError):
        line.read_response()


def test_the_sweep_leaves_a_valid_redis_connection_open(centre):
    (plan,) = centre.join(centre.agent("a"))
    line = redis.ConnectionPool.from_url(plan["broker"]["url"]).get_connection()

    broker.sync_users(["a"])
    broker.grant(Host.objects.get(name="a"), "localhost")

    line.send_command("PING")
    assert line.read_response() == b"PONG"


def test_a_host_cannot_reach_anothers_orders_by_any_way_round(centre):
    mine, theirs = (plan["broker"] for plan in centre.join(centre.agent("a"), centre.agent("b")))
    server, queue = redis.Redis.from_url(mine["url"]), theirs["key_prefix"] + "commands"
    script = server.script_load("return redis.call('lpush', ARGV[1], 'order')")
    commands = [("BRPOP", queue, 1), ("DEL", queue), ("EVALSHA", script, 0, queue), ("KEYS", "*"), ("SCAN", 0)]
    commands += [("MONITOR",), ("PSUBSCRIBE", "*"), ("ACL", "LIST"), ("CLIENT", "LIST"), ("CONFIG", "GET", "*")]

    for command in commands:
        with pytest.raises(redis.ResponseError, match=r"no permissions|can't access"):
            server.execute_command(*command)


def test_a_hosts_plan_holds_only_its_own_tasks_and_it_cannot_answer_anothers_run(centre):
    a, b, c = map(centre.agent, "abc")
    plan = centre.join(a, b, c)[-1]
    booked = centre.admin.post("/api/v1/runs", {"test": "bulk", "source": "a", "dest": "b"}, "application/json").json()
    forged = result(test="bulk", run=booked["id"], throughput_bps=1e9)

    receipt = centre.post(forged, forged | {"test": None}, forged | {"test": None, "source": "c"}, client=c)

    assert {"c" in (task["source"], task["dest"]) for task in plan["tasks"]} == {True}
    assert (receipt["stored"], len(receipt["rejected"])) == (0, 3)
    assert centre.get(f"/api/v1/runs/{booked['id']}").json()["result"] is None


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "x;=1+1", "x\t=1", "x\n=1"])
def test_no_cell_is_a_formula_whichever_separator_a_spreadsheet_expects(text):
    written = as_csv([["a", text, -1.5]])

    cells = [
        cell for mark in ",;\t" for row in csv.reader(io.StringIO(written, newline=""), delimiter=mark) for cell in row
    ]

    assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == ["-1.5"]


@pytest.mark.parametrize("path", ["results?format=csv", "pairs/a/b/export?what=results", "audit?format=csv"])
def test_what_a_sender_wrote_stays_text_in_each_csv(centre, path):
    centre.post(result(error="=1+1", ago_s=5))
    centre.admin.post("/api/v1/pairs/a/b/notes", {"text": "=1+1"}, "application/json")

    rows = csv.reader(io.StringIO(centre.admin.get(f"/api/v1/{path}").text))

    assert {cell for row in rows for cell in row if "1+1" in cell} == {"'=1+1"}


def test_djangos_deployment_check_is_clean_with_the_production_settings():
    production = {
        "MESHGLASS_DATABASE_URL": "postgresql:///unused",
        "MESHGLASS_SECRET_KEY": "0123456789abcdef" * 4,
        "MESHGLASS_ALLOWED_HOSTS": "meshglass.example.net",
        "MESHGLASS_BEHIND_PROXY": "true",
        "MESHGLASS_HTTPS_ONLY": "true",
    }

    done = run(sys.executable, ROOT / "manage.py", "check", "--deploy", env=clean_environment() | production)

    assert done.stdout + done.stderr == "System check identified no issues (2 silenced).\n"


def test_a_pairs_csv_holds_each_result_once_however_many_pages_it_takes(centre, monkeypatch):
    monkeypatch.setattr("dashboard.pair.export._PAGE", 2)
    centre.post(*(result(*ends, ago_s=lost + 0.000001, lost=lost) for ends in ("ab", "ba") for lost in range(1, 6)))

    rows = csv.DictReader(io.StringIO(centre.get("/api/v1/pairs/a/b/export", what="results").text))

    assert [row["source"] + row["lost"] for row in rows] == [source + lost for source in "ab" for lost in "54321"]
