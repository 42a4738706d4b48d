from itertools import combinations, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probes.errors import MeshglassError
from probes.mesh.calendar import Calendar, rounds
from probes.mesh.reader import parse_mesh

machine = st.sampled_from("abcdef")


def throughput_mesh(hosts, *everies):
    lines = ["hosts:", *(f"  h{n}: 2001:db8::{n + 1:x}" for n in range(hosts)), "tests:"]
    return "\n".join(lines + [f"  t{n}: {{kind: throughput, mesh: all, every: {e}}}" for n, e in enumerate(everies)])


@pytest.mark.parametrize(("hosts", "slots"), [(2, 2), (3, 6), (4, 6), (33, 66), (100, 198)])
def test_a_full_mesh_takes_the_fewest_rounds_possible(hosts, slots):
    assert max(rounds(list(permutations(map(str, range(hosts)), 2)))) + 1 == slots


@given(st.lists(st.tuples(machine, machine), min_size=1))
def test_no_machine_is_twice_in_a_round(ends):
    for (one, first), (other, second) in combinations(zip(ends, rounds(ends), strict=True), 2):
        assert first != second or not set(one) & set(other)


@given(st.lists(st.tuples(st.sets(machine, min_size=1, max_size=2), st.integers(0, 50), st.integers(1, 20))))
def test_bookings_never_overlap_or_start_early(wishes):
    calendar = Calendar()
    booked = [(machines, calendar.book(machines, due, length), length) for machines, due, length in wishes]

    assert all(start >= wish[1] for (_, start, _), wish in zip(booked, wishes, strict=True))
    for (one, start, length), (other, other_start, other_length) in combinations(booked, 2):
        assert not one & other or start + length <= other_start or other_start + other_length <= start


def test_an_interval_that_cannot_be_met_is_refused_with_the_arithmetic():
    with pytest.raises(MeshglassError, match=r"90 pairs need 18 slots x 20 s .* = 360 s. Use `every: 360s`"):
        parse_mesh(throughput_mesh(10, "359s"))
    assert "over 80% of the time" in parse_mesh(throughput_mesh(10, "360s")).warnings[0]


def test_tests_that_fit_alone_but_not_together_are_refused():
    with pytest.raises(MeshglassError, match=r"busy 120% of the time: t0 \(18 runs x 20 s / 600 s\) \+ t1"):
        parse_mesh(throughput_mesh(10, "10m", "10m"))


def test_hosts_share_a_machine_by_name_or_by_address():
    mesh = parse_mesh(
        """hosts:
  a: {address: 192.0.2.1, machine: rack}
  b: {address: "2001:db8::1", machine: rack}
  c: "2001:DB8:0::1"
  d: 192.0.2.4"""
    ).mesh
    machines = mesh.machines()

    assert machines["a"] == machines["b"] == machines["c"] != machines["d"]
