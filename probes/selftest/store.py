"""Reports on the host's disk, bounded in number and age. Knowing a report's name is the right to read it."""

import logging
import re
import secrets
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import msgspec

from probes.selftest.report import Report

log = logging.getLogger(__name__)

KEPT_FOR = timedelta(days=30)
MAX_REPORTS = 2000

_ID = re.compile(r"[0-9a-f]{32}")


def new_id() -> str:
    return secrets.token_hex(16)


class Store:
    def __init__(self, folder: Path, max_reports: int = MAX_REPORTS) -> None:
        self._folder, self._max_reports = folder, max_reports

    def save(self, report: Report) -> bool:
        draft = self._folder / "report.new"
        try:
            draft.touch(0o600)
            draft.write_bytes(msgspec.json.encode(report))
            draft.replace(self._folder / f"{report.id}.json")
        except OSError as error:
            log.error("cannot save a self-test's report in %s: %s", self._folder, error.strerror)
            return False
        self.prune()
        return True

    def read(self, report_id: str) -> bytes | None:
        path = self._folder / f"{report_id}.json"
        with suppress(OSError):
            if _ID.fullmatch(report_id) and not _has_expired(path):
                return path.read_bytes()
        return None

    def prune(self) -> None:
        with suppress(OSError):
            ours = [path for path in self._folder.glob("*.json") if _ID.fullmatch(path.stem)]
            for rank, path in enumerate(sorted(ours, key=lambda path: -path.stat().st_mtime_ns)):
                if rank >= self._max_reports or _has_expired(path):
                    path.unlink()


def _has_expired(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > KEPT_FOR.total_seconds()
