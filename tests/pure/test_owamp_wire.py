"""Our layouts, schedule and figures against recordings of the reference implementation."""

import json
import re
from datetime import UTC, datetime
from itertools import accumulate

import pytest

from probes.errors import ProbeError
from probes.owamp import clock, records, schedule, wire
from probes.owamp.summary import summarise
from tests.support import recording

VECTORS = json.loads(recording("owamp/schedule-vectors.json"))


def messages(capture):
    found = {}
    for part in recording(f"owamp/{capture}.hex.txt").split("\n## ")[1:]:
        found.setdefault(part.split(",")[0][4:], bytes.fromhex("".join(re.findall(r"(?m)^ *\d+  (\w+)", part))))
    return found


@pytest.mark.parametrize("vector", VECTORS["deviates"], ids=lambda vector: vector["sid"])
def test_deviates(vector):
    assert schedule.deviates(bytes.fromhex(vector["sid"]), 1000).sum() == int(vector["sum_1000"], 16)


def test_a_schedule_that_runs_out_of_draws_takes_more():
    assert schedule.deviates(bytes(16), 100, blocks=1).tolist() == schedule.deviates(bytes(16), 100).tolist()


def test_a_long_mean_gap_does_not_overflow():
    hour, sid = clock.ticks(3600.7), bytes(range(16))
    expected = accumulate(deviate * hour >> 32 for deviate in schedule.deviates(sid, 50).tolist())

    assert schedule.offsets(sid, [wire.Slot(wire.EXPONENTIAL, hour)], 50).tolist() == list(expected)


def test_the_rfcs_sum_of_a_million_deviates():
    assert schedule.deviates(bytes.fromhex("deadbeef" * 4), 10**6).sum() == 0x000F416C8884D2D3


@pytest.mark.parametrize("vector", VECTORS["schedules"])
def test_offsets(vector):
    slots = [wire.Slot(slot["type"], int(slot["value"], 16)) for slot in vector["slots"]]

    offsets = schedule.offsets(bytes.fromhex(vector["sid"]), slots, 10)

    assert list(offsets) == [int(offset, 16) for offset in vector["offsets"]]


@pytest.mark.parametrize("capture", ["wire-to", "wire-from", "wire-both-ipv6"])
def test_owpings_request_reads_and_writes_back_the_same(capture):
    data = messages(capture)["C>S Request-Session"]

    request = wire.Request.unpack(data[:112], data[112:])

    assert {request.sender, request.receiver} & {"203.0.113.2", "2001:db8:b3::2"}
    assert request.pack() == data


def test_stop_sessions_with_skip_ranges_is_as_owping_writes_it():
    data = messages("wire-skip")["C>S Stop-Sessions"]

    assert wire.pack_stop({data[16:32]: wire.SendReport(40, ((5, 11), (22, 28)))}) == data


@pytest.mark.parametrize("name", ["loss5", "loss80", "dups", "reorder"])
def test_figures_agree_with_owstats(name):
    rows = [line.split() for line in recording(f"owamp/same-{name}.R.txt").splitlines() if line[:1].isdigit()]
    summary = recording(f"owamp/same-{name}.M.txt")
    theirs = dict(re.findall(r"(?m)^(\w+)\t(\S+)", summary))

    def block(tag):
        return sorted(tuple(map(int, line.split())) for line in summary.split(tag)[1].splitlines()[1:-1])

    ours = summarise(records.of((int(row[0]), 1, 1, int(row[1]), int(row[4]), int(row[7])) for row in rows))

    assert (ours.sent, ours.lost, ours.duplicates) == tuple(int(theirs[key]) for key in ("SENT", "LOST", "DUPS"))
    assert ours.reordered == dict(block("NREORDERING>")).get(1, 0)
    # owstats subtracts times as doubles, good to half a microsecond, so a packet on an edge may move a bucket.
    assert dict(ours.histogram) == pytest.approx(dict(block("BUCKETS>")), abs=1)
    assert (ours.hops, ours.clock_trusted, ours.clock_error_ms) == (3, False, None)
    if name != "dups":  # owstats counts duplicates in its minimum
        assert ours.delay_ms.min == pytest.approx(float(theirs["MIN"]) * 1000, abs=5e-4)


def test_synchronised_clocks_give_their_summed_error():
    error, sent = clock.encode_error(500), clock.now()

    result = summarise(records.of([(0, error, error, sent, sent + clock.ticks(0.012), 250)]))

    assert (result.clock_trusted, result.delay_ms.median) == (True, 12)
    assert result.clock_error_ms == pytest.approx(1, rel=0.02)


def test_no_packets_is_a_failure_not_zero_loss():
    with pytest.raises(ProbeError, match="clocks"):
        summarise(records.of([]))


def test_time_survives_the_wrap_in_2036():
    later = clock.from_unix_ns(int(datetime(2040, 1, 1, tzinfo=UTC).timestamp()) * 10**9)

    assert later > clock.WIRE_MASK
    assert clock.unwrap(later & clock.WIRE_MASK) == later
