"""Generated polls and flows, from an agent's upload to the API, Nagios and findings."""

import csv
import io
from datetime import timedelta

import msgspec
import pytest
from django.db import connection
from django.utils import timezone

from alerts.findings.diagnoser import Diagnoser
from alerts.health import disk
from alerts.routers import ingest
from probes.routers.tally import Flow, Tally
from tests.centre import traced

ROUTERS = """routers:
  west: {address: 198.51.100.11, agent: a, flows: {inside: 192.0.2.0/30}}
  east: {address: 198.51.100.31, agent: c}
"""
GBIT = 1e9 / 8 * 60 / 100  # bytes in a minute at 1% of 1 Gbit/s
WEST = {"lan-a": "198.51.100.11/32", "lan-b": "198.51.100.21/32", "core": f"{traced.WEST}/30"}
EAST = {"lan-c": "198.51.100.31/32", "lan-d": "198.51.100.41/32", "core": f"{traced.EAST}/30"}


def port(name="core", address=None, index=3, into=1, out=1, errors=0, **more):
    counts = {"seconds": 60, "in_bytes": int(into * GBIT), "out_bytes": int(out * GBIT), "in_packets": 10**6 - errors}
    counts |= {"in_errors": errors, "out_errors": 0, "in_discards": 0, "out_discards": 0}
    return {
        "name": name,
        "index": index,
        "speed_bps": 1e9,
        "addresses": [address] * bool(address),
        "counts": counts,
    } | more


def reading(kind, router, ago_s, **fields):
    return {"kind": kind, "router": router, "time": (timezone.now() - timedelta(seconds=ago_s)).isoformat(), **fields}


def poll(*ports, router="west", ago_s=0, **more):
    return reading("poll", router, ago_s, interfaces=ports, **more)


def whole_router(router, ago_s=0, **core):
    addresses = enumerate((WEST if router == "west" else EAST).items(), 1)
    return poll(
        *(port(name, at, n, **(core if name == "core" else {})) for n, (name, at) in addresses),
        router=router,
        ago_s=ago_s,
    )


def period(*flows, ago_s=0, **more):
    tally = Tally(["192.0.2.0/30"])
    for source, dest, size, left in flows:
        tally.add(Flow(source, dest, 6, 50000, 443, 1, left, size))
    tally.accepted = len(flows)
    return reading("flows", "west", ago_s, seconds=60, traffic=msgspec.to_builtins(tally.traffic()), **more)


@pytest.fixture
def site(centre):
    centre.apply(traced.MESH + ROUTERS)
    centre.send = lambda *readings, client=centre.admin: client.post(
        "/api/v1/readings", readings, "application/json"
    ).json()
    centre.core = lambda: next(x for x in centre.get("/api/v1/interfaces").json()["interfaces"] if x["name"] == "core")
    return centre


def test_an_agent_is_given_its_own_routers_and_may_report_no_other(site):
    agent = site.agent("a")

    assert [one["name"] for one in site.join(agent)[0]["routers"]] == ["west"]
    receipt = site.send(poll(port()), poll(port(), router="east"), client=agent)
    assert (receipt["stored"], receipt["rejected"]) == (1, [{"index": 1, "error": "east is read by c, not by a"}])


def test_a_bad_reading_is_rejected_alone(site):
    bad = [poll(port(), port()), poll(port(address="x")), poll(router="wset"), poll(ago_s=-3600), poll(ago_s=10**6)]
    bad += [poll(port(into=-1)), poll(port(name="a\0")), period() | {"router": "east"}, period() | {"router": None}, 7]

    receipt = site.send(*bad, poll(port()))

    assert (receipt["stored"], [one["index"] for one in receipt["rejected"]]) == (1, list(range(len(bad))))
    assert "Did you mean 'west'" in receipt["rejected"][2]["error"]


