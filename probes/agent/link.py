"""The agent's line to the centre: check in, take the plan, upload results."""

import logging
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from probes.addresses import resolve
from probes.agent.centre_clock import WORST_CLOCK_S, CentreClock, boot_id
from probes.agent.messages import CheckIn, CheckInReply, Listening, Plan, Terms
from probes.agent.spool import Spool, readings_spool
from probes.agent.survey import survey
from probes.client import Centre, CentreError
from probes.errors import ProbeError
from probes.facts import Facts
from probes.tools import ecn
from probes.units import format_seconds
from probes.version import __version__

log = logging.getLogger(__name__)

_SURVEY_S = 60
_LEAST_FREE_BYTES = 1_000_000


class Link:
    def __init__(self, centre: Centre, spool: Spool, plan_file: Path, on_plan: Callable[[Plan], None]) -> None:
        self._centre, self._spool, self._plan_file, self._on_plan = centre, spool, plan_file, on_plan
        self._wake = threading.Event()
        self._complaint = ""
        self._survey_due = 0.0
        self._terms_told: Terms | None = None
        self._readings: Spool | None = None
        ecn.recover(plan_file.parent)
        self.plan = Plan()
        self.clock = CentreClock(plan_file.parent)
        self.status = CheckIn(agent_version=__version__, clock_id=boot_id())
        self._status_lock = threading.Lock()

    def report(self, **changes: bool | Listening) -> None:
        with self._status_lock:
            self.status = msgspec.structs.replace(self.status, **changes)
        self._wake.set()

    def resume_cached_plan(self) -> None:
        with suppress(OSError, msgspec.DecodeError):
            self._adopt(msgspec.json.decode(self._plan_file.read_bytes(), type=Plan))

    def _adopt(self, plan: Plan) -> None:
        self.plan = plan
        self._on_plan(plan)

    def _replace_plan(self, plan: Plan) -> None:
        try:
            draft = self._plan_file.with_suffix(".new")
            draft.touch(0o600)
            draft.write_bytes(msgspec.json.encode(plan))
            draft.replace(self._plan_file)
        except OSError as error:
            log.error("cannot save the plan: %s", error)
        self._adopt(plan)

    def _own_problem(self) -> str | None:
        """What would keep this host's results from the grid, though it checks in."""
        if abs(offset_s := self.clock.offset_s()) > WORST_CLOCK_S:
            return f"its clock is {format_seconds(abs(offset_s))} {'slow' if offset_s > 0 else 'fast'}"
        with suppress(OSError):
            if shutil.disk_usage(self._plan_file.parent).free < _LEAST_FREE_BYTES:
                return "the disk that holds its spool is full"
        return None

    def _survey(self, terms: Terms) -> Facts:
        addresses = []
        for address in self.plan.addresses:
            with suppress(ProbeError):
                addresses.append(resolve(*address))
        return msgspec.structs.replace(survey(addresses, terms.permits), allowances=terms.allowances)

    def check_in(self) -> None:
        status, asked = msgspec.structs.replace(self.status, plan_version=self.plan.version), time.monotonic()
        terms, problem = status.listening.terms, self._own_problem() or status.listening.problem
        listening = msgspec.structs.replace(status.listening, problem=problem, terms=None)
        status = msgspec.structs.replace(status, listening=listening)
        if self.plan.addresses and terms and (time.monotonic() >= self._survey_due or terms != self._terms_told):
            status = msgspec.structs.replace(status, facts=self._survey(terms))
            asked = time.monotonic()
        try:
            reply = msgspec.convert(self._centre.call("POST", "agent/check-in", status), CheckInReply)
        except CentreError as error:
            if error.status == 401 and self.plan.version:
                self._replace_plan(Plan())  # a revoked token stops the probes
            raise
        if status.facts:
            self._survey_due, self._terms_told = time.monotonic() + _SURVEY_S, terms
        if (took_s := time.monotonic() - asked) < 1:
            self.clock.learn(reply.time + took_s / 2)
        with suppress(OSError):
            os.utime(self._plan_file)  # its age tells a health check when the centre last answered
        if reply.plan:
            if reply.plan.tasks != self.plan.tasks:
                log.info("%s takes part in %d series", reply.plan.host, len(reply.plan.tasks))
            self._replace_plan(reply.plan)
            self._wake.set()  # the centre books a host only once it has the current plan

    def upload(self, for_s: float) -> None:
        deadline = time.monotonic() + for_s
        self._drain(self._spool, "results", deadline)
        if self.plan.routers:
            self._readings = self._readings or readings_spool(self._plan_file.parent)
            self._drain(self._readings, "readings", deadline)

    def _drain(self, spool: Spool, route: str, deadline: float) -> None:
        spool.add([])
        while batch := spool.newest():
            answer = self._centre.call("POST", route, b"[" + b",".join(batch.values()) + b"]", 60)
            ids = list(batch)
            rejected = {ids[item["index"]]: item["error"] for item in answer["rejected"]}
            if rejected:
                log.warning("the centre rejected %d %s: %s", len(rejected), route, answer["rejected"][0]["error"])
            spool.settle(ids, rejected)
            if time.monotonic() > deadline:
                self._wake.set()
                return

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self._wake.clear()
            complaint = ""
            try:
                self.check_in()
                self.upload(self.plan.check_in_s)
            except Exception as error:  # the link must outlive any one exchange
                complaint = str(error)
            if complaint != self._complaint:
                if complaint:
                    log.warning("%s; results wait in the spool", complaint)
                else:
                    log.info("in touch with the centre again")
                self._complaint = complaint
            self._wake.wait(self.plan.check_in_s)
            stopping.wait(0.2)
