"""The esmond API, as its archiver and its readers use it."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.utils import timezone

from dashboard.compat.esmond import registry, views, writing
from dashboard.compat.esmond.models import PartRun
from probes.storage import rollups
from tests.centre.conftest import MESH, START, result
from tests.centre.people import scoped_token
from tests.esmond_samples import LATENCY, TCP, TRACE, datum, metadata, raw_metadata

BASE = "/esmond/perfsonar/archive"
NOW = int(START.timestamp())
HREF = {"pscheduler-run-href": {"href": "https://a.example.net/run"}}
STRANGERS = {"source": "203.0.113.1", "input_source": "x.example.net", "measurement_agent": "203.0.113.1"}


class Archiver:
    def __init__(self, token):
        self.client = Client(SERVER_NAME="localhost", headers={"Authorization": f"Token {token}"})

    def send(self, method, path, body):
        return getattr(self.client, method)(BASE + path, body, "application/json")

    def register(self, *args, **fields):
        response = self.send("post", "/", metadata(*args, **fields))
        assert response.status_code == 201, response.text
        return response.json()["metadata-key"]

    def put(self, key, values, time=NOW):
        return self.send("put", f"/{key}/", {"data": [datum(time, values)]})

    def point(self, key, name, value, time=NOW):
        return self.send("post", f"/{key}/{name}/base", {"ts": time, "val": value}).status_code


@pytest.fixture
def archiver(centre):
    return Archiver(scoped_token(centre, "ingest"))


def get(centre, path="", **filters):
    response = centre.anyone.get(BASE + path, {name.replace("_", "-"): value for name, value in filters.items()})
    assert response["Content-Type"] == "application/json"
    return response


def keys(centre, **filters):
    return [one["metadata-key"] for one in get(centre, **filters).json()]


def own_key(centre, event_type="packet-loss-rate"):
    (key,) = keys(centre, source="a", destination="b", event_type=event_type)
    return key


def points(centre, path, **filters):
    return [(one["ts"] - NOW, one["val"]) for one in get(centre, path, **filters).json()]


def stored(centre, test="owamp"):
    return centre.get("/api/v1/results", test=test, source="a", dest="b").json()["results"]


def test_an_archived_run_colours_its_cells_and_can_be_read_back(centre, archiver):
    key = archiver.register()

    response = archiver.put(key, LATENCY | HREF | {"packet-rtt-subintervals": [], "packet-reorders": None})

    assert (response.status_code, response.content) == (201, b'""')
    assert (centre.cell("loss")["state"], centre.cell("delay")["value"]) == ("critical", 12.34)
    assert archiver.register() == key == own_key(centre)
    assert points(centre, f"/{key}/packet-loss-rate/base") == [(0, 0.02)]
    assert points(centre, f"/{key}/histogram-owdelay/statistics/0")[0][1]["minimum"] == 12.01
    assert not PartRun.objects.exists()


def test_a_failed_run_is_no_broken_network_and_lists_no_data(centre, archiver):
    key = archiver.register("trace")

    archiver.put(key, {"failures": {"error": "no such tool"}} | HREF)
    centre.post(result(test="path", hops=[[], []], reached=False, ago_s=60))

    assert keys(centre, event_type="packet-trace", time_range=600) == []
    assert keys(centre, event_type="failures", time_range=600) == [key]
    assert points(centre, f"/{key}/failures/base") == [(0, {"error": "pScheduler: no such tool"})]
    times = {one["event-type"]: one["time-updated"] for one in get(centre, f"/{key}").json()["event-types"]}
    assert (times["failures"], times["packet-trace"]) == (NOW, None)


def test_a_repeated_number_conflicts_and_costs_no_other_run(centre, archiver):
    key, trace = archiver.register("throughput"), archiver.register("trace")
    archiver.put(key, TCP)

    again = archiver.send("put", f"/{key}", {"data": [datum(NOW, {"throughput": 1}), datum(NOW - 9, TCP)]})

    assert (again.status_code, archiver.point(key, "throughput", 2)) == (409, 409)
    assert points(centre, f"/{key}/throughput/base") == [(-9, 942617924), (0, 942617924)]
    assert [archiver.point(trace, "packet-trace", TRACE["packet-trace"]) for _ in range(2)] == [201, 201]


def test_a_bad_value_is_named_and_the_rest_is_stored(centre, archiver):
    key = archiver.register()
    data = [datum(NOW, LATENCY | {"histogram-ttl": "x"}), datum(NOW + 9999, LATENCY), {"ts": "soon"}]

    response = archiver.send("put", f"/{key}/", {"data": data})

    assert response.status_code == 400
    assert re.fullmatch(r"data\[0\]: not a value of histogram-ttl: .* \(and 2 more\)", response.json()["detail"])
    assert [one["lost"] for one in stored(centre)] == [12]
    assert archiver.point(key, "packet-loss-rate", {"numerator": 1, "denominator": 0}, NOW - 5) == 400
    assert archiver.put(key, LATENCY | {"time-error-estimates": float("nan")}, NOW - 60).status_code == 201
    assert archiver.put("0" * 32, LATENCY).status_code == 404


@pytest.mark.parametrize("order", [1, -1])
def test_parts_of_a_run_end_as_one_result_with_no_wrong_colour_meanwhile(centre, archiver, order):
    key, seen = archiver.register(), set()

    for name, value in list(LATENCY.items())[::order]:
        assert archiver.point(key, name, value) == 201
        assert len(points(centre, f"/{key}/{name}/base")) == 1 or name == "histogram-ttl"
        seen.add((centre.cell("loss")["state"], centre.cell("delay")["state"]))

    assert seen == {("pending", "pending"), ("critical", "ok")}
    archiver.put(key, LATENCY, NOW - 60)
    whole, in_parts = stored(centre)
    assert in_parts | {"time": ""} == whole | {"time": ""}
    assert not PartRun.objects.exists()


def test_a_run_whose_other_parts_are_late_is_stored_and_then_completed(centre, archiver):
    key = archiver.register()
    archiver.point(key, "packet-loss-rate", LATENCY["packet-loss-rate"])
    archiver.point(key, "packet-count-sent", 600, NOW - 60)
    assert archiver.point(key, "packet-count-sent", 600, NOW - 60) == 409

    for wait_s, count in ((59, 0), (1, 1)):
        centre.wait(wait_s)
        writing.settle(timezone.now())
        assert len(stored(centre)) == count
    archiver.point(key, "histogram-owdelay", LATENCY["histogram-owdelay"])

    assert [(one["lost"], one["delay_ms"]["median"]) for one in stored(centre)] == [(12, 12.34)]
    writing.settle(timezone.now() + timedelta(hours=2))
    assert not PartRun.objects.exists()


def test_completing_a_run_does_not_count_its_loss_twice(centre, archiver):
    archiver.put(archiver.register("throughput"), TCP, NOW - 60)
    key = archiver.register()

    for name, value in LATENCY.items():
        archiver.point(key, name, value, NOW - 40)

    with connection.cursor() as cursor:
        cursor.execute("SELECT kind, amount FROM mishap")
        assert cursor.fetchall() == [("own_test", 12)]


def test_a_udp_rate_waits_for_its_loss(centre, archiver):
    centre.apply(MESH.replace("every: 4h", "every: 4h, protocol: udp, bandwidth: 1Gbps"))
    key = archiver.register("throughput", ["throughput", "packet-loss-rate"], ip_transport_protocol="udp")

    archiver.point(key, "throughput", 1e9)
    assert centre.cell("speed")["state"] == "pending"
    archiver.point(key, "packet-loss-rate", {"numerator": 95, "denominator": 100})

    assert (centre.cell("speed")["state"], centre.cell("speed")["value"]) == ("critical", 50)


def test_results_that_match_no_test_can_be_read_back(centre, archiver):
    key = archiver.register("throughput", **STRANGERS)

    assert [archiver.put(key, TCP).status_code for _ in range(2)] == [201, 409]

    assert keys(centre, source="X.example.net.", time_range=60, event_type="throughput") == [key]
    assert keys(centre, source="203.0.113.1", time_range=60, event_type="failures") == []
    assert points(centre, f"/{key}/throughput/averages/86400") == [(-36000, 942617924)]


def test_dns_arrives_raw_and_other_types_are_accepted_and_dropped(centre, archiver):
    centre.apply(MESH.replace("grids:", "  names: {kind: dns, from: a, to: c, query: example.net, every: 5m}\ngrids:"))
    tests = raw_metadata("dns", query="example.net", record="a", nameserver="192.0.2.3"), raw_metadata("clock\x00")
    dns, clock = (archiver.send("post", "", one).json()["metadata-key"] for one in tests)
    answer = {"pscheduler-raw": {"succeeded": True, "time": "PT0.02S", "record": "192.0.2.9"}}

    assert [archiver.put(key, answer).status_code for key in (dns, clock)] == [201, 201]

    assert keys(centre, pscheduler_dns_query="example.net", source="a", time_range=60) == [dns]
    assert points(centre, f"/{dns}/pscheduler-raw/base")[0][1]["time"] == "PT0.020000S"
    assert points(centre, f"/{clock}/pscheduler-raw/base") == []


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("{", "not JSON"),
        ([], "not esmond metadata"),
        (metadata(subject_type="pair"), "subject-type"),
        (metadata(source=None, input_source=None), "source is required"),
        (metadata(source="a\x00"), "source must be"),
        (metadata(events=["speed"]), "unknown event type 'speed'"),
        (metadata(note="x" * 20_000), "larger than the limit"),
        (
            metadata(
                event_types=[
                    {"event-type": "failures", "summaries": [{"summary-type": "average", "summary-window": 1}]}
                ]
            ),
            "no summary",
        ),
    ],
)
def test_bad_metadata_gets_one_line(archiver, body, complaint):
    response = archiver.send("post", "/", body)

    assert response.status_code == 400 and complaint in response.json()["detail"]


def test_the_metadata_table_is_bounded(centre, archiver, monkeypatch):
    monkeypatch.setattr(registry, "MOST", 2)
    idle, busy = archiver.register(n=1), archiver.register(n=2)
    assert archiver.send("post", "/", metadata(n=3)).status_code == 429

    centre.wait(3 * 86400)
    archiver.put(busy, LATENCY)
    archiver.register(n=3)

    assert [get(centre, f"/{key}/").status_code for key in (idle, busy)] == [404, 200]


def test_who_may_write_and_read(centre, archiver, settings):
    key = archiver.register()
    writes = [("post", "/", metadata()), ("put", f"/{key}/", {"data": [datum(NOW, LATENCY)]})]
    writes.append(("post", f"/{key}/packet-count-sent/base", {"ts": NOW - 60, "val": 1}))
    reader = Archiver(scoped_token(centre, "read", name="reader"))
    of_b, of_c = (Archiver(centre.admin.post(f"/api/v1/hosts/{host}/token").json()["token"]) for host in "bc")

    for sender, status in ((Archiver("wrong"), 401), (reader, 403), (of_c, 403), (of_b, 201)):
        assert [sender.send(*write).status_code for write in writes] == [status] * 3
    assert centre.anyone.post(BASE, metadata(), "application/json").status_code == 401
    assert archiver.client.delete(f"{BASE}/{key}/").status_code == 405

    tails = ["", "/packet-loss-rate", "/packet-loss-rate/base", "/histogram-owdelay/statistics"]
    paths = ["", *(f"/{key}{tail}" for tail in [*tails, "/histogram-owdelay/statistics/0"])]
    settings.PRIVATE = True
    for path in (*paths, *(f"{path}/" for path in paths)):
        refusal = get(centre, path)
        assert (refusal.status_code, list(refusal.json())) == (401, ["detail"])
        assert (reader.client.get(BASE + path).status_code, archiver.client.get(BASE + path).status_code) == (200, 403)


def test_one_measurement_is_listed_once_however_many_keys_it_has(centre, archiver):
    ours = own_key(centre)
    older, newer = archiver.register(tool_name="pscheduler/owping"), archiver.register()
    archiver.put(older, LATENCY)

    assert own_key(centre) == newer
    assert keys(centre, tool_name="pscheduler/owping") == [older]
    assert keys(centre, metadata_key=ours) == [ours]
    assert all(points(centre, f"/{key}/packet-count-lost/base") == [(0, 12)] for key in (ours, older, newer))

    centre.apply(MESH.replace("grids:", "  twin: {kind: latency, mesh: [a, b], every: 60s}\ngrids:"))
    archiver.put(newer, LATENCY, NOW + 1)
    assert len(stored(centre, "twin")) == 1
    assert keys(centre, source="a", destination="b", event_type="packet-loss-rate", time_range=60) == [newer]


def test_names_come_from_the_mesh_and_from_archivers(centre, archiver):
    centre.apply("""\
