"""One stack's share of a run: start it, inflict each round, let it recover, and gather the record."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg

from benchmarks.faults import database, ledger
from benchmarks.faults.checks import LATENCY
from benchmarks.faults.record import Record, Round
from benchmarks.faults.rig import ADDRESSES, EVERY_S, GRIDS, Rig, wait_until
from benchmarks.faults.schedule import Fault
from benchmarks.faults.watchers import Webhook, watch_grids
from probes.client import CentreError

_RECOVERY_S = 120


def run(folder: Path, port: int, rounds: Sequence[Sequence[Fault]], say: Callable[[str], None]) -> Record:
    record, stopping = Record(EVERY_S), threading.Event()
    kinds = {fault.kind for faults in rounds for fault in faults}
    with closing(Webhook(record.notices)) as webhook, Rig(folder, port, kinds) as rig:
        rig.start(webhook.url)
        rig.callback(stopping.set)
        threading.Thread(target=watch_grids, args=[rig.stack.centre, GRIDS, record.samples, stopping]).start()
        if unwell := _recover(rig, joining=True):
            raise RuntimeError(f"the stack was not well before any fault: {', '.join(unwell)}")
        for faults in rounds:
            start = time.monotonic()
            say("; ".join(map(str, faults)))
            with ThreadPoolExecutor(len(faults)) as pool:
                done = list(pool.map(rig.inflict, faults))
            unwell = _recover(rig)
            record.rounds.append(Round(start, time.monotonic(), done, unwell))
        _gather(rig, record)
    return record


def _recover(rig: Rig, *, joining: bool = False) -> list[str]:
    since = time.time()
    wait_until(lambda: not _unwell(rig, since, joining), _RECOVERY_S)
    return _unwell(rig, since, joining) if time.time() > since + _RECOVERY_S else []


def _unwell(rig: Rig, since: float, joining: bool) -> list[str]:
    """Well is: every cell green, latency measured anew, cells grouped anew, no incident open and no notice waiting.

    A test that has been broken three times is flapping, and its incident is meant to stay open for 15 more results.
    """
    questions = f"""
        SELECT 'no new result from ' || s.source FROM alerts_seriesstate JOIN probes_series s ON s.id = series_id
          WHERE s.test = '{LATENCY}' AND (newest > {since}) IS NOT TRUE
        UNION SELECT 'no pass' WHERE NOT EXISTS (SELECT FROM incidents_pass WHERE time > to_timestamp({since}))
        UNION SELECT 'open: ' || summary FROM incidents_incident WHERE state = 'open' AND NOT flapping
        UNION SELECT 'an event waits' FROM incidents_event WHERE to_deliver
        UNION SELECT 'a notice waits' FROM delivery_notice WHERE finished IS NULL"""
    try:
        centre = rig.stack.centre
        cells = [(grid, cell) for grid in GRIDS for cell in centre.call("GET", f"grids/{grid}", timeout_s=5)["cells"]]
        unwell = [problem for (problem,) in database.query(rig.stack.database_url, questions)]
    except (CentreError, psycopg.Error) as error:
        return [str(error)]
    well = ("ok", "pending") if joining else ("ok",)
    return unwell + [
        f"{grid} {c['source']} -> {c['dest']} is {c['state']}" for grid, c in cells if c["state"] not in well
    ]


def _gather(rig: Rig, record: Record) -> None:
    rig.stop_agents()
    names = {address: name for name, address in ADDRESSES.items()}
    for agent in rig.agents.values():
        agent.upload_the_rest(rig.stack.url)
        results, transfers = ledger.read(agent.ledger, agent.name, names, agent.kills)
        record.produced += results + agent.generated
        record.transfers += transfers
    rig.roll_up_now()
    wait_until(lambda: not database.query(rig.stack.database_url, "SELECT 1 FROM rollup_due"), _RECOVERY_S)
    database.read_into(record, rig.stack.database_url)
