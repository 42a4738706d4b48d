"""esmond's values to results and back, its summaries, and the client."""

import json
import statistics
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probes.errors import MeshglassError
from probes.esmond import query, summaries
from probes.esmond.arrivals import arrival, is_enough, is_whole
from probes.esmond.client import Archive
from probes.esmond.events import LAST_TIME, SHAPES, as_read, checked
from probes.esmond.metadata import posted
from probes.esmond.values import value_of
from probes.results import Delay, Result
from tests.esmond_samples import LATENCY, RTT, TCP, TRACE, VALUES, metadata, raw_metadata

TIME = 1_700_000_000


def read(test_type, values, **fields):
    return arrival(posted(metadata(test_type, values, **fields)), TIME, values).result


def test_latency_keeps_its_figures_and_both_names_of_each_end():
    found = arrival(posted(metadata(pscheduler_reference_display_task_name="Loss", ip_tos=32)), TIME, LATENCY)

    result = found.result
    assert (result.source, found.source_names, found.dest_names) == ("a.example.net", ("192.0.2.1",), ("192.0.2.2",))
    assert (found.task, found.settings, found.sender) == ("Loss", {"ip-tos": 32}, "a.example.net")
    assert (result.sent, result.lost, result.hops, result.clock_trusted, result.ip_version) == (600, 12, 5, True, 4)
    assert (result.delay_ms.min, result.delay_ms.median, result.delay_ms.p95) == (12.01, 12.34, 14.5)
    assert value_of("histogram-owdelay", result) == {"12.1": 8, "12.4": 500, "14.5": 80}


def test_a_bucket_width_scales_the_delays():
    assert read("latencybg", LATENCY, sample_bucket_width=0.0001).delay_ms.median == 1.234


@pytest.mark.parametrize("test_type", VALUES)
def test_what_was_written_is_read_back(test_type):
    result = read(test_type, VALUES[test_type])

    exact = {name: value for name, value in VALUES[test_type].items() if SHAPES[name] != "histogram"}
    assert {name: value_of(name, result) for name in exact} == {
        name: as_read(name, checked(name, value)) for name, value in exact.items()
    }


def test_round_trips_say_nothing_of_clocks():
    result = read("rtt", RTT)

    assert (result.kind, result.lost, result.delay_ms.min, result.clock_trusted) == ("rtt", 1, 8.61, None)


def test_udp_throughput_is_what_arrived():
    values = {"throughput": 1e8, "packet-count-sent": 1000, "packet-loss-rate": 0.25}

    result = read("throughput", values, ip_transport_protocol="udp")

    assert (result.protocol, result.offered_bps, result.throughput_bps, result.lost) == ("udp", 1e8, 7.5e7, 250)


def test_total_loss_is_measured_and_no_packets_is_a_failure():
    assert read("latencybg", {"packet-count-sent": 600, "packet-count-lost": 600}).outcome == "measured"
    assert read("latencybg", {"packet-count-sent": 0, "packet-count-lost": 0}).error_code == "no_packets_sent"


@pytest.mark.parametrize(
    "values",
    [
        {"packet-count-sent": 600},
        {"histogram-owdelay": {"1.0": 5}},
        {"packet-count-sent": 5, "packet-count-lost": 6},
        {"packet-count-sent": "many", "packet-count-lost": 0},
        LATENCY | {"histogram-owdelay": {"nan": 5}},
        LATENCY | {"failures": {"error": "owping broke"}},
    ],
)
def test_values_that_do_not_tell_the_loss_are_a_failure_not_a_clean_run(values):
    result = read("latencybg", values)

    assert (result.outcome, result.time.timestamp(), result.source) == ("failed", TIME, "a.example.net")
    assert value_of("packet-loss-rate", result) is None
    assert value_of("failures", result) == {"error": result.error}


