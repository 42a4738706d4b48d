"""Agents over TLS, with a throw-away authority: socat in front of the web server, and Redis's own TLS port."""

import re
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import msgspec
import pytest
import redis
import requests
from kombu.exceptions import OperationalError

from benchmarks.running import MESHGLASS, clean_environment, running
from probes.addresses import free_port
from probes.agent.messages import Broker, Plan
from probes.agent.worker import make_app
from probes.client import Centre, CentreError
from tests.centre.test_routes import ROUTES
from tests.support import descendants, eventually, results, run

pytestmark = pytest.mark.stack

MESH = """\
hosts:
  a: 127.0.0.1
  b: 127.0.0.2
tests:
  ping: {kind: rtt, from: a, to: b, every: 5s, count: 2}
"""
# `up` leaves a's agent to the test, which sends it through the proxy.
UP = """\
import runpy, meshglass.stack.up as up
up.Stack._runs_here = lambda stack, host: host["name"] == "b"
runpy.run_module("meshglass", run_name="__main__")
"""
PASSWORD, WEBHOOK = "canary-password-71c3", "canary-webhook-9f02"


def certificate(folder, name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / f"{name}.key"]
    done = run("openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", folder / f"{name}.pem", *options)
    assert done.returncode == 0, done.stderr


@contextmanager
def process(*argv, **options):
    with subprocess.Popen([str(word) for word in argv], env=clean_environment(), **options) as started:
        try:
            yield started
        finally:
            started.terminate()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    for authority in ("ours", "other"):
        certificate(folder, authority, "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", folder / "ours.pem", "-CAkey", folder / "ours.key", "-addext", "basicConstraints=CA:FALSE"]
    certificate(folder, "server", *signed, "-addext", "subjectAltName=DNS:localhost")
    return folder


@pytest.fixture(scope="module")
def stack(folder):
    environment = {
        "MESHGLASS_REDIS_TLS_CERT": str(folder / "server.pem"),
        "MESHGLASS_REDIS_TLS_KEY": str(folder / "server.key"),
        "MESHGLASS_AGENT_REDIS_URL": f"rediss://localhost:{free_port(['127.0.0.1'])}/0",
        "MESHGLASS_CA_FILE": str(folder / "ours.pem"),
    }
    with running(folder / "data", MESH, [sys.executable, "-c", UP, "up"], environment) as stack:
        yield stack


@pytest.fixture(scope="module")
def proxy_port(stack, folder):
    port = free_port(["127.0.0.1"])
    listen = f"OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,verify=0,cert={folder}/server.pem,key={folder}/server.key"
    with process("socat", listen, f"TCP:{urlsplit(stack.url).netloc}", stderr=subprocess.DEVNULL):
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)), 0, 10)
        yield port


@pytest.fixture(scope="module")
def agent(stack, folder, proxy_port):
    (folder / "token").write_text(stack.centre.call("POST", "hosts/a/token")["token"])
    options = ["--token-file", folder / "token", "--data", folder / "a", "--ca-file", folder / "ours.pem"]
    with (
        (folder / "data/logs/remote.log").open("w") as log,
        process(MESHGLASS, "agent", "--server", f"https://localhost:{proxy_port}", *options, stderr=log) as agent,
    ):
        eventually(lambda: (folder / "a/plan.json").exists(), True)
        yield agent


def broker_of(folder):
    return msgspec.json.decode((folder / "a/plan.json").read_bytes(), type=Plan).broker


def test_an_agent_measures_and_takes_a_booked_run_over_tls(stack, folder, agent):
    booked = {}

    def book():
        with suppress(CentreError):  # until both agents have reached Redis
            booked.update(stack.centre.call("POST", "runs", {"test": "ping", "source": "a", "dest": "b"}))
        return bool(booked)

    eventually(book, True)
    eventually(lambda: stack.centre.call("GET", f"runs/{booked['id']}")["status"], "done")

    assert stack.centre.call("GET", f"runs/{booked['id']}")["result"]["outcome"] == "measured"
    eventually(lambda: "measured" in {one["outcome"] for one in results(stack, "test=ping&source=a")}, True)
    with pytest.raises(redis.ConnectionError):
        redis.Redis.from_url(f"redis://127.0.0.1:{urlsplit(broker_of(folder).url).port}").ping()


@pytest.mark.parametrize(
    ("name", "authority", "why"),
    [("localhost", "other.pem", "issuer"), ("localhost", None, "issuer"), ("127.0.0.1", "ours.pem", "mismatch")],
)
def test_a_wrong_authority_or_name_is_refused(stack, folder, proxy_port, agent, name, authority, why):
    centre = Centre(f"https://{name}:{proxy_port}", stack.token, authority and folder / authority)
    lax = broker_of(folder).url.replace("localhost", name).replace("=required", "=none")

    with pytest.raises(CentreError, match=why):
        centre.call("GET", "hosts")
    with pytest.raises(OperationalError, match=why):
        make_app(Broker(lax, ""), centre.ca_file).connection_for_read().ensure_connection(max_retries=0)


def test_no_secret_reaches_a_log_a_page_or_a_command_line(stack, folder, agent):
    call, admin = stack.centre.call, {"Authorization": f"Bearer {stack.token}"}
    call("POST", "users", {"name": "noc", "password": PASSWORD})
    reader = call("POST", "tokens", {"name": "wall", "scopes": ["read"]})["token"]
    hook = {"url": f"{stack.url}/{WEBHOOK}", "signing_key": WEBHOOK * 2, "bearer_token": WEBHOOK}
    call("POST", "channels", {"name": "hook", "kind": "webhook"} | hook)
    browser = requests.Session()
    browser.trust_env = False
    shown = [browser.post(f"{stack.url}/api/v1/channels/hook/test", headers=admin).text]
    shown += [browser.get(f"{stack.url}/wall?token={reader}").text]
    for name, password in ((PASSWORD, "typed in the wrong box"), ("noc", f"{PASSWORD}!"), ("noc", PASSWORD)):
        csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(f"{stack.url}/login").text)[1]
        browser.post(f"{stack.url}/login", {"username": name, "password": password, "csrfmiddlewaretoken": csrf})
    assert browser.get(f"{stack.url}/api/v1/me").json()["name"] == "noc"

    for method, path in ROUTES:
        if method == "GET":
            path = path.replace("channels/1", "channels/hook").replace("hosts/1", "hosts/a")
            shown.append(browser.get(stack.url + path, headers=admin).text)
    shown += [log.read_text() for log in (folder / "data/logs").iterdir()]
    shown += [*descendants(stack.process.pid).values(), *descendants(agent.pid).values()]

    secrets = {PASSWORD, WEBHOOK, reader, stack.token, (folder / "token").read_text(), stack.data.secret("key")}
    secrets |= {urlsplit(url).password for url in (stack.database_url, broker_of(folder).url)}
    secrets |= {stack.data.secret("redis")}
    assert [(secret, text[:200]) for secret in secrets for text in shown if secret in text] == []
