"""A real iperf3 on loopback, watched through the kernel and captured by tcpdump."""

import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from probes.addresses import free_port
from probes.captures.parcel import Parcel, inflate
from probes.captures.pcap import Pcap
from probes.captures.reading import read
from probes.captures.segments import connections
from probes.mesh.model import ThroughputSpec
from probes.tools import runner
from probes.tools.capture import capturing
from probes.tools.measure import run_tool, serve
from tests.network.test_tools import HERE, listening
from tests.support import eventually


def measured(spec, port, **options):
    with ThreadPoolExecutor() as pool:
        pool.submit(serve, spec, HERE, port, 20)
        eventually(lambda: listening(port), True, 10)
        return run_tool(spec, HERE, port=port, **options)


def test_the_kernel_confirms_each_setting_and_pings_run_beside_the_transfer():
    settings = {"congestion": "reno", "window_bytes": 100_000, "mss_bytes": 1200, "pacing_bps": 2e7, "dscp": 8}
    spec = ThroughputSpec(duration_s=2, streams=2, bandwidth_bps=1e7, closely=True, **settings)

    result = measured(spec, free_port([HERE]), ip_version=4)

    assert {one.setting for one in result.effects if one.took} == {
        *("congestion", "window", "streams", "mss", "pacing", "bandwidth", "dscp", "protocol", "ip_version")
    }
    assert result.at_rest.sent > 0 and result.under_load.sent > 0
    assert result.at_rest.lost == result.under_load.lost == 0


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("tcpdump"), reason="needs root and tcpdump")
def test_a_capture_holds_the_headers_of_its_test_and_nothing_else():
    spec, port = ThroughputSpec(duration_s=1, streams=2, bandwidth_bps=1e7, capture=True), free_port([HERE])

    with socket.create_server((HERE, 0)) as other, capturing(spec, HERE, port=port) as captured:
        with socket.create_connection(other.getsockname()) as stranger:
            stranger.send(b"another program's")
        assert measured(spec, port).outcome == "measured"

    data = inflate(Parcel.decode(captured.parcel).gzipped)
    assert [int.from_bytes(one.ends[1][-2:]) for one in connections(Pcap(data))] == [port] * 3
    assert len(data) == 24 + sum(frame.payload - frame.record for frame in Pcap(data).frames())
    assert [one.acked_bytes > 100_000 for one in read(data, at_sender=True, has_control=True).streams] == [True] * 2


def test_a_capture_that_cannot_start_is_a_warning(monkeypatch):
    monkeypatch.setattr(runner, "find_program", lambda _: None)

    with capturing(ThroughputSpec(capture=True), HERE) as captured:
        pass

    assert captured.parcel is None and captured.warning.startswith("no capture: tcpdump is not installed")