def test_an_older_trace_has_strings_real_ttls_and_several_queries():
    hops = [
        {"ttl": "2", "query": "1", "success": "1", "ip": "198.51.100.1", "rtt": "1.5", "mtu": None},
        {"ttl": "2", "query": "2", "success": "1", "ip": "198.51.100.9", "rtt": "1.2"},
        {"ttl": "3", "query": "1", "success": "0", "ip": "198.51.100.5", "error_message": "host-unreachable"},
    ]

    result = read("trace", {"packet-trace": hops}, pscheduler_test_type=None, trace_first_ttl="2")

    assert result.hops == [[], ["198.51.100.1", "198.51.100.9"], ["198.51.100.5"]]
    assert (result.reached, result.stopped_by.mark) == (False, "!H")
    assert value_of("packet-trace", result)[2]["error-message"] == "host-unreachable"


def test_dns_and_http_come_whole_and_a_refusal_goes_back_as_a_failure():
    dns = posted(raw_metadata("dns", query="example.net", nameserver="192.0.2.53"))
    http = posted(raw_metadata("http", url="https://me:secret@www.example.net/x", **{"headers-Cookie": "secret"}))

    answer = arrival(dns, TIME, {"pscheduler-raw": {"succeeded": True, "time": "PT0.012S", "record": "192.0.2.9"}})
    refusal = arrival(http, TIME, {"pscheduler-raw": {"succeeded": False, "time": "PT0.001S", "status": 503}}).result

    assert (answer.result.dest, answer.settings["query"]) == ("192.0.2.53", "example.net")
    assert value_of("pscheduler-raw", answer.result)["time"] == "PT0.012000S"
    assert (value_of("pscheduler-raw", refusal), value_of("failures", refusal)) == (None, {"error": "503"})
    assert "secret" not in repr((http, refusal))


def test_a_raw_only_run_takes_its_ends_from_the_spec():
    raw = posted(raw_metadata("rtt", dest="b.example.net"))

    result = arrival(raw, TIME, {"pscheduler-raw": {"succeeded": True, "sent": 5, "lost": 2}}).result

    assert (result.kind, result.source, result.dest, result.lost) == ("rtt", "a.example.net", "b.example.net", 2)


def test_a_run_is_whole_when_all_that_was_declared_has_come():
    test = posted(metadata("throughput"))

    assert not is_enough(test, {"packet-retransmits": 1})
    assert is_enough(test, {"throughput": 1}) and not is_whole(test, {"throughput": 1})
    assert is_whole(test, TCP) and is_whole(test, {"failures": {}})


JSON = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["ttl", "ip", "rtt", "start", "val", "error", "1.5", "1e999"]), inner)
    ),
    max_leaves=6,
)


@given(
    st.sampled_from(list(VALUES)), st.sampled_from([*LATENCY, *RTT, *TCP, *TRACE, "failures", "pscheduler-raw"]), JSON
)
def test_any_value_gives_a_result(test_type, name, value):
    found = arrival(posted(metadata(test_type)), TIME, VALUES[test_type] | {name: value})

    assert found.result.outcome == "measured" or found.result.error


def test_the_key_ignores_order_and_case_and_nothing_else():
    usual = metadata()
    turned = dict(reversed(usual.items())) | {
        "event-types": usual["event-types"][::-1],
        "input-source": "A.example.NET",
    }

    assert posted(usual).key == posted(turned).key != posted(metadata(ip_tos=4)).key


def test_statistics_of_several_runs_are_those_of_their_packets():
    runs = [{"10.0": 30, "11.0": 10}, {"10.5": 5, "20.0": 6}]
    packets = sorted(float(ms) for run in runs for ms, count in run.items() for _ in range(count))
    results = [read("latencybg", {"packet-count-lost": 0, "histogram-owdelay": run}) for run in runs]

    figures = summaries.statistics(results)

    cuts = statistics.quantiles(packets, n=20, method="exclusive")
    assert figures.pop("mode") == [10.0]
    assert figures == pytest.approx(
        {"minimum": 10, "maximum": 20, "mean": statistics.mean(packets), "variance": statistics.pvariance(packets)}
        | {"standard-deviation": statistics.pstdev(packets), "median": cuts[9]}
        | {"percentile-25": cuts[4], "percentile-75": cuts[14], "percentile-95": cuts[18]},
        abs=1e-4,
    )


