"""The simulator against published cases and the field's formulas."""

from ipaddress import ip_address, ip_network
from typing import get_args

import msgspec
import numpy as np
import pytest

from meshglass.demo import continent, story
from probes.mesh.model import LatencySpec, Path, RttSpec, ThroughputSpec, TraceSpec
from probes.mesh.reader import parse_mesh
from probes.predict.models import mathis_bps
from probes.results import Result, contradiction
from probes.simulation import latency
from probes.simulation.faults import Cause, Fault
from probes.simulation.generate import random_fault, random_network
from probes.simulation.measure import measure
from probes.simulation.network import Cable, Host, Network, Place
from probes.simulation.world import World

MIDNIGHT = 1_800_057_600
TIMES = MIDNIGHT + 60.0 * np.arange(200)
THERE, BACK, LINK = Path("a", "b", 4), Path("b", "a", 4), ("r1", "r2")
TCP, STREAM, TRACE = ThroughputSpec(), LatencySpec(), TraceSpec(tool="tracepath")
DOCUMENTATION = [ip_network(x) for x in ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32")]


def line(*faults, rtt_ms=50, speeds=(1e9, 1e9), mtu=1500):
    """Two hosts, with a longer way round."""
    km = rtt_ms / 2 * 0.6 * 299.792
    hosts = [Host("a", "r1", speeds[0], mtu), Host("b", "r2", speeds[1], mtu)]
    return World(Network(hosts, [Cable("r1", "r2", km), Cable("r1", "r3", km), Cable("r3", "r2", km)]), faults)


def mbps(world, path=THERE, spec=TCP):
    return np.mean([x.throughput_bps for x in measure(world, path, spec, TIMES, detail=False)]) / 1e6


def retransmits(world, path=THERE, spec=TCP):
    return np.mean([x.retransmits for x in measure(world, path, spec, TIMES, detail=False)])


def one(world, path, spec, time=MIDNIGHT):
    return measure(world, path, spec, [time])[0]


def test_a_healthy_path_runs_at_line_rate_and_loses_two_per_million():
    assert 900 < mbps(line()) < 942
    assert retransmits(line()) == 0
    samples = latency.samples(line(), THERE, STREAM, MIDNIGHT + 60.0 * np.arange(500_000), 60)
    assert samples.lost.sum() / (600 * 500_000) == pytest.approx(2e-6, rel=0.15)


def test_delay_follows_distance():
    assert Place(51.51, -0.13).km_to(Place(48.86, 2.35)) == pytest.approx(344, abs=3)
    assert one(line(), THERE, STREAM).delay_ms.min == pytest.approx(25, abs=0.2)
    assert one(line(), THERE, RttSpec()).delay_ms.min == pytest.approx(50, abs=0.4)


def test_faint_loss_costs_what_mathis_says_one_way_with_no_more_delay():
    assert mathis_bps(1460, 50, 0.000046) == pytest.approx(42e6, rel=0.01)
    world = line(Fault("link-loss", LINK, size=0.000046))
    assert mbps(world) == pytest.approx(42, rel=0.05)
    assert mbps(world, BACK) > 900
    assert one(world, THERE, STREAM).delay_ms == one(line(), THERE, STREAM).delay_ms


@pytest.mark.parametrize("share", [0.001, 0.02, 0.3, 0.9, 1])
def test_streams_lose_the_planted_share(share):
    results = measure(line(Fault("link-loss", LINK, size=share)), THERE, STREAM, TIMES)
    assert sum(x.lost for x in results) / (600 * len(results)) == pytest.approx(share, rel=0.2)
    assert all(sum(count for _, count in x.histogram or ()) == x.sent - x.lost for x in results)


def test_a_firewall_spares_light_probes_and_the_way_out():
    world = line(Fault("firewall", ("r2", "b")), rtt_ms=8.3)
    assert mbps(world) == pytest.approx(44.8, rel=0.1)
    assert retransmits(world) == pytest.approx(70, rel=0.2)
    assert (mbps(world, BACK), retransmits(world, BACK)) == (pytest.approx(917, rel=0.03), 0)
    assert measure(world, THERE, STREAM, TIMES) == measure(line(rtt_ms=8.3), THERE, STREAM, TIMES)


def test_a_small_window_gives_window_over_rtt_and_streams_help():
    world = line(Fault("window-limited", "b", size=12.5e6), rtt_ms=100, speeds=(10e9, 10e9))
    assert (mbps(world), retransmits(world)) == (pytest.approx(1000, rel=0.08), 0)
    assert mbps(world, spec=ThroughputSpec(streams=4)) == pytest.approx(4 * mbps(world), rel=0.01)


def test_a_slow_host_is_erratic_with_one_end_at_full_cpu():
    runs = measure(line(Fault("cpu-limited", "b", size=3.5e9), speeds=(10e9, 10e9)), THERE, TCP, TIMES)
    rates = [x.throughput_bps for x in runs]
    assert (min(rates), max(rates)) == (pytest.approx(1.5e9, rel=0.1), pytest.approx(8e9, rel=0.1))
    assert all(x.receiver_cpu_percent > 95 and x.sender_cpu_percent < 50 for x in runs)


def test_a_policer_collapses_tcp_unless_it_is_paced_and_passes_udp():
    world = line(Fault("rate-limited", LINK), rtt_ms=36, speeds=(10e9, 10e9))
    assert mbps(world) == pytest.approx(17, rel=0.1)
    assert mbps(world, spec=ThroughputSpec(pacing_bps=850e6)) == pytest.approx(826, rel=0.03)
    assert one(world, THERE, ThroughputSpec(protocol="udp", bandwidth_bps=900e6)).lost == 0
    assert one(world, THERE, ThroughputSpec(protocol="udp", bandwidth_bps=2e9)).throughput_bps < 1e9


def test_small_buffers_hurt_only_from_a_faster_sender():
    fault = Fault("small-buffers", ("r2", "b"))
    assert mbps(line(fault, speeds=(10e9, 1e9))) < 100
    assert retransmits(line(fault)) == 0
    assert retransmits(line(fault, speeds=(10e9, 1e9)), spec=ThroughputSpec(pacing_bps=900e6)) == 0


def test_congestion_raises_loss_and_queueing_together_by_day():
    world = line(Fault("congestion", LINK))
    night, day = (measure(world, THERE, STREAM, TIMES[:30] + hour * 3600) for hour in (3, 14))
    assert sum(x.lost for x in night) == 0 < 50 < sum(x.lost for x in day)
    assert day[0].delay_ms.median > night[0].delay_ms.median + 10
    assert day[0].delay_ms.min < night[0].delay_ms.min + 1


def test_a_cut_gives_a_burst_of_loss_and_then_a_step_one_way():
    world = line(Fault("route-change", LINK, MIDNIGHT + 30, MIDNIGHT + 150))
    results = measure(world, THERE, STREAM, TIMES[:4])
    assert [x.lost > 40 for x in results] == [False, True, False, False]
    assert [(round(x.delay_ms.min), x.hops) for x in results] == [(25, 2), (50, 3), (50, 3), (25, 2)]
    assert [len(one(world, path, TRACE, MIDNIGHT + 60).hops) for path in (THERE, BACK)] == [4, 3]
    assert world.paths_touched(world.faults[0]) == [("a", "b")]


def test_mtu_differs_by_direction_or_swallows_bulk_tcp():
    narrow = line(Fault("mtu", LINK), mtu=9000)
    assert [one(narrow, path, TRACE).path_mtu for path in (THERE, BACK)] == [1500, 9000]
    hole = line(Fault("mtu", LINK, black_hole=True), mtu=9000)
    assert (mbps(hole), one(hole, THERE, STREAM).lost) == (0, 0)
    assert mbps(hole, spec=ThroughputSpec(mss_bytes=1400)) > 900
    assert (one(hole, THERE, TRACE).reached, one(hole, THERE, TraceSpec()).reached) == (False, True)


def test_a_dead_host_silences_both_ways():
    world = line(Fault("host-down", "b"))
    assert [measure(world, path, spec, TIMES) for path in (THERE, BACK) for spec in (STREAM, TCP)] == [[]] * 4
    assert (one(world, THERE, RttSpec()).lost, one(world, THERE, TRACE).reached) == (10, False)


def test_a_wrong_clock_moves_the_two_ways_oppositely():
    world = line(Fault("clock", "b", size=30))
    assert [round(one(world, path, STREAM).delay_ms.min) for path in (THERE, BACK)] == [55, -5]
    assert round(one(world, THERE, RttSpec()).delay_ms.min) == 50


def test_intervals_add_up_and_a_result_does_not_depend_on_how_it_is_asked_for():
    world = line(Fault("link-loss", LINK))
    run = one(world, THERE, TCP)
    assert np.mean([x.throughput_bps for x in run.intervals]) == pytest.approx(run.throughput_bps)
    assert sum(x.retransmits for x in run.intervals) == run.retransmits > 0
    for spec in (STREAM, TCP, TRACE, RttSpec()):
        assert measure(world, THERE, spec, TIMES)[7] == one(world, THERE, spec, TIMES[7])
    reseeded = World(world.network, world.faults, seed=1)
    assert measure(reseeded, THERE, STREAM, TIMES) != measure(world, THERE, STREAM, TIMES)


@pytest.mark.parametrize("size", [2, 16, 100, 300])
def test_networks_of_any_size_have_distinct_documentation_addresses(size):
    network = random_network(size, 3, balanced=0.2)
    addresses = [x for links in network.links.values() for link in links for x in (link.ipv4, link.ipv6) if x]
    assert len(set(addresses)) == len(addresses)
    assert all(any(ip_address(x) in block for block in DOCUMENTATION) for x in addresses)
    assert all(network.route("host0", name)[-1].dest == name for name in list(network.hosts)[1:])
    assert network.links == random_network(size, 3, balanced=0.2).links != random_network(size, 4).links


def test_the_troubles_of_real_traces():
    network = random_network(30, 1, asymmetry=0.8, balanced=0.3, silent=0.2)
    world, pairs = World(network, missing_traces=0.1), [(a, b) for a in network.hosts for b in network.hosts if a != b]
    traced = [x for pair in pairs for x in measure(world, Path(*pair, 4), TraceSpec(), [MIDNIGHT])]
    assert 0.85 < len(traced) / len(pairs) < 0.95
    assert {len(hop) for trace in traced for hop in trace.hops} == {0, 1, 2}
    assert any([x.dest for x in network.route(a, b)] != [x.source for x in network.route(b, a)][::-1] for a, b in pairs)


@pytest.mark.parametrize("cause", get_args(Cause))
def test_every_planted_cause_shows_in_results_that_the_centre_would_take(cause):
    network = random_network(16, 5)
    fault = random_fault(network, cause, 5, MIDNIGHT)
    world, shown = World(network, [fault]), False
    for pair in world.paths_touched(fault):
        for spec in (STREAM, TCP, TRACE):
            results = measure(world, Path(*pair, 4), spec, [MIDNIGHT + 14 * 3600])
            shown |= results != measure(World(network), Path(*pair, 4), spec, [MIDNIGHT + 14 * 3600])
            taken = msgspec.json.decode(msgspec.json.encode(results), type=list[Result])
            assert not any(contradiction(x, spec.kind) for x in taken)
    assert shown


def test_a_fault_must_be_somewhere():
    with pytest.raises(ValueError, match="a fault of a host"):
        Fault("clock", LINK)
    with pytest.raises(ValueError, match="has no c"):
        line(Fault("clock", "c"))


def test_the_demo_has_thirty_sites_and_shows_each_cause_where_its_tour_points():
    reading, told = parse_mesh(continent.mesh_text(), "demo.yaml"), story.episodes(MIDNIGHT, 30)
    assert reading.mesh.simulated
    assert len({host.site for host in reading.mesh.hosts.values()}) == 30
    assert {episode.fault.cause for episode in told} == set(get_args(Cause))
    world = story.world(told)
    assert all(episode.fault in world.spell(*episode.pair, episode.fault.start).faults for episode in told)
