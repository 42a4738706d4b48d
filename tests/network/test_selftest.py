"""The responder's self-test on loopback, under a policy that keeps each test short and slow."""

import json
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest
import requests
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from benchmarks.running import MESHGLASS
from probes.addresses import free_port
from probes.selftest.lock import HostLock
from probes.selftest.ndt7 import GAVE_WAY, SUBPROTOCOL
from tests.support import browser_page, eventually, meshglass, serious_faults

HERE = "127.0.0.1"
POLICY = """rules:
  - {from: 127.0.0.66, allow: false}
  - {from: 127.0.0.67, tools: [owamp]}
  - {from: 127.0.0.68, per_day: 1, max_duration: 1s, max_rate: 1Mbps}
  - {from: 127.0.0.0/8, max_duration: 2s, max_rate: 8Mbps}
"""


@contextmanager
def responder(folder, address):
    (folder / "policy.yaml").write_text(POLICY)
    port = free_port([address])
    argv = [MESHGLASS, "responder", "--listen", address, "--policy", folder / "policy.yaml"]
    argv += ["--selftest-port", str(port), "--selftest-reports", folder]
    argv += ["--owamp-port", str(port + 1), "--twamp-port", str(port + 2)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert "self-tests on" in process.stdout.readline()
            yield f"{address}:{port}"
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    # An address of its own, since a loopback address has one lock, which other tests' agents take.
    with responder(tmp_path_factory.mktemp("selftest"), "127.0.0.177") as where:
        yield where


def ndt7(server, tail="download", client=HERE, subprotocol=SUBPROTOCOL):
    options = {"subprotocols": [subprotocol], "source_address": (client, 0), "proxy": None, "max_size": None}
    return connect(f"ws://{server}/ndt/v7/{tail}", open_timeout=30, **options)


def read_all(connection):
    messages = []
    with suppress(ConnectionClosed):
        messages.extend(connection)
    return [json.loads(one) for one in messages if isinstance(one, str)], [x for x in messages if isinstance(x, bytes)]


def report(server, measurement):
    url = f"http://{server}/report/{measurement['ConnectionInfo']['UUID']}.json"
    eventually(lambda: requests.get(url, timeout=10).status_code, 200, 10)
    return requests.get(url, timeout=10).json()


def refusal(server, **how):
    with pytest.raises(InvalidStatus) as refused:
        ndt7(server, **how).close()
    return refused.value.response.status_code


def test_a_download_follows_ndt7_and_the_hosts_cap(server):
    with ndt7(server, "download?client_name=%3Cb%3E&access_token=secret", "127.0.0.10") as connection:
        measurements, data = read_all(connection)

    last, received = measurements[-1], sum(map(len, data))
    assert (last["Origin"], last["Test"], len(data[0]), connection.close_code) == ("server", "download", 8192, 1000)
    assert last["TCPInfo"]["BytesAcked"] == pytest.approx(received, rel=0.2)
    assert 0 < received * 8 / (last["TCPInfo"]["ElapsedTime"] / 1e6) < 1.1 * 8e6
    kept = report(server, last)
    assert (kept["client"], kept["metadata"], kept["upload"]) == ("127.0.0.10", {"client_name": "<b>"}, None)


def test_an_upload_is_counted_by_the_server_and_held_to_the_cap(server):
    with ndt7(server, "upload", "127.0.0.11") as connection:
        with suppress(ConnectionClosed):
            for _ in range(1000):
                connection.send(bytes(8192))
        measurements, data = read_all(connection)

    assert data == []
    assert 0 < report(server, measurements[0])["upload"]["throughput_bps"] < 1.2 * 8e6


def test_the_policy_and_the_protocol_decide_who_may_test(server):
    with ndt7(server, client="127.0.0.68") as connection:
        read_all(connection)

    assert [refusal(server, client=f"127.0.0.{last}") for last in (66, 67, 68)] == [403, 403, 429]
    assert refusal(server, subprotocol="chat") == refusal(server, tail="download?a=%ff") == 400
    assert refusal(server, tail="upload?meshglass_visit=over") == 403
    assert requests.get(f"http://{server}/report/policy", timeout=10).status_code == 404


def test_a_booked_run_ends_a_self_test_and_keeps_others_out(server):
    with ndt7(server, client="127.0.0.12") as connection:
        first = json.loads(next(one for one in connection if isinstance(one, str)))
        with HostLock(server.partition(":")[0]).claimed():
            read_all(connection)
            assert refusal(server, client="127.0.0.13") == 503

    download = report(server, first)["download"]
    assert (download["throughput_bps"], download["limit"]["evidence"]) == (None, GAVE_WAY)


def test_a_second_client_waits_for_the_first(server):
    with ndt7(server, client="127.0.0.14", tail="upload") as first, ndt7(server, client="127.0.0.15"):
        began = time.time()
        ended = report(server, read_all(first)[0][0])["time"]

    assert ended <= time.strftime("%Y-%m-%dT%H:%M:%S.999999Z", time.gmtime(began))


def test_its_options_need_its_port(tmp_path):
    assert "off without --selftest-port" in meshglass("responder", "--selftest-reports", tmp_path).stderr


@pytest.mark.stack
def test_the_page_tests_both_ways_and_its_link_shows_the_same(tmp_path):
    with responder(tmp_path, "127.0.0.178") as server, browser_page(viewport={"width": 390, "height": 800}) as page:
        page.goto(f"http://{server}/")
        page.get_by_role("button", name="Start the test").click()
        expect(page.locator("#status")).to_have_text("Finished.", timeout=60_000)
        shown = page.locator(".rate").all_inner_texts()
        assert all("bit/s" in rate for rate in shown) and len(shown) == 2
        assert serious_faults(page) == []

        page.goto(page.locator("#link").get_attribute("href"))

        expect(page.locator(".rate")).to_have_text(shown)
