"""Two of each of the centre's services, sharing only the database and Redis."""

import dataclasses
import re
import threading
from contextlib import contextmanager

import psycopg
import pytest
import requests
from django.utils import timezone

from benchmarks.running import clean_environment
from meshglass import schedule
from meshglass.stack import postgres, redis_server
from meshglass.stack.datadir import DataDir
from meshglass.stack.supervisor import Supervisor
from meshglass.stack.up import PYTHON, centre_services
from probes.addresses import free_port
from probes.client import Centre
from tests.centre.people import PASSWORD
from tests.centre.receivers import KEY, Hook
from tests.support import eventually, run

pytestmark = pytest.mark.stack

TOKEN = "a token for this test alone".replace(" ", "-")
# With no agents, nothing is sent to these addresses: the test posts generated results.
MESH = """\
hosts: {a: {address: 127.0.0.1, agent: false}, b: {address: 127.0.0.2, agent: false}}
tests: {owamp: {kind: latency, mesh: all, every: 5s}}
grids: {loss: {test: owamp, metric: loss, warning: 1%, critical: 2%, window: 5s, confirm: 1}}
"""


@contextmanager
def two_of_each(data):
    """Nothing restarts a service that is killed."""
    supervisor = Supervisor(data.path / "logs", print)
    with data.claimed():
        try:
            variables = redis_server.start(data, supervisor, "127.0.0.1", "127.0.0.1") | {
                "MESHGLASS_DATABASE_URL": postgres.start(data, supervisor, print),
                "MESHGLASS_SECRET_KEY": data.secret("key"),
                "MESHGLASS_ADMIN_TOKEN": TOKEN,
                "MESHGLASS_WEB_WORKERS": "1",
                "DJANGO_SETTINGS_MODULE": "meshglass.settings",
            }
            run(*PYTHON, "django", "prepare", env=clean_environment() | variables, check=True)
            urls = []
            for number in (1, 2):
                urls.append(f"http://127.0.0.1:{free_port(['127.0.0.1'])}")
                for service in centre_services(urls[-1].removeprefix("http://"), variables):
                    supervisor.start(dataclasses.replace(service, name=f"{service.name}{number}"))
            for number, url in enumerate(urls, 1):
                supervisor.wait_for(f"web{number}", lambda url=url: answers(url))
            yield supervisor, variables, urls
        finally:
            supervisor.stop(list(supervisor.services)[2:], abruptly=True)
            supervisor.stop_all()


def answers(url):
    try:
        return requests.get(f"{url}/healthz", timeout=30).ok
    except requests.ConnectionError:
        return False


@contextmanager
def feeding(webs, lost):
    """A result a second for each path, through each web server in turn."""
    done = threading.Event()

    def feed():
        while not done.wait(1):
            webs.reverse()
            usual = {"test": "owamp", "time": timezone.now().isoformat(), "outcome": "measured", "sent": 100}
            paths = [{"source": "a", "dest": "b", "lost": lost[0]}, {"source": "b", "dest": "a", "lost": 0}]
            webs[0].call("POST", "results", [usual | path for path in paths])

    (thread := threading.Thread(target=feed)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def check_logins_and_tokens(admin, urls):
    admin.call("POST", "users", {"name": "ada", "role": "operator", "password": PASSWORD})
    browser = requests.Session()
    form = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(f"{urls[0]}/login").text)[1]
    browser.post(f"{urls[1]}/login", {"username": "ada", "password": PASSWORD, "csrfmiddlewaretoken": form})
    assert [browser.get(f"{url}/api/v1/me").json()["role"] for url in urls] == ["operator"] * 2

    bearer = {"Authorization": f"Bearer {admin.call('POST', 'tokens', {'name': 'x', 'role': 'admin'})['token']}"}
    assert [requests.get(f"{url}/api/v1/users", headers=bearer).status_code for url in urls] == [200, 200]
    admin.call("DELETE", "tokens/x")
    assert [requests.get(f"{url}/api/v1/users", headers=bearer).status_code for url in urls] == [401, 401]


def test_two_of_each_tell_of_an_incident_once_though_a_beat_and_a_worker_die(tmp_path):
    with two_of_each(DataDir(tmp_path)) as (supervisor, variables, urls), Hook() as hook:
        webs, lost = [Centre(url, TOKEN) for url in urls], [50]
        server = schedule.connect(variables["MESHGLASS_REDIS_URL"])
        beats = {supervisor.services[name].process.pid: name for name in ("beat1", "beat2")}
        webs[0].call("PUT", "mesh", MESH.encode())
        webs[1].call("POST", "channels", {"name": "noc", "kind": "webhook", "url": hook.url, "signing_key": KEY})

        def active():
            lease = server.get(schedule.LEASE_KEY)
            return lease and int(lease.split()[1])

        def outbox():
            with psycopg.connect(variables["MESHGLASS_DATABASE_URL"]) as database:
                return database.execute("SELECT kind, status FROM delivery_notice ORDER BY id").fetchall()

        with feeding(list(webs), lost):
            check_logins_and_tokens(webs[0], urls)
            eventually(outbox, [("opened", "sent")])
            eventually(lambda: webs[1].call("GET", "health")["parts"]["workers"].get("workers"), 2)
            standby = next(pid for pid in beats if pid != active())
            assert "is active" not in supervisor.log_of(beats[standby]).read_text()

            supervisor.stop([beats[active()], "worker1"], abruptly=True)
            lost[0] = 0
            eventually(active, standby, 20)
            eventually(outbox, [("opened", "sent"), ("resolved", "sent")])

        assert hook.events == [("opened", 1), ("resolved", 1)]
        for name in ("web1", "web2", "worker1", "worker2", "diagnoser1", "diagnoser2", *beats.values()):
            assert "Traceback" not in supervisor.log_of(name).read_text(), name
