"""The rules on real packets: results kept by `python -m benchmarks.lab_faults --save`."""

import math
from pathlib import Path

import pytest

from alerts.diagnosis.finding import Link
from benchmarks.lab_faults import ROWS, Recording, matched

FOLDER = Path(__file__).parents[1] / "data" / "lab"


def recording(name):
    return Recording.load(FOLDER / f"{name}.json.gz")


@pytest.mark.parametrize("name", ROWS)
def test_each_fault_is_one_finding_in_its_place_that_ends_with_the_repair(name):
    kept = recording(name)
    during, after = dict(enumerate(kept.findings(kept.repaired))), dict(enumerate(kept.findings(math.inf)))

    assert kept.findings(kept.planted) == []
    for findings in (during, after):
        found = matched(ROWS[name], findings)
        assert len(found) == len(findings) == len(ROWS[name])
        assert not any(fault.beyond(findings[key]) for fault, key in found.items())
    assert not any(one.until for one in during.values())
    assert all(one.until for one in after.values())


@pytest.mark.parametrize("name", ["congestion", "black-hole", "healthy"])
def test_no_other_cause_is_given_while_results_come_in(name):
    said = {one.cause for _, findings in recording(name).passes() for one in findings}

    assert said == {fault.cause for fault in ROWS[name]}


def test_the_first_lossy_link_does_not_soak_up_the_second():
    kept = recording("two-losses")

    for after_s in range(60, 200, 10):
        assert sorted(len(one.pairs) for one in kept.findings(kept.planted + after_s)) == [3, 4]


def test_a_black_hole_is_where_large_traces_stop():
    (found,) = recording("black-hole").findings(math.inf)

    assert Link("198.51.100.2", "198.51.100.6") in found.suspects
    assert {link.end for link in found.suspects} == {"198.51.100.6", "198.51.100.5"}


def test_a_dead_agent_is_told_from_a_dead_host():
    said = [recording(name).findings(math.inf)[0].summary for name in ("dead-agent", "dead-host")]

    assert ["the host answers" in summary for summary in said] == [True, False]


def test_congestion_in_two_address_families_of_which_one_is_traced_is_one_finding():
    kept = recording("dual-stack-congestion")

    for after_s in range(25, 90, 15):
        (found,) = kept.findings(kept.planted + after_s)
        assert (found.cause, "198.51.100.5 → 198.51.100.1" in found.summary) == ("congestion", True)


def test_a_later_reroute_or_death_does_not_reopen_what_was_mended():
    kept = recording("one-after-another")  # loss and a wrong clock, a repair, a reroute, then a dead host

    going = {one.cause: not one.until for one in kept.findings(math.inf)}

    assert going == {"link-loss": False, "clock": False, "route-change": True, "host-down": True}
