from datetime import date
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dashboard.reports.measures import MEASURES
from dashboard.reports.periods import read_period
from probes.errors import MeshglassError
from probes.owamp import clock, records
from probes.owamp.summary import summarise

TODAY = date(2024, 3, 6)


@pytest.mark.parametrize(
    ("text", "period", "previous"),
    [
        ("7d", "29 Feb 2024 to 6 Mar 2024", "22 Feb 2024 to 28 Feb 2024"),
        ("3mo", "1 Jan 2024 to 31 Mar 2024", "1 Oct 2023 to 31 Dec 2023"),
        ("1y", "1 Apr 2023 to 31 Mar 2024", "1 Apr 2022 to 31 Mar 2023"),
        ("last-month", "February 2024", "January 2024"),
        ("this-week", "4 Mar 2024 to 10 Mar 2024", "26 Feb 2024 to 3 Mar 2024"),
        ("2023-Q4", "1 Oct 2023 to 31 Dec 2023", "1 Jul 2023 to 30 Sep 2023"),
        ("2023", "2023", "2022"),
        ("2024-03-01", "1 Mar 2024", "29 Feb 2024"),
    ],
)
def test_a_period_and_the_one_before_follow_the_calendar(text, period, previous):
    found = read_period(text, "", "", TODAY)

    assert (str(found), str(found.previous())) == (period, previous)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        (("12m", "", ""), "not a period"),
        (("2024-13", "", ""), "not a period"),
        (("31y", "", ""), "30 years at most"),
        (("1969", "", ""), "from 1970"),
        (("", "2024-03-02", "2024-03-01"), "before first_day"),
        (("", "2024-03-02", "9999-12-31"), "not a period"),
        (("7d", "", "2024-03-01"), "needs first_day"),
    ],
)
def test_a_period_that_makes_no_sense_is_refused(asked, words):
    with pytest.raises(MeshglassError, match=words):
        read_period(*asked, TODAY)


@pytest.mark.parametrize(
    ("name", "value", "band"),
    [
        ("rtt", 63.9, "under 64 ms"),
        ("rtt", 64, "64 ms to 128 ms"),
        ("jitter", 224, "poor: 125 ms to 225 ms"),
        ("reachability", 100, "99.99% or more"),
        ("reachability", 0, "under 90%"),
        ("throughput", 941, "800 Mbit/s to 8 Gbit/s"),
    ],
)
def test_a_value_falls_in_the_band_that_names_it(name, value, band):
    assert MEASURES[name].bands[MEASURES[name].band(value) - 1] == band


def test_nearly_all_is_never_shown_as_all():
    assert [MEASURES["reachability"].show(value) for value in (99.9999, 99.9, 100)] == ["99.999%", "99.9%", "100%"]


def stream(delays_ms):
    """In order of arrival. None is a lost packet, and "-" one that its host dropped."""
    sent = {number: (1000 + number) * clock.SECOND for number in range(len(delays_ms))}
    rows = [
        (number, 1, 1, sent[number], 0 if ms is None else sent[number] + clock.ticks(ms / 1000), 250)
        for number, ms in enumerate(delays_ms)
        if ms != "-"
    ]
    return summarise(records.of(sorted(rows, key=lambda row: row[4])))


@given(st.lists(st.sampled_from([None, None, "-", 10, 11, 17, 2500]), min_size=1, max_size=20).map(lambda x: [*x, 10]))
def test_a_streams_ipdv_and_conditional_loss_follow_the_order_of_sending(delays_ms):
    steps = list(pairwise(delays_ms))
    after_a_loss = [then is None for first, then in steps if first is None and then != "-"]
    changes = sorted(then - first for first, then in steps if isinstance(first, int) and isinstance(then, int))

    found = stream(delays_ms)

    again = 100 * sum(after_a_loss) / len(after_a_loss) if after_a_loss else None
    spread = changes[-(-3 * len(changes) // 4) - 1] - changes[-(-len(changes) // 4) - 1] if len(changes) > 1 else None
    assert (found.conditional_loss_percent, found.ipdv_ms) == pytest.approx((again, spread), abs=1e-3)
