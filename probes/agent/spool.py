"""Results on disk, until the centre has committed them."""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from probes.agent.reserve import Reserve
from probes.errors import MeshglassError
from probes.results import Result

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MAX_RESULTS = 1_000_000
_MAX_REJECTED = 10_000
_MAX_IN_MEMORY = 50_000
_BATCH_RESULTS, _BATCH_BYTES = 2000, 2_000_000

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS result (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS rejected (id INTEGER PRIMARY KEY, body BLOB NOT NULL, reason TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
"""


def _as_json(body: bytes) -> bytes:
    """The centre then rejects a damaged line alone, and not its whole batch for ever."""
    try:
        msgspec.json.decode(body)
    except ValueError:
        return msgspec.json.encode(body.decode(errors="replace"))
    return body


class Spool:
    """Safe to share between threads, and to open from several processes."""

    def __init__(self, path: Path, max_results: int = MAX_RESULTS) -> None:
        self._max_results = max_results
        self._unwritten: deque[bytes] = deque(maxlen=_MAX_IN_MEMORY)
        self._lock = threading.Lock()
        try:
            self._db = sqlite3.connect(path, timeout=10, check_same_thread=False)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise MeshglassError(f"{path} was written by a newer Meshglass; upgrade this agent")
            self._db.execute("PRAGMA journal_mode = WAL")
            if version == 0:
                self._db.executescript(_SCHEMA)
            self._reserve = Reserve(path.with_suffix(".reserve"))
        except (sqlite3.Error, OSError) as error:
            raise MeshglassError(f"cannot open the spool {path}: {error}") from error

    def add(self, results: Iterable[Result]) -> None:
        """If the disk refuses them, they go to the reserve. What that has no room for waits in memory."""
        with self._lock:
            self._unwritten.extend(map(msgspec.json.encode, results))
            if not self._unwritten:
                return
            try:
                with self._db:
                    self._db.executemany("INSERT INTO result (body) VALUES (?)", zip(self._unwritten))
                    dropped = self._trim("result", self._max_results)
            except sqlite3.Error as error:
                for _ in range(self._reserve.add(list(self._unwritten))):
                    self._unwritten.popleft()
                where = f"{len(self._unwritten)} results wait in memory" if self._unwritten else "using its reserve"
                log.error("cannot write the spool (%s); %s", error, where)
                return
            self._unwritten.clear()
        if dropped:
            log.error("the spool is full: dropped its %d oldest results", dropped)

    def _trim(self, table: str, keep: int) -> int:
        # Ids have gaps, so their span is only a cheap first test.
        span = f"SELECT (SELECT max(id) FROM {table}) - (SELECT min(id) FROM {table})"
        if (self._db.execute(span).fetchone()[0] or 0) < keep:
            return 0
        excess = self._db.execute(f"SELECT count(*) - ? FROM {table}", [keep]).fetchone()[0]
        oldest = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} ORDER BY id LIMIT ?)"
        return self._db.execute(oldest, [max(0, excess)]).rowcount

    def newest(self) -> dict[int, bytes]:
        """One batch, newest first: after an outage the grid is right before the history is.

        The reserve goes before all that, under negative ids, since only it can be emptied on a full disk.
        """
        batch, size = {}, 0
        with self._lock:
            if reserved := self._reserve.oldest(_BATCH_RESULTS, _BATCH_BYTES):
                return {-position: _as_json(body) for position, body in reserved.items()}
            rows = self._db.execute("SELECT id, body FROM result ORDER BY id DESC LIMIT ?", [_BATCH_RESULTS])
            for row_id, body in rows.fetchall():
                if size > _BATCH_BYTES:
                    break
                batch[row_id], size = body, size + len(body)
        return batch

    def settle(self, ids: Iterable[int], rejected: Mapping[int, str]) -> None:
        """Forget what the centre has answered for. What it rejected is set aside, with its reason."""
        ids = list(ids)
        if ids and ids[0] < 0:
            self._settle_reserved(-min(ids), rejected)
            return
        with self._lock, self._db:
            keep = "INSERT INTO rejected (body, reason) SELECT body, ?2 FROM result WHERE id = ?1"
            self._db.executemany(keep, rejected.items())
            self._db.executemany("DELETE FROM result WHERE id = ?", zip(ids))
            self._trim("rejected", _MAX_REJECTED)

    def _settle_reserved(self, until: int, rejected: Mapping[int, str]) -> None:
        with self._lock:
            bodies = self._reserve.oldest(_BATCH_RESULTS, _BATCH_BYTES) if rejected else {}
            with suppress(sqlite3.Error), self._db:  # the disk may still be full
                aside = [(bodies[-key], reason) for key, reason in rejected.items()]
                self._db.executemany("INSERT INTO rejected (body, reason) VALUES (?, ?)", aside)
            self._reserve.forget(until)
