"""Confirming findings through the API and the calendar, with agents that answer as they are told."""

from datetime import timedelta

import msgspec
import pytest
from django.utils import timezone

from alerts.diagnosis.finding import Finding, Link
from alerts.findings.confirm import confirming
from alerts.findings.models import ConfirmingTest, StoredFinding
from alerts.models import Transition
from dashboard.tasks import confirm_by_policy
from probes.centre import booking
from probes.mesh.model import Path, Spec
from probes.models import Host, Reservation, Run, Series
from probes.simulation.measure import measure
from probes.simulation.world import World
from probes.storage import paths
from tests.centre.conftest import START, result
from tests.centre.people import audited, person
from tests.centre.test_findings import BULK, PMTU, TESTS, Live

MESH = """\
hosts: {a: 192.0.2.1, b: 192.0.2.2, c: 192.0.2.3, d: 192.0.2.4}
tests:
  owamp: {kind: latency, mesh: [a, b], every: 60s}
  throughput: {kind: throughput, mesh: [a, b], every: 4h, bandwidth: 1Gbps}
  path: {kind: trace, from: a, to: [b, c], every: 10m}
"""
NEAR, FAR = Link("198.51.100.1", "198.51.100.2"), Link("198.51.100.2", "198.51.100.3")
LOSS = Finding(
    cause="link-loss",
    summary="2% loss on 198.51.100.1 → 198.51.100.2 or 198.51.100.2 → 198.51.100.3",
    suspects=[NEAR, FAR],
    pairs=[("a", "b")],
    since=START - timedelta(minutes=5),
    confidence=0.9,
)
FIREWALL = Finding(cause="firewall", summary="Fast flows into b", hosts=["b"], pairs=[("a", "b"), ("c", "d")])


def stored(finding):
    plain, now = msgspec.json.decode(msgspec.json.encode(finding)), timezone.now()
    return StoredFinding.objects.create(opened=now, changed=now, diagnosed=plain, shown=plain)


def far_link_loses(run):
    return {"sent": 1000, "lost": 21 * ((run.source, run.dest) == ("a", "b"))}


class Desk:
    def __init__(self, centre, number):
        self.centre, self.url, self.number = centre, f"/api/v1/findings/{number}/tests", number

    def click(self):
        return self.centre.admin.post(self.url).json()

    def look(self):
        return self.centre.get(self.url).json()

    def finding(self):
        return StoredFinding.objects.get(pk=self.number).finding

    def step(self, answer):
        """The booked run is answered, and the worker comes round twice."""
        run = Run.objects.on_demand().get(status=Run.Status.BOOKED)
        self.centre.clock.move_to(run.end)
        Host.objects.filter(takes_commands=True).update(last_seen=timezone.now())
        fields = {"test": None, "source": run.source, "dest": run.dest, "run": run.id}
        assert self.centre.post(result(**(answer(run) | fields)))["stored"] == 1
        for _ in range(2):
            confirming.advance(timezone.now())

    def finish(self, answer):
        while Run.objects.on_demand().filter(status=Run.Status.BOOKED).exists():
            self.step(answer)
        return self.look()["round"]


def set_up(centre, finding=LOSS, mesh=MESH):
    centre.apply(mesh)
    centre.join(*map(centre.agent, "abcd"))
    routes = {"b": [NEAR.start, NEAR.end, FAR.end, "192.0.2.2"], "c": [NEAR.start, NEAR.end, "192.0.2.3"]}
    centre.post(
        *(result(ago_s=60 * n, lost=12) for n in range(3)),
        *(result("a", dest, test="path", hops=[[x] for x in hops], reached=True) for dest, hops in routes.items()),
        result(test="throughput", throughput_bps=40e6, retransmits=70),
        result("b", "a", test="throughput", throughput_bps=917e6, retransmits=0),
    )
    paths.catch_up()
    return Desk(centre, stored(finding).id)


@pytest.fixture
def desk(centre):
    return set_up(centre)


