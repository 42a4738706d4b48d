import pytest
from django.utils import timezone

from probes.centre import booking
from probes.models import Series
from tests.centre.conftest import MESH, result
from tests.centre.test_booking import overlap, run_for


@pytest.fixture
def agents(centre):
    agents = {name: centre.agent(name) for name in "abc"}
    centre.join(*agents.values())
    return agents


def ask(centre, test="bulk", source="a", dest="b", **settings):
    wish = {"test": test, "source": source, "dest": dest, "settings": settings}
    return centre.admin.post("/api/v1/runs", wish, "application/json").json()


def orders_of(run, sent):
    return {host: order for host, order in sent if order.run == run["id"]}


def test_a_run_waits_its_turn_behind_scheduled_ones_and_shows_its_progress(centre, agents):
    ((_, scheduled), _) = run_for(centre, 2, "abc")
    run = ask(centre, "iperf3", "c", "b", streams=4, duration="5s", dscp="scavenger")
    seen, sent = [], []
    for _ in range(20):
        seen.append(centre.get(f"/api/v1/runs/{run['id']}").json())
        sent += run_for(centre, 2, "abc")

    orders = orders_of(run, sent)

    assert not any(overlap(orders["b"], other) for other in [scheduled, *(o for _, o in sent if o.run != run["id"])])
    assert [(task.leads, task.spec.streams, task.spec.dscp) for task in (orders["c"].task, orders["b"].task)] == [
        (True, 4, 8),
        (False, 4, 8),
    ]
    assert list(dict.fromkeys(one["status"] for one in seen)) == ["booked", "running", "reporting"]
    assert any(0 < one["progress"] < 1 for one in seen)


@pytest.mark.parametrize(
    ("settings", "state"), [({}, "critical"), ({"duration": "10s"}, "critical"), ({"streams": 2}, "pending")]
)
def test_only_a_run_with_nothing_changed_joins_the_history(centre, agents, settings, state):
    run = ask(centre, **settings)
    task = orders_of(run, run_for(centre, 6, "abc"))["a"].task
    answer = result(test=task.test or None, throughput_bps=1e6, run=run["id"], output="raw")

    receipts = [centre.post(answer, client=agents["a"]) for _ in range(2)]

    assert [(receipt["stored"], receipt["duplicates"]) for receipt in receipts] == [(1, 0), (0, 1)]
    done = centre.get(f"/api/v1/runs/{run['id']}").json()
    assert (done["status"], done["result"]["throughput_bps"], done["result"]["output"]) == ("done", 1e6, "raw")
    assert centre.cell("speed")["state"] == state


def test_a_third_host_cannot_answer_a_run(centre, agents):
    run = ask(centre, "ping")

    receipt = centre.post(result(test=None, run=run["id"]), client=agents["c"])

    assert "no run" in receipt["rejected"][0]["error"]


def test_an_answer_must_fit_its_run(centre, agents):
    run = ask(centre, "iperf3")

    receipt = centre.post(result(test=None, run=run["id"]), result("b", "a", test=None, run=run["id"], error="x"))

    assert (receipt["stored"], len(receipt["rejected"])) == (0, 2)


def test_another_hosts_restart_does_not_hold_up_a_run(centre, agents):
    centre.check_in(agents["c"], clock_id="rebooted")

    assert orders_of(ask(centre), run_for(centre, 8, "ab")).keys() == {"a", "b"}


def test_a_run_with_no_result_ends_as_missed(centre, agents):
    run = ask(centre, "twamp")
    assert list(orders_of(run, run_for(centre, 6, "abc"))) == ["a"]
    centre.wait(300)

    booking.close_runs(timezone.now())

    assert centre.get(f"/api/v1/runs/{run['id']}").json()["status"] == "missed"


@pytest.mark.parametrize(
    ("wish", "error"),
    [
        ({"test": "iperf4"}, "Did you mean 'iperf"),
        ({"dest": "z"}, "unknown host 'z'"),
        ({"dest": "a"}, "two different hosts"),
        ({"strems": 2}, "strems: unknown key 'strems'. Did you mean 'streams'?"),
        ({"duration": "1h"}, "duration: 1h is out of range"),
        ({"protocol": "udp"}, "a UDP test does not slow down"),
        ({"test": "ping", "count": 1000, "interval": "10s"}, "is over 300 s"),
        ({"test": "dns"}, "the key 'query' is missing"),
    ],
)
def test_a_bad_wish_says_why(centre, agents, wish, error):
    assert error in ask(centre, **wish)["error"]


def test_a_silent_agent_or_a_long_queue_is_refused_at_once(centre, agents):
    assert all("id" in ask(centre) for _ in range(20))
    assert "already has 20 runs waiting" in ask(centre)["error"]
    centre.apply(MESH + "name: Renamed")
    centre.join(*agents.values())
    assert "id" in ask(centre)  # cancelled runs do not count
    centre.wait(60)
    assert ask(centre)["error"] == "the agent on a is not taking commands now"


def test_a_run_booked_before_its_host_was_removed_is_not_sent(centre, agents):
    run = ask(centre, "ping", "a", "c")

    centre.apply(MESH.replace(", c: 192.0.2.3", ""))
    centre.join(agents["a"], agents["b"])

    assert orders_of(run, run_for(centre, 10, "ab")) == {}


def test_a_busy_server_is_tried_again_soon(centre, agents):
    run_for(centre, 60, "abc")

    centre.post(result(test="bulk", error="the server is busy", error_code="server_busy"))

    assert (Series.objects.get(test="bulk", source="a").due - timezone.now()).total_seconds() == 120


def test_the_calendar_shows_each_hosts_runs_and_how_full_it_is(centre, agents):
    run_for(centre, 2, "abc")
    ask(centre, "ping", "c", "a")

    hosts = {host["name"]: host for host in centre.get("/api/v1/calendar").json()["hosts"]}

    assert [hosts[name]["planned_share"] for name in "abc"] == [40 / 14400, 40 / 14400, 0]
    assert [(run["kind"], run["on_demand"]) for run in hosts["a"]["runs"]] == [("throughput", False), ("rtt", True)]
    assert len(hosts["a"]["due"]) == 1
    assert "rtt, c → a: booked" in centre.get("/calendar").content.decode()