@pytest.mark.parametrize(
    ("counts", "state", "said"),
    [
        ({"out": 80}, "ok", "10 Mbit/s in, 800 Mbit/s out in the last 1 min"),
        ({"out": 81}, "warning", "81% full outbound (over 80%)"),
        ({"into": 96, "out": 81}, "critical", "96% full inbound (over 95%); 81% full outbound"),
        ({"errors": 10}, "ok", ""),
        ({"errors": 11}, "warning", "11 input errors, 0.0011% of packets (over 0.001%)"),
        ({"errors": 101}, "critical", "101 input errors"),
        ({"out": 99, "speed_bps": None}, "ok", "not known: utilisation"),
        ({"speed_bps": None, "counts": {"seconds": 60, "in_bytes": 1, "out_bytes": 1}}, "failed", "not known"),
        ({"counts": None}, "pending", "two polls"),
        ({"counts": None, "gap": "its 32-bit counters can wrap"}, "failed", "32-bit"),
        ({"up": False}, "pending", "not been seen up"),
    ],
)
def test_an_interface_is_judged_by_its_limits(site, counts, state, said):
    site.send(poll(port(**counts)))

    assert (site.core()["state"], said in site.core()["reason"]) == (state, True)


def test_limits_and_speeds_of_the_mesh_apply_at_once_to_the_last_window(site):
    site.send(poll(port(out=99), ago_s=300), *(poll(port(out=30), ago_s=60 * n) for n in range(5)))
    assert (site.core()["state"], site.core()["out"]["utilisation"]) == ("ok", pytest.approx(30))

    site.apply(traced.MESH + ROUTERS.replace("agent: a,", "agent: a, interfaces: {core: {speed: 310Mbps}},"))

    assert site.core()["state"] == "critical"


def test_missing_polls_are_never_ok_and_a_failed_poll_is_no_fault_of_the_network(site):
    def seen():
        return site.core()["state"], site.core()["out"] is None, site.get("/nagios", router="west").status_code

    assert site.get("/nagios", router="west").status_code == 424
    site.send(poll(port()))
    assert seen() == ("ok", False, 200)
    site.wait(181)
    assert seen() == ("stale", True, 424)
    site.send(poll(error="no answer"))
    assert seen() == ("failed", True, 424)
    site.wait(60)
    site.send(poll(port(up=False)))
    assert seen() == ("critical", True, 503)


def test_an_interface_that_vanishes_is_missed_unless_it_was_switched_off(site):
    def status_after(wait_s, *ports, **more):
        site.wait(wait_s)
        site.send(poll(port(), *ports, **more))
        return site.get("/nagios", router="west").status_code

    up, down = port("xe-1", index=4), port("xe-1", index=4, up=False)

    assert [status_after(60, up), status_after(60, down), status_after(60)] == [200, 503, 424]
    assert [status_after(60, switched_off=["xe-1"]), status_after(60, up), status_after(60)] == [200, 200, 424]
    assert status_after(8 * 86400) == 200


def test_the_checks_name_the_worst_and_give_an_interfaces_figures(site):
    site.send(poll(port(out=90), port("a|b", index=4), port("spare", index=5, up=False)))

    every, one = site.get("/nagios", check="interfaces").text, site.get("/nagios", router="west", interface="core").text

    assert every.startswith("MESHGLASS WARNING - [simulated] 1 of 2 interfaces OK; west core: 90% full outbound")
    assert "UNKNOWN east: c has not polled east yet" in every
    assert "out_utilisation=90%;80;95;0" in one
    assert "west a¦b:" in site.get("/nagios", router="west", interface="a|b").text
    assert site.get("/nagios", router="west", interface="nope").status_code == 404
    assert 'meshglass_router_interfaces{router="west",state="warning"} 1.0' in site.get("/metrics").text


def test_each_polled_router_is_a_service_by_default(site):
    site.apply(traced.MESH + ROUTERS + "  quiet: {address: 198.51.100.50, agent: a, snmp: false, flows: true}\n")
    site.send(poll(port(out=90)))

    def states(**choices):
        results = site.get("/api/v1/monitoring/results", **choices).json()["results"]
        return {one["service"]: one["state"] for one in results if one["service"].startswith("router")}

    assert states() == {"router west": 1, "router east": 3}
    assert states(checks="router", missing="critical") == {"router west": 1, "router east": 2}
    assert states(checks="grid") == {}
    assert "router=west" in site.get("/api/v1/monitoring/nagios.cfg").text


