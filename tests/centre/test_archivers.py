"""Results from pScheduler's http archiver."""

import base64
import json

import pytest
from django.db import OperationalError
from django.test import Client
from django.utils import timezone

from alerts.findings.diagnoser import Diagnoser
from alerts.findings.recent import Recent
from alerts.findings.window import Scope, Window
from alerts.incidents.correlate import correlate
from dashboard.compat.archivers import kept, receiving
from dashboard.compat.archivers.matching import match
from dashboard.compat.archivers.models import Unmatched
from probes.centre.catalog import current_catalog
from probes.models import Host
from probes.pscheduler.arrival import read_arrival
from tests.centre import traced
from tests.centre.archiver import A, B, C, body, send, stored, unmatched
from tests.centre.conftest import MESH, result
from tests.centre.people import quick_hashes, scoped_token  # noqa: F401

THEIRS = """\
hosts:
  a: {address: [192.0.2.1, "2001:db8::1"], aliases: [PS-A.example.net], agent: perfsonar}
  b: {address: [192.0.2.2, "2001:db8::2"], aliases: [ps-b.example.net], agent: perfsonar}
  b2: {address: 192.0.2.2, agent: perfsonar}
  m: {address: m.example.net, agent: perfsonar}
  n: {address: n.example.net, agent: perfsonar}
tests:
  owamp: {kind: latency, mesh: [a, b], ip_version: both}
  voice: {kind: latency, from: a, to: b, dscp: ef}
  tcp: {kind: throughput, from: a, to: b}
  nuttcp: {kind: throughput, from: a, to: b, tool: nuttcp}
  four: {kind: throughput, from: a, to: b, streams: 4, label: Four Streams}
  udp: {kind: throughput, from: b, to: a, protocol: udp, bandwidth: 10Mbps}
  ping: {kind: rtt, from: a, to: [b, b2]}
  path: {kind: trace, from: a, to: b}
  dns: {kind: dns, from: a, to: b, query: www.example.net}
  web: {kind: http, from: a, to: b, scheme: https, path: /up}
  there: {kind: latency, mesh: [m, n], label: By Sender}
  back: {kind: latency, mesh: [m, n], label: By Receiver}
  named: {kind: trace, from: m, to: n}
"""
M, N, V6 = "m.example.net", "N.example.net.", {"paths": [[{"ip": "2001:db8::9"}]]}
MATCHES = [
    ({}, ["owamp"]),
    ({"source": "2001:DB8:0::1", "dest": "2001:db8::0002"}, ["owamp-v6"]),
    ({"source": "ps-a.example.net", "dest": "::ffff:192.0.2.2"}, ["owamp"]),
    ({"source": "A", "dest": "ps-b.example.net", "ip_version": 6}, ["owamp-v6"]),
    ({"source": "b", "dest": "a"}, "does not say whether it is over IPv4 or IPv6"),
    ({"ip_tos": 184}, ["voice"]),
    ({"ip_tos": 32}, "it has dscp 8"),
    ({"dest": C}, "no host has the address or alias 192.0.2.3"),
    ({"dest": M}, "no latency test measures a → m"),
    ({"kind": "throughput", "tool": "iperf3"}, ["tcp"]),
    ({"kind": "throughput", "tool": "nuttcp"}, ["nuttcp"]),
    ({"kind": "throughput", "parallel": 4}, ["four"]),
    ({"kind": "throughput", "parallel": 8}, "it has streams 8"),
    ({"kind": "throughput", "parallel": 8, "task": "four streams"}, ["four"]),
    ({"kind": "throughput", "udp": True, "task": "tcp"}, "it has protocol udp"),
    ({"kind": "throughput", "udp": True, "reverse": True}, ["udp"]),
    ({"kind": "throughput", "source": B, "dest": A, "said": {"succeeded": False}}, "it has protocol tcp"),
    ({"kind": "throughput", "udp": True, "reverse": True, "parallel": 4, "ip_tos": 32}, ["udp"]),
    ({"source": B, "dest": A, "ip_tos": 32}, ["owamp"]),
    ({"kind": "rtt"}, ["ping", "ping"]),
    ({"kind": "trace", "source": "a", "dest": "ps-b.example.net", "said": V6}, "it is over IPv6"),
    ({"kind": "trace", "source": M, "dest": N, "said": V6}, ["named"]),
    ({"kind": "trace", "source": M, "dest": N, "said": V6, "ip_version": 6}, "it is over IPv6"),
    ({"kind": "dns", "query": "WWW.example.net.", "record": "a"}, ["dns"]),
    ({"kind": "dns", "query": "www.example.net", "record": "mx"}, "it has record MX"),
    ({"kind": "http", "url": "https://me:secret@ps-b.example.net:443/up"}, ["web"]),
    ({"kind": "http", "url": "https://ps-b.example.net/"}, "it has url https://HOST/,"),
    ({"source": M, "dest": N, "task": "By Receiver"}, ["back"]),
    ({"source": M, "dest": N}, ["back", "there"]),
]


