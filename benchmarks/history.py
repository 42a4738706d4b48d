"""How fast history goes in and out, and how fast archiver bodies are taken: `python -m benchmarks.history`."""

import json
import subprocess
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests

from benchmarks.running import MESHGLASS, clean_environment, running

_HOSTS = {f"h{n}": f"192.0.2.{n}" for n in range(1, 6)}
_PAIRS = [(source, dest) for source in _HOSTS for dest in _HOSTS if source != dest]
_ENTRIES = {name: {"address": address, "agent": "perfsonar"} for name, address in _HOSTS.items()}
_MESH = f"simulated: true\nhosts: {_ENTRIES}\ntests:\n  owamp: {{kind: latency, mesh: all}}\n"
_RESULTS, _BODIES, _SENT = 100_000, 20_000, 500


def _result(source: str, dest: str, moment: datetime) -> object:
    figures = {"outcome": "measured", "sent": 600, "lost": 0, "delay_ms": {"min": 12, "median": 12.2, "max": 14}}
    return {"test": "owamp", "source": source, "dest": dest, "time": moment.isoformat()} | figures


def _body(source: str, dest: str, moment: datetime) -> object:
    histogram = {f"12.{n:02}": 30 for n in range(20)}
    return {
        "schedule": {"start": moment.isoformat()},
        "test": {"type": "latencybg", "spec": {"source": _HOSTS[source], "dest": _HOSTS[dest]}},
        "result": {"succeeded": True, "packets-sent": 600, "packets-lost": 0, "histogram-latency": histogram},
    }


def _runs(count: int, start: datetime) -> list[tuple[str, str, datetime]]:
    return [(*pair, start + timedelta(minutes=n)) for n in range(count // len(_PAIRS)) for pair in _PAIRS]


def main() -> None:
    now = datetime.now(UTC)
    with tempfile.TemporaryDirectory() as name, running((folder := Path(name)) / "data", _MESH) as stack:

        def timed(what: str, count: int, *argv: object) -> None:
            began, words = time.monotonic(), [str(MESHGLASS), *map(str, argv), "--data", str(folder / "data")]
            subprocess.run(words, check=True, env=clean_environment())
            print(f"{what}: {count / (time.monotonic() - began):,.0f} a second")

        for what, make, count, days in (("results", _result, _RESULTS, 6), ("bodies", _body, _BODIES, 2)):
            lines = (json.dumps(make(*run)) for run in _runs(count, now - timedelta(days=days)))
            (folder / what).write_text("\n".join(lines))
            timed(f"import of {what}", count, "import", folder / what)
        timed("export, gzipped", _RESULTS + _BODIES, "export", folder / "all.gz")

        began, headers = time.monotonic(), {"Authorization": f"Bearer {stack.token}"}
        for run in _runs(_SENT, now - timedelta(hours=1)):
            answer = requests.put(f"{stack.url}/ingest/pscheduler", json=_body(*run), headers=headers, timeout=30)
            assert answer.json()["stored"] == 1
        print(f"archiver requests, one at a time: {_SENT / (time.monotonic() - began):,.0f} a second")


if __name__ == "__main__":
    main()