def test_late_and_repeated_polls_are_counted_once_and_describe_nothing(site):
    newest, older = (
        poll(port(alias="new", out=10)),
        [poll(port(alias="old", out=40), port("gone", up=False), ago_s=60 * n) for n in (1, 2)],
    )
    site.send(newest)

    assert site.send(*older, newest) == {"stored": 2, "duplicates": 1, "rejected": []}
    assert site.send(*older)["duplicates"] == 2
    assert [(x["name"], x["alias"]) for x in site.get("/api/v1/interfaces").json()["interfaces"]] == [("core", "new")]
    raw, hourly = (site.get(f"/api/v1/interfaces/{site.core()['id']}", range=x).json()["points"] for x in ("1h", "30d"))
    assert [point["out_bps"] for point in raw] == [4e8, 4e8, 1e8]
    assert sum(point["out_bytes"] for point in hourly) == 90 * GBIT
    assert max(point["out_peak_bps"] for point in hourly) == 4e8
    assert hourly[0]["out_packets"] is None


def test_old_counts_and_flows_go_and_their_sums_stay(site):
    site.send(poll(port()), period(("192.0.2.1", "203.0.113.9", 700, 3)))
    number = site.core()["id"]
    site.wait(40 * 86400)

    ingest.expire(timezone.now())

    with connection.cursor() as cursor:
        cursor.execute("SELECT (SELECT count(*) FROM interface_count), (SELECT array_agg(span) FROM routers_flowsum)")
        assert cursor.fetchone() == (0, [86400])
    assert len(site.get(f"/api/v1/interfaces/{number}", range="1y").json()["points"]) == 1
    assert site.admin.get("/api/v1/flows/west?range=1y").json()["bytes"] == 700


def test_interfaces_are_matched_to_hops_and_name_them(site):
    site.post(*traced.traces())
    site.send(whole_router("west", out=97), whole_router("east", into=97))

    routes = site.get("/api/v1/pairs/a/c/interfaces").json()["routes"]
    links = {x["id"]: x for x in site.get("/api/v1/topology").json()["links"]}

    passed = [[(x["router"], x["name"], x["way"], x["state"]) for x in way["interfaces"]] for way in routes]
    assert passed == [
        [("west", "lan-a", "in", "ok"), ("west", "core", "out", "critical"), ("east", "core", "in", "critical")],
        [("east", "lan-c", "in", "ok"), ("east", "core", "out", "ok"), ("west", "core", "in", "ok")],
    ]
    assert [x[x["way"]]["utilisation"] for x in links[traced.CORE]["interfaces"]] == pytest.approx([97, 97])
    assert site.get("/api/v1/pairs/a/c/routes").json()["names"][traced.EAST] == "east"


def test_a_past_moment_shows_the_counts_of_that_time(site):
    site.post(*traced.traces(3600))
    site.send(whole_router("east", 1800, into=97), whole_router("east"))

    def state(ago_s):
        at = timezone.now() - timedelta(seconds=ago_s)
        return site.get("/api/v1/pairs/a/c/interfaces", at=at.isoformat()).json()["routes"][0]["interfaces"][0]["state"]

    assert [state(1790), state(900), state(0)] == ["critical", "stale", "ok"]


def test_an_address_that_two_routers_hold_matches_neither(site):
    site.post(*traced.traces())
    site.send(*(poll(port(address=f"{traced.EAST}/32"), router=name) for name in ("west", "east")))

    assert [way["interfaces"] for way in site.get("/api/v1/pairs/a/c/interfaces").json()["routes"]] == [[], []]


def lossy_core(site, west, east, *flows):
    site.post(*traced.traces(3000), *traced.traces())
    for minute in range(30):
        site.post(*traced.probes(60 * minute, traced.EASTWARD if minute < 10 else ()))
    for minute in range(10):
        site.send(
            whole_router("west", 60 * minute, **west),
            whole_router("east", 60 * minute, **east),
            period(*flows, ago_s=60 * minute),
        )
    Diagnoser().run(timezone.now())
    (finding,) = site.admin.get("/api/v1/findings").json()["findings"]
    return finding


def test_loss_with_errors_on_an_idle_link_is_found_to_be_an_optic(site):
    finding = lossy_core(site, {}, {"errors": 5000}, ("192.0.2.1", "203.0.113.77", 900, 3))

    assert (finding["cause"], finding["summary"], finding["talkers"]) == ("link-loss", "5% loss on west → east", None)
    assert "light level at east core" in finding["next_step"]


