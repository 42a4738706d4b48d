"""Faults in a routed network, through real agents, Celery, Redis and TimescaleDB to Nagios and the browser."""

import json
from itertools import combinations, permutations

import psycopg
import pytest
from playwright.sync_api import expect

from benchmarks import lab_routers
from benchmarks.running import MESHGLASS, running
from tests.support import CHECK_HTTP, browser_page, chart_lines, eventually, meshglass, plugin, results, run, states

pytestmark = pytest.mark.stack

WEST, EAST = ("h1", "h2"), ("h3", "h4")
PAIRS = list(permutations(WEST + EAST, 2))
EASTWARD = [(source, dest) for source in WEST for dest in EAST]
WESTWARD = [pair[::-1] for pair in EASTWARD]


def all_ok_but(pairs=(), state=None):
    return {pair: state if pair in pairs else "ok" for pair in PAIRS}


@pytest.fixture(scope="module")
def running_lab(tmp_path_factory):
    with running(tmp_path_factory.mktemp("lab") / "data", command=[MESHGLASS, "lab", "up"]) as stack:
        yield stack


@pytest.fixture
def lab(running_lab):
    for grid in ("loss", "loss-v6"):
        eventually(lambda grid=grid: states(running_lab, grid), all_ok_but())
    yield running_lab
    do(running_lab, "repair")


def do(lab, command, *arguments):
    done = meshglass("lab", command, "--data", lab.data.path, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def nagios_statuses(lab, source, dest):
    port = lab.url.rpartition(":")[2]
    theirs = run(CHECK_HTTP, "-I", "127.0.0.1", "-p", port, "-u", f"/nagios/loss/{source}/{dest}")
    return theirs.returncode, plugin("-u", lab.url, "-g", "loss", "-s", source, "-d", dest).returncode


def blamed(lab):
    findings = lab.centre.call("GET", "findings")["findings"]
    return {(one["cause"], at) for one in findings for at in (*one["hosts"], *(x["to"] for x in one["suspects"]))}


def test_loss_on_one_link_one_way_is_found_counted_shown_and_cleared(lab):
    with browser_page() as page:
        page.goto(f"{lab.url}/grids/loss")
        do(lab, "loss", "r2", "r3", "5%", "--owamp-only")
        do(lab, "clock", "h2", "8ms")

        for grid in ("loss", "loss-v6"):
            eventually(lambda grid=grid: states(lab, grid), all_ok_but(EASTWARD, "critical"))
        assert nagios_statuses(lab, "h1", "h3") == (2, 2)
        assert nagios_statuses(lab, "h3", "h1") == (0, 0)

        expect(page.locator(".cell.critical")).to_have_count(4, timeout=15_000)
        page.locator(".cell[data-source=h1][data-dest=h3]").click()
        expect(page.locator("#why")).to_contain_text("above the critical limit of 1%")
        eventually(lambda: len(chart_lines(page, "loss")), 2)
        lines = chart_lines(page, "loss")
        assert max(filter(None, lines["h1 → h3"])) > 1
        assert not any(lines["h3 → h1"])

    eventually(lambda: blamed(lab) >= {("link-loss", "198.51.100.6"), ("clock", "h2")}, True)
    do(lab, "repair")
    for grid in ("loss", "loss-v6"):
        eventually(lambda grid=grid: states(lab, grid), all_ok_but())
    assert nagios_statuses(lab, "h1", "h3") == (0, 0)
    measured = sum(one.get("lost", 0) for test in ("owamp", "owamp-v6") for one in results(lab, f"test={test}"))
    assert measured == json.loads(do(lab, "counters", "--json"))["r2 -> r3"] > 50


def test_a_short_cut_is_counted_as_loss(lab):
    def lost():
        return sum(one.get("lost", 0) for one in results(lab, "test=owamp&source=h3&dest=h4"))

    do(lab, "loss", "r3", "h4", "100%")
    eventually(lambda: states(lab, "loss")["h3", "h4"] in ("failed", "critical"), True)
    do(lab, "repair")

    eventually(lambda: lost() > 0, True)


def test_what_a_host_fails_to_send_is_not_loss(lab):
    def own_drops():
        return [one for one in results(lab, "test=owamp&source=h2&dest=h1") if one.get("host_dropped", 0) > 30]

    chain = "add table inet lab; add chain inet lab out { type filter hook output priority 0; }"
    do(lab, "exec", "h2", "--", "nft", f"{chain}; add rule inet lab out udp dport 8760-9960 numgen random mod 2 0 drop")
    eventually(lambda: len(own_drops()) >= 2, True)

    assert {one["lost"] for one in own_drops()} == {0}
    assert states(lab, "loss")["h2", "h1"] == "ok"


def test_a_killed_agent_goes_stale_never_green(lab):
    of_h4 = [pair for pair in PAIRS if "h4" in pair]

    do(lab, "kill", "h4")

    eventually(lambda: states(lab, "loss"), all_ok_but(of_h4, "stale"))
    assert nagios_statuses(lab, "h1", "h4") == nagios_statuses(lab, "h4", "h1") == (1, 3)


def test_a_rate_limit_turns_throughput_red_and_runs_never_overlap(lab):
    do(lab, "limit", "r2", "r1", "20Mbps")

    eventually(lambda: states(lab, "speed"), all_ok_but(WESTWARD, "critical"), 150)

    cells = lab.centre.call("GET", "grids/speed?source=h3&dest=h1")["cells"]
    assert 0 < cells[0]["value"] < 25
    with psycopg.connect(lab.database_url) as database:
        runs = database.execute(
            """SELECT ARRAY[source, dest], extract(epoch FROM ts)::float8, (body ->> 'duration_s')::float8
               FROM throughput JOIN probes_series ON id = series_id WHERE bps IS NOT NULL ORDER BY ts"""
        ).fetchall()
    assert len(runs) >= 12
    for (hosts, start, length), (other_hosts, later, _) in combinations(runs, 2):
        assert not set(hosts) & set(other_hosts) or start + length < later


def test_a_black_hole_takes_large_packets_only_and_says_nothing(running_lab):
    def ping(size):
        command = ["ping", "-n", "-c", "1", "-W", "1", "-M", "do", "-s", size, "203.0.113.2"]
        return meshglass("lab", "exec", "--data", running_lab.data.path, "h1", "--", *command)

    do(running_lab, "black-hole", "r2", "r3")
    small, large = ping("56"), ping("1472")
    do(running_lab, "repair")

    assert (small.returncode, large.returncode, ping("1472").returncode) == (0, 1, 0)
    assert "error" not in large.stdout


def test_snmpd_and_softflowd_count_what_iperf3_sent(running_lab):
    """Before any test sends traffic by r4, which the next poll would count."""
    for counted in lab_routers.measure(running_lab, "20M", "UDP"):  # TCP's retransmissions would vary the count
        assert counted.share == pytest.approx(1, abs=0.05), counted


def test_load_balancing_draws_no_false_path(running_lab):
    true_paths = [["198.51.100.2", "198.51.100.6"], ["198.51.100.10", "198.51.100.14"]]
    do(running_lab, "route", "r1", "r2", "r4")

    def middle_hops(host, address):
        traced = do(running_lab, "exec", host, "--", MESHGLASS, "probe", "traceroute", address, "--json")
        return [address for hop in json.loads(traced)[0]["hops"][1:3] for address in hop]

    for host in WEST:
        first, *again = (middle_hops(host, "203.0.113.2") for _ in range(3))
        assert first in true_paths
        assert again == [first, first]
