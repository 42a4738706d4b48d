"""Results on disk, until the centre has committed them."""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from probes.agent.reserve import Reserve
from probes.errors import MeshglassError
from probes.results import MAX_ERROR_LENGTH, Result
from probes.routers.readings import Reading

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MAX_RESULTS = 1_000_000
_MAX_READINGS_BYTES = 500_000_000
_MAX_REJECTED = 10_000
_MAX_IN_MEMORY = 50_000
_MAX_LARGE = 200  # in place of those two, where rows are so large that the spool is limited in bytes
_BATCH_RESULTS, _BATCH_BYTES = 2000, 2_000_000
_MAX_CAPTURES, _CAPTURE_TRIES = 10, 5
_CAPTURE_IDS = 2**62  # in a batch, a capture's id is above this

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS result (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS rejected (id INTEGER PRIMARY KEY, body BLOB NOT NULL, reason TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
"""
# Made when first needed. An older agent passes over it, so the format's version stands.
_CAPTURES = """CREATE TABLE IF NOT EXISTS capture
    (id INTEGER PRIMARY KEY AUTOINCREMENT, tries INTEGER NOT NULL DEFAULT 0, body BLOB NOT NULL)"""


def _as_json(body: bytes) -> bytes:
    """The centre then rejects a damaged line alone, and not its whole batch for ever."""
    try:
        msgspec.json.decode(body)
    except ValueError:
        return msgspec.json.encode(body.decode(errors="replace"))
    return body


class Spool:
    """Safe to share between threads, and to open from several processes."""

    def __init__(self, path: Path, max_results: int = MAX_RESULTS, max_bytes: int | None = None) -> None:
        self._max_results, self._max_bytes = max_results, max_bytes
        self._unwritten: deque[bytes] = deque(maxlen=_MAX_LARGE if max_bytes else _MAX_IN_MEMORY)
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

    def add(self, results: Iterable[Result | Reading]) -> None:
        """If the disk refuses them, they go to the reserve. What that has no room for waits in memory."""
        with self._lock:
            self._unwritten.extend(msgspec.json.encode(self._without_capture(one)) for one in results)
            if not self._unwritten:
                return
            try:
                with self._db:
                    self._db.executemany("INSERT INTO result (body) VALUES (?)", zip(self._unwritten))
                    dropped = self._trim("result", self._max_results) + self._trim_to_size()
            except sqlite3.Error as error:
                for _ in range(self._reserve.add(list(self._unwritten))):
                    self._unwritten.popleft()
                where = f"{len(self._unwritten)} results wait in memory" if self._unwritten else "using its reserve"
                log.error("cannot write the spool (%s); %s", error, where)
                return
            self._unwritten.clear()
        if dropped:
            log.error("the spool is full: dropped its %d oldest results", dropped)

    def _without_capture(self, result: Result | Reading) -> Result | Reading:
        """A capture is megabytes, so it waits apart. The result goes ahead, with an empty one to announce it."""
        if not isinstance(result, Result) or not result.capture:
            return result
        try:
            with self._db:
                self._db.execute(_CAPTURES)
                self._db.execute("INSERT INTO capture (body) VALUES (?)", [msgspec.json.encode(result)])
                if self._trim("capture", _MAX_CAPTURES):
                    log.error("%d captures are waiting: dropped the oldest", _MAX_CAPTURES)
        except sqlite3.Error as error:
            warning = "; ".join(filter(None, [f"no capture: the spool could not hold it ({error})", result.warning]))
            return replace(result, capture=None, warning=warning[:MAX_ERROR_LENGTH])
        return replace(result, capture=b"")

    def _next_capture(self) -> dict[int, bytes]:
        """Tries are counted, since a proxy that refuses large bodies would be sent the same one for ever."""
        with suppress(sqlite3.Error), self._db:  # there has never been one, or the disk is full
            for row_id, tries in self._db.execute("SELECT id, tries FROM capture ORDER BY id DESC").fetchall():
                if tries < _CAPTURE_TRIES:
                    self._db.execute("UPDATE capture SET tries = tries + 1 WHERE id = ?", [row_id])
                    (body,) = self._db.execute("SELECT body FROM capture WHERE id = ?", [row_id]).fetchone()
                    return {_CAPTURE_IDS + row_id: body}
                log.error("dropped a capture that %d tries did not get to the centre", tries)
                self._db.execute("DELETE FROM capture WHERE id = ?", [row_id])
        return {}

    def _trim(self, table: str, keep: int) -> int:
        # Ids have gaps, so their span is only a cheap first test.
        span = f"SELECT (SELECT max(id) FROM {table}) - (SELECT min(id) FROM {table})"
        if (self._db.execute(span).fetchone()[0] or 0) < keep:
            return 0
        excess = self._db.execute(f"SELECT count(*) - ? FROM {table}", [keep]).fetchone()[0]
        oldest = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} ORDER BY id LIMIT ?)"
        return self._db.execute(oldest, [max(0, excess)]).rowcount

    def _trim_to_size(self) -> int:
        used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
        dropped = 0
        while self._max_bytes and self._db.execute(f"{used} pragma_page_size").fetchone()[0] > self._max_bytes:
            if not self._db.execute("DELETE FROM result WHERE id = (SELECT min(id) FROM result)").rowcount:
                break
            dropped += 1
        return dropped

    def newest(self) -> dict[int, bytes]:
        """One batch, newest first: after an outage the grid is right before the history is.

        The reserve goes before all that, under negative ids, since only it can be emptied on a full disk.
        A capture goes alone, when no result is waiting.
        """
        batch, size = {}, 0
        with self._lock:
            if reserved := self._reserve.oldest(_BATCH_RESULTS, _BATCH_BYTES):
                return {-position: _as_json(body) for position, body in reserved.items()}
            newest = "SELECT id, body FROM result ORDER BY id DESC LIMIT ?"
            with closing(self._db.execute(newest, [_BATCH_RESULTS])) as rows:
                for row_id, body in rows:
                    if size > _BATCH_BYTES:
                        break
                    batch[row_id], size = body, size + len(body)
            return batch or self._next_capture()

    def settle(self, ids: Iterable[int], rejected: Mapping[int, str]) -> None:
        """Forget what the centre has answered for. What it rejected is set aside, with its reason."""
        ids = list(ids)
        if ids and ids[0] < 0:
            self._settle_reserved(-min(ids), rejected)
            return
        with self._lock, self._db:
            if ids and ids[0] > _CAPTURE_IDS:
                self._db.execute("DELETE FROM capture WHERE id = ?", [ids[0] - _CAPTURE_IDS])
                return
            keep = "INSERT INTO rejected (body, reason) SELECT body, ?2 FROM result WHERE id = ?1"
            self._db.executemany(keep, rejected.items())
            self._db.executemany("DELETE FROM result WHERE id = ?", zip(ids))
            self._trim("rejected", _MAX_LARGE if self._max_bytes else _MAX_REJECTED)

    def _settle_reserved(self, until: int, rejected: Mapping[int, str]) -> None:
        with self._lock:
            bodies = self._reserve.oldest(_BATCH_RESULTS, _BATCH_BYTES) if rejected else {}
            with suppress(sqlite3.Error), self._db:  # the disk may still be full
                aside = [(bodies[-key], reason) for key, reason in rejected.items()]
                self._db.executemany("INSERT INTO rejected (body, reason) VALUES (?, ?)", aside)
            self._reserve.forget(until)


def readings_spool(data: Path) -> Spool:
    """Routers' counters and flows wait apart from results, which they must never crowd out."""
    return Spool(data / "routers.sqlite3", max_bytes=_MAX_READINGS_BYTES)
