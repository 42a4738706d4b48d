"""Made-up bodies in the form that pScheduler's http archiver sends, and a centre for commands to call."""

import json
from datetime import timedelta

import msgspec
from django.utils import timezone

from probes.client import CentreError

A, B, C = "192.0.2.1", "192.0.2.2", "192.0.2.3"
SAID = {
    "latency": {"packets-sent": 600, "packets-lost": 0, "histogram-latency": {"12.2": 600}},
    "rtt": {"sent": 5, "lost": 0, "min": "PT0.009S", "mean": "PT0.009S", "max": "PT0.009S"},
    "throughput": {"summary": {"summary": {"throughput-bits": 9e8, "receiver-throughput-bits": 9e8}}},
    "trace": {"paths": [[{"ip": "198.51.100.1"}, {"ip": B}]]},
    "dns": {"time": "PT0.02S", "record": ["192.0.2.80"]},
    "http": {"time": "PT0.2S", "status": 200},
}


def body(kind="latencybg", source=A, dest=B, ago_s=0, said=None, task=None, tool=None, **spec):
    ends = {"dns": {"host": source, "nameserver": dest}, "http": {"host": source}}.get(kind)
    spec = (ends or {"source": source, "dest": dest}) | {key.replace("_", "-"): value for key, value in spec.items()}
    return {
        "schedule": {"start": (timezone.now() - timedelta(seconds=ago_s)).isoformat()},
        "test": {"type": kind, "spec": {key: value for key, value in spec.items() if value is not None}},
        "tool": {"name": tool},
        "participants": [source or "bare-name"],
        "reference": task and {"display-task-name": task},
        "result": {"succeeded": True} | SAID.get(kind.removesuffix("bg"), {}) | (said or {}),
    }


def send(centre, one, client=None, status=200, **headers):
    answer = (client or centre.admin).put("/ingest/pscheduler", json.dumps(one), headers=headers)
    assert answer.status_code == status
    return answer.json()


def unmatched(centre):
    return centre.admin.get("/api/v1/unmatched").json()


def stored(centre, **query):
    return centre.get("/api/v1/results", limit=5000, **query).json()["results"]


class InProcess:
    """Stands for probes.client.Centre. After `batches` of an import, the connection breaks."""

    def __init__(self, centre, batches=None):
        self.client, self.batches = centre.admin, batches

    def call(self, method, path, body=None, timeout_s=0):
        if method == "POST" and self.batches is not None:
            if not self.batches:
                raise CentreError("cannot reach the centre")
            self.batches -= 1
        data = body if isinstance(body, bytes) else msgspec.json.encode(body)
        answer = self.client.generic(method, f"/api/v1/{path}", data).json()
        if "error" in answer:
            raise CentreError(answer["error"])
        return answer
