"""Reading directories, the commands for their hosts, and adding a guest to tests."""

import json
import shlex
import socket
import threading
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dashboard.directory.commands import agent_ways, open_ways
from dashboard.directory.entries import Hardware
from dashboard.directory.listing import MAX_HOSTS, read_listing
from dashboard.directory.offers import offers_for
from probes.errors import MeshglassError
from probes.mesh.edits import MeshFile
from probes.mesh.foreign import fetch
from probes.mesh.foreign.translate import File, Files, translate
from probes.mesh.reader import parse_mesh
from probes.mesh.services import Service
from tests.support import ROOT

RECORDS = (ROOT / "tests/data/directory/lookup-records.json").read_text()
HOSTS = "hosts: {a: 192.0.2.1, b: 192.0.2.2}\n"


def published(*hosts, **more):
    return json.dumps({"meshglass_directory": 1, "name": "Far", "hosts": hosts, **more})


def entry(**fields):
    return read_listing(published({"name": "far", "ipv4": "198.51.100.9"} | fields), "f").entries[0]


def host(settings):
    return parse_mesh(f"hosts:\n  a:\n    address: 192.0.2.1\n    {settings}").mesh.hosts["a"]


@pytest.mark.parametrize(
    "written", ["[52.5, -4.25]", "52.5, -4.25", "52.5°N 4.25°W", "{Latitude: 52.5, longitude: -4.25}", "52.5;-4.25"]
)
def test_a_location_is_read_as_people_write_it(written):
    assert host(f"location: {written}").location == (52.5, -4.25)


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("location: [120, 50]", "latitude 120 is out of range"),
        ("location: [50, 181]", "longitude 181"),
        ("location: 52,5 4,25", "not a location"),
        ("location: -52 S 4 E", "not a location"),
        ("location: Amsterdam", "not a location"),
        ("services: owmap", "Did you mean 'owamp'"),
        ("services: owamp:70000", "not a port"),
        ("services: selftest", "no usual port"),
        ("services: [owamp, owamp]", "twice"),
        ("services: owamp:1\n    owamp_port: 2\n    agent: no", "not at the port"),
        ("guest: yes\n    local: yes", "cannot be local"),
    ],
)
def test_a_mistake_in_a_host_is_named(written, problem):
    with pytest.raises(MeshglassError, match=problem):
        host(written)


@pytest.mark.parametrize("written", ["[owamp:8861, iperf3]", "OWAMP:8861, iperf3", "[owamp: 8861, iperf3]"])
def test_services_give_the_ports_only_of_a_host_with_no_agent(written):
    assert host(f"services: {written}").services == (Service("owamp", 8861), Service("iperf3"))
    assert host(f"services: {written}").owamp_port is None
    assert host(f"services: {written}\n    guest: yes").owamp_port == 8861


def test_locations_carry_over_from_perfsonars_files():
    place = {"latitude": "52.37", "longitude": -4.9}
    hosts = [{"addresses": ["192.0.2.1"]}, {"addresses": ["192.0.2.2"], "location": {"latitude": 1, "longitude": 2}}]
    tests = [{"members": {"type": "mesh", "members": ["192.0.2.1", "192.0.2.2"]}, "parameters": {"type": "pinger"}}]
    config = {"organizations": [{"sites": [{"location": place, "hosts": hosts}]}], "tests": tests}

    mesh = translate(Files([File("f", json.dumps(config))])).reading.mesh

    assert [one.location for one in mesh.hosts.values()] == [(52.37, -4.9), (1, 2)]