def test_one_click_narrows_the_suspects_and_is_audited_once(desk):
    before = desk.look()
    clicks = [desk.click()["started"], desk.click()["started"]]
    asked = desk.finish(far_link_loses)

    assert [trial["key"] for trial in before["plan"]["trials"]] == ["again", "back", "half-1", "large"]
    assert (before["round"], before["may_run"], clicks) == (None, False, [True, False])
    assert Run.objects.on_demand().count() == 4
    assert [trial["answer"] for trial in asked["trials"]] == ["yes", "no", "no", "no"]
    finding = desk.finding()
    assert (asked["verdict"], finding.suspects) == ("confirmed", [FAR])
    assert finding.summary == "2% loss on 198.51.100.2 → 198.51.100.3"
    assert finding.confidence > LOSS.confidence
    assert "21 of 1,000 packets lost" in " ".join(finding.evidence)
    assert confirming.with_test_results(StoredFinding.objects.get(), LOSS) == finding
    assert audited(desk.centre, "actor", "target", action="finding") == [("admin", f"finding {desk.number}")]


def test_only_an_operator_with_the_pages_token_starts_tests_or_names_hops(desk):
    viewer, operator = (person(desk.centre, role) for role in ("viewer", "operator"))
    agent, token = desk.centre.agent("a"), operator.csrf

    for method, path in (("POST", f"findings/{desk.number}/tests"), ("PUT", "names")):
        operator.csrf = ""
        refused = [one.write(method, path, names=[]) for one in (viewer, operator)]
        assert [one.status_code for one in (*refused, agent.generic(method, f"/api/v1/{path}"))] == [403] * 3
        operator.csrf = token
        assert operator.write(method, path, names=[]).status_code == 200


def test_a_refusal_is_no_evidence(desk):
    desk.click()
    asked = desk.finish(lambda run: {"error": "b refused: no tests before 18:00", "error_code": "refused"})

    assert asked["verdict"] == "untested"
    assert [trial["status"] for trial in asked["trials"]] == ["untested", "skipped", "skipped", "skipped"]
    assert asked["trials"][0]["reason"] == "b refused: no tests before 18:00"
    assert desk.finding() == LOSS


def test_an_absent_agent_is_named_before_and_after_the_click(desk):
    Host.objects.filter(name="c").update(takes_commands=False)
    notes = desk.look()["plan"]["notes"]
    desk.click()
    half = desk.finish(far_link_loses)["trials"][2]

    assert notes == ["The agent on c is not taking commands now."]
    assert (half["status"], half["reason"]) == ("untested", "the agent on c is not taking commands now")
    assert desk.finding().suspects == [NEAR, FAR]


def test_a_run_missed_twice_ends_the_round_and_leaves_the_last_answers_standing(desk):
    desk.click()
    desk.finish(far_link_loses)
    desk.click()
    for _ in range(2):
        assert desk.look()["round"]["running"]
        desk.centre.wait(20)
        Host.objects.update(last_seen=timezone.now())
        booking.tick(timezone.now(), lambda host, order: None)
        confirming.advance(timezone.now())

    asked = desk.look()["round"]
    assert (asked["number"], asked["running"], asked["verdict"]) == (2, False, "untested")
    assert desk.finding().suspects == [FAR]


@pytest.mark.parametrize("change", ["closed", "merged", "cause"])
def test_tests_stop_when_their_finding_changes(desk, change):
    desk.click()
    other = msgspec.to_builtins(msgspec.structs.replace(LOSS, cause="congestion"))
    fields = {"diagnosed": other, "shown": other} if change == "cause" else {"closed": timezone.now()}
    merged_into = stored(LOSS) if change == "merged" else None
    StoredFinding.objects.filter(pk=desk.number).update(**fields, merged_into=merged_into)

    asked = desk.finish(far_link_loses)

    assert (asked["verdict"], change in asked["out_of_date"], Run.objects.on_demand().count()) == (None, True, 1)
    assert not desk.finding().evidence
    assert ("error" in desk.click()) == (change != "cause")


def test_answers_lapse_after_a_day_or_when_the_fault_comes_back(desk):
    desk.click()
    desk.finish(far_link_loses)
    row, now = StoredFinding.objects.get(), timezone.now()

    assert confirming.with_test_results(row, LOSS, now + timedelta(hours=25)) == LOSS
    row.spells, again = [[LOSS.since, now]], msgspec.structs.replace(LOSS, since=now)
    assert confirming.with_test_results(row, again) == again


