"""Taking results in: check, store and judge, in one transaction."""

import json
from collections.abc import Sequence
from datetime import datetime

import msgspec
from django.db import DataError, transaction
from msgspec import Struct

from alerts.grids.owntests import mark_own_tests
from alerts.grids.state import judge_new, leave_unjudged
from probes.centre import booking, ondemand
from probes.centre.catalog import Catalog, SeriesInfo, current_catalog
from probes.centre.fleet import live_hosts, silent_hosts
from probes.centre.locks import Lock, hold
from probes.errors import MeshglassError
from probes.results import MAX_BATCH, Result, contradiction
from probes.storage.read import BEGINNING
from probes.storage.write import Entry, store
from probes.text import decode, suggest

CLOCK_SLACK_S = 30

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_result = msgspec.json.Decoder(Result).decode


class Rejection(Struct):
    index: int
    error: str


class Receipt(Struct):
    stored: int
    duplicates: int
    rejected: list[Rejection]


class TooManyResults(MeshglassError):
    pass


def items_of(body: bytes) -> Sequence[msgspec.Raw | bytes]:
    try:
        return _split(body)
    except (msgspec.DecodeError, RecursionError):
        pass
    # A byte-order mark, or a NaN in one result, must not cost the others.
    try:
        items = json.loads(decode(body))
        if isinstance(items, list):
            return [json.dumps(item).encode() for item in items[: MAX_BATCH + 1]]
    except (ValueError, RecursionError) as error:
        raise MeshglassError(f"the body is not JSON: {error}") from error
    raise MeshglassError("the body must be a JSON list of results, even for one")


def ingest(body: bytes, now: datetime, reporter: str | None = None) -> Receipt:
    """`reporter` is the host whose token was used, which may report only its own series."""
    items = items_of(body)
    if len(items) > MAX_BATCH:
        raise TooManyResults(f"a batch may hold {MAX_BATCH:,} results at most")
    receipt = Receipt(0, 0, [])
    results = []
    for index, item in enumerate(items):
        try:
            result = _decode_result(item)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            receipt.rejected.append(Rejection(index, str(error)))
            continue
        if result.capture is not None and (result.run is None or result.test):
            receipt.rejected.append(Rejection(index, "only a run on demand that asked for a capture may have one"))
        else:
            results.append((index, result))
    if results:
        _take(results, now, reporter, receipt)
    receipt.rejected.sort(key=lambda rejection: rejection.index)
    return receipt


def _take(results: list[tuple[int, Result]], now: datetime, reporter: str | None, receipt: Receipt) -> None:
    try:
        with transaction.atomic():
            hold(Lock.MESH, shared=True)
            catalog = current_catalog()
            answers = _answer_runs([item for item in results if item[1].run is not None], reporter)
            in_series = [(index, result) for index, result in results if result.run is None or result.test]
            entries, rejected = _check(in_series, catalog, now.timestamp(), reporter)
            new = store(mark_own_tests(entries, catalog))
            booking.retry_soon([entry.series.id for entry in new if entry.result.error_code == "server_busy"], now)
            judge_new(catalog, _worth_judging(new, catalog, now), now.timestamp(), from_agent=bool(reporter))
    except DataError as error:
        # The database refused some value, such as a NUL in a text. Halve the batch until it stands alone.
        if len(results) == 1:
            receipt.rejected.append(Rejection(results[0][0], f"cannot be stored: {str(error).splitlines()[0]}"))
            return
        results = sorted(results, key=lambda item: item[1].time or now)
        _take(results[: len(results) // 2], now, reporter, receipt)
        _take(results[len(results) // 2 :], now, reporter, receipt)
    else:
        receipt.stored += len(new) + answers.stored
        receipt.duplicates += len(entries) - len(new) + answers.duplicates
        receipt.rejected += rejected + answers.rejected


def take_foreign(entries: list[Entry], catalog: Catalog, now: datetime) -> list[Entry]:
    """Store and judge what others measured, and give those that were new. Call it while holding Lock.MESH."""
    new = store(mark_own_tests(entries, catalog))
    judged = _worth_judging(new, catalog, now)
    if any(entry.result.outcome == "failed" and catalog.runner(entry.series) for entry in judged):
        # Where an agent of ours measures the path too, somebody else's broken test is no news of it.
        live = live_hosts(catalog, now)
        judged = [x for x in judged if x.result.outcome != "failed" or catalog.runner(x.series) not in live]
    judge_new(catalog, judged, now.timestamp())
    return new


def take_history(entries: list[Entry]) -> list[Entry]:
    """As `take_foreign`, but no cell changes, and so nobody is told."""
    new = store(entries)
    leave_unjudged(new)
    return new


def _answer_runs(results: list[tuple[int, Result]], reporter: str | None) -> Receipt:
    """Give each result to whoever asked for it. One that also names a test is counted with its series."""
    receipt = Receipt(0, 0, [])
    for index, result in sorted(results, key=lambda item: item[1].run or 0):  # one order of locking
        try:
            is_new = ondemand.record(result, reporter)
        except MeshglassError as error:
            if not result.test:
                receipt.rejected.append(Rejection(index, str(error)))
        else:
            if not result.test:
                receipt.stored, receipt.duplicates = receipt.stored + is_new, receipt.duplicates + (not is_new)
    return receipt


def _check(
    results: list[tuple[int, Result]], catalog: Catalog, now: float, reporter: str | None
) -> tuple[list[Entry], list[Rejection]]:
    entries: list[Entry] = []
    rejected: list[Rejection] = []
    earliest = BEGINNING.timestamp()
    problem: str | None
    for index, result in results:
        if result.test is None or result.source is None or result.dest is None or result.time is None:
            problem = "a result needs test, source, dest and time"
        elif (series := catalog.find(result.test, result.source, result.dest, result.ip_version)) is None:
            problem = _why_unknown(result.test, result.source, result.dest, catalog, explain=len(rejected) < 20)
        elif reporter is not None and reporter != series.source and reporter != series.dest:
            problem = f"the token of {reporter} may report only paths that start or end there"
        elif (time := result.time.timestamp()) > now + CLOCK_SLACK_S:
            problem = f"its time is {time - now:.0f} s in the future; check the clocks"
        elif time < earliest:
            problem = f"its time is before {BEGINNING.year}; check the clock"
        elif (problem := contradiction(result, series.kind)) is None:
            entries.append(Entry(series, time, result))
            continue
        rejected.append(Rejection(index, problem))
    return entries, rejected


def _why_unknown(test: str, source: str, dest: str, catalog: Catalog, *, explain: bool) -> str:
    mesh = catalog.mesh
    for what, name, known in (("test", test, mesh.tests), ("host", source, mesh.hosts), ("host", dest, mesh.hosts)):
        if name not in known:
            return f"unknown {what} '{name[:100]}'. {suggest(name, known) if explain else ''}".strip()
    return f"test {test} does not measure {source} -> {dest}, or not over that IP version"


def _worth_judging(entries: list[Entry], catalog: Catalog, now: datetime) -> list[Entry]:
    """Failing to reach a dead agent is no news of the path. Left unjudged, its row and column both go stale."""
    entries = [entry for entry in entries if entry.series.active]
    if not any(entry.result.outcome == "failed" for entry in entries):
        return entries
    silent = silent_hosts(catalog, now)

    def peer_is_dead(series: SeriesInfo) -> bool:
        peer = series.source if catalog.runner(series) == series.dest else series.dest
        return peer in silent and catalog.mesh.tests[series.test].spec.needs_peer

    return [entry for entry in entries if entry.result.outcome != "failed" or not peer_is_dead(entry.series)]