hosts:
  a: {address: 192.0.2.1, address6: "2001:db8::1", aliases: [old.example.net]}
  b: {address: 192.0.2.2, address6: "2001:db8::2"}
tests:
  four: {kind: rtt, mesh: all, every: 5m}
  six: {kind: rtt, mesh: all, every: 5m, ip_version: 6}
""")

    def sources(name, rule="v4v6"):
        return [
            one["source"] for one in get(centre, source=name, dns_match_rule=rule, event_type="histogram-rtt").json()
        ]

    both = ["192.0.2.1", "2001:db8::1"]
    assert sources("a") == sources("OLD.example.net") == both
    assert sources("192.0.2.1") == sources("a", "only-v4") == sources("a", "prefer-v4") == both[:1]
    assert sources("2001:DB8:0::1") == sources("a", "only-v6") == sources("a", "prefer-v6") == both[1:]
    assert sources("a.example.net") == []
    archiver.register("trace")
    archiver.register("trace", input_source="old.example.net", source="192.0.2.2")
    assert sources("a.example.net") == sources("old.example.net") == both


def test_filters_narrow_the_list(centre):
    centre.post(result(ago_s=100))

    assert len(keys(centre)) == 9
    assert len(keys(centre, ip_transport_protocol="tcp", tool_name="pscheduler/iperf3", format="json")) == 2
    assert len(keys(centre, summary_type="statistics", summary_window=0, destination="192.0.2.3")) == 2
    assert len(keys(centre, measurement_agent="c")) == 2
    assert keys(centre, source="a", destination="b", measurement_agent="a", time_range=100) == [own_key(centre)]
    assert keys(centre, time_range=99) == keys(centre, colour="red") == keys(centre, time_end=NOW - 101) == []


@pytest.mark.parametrize(
    "asked",
    ["time=1.5", "time-start=9&time-end=8", "time-range=-1", "limit=x", "offset=-1", "dns-match-rule=v5", "source=%00"],
)
def test_a_bad_query_gets_one_line(centre, asked):
    response = centre.anyone.get(f"{BASE}/?{asked}")

    assert response.status_code == 400 and asked.rpartition("&")[2].partition("=")[0] in response.json()["detail"]


def test_what_does_not_exist_is_404(centre):
    key = own_key(centre)

    for path in (
        "/" + "0" * 24 + key[24:],
        "/a/b/c/d/e",
        f"/{key}/speed/base",
        f"/{key}/throughput",
        f"/{key}/failures/averages",
        f"/{key}/failures/averages/60",
    ):
        assert (get(centre, path).status_code, list(get(centre, path).json())) == (404, ["detail"])


def test_paging_follows_links(centre):
    centre.post(*(result(ago_s=60 * n, lost=n) for n in range(5)))

    def walk(url):
        response = centre.anyone.get(url)
        following = re.search(r'<([^>]*)>; rel="next"', response.headers.get("Link", ""))
        return response.json() + (walk(following[1]) if following else [])

    assert [one["metadata-key"] for one in walk(f"{BASE}?limit=4")] == keys(centre)
    assert [one["val"] for one in walk(f"{BASE}/{own_key(centre)}/packet-count-lost/base?limit=2")] == [4, 3, 2, 1, 0]
    first, second = get(centre, limit=2, offset=2).json()
    assert (first["metadata-count-total"], "metadata-count-total" in second) == (9, False)
    assert first["metadata-previous-page"].endswith("offset=0") and first["metadata-next-page"].endswith("offset=4")


def test_a_check_gets_its_whole_range_or_an_error_but_never_the_oldest_part(centre, monkeypatch):
    centre.post(*(result(ago_s=n) for n in range(2100)))
    path = f"/{own_key(centre)}/packet-loss-rate/base"

    assert (len(points(centre, path)), len(points(centre, path, time_range=3600))) == (1500, 2100)
    monkeypatch.setattr(views, "MOST_POINTS", 2000)
    assert get(centre, path, time_range=3600).status_code == 400


def test_summaries_outlive_the_results_that_they_are_made_of(centre):
    day = 86400
    centre.post(*(result(ago_s=10 * day - n, sent=sent, lost=6) for n, sent in ((1, 100), (2, 500), (3600, 600))))
    centre.post(result(ago_s=10 * day - 3, error="broke"), result(lost=3))
    key = own_key(centre)
    paths = [f"/{key}/{tail}" for tail in ("packet-loss-rate/aggregations/3600", "packet-count-sent/averages/86400")]
    paths.append(f"/{key}/histogram-owdelay/statistics/86400")
    before = [points(centre, path) for path in paths]
    assert before[0] == [(-10 * day, 0.02), (3600 - 10 * day, 0.01), (0, 0.005)]

    rollups.roll_up()
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM latency WHERE ts < %s", [START - timedelta(days=10, seconds=-2)])
        assert [points(centre, path) for path in paths] == before
        cursor.execute("DELETE FROM latency WHERE ts < %s", [START - timedelta(days=7)])

    assert [points(centre, path) for path in paths] == before
    assert keys(centre, time_end=NOW - 9 * day) == [key]
    assert points(centre, paths[0], time_start=NOW - 10 * day + 1, time_end=NOW - 1) == before[0][1:2]


def test_a_check_costs_the_same_few_queries(centre, django_assert_max_num_queries):
    centre.post(result())

    with django_assert_max_num_queries(14):
        (key,) = keys(centre, source="a", destination="b", event_type="packet-loss-rate", time_range=600)
        assert points(centre, f"/{key}/packet-loss-rate/base", time_range=600) == [(0, 0)]


def test_a_simulated_mesh_says_so(centre):
    assert "meshglass-simulated" not in get(centre).json()[0]

    centre.apply(f"simulated: true\n{MESH}")

    assert get(centre).json()[0]["meshglass-simulated"] == "true"
    assert get(centre, f"/{own_key(centre)}/failures/base")["X-Meshglass-Simulated"] == "true"


def test_a_hosts_metadata_never_stands_for_a_path_between_others(centre):
    of_c = Archiver(centre.admin.post("/api/v1/hosts/c/token").json()["token"])
    before = own_key(centre)

    key = of_c.register(input_source="192.0.2.3")

    assert of_c.put(key, LATENCY | HREF).status_code == 201
    assert (own_key(centre), stored(centre), points(centre, f"/{key}/packet-count-lost/base")) == (
        before,
        [],
        [(0, 12)],
    )
    assert of_c.send("post", "/", metadata("rtt")).status_code == 403


def test_a_histogram_is_read_back_in_the_unit_that_its_metadata_states(centre, archiver):
    key = archiver.register(sample_bucket_width=0.0001)
    archiver.put(key, LATENCY | {"histogram-owdelay": {"120": 588}} | HREF)

    assert points(centre, f"/{key}/histogram-owdelay/base") == [(0, {"12.0": 588})]
    assert get(centre, f"/{key}").json()["sample-bucket-width"] == "0.001"