def test_statistics_without_a_histogram_give_only_what_was_stored():
    result = Result(kind="rtt", outcome="measured", sent=5, lost=0, delay_ms=Delay(min=1, mean=2, max=4))

    assert summaries.statistics([result]) == {"minimum": 1, "mean": 2, "maximum": 4}


@pytest.mark.parametrize(
    ("asked", "span"),
    [
        ("", None),
        ("time=5&time-start=1", (5, 5)),
        ("time-start=5&time-end=9&time-range=1", (5, 9)),
        ("time-start=5&time-range=2", (5, 7)),
        ("time-end=9&time-range=2", (7, 9)),
        ("time-start=5", (5, LAST_TIME)),
        ("time-end=9", (0, 9)),
        ("time-range=10", (90, LAST_TIME)),
        ("time-range=999999999999999", (0, LAST_TIME)),
    ],
)
def test_time_filters(asked, span):
    assert query.span(dict(parse_qsl(asked)), 100) == span


@contextmanager
def archive(answer):
    """A server on loopback that gives `answer(path, query)` as JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            body = answer(url.path.removeprefix("/esmond/perfsonar/archive/"), dict(parse_qsl(url.query)))
            self.send_response(500 if body is None else 200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield Archive(f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()


def moment(time):
    return datetime.fromtimestamp(time, UTC)


def test_the_client_joins_short_pages_by_time_and_calls_only_its_own_server():
    tests = [metadata("throughput", metadata_key=f"k{n}", url="http://127.0.0.1:1/") for n in range(5)]
    points = {
        "throughput": [(TIME + n, 1000 + n) for n in range(10) if n != 4],
        "packet-retransmits": [(TIME + n, n) for n in range(0, 10, 3)],
        "failures": [(TIME + 4, {"error": "busy"})],
    }

    def answer(path, asked):
        if not path:
            return tests[int(asked["offset"]) :][:2]
        if int(asked["limit"]) > 100:  # too slow for it
            return None
        first, last = int(asked["time-start"]), int(asked["time-end"])
        return [{"ts": ts, "val": val} for ts, val in points.get(path.split("/")[1], []) if first <= ts <= last][:3]

    with archive(answer) as client:
        found = list(client.metadata())
        results = [one.result for one in client.arrivals(found[0], moment(TIME + 1), moment(TIME + 9))]

    assert [one.key for one in found] == ["k0", "k1", "k2", "k3", "k4"]
    assert [one.throughput_bps for one in results] == [1001, 1002, 1003, None, 1005, 1006, 1007, 1008]
    assert [one.retransmits for one in results] == [None, None, 3, None, None, 6, None, None]


@pytest.mark.parametrize(
    ("listing", "complaint"),
    [
        ([metadata(metadata_key="k")], "same page of metadata twice"),
        ([metadata(metadata_key="../../x")], "not esmond metadata"),
        ({"hello": 1}, "does not answer as esmond does"),
        (None, "answered 500"),
    ],
)
def test_the_client_gives_up_on_a_server_that_is_not_an_archive(listing, complaint):
    with archive(lambda path, asked: listing) as client, pytest.raises(MeshglassError, match=complaint):
        list(client.metadata())


def test_the_client_does_not_loop_on_a_server_that_ignores_times():
    with archive(lambda *_: [{"ts": TIME, "val": 1}]) as client, pytest.raises(MeshglassError, match="outside"):
        list(client.arrivals(posted(metadata("throughput")), moment(TIME), moment(TIME + 10)))