def test_a_result_goes_only_to_the_tests_that_it_could_be_of(centre):
    centre.apply(THEIRS)

    for fields, wanted in MATCHES:
        found = match(read_arrival(body(**fields)), current_catalog())
        tests = sorted(info.test for info in found.series)
        assert (tests == wanted) if isinstance(wanted, list) else (not tests and wanted in found.why_not), fields


def test_a_test_that_our_agent_runs_takes_no_result_with_other_streams(centre):
    assert send(centre, body("throughput", parallel=4))["unmatched"] == 1
    assert send(centre, body("throughput", parallel=1))["stored"] == 1


def test_every_type_fills_its_grid_and_a_failure_is_not_a_broken_network(centre):
    centre.apply(THEIRS)
    sent = {
        "owamp-loss": {},
        "tcp-throughput": {"kind": "throughput"},
        "ping-rtt": {"kind": "rtt"},
        "path-route": {"kind": "trace"},
        "dns-time": {"kind": "dns", "query": "www.example.net"},
        "web-time": {"kind": "http", "url": f"https://{B}/up"},
    }

    for said, state in ((None, "ok"), ({"succeeded": False, "status": None, "error": "no tool"}, "failed")):
        centre.wait(20)
        assert [send(centre, body(said=said, **fields))["stored"] for fields in sent.values()] == [1] * 6
        assert {grid: centre.cell(grid)["state"] for grid in sent} == dict.fromkeys(sent, state)


def test_round_trips_are_read_back_as_esmonds_histogram(centre):
    centre.apply(THEIRS)
    replies = [{"seq": seq, "rtt": f"PT{ms / 1000}S"} for seq, ms in enumerate((9, 9, 9.5))]
    send(centre, body("rtt", said={"sent": 3, "max": "PT0.0095S", "roundtrips": replies}))

    (test,) = centre.get("/esmond/perfsonar/archive", **{"event-type": "histogram-rtt"}).json()
    assert centre.get(f"{test['uri']}histogram-rtt/base").json()[0]["val"] == {"9.0": 2, "9.5": 1}


def test_each_address_and_credential_is_taken_and_a_retry_counts_once(centre):
    token, text = scoped_token(centre, "ingest"), json.dumps(body())
    basic = f"Basic {base64.b64encode(f'perfsonar:{token}'.encode()).decode()}"
    tries = [("PUT", "/logstash", basic), ("POST", "/ingest/pscheduler/", f"Token {token}")]

    answers = [
        centre.anyone.generic(method, path, text, "application/json,application/json", headers={"Authorization": word})
        for method, path, word in tries
    ]

    assert [(one.json()["stored"], one.json()["duplicates"]) for one in answers] == [(1, 0), (0, 1)]
    assert [(one["name"], one["counts"]) for one in unmatched(centre)["senders"]] == [
        (A, {"stored": 1, "duplicate": 1})
    ]
    send(centre, body(), centre.anyone, 401)
    send(centre, body(), centre.holder_of(scoped_token(centre, "read")), 403)
    send(centre, body(), centre.anyone, 403, Authorization=basic, Origin="https://elsewhere.example")


def test_what_a_retry_cannot_mend_gets_200_and_is_shown(centre):
    assert "snmpget" in send(centre, body("snmpget"))["ignored"]
    assert "NUL" in send(centre, body("trace", said={"paths": [[{"ip": "x\0"}]]}))["rejected"][0]["error"]
    assert "start" in send(centre, body() | {"schedule": {}})["rejected"][0]["error"]
    assert "transform" in send(centre, [1], status=400)["error"]

    (sender,) = unmatched(centre)["senders"]
    assert (sender["counts"], sender["ignored_types"]) == ({"ignored": 1, "rejected": 2}, {"snmpget": 1})
    assert "1 of type snmpget" in centre.get("/unmatched").text


def test_a_sender_is_told_to_retry_when_the_database_is_away(centre, monkeypatch):
    def away(*_, **__):
        raise OperationalError("the connection is lost")

    monkeypatch.setattr(receiving, "hold", away)

    assert "database" in send(centre, body(), status=503)["error"]


