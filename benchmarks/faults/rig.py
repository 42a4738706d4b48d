"""A centre and three agents on loopback, and the means to harm them."""

import secrets
import sys
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from celery import Celery

from benchmarks.faults.agents import ROOT, Agent, kill_tree
from benchmarks.faults.checks import LATENCY, THROUGHPUT, TRANSFER_S
from benchmarks.faults.disks import small_disk, take_all_space
from benchmarks.faults.record import Done
from benchmarks.faults.relay import Relay
from benchmarks.faults.schedule import HOSTS, RESTART, Fault
from benchmarks.running import running
from probes.addresses import free_port

ADDRESSES = {name: f"127.0.0.{number}" for number, name in enumerate(HOSTS, 1)}
EVERY_S = {LATENCY: 5.0, THROUGHPUT: 20.0}
GRIDS = {"loss": LATENCY, "speed": THROUGHPUT}
# The limits are lax, so that a busy machine turns no cell.
_MESH = f"""\
hosts: {ADDRESSES}
tests:
  {LATENCY}: {{kind: latency, mesh: all, every: {EVERY_S[LATENCY]:g}s}}
  {THROUGHPUT}: {{kind: throughput, from: [a, b], to: [b, c], every: {EVERY_S[THROUGHPUT]:g}s,
    duration: {TRANSFER_S}s, bandwidth: 10Mbps}}
grids:
  loss: {{test: {LATENCY}, metric: loss, warning: 30%, critical: 60%, window: 10s}}
  speed: {{test: {THROUGHPUT}, metric: throughput, warning: 200kbps, critical: 100kbps, confirm: 1}}
"""
_RELAY_ADDRESSES = [f"127.0.1.{number}" for number, _ in enumerate(HOSTS, 1)]

abandoned = threading.Event()  # Ctrl-C reaches only the main thread, which runs no stack


def wait_until(done: Callable[[], object], most_s: float) -> None:
    deadline = time.monotonic() + most_s
    while not done() and time.monotonic() < deadline:
        if abandoned.wait(0.5):
            raise RuntimeError("the run was abandoned")


class Rig(ExitStack):
    def __init__(self, folder: Path, port: int, kinds: Collection[str]) -> None:
        super().__init__()
        self._folder, self._kinds = folder, kinds
        self._port = port or free_port(["127.0.0.1"])
        self._relay_port = free_port(_RELAY_ADDRESSES)
        self._services, self._database_disk = folder / "services", folder / "centre" / "private"
        self._centre = ExitStack()
        self.agents: dict[str, Agent] = {}

    def start(self, webhook_url: str) -> None:
        self._services.mkdir(parents=True)
        if "fill database disk" in self._kinds:
            self.enter_context(small_disk(self._database_disk, 512))
        self.enter_context(self._centre)
        self._start_centre(_MESH)
        channel = {"name": "hook", "kind": "webhook", "url": webhook_url, "signing_key": secrets.token_hex(16)}
        self.stack.centre.call("POST", "channels", channel)
        redis_port = urlsplit(self.stack.data.environment()["MESHGLASS_REDIS_URL"]).port or 0
        for name, address in zip(HOSTS, _RELAY_ADDRESSES, strict=True):
            redis, web = Relay((address, self._relay_port), redis_port), Relay((address, 0), self._port)
            self.callback(web.close)
            self.callback(redis.close)
            agent = self.agents[name] = Agent(name, self._folder, web, redis, faked="step clock" in self._kinds)
            if "fill spool disk" in self._kinds:
                self.enter_context(small_disk(agent.data, 48))
            agent.token.write_text(self.stack.centre.call("POST", f"hosts/{name}/token")["token"])
            self.callback(agent.kill)
            agent.start()

    def _start_centre(self, mesh: str | None) -> None:
        environment = {
            "PYTHONPATH": str(ROOT),
            "FAULTS_SERVICES": str(self._services),
            "MESHGLASS_ALLOWED_HOSTS": ",".join(["127.0.0.1", *_RELAY_ADDRESSES]),
            # An agent takes this to mean the address at which it reached the web server: its own relay.
            "MESHGLASS_AGENT_REDIS_URL": f"redis://0.0.0.0:{self._relay_port}/0",
        }
        command = [sys.executable, "-m", "benchmarks.faults.centre", "up"]
        up = running(self._folder / "centre", mesh, command, environment, f"127.0.0.1:{self._port}")
        self.stack = self._centre.enter_context(up)

    def stop_agents(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Agent.stop, self.agents.values()))

    def roll_up_now(self) -> None:
        """Ask the worker for what the beat would within 30 s."""
        with Celery(
            broker=self.stack.data.environment()["MESHGLASS_REDIS_URL"], set_as_current=False, fixups=[]
        ) as app:
            app.send_task("meshglass.roll_up", queue="centre")

    def inflict(self, fault: Fault) -> Done:
        """Returns once its cause is taken away again."""
        time.sleep(fault.after_s)
        if fault.kind == "cut off":
            return self._cut_off(self.agents[fault.host], fault)
        start = time.monotonic()
        if fault.host:
            self._harm_agent(self.agents[fault.host], fault)
        elif fault.kind == RESTART:
            self._restart(fault.for_s)
        elif fault.kind == "fill database disk":
            _keep_full(self._database_disk, fault.for_s)
        else:
            self._kill_service(fault.kind.removeprefix("kill "), fault.for_s)
        return Done(fault, start, time.monotonic())

    def _cut_off(self, agent: Agent, fault: Fault) -> Done:
        agent.web.cut = agent.redis.cut = True
        start = time.monotonic()
        agent.add_backlog(EVERY_S[LATENCY])
        time.sleep(fault.for_s)
        done = Done(fault, start, time.monotonic())
        agent.web.cut = agent.redis.cut = False
        return done

    def _harm_agent(self, agent: Agent, fault: Fault) -> None:
        if fault.kind == "kill agent":
            agent.kill()
            time.sleep(fault.for_s)
            agent.start()
        elif fault.kind == "lose replies":
            agent.web.loses_replies = True
            time.sleep(fault.for_s)
            agent.web.loses_replies = False
        elif fault.kind == "step clock":
            agent.set_clock(fault.step_s)
            time.sleep(fault.for_s)
            agent.set_clock(0)
        else:
            _keep_full(agent.data, fault.for_s)

    def _restart(self, down_s: float) -> None:
        """In the order in which `up` stops and starts a centre with local agents."""
        self.stop_agents()
        self._centre.close()
        time.sleep(down_s)
        self._start_centre(None)
        for agent in self.agents.values():
            agent.start()

    def _kill_service(self, name: str, down_s: float) -> None:
        held, pid_file = self._services / f"{name}.held", self._services / f"{name}.pid"
        held.touch()
        pid = pid_file.read_text()
        if _parent_of(int(pid)) == self.stack.process.pid:  # else another fault has brought it down already
            kill_tree(int(pid))
        time.sleep(down_s)
        held.unlink()
        wait_until(lambda: pid_file.read_text() != pid, 60)


def _parent_of(pid: int) -> int | None:
    try:
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    except OSError:
        return None


def _keep_full(disk: Path, for_s: float) -> None:
    """As a runaway log would, it also takes whatever is freed meanwhile."""
    deadline = time.monotonic() + for_s
    while time.monotonic() < deadline:
        take_all_space(disk / "ballast")
        time.sleep(0.2)
    (disk / "ballast").unlink()
