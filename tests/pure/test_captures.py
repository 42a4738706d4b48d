"""Reading a capture, packing it, and holding it on the host."""

import gzip
import json
import random
import sqlite3
from contextlib import closing, suppress

import msgspec
import pytest

from probes.agent.spool import FORMAT_VERSION, Spool
from probes.captures import words
from probes.captures.parcel import MAX_PCAP_BYTES, inflate, pack
from probes.captures.pcap import DamagedCapture, Pcap
from probes.captures.plot import MOST_POINTS, plot
from probes.captures.reading import read
from probes.results import Result
from tests.packets import MSS, Packets, one_loss


def reading_of(packets, at_sender=True):
    return read(packets.file(), at_sender=at_sender, has_control=False)


@pytest.mark.parametrize("options", [{}, {"origin": 2**32 - 1500}, {"client": "2001:db8::1", "server": "2001:db8::2"}])
def test_a_retransmission_is_counted_and_marked_but_not_the_control_connections(options):
    reading = read(one_loss(**options), at_sender=True, has_control=True)

    (stream,) = reading.streams
    assert (stream.segments, stream.retransmits, stream.duplicate_acks, stream.acked_bytes) == (6, 1, 2, 5 * MSS)
    assert [row[1:] for row in plot(reading.traces[0], 0, 1).retransmits] == [[MSS, 2 * MSS]]
    assert words.sentences(reading)[1].startswith("1 of 6 segments (17%) was a retransmission")


def test_an_offloaded_packet_counts_as_its_segments():
    (stream,) = reading_of(Packets().connect().send(0, segments=10).send(8, segments=3)).streams

    assert (stream.segments, stream.retransmits) == (13, 2)


def test_a_packet_seen_on_a_bond_and_on_its_port_is_no_retransmission():
    packets = Packets().connect()
    for number in range(5):
        packets.send(number).send(number, interface=2)

    assert [(one.segments, one.retransmits) for one in reading_of(packets).streams] == [(5, 0)]


@pytest.mark.parametrize(("after_ms", "counts"), [(1, (0, 1)), (10, (1, 0))])
def test_a_receiver_tells_reordering_from_retransmission_by_the_round_trip(after_ms, counts):
    packets = Packets().connect(by_receiver=True).send(0, 2).send(1, after_ms=after_ms)

    (stream,) = reading_of(packets, at_sender=False).streams

    assert (stream.retransmits, stream.reordered) == counts


@pytest.mark.parametrize(("window", "blamed"), [(1000, True), (60000, False)])
def test_the_window_is_blamed_only_when_it_is_full(window, blamed):
    packets = Packets().connect(scale=2)
    for first in range(0, 40, 4):
        packets.send(*range(first, first + 4), after_ms=0.1).ack(first + 4, window, after_ms=10)

    assert any("at most 4 kB, was full" in one for one in words.sentences(reading_of(packets))) is blamed


def test_a_closed_window_and_a_black_hole_are_named():
    stalled = Packets().connect().send(0).ack(1, window=0).ack(1, after_ms=200)
    swallowed = Packets().connect().send(0, 0, 0)

    assert "closed its window 1 time, stopping a stream for up to 200 ms" in " ".join(
        words.sentences(reading_of(stalled))
    )
    assert "MTU black hole" in " ".join(words.sentences(reading_of(swallowed)))


def test_a_capture_that_shows_little_says_so():
    torn = read(one_loss()[:-5], at_sender=True, has_control=True)

    assert "says nothing of the path" in words.sentences(reading_of(Packets().connect()))[0]
    short, busy = words.doubts(torn, cut_short=False, dropped=3)
    assert "cut short" in short and "too busy to capture 3 packets" in busy


def test_thinning_keeps_every_retransmission():
    packets = Packets().connect()
    for number in range(4000):
        packets.send(*[number] * (1 + number % 2))

    shown = plot(reading_of(packets).traces[0], 0, 7)

    assert shown.thinned and len(shown.data) <= MOST_POINTS and len(shown.retransmits) == 2000


def test_no_payload_leaves_the_host_and_the_reading_is_the_same():
    whole = one_loss()

    sent = inflate(pack(Pcap(whole), 0)[0].gzipped)

    assert b"PAY" in whole and b"PAY" not in sent
    assert read(sent, at_sender=True, has_control=True) == read(whole, at_sender=True, has_control=True)


def test_a_capture_past_its_size_keeps_its_start_and_says_so():
    pcap = Pcap(Packets().connect().send(*range(20_000)).file())

    parcel, kept = pack(pcap, 0, most_bytes=120_000)

    assert parcel.cut_short and len(parcel.gzipped) <= 120_000 and not pack(pcap, 0)[0].cut_short
    assert 0 < kept == len(list(Pcap(inflate(parcel.gzipped)).frames())) < 20_000


def test_a_file_that_inflates_too_far_is_refused():
    with pytest.raises(DamagedCapture, match="inflates to more than"):
        inflate(gzip.compress(bytes(MAX_PCAP_BYTES + 1), 1))


def test_damage_is_refused_or_read_but_never_crashes():
    chance, read_anyway = random.Random(1), 0
    for _ in range(1000):
        data = bytearray(one_loss())
        for _ in range(chance.randint(1, 12)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        with suppress(DamagedCapture):
            reading = read(bytes(data), at_sender=chance.random() < 0.5, has_control=True)
            shown = [words.sentences(reading), words.doubts(reading, cut_short=True, dropped=0)]
            json.dumps(msgspec.to_builtins([shown, [plot(one, 0, 1) for one in reading.traces]]), allow_nan=False)
            read_anyway += 1

    assert 100 < read_anyway < 1000


def batches(spool, settle=True):
    while batch := spool.newest():
        yield [(one.run, one.capture) for one in (msgspec.json.decode(body, type=Result) for body in batch.values())]
        if settle:
            spool.settle(batch, {})


def test_results_go_ahead_of_a_capture_which_survives_a_restart(tmp_path):
    Spool(tmp_path / "spool").add(
        [Result(outcome="measured", run=1, capture=b"file"), Result(outcome="measured", run=2)]
    )

    assert list(batches(Spool(tmp_path / "spool"))) == [[(2, None), (1, b"")], [(1, b"file")]]
    with closing(sqlite3.connect(tmp_path / "spool")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)


def test_captures_that_cannot_be_sent_neither_pile_up_nor_are_tried_for_ever(tmp_path):
    spool = Spool(tmp_path / "spool")
    spool.add(Result(outcome="measured", run=run, capture=b"file") for run in range(1, 13))
    spool.settle(spool.newest(), {})

    assert [run for ((run, _),) in batches(spool, settle=False)] == [run for run in range(12, 2, -1) for _ in range(5)]
