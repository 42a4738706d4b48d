"""`meshglass up`: the whole centre and its local agents, on one machine."""

import hashlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from meshglass.stack import postgres, redis_server
from meshglass.stack.datadir import DataDir, write_private
from meshglass.stack.supervisor import Service, Supervisor
from probes.addresses import free_port, is_loopback, join_port, resolve
from probes.client import Centre, CentreError
from probes.errors import MeshglassError
from probes.mesh.foreign.translate import File, Files
from probes.policy import Policy
from probes.text import read_token

PYTHON = (sys.executable, "-P", "-m")
SERVERS, CENTRE, AGENTS = range(3)

_DEFAULT_MESH = Path(__file__).with_name("loopback.yaml")
_DEFAULT_PORT = 8000
_AGENT_WAIT_S = 30


@dataclass(frozen=True)
class GivenMesh:
    files: Files
    follow: bool = False


def centre_services(bind: str, environment: dict[str, str]) -> list[Service]:
    """None keeps state of its own, so any number of each can share a database and a Redis."""
    celery = [*PYTHON, "celery", "--quiet"]
    quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat"]
    commands = {
        "web": [*PYTHON, "gunicorn", "--config=python:meshglass.gunicorn_config", f"--bind={bind}"],
        "worker": [*celery, "--app=meshglass.celery", "worker", "--pool=threads", "--concurrency=8", *quiet],
        "beat": [*celery, "--app=meshglass.beat", "beat"],
        "diagnoser": [*PYTHON, "django", "diagnose_continuously"],
    }
    variables = environment | {"CELERY_SKIP_CHECKS": "1"}
    return [Service(name, argv, variables, stage=CENTRE) for name, argv in commands.items()]


