"""Generated export packets and flows: which are let through, how they are summed, and the fit to their sizes."""

import random
import struct
from collections import Counter

import pytest

from alerts.routers.powerlaw import fit
from benchmarks.exports import FIELDS, as_set, export, options, packet, record, template
from probes.routers.applications import application
from probes.routers.framing import MOST_TEMPLATES, Framing
from probes.routers.tally import Flow, Heaviest, Tally, summed

FLOW = Flow("192.0.2.7", "203.0.113.9", 6, 50000, 443, 3, 4, 1500)
DATA = as_set(256, record(FLOW))


@pytest.mark.parametrize("version", [5, 9, 10])
def test_a_whole_packet_passes_and_no_part_of_it_passes_for_flows(version):
    whole = export(version, [FLOW] * 3)

    assert Framing().check(whole) == (whole, None)
    for length in range(len(whole)):
        usable, reason = Framing().check(whole[:length])
        # Version 9 states no length, so it can be cut between two sets.
        assert reason == "malformed" or (version == 9 and record(FLOW) not in (usable or b""))


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "unknown_version"),
        (struct.pack("!I", 5) + bytes(60), "unknown_version"),  # sFlow
        (export(5, [FLOW]) + b"x", "malformed"),
        (packet(10, struct.pack("!HH", 256, 0), DATA), "malformed"),
        (packet(9, as_set(7, bytes(8))), "malformed"),
        (packet(9, template(9, [(8, 0)]), DATA), "malformed"),
        (packet(10, template(10, number=5)), "malformed"),
        (packet(10, template(10), as_set(256, b"half")), "malformed"),
        (packet(9, DATA), "no_template"),
    ],
)
def test_a_bad_packet_is_dropped_with_its_reason(bad, reason):
    assert Framing().check(bad) == (None, reason)


def test_a_template_holds_for_its_own_version_and_domain_and_only_from_a_whole_packet():
    framing = Framing()
    framing.check(packet(10, template(10), domain=1))
    framing.check(packet(10, template(10), as_set(256, b"half"), domain=3))

    reasons = [
        framing.check(packet(version, DATA, domain=domain))[1]
        for version, domain in ((10, 1), (10, 2), (9, 1), (10, 3))
    ]
    assert reasons == [None, "no_template", "no_template", "no_template"]


def test_flows_with_no_template_are_cut_from_those_that_have_one():
    mixed = packet(10, as_set(999, bytes(8)), template(10), DATA)

    assert Framing().check(mixed) == (packet(10, template(10), DATA), "no_template")


def test_enterprise_and_variable_fields_options_and_padding_are_whole():
    described = struct.pack("!HHHHIHH", 256, 2, 0x8001, 2, 9, 82, 65535)
    for whole in (packet(10, as_set(2, described), as_set(256, b"ab\3eth")), packet(10, options(10, [(34, 4, 10)]))):
        assert Framing().check(whole) == (whole, None)
    assert Framing().check(export(9, [FLOW]) + bytes(7)) == (export(9, [FLOW]), None)


def test_an_understated_count_of_records_hides_no_set():
    assert Framing().check(packet(9, template(9) + DATA)) == (packet(9, template(9), DATA), None)


def test_an_exporter_cannot_have_templates_without_end():
    framing = Framing()
    reasons = [framing.check(packet(9, template(9, FIELDS), domain=n))[1] for n in range(MOST_TEMPLATES + 1)]

    assert reasons == [None] * MOST_TEMPLATES + ["overrun"]
    assert framing.check(export(9, [FLOW]))[1] is None


def test_no_damage_to_a_packet_raises():
    rng, framing, reasons = random.Random(1), Framing(), set()
    for _ in range(5000):
        damaged = bytearray(export(rng.choice([5, 9, 10]), [FLOW]))
        for _ in range(rng.randrange(1, 4)):
            damaged[rng.randrange(len(damaged))] = rng.choice([0, 1, 255, rng.randrange(256)])
        reasons.add(framing.check(bytes(damaged))[1])

    assert reasons == {None, "malformed", "unknown_version", "no_template"}


