"""Every tool's figures can colour a grid, and are kept with what the tool printed."""

import pytest
from django.utils import timezone

from probes.storage import retention
from tests.centre.conftest import result

PING = {"sent": 100, "lost": 20}
TRACE = {"hops": [["192.0.2.2"]], "reached": True}
LOAD = "label: load, warning: 2, critical: 4"


def only(centre, test, grid):
    centre.apply(
        f"hosts: {{a: 192.0.2.1, b: 192.0.2.2}}\ntests: {{t: {{mesh: all, {test}}}}}\ngrids: {{g: {{test: t, {grid}}}}}"
    )


@pytest.mark.parametrize(
    ("test", "grid", "fields", "state", "reason"),
    [
        ("kind: rtt", "metric: ipdv", PING | {"ipdv_ms": 80}, "warning", "differed by 80 ms"),
        ("kind: rtt", "metric: burstiness", PING | {"conditional_loss_percent": 75}, "critical", "75% of the next"),
        ("kind: rtt", "metric: burstiness", PING | {"lost": 0}, "ok", "No two packets were lost"),
        ("kind: rtt, tool: twamp", "metric: reordering", PING | {"reordered": 4}, "warning", "5% of packets"),
        ("kind: latency", "metric: duplicates", PING | {"duplicates": 1}, "warning", "1 packet arrived more"),
        ("kind: throughput", "metric: cpu", {"throughput_bps": 1, "receiver_cpu_percent": 99}, "critical", "99% of"),
        ("kind: trace, tool: tracepath", "metric: mtu", TRACE | {"path_mtu": 1492}, "warning", "up to 1492 bytes"),
        ("kind: trace, tool: tracepath", "metric: mtu", TRACE | {"reached": False}, "failed", "has no path MTU"),
        ("kind: dns, query: example.net", "", {"status": "ok", "time_ms": 1500}, "warning", "took 1500 ms"),
        ("kind: http", "", {"status": "critical", "answer": "500 Oops", "time_ms": 1}, "critical", "was: 500 Oops"),
        ("kind: plugin, plugin: p", "", {"status": "warning", "answer": "LOAD high"}, "warning", "was: LOAD high"),
        (
            "kind: plugin, plugin: p",
            f"metric: value, {LOAD}",
            {"status": "ok", "values": {"load": 3}},
            "warning",
            "load is 3",
        ),
        ("kind: plugin, plugin: p", f"metric: value, {LOAD}", {"status": "ok"}, "failed", "has no load"),
    ],
)
def test_a_metric_colours_its_grid(centre, test, grid, fields, state, reason):
    only(centre, test, grid)

    assert centre.post(result(test="t", **fields))["stored"] == 1

    assert centre.cell("g")["state"] == state
    assert reason in centre.nagios("g/a/b")[1]
    assert centre.get("/grids/g").status_code == 200


def test_performance_data_is_a_series(centre):
    only(centre, "kind: plugin, plugin: p", "")
    centre.post(*(result(test="t", ago_s=n, status="ok", values={"load": n, "a b": -1}) for n in (10, 30)))

    (point,) = centre.series(bucket="1h")["t"]["points"]

    assert point["values"] == {"load": [20, 10, 30], "a b": [-1, -1, -1]}


def test_raw_output_is_kept_for_a_time_and_the_result_for_longer(centre):
    raw = {"command": ["iperf3", "-c", 'odd "name"'], "output": "{\n}"}
    centre.post(result(test="bulk", error="cut short", **raw))

    def stored(**query):
        (one,) = centre.get("/api/v1/results", **query).json()["results"]
        return {key: one[key] for key in raw if key in one}

    assert (stored(), stored(raw="true")) == ({}, raw)
    centre.wait(5 * 86400)
    retention.expire(timezone.now())
    assert stored(raw="true") == {}


def test_a_change_in_a_hosts_facts_is_an_event_but_its_load_is_not(centre):
    agent = centre.agent("a")
    for mtu, load in ((9000, 0.5), (9000, 3), (1500, 1)):
        centre.check_in(agent, facts={"load": load, "interfaces": [{"name": "eth0", "speed_bps": 1e10, "mtu": mtu}]})
    centre.post(result("a", "b", delay_ms={"min": 60}), result("b", "a", delay_ms={"min": -10}))

    host = centre.get("/api/v1/hosts/a").json()

    assert [(event["fact"], event["old"], event["new"]) for event in host["events"]] == [("eth0 mtu", 9000, 1500)]
    assert host["paths"][0] == {"peer": "b", "rtt_ms": 50, "capacity_bps": 1e10}
    assert "9000 → 1500" in centre.get("/hosts/a").content.decode()