def test_a_clock_that_is_ahead_loses_nothing(centre):
    far = body(ago_s=-3600)

    assert (send(centre, body(ago_s=-200))["stored"], centre.cell()["state"]) == (1, "ok")
    send(centre, far, status=425)
    centre.wait(3600)
    assert send(centre, far)["stored"] == 1


def test_a_hosts_token_reports_its_own_paths_and_gets_no_plan(centre):
    centre.apply(THEIRS)
    issued = centre.admin.post("/api/v1/hosts/a/token").json()
    host = Client(SERVER_NAME="localhost", headers=json.loads(issued["archiver"])["data"]["_headers"])

    assert send(centre, body(source=None), host)["stored"] == 1
    assert "only paths that start or end there" in send(centre, body(source=M, dest=N), host)["rejected"][0]["error"]
    plan = centre.check_in(host, takes_commands=True)
    assert (plan.get("broker"), plan.get("tasks") or None, Host.objects.get(name="a").last_seen) == (None, None, None)


def test_a_test_with_no_source_is_from_its_observer(centre):
    assert send(centre, body(source=None), **{"x-ps-observer": A})["stored"] == 1
    assert send(centre, body(source="192.0.2.99"), **{"x-ps-observer": A})["unmatched"] == 1


def test_their_failure_does_not_hide_what_our_agent_measures(centre):
    centre.join(centre.agent("a"), centre.agent("b"))
    centre.post(result(ago_s=10))

    send(centre, body(said={"succeeded": False, "error": "no tool"}))

    assert (centre.cell()["state"], [one["outcome"] for one in stored(centre)]) == ("ok", ["measured", "failed"])


def test_twins_both_fill_and_diagnosis_counts_the_result_once(centre):
    centre.apply(THEIRS)
    send(centre, body(source=M, dest=N, ago_s=60))
    send(centre, body(source=M, dest=N, task="By Sender"))
    window = Window(scope := Scope(current_catalog()), [], timezone.now())

    assert [centre.cell(grid, "m", "n")["state"] for grid in ("there-loss", "back-loss")] == ["ok", "ok"]
    assert len(stored(centre)) == 3
    assert len(window.read(scope.series)[0]) == len(Recent(scope).survey(window).probes["time"]) == 2


class Mesh:
    """Five perfSONAR hosts, which the centre hears only through their archivers."""

    def __init__(self, centre):
        self.centre, self.diagnoser = centre, Diagnoser()
        hosts = {name: {"address": address, "agent": "perfsonar"} for name, address in traced.HOSTS.items()}
        centre.apply(traced.MESH.replace(str(traced.HOSTS), str(hosts)))
        for pair in traced.PAIRS:
            path = [{"ip": hop[0]} if hop else {} for hop in traced.hops(*pair)]
            send(centre, body("trace", *map(traced.HOSTS.get, pair), said={"paths": [path]}))
        self.run(3)

    def run(self, minutes, lossy=(), quiet=None, unreached=None):
        for _ in range(minutes):
            self.centre.wait(60)
            bodies = [
                body("latencybg", *map(traced.HOSTS.get, pair), said={"packets-lost": 30 * (pair in lossy)})
                for pair in traced.PAIRS
                if pair[0] != quiet and pair[1] != unreached
            ]
            receiving.receive(list(map(read_arrival, bodies)), timezone.now())
            self.diagnoser.run(timezone.now())
            correlate(timezone.now())
        return self.centre.get("/api/v1/incidents").json()["incidents"]


def test_a_lossy_link_gives_red_cells_one_incident_and_a_finding(centre):
    incidents = Mesh(centre).run(5, lossy=traced.EASTWARD)

    (finding,) = centre.get("/api/v1/findings").json()["findings"]
    assert (centre.cell("loss", "a", "c")["state"], centre.cell()["state"], len(incidents)) == ("critical", "ok", 1)
    assert (finding["cause"], {link["to"] for link in finding["suspects"]}) == ("link-loss", {traced.EAST})


def test_a_host_that_stops_sending_goes_stale_in_one_incident(centre):
    (incident,) = Mesh(centre).run(8, quiet="a")

    assert (centre.cell()["state"], centre.cell("loss", "b", "a")["state"]) == ("stale", "ok")
    assert (incident["summary"], incident["hosts"]) == ("No owamp results out of a", ["a"])


def test_a_host_of_which_nothing_is_heard_is_not_said_to_be_down(centre):
    (incident,) = Mesh(centre).run(8, quiet="a", unreached="a")

    assert (incident["summary"], incident["hosts"]) == ("Host a has stopped reporting", ["a"])


