"""Predictions from stored measurements: the pair's what-if, and the grid of shares."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from probes.models import Host
from tests.centre.conftest import result

HOSTS = "hosts: {a: 192.0.2.1, b: 192.0.2.2, c: 192.0.2.3}\n"
TESTS = """tests:
  owamp: {kind: latency, mesh: all, every: 60s}
  bulk: {kind: throughput, mesh: all, every: 1h, omit: 2s}
  path: {kind: trace, tool: tracepath, mesh: all, every: 10m}
"""
GRID = "grids:\n  share: {test: bulk, metric: predicted}\n"
FACTS = {
    "interfaces": [{"name": "eth0", "speed_bps": 1e9, "mtu": 1500}],
    "tcp_read_max_bytes": 2**26,
    "tcp_write_max_bytes": 2**26,
    "congestion": "reno",
}
LOSSY_BPS = 1448 * 8 / 0.05 * (1.5 * 600) ** 0.5  # one packet in 600, at 50 ms
CLEAN_BPS = 1e9 * 1448 / 1538


def probe(centre, lost=0, minutes=10, delay_ms=25, ends=("a", "b")):
    fields = {"delay_ms": {"median": delay_ms}}
    results = [result(*ends, 60 * n, lost=lost, **fields) for n in range(minutes)]
    results += [result(*ends[::-1], 60 * n, **fields) for n in range(minutes)]
    assert not centre.post(*results)["rejected"]
    Host.objects.update(facts=FACTS, last_seen=timezone.now())


def run(centre, bps, **fields):
    centre.wait(1)
    assert centre.post(result(test="bulk", throughput_bps=bps, **fields))["stored"] == 1
    return centre.cell("share")


def what_if(centre, **query):
    return centre.get("/api/v1/pairs/a/b/prediction", **query).json()


@pytest.fixture
def centre(centre):
    centre.apply(HOSTS + TESTS + GRID)
    return centre


def test_the_api_answers_as_the_command_does(centre):
    found = centre.get("/api/v1/predict", rtt="50ms", loss="0.0046%", mss="1460").json()
    refused = centre.get("/api/v1/predict", rtt="50ms", loss="1%", most_loss="much")

    assert (found["throughput_bps"], found["limited_by"]) == (pytest.approx(42.2e6, rel=0.001), "loss")
    assert (refused.status_code, refused.json()["error"][:10]) == (400, "most_loss:")


def test_each_run_is_set_beside_the_path_as_it_was_then(centre):
    probe(centre)
    run(centre, 9e8)
    then = timezone.now()
    centre.wait(7200)
    probe(centre, lost=1)
    run(centre, 4e6)
    centre.wait(1)
    centre.post(result(test="bulk", error="refused"))

    found = what_if(centre)

    assert [one["predicted_bps"] for one in found["runs"]] == pytest.approx([CLEAN_BPS, LOSSY_BPS])
    assert [one["residual_bps"] for one in found["runs"]] == pytest.approx([9e8 - CLEAN_BPS, 4e6 - LOSSY_BPS])
    assert (found["failed_runs"], found["answer"]["limited_by"]) == (1, "loss")
    assert what_if(centre, at=then.isoformat())["answer"]["limited_by"] == "capacity"
    again = centre.get("/api/v1/predict", **{name: one["text"] for name, one in found["inputs"].items()}).json()
    assert again["throughput_bps"] == pytest.approx(found["answer"]["throughput_bps"], rel=0.001)


def test_a_path_with_no_fresh_probes_has_no_answer(centre):
    probe(centre)
    centre.wait(181)

    found = what_if(centre)

    assert (found["answer"], found["inputs"]["rtt"]["text"], found["inputs"]["loss"]["text"]) == (None, "", "")
    assert "unknown IPv4 TCP test" in what_if(centre, test="owamp")["error"]


def test_a_new_route_and_a_measured_mtu_count_at_once(centre):
    probe(centre, minutes=30)
    centre.wait(180)
    probe(centre, minutes=3, delay_ms=40)
    centre.post(result(test="path", hops=[["192.0.2.2"]], reached=True, path_mtu=1400))

    inputs = what_if(centre)["inputs"]

    assert (inputs["rtt"]["value"], inputs["mss"]["value"]) == (80, 1348)


@pytest.mark.parametrize(("share", "state"), [(0.51, "ok"), (0.49, "warning"), (0.19, "critical"), (0, "critical")])
def test_the_share_colours_the_cell(centre, share, state):
    probe(centre, lost=1)

    cell = run(centre, share * LOSSY_BPS)

    assert (cell["state"], cell["value"], cell["unit"]) == (state, pytest.approx(100 * share), "%")
    assert ("of 6.95 Mbit/s, limited by 0.17% loss at 50 ms" if share else "got nothing") in cell["reason"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda centre: centre.wait(181), "no probes measured the path's loss"),
        (lambda _: Host.objects.filter(name="b").update(facts=None), "capacity is not known"),
        (lambda _: Host.objects.update(last_seen=timezone.now() - timedelta(hours=2)), "capacity is not known"),
        (lambda _: Host.objects.update(facts=FACTS | {"tcp_read_max_bytes": None}), "set `window`"),
        (lambda _: Host.objects.update(facts=FACTS | {"congestion": "htcp"}), "set `congestion`"),
    ],
)
def test_a_cell_is_not_green_with_an_input_missing_or_stale(centre, spoil, words):
    centre.apply(HOSTS + TESTS + GRID.replace("}", ", confirm: 3}"))
    probe(centre)
    assert run(centre, 9e8)["state"] == "ok"

    spoil(centre)
    cell = run(centre, 9e8)

    assert (cell["state"], cell["value"]) == ("pending", None)
    assert words in cell["reason"]
    assert centre.nagios("share/a/b")[1].startswith("MESHGLASS UNKNOWN")


def test_losing_the_prediction_ends_no_problem(centre):
    probe(centre)
    run(centre, 1e7)
    centre.wait(600)

    cell = run(centre, 9e8)

    assert (cell["state"], cell["value"]) == ("critical", None)
    assert "no prediction" in cell["reason"]
    probe(centre)
    assert run(centre, 9e8)["state"] == "ok"


def test_a_new_capacity_judges_stored_runs_again(centre):
    probe(centre)
    assert run(centre, 9e7)["state"] == "critical"

    centre.apply(HOSTS + TESTS + GRID + "  speed: {test: bulk, overrides: [{host: b, capacity: 100Mbps}]}\n")

    assert centre.cell("share")["value"] == pytest.approx(900 * 1e8 / CLEAN_BPS)


def test_a_sites_latency_host_speaks_for_its_throughput_host(centre):
    ends = {"a": "A", "b": "B", "a2": "A", "b2": "B"}
    hosts = "".join(f"  {name}: {{address: 192.0.2.{n}, site: {ends[name]}}}\n" for n, name in enumerate(ends, 1))
    tests = TESTS.replace("latency, mesh: all", "latency, mesh: [a2, b2]")
    centre.apply(f"hosts:\n{hosts}{tests}{GRID}")
    probe(centre, lost=1, ends=("a2", "b2"))

    assert run(centre, LOSSY_BPS)["value"] == pytest.approx(100)


def test_the_past_and_the_sparkline_show_shares(centre):
    probe(centre, lost=1)
    run(centre, 0.3 * LOSSY_BPS)
    at = (timezone.now() + timedelta(seconds=1)).isoformat()
    centre.wait(600)

    (cell,) = centre.get("/api/v1/grids/share", source="a", dest="b", at=at).json()["cells"]
    detail = centre.get("/api/v1/wall/cell", grid="share", source="a", dest="b").json()

    assert (cell["state"], cell["value"]) == ("warning", pytest.approx(30))
    assert [value for _, value in detail["points"]] == [pytest.approx(30)]


def test_udp_has_no_prediction(centre):
    text = HOSTS + TESTS.replace("omit: 2s", "protocol: udp, bandwidth: 10Mbps") + GRID

    assert "'predicted'" in centre.admin.put("/api/v1/mesh", text).json()["error"]


def test_predictions_cost_three_queries_a_batch_and_none_without_the_grid(centre):
    def queries(test, pairs, **fields):
        centre.wait(1)
        with CaptureQueriesContext(connection) as made:
            assert centre.post(*(result(*pair, test=test, **fields) for pair in pairs))["stored"] == len(pairs)
        return len(made)

    def costs():
        centre.cell("owamp-loss")  # reads the new mesh
        few, many = (queries("bulk", pairs, throughput_bps=1e8) for pairs in (["ab"], ["ab", "ac", "bc", "ca"]))
        return few, many, queries("owamp", ["ab"])

    costs()
    few, many, latency = costs()
    centre.apply(HOSTS + TESTS)
    costs()

    assert costs() == (few - 3, many - 3, latency)
    assert few == many