def test_the_heaviest_are_found_within_the_stated_bound_and_never_overstated():
    rng, heaviest, truth = random.Random(2), Heaviest(50), Counter()
    for turn in range(40_000):
        key, size = (f"steady {turn % 3}", 300) if turn % 10 == 0 else (f"scan {turn}", rng.randrange(400))
        heaviest.add(key, size)
        truth[key] += size

    top = heaviest.top(1000)
    assert len(top) <= 100
    assert set(list(top)[:3]) == {"steady 0", "steady 1", "steady 2"}
    assert all(truth[key] - truth.total() / 50 <= size <= truth[key] for key, size in top.items())


def test_flows_are_summed_by_way_talker_subnet_application_and_interface():
    tally = Tally(["192.0.2.0/25", "2001:db8:a::/48"])
    for flow in (
        FLOW,
        FLOW._replace(source="192.0.2.127", bytes=500, dest_port=22),
        Flow("203.0.113.9", "192.0.2.7", 17, 53, 4000, 4, 0, 100),
        Flow("2001:db8:b:1::1", "2001:db8:a:2::1", 58, 0, 0, 0, 0, 70),
        FLOW._replace(source="192.0.2.128", bytes=9),
    ):
        tally.add(flow)
    traffic = tally.traffic()

    assert traffic.totals == {
        "out": 2000,
        "in": 170,
        "other": 9,
        "entering/3": 2009,
        "leaving/4": 2009,
        "entering/4": 100,
    }
    assert traffic.tables["out/senders"] == {"192.0.2.7": 1500, "192.0.2.127": 500}
    assert traffic.tables["out/applications"] == {"HTTPS": 1500, "SSH": 500}
    assert traffic.tables["in/protocols"] == {"UDP": 100, "ICMPv6": 70}
    assert traffic.tables["in/dest_subnets"] == {"192.0.2.0/24": 100, "2001:db8:a::/48": 70}
    assert traffic.tables["entering/4"] == {"203.0.113.9 → 192.0.2.7": 100}
    assert traffic.sizes == [0, 0, 0, 1, 0, 0, 2, 0, 1, 0, 1]
    twice = summed([traffic, traffic], 1)
    assert (twice.totals["in"], twice.tables["out/senders"], twice.sizes[6]) == (340, {"192.0.2.7": 3000}, 4)


@pytest.mark.parametrize(
    ("flow", "name"),
    [
        ((17, 443, 50000), "QUIC"),
        ((6, 2049, 700), "TCP 700"),
        ((6, 2500, 5201), "iperf"),
        ((17, 40000, 50000), "other UDP"),
        ((47, 0, 0), "GRE"),
    ],
)
def test_an_application_is_guessed_from_the_lower_port(flow, name):
    assert application(*flow) == name


def binned(sizes):
    counts = Counter(int(size).bit_length() - 1 for size in sizes)
    return [counts[power] for power in range(max(counts) + 1)]


@pytest.mark.parametrize("exponent", [1.5, 2.0, 2.6])
def test_the_fit_finds_a_planted_exponent_above_a_bulk_of_small_flows(exponent):
    rng = random.Random(3)
    tail = [4096 * rng.paretovariate(exponent - 1) for _ in range(20_000)]

    law = fit(binned([*tail, *(rng.uniform(40, 4000) for _ in range(50_000))]))

    assert law.exponent == pytest.approx(exponent, abs=3 * law.error)
    assert law.fits and law.error < 0.04 and law.from_bytes >= 4096


def test_sizes_that_are_no_power_law_are_said_not_to_fit():
    rng = random.Random(4)

    assert not fit(binned(rng.uniform(1, 2**20) for _ in range(20_000))).fits
    assert fit(binned([1500] * 5000)) is fit([]) is None
