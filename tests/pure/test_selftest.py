"""What the self-test makes of a socket's counters, and how it keeps reports. All figures are generated."""

import math
import os
import struct
import time
from datetime import UTC, datetime
from itertools import accumulate

import pytest

from probes.results import Delay, Pings
from probes.selftest import tcpinfo
from probes.selftest.gate import client_key
from probes.selftest.judge import judge
from probes.selftest.report import Report, Sample, Transfer
from probes.selftest.store import KEPT_FOR, Store, new_id

REST_MS = 20
TCP = {"MinRTT": 1000 * REST_MS, "BusyTime": 10**7, "RWndLimited": 0, "SndBufLimited": 0, "TotalRetrans": 0}
TCP |= {"DataSegsOut": 20_000, "DataSegsIn": 20_000, "SndMSS": 1448, "RcvMSS": 1448, "PMTU": 1500, "Options": 7}


def judged(mbps, direction="download", queue_ms=0, window=4_000_000, tcp=None, late=0, swing=0, lag_ms=0, **fields):
    loaded_ms, receives = REST_MS + queue_ms, direction == "upload"
    moved = accumulate(mbps * 1e6 / 32 * (1 + swing * math.sin(n / 2)) for n in range(40))
    samples = [
        Sample(n / 4, round(size), loaded_ms, window, *([late * n, 0] if receives else []))
        for n, size in enumerate(moved, 1)
    ]
    at_rest, under_load = (Pings(10, 0, Delay.of([float(ms)])) for ms in (REST_MS, loaded_ms + lag_ms))
    transfer = Transfer(
        direction=direction, samples=samples, tcp_info=TCP | (tcp or {}), under_load=under_load, **fields
    )
    return judge(transfer, at_rest)


@pytest.mark.parametrize(
    ("found", "cause", "words"),
    [
        (judged(94, queue_ms=20), "link", "A 100 Mbit/s link"),
        (judged(941, "upload", queue_ms=20, window=2**26), "link", "A 1 Gbit/s link"),
        (judged(94, queue_ms=20, server_link_bps=1e8), "link", "This server's own"),
        (judged(94, window=240_000, tcp={"RWndLimited": 9 * 10**6}), "receiver", "too little data"),
        (judged(40, queue_ms=20, tcp={"TotalRetrans": 200}), "bottleneck", "full at about 40 Mbit/s"),
        (judged(7, tcp={"TotalRetrans": 200}), "loss", "losing packets"),
        (judged(7, "upload", late=20), "loss", "losing packets"),
        (judged(30, tcp={"RWndLimited": 9 * 10**6}), "receiver", "did not take the data in"),
        (judged(30, "upload"), "sender", "Your device"),
        (judged(30, server_busy=0.95), "sender", "This server"),
        (judged(30, "upload", server_stalled=0.6), "receiver", "This server"),
        (judged(70, queue_ms=20, swing=0.5), "bottleneck", "The network was full"),
        (judged(70, queue_ms=20, swing=0.5, tcp={"BusyTime": 74 * 10**5}), "sender", "This server"),
        (judged(70, "upload", queue_ms=20, swing=0.5, server_stalled=0.28), "receiver", "This server"),
        (judged(15, "upload", queue_ms=5, swing=0.5, lag_ms=22), "sender", "seems to be busy"),
        (judged(15, "upload", queue_ms=50, swing=0.5, lag_ms=22), "bottleneck", "The network was full"),
        (judged(12, tcp={"SndBufLimited": 13 * 10**5}), "sender", "This server"),
        (judged(40, queue_ms=20, tcp={"SndBufLimited": 13 * 10**5}), "bottleneck", "The network was full"),
        (judged(94, cap_bps=1e8), "policy", "The limit was ours"),
        (judged(30), "unknown", "cannot tell"),
        (judged(0.001), "unknown", "Almost nothing"),
    ],
)
def test_the_limit_is_named(found, cause, words):
    assert found.limit.cause == cause
    assert words in found.limit.summary


def test_a_test_that_broke_gives_no_speed_and_blames_no_network():
    found = judged(5, problem="The connection broke.")

    assert (found.throughput_bps, found.limit.cause, found.notes) == (None, "unfinished", [])


@pytest.mark.parametrize(
    ("changes", "notes"),
    [
        ({}, []),
        ({"server_mtu": 9000, "tcp": {"PMTU": 9000}}, []),
        ({"ip_version": 6, "tcp": {"SndMSS": 1428}}, []),
        ({"tcp": {"SndMSS": 1368}}, ["mss"]),
        ({"tcp": {"SndMSS": 1348, "PMTU": 1400}}, ["path-mtu"]),
        ({"tcp": {"Options": 3}}, ["tcp-options"]),
        ({"queue_ms": 200}, ["bufferbloat"]),
    ],
)
def test_what_else_is_wrong_is_noted(changes, notes):
    assert [note.cause for note in judged(94, **changes).notes] == notes


def test_an_older_kernels_shorter_tcp_info_leaves_fields_out():
    info = tcpinfo.parse(bytes(8) + struct.pack("=24I", *range(24)))

    assert (info["SndMSS"], info["RTT"], info["TotalRetrans"]) == (2, 15, 23)
    assert "BytesAcked" not in info


def test_an_ipv6_client_is_counted_by_its_network():
    assert client_key("2001:db8::1") == client_key("2001:db8::2") != client_key("2001:db8:0:1::1")


def test_reports_are_bounded_in_number_and_age_and_found_only_by_name(tmp_path):
    store, now, names = Store(tmp_path, max_reports=2), datetime.now(UTC), [new_id() for _ in range(3)]
    (tmp_path / "other.json").write_text("{}")
    for age_s, name in zip((20, 10, 0), names, strict=True):
        assert store.save(Report(id=name, time=now, expires=now, client="", server="", user_agent="", metadata={}))
        os.utime(tmp_path / f"{name}.json", (0, time.time() - age_s))
    assert [bool(store.read(name)) for name in (*names, "other")] == [False, True, True, False]

    os.utime(tmp_path / f"{names[1]}.json", (0, time.time() - KEPT_FOR.total_seconds() - 1))

    assert store.read(names[1]) is None
    assert (tmp_path / "other.json").exists()
