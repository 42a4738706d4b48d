import random

import pytest

from probes.storage.histograms import pack, unpack


@pytest.mark.parametrize(
    "histogram",
    [
        [(0, 0)],
        [(-3, 1), (-1, 7), (1, 2)],
        [(5, 1), (5, 2), (4, 3)],
        [(2**31 - 1, 2**31 - 1), (-(2**31), 0), (2**31 - 1, 1)],
    ],
)
def test_gaps_repeats_and_extremes_come_back_as_given(histogram):
    assert unpack(pack(histogram)) == histogram


def test_any_histogram_comes_back_as_given():
    chance = random.Random(1)
    for _ in range(500):
        histogram = [(chance.randint(-4, 4), chance.randrange(3)) for _ in range(chance.randint(1, 9))]
        assert unpack(pack(histogram)) == histogram


def test_a_neighbouring_bucket_costs_only_its_count():
    assert pack([(612, 80), (613, 400), (614, 100), (617, 3)]).hex() == "96cd026450cd019064fc03"


def test_rows_stored_as_pairs_are_still_read():
    assert unpack(bytes.fromhex("9292cd02645092cd0265cd0190")) == [(612, 80), (613, 400)]
