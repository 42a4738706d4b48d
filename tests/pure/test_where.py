import random
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest
from msgspec.structs import replace

from alerts.diagnosis import link_search, link_table
from alerts.diagnosis.diagnose import diagnose
from alerts.diagnosis.finding import Link
from alerts.diagnosis.where import common_links, locate, locate_in
from benchmarks import diagnosis
from probes.results import Delay, OwnTest, Result

# Hosts a and b are on the router L, and c and d on R. M lies between, and N is the way round it.
SIDE = {"a": "L", "b": "L", "c": "R", "d": "R"}
ACROSS = [("a", "c"), ("a", "d"), ("b", "c"), ("b", "d")]
MIDDLE = [Link("L", "M"), Link("M", "R")]


def at(minute):
    return datetime(2026, 3, 2, tzinfo=UTC) + timedelta(minutes=minute)


def usual(source, dest, minute):
    return [SIDE[source], dest] if SIDE[source] == SIDE[dest] else [SIDE[source], "M", SIDE[dest], dest]


def mesh(lost=None, queue=None, shift=None, route=usual, kind="latency", traced=True, silent=""):
    results = []
    for pair in permutations(SIDE, 2):
        for minute in range(31):
            base = {"source": pair[0], "dest": pair[1], "time": at(minute), "outcome": "measured"}
            least = 10 + (shift(*pair, minute) if shift else 0)
            count = lost(*pair, minute) if lost else 0
            delay = Delay(min=least, median=least + 0.1 + (queue(*pair, minute) if queue else 0))
            results.append(Result(**base, kind=kind, sent=600, lost=count, delay_ms=delay if count < 600 else None))
            if traced and minute % 5 == 0:
                hops = [[] if hop in silent else hop.split("|") for hop in route(*pair, minute)]
                results.append(Result(**base, kind="trace", hops=hops, reached=True))
    random.Random(0).shuffle(results)
    return results


def across(amount, start=0, end=99):
    return lambda source, dest, minute: amount * ((source, dest) in ACROSS and start <= minute < end)


def test_nothing_is_found_in_nothing_or_in_health():
    assert locate([]) == locate(mesh()) == []


@pytest.mark.parametrize("fault", ["lost", "queue", "shift"])
def test_the_size_of_batches_changes_nothing(monkeypatch, fault):
    results = mesh(**{fault: across(6, 12)})
    at_once = locate(results)
    monkeypatch.setattr(link_table, "_BATCH_ROWS", 40)
    monkeypatch.setattr(link_search, "_TRACKS_AT_ONCE", 7)

    assert [one.suspects for one in at_once] == [MIDDLE]
    assert [(x.suspects, x.pairs, x.since, x.evidence) for x in locate(results)] == [
        (x.suspects, x.pairs, x.since, x.evidence) for x in at_once
    ]


@pytest.mark.parametrize(("start", "end", "until"), [(0, 99, None), (12, 99, None), (8, 17, at(17))])
def test_links_in_series_are_named_together_with_their_times(start, end, until):
    (found,) = locate(mesh(across(6, start, end)))

    assert (found.what, found.suspects, found.pairs) == ("loss", MIDDLE, ACROSS)
    assert (found.since, found.until, found.onset_seen) == (at(start), until, start > 0)
    assert found.size == pytest.approx(0.01)
    assert "router M" in found.narrow_by


def test_two_faults_on_shared_paths_are_told_apart():
    found = locate(mesh(lambda s, d, m: across(6)(s, d, m) + 12 * (d == "c" and m >= 10)))

    assert {tuple(one.suspects): round(one.size, 3) for one in found} == {tuple(MIDDLE): 0.01, (Link("R", "c"),): 0.02}


def test_a_silent_hop_is_named_as_none():
    (found,) = locate(mesh(across(6), silent="M"))

    assert set(found.suspects) == {Link("L", None), Link(None, "R")}


def test_both_members_of_a_balanced_hop_are_suspects():
    (found,) = locate(mesh(across(6), route=lambda *path: [hop.replace("M", "M|N") for hop in usual(*path)]))

    assert set(found.suspects) == {*MIDDLE, Link("L", "N"), Link("N", "R")}


