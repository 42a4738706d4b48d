"""The agent: a Celery worker for booked runs, beside the streams, the periodic tools and the link."""

import fcntl
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec
from celery import Celery, bootsteps, signals

from probes.agent.keeper import Keeper
from probes.agent.link import Link
from probes.agent.messages import ORDER_TASK, QUEUE, Broker, Listening, Order, Plan
from probes.agent.orders import Orders
from probes.agent.periodic import Periodic
from probes.agent.spool import Spool
from probes.client import Centre, CentreError
from probes.errors import MeshglassError
from probes.owamp.ports import use_test_ports
from probes.policy import Policy
from probes.selftest import service
from probes.tools import runner

log = logging.getLogger(__name__)


class Agent:
    def __init__(
        self,
        centre: Centre,
        data: Path,
        policy_file: Path | None,
        test_ports: range,
        self_test: service.Settings | None = None,
    ) -> None:
        policy = Policy.load(policy_file) if policy_file else Policy()
        if self_test and not policy.has_rules:
            raise MeshglassError(
                "an agent answers only its mesh, so --selftest-port needs a --policy whose `rules:` say who may test"
            )
        self._self_test = self_test
        use_test_ports(test_ports)
        try:
            data.mkdir(0o700, parents=True, exist_ok=True)
            self._lock_file = (data / "lock").open("w")
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise MeshglassError(f"another agent is using {data}; give this one its own --data") from error
        except OSError as error:
            raise MeshglassError(f"cannot use {data}: {error.strerror}") from error
        spool = Spool(data / "spool.sqlite3")
        self._stopping = threading.Event()
        self._link = Link(centre, spool, data / "plan.json", self._follow)
        settings = [data / "spool.sqlite3", test_ports.start, test_ports.stop, policy_file or ""]
        self._streams = Keeper(
            "stream",
            ["probes.agent.stream_process", *settings],
            lambda line: self._link.report(listening=msgspec.json.decode(line, type=Listening)),
        )
        self._routers = Keeper(
            "router", ["probes.routers.process", data, policy_file or ""], is_needed=lambda plan: bool(plan.routers)
        )
        self._periodic = Periodic(spool, policy, self._link.clock)
        self._orders = Orders(self._link, spool, policy, self._stopping)
        self._broker: Broker | None = None
        self._ca_file = centre.ca_file
        self._restart = False

    def _follow(self, plan: Plan) -> None:
        self._streams.follow(plan)
        self._routers.follow(plan)
        self._periodic.follow(plan)
        if self._broker and plan.broker and plan.broker != self._broker:
            log.info("the broker has changed; restarting")  # a Celery worker cannot switch
            self._restart = True
            os.kill(os.getpid(), signal.SIGTERM)

    def _stop(self, *_: object, **__: object) -> None:
        self._stopping.set()
        runner.stop_all()

    def run(self) -> None:
        with service.running(self._self_test) if self._self_test else nullcontext():
            self._run()
        if self._restart:
            os.execv(sys.executable, sys.orig_argv)

    def _run(self) -> None:
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop_signal, self._stop)
        self._link.resume_cached_plan()
        try:
            self._link.check_in()
        except CentreError as error:
            if error.status in (401, 403):
                raise
        for part in (self._link, self._streams, self._routers, self._periodic):
            threading.Thread(target=part.run, args=[self._stopping], daemon=True).start()
        try:
            while self._broker is None and not self._stopping.is_set():
                self._broker = self._link.plan.broker
                self._stopping.wait(0 if self._broker else 0.5)
            if self._broker and not self._stopping.is_set():
                self._work(self._broker)
        finally:
            self._stop()
            self._streams.stop()
            self._routers.stop()

    def _work(self, broker: Broker) -> None:
        app = make_app(broker, self._ca_file)

        @app.task(name=ORDER_TASK)
        def carry_out(order: dict[str, Any]) -> None:
            self._orders.carry_out(msgspec.convert(order, Order))

        signals.setup_logging.connect(lambda **_: None, weak=False)  # keep ours
        app.steps["consumer"].add(_connection_step(lambda up: self._link.report(takes_commands=up)))
        signals.worker_shutting_down.connect(self._stop)
        # The host's Redis user may touch only its own keys, which rules out Celery's broadcast features.
        options = {"without_mingle": True, "without_gossip": True, "without_heartbeat": True}
        app.Worker(hostname="agent@meshglass", pool="threads", concurrency=32, quiet=True, **options).start()


def _connection_step(report: Callable[[bool], None]) -> type:
    class ReportConnection(bootsteps.StartStopStep):  # type: ignore[misc]
        """Celery starts and stops this each time it gains or loses the broker."""

        requires = ("celery.worker.consumer.tasks:Tasks",)

        def start(self, consumer: object) -> None:
            report(True)

        def stop(self, consumer: object) -> None:
            report(False)

    return ReportConnection


def _verifying(url: str, ca_file: str | None) -> str:
    """Whatever the centre's own URL says, an agent checks Redis's certificate and name."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    options = dict(parse_qsl(parts.query)) | {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
    return parts._replace(query=urlencode(options | ({"ssl_ca_certs": ca_file} if ca_file else {}))).geturl()


def make_app(broker: Broker, ca_file: str | None = None) -> Celery:
    url = _verifying(broker.url, ca_file)
    app = Celery("meshglass-agent", broker=url, fixups=[])  # no fixups: they would load Django
    app.conf.update(
        broker_transport_options={"global_keyprefix": broker.key_prefix},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_default_queue=QUEUE,
        task_ignore_result=True,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app
