"""Fetching results from the centre for a receiver that it cannot reach itself."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from alerts.monitoring.objects import Selection
from alerts.monitoring.passive import CheckResult, ObjectName
from alerts.monitoring.question import unknown
from probes.client import Centre
from probes.errors import MeshglassError

log = logging.getLogger(__name__)

_Names = list[tuple[ObjectName, ObjectName]]


class OpenCentre(Centre):
    """Reading needs no token unless the centre is private."""

    def __init__(self, url: str) -> None:
        super().__init__(url, "")
        del self._session.headers["Authorization"]


class Relay:
    """Remembers the services' names, in a file, so that it can call them UNKNOWN when the centre does not answer."""

    def __init__(self, centre: Centre, selection: Selection, memory: Path) -> None:
        self._centre, self._path, self._memory = centre, f"monitoring/results?{selection.query}", memory
        self._names: _Names = [(service.host, service.name) for service in selection.of_the_centre()]
        self._saved: _Names | None = None
        with suppress(OSError, msgspec.DecodeError, UnicodeError, RecursionError):
            self._names = self._saved = msgspec.json.decode(memory.read_bytes(), type=_Names)

    def fetch(self) -> tuple[list[CheckResult], str]:
        """The results, and what went wrong if anything did."""
        try:
            results = msgspec.convert(self._centre.call("GET", self._path).get("results"), list[CheckResult])
        except (MeshglassError, msgspec.ValidationError) as error:
            return [CheckResult(host, service, 3, unknown(str(error)).text) for host, service in self._names], str(
                error
            )
        self._names = [(result.host, result.service) for result in results]
        if self._names != self._saved:
            self._save()
        return results, ""

    def _save(self) -> None:
        self._saved = self._names
        try:
            self._memory.parent.mkdir(parents=True, exist_ok=True)
            draft = self._memory.with_name(f"{self._memory.name}.new")
            draft.write_bytes(msgspec.json.encode(self._names))
            draft.replace(self._memory)
        except (OSError, ValueError) as error:
            log.warning("cannot remember the services in %s: %s; give --state-file", self._memory, error)
