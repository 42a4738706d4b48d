from collections import Counter
from datetime import timedelta
from itertools import combinations

import pytest
from django.db import IntegrityError
from django.utils import timezone

from probes.centre import booking
from probes.models import Host, Reservation, Run
from tests.centre.conftest import result
from tests.support import json_case

FOUR = """hosts: {a: 192.0.2.1, b: 192.0.2.2, c: 192.0.2.3, d: 192.0.2.4}
tests: {bulk: {kind: throughput, mesh: all, every: 150s}}"""


def run_for(centre, seconds, alive):
    """The orders sent, as (host, order), while these agents keep checking in."""
    sent = []
    for _ in range(seconds // booking.TICK_S):
        Host.objects.filter(name__in=alive).update(last_seen=timezone.now())
        booking.tick(timezone.now(), lambda host, order: sent.append((host.name, order)))
        centre.wait(booking.TICK_S)
    return sent


def overlap(one, other):
    return one.start < other.end and other.start < one.end


def test_tests_due_at_once_all_run_and_never_share_a_host(centre):
    given, expect = json_case("schedule-shared-host.json")
    owner = {address: name for name, addresses in given["hosts"].items() for address in addresses}
    tests = {
        name: f"{{kind: throughput, from: {owner[a]}, to: {owner[b]}, duration: {given['duration_s']}s}}"
        for name, (a, b) in given["tests"].items()
    }
    centre.apply(f"hosts: {given['hosts']}\ntests:\n" + "".join(f"  {name}: {test}\n" for name, test in tests.items()))
    centre.join(*map(centre.agent, given["hosts"]))

    orders = {order.test: order for _, order in run_for(centre, 180, given["hosts"])}

    assert orders.keys() == tests.keys()
    assert not any(overlap(orders[one], orders[other]) for one, other in expect["never_overlap"])
    assert overlap(orders["t1"], orders["t5"])  # those that share nothing do not wait


def test_a_nearly_full_calendar_keeps_its_interval(centre):
    centre.apply(FOUR)
    centre.join(*map(centre.agent, "abcd"))

    sent = run_for(centre, 600, "abcd")

    assert set(Counter((host, order.source, order.dest) for host, order in sent).values()) <= {4, 5}
    assert len({(order.source, order.dest) for _, order in sent}) == 12
    assert not any(one[0] == other[0] and overlap(one[1], other[1]) for one, other in combinations(sent, 2))


def test_an_absent_host_gets_no_orders_and_no_burst_on_its_return(centre):
    centre.apply(FOUR)
    centre.join(*map(centre.agent, "abcd"))
    centre.wait(3600)

    assert {end for _, order in run_for(centre, 150, "abc") for end in (order.source, order.dest)} == set("abc")
    back = Counter((order.source, order.dest) for host, order in run_for(centre, 140, "abcd") if host == "d")
    assert set(back.values()) == {1}


def test_a_run_with_no_result_is_a_recorded_miss_and_is_tried_again_once(centre):
    centre.join(centre.agent("a"), centre.agent("b"))
    first = run_for(centre, 40, "ab")[0][1]
    ago_s = timezone.now().timestamp() - first.start - 1
    centre.post(result(first.source, first.dest, ago_s, test="bulk", throughput_bps=1e9))

    booking.close_runs(timezone.now() + timedelta(minutes=5))

    assert list(Run.objects.order_by("start").values_list("status", flat=True)) == ["done", "missed"]
    centre.wait(300)
    assert {(order.source, order.dest) for _, order in run_for(centre, 60, "ab")} == {(first.dest, first.source)}
    centre.wait(300)
    booking.close_runs(timezone.now())
    assert run_for(centre, 60, "ab") == []


def test_a_removed_test_is_not_dispatched(centre):
    centre.apply(FOUR)
    agents = list(map(centre.agent, "abcd"))
    centre.join(*agents)
    centre.wait(25)
    run_for(centre, 2, "abcd")
    assert Run.objects.filter(status="booked").exists()

    centre.apply(FOUR.replace("throughput", "trace"))
    centre.join(*agents)

    assert run_for(centre, 200, "abcd") == []


def test_the_database_itself_refuses_an_overlap(centre):
    centre.join(centre.agent("a"), centre.agent("b"))
    run_for(centre, 2, "ab")
    taken = Reservation.objects.first()

    with pytest.raises(IntegrityError, match="one_run_at_a_time"):
        Reservation.objects.create(run=taken.run, machine=taken.machine, during=taken.during)
