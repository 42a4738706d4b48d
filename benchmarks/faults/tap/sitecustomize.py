"""Loaded into each process of an agent: notes every result on its way to the spool, and every run of iperf3.

The ledger is on a disk that is never filled, and is timed by the monotonic clock, which is never stepped.
"""

import os
import threading
import time
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from probes.agent.spool import Spool
from probes.results import Result
from probes.tools import runner

_ledger = os.open(os.environ["FAULTS_LEDGER"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
_add, _run = Spool.add, runner.run


def _note(call: str, **what: object) -> None:
    os.write(_ledger, msgspec.json.encode({"call": call, "at": time.monotonic(), **what}) + b"\n")


def _noting_add(spool: Spool, results: Iterable[Result]) -> None:
    call, results = uuid.uuid4().hex, list(results)
    if not results:
        return _add(spool, results)
    _note(call, results=results)
    try:
        return _add(spool, results)
    finally:
        _note(call)


def _noting_run(argv: Sequence[str], *arguments: Any, **options: Any) -> runner.Finished:
    if argv[0] != "iperf3" or "--client" not in argv:
        return _run(argv, *arguments, **options)
    call = uuid.uuid4().hex
    _note(call, argv=argv)
    try:
        return _run(argv, *arguments, **options)
    finally:
        _note(call)


Spool.add, runner.run = _noting_add, _noting_run  # type: ignore[method-assign,assignment]
if "FAKETIME_TIMESTAMP_FILE" in os.environ:
    # libfaketime 0.9.10 fails the clock_nanosleep behind Python's sleep, with EINVAL.
    time.sleep = threading.Event().wait  # type: ignore[assignment]
