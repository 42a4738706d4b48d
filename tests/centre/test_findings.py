"""Continuous diagnosis, on simulated networks whose results are stored as they would arrive."""

from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone
from msgspec.structs import replace

from alerts.diagnosis import whole
from alerts.diagnosis.diagnose import diagnose
from alerts.findings import life
from alerts.findings.diagnoser import Diagnoser
from alerts.findings.models import StoredFinding
from alerts.findings.window import Scope, Window
from probes.centre.catalog import current_catalog
from probes.models import Host
from probes.simulation import noise
from probes.simulation.generate import random_fault, random_network
from probes.simulation.measure import measure
from probes.simulation.world import World
from probes.storage.write import Entry, store
from tests.centre.conftest import START

T0 = START.timestamp()
TESTS = "  owamp: {kind: latency, mesh: all, every: 60s}\n  path: {kind: trace, mesh: all, every: 10m}\n"
BULK = "  bulk: {kind: throughput, mesh: all, every: 1h}\n"
PMTU = "  pmtu: {kind: trace, tool: tracepath, mesh: all, every: 30m}\n"


class Live:
    """Minutes count from START, before which there is an hour of results."""

    def __init__(self, centre, hosts=5, seed=3, tests=TESTS, **shape):
        self.centre, self.seed, self.tests = centre, seed, tests
        self.network = random_network(hosts, seed, **shape)
        self.apply(self.network.hosts)
        self.faults, self.done, self.diagnoser, self.dead = [], {}, Diagnoser(), set()

    def apply(self, hosts):
        lines = "".join(f"  {name}: {self.network.address(name, 4)}\n" for name in hosts)
        self.centre.apply(f"simulated: true\nhosts:\n{lines}tests:\n{self.tests}")

    def plant(self, cause, start, end=np.inf, size=None, seed=1):
        self.faults.append(random_fault(self.network, cause, seed, T0 + 60 * start, T0 + 60 * end, size))
        return self.faults[-1]

    def until(self, minute, arriving=lambda info: True, late=True):
        """Results that do not arrive now come with the next that do, or if not `late`, never."""
        self.centre.clock.move_to(START + timedelta(minutes=minute))
        world, now, catalog = World(self.network, self.faults, seed=self.seed), T0 + 60 * minute, current_catalog()
        entries = []
        for info in (info for info in catalog.series.values() if info.active):
            test = catalog.mesh.tests[info.test]
            if arriving(info):
                after, phase = self.done.get(info.id, T0 - 3600), int(noise.fraction(*info[1:5]) * test.every_s)
                turns = np.arange((after - phase) // test.every_s + 1, (now - phase) // test.every_s + 1)
                made = measure(world, info.path, test.spec, phase + test.every_s * turns, test.every_s, detail=False)
                entries += [Entry(info, one.time.timestamp(), replace(one, test=info.test)) for one in made]
            if arriving(info) or not late:
                self.done[info.id] = now
        store(entries)
        up = [name for name in self.network.hosts if world.is_up(name, now) and name not in self.dead]
        Host.objects.filter(name__in=up).update(last_seen=timezone.now())
        self.diagnoser.run(timezone.now())
        return self.findings()

    def findings(self, state="open"):
        return self.centre.get("/api/v1/findings", state=state).json()["findings"]


@pytest.fixture
def live(centre):
    return Live(centre)


def minute_of(text):
    return (timezone.datetime.fromisoformat(text) - START).total_seconds() / 60


def test_no_findings_is_told_from_nothing_looking(live):
    def freshness():
        answer = live.centre.get("/api/v1/findings").json()
        return answer["checked_ago_s"], answer["checked_paths"], answer["simulated"]

    assert freshness() == (None, None, True)
    assert live.until(0) == []
    assert freshness() == (0, 20, True)
    assert live.until(10, lambda info: False) == []
    live.centre.wait(30)
    assert freshness() == (30, 0, True)


def test_a_finding_keeps_its_number_and_onset_and_closes_soon_after_its_fault(live):
    live.plant("link-loss", 2, 100, size=0.01)
    (first,) = live.until(15)
    assert (first["cause"], minute_of(first["since"])) == ("link-loss", pytest.approx(2.5, abs=1))
    assert live.until(16)[0]["changed"] == first["changed"]

    live.diagnoser = Diagnoser()
    for minute in (45, 70, 100):
        (later,) = live.until(minute)
        assert (later["id"], later["since"]) == (first["id"], first["since"])

    assert live.until(104) == []
    assert live.until(105) == live.until(140) == []
    (closed,) = live.findings("all")
    assert (closed["state"], minute_of(closed["until"])) == ("closed", pytest.approx(100.5, abs=1.1))


@pytest.mark.parametrize(("start", "older"), [(-100, True), (-20, False)])
def test_an_onset_at_the_edge_of_the_window_is_marked_as_a_bound(live, start, older):
    live.plant("link-loss", start, size=0.01)

    assert [one["may_be_older"] for one in live.until(0)] == [older]


def test_a_fault_that_comes_back_reopens_its_finding_and_takes_longer_to_close(live):
    live.plant("link-loss", 0, 10, size=0.02)
    live.plant("link-loss", 20, 26, size=0.02)
    (first,) = live.until(10)
    assert live.until(14) == []

    (again,) = live.until(25)

    assert (again["id"], minute_of(again["since"])) == (first["id"], pytest.approx(20.5, abs=1))
    assert "It has come back" in again["evidence"][-1]
    assert len(live.until(29)) == 1
    assert live.until(32) == []


def test_a_finding_is_not_closed_because_results_stopped(live):
    live.plant("link-loss", 0, 70, size=0.01)
    (first,) = live.until(10)

    for minute in (20, 60, 80):
        (held,) = live.until(minute, lambda info: False, late=False)
        assert (held["id"], held["summary"], held["against"][-1]) == (first["id"], first["summary"], life.UNWATCHED)

    assert len(live.until(81)) == 1
    assert live.until(87) == []


def test_tcp_tests_that_a_mended_fault_slowed_give_no_finding_later(centre):
    live = Live(centre, tests=TESTS + BULK)
    live.plant("link-loss", 0, 70, size=0.01)
    assert len(live.until(20)) == len(live.until(69)) == 1

    assert live.until(75) == live.until(120) == []


def test_a_dead_host_stays_found_after_its_last_result_has_left_the_window(live):
    host = live.plant("host-down", 0, 120).where
    assert live.until(5) == []  # it may be on its way back from an outage of ours
    (first,) = live.until(6)
    assert (first["cause"], first["hosts"]) == ("host-down", [host])

    (later,) = live.until(100)
    assert [later[key] for key in ("id", "since", "pairs")] == [first[key] for key in ("id", "since", "pairs")]
    live.until(122)
    assert live.until(128) == []


def test_an_outage_of_the_centre_and_a_backlog_give_no_finding(live):
    live.until(0)
    live.dead = {"host1"}
    live.until(20, lambda info: False)

    def without_host1(info):
        return "host1" not in info.path

    live.until(21, without_host1)
    live.dead = set()
    live.until(22, without_host1)
    live.until(25, without_host1)
    live.until(26)

    assert live.findings("all") == []


def test_maintenance_gives_no_finding_until_the_fault_outlasts_it(live):
    live.until(0)
    host = live.plant("host-down", 2).where
    window = {"hosts": [host], "duration": "30m", "reason": "work"}
    assert live.centre.admin.post("/api/v1/maintenance", window, "application/json").status_code < 300

    assert live.until(10) == live.until(20) == []
    live.until(31)
    assert [one["hosts"] for one in live.until(33)] == [[host]]


def test_taking_its_paths_out_of_the_mesh_closes_a_finding_and_says_so(live):
    host = live.plant("clock", 0).where
    assert [one["cause"] for one in live.until(10)] == ["clock"]

    live.apply([name for name in live.network.hosts if name != host])

    assert live.until(11) == live.until(20) == []
    assert [one["against"][-1] for one in live.findings("all")] == [life.REMOVED]


def test_loss_is_not_said_to_have_faded_when_only_traces_are_left_to_show_it(live):
    live.plant("link-loss", 0, size=0.01)
    assert len(live.until(10)) == 1

    live.tests = TESTS.splitlines(keepends=True)[1]
    live.apply(live.network.hosts)

    assert live.until(11) == []
    assert [one["against"][-1] for one in live.findings("all")] == [life.REMOVED]


def test_a_new_route_that_stays_becomes_the_usual_one(live):
    live.plant("route-change", 0)
    (first,) = live.until(15)
    live.until(80)
    assert live.until(86) == []

    (closed,) = live.findings("all")
    assert (first["cause"], closed["until"], closed["against"][-1]) == ("route-change", None, life.USUAL)


def test_the_list_is_paged_and_old_findings_expire(live):
    live.plant("link-loss", 0, size=0.01)
    live.plant("clock", 0)
    newer, older = live.until(15)
    get = live.centre.get

    page = get("/api/v1/findings", limit=1, brief=True).json()
    assert [(one["id"], len(one["pairs"]) <= 5) for one in page["findings"]] == [(newer["id"], True)]
    assert live.centre.anyone.get(page["next"]).json()["findings"][0]["id"] == older["id"]
    assert get(f"/api/v1/findings/{older['id']}").json().items() >= (older | {"simulated": True}).items()
    assert [get(f"/api/v1/findings{x}").status_code for x in ("/0", "?limit=0", "?state=x")] == [404, 400, 400]

    StoredFinding.objects.filter(id=older["id"]).update(closed=START - timedelta(days=401))
    live.until(16)
    assert get(f"/api/v1/findings/{older['id']}").status_code == 404


def gist(findings):
    return sorted((one.cause, one.hosts, sorted(one.suspects, key=str), set(one.pairs)) for one in findings)


@pytest.mark.parametrize(
    ("tests", "causes"),
    [
        (TESTS, ["link-loss", "host-down", "clock"]),
        (TESTS, ["route-change", "link-loss"]),
        (TESTS + BULK + PMTU, ["firewall", "window-limited", "mtu"]),
    ],
    ids=["hosts", "routes", "tcp"],
)
def test_screened_and_offline_diagnosis_agree(centre, monkeypatch, tests, causes):
    monkeypatch.setattr(whole, "_AT_RANDOM", 10)  # else the sample would be nearly all of so small a mesh
    live = Live(centre, 12, tests=tests, asymmetry=0.3, balanced=0.2)
    for seed, cause in enumerate(causes):
        live.plant(cause, -25 + 5 * seed if tests is TESTS else -100, seed=seed)
    live.diagnoser = Diagnoser(most_whole=0)
    live.until(-3, lambda info: info.dest != "host2")
    StoredFinding.objects.all().delete()
    live.until(0)  # from kept columns, with late results
    screened = [row.finding for row in StoredFinding.objects.open()]

    scope = Scope(current_catalog())
    offline = diagnose(Window(scope, [], timezone.now()).read(scope.series)[0])

    assert sorted(one.cause for one in offline) == sorted(causes)
    for (*place, pairs), (*offline_place, offline_pairs) in zip(gist(screened), gist(offline), strict=True):
        assert place == offline_place
        # Outside the sample, a path of a slow host is not asked why it is slow.
        assert pairs == offline_pairs or (place[0] == "window-limited" and pairs > offline_pairs)
