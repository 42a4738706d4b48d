from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from dashboard.accounts.tokens import issue_api_token

START = datetime(2026, 3, 2, 10, tzinfo=UTC)
MESH = """\
hosts: {a: 192.0.2.1, b: 192.0.2.2, c: 192.0.2.3}
tests:
  owamp: {kind: latency, mesh: all, every: 60s}
  bulk: {kind: throughput, mesh: [a, b], every: 4h}
  path: {kind: trace, from: a, to: b, every: 10m}
grids:
  loss: {test: owamp, metric: loss, warning: 0.1%, critical: 1%}
  delay: {test: owamp, metric: delay, warning: 25ms, critical: 50ms}
  speed: {test: bulk, metric: throughput, warning: 800Mbps, critical: 100Mbps}
"""


def result(source="a", dest="b", ago_s=0, **fields):
    """A clean latency result, unless told otherwise."""
    usual = {"test": "owamp", "time": (timezone.now() - timedelta(seconds=ago_s)).isoformat(), "outcome": "measured"}
    if fields.get("test", "owamp") == "owamp" and "error" not in fields:
        usual |= {"sent": 600, "lost": 0, "delay_ms": {"min": 12.0, "median": 12.2, "p95": 12.6, "max": 14.1}}
    return usual | {"source": source, "dest": dest} | ({"outcome": "failed"} if "error" in fields else {}) | fields


def clean_results(hosts="abc"):
    return [result(source, dest) for source in hosts for dest in hosts if source != dest]


class Centre:
    """The centre through its HTTP routes, on a clock that the test moves."""

    def __init__(self, clock):
        self.clock = clock
        self.anyone = Client(SERVER_NAME="localhost")
        self.admin = self.holder_of(issue_api_token("admin", "admin"))

    def holder_of(self, token):
        return Client(SERVER_NAME="localhost", headers={"Authorization": f"Bearer {token}"})

    def agent(self, name):
        return self.holder_of(self.admin.post(f"/api/v1/hosts/{name}/token").json()["token"])

    def wait(self, seconds):
        self.clock.shift(seconds)

    def apply(self, text):
        self.wait(0.001)
        answer = self.admin.put("/api/v1/mesh", text).json()
        assert "error" not in answer
        self.wait(-0.001)
        return answer

    def post(self, *results, client=None):
        return (client or self.admin).post("/api/v1/results", list(results), "application/json").json()

    def get(self, path, **query):
        return self.anyone.get(path, query)

    def cell(self, grid="loss", source="a", dest="b"):
        return self.get(f"/api/v1/grids/{grid}", source=source, dest=dest).json()["cells"][0]

    def letters(self, grid="loss"):
        return self.get("/api/v1/wall", grid=grid).json()["grids"][0]["states"]

    def nagios(self, path, **query):
        response = self.get(f"/nagios/{path}", **query)
        return response.status_code, response.content.decode()

    def series(self, **query):
        drawn = self.get("/api/v1/pairs/a/b", **query).json()["series"]
        return {one["test"]: one for one in drawn if one["source"] == "a"}

    def check_in(self, agent, **status):
        return agent.post("/api/v1/agent/check-in", status, "application/json").json()["plan"]

    def join(self, *agents):
        """Check in as working agents do, until all have the current plan. Returns the plans."""
        status = {"takes_commands": True, "listening": {"owamp_port": 861, "twamp_port": 862, "iperf3_port": 5201}}
        for agent in agents:
            self.check_in(agent, **status)
        plans = [self.check_in(agent, **status) for agent in agents]
        for agent, plan in zip(agents, plans, strict=True):
            assert self.check_in(agent, plan_version=plan["version"], **status) is None
        return plans


@pytest.fixture
def centre(db):
    with time_machine.travel(START, tick=False) as clock:
        centre = Centre(clock)
        centre.apply(MESH)
        yield centre
