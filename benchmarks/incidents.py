"""What one pass of the correlator costs, beside a bare read of the state table. The results are generated.

python -m benchmarks.incidents [HOSTS]
"""

import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import django
import msgspec
import psutil

from benchmarks.connection import Http
from benchmarks.running import Running, running
from benchmarks.workload import Workload, mesh_file
from probes.results import MAX_BATCH, Result

_CASES: dict[str, Callable[[Result], bool]] = {
    "healthy": lambda result: False,
    "loss into one host": lambda result: result.dest == "h1",
    "loss everywhere": lambda result: True,
}


def _ms(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def _measure(stack: Running, hosts: int) -> None:
    from django.db import connection
    from django.utils import timezone

    from alerts.incidents.correlate import correlate
    from alerts.incidents.models import Incident

    def bare() -> None:
        with connection.cursor() as cursor:
            cursor.execute("SELECT series_id, newest, states::text FROM alerts_seriesstate")
            cursor.fetchall()

    workload = Workload(hosts, time.time())
    print(
        f"{hosts} hosts, generated data; ms\n{'':20}{'incidents':>12}{'first pass':>12}{'later':>12}{'bare read':>12}"
    )
    for name, is_lossy in _CASES.items():
        http, now = Http.as_admin(stack), timezone.now()
        results = [msgspec.structs.replace(one, time=now, lost=30 * is_lossy(one)) for one in workload.next_minute()]
        for first in range(0, len(results), MAX_BATCH):
            http.post(msgspec.json.encode(batch := results[first : first + MAX_BATCH]), len(batch))
        passes = [_ms(lambda: correlate(timezone.now())) for _ in range(4)]
        floor = statistics.median(_ms(bare) for _ in range(3))
        figures = (Incident.objects.open().count(), passes[0], statistics.median(passes[1:]), floor)
        print(f"{name:20}{''.join(f'{figure:12,.0f}' for figure in figures)}")


def main(hosts: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, running(Path(scratch, "data"), mesh_file(hosts)) as stack:
        (beat,) = (child for child in psutil.Process(stack.process.pid).children() if "beat" in child.cmdline())
        os.environ.update(stack.data.environment(), DJANGO_SETTINGS_MODULE="meshglass.settings")
        django.setup()
        beat.send_signal(signal.SIGSTOP)  # or the centre's own passes would do the work
        try:
            _measure(stack, hosts)
        finally:
            beat.send_signal(signal.SIGCONT)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
