from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from alerts.diagnosis.finding import Finding, Link
from alerts.findings.life import FADED, OLDER, Moment, advance

A, B, C = Link("1", "2"), Link("2", "3"), Link("8", "9")
PAIRS = [(source, "z") for source in "abcdef"]


def at(minute):
    return datetime(2026, 3, 2, 10, tzinfo=UTC) + timedelta(minutes=minute)


def loss(*suspects, pairs=PAIRS, since=0, **fields):
    usual = {"cause": "link-loss", "summary": "1% loss on 192.0.2.1"}
    return Finding(suspects=list(suspects), pairs=pairs, since=at(since), **usual | fields)


def after(*passes):
    """Each pass is a minute, and then its findings."""
    lives = []
    for minute, *found in passes:
        edges = [(at(minute - 45), at(minute - 43))]
        moment = Moment(at(minute), timedelta(minutes=1), at(minute - 45), lambda finding: "measured", edges)
        lives = [replace(life, id=number) for number, life in enumerate(advance(lives, found, moment), 1)]
    return lives


@pytest.mark.parametrize("later", [loss(A), loss(A, cause="congestion"), loss(B, pairs=PAIRS[:2]), loss(C)])
def test_a_finding_that_sharpens_keeps_its_number(later):
    (life,) = after((3, loss(A, B)), (4, later))

    assert life.finding == later


@pytest.mark.parametrize("other", [loss(C, pairs=PAIRS[:2]), loss(cause="clock", hosts=["z"], since=20)])
def test_another_fault_on_its_paths_does_not_take_its_number(other):
    first, second = after((21, loss(A)), (22, other))

    assert (first.finding, second.finding) == (loss(A), other)


def test_two_that_turn_out_to_be_one_merge_into_the_older():
    few, most = loss(A, pairs=PAIRS[:1]), loss(B, pairs=PAIRS[1:])

    older, newer = after((3, few), (4, few, most), (5, loss(B)))

    assert (older.finding, older.closed) == (loss(B), None)
    assert (newer.merged_into, newer.closed) == (1, at(5))


@pytest.mark.parametrize(
    ("minute", "summary", "reworded"),
    [(4, "1.2% loss on 192.0.2.1", False), (4, "2% loss on 192.0.2.1", True), (13, "1.2% loss on 192.0.2.1", True)],
)
def test_small_changes_of_figures_are_held_back(minute, summary, reworded):
    (life,) = after((3, loss(A)), (minute, loss(A, summary=summary)))

    assert (life.finding.summary == summary) is reworded


def test_a_faint_fault_survives_a_few_misses_and_reopens_with_its_onset():
    assert after((30, loss(A)), (34,))[0].closed is None
    assert after((30, loss(A)), (35,))[0].finding.against == [FADED]

    (life,) = after((30, loss(A)), (35,), (60, loss(A, since=15)))

    assert (life.closed, life.finding.since) == (None, at(0))
    assert len(after((30, loss(A)), (35,), (96, loss(A, since=60)))) == 2


def test_a_fault_older_than_the_window_says_so_and_its_onset_stays():
    (life,) = after((0, loss(A, since=-44)), (5, loss(A, since=-39)), (20, loss(A, since=-24)))

    assert (life.finding.since, life.finding.evidence) == (at(-44), [OLDER])