class Stack:
    def __init__(self, data: DataDir, listen: tuple[str, int | None], say: Callable[[str], None]) -> None:
        self.data, self.say = data, say
        self.supervisor = Supervisor(data.path / "logs", say)
        self._listen = listen
        self.environment: dict[str, str] = {}
        self.url = ""
        self._default_mesh = _DEFAULT_MESH

    def run(self, mesh: GivenMesh | None) -> None:
        """Until SIGINT or SIGTERM. With no mesh, the stored one goes on, or else the default starts."""
        stop_signals = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
            stop_signals.append(signal.SIGHUP)
        for number in stop_signals:
            signal.signal(number, signal.default_int_handler)
        with self.data.claimed():
            try:
                with suppress(KeyboardInterrupt):
                    self._start(mesh)
                    while True:
                        time.sleep(1)
                        self._tend()
            finally:
                for number in stop_signals:
                    signal.signal(number, signal.SIG_IGN)
                self.supervisor.stop_all()
                self.data.url_file.unlink(missing_ok=True)
        self.say("Meshglass has stopped")

    def _start(self, mesh: GivenMesh | None) -> None:
        address, port = self._choose_address()
        reach_at = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        self.url = f"http://{join_port(reach_at, port)}"
        self._start_servers(address, reach_at)
        self._start_centre(join_port(address, port))
        self._apply(mesh)
        self._before_agents()
        self._await_agents()
        write_private(self.data.url_file, self.url + "\n")
        self.say(f"Admin token: {self.data.admin_token_file}. Logs: {self.data.path / 'logs'}. Ctrl-C stops.")
        self.say(f"Meshglass is ready at {self.url}")

    def _choose_address(self) -> tuple[str, int]:
        host, port = self._listen
        address = "127.0.0.1" if host == "localhost" else resolve(host)
        try:
            if port is None:
                return address, self.data.port("web", [address], _DEFAULT_PORT)
            return address, free_port([address], [port])
        except OSError as error:
            raise MeshglassError(f"cannot listen on {join_port(host, port or 0)}: {error.strerror}") from error

    def _start_servers(self, address: str, reach_at: str) -> None:
        given = {name: value for name, value in os.environ.items() if name.startswith("MESHGLASS_")}
        if "MESHGLASS_REDIS_URL" not in given:
            self.environment |= redis_server.start(self.data, self.supervisor, address, reach_at)
        if "MESHGLASS_DATABASE_URL" not in given:
            self.say("Starting the database")
            self.environment["MESHGLASS_DATABASE_URL"] = postgres.start(self.data, self.supervisor, self.say)
        self.environment["MESHGLASS_SECRET_KEY"] = self.data.secret("key")
        self.environment["MESHGLASS_ALLOWED_HOSTS"] = address if is_loopback(address) else "*"
        everywhere = address != reach_at  # then only its name will do for links
        public = f"http://{socket.gethostname()}:{self.url.rpartition(':')[2]}" if everywhere else self.url
        self.environment["MESHGLASS_PUBLIC_URL"] = public
        self.environment["MESHGLASS_DISK_PATH"] = str(self.data.path)
        self.environment |= given
        if policy := given.get("MESHGLASS_POLICY"):
            Policy.load(policy)  # a mistake in it would only show in the agents' logs
            self.environment["MESHGLASS_POLICY"] = os.environ["MESHGLASS_POLICY"] = str(Path(policy).absolute())
        self.data.save_environment(self.environment)

    def _start_centre(self, bind: str) -> None:
        environment = self.environment | {"DJANGO_SETTINGS_MODULE": "meshglass.settings"}
        if not self.data.admin_token_file.exists():
            write_private(self.data.admin_token_file, f"mg_{os.urandom(32).hex()}\n")
        token = read_token(self.data.admin_token_file)
        prepared = subprocess.run(
            [*PYTHON, "django", "prepare"],
            env=os.environ | environment | {"MESHGLASS_ADMIN_TOKEN": token},
            capture_output=True,
            text=True,
            check=False,
        )
        if prepared.returncode:
            log = self.supervisor.log_of("migrate")
            log.write_text(prepared.stdout + prepared.stderr)
            why = [line for line in prepared.stderr.splitlines() if line[:1].strip()] or ["no reason given"]
            raise MeshglassError(f"could not prepare the database: {why[-1]} (see {log})")
        self._before_centre(environment)

        self.say("Starting the web server, worker, beat and diagnoser")
        for service in centre_services(bind, environment):
            self.supervisor.start(service)
        self.centre = Centre(self.url, token)
        self.supervisor.wait_for("web", lambda: self._hosts() is not None)

    def _apply(self, mesh: GivenMesh | None) -> None:
        if mesh is None and self.centre.call("GET", "mesh")["text"] is not None:
            return
        mesh = mesh or GivenMesh(Files([File(self._default_mesh.name, self._default_mesh.read_text())]))
        try:
            answer = self.centre.call("PUT", f"mesh/files?follow={mesh.follow}", mesh.files, 600)
        except CentreError as error:
            # A restart with the same old file must neither fail nor undo what was edited in the browser.
            if error.status != 409:
                raise
            answer = {"warnings": [f"the file was not applied, and the stored mesh goes on: {error}"]}
        for warning in answer["warnings"]:
            self.say(f"warning: {warning}")

    def _hosts(self) -> list[dict[str, Any]] | None:
        try:
            return list(self.centre.call("GET", "hosts", timeout_s=5)["hosts"])
        except CentreError:
            return None

    def _before_centre(self, environment: dict[str, str]) -> None:
        """The database is ready, and nothing else uses it yet."""

    def _before_agents(self) -> None:
        pass

    def _await_agents(self) -> None:
        if names := self._follow_hosts():
            self.say(f"Starting agents: {', '.join(names)}")
        deadline = time.monotonic() + _AGENT_WAIT_S
        while not all(host["online"] for host in self._hosts() or () if host["name"] in names):
            if time.monotonic() > deadline:
                self.say("warning: some agents have not checked in yet; see their logs")
                return
            time.sleep(0.2)

    def _tend(self) -> None:
        self.supervisor.tend()
        with suppress(CentreError):
            self._follow_hosts()

    def _runs_here(self, host: dict[str, Any]) -> bool:
        return bool(host["local"])

    def _follow_hosts(self) -> list[str]:
        """Keep one agent for each local host of the mesh in force, which `apply` may change."""
        if (hosts := self._hosts()) is None:
            return []
        wanted = {f"agent-{host['name']}": host["name"] for host in hosts if self._runs_here(host)}
        running = [name for name, service in self.supervisor.services.items() if service.stage == AGENTS]
        self._stop_agents([name for name in running if name not in wanted])
        for service, name in wanted.items():
            if service not in running:
                self.supervisor.start(Service(service, self._agent_command(name), stage=AGENTS))
        return list(wanted.values())

    def _stop_agents(self, services: list[str]) -> None:
        self.supervisor.stop(services)

    def _agent_command(self, name: str) -> list[str]:
        escaped = quote(name, safe="")
        folder = (
            self.data.path / "agents" / (escaped if len(escaped) < 200 else hashlib.sha256(name.encode()).hexdigest())
        )
        folder.mkdir(0o700, exist_ok=True)
        write_private(folder / "token", self.centre.call("POST", f"hosts/{escaped}/token")["token"])
        options = ["--server", self.url, "--token-file", str(folder / "token"), "--data", str(folder)]
        return [*PYTHON, "meshglass", "agent", *options]