def test_loss_on_a_full_link_is_congestion_whose_talkers_need_a_login(site, settings):
    flows = [
        ("192.0.2.1", "203.0.113.77", 900, 3),
        ("192.0.2.2", "203.0.113.78", 100, 3),
        ("203.0.113.79", "192.0.2.1", 5000, 1),
    ]

    finding = lossy_core(site, {"out": 98}, {"into": 98}, *flows)

    assert finding["cause"] == "congestion"
    assert (
        finding["evidence"][-1]
        == "Top talkers on west core: 192.0.2.1 → 203.0.113.77 (90%), 192.0.2.2 → 203.0.113.78 (10%)."
    )
    open_pages = [
        "/api/v1/findings",
        f"/api/v1/findings/{finding['id']}",
        finding["page"],
        "/api/v1/topology",
        "/api/v1/pairs/a/c/status",
    ]
    assert not [path for path in open_pages if "203.0.113.77" in site.get(path).text]
    assert site.get(open_pages[1]).json()["talkers_withheld"]
    settings.PUBLIC_FLOWS = True
    assert site.get(open_pages[1]).json()["talkers"] == finding["talkers"]
    assert site.get("/flows").status_code == site.get("/api/v1/flows/west").status_code == 200


@pytest.mark.parametrize("span", ["1h", "7d", "1y"])
def test_every_grain_gives_the_same_sums(site, span):
    flows = [("192.0.2.1", "203.0.113.9", 6000, 3), ("203.0.113.9", "192.0.2.2", 1500, 1)]
    periods = [period(*flows, ago_s=60 * minute) for minute in range(1, 6)]
    site.send(*periods[:3], period(ago_s=360), period(ago_s=420, error="cannot listen"))
    site.send(*periods, periods[4])

    def read(**query):
        return site.admin.get("/api/v1/flows/west", {"range": span, **query}).json()

    assert (read()["bytes"], read()["flows"], read()["covered_s"]) == (37_500, 10, 300)
    assert read(way="in")["tables"]["receivers"] == [{"key": "192.0.2.2", "bytes": 7500, "share": 100}]
    assert [row["share"] for row in read()["tables"]["senders"]] == [80, 20]
    assert {(x["bps"], *x["top_bps"]) for x in read(by="senders")["points"]} == {(1000, 800, 200)}
    assert read(interface="leaving/3")["tables"] == {
        "conversations": [{"key": "192.0.2.1 → 203.0.113.9", "bytes": 30_000, "share": 100}]
    }


def test_no_export_is_not_no_traffic_and_strays_are_shown(site):
    strays = reading(
        "flows", None, 0, seconds=60, traffic={"dropped": {"unlisted": 4}, "tables": {"unlisted": {"203.0.113.5": 4}}}
    )
    site.send(period(), strays, client=site.agent("a"))

    answer = site.admin.get("/api/v1/flows/west").json()

    assert (answer["bytes"], answer["points"], answer["router"]["state"]) == (None, [], "stale")
    assert "no usable export from 198.51.100.11 is reaching UDP port 2055" in answer["router"]["reason"]
    assert answer["collector"] == {"dropped": {"unlisted": 4}, "unlisted": {"203.0.113.5": 4}}


def test_exports_that_hold_no_readable_flow_are_a_failure_not_an_idle_link(site):
    site.send(period() | {"traffic": {"accepted": 30}})

    answer = site.admin.get("/api/v1/flows/west").json()

    assert (answer["bytes"], answer["points"], answer["router"]["state"]) == (None, [], "failed")


def test_csv_keeps_text_as_text_and_says_that_it_is_generated(site):
    traffic = {"sizes": [0, 0, 1], "totals": {"in": 5}, "tables": {"in/applications": {"=1+1": 5}}}
    site.send(period() | {"traffic": traffic}, poll(port()))

    flows = list(csv.DictReader(io.StringIO(site.admin.get("/api/v1/flows/west?format=csv").text)))
    counts = list(csv.DictReader(io.StringIO(site.get(f"/api/v1/interfaces/{site.core()['id']}", format="csv").text)))

    assert [(row["key"], row["simulated"]) for row in flows] == [("'=1+1", "True")]
    assert [(float(row["in_bps"]), row["out_packets"]) for row in counts] == [(1e7, "")]


def test_the_disk_forecast_levels_off_at_what_retention_keeps_of_the_interfaces(site):
    def expected_bytes():
        return disk.outlook(timezone.now()).forecast.most_bytes

    site.send(poll(port()))
    before = expected_bytes()
    site.wait(60)
    site.send(poll(*(port(f"xe-{n}", index=n) for n in range(1001))))

    assert expected_bytes() - before == pytest.approx(1000 * 165 * (1440 * 9 + 24 * 365), rel=0.01)
