"""A generated mesh whose results arrive spread over each interval, as real ones do, while the correlator runs."""

import zlib

from django.utils import timezone

from alerts.incidents.correlate import correlate
from probes.centre.catalog import current_catalog
from probes.models import Host
from tests.centre.conftest import result

STEP_S = 10
OWAMP = "  owamp: {kind: latency, mesh: all, every: 60s}\n"
REFUSED = {"error": "cannot reach OWAMP: connection refused"}
_HEALTHY = {
    "latency": {},
    "throughput": {"throughput_bps": 9e8},
    "rtt": {"sent": 10, "lost": 0, "delay_ms": {"min": 9}},
}


class World:
    """Each of `faults` takes (test, source, dest) and gives fields for that result, or None to leave it alone."""

    def __init__(self, centre, count=6, tests=OWAMP, grids="", agents=True, site=lambda n: f"S{n}", stride=1):
        self.stride = stride  # steps between passes of the correlator, for long timelines
        self.centre, self.hosts = centre, [f"h{n}" for n in range(1, count + 1)]
        lines = [f"  h{n}: {{address: 198.51.100.{n}, site: {site(n)}}}\n" for n in range(1, count + 1)]
        self.text = f"hosts:\n{''.join(lines)}tests:\n{tests}{grids and 'grids:'}\n{grids}"
        centre.apply(self.text)
        self.agents, self.dead, self.faults, self.elapsed_s = agents, set(), [], 0
        self.watching, self.receiving, self.after_step = True, True, lambda: None
        centre.post(*(self._result(info) for info in current_catalog().series.values() if info.active))
        self.run(90)

    def _result(self, info):
        fields = _HEALTHY[info.kind]
        if {info.source, info.dest} & self.dead:
            fields = {"sent": 10, "lost": 10} if info.kind == "rtt" else REFUSED
        for fault in self.faults:
            if extra := fault(info.test, info.source, info.dest):
                fields = extra if "error" in extra else _HEALTHY[info.kind] | extra
        return result(info.source, info.dest, test=info.test, **fields)

    def _due(self, catalog):
        for info in catalog.series.values():
            if info.active and not (self.agents and catalog.runner(info) in self.dead):
                steps = catalog.mesh.tests[info.test].every_s // STEP_S
                if (self.elapsed_s // STEP_S + zlib.crc32(f"{info.source} {info.dest}".encode())) % steps == 0:
                    yield info

    def run(self, seconds):
        catalog = current_catalog()
        for left in range(seconds // STEP_S, 0, -self.stride):
            due = []
            for _ in range(min(left, self.stride)):
                self.centre.wait(STEP_S)
                self.elapsed_s += STEP_S
                due += self._due(catalog)
            if self.receiving:
                if self.agents:
                    Host.objects.exclude(name__in=self.dead).update(last_seen=timezone.now())
                assert not self.centre.post(*map(self._result, due))["rejected"]
            if self.watching:
                correlate(timezone.now())
            self.after_step()

    def lose(self, packets, where, test="owamp"):
        self.faults.append(lambda name, source, dest: name == test and where(source, dest) and {"lost": packets})
        return self.faults[-1]

    def incidents(self, state="open", **query):
        """Oldest first."""
        return self.centre.get("/api/v1/incidents", state=state, **query).json()["incidents"][::-1]

    def only(self, state="open"):
        (incident,) = self.incidents(state)
        return incident

    def summaries(self, state="open"):
        return [incident["summary"] for incident in self.incidents(state)]

    def timeline(self, incident):
        return [event["kind"] for event in self.centre.get(f"/api/v1/incidents/{incident['id']}").json()["timeline"]]

    def act(self, incident, action, **body):
        return self.centre.admin.post(f"/api/v1/incidents/{incident['id']}/{action}", body, "application/json").json()
