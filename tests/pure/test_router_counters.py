"""Counts between two polls, and what they add to a finding."""

import random

import pytest

from alerts.diagnosis.counter_rules import Gauge, with_counters
from alerts.diagnosis.finding import Finding, Link
from alerts.diagnosis.place import place
from probes.routers.counters import Counted, Snapshot, between
from probes.routers.readings import Port

DAY_TICKS = 8_640_000


def polled(at_s, sent, *, bits=64, uptime=None, speed=1e9, errors=0, index=1, cleared=0):
    counters = {"in_bytes": ((0, bits),), "out_bytes": ((sent % 2**bits, bits),), "in_errors": ((errors, 32),)}
    counted = Counted(Port(name="xe-0", index=index, speed_bps=speed), counters, cleared)
    return Snapshot(at_s, DAY_TICKS + round(100 * at_s) if uptime is None else uptime, {"xe-0": counted})


def test_the_first_poll_counts_nothing():
    (port,) = between(None, polled(0, 500))

    assert (port.counts, port.gap) == (None, "")


def test_a_counter_that_the_router_lacks_is_unknown_not_zero():
    (port,) = between(polled(0, 500, errors=3), polled(60, 800, errors=10))

    assert (port.counts.seconds, port.counts.out_bytes, port.counts.in_errors) == (60, 300, 7)
    assert port.counts.out_discards is None


@pytest.mark.parametrize(("bits", "speed"), [(32, 5e8), (64, 4e11)])
def test_every_byte_is_counted_across_wraps(bits, speed):
    rng, total = random.Random(1), 2**bits - 10**10
    before, first, counted = polled(0, total, bits=bits, speed=speed), total, 0
    for minute in range(1, 200):
        total += rng.randrange(int(speed / 8 * 60))
        now = polled(60 * minute, total, bits=bits, speed=speed)
        counted, before = counted + between(before, now)[0].counts.out_bytes, now

    assert total // 2**bits > first // 2**bits
    assert counted == total - first


def test_the_uptime_wrapping_after_497_days_is_no_restart():
    (port,) = between(polled(0, 0, uptime=2**32 - 1000), polled(60, 900, uptime=5000))

    assert port.counts.out_bytes == 900


def test_an_error_counter_wraps_too():
    assert between(polled(0, 0, errors=2**32 - 2), polled(60, 0, errors=3))[0].counts.in_errors == 5


@pytest.mark.parametrize(
    ("before", "now", "why"),
    [
        (polled(0, 10**12), polled(60, 5000, uptime=2000), "restarted"),
        (polled(0, 100), polled(60, 5000, uptime=2000), "restarted"),  # though no counter fell
        (polled(0, 100, uptime=3000), polled(600, 5000, uptime=9000), "restarted"),  # nor did the uptime
        (polled(0, 10**12), polled(60, 5000), "cleared"),
        (polled(0, 100), polled(60, 5000, cleared=77), "cleared"),
        (polled(0, 100), polled(60, 5000, index=2), "cleared"),
        (polled(0, 100, errors=900), polled(60, 200, errors=0), "cleared"),
        (polled(0, 10**9, bits=32, speed=1e7), polled(60, 5, bits=32, speed=1e7), "cleared"),
        (polled(0, 100, bits=32), polled(60, 5000, bits=32), "can wrap in 34.4 s"),
        (polled(0, 100, bits=32, speed=None), polled(60, 5000, bits=32, speed=None), "give its `speed`"),
        (polled(0, 100, bits=32, speed=1e6), polled(60, 2**40, speed=1e6), "other counters"),
        (polled(0, 100), polled(60, 2**63), "jumped"),
        (polled(0, 100), polled(7200, 200), "too long ago"),
    ],
)
def test_what_cannot_be_known_is_a_gap_with_its_reason(before, now, why):
    (port,) = between(before, now)

    assert port.counts is None
    assert why in port.gap