def test_lookup_records_are_joined_into_hosts():
    listing = read_listing(RECORDS, "f")
    south, east, north = listing.entries

    assert (north.name, north.ipv4, north.ipv6) == ("ps.north.example.net",) * 3
    assert (north.site, north.region, north.location) == ("Université du Nord", "Lille, FR", (50.63, 3.06))
    assert north.services == (Service("owamp"), Service("pscheduler", None, "bulk.north.example.net"))
    assert (north.communities, north.contact) == (("Physics", "Climate"), "Operations noc@north.example.net")
    assert north.hardware == Hardware(
        cpus=16,
        processor="Example CPU @ 3.00GHz",
        memory_bytes=2**36,
        speed_bps=1e11,
        mtu=9000,
        system="AlmaLinux 9.4, perfSONAR 5.1.4",
    )
    assert (south.ipv4, south.services, south.location) == ("198.51.100.7", (Service("twamp", 8862),), None)
    assert (east.ipv4, east.ipv6, east.location) == ("ps.east.example.org", None, (-33.87, 151.21))
    assert [one.kind for one in east.services] == ["owamp", "pscheduler"]
    assert listing.warnings == ["left out 1 host with no usable address"]


def test_a_search_engines_answer_is_read_and_a_partial_one_says_so():
    hits = [{"_source": record} for record in json.loads(RECORDS)]
    whole, part = (
        read_listing(json.dumps({"hits": {"total": {"value": total}, "hits": hits}}), "f") for total in (len(hits), 99)
    )

    assert whole == read_listing(RECORDS, "f")
    assert "only 10 records" in part.warnings[0]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (" ", "is empty"),
        ("<!doctype html>", "a web page"),
        (RECORDS[:500], "not valid JSON at line"),
        ('{"hosts": []}', "neither a Meshglass directory nor"),
        ("[" * 5000, "past the limit"),
        (published(), "no host with a usable address"),
        (published(meshglass_directory=2), "newer Meshglass"),
        (published(*[{}] * (MAX_HOSTS + 1)), "limit of 10,000 hosts"),
    ],
    ids=range(8),
)
def test_what_is_no_directory_is_refused_with_the_cause(text, problem):
    with pytest.raises(MeshglassError, match=problem):
        read_listing(text, "f")


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "::1", "localhost", "fe80::1", "::", "2001:db8::1%$(id)", "-f", "a;b", "a b", "2130706433"]
)
def test_an_address_that_names_no_far_host_is_left_out(address):
    text = published(
        {"ipv4": address, "ipv6": address}, {"ipv4": "192.0.2.9", "services": [{"kind": "owamp", "address": address}]}
    )

    assert [(one.addresses, one.services) for one in read_listing(text, "f").entries] == [(["192.0.2.9"], ())]


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["kind", "port", "urls"]), inner),
    max_leaves=3,
)


@given(st.data(), _VALUES)
def test_one_garbled_field_costs_no_other_host(data, value):
    records = json.loads(RECORDS)
    holder = data.draw(st.sampled_from([*records[:7], records[-1], records[-1]["host"]]))
    holder[data.draw(st.sampled_from(sorted(holder)))] = value

    entries = read_listing(json.dumps(records), "f").entries

    assert "198.51.100.7" in [one.name for one in entries]
    assert all(one.words.isprintable() for one in entries)


def test_each_service_has_its_commands():
    services = [{"kind": "owamp", "port": 8861}, {"kind": "iperf3", "port": 5300}, {"kind": "from the future"}]
    ways = open_ways(entry(ipv4=None, ipv6="2001:db8::9", services=services))

    assert {way.service: way.commands[-1] for way in ways} == {
        "owamp": "owping '[2001:db8::9]:8861'",
        "iperf3": "iperf3 -c 2001:db8::9 -p 5300",
        "ping": "ping -c 10 2001:db8::9",
        "traceroute": "traceroute 2001:db8::9",
    }


def test_a_hosts_name_stays_one_word_in_a_shell():
    mesh = parse_mesh("hosts: {a: 192.0.2.1, '-x; $(id)': 192.0.2.2}").mesh

    (command,) = agent_ways(mesh.hosts["-x; $(id)"], mesh)[0].commands

    assert shlex.split(command) == ["meshglass", "run", "owamp", "--", "a", "-x; $(id)"]


def added(text, far, wanted):
    """The mesh after the offer for that test or tool, and the text."""
    file = MeshFile(text, parse_mesh(text).mesh)
    offer = next(one for one in offers_for(far, file) if wanted == (one.test or f"new {one.tool}"))
    ((way, edit),) = offer.edit.items()
    settings = {key: "true" if value is True else value for key, value in edit["settings"].items()}
    file.change("hosts", edit["name"], settings, new=way == "add")
    return parse_mesh(text := file.written()[0]).mesh, text


