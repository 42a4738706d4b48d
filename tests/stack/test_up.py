"""`meshglass up` as a newcomer meets it: real servers, real agents, real measurements on loopback."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from benchmarks.running import MESHGLASS, clean_environment, running
from probes.addresses import free_port
from probes.agent.spool import Spool
from tests.support import ROOT, descendants, eventually, meshglass, results, run, states

pytestmark = pytest.mark.stack

TWO_HOSTS = """\
hosts: {a: 127.0.0.1, b: 127.0.0.2}
tests:
  owamp: {kind: latency, mesh: all, every: 5s}
  bulk: {kind: throughput, mesh: all, every: 12s, duration: 1s, bandwidth: 20Mbps}
"""
BOTH_OK = {("a", "b"): "ok", ("b", "a"): "ok"}


def alive(pids):
    def running_now(pid):
        with suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        return False

    return [pid for pid in pids if running_now(pid)]


def kill_service(stack, word):
    os.kill(next(pid for pid, command in descendants(stack.process.pid).items() if word in command), signal.SIGKILL)


def ok_counts(stack):
    return {grid["name"]: grid["counts"]["ok"] for grid in stack.centre.call("GET", "grids")["grids"]}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory.mktemp("up") / "data", TWO_HOSTS) as stack:
        yield stack


def test_from_a_wheel_beside_another_it_measures_four_hosts_and_stops_cleanly(stack, tmp_path):
    assert run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT).returncode == 0
    install = ["-m", "pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site"]
    assert run(sys.executable, *install, *tmp_path.glob("*.whl")).returncode == 0
    from_wheel = {"PYTHONPATH": str(tmp_path / "site")}

    with running(tmp_path / "data", command=[tmp_path / "site/bin/meshglass", "up"], environment=from_wheel) as own:
        eventually(lambda: ok_counts(own), dict.fromkeys(["loss", "delay", "speed", "rtt", "route"], 12))
        for path in ("/wall", "/static/vendor/chart.js/chart.umd.min.js"):
            assert own.centre._session.get(own.url + path).status_code == 200
        assert (tmp_path / "site/meshglass/static/vendor/chart.js/LICENSE.md").exists()
        assert own.data.admin_token_file.stat().st_mode & 0o077 == 0
        assert states(stack, "owamp-loss") == BOTH_OK
        started = descendants(own.process.pid)

    assert (own.process.returncode, alive(started)) == (0, [])
    assert len(started) > 12


def test_a_stream_gives_one_whole_result_an_interval(stack):
    eventually(lambda: len(results(stack, "test=owamp&source=a")) >= 4, True)

    latest = results(stack, "test=owamp&source=a")[-3:]

    assert {int(one["time"][17:19]) % 5 for one in latest} == {int(latest[0]["time"][17:19]) % 5}
    for one in latest:
        assert (one["lost"], one["hops"], one["clock_trusted"]) == (0, 0, True)
        assert 20 < one["sent"] == sum(count for _, count in one["histogram"])


def test_a_second_up_in_one_folder_is_refused(stack):
    done = meshglass("up", "--data", stack.data.path)

    assert (done.returncode, "already running" in done.stderr) == (1, True)


def test_manage_py_finds_the_running_centre(stack):
    environment = clean_environment() | {"MESHGLASS_DATA": str(stack.data.path)}

    assert "[X] 0002_result_tables" in run(sys.executable, ROOT / "manage.py", "showmigrations", env=environment).stdout


@pytest.mark.parametrize("service", ["redis-server", "bin/postgres", "gunicorn", "stream_process"])
def test_measuring_goes_on_after_a_part_is_killed(stack, service):
    before = len(results(stack, "test=bulk"))

    kill_service(stack, service)

    def recovered():
        with suppress(Exception):
            return len(results(stack, "test=bulk")) > before + 1 and states(stack, "owamp-loss") == BOTH_OK

    eventually(recovered, True, 120)
    assert {one.get("lost", 0) for one in results(stack, "test=owamp")} == {0}


def test_apply_starts_and_stops_local_agents(stack, tmp_path):
    def agents():
        return sum("\0agent\0" in command for command in descendants(stack.process.pid).values())

    (tmp_path / "three.yaml").write_text(TWO_HOSTS.replace("}", ", c: 127.0.0.3}", 1).replace("12s", "30s"))
    done = meshglass("apply", tmp_path / "three.yaml", "--data", stack.data.path)
    assert (done.stdout.splitlines()[0], done.stdout.splitlines()[-1]) == ("+ host c", "Applied")
    eventually(lambda: list(states(stack, "owamp-loss").values()), ["ok"] * 6)

    meshglass("apply", stack.data.path.with_suffix(".yaml"), "--data", stack.data.path)
    eventually(agents, 2)
    assert results(stack, "source=c")


def test_an_agent_joins_with_one_token_and_spools_through_an_outage(tmp_path):
    """The centre stops and starts again; the agent, which it did not start, measures all the while."""
    mesh = "hosts: {a: 127.0.0.1, b: 127.0.0.2}\ntests: {ping: {kind: rtt, from: a, to: b, every: 5s, count: 2}}"
    no_agents = [sys.executable, "-c", "import meshglass.stack.up as u, meshglass.cli as c;"
                 "u.Stack._runs_here = lambda *_: False; c.main()", "up"]  # fmt: skip
    listen = f"127.0.0.1:{free_port(['127.0.0.1'])}"
    agent = None
    try:
        with running(tmp_path / "data", mesh, no_agents, listen=listen) as first:
            (tmp_path / "token").write_text(meshglass("token", "a", "--data", first.data.path).stdout)
            join = ["agent", "--server", first.url, "--token-file", tmp_path / "token", "--data", tmp_path / "agent"]
            agent = subprocess.Popen([MESHGLASS, *join])
            eventually(lambda: states(first, "ping-loss"), {("a", "b"): "ok"})
        spool = Spool(tmp_path / "agent/spool.sqlite3")

        def spooled():
            return len(spool.newest())

        eventually(lambda: spooled() >= 2, True)
        with running(tmp_path / "data", None, no_agents, listen=listen) as second:
            eventually(spooled, 0)
            seconds = [int(one["time"][14:16]) * 60 + float(one["time"][17:-1]) for one in results(second, "test=ping")]
    finally:
        if agent:
            agent.terminate()
            agent.wait(30)

    assert len(seconds) >= 3
    assert {round((later - earlier) % 3600 / 5) for earlier, later in pairwise(seconds)} == {1}


def test_a_bad_mesh_file_starts_nothing(tmp_path):
    (tmp_path / "bad.yaml").write_text("host: {}")

    done = meshglass("up", "bad.yaml", "--data", "data", cwd=tmp_path)

    assert (done.returncode, done.stderr) == (1, "error: bad.yaml:1: host: unknown key 'host'. Did you mean 'hosts'?\n")
    assert not (tmp_path / "data").exists()


def test_probe_measures_against_the_responder():
    port = free_port(["127.0.0.1"])
    argv = [MESHGLASS, "responder", "--listen", "127.0.0.1", "--owamp-port", str(port)]
    argv += ["--twamp-port", str(free_port(["127.0.0.1"]))]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as responder:
        responder.stdout.readline()
        done = meshglass("probe", "owamp", f"127.0.0.1:{port}", "--count", "20", "--interval", "10ms", "--json")
        responder.terminate()

    assert [(one["sent"], one["lost"]) for one in json.loads(done.stdout)] == [(20, 0), (20, 0)]
    assert responder.returncode == 0
    refused = meshglass("probe", "owamp", f"127.0.0.1:{port}")
    assert (refused.returncode, refused.stdout.count("Connection refused")) == (1, 2)


def test_the_compose_file_is_valid_and_has_no_default_secret(tmp_path):
    (tmp_path / "env").touch()
    secrets = dict.fromkeys(
        ["POSTGRES_PASSWORD", "REDIS_PASSWORD", "MESHGLASS_SECRET_KEY", "MESHGLASS_ADMIN_TOKEN"], "x"
    )
    argv = [
        "docker-compose",
        "--env-file",
        tmp_path / "env",
        "--file",
        ROOT / "docker-compose.yml",
        "--profile",
        "agent",
        "config",
    ]

    services = yaml.safe_load(run(*argv, env=clean_environment() | secrets).stdout)["services"]

    assert services.keys() == {"timescaledb", "redis", "migrate", "web", "worker", "beat", "diagnoser", "agent"}
    assert not [name for name in ("web", "worker", "beat", "diagnoser") if "volumes" in services[name]]
    kept = {f"MESHGLASS_KEEP_{what}" for what in ("RAW", "HOURLY", "TRACES", "OUTPUT", "AUDIT")}
    assert kept <= services["worker"]["environment"].keys()
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]
    for name in secrets:
        done = run(*argv, env=clean_environment() | secrets | {name: ""})
        assert (done.returncode != 0, name in done.stderr) == (True, True)