FIRST, SECOND = Link("192.0.2.1", "198.51.100.2"), Link("198.51.100.2", "198.51.100.6")


def found(cause="link-loss"):
    pairs, what = [("a", "b"), ("a", "c")], "2% loss" if cause == "link-loss" else "Congestion (9 ms of queue)"
    return Finding(
        cause=cause, summary=f"{what} {place([FIRST, SECOND], [], pairs)}", suspects=[FIRST, SECOND], pairs=pairs
    )


def gauge(percents, errors=None, discards=None, way="in", speed=1e9):
    quiet = [0] * len(percents)
    return Gauge("r3 xe-0", way, speed, [1e7 * x for x in percents], errors or quiet, discards or quiet)


@pytest.mark.parametrize(
    "full",
    [
        gauge([97, 99, 98]),
        gauge([115, 75, 80, 115, 80]),
        gauge([60, 65, 70], discards=[90, 200, 40], way="out"),
        gauge([100] * 7 + [45] * 8, discards=[9000] * 7 + [0] * 8, way="out"),
    ],
)
def test_loss_on_a_full_link_is_congestion_there(full):
    revised = with_counters(found(), {FIRST: [gauge([5, 5, 5])], SECOND: [full]})

    assert (revised.cause, revised.suspects) == ("congestion", [SECOND])
    assert revised.summary == "Congestion (2% loss, and the link is full) on 198.51.100.2 → 198.51.100.6"


def test_loss_with_errors_on_an_idle_link_is_a_bad_optic_there():
    revised = with_counters(found(), {SECOND: [gauge([4, 6, 5], errors=[30, 41, 29])]})

    assert (revised.cause, revised.suspects) == ("link-loss", [SECOND])
    assert "r3 xe-0 received 5% of 1 Gbit/s, with 100 input errors and 0 input discards." in revised.evidence
    assert "room to spare point to a bad optic" in revised.evidence[-1]
    assert "light level at r3 xe-0" in revised.next_step


def test_errors_on_a_full_link_with_no_queue_are_still_the_optic():
    assert with_counters(found(), {SECOND: [gauge([97, 99], errors=[30, 41])]}).cause == "link-loss"


@pytest.mark.parametrize(
    "weak",
    [
        gauge([5, 5, 5]),
        gauge([99]),
        gauge([5, 100, 5, 5]),  # a throughput test of our own
        gauge([5] * 6, errors=[0, 500, 0, 0, 0, 0]),
        gauge([99, 99], speed=None),
        gauge([5, 5], discards=[90, 200], way="out"),
    ],
)
def test_counters_that_show_nothing_clear_no_link_and_change_no_cause(weak):
    revised = with_counters(found(), {SECOND: [weak]})

    assert (revised.cause, revised.summary, revised.suspects) == ("link-loss", found().summary, [FIRST, SECOND])
    assert not any("not congestion" in line for line in revised.evidence)  # the other link is not polled


def test_queues_that_probes_met_stand_against_idle_counters():
    revised = with_counters(found("congestion"), {SECOND: [gauge([20, 20])]})

    assert revised.cause == "congestion"
    assert "A shaper" in revised.against[0]


def test_discards_on_a_quiet_link_are_not_called_no_congestion():
    bursty = gauge([30] * 15, discards=[50_000] * 15, way="out")

    revised = with_counters(found(), {FIRST: [gauge([5, 5])], SECOND: [bursty]})

    assert not any("not congestion" in line for line in revised.evidence)
    assert revised.against == ["r3 xe-0 discards on output, as when bursts overflow its queue."]
    assert "not congestion" in with_counters(found(), {x: [gauge([5, 5])] for x in (FIRST, SECOND)}).evidence[-1]


def test_an_unknown_speed_is_not_taken_for_room_to_spare():
    revised = with_counters(found("congestion"), {SECOND: [gauge([99, 99], speed=None)]})

    assert revised.against == ["How full r3 xe-0 is cannot be told: give its `speed`."]