def test_heavy_tests_follow_what_came_before_and_stay_out_of_the_grids(centre):
    desk = set_up(centre, FIREWALL)
    transitions, cost = Transition.objects.count(), desk.look()["plan"]["bytes"]

    def firewall(run):
        spec = run.spec
        if spec["protocol"] == "udp":
            rate_bps = 100e6 * spec["streams"]
            return {"throughput_bps": rate_bps, "sent": 1000, "lost": 1000 - round(1000 * rate_bps / 825e6)}
        rate_bps = spec["pacing_bps"] or (917e6 if run.source == "b" else 40e6)
        return {"throughput_bps": rate_bps, "retransmits": 70 * (rate_bps == 40e6)}

    desk.click()
    asked = desk.finish(firewall)

    assert (asked["verdict"], asked["trials"][-1]["spec"]["pacing_bps"]) == ("confirmed", 80e6)
    assert sum(trial["bytes"] for trial in asked["trials"]) <= cost
    assert "pace senders at 80 Mbit/s" in desk.finding().next_step
    assert not Run.objects.on_demand().filter(series__isnull=False).exists()
    assert Transition.objects.count() == transitions
    assert {*Reservation.objects.values_list("machine", flat=True)} == {"a", "b", "c"}


def test_an_unknown_finding_is_a_404(desk):
    assert desk.centre.admin.post("/api/v1/findings/999999/tests").status_code == 404
    assert desk.centre.get(f"/api/v1/findings/{2**70}/tests").status_code == 404


@pytest.mark.parametrize(
    ("policy", "rounds"),
    [
        ("", 0),
        ("{automatic: true, after: 10m}", 0),
        ("{automatic: true, after: 0s, causes: [mtu]}", 0),
        ("{automatic: true, after: 0s, data_per_day: 1MB}", 0),
        ("{automatic: true, after: 0s, time_per_day: 100s}", 1),
        ("{automatic: true, after: 0s}", 2),
    ],
)
def test_the_policy_tests_each_finding_once_within_its_budget(centre, policy, rounds):
    desk = set_up(centre, mesh=MESH + f"confirming: {policy}\n")
    stored(LOSS)
    for _ in range(3):
        confirm_by_policy()
        confirm_by_policy()
        desk.finish(far_link_loses)

    assert ConfirmingTest.objects.filter(position=0).count() == rounds
    assert len(audited(centre, "target", action="finding")) == rounds


def test_the_policy_waits_for_the_end_of_maintenance(centre):
    set_up(centre, mesh=MESH + "confirming: {automatic: true, after: 0s}\n")
    window = {"hosts": ["b"], "duration": "10s", "reason": "work"}
    centre.admin.post("/api/v1/maintenance", window, "application/json")

    confirm_by_policy()
    assert not ConfirmingTest.objects.exists()
    centre.wait(11)
    confirm_by_policy()
    assert ConfirmingTest.objects.exists()


@pytest.mark.parametrize("cause", ["link-loss", "window-limited", "rate-limited", "host-down", "mtu"])
def test_a_simulated_fault_is_found_and_then_confirmed(centre, cause):
    live = Live(centre, tests=TESTS + BULK.replace("1h", "15m") + PMTU)
    live.plant(cause, -20)
    (found,) = [live.until(minute) for minute in (8, 9, 10)][-1]
    centre.join(
        *(centre.agent(name) for name in live.network.hosts if name not in found["hosts"] * (cause == "host-down"))
    )
    Series.objects.update(due=None)
    world, desk = World(live.network, live.faults, seed=live.seed), Desk(centre, found["id"])

    def simulated(run):
        spec, slot_s = msgspec.convert(run.spec, Spec), (run.end - run.start).total_seconds()
        (made,) = measure(world, Path(run.source, run.dest, 4), spec, [run.start.timestamp()], slot_s)
        return msgspec.to_builtins(made)

    assert desk.click()["simulated"]
    asked = desk.finish(simulated)

    assert (asked["verdict"], desk.finding().cause) == ("confirmed", cause), asked["trials"]