def strangers(centre, **fields):
    for ago_s in (1210, 595, 0):
        for source, dest in (("x.example.net", "198.51.100.7"), ("198.51.100.7", "x.example.net")):
            assert send(centre, body("rtt", source, dest, ago_s, task="Campus/ping", **fields))["unmatched"] == 1
    return unmatched(centre)["groups"][0]


def make_grid(centre, group, **wish):
    return centre.admin.post(f"/api/v1/unmatched/{group['id']}/grid", wish, "application/json").json()


def test_unmatched_results_become_a_grid_that_nobody_probes(centre):
    group = strangers(centre)
    assert send(centre, body("rtt", "x.example.net", "198.51.100.7", task="Campus/ping"))["duplicates"] == 1
    assert (group["results"], group["paths_in_all"], group["every"]) == (6, 2, "10 min")
    assert ">Unmatched<" in centre.admin.get("/hosts").text

    preview = make_grid(centre, group, dry_run=True)
    assert (preview["applied"], len(current_catalog().mesh.hosts)) == (False, 3)
    assert "changed meanwhile" in make_grid(centre, group, base=preview["revision"] - 1)["error"]
    assert make_grid(centre, group, base=preview["revision"])["taken"] == 6

    catalog = current_catalog()
    assert [catalog.runner(info) for info in catalog.active_by_test["Campus_ping"]] == [None, None]
    assert (catalog.mesh.tests["Campus_ping"].every_s, catalog.mesh.tests["owamp"].dests) == (600, ("a", "b", "c"))
    assert centre.cell("Campus_ping-loss", "x.example.net", "198.51.100.7")["state"] == "ok"
    assert ">Unmatched<" not in centre.admin.get("/hosts").text


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "throughput", "udp": True, "parallel": 2, "ip_tos": 32, "duration": "PT20S"},
        {"kind": "dns", "dest": None, "query": "example.net", "record": "mx"},
        {"kind": "http", "url": "https://web.example.net:8443/a?b=c"},
        {"kind": "trace", "source": "2001:db8::5", "dest": "2001:db8::6", "said": V6, "tool": "tracepath"},
    ],
)
def test_the_test_that_is_offered_takes_the_results(centre, fields):
    send(centre, body(**{"source": M, "dest": N} | fields))

    assert make_grid(centre, unmatched(centre)["groups"][0])["taken"] == 1


def test_an_offer_adds_an_alias_and_asks_before_our_agents_probe_a_stranger(centre):
    send(centre, body(source="ps-a.example.net"))
    (group,) = unmatched(centre)["groups"]

    assert "would start to probe" in make_grid(centre, group)["error"]
    assert make_grid(centre, group, same_as={"ps-a.example.net": "a"})["taken"] == 1
    assert (centre.cell()["state"], len(current_catalog().mesh.tests)) == ("ok", 3)


def test_any_later_apply_takes_them_in_or_says_why_not(centre):
    send(centre, body(dest="198.51.100.7"))
    send(centre, body("rtt", dest="198.51.100.7"))
    centre.apply(MESH.replace("c: 192.0.2.3", "c: {address: 192.0.2.3, aliases: 198.51.100.7}"))

    assert kept.adopt(timezone.now()) == 1
    assert centre.cell("loss", "a", "c")["state"] == "ok"
    assert unmatched(centre)["groups"][0]["paths"][0]["why"] == "no rtt test measures a → c"


def test_what_is_kept_is_bounded_in_rows_bytes_and_age(centre, monkeypatch):
    strangers(centre)
    left = []

    for bound, value in (("MOST_ROWS", 4), ("MOST_BYTES", 2.5 * Unmatched.objects.last().size)):
        monkeypatch.setattr(kept, bound, int(value))
        kept.trim(timezone.now())
        left.append(Unmatched.objects.count())
    kept.trim(timezone.now() + kept.KEEP * 1.01)

    assert (left, Unmatched.objects.count()) == ([4, 2], 0)


def test_a_senders_text_stays_text_and_its_secrets_are_not_kept(centre):
    send(centre, body("http", url="https://me:secret@w.example.net/", task="<b>x</b>", headers={"Key": "secret"}))

    assert "&lt;b&gt;x" in centre.admin.get("/unmatched").text
    assert b"secret" not in bytes(Unmatched.objects.get().arrival)


@pytest.mark.parametrize("status", [None, 500])
def test_an_error_that_quotes_its_url_keeps_no_password(centre, status):
    url = "https://me:secret@w.example.net/"
    said = {"succeeded": False, "status": status, "error": f"{url} sent us to {url}login"}
    send(centre, body("http", url=url, said=said))

    assert b"https://w.example.net/ sent us to https://w.example.net/login" in bytes(Unmatched.objects.get().arrival)
