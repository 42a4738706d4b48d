"""The usual centre, with simulated agents in place of real ones."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from meshglass.demo import story
from meshglass.demo.record import Record
from meshglass.stack.datadir import DataDir
from meshglass.stack.supervisor import Service
from meshglass.stack.up import CENTRE, PYTHON, GivenMesh, Stack
from probes.errors import MeshglassError
from probes.tools.runner import tied_to_parent

USER = "noc"
USUAL_DAYS = 30

_HARMLESS = ("MESHGLASS_POSTGRES_BIN", "MESHGLASS_ALLOWED_HOSTS")
_LONGEST_AWAY_S = 60 * story.DAY


def password(data: DataDir) -> str:
    return data.secret("login")[:16]


class DemoStack(Stack):
    def __init__(
        self, data: DataDir, listen: tuple[str, int | None], say: Callable[[str], None], days: int | None, fresh: bool
    ) -> None:
        super().__init__(data, listen, say)
        self._days, self._fresh = days, fresh

    def run(self, mesh: GivenMesh | None = None) -> None:
        # Any of these could lead to a real centre's database, broker or monitors.
        for name in [name for name in os.environ if name.startswith("MESHGLASS_") and name not in _HARMLESS]:
            del os.environ[name]
        if Record.read(self.data) is None:
            try:
                self.data.path.mkdir(0o700, parents=True, exist_ok=True)
                if any(self.data.path.iterdir()):
                    raise MeshglassError(f"{self.data.path} holds something other than a demo; use another --data")
                Record(self._days or USUAL_DAYS, 0).save(self.data)
            except OSError as error:
                raise MeshglassError(f"cannot use {self.data.path} for data: {error.strerror}") from error
        super().run(None)

    def _start(self, mesh: GivenMesh | None) -> None:
        record = Record.read(self.data) or Record(USUAL_DAYS, 0)
        last_run = self.data.path / "private" / "web.port"
        too_old = last_run.exists() and time.time() - last_run.stat().st_mtime > _LONGEST_AWAY_S
        if self._fresh or too_old or not record.whole or self._days not in (None, record.days):
            record = Record(self._days or record.days, time.time() // 60 * 60)
            record.save(self.data)
            shutil.rmtree(self.data.path / "private" / "postgres", ignore_errors=True)
        self._record = record
        self.environment["MESHGLASS_KEEP_RAW"] = "2d"
        super()._start(mesh)

    def _before_centre(self, environment: dict[str, str]) -> None:
        program, log = [*PYTHON, "meshglass.demo"], self.supervisor.log_of("history")
        with (
            log.open("w") as errors,
            subprocess.Popen(
                tied_to_parent([*program, "history", str(self.data.path)], "KILL"),
                env=os.environ | environment,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            ) as process,
        ):
            try:
                for line in process.stdout or ():
                    self.say(line.rstrip())
            except KeyboardInterrupt:
                process.kill()
                raise
        if process.returncode:
            why = log.read_text().strip().splitlines() or ["no reason given"]
            raise MeshglassError(f"could not simulate the history: {why[-1]} (see {log})")
        self.supervisor.start(
            Service("simulator", [*program, "agents", str(self.data.path)], environment, stage=CENTRE)
        )

    def _runs_here(self, host: dict[str, Any]) -> bool:
        return False

    def _await_agents(self) -> None:
        told = story.episodes(self._record.anchor, self._record.days)
        self.say("\nEverything here is simulated: no test packet is sent.")
        for heading, live in (("Wrong now", True), ("In the history", False)):
            if some := [one for one in told if one.is_live == live]:
                self.say(f"\n{heading}:")
            for one in some:
                self.say(f"  {one.title}\n    {self.url}{_page(one)}")
        self.say(f"\nWhere each fault is, and why: {self.url}/findings")
        self.say(f"A year's trends, availability and detours: {self.url}/reports")
        self.say(f"The wall, where loss out of London is about to begin: {self.url}/wall")
        self.say(f"To acknowledge, test and set up, log in as {USER} with the password {password(self.data)}\n")


def _page(episode: story.Episode) -> str:
    fault = episode.fault
    if episode.is_live:
        query = {"range": "24h" if time.time() - fault.start < story.DAY / 2 else "7d"}
    else:
        margin_s = max(2 * story.HOUR, (fault.end - fault.start) / 2)
        edges = {"start": fault.start - margin_s, "end": fault.end + margin_s}
        query = {name: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M}:00Z" for name, at in edges.items()}
    return f"/pairs/{'/'.join(episode.pair)}?{urlencode(query, safe=':')}"