def moved(source, dest, minute):
    return [hop.replace("M", "N" if minute >= 13 else "M") for hop in usual(source, dest, minute)]


def test_loss_is_put_on_the_route_of_its_time():
    (found,) = locate(mesh(across(6, 13), route=moved))

    assert found.suspects == [Link("L", "N"), Link("N", "R")]


def test_a_reroute_is_no_fault_of_a_link():
    assert locate(mesh(across(80, 13, 14), shift=across(9, 13), route=moved)) == []


def test_without_traces_the_host_is_named():
    (found,) = locate(mesh(lambda s, d, m: 6 * (d == "c"), traced=False))

    assert (found.suspects, found.hosts) == ([], ["c"])
    assert "Trace" in found.narrow_by


def test_pings_cannot_tell_the_direction():
    (found,) = locate(mesh(lambda s, d, m: 6 * (SIDE[s] != SIDE[d]), kind="rtt"))

    assert set(found.suspects) == {*MIDDLE, Link("R", "M"), Link("M", "L")}
    assert found.round_trip


@pytest.mark.parametrize("how", ["queue", "shift"])
def test_added_delay_is_located(how):
    (found,) = locate(mesh(**{how: across(8, 10)}))

    assert (found.what, found.suspects, found.since) == ("delay", MIDDLE, at(10))
    assert found.size == pytest.approx(8, abs=0.2)


def test_a_wrong_clock_is_no_fault_of_a_link():
    assert locate(mesh(shift=lambda s, d, m: 12 * (m >= 10) * ((d == "c") - (s == "c")))) == []


def test_a_dead_host_blames_no_link():
    assert locate(mesh(lambda s, d, m: ("c" in (s, d)) * (600 if m > 10 else 200 * (m == 10)))) == []


def test_a_link_that_loses_everything_one_way_is_named():
    assert [one.suspects for one in locate(mesh(across(600, 10)))] == [MIDDLE]


def test_loss_during_a_hosts_own_throughput_test_blames_no_link():
    own = OwnTest("a", 0.3)

    assert locate([replace(one, during_throughput=own) if one.lost else one for one in mesh(across(6))]) == []


def test_a_link_that_also_loses_between_throughput_tests_is_found_as_if_there_were_none():
    results, own = mesh(across(30, 10, 99)), OwnTest("a", 1)
    marked = [replace(one, during_throughput=own) if one.lost and one.time.minute % 4 else one for one in results]

    assert locate(marked) == locate(results) != []
    assert diagnose(marked) == diagnose(results)


def test_one_hiccup_of_a_link_is_no_fault():
    assert locate(mesh(across(50, 10, 11))) == []


def test_one_bad_path_over_cleared_links_names_none():
    (found,) = locate(mesh(lambda s, d, m: 6 * ((s, d) == ("a", "c"))))

    assert (found.suspects, found.hosts, found.pairs) == ([], [], [("a", "c")])


def test_ip_versions_do_not_clear_each_other():
    results = [replace(one, ip_version=4) for one in mesh()] + [replace(one, ip_version=6) for one in mesh(across(6))]

    assert [(one.ip_version, one.suspects) for one in locate(results)] == [(6, MIDDLE)]


def test_common_links_are_those_of_the_time_that_no_good_pair_crosses():
    results, good = mesh(route=moved), [("a", "b"), ("d", "c")]

    assert common_links(results, [("a", "c")], good, at(5)) == MIDDLE
    assert common_links(results, ACROSS, good, at(20)) == [Link("L", "N"), Link("N", "R")]


@pytest.mark.parametrize(("kind", "seed"), [(kind, seed) for kind in diagnosis.KINDS for seed in (0, 3, 5, 7)])
def test_simulated_faults_are_named_and_nothing_else(kind, seed):
    case = diagnosis.case(kind, 16, seed)
    tally = diagnosis.score(case, locate_in(diagnosis.table_of(case)), set())

    assert (tally["named"], tally["other findings"]) == (len(case.planted), 0)
