"""An imported check gives the state that its plugin's thresholds would, at and around each limit."""

from itertools import count

import pytest

from tests.centre.conftest import result
from tests.maddash_files import ENDS, A, B, maddash_yaml, translated

OK, WARNING, CRITICAL = "ok", "warning", "critical"


def importing(centre, command):
    centre.apply(translated(maddash_yaml(f"{command} {ENDS}")).text)


def state_after(centre, *results):
    for fields in results:
        centre.wait(60)
        assert centre.post(result(A, B, test="G", **fields))["stored"] == 1
    return centre.cell("G", A, B)["state"]


def speed(gbps):
    return {"throughput_bps": round(gbps * 1e9)}


def lost(packets, sent=600):
    return {"sent": sent, "lost": packets}


def delay(least, p95=400):
    return lost(0) | {"delay_ms": {"min": least, "median": max(least, p95 - 1), "p95": p95, "max": 500}}


def trace(*routers):
    return {"hops": [[f"198.51.100.{n}"] if n else [] for n in routers], "reached": True}


CASES = {
    "check_throughput.pl -w 1: -c .5:": [
        ([speed(1)], OK),
        ([speed(0.999999)], WARNING),
        ([speed(0.5)], WARNING),
        ([speed(0.499999)], CRITICAL),
        ([speed(1.9), speed(0.1)], OK),
    ],
    "check_loss.pl -w 0.001 -c 0.1": [
        ([lost(1, 50_000), lost(0, 50_000)], OK),
        ([lost(1, 50_000), lost(0, 49_999)], WARNING),
        ([lost(0)] * 9 + [lost(6)], WARNING),
        ([lost(0)] * 9 + [lost(7)], CRITICAL),
        # Our own grids would take the first for a hard fault, and the second for a repair.
        ([lost(0)] * 19 + [lost(10)], WARNING),
        ([lost(60)] + [lost(0)] * 8, CRITICAL),
    ],
    "check_owdelay.pl -l -p -w 0 -c 0": [([lost(0)], OK), ([lost(1), lost(0)], CRITICAL)],
    "check_owdelay.pl -w 25 -c 50": [
        ([delay(25)], OK),
        ([delay(25.01)], WARNING),
        ([delay(50)], WARNING),
        ([delay(50.01)], CRITICAL),
        ([delay(10), delay(40)], OK),
    ],
    "check_rtt.pl -q p95 -w 10:20 -c @30:40": [
        ([delay(1, 9.9)], WARNING),
        ([delay(1, 10)], OK),
        ([delay(1, 20)], OK),
        ([delay(1, 30)], CRITICAL),
        ([delay(1, 40.1)], WARNING),
    ],
    "check_traceroute.pl -w :1 -c :2": [
        ([trace(1, 2), trace(1, 0, 2)], OK),
        ([trace(1, 2), trace(1, 3), trace(1, 2), trace(1, 3)], WARNING),
        ([trace(1, 2), trace(1, 3), trace(1, 4)], CRITICAL),
    ],
    "check_path_mtu.pl -w 9000: -c 1500:": [
        ([trace(1) | {"path_mtu": mtu}], state)
        for mtu, state in ((9000, OK), (8999, WARNING), (1500, WARNING), (1499, CRITICAL))
    ],
    "check_retransmits.pl -w 100 -c 1000": [
        ([speed(1) | {"retransmits": segments}], state)
        for segments, state in ((100, OK), (101, WARNING), (1000, WARNING), (1001, CRITICAL))
    ],
}


@pytest.mark.parametrize("command", CASES)
def test_states_match_the_plugins(centre, command):
    importing(centre, f"{command} -r 2700")

    states = []
    for results, _ in CASES[command]:
        centre.wait(2700)
        states.append(state_after(centre, *results))

    assert states == [state for _, state in CASES[command]]


def test_a_silent_host_keeps_its_colour_for_the_range_and_no_longer(centre):
    importing(centre, "check_loss.pl -w 0 -c 0 -r 1800")
    state_after(centre, lost(0))

    centre.wait(1800)
    assert state_after(centre) == OK
    centre.wait(1)
    assert state_after(centre) == "stale"


def test_loss_clears_when_it_leaves_the_range(centre):
    importing(centre, "check_loss.pl -w 0 -c 0 -r 600")
    state_after(centre, lost(30))

    assert next(minutes for minutes in count(1) if state_after(centre, lost(0)) == OK) == 10


def test_reasons_say_what_was_judged(centre):
    importing(centre, "check_owdelay.pl -w 25 -c 50 -r 600")
    state_after(centre, delay(30))
    assert "The minimum one-way delay was 30 ms" in centre.cell("G", A, B)["reason"]

    assert state_after(centre, lost(0) | {"delay_ms": {"median": 1}}) == "failed"
    assert "no minimum" in centre.cell("G", A, B)["reason"]


def test_a_path_is_counted_until_it_leaves_the_range(centre):
    importing(centre, "check_traceroute.pl -w 1 -c 2 -r 180")
    state_after(centre, trace(1), trace(2), trace(2))
    assert "Traces took 2 paths in the last 3 min" in centre.cell("G", A, B)["reason"]

    assert state_after(centre, trace(2)) == OK