def guest_paths(mesh, test):
    return sorted(f"{one.source}>{one.dest}" for one in mesh.paths(mesh.tests[test]) if "far" in one.source + one.dest)


@pytest.mark.parametrize(
    ("test", "paths"),
    [
        ("kind: latency, mesh: all", ["a>far", "b>far", "far>a", "far>b"]),
        ("kind: trace, mesh: [a, b]", ["a>far", "b>far"]),
        ("kind: latency, from: a, to: b, direction: both", ["a>far", "far>a"]),
        ("kind: rtt, pairs: [[b, a]]", ["b>far"]),
    ],
)
def test_a_guest_joins_the_chosen_test_and_no_other(test, paths):
    text = f"{HOSTS}tests:\n  t: {{{test}}}\n  bulk: {{kind: throughput, mesh: all}}  # ours\n"

    mesh, written = added(text, entry(services=[{"kind": "owamp", "port": 8861}, {"kind": "iperf3"}]), "t")

    assert (guest_paths(mesh, "t"), guest_paths(mesh, "bulk")) == (paths, [])
    assert (mesh.hosts["far"].agent, mesh.hosts["far"].owamp_port) == (False, 8861)
    assert "  bulk: {kind: throughput, mesh: all}  # ours\n" in written


def test_a_guest_is_added_once_is_not_tested_against_another_and_takes_limits_for_all():
    text = (
        HOSTS
        + "tests: {t: {kind: rtt, mesh: all}}\ngrids: {g: {test: t, metric: rtt, overrides: [{to: all, warning: 9ms}]}}"
    )
    _, text = added(text, entry(), "t")
    _, text = added(text, entry(name="FAR", ipv4="198.51.100.10"), "t")
    mesh, _ = added(text, entry(), "new traceroute")

    assert list(mesh.hosts) == ["a", "b", "far", "far-2"]
    assert guest_paths(mesh, "t") == ["a>far", "a>far-2", "b>far", "b>far-2"]
    assert guest_paths(mesh, "traceroute-far") == ["a>far"]
    assert mesh.grids["g"].override_for("a", "far")


def test_a_private_address_that_both_sites_use_does_not_make_their_host_ours():
    text = "hosts: {a: 10.0.0.1, b: 10.0.0.2}\ntests: {t: {kind: rtt, from: a, to: b}}"

    assert guest_paths(added(text, entry(aliases=["10.0.0.2"]), "t")[0], "t") == ["a>far"]


def test_only_tests_that_can_work_are_offered_and_throughput_comes_last():
    tests = "{bulk: {kind: throughput, mesh: all}, owamp: {kind: latency, mesh: all}, path: {kind: trace, mesh: all}}"
    file = MeshFile(text := f"{HOSTS}tests: {tests}", parse_mesh(text).mesh)

    offers = offers_for(entry(services=[{"kind": "iperf3"}]), file)

    assert [one.test or one.tool for one in offers if one.edit] == ["path", "ping", "traceroute", "bulk", "iperf3"]
    assert (offers[-1].test, offers[-1].note) == ("owamp", "it lists no open owamp server")
    assert not any(one.edit for one in offers_for(entry(ipv4=None, ipv6="2001:db8::9"), file))


def test_a_server_that_drips_its_headers_is_cut_off(monkeypatch):
    def drip(server):
        with server.accept()[0] as client, suppress(OSError):
            client.sendall(b"HTTP/1.1 200 OK\r\nX: ")
            for _ in range(200):
                time.sleep(0.05)
                client.sendall(b"x")
            finished.append(True)

    monkeypatch.setattr(fetch, "_LONGEST_S", 0.2)
    finished = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := threading.Thread(target=drip, args=[server])).start()
        with pytest.raises(MeshglassError, match="it took over"):
            fetch.fetch(f"http://127.0.0.1:{server.getsockname()[1]}/", 100)
        thread.join()
    assert not finished
