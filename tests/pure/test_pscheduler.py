"""The bodies here are made up, in the form that pScheduler's archivers send."""

import json

import pytest

from probes.errors import MeshglassError
from probes.pscheduler.body import read_body
from probes.tools.parsers import parse_output

A, B = "192.0.2.1", "192.0.2.2"


def body(kind, result, **spec):
    return {
        "id": "one",
        "schedule": {"start": "2026-03-02T11:00:00+01:00"},
        "test": {"type": kind, "spec": {"dest": B} | {key.replace("_", "-"): value for key, value in spec.items()}},
        "participants": [A],
        "result": result and {"succeeded": True} | result,
    }


def test_reverse_throughput_is_filed_the_way_the_data_flowed_at_the_receivers_rate():
    totals = {"throughput-bits": 9e8, "receiver-throughput-bits": 8e8}
    result = read_body(body("throughput", {"summary": {"summary": totals}}, reverse=True))
    assert (result.source, result.dest, result.throughput_bps, result.retransmits) == (B, A, 8e8, None)


def test_udp_without_a_receivers_rate_is_the_offer_less_the_loss():
    totals = {"throughput-bits": 1e8, "sent": 100, "lost": 25}
    assert read_body(body("throughput", {"summary": {"summary": totals}}, udp=True)).throughput_bps == 75e6


def test_flipped_latency_keeps_its_direction_and_scales_its_buckets():
    said = {"packets-sent": 11, "packets-lost": 1, "histogram-latency": {"100": 1, "90": 9}}
    result = read_body(body("latencybg", said, source=A, flip=True, bucket_width=0.0001) | {"participants": [B]})
    assert (result.source, result.delay_ms.median, result.delay_ms.max, result.clock_trusted) == (A, 9, 10, None)


def test_negative_delay_is_not_trusted():
    said = {"packets-sent": 1, "packets-lost": 0, "histogram-latency": {"-12": 1}, "max-clock-error": 27}
    assert read_body(body("latency", said)).clock_trusted is False


def test_total_loss_is_measured_and_has_no_delay():
    result = read_body(body("rtt", {"sent": 5, "lost": 5, "loss": 100.0}))
    assert (result.outcome, result.lost, result.delay_ms) == ("measured", 5, None)


def test_a_refused_trace_keeps_its_ttls_and_has_no_mtu():
    path = [{"ip": "192.0.2.9", "rtt": "PT0.0014S", "mtu": 9000}, {}, {"ip": "192.0.2.8", "error": "host-unreachable"}]
    result = read_body(body("trace", {"paths": [path]}, first_ttl=2))
    assert (result.hops, result.hop_rtt_ms[1]) == ([[], ["192.0.2.9"], [], ["192.0.2.8"]], 1.4)
    assert (result.reached, result.path_mtu, result.stopped_by.mark) == (False, None, "!H")


def test_services_are_measured():
    web = read_body(body("http", {"succeeded": False, "status": 503, "time": "PT1.5S"}, url="http://u:p@example.net/"))
    assert (web.dest, web.status, web.time_ms) == ("http://example.net/", "critical", 1500)
    assert read_body(body("dns", {"time": "P0D", "record": {"a": B}}, nameserver=B)).answer == f"NOERROR: {B}"


@pytest.mark.parametrize(
    "said", [None, {"succeeded": False, "error": "\ud800"}, {"sent": 0}, {"sent": 5, "lost": 6}, {"sent": "x"}]
)
def test_a_run_without_usable_figures_is_a_failure_of_its_pair(said):
    result = read_body(body("rtt", said))
    assert (result.outcome, result.source, result.dest, result.lost) == ("failed", A, B, None)


def test_a_file_counts_a_retry_once_and_refuses_other_output():
    assert len(parse_output("pscheduler", json.dumps(body("rtt", None), indent=1) * 2)) == 1
    with pytest.raises(MeshglassError, match="line 1"):
        parse_output("pscheduler", "PING example.net")
