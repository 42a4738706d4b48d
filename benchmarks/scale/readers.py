"""Twenty walls and a Nagios poller. They have a process of their own, so that posting results cannot delay them."""

import multiprocessing
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection

from benchmarks.connection import Http, timed

WALLS, CHECKS_A_SECOND = 20, 20
WALL = "/api/v1/wall?grid=loss"
CHECKS = {"pair check": "/nagios/loss/h{}/h{}", "host check": "/nagios/loss/h{}", "grid check": "/nagios/loss"}

_WALL_EVERY_S = 4  # as static/js/poll.js

Times = dict[str, list[float]]  # seconds, by kind of read


def _read(url: str, hosts: int, parent: Connection) -> None:
    """Until the parent speaks. Each read comes at a random moment of its turn, so none falls in step with ingest."""
    times: Times = {kind: [] for kind in ("wall", "news", *CHECKS)}
    chance, poller = random.Random(1), Http(url)

    def show(http: Http) -> None:
        times["wall"].append(timed(partial(http.get, WALL)))
        times["news"].append(timed(partial(http.get, "/api/v1/wall/news?grid=loss")))

    def check() -> None:
        source, dest = chance.sample(range(hosts), 2)
        (kind,) = chance.choices(list(CHECKS), [3, 1, 1])
        times[kind].append(timed(partial(poller.get, CHECKS[kind].format(source, dest))))
        poller.close()  # as a plugin does

    def repeat(action: Callable[[], None], every_s: float) -> None:
        turn = time.monotonic()
        while True:
            time.sleep(max(0, turn + chance.random() * every_s - time.monotonic()))
            if stopping:
                return
            action()
            turn += every_s

    stopping = False
    with ThreadPoolExecutor(WALLS + 1) as pool:
        jobs = [pool.submit(repeat, partial(show, Http(url)), _WALL_EVERY_S) for _ in range(WALLS)]
        jobs.append(pool.submit(repeat, check, 1 / CHECKS_A_SECOND))
        parent.send(None)
        try:
            parent.recv()
        finally:
            stopping = True
        parent.send(next((job.exception() for job in jobs if job.done() and job.exception()), times))


@contextmanager
def reading(url: str, hosts: int) -> Iterator[Times]:
    """What it gives is filled in at the end."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=_read, args=(url, hosts, theirs), daemon=True).start()
    theirs.close()
    times: Times = {}
    with ours:
        ours.recv()
        yield times
        ours.send(None)
        if isinstance(answer := ours.recv(), BaseException):
            raise answer
    times.update(answer)
