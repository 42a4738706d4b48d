"""One cause, one incident, one notice: timelines of generated results."""

import random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from alerts.incidents import correlate
from alerts.incidents.models import Event, Incident, Member
from tests.centre.conftest import result
from tests.centre.receivers import Hook, add_channel, add_webhook, deliver, smtp_server
from tests.centre.world import OWAMP, REFUSED, World

PING = "  ping: {kind: rtt, mesh: all, every: 5m}\n"
BULK = "  bulk: {kind: throughput, mesh: all, every: 12m, duration: 1s}\n"


def told():
    """The news that people were to be given."""
    return list(Event.objects.filter(to_deliver=True).order_by("id").values_list("kind", flat=True))


def path(*ends):
    return lambda source, dest: (source, dest) == ends


def into(*hosts):
    return lambda source, dest: dest in hosts and source not in hosts


def test_a_dead_host_among_33_gives_one_incident_one_notice_and_one_recovery(centre):
    with smtp_server() as box, Hook() as hook:
        add_channel(centre, "mail", **box.settings)
        add_webhook(centre, hook)
        world = World(centre, 33, OWAMP + PING)
        world.after_step = deliver
        world.dead = {"h7"}
        world.run(600)
        incident = world.only()
        world.dead = set()
        world.run(420)

    assert (incident["hosts"], incident["scope"], incident["paths"]) == (["h7"], "host", 64)
    assert world.only("all")["state"] == "resolved"
    assert box.subjects == ["[CRITICAL] Host h7 is down", "[RESOLVED] Host h7 is down"]
    assert len(hook.posts) == 2


@pytest.mark.parametrize("count", [3, 12])
@pytest.mark.parametrize("how", [REFUSED, {"lost": 600, "delay_ms": None}], ids=["tests fail", "all lost"])
def test_a_host_with_no_agent_to_vouch_for_it_is_found_dead_from_results(centre, count, how):
    world = World(centre, count, agents=False)
    world.faults.append(lambda _, *ends: "h2" in ends and how)
    world.run(400)

    assert (world.only("all")["hosts"], world.only()["summary"], told()) == (["h2"], "Host h2 is down", ["opened"])


def test_a_host_whose_results_just_stop_is_named(centre):
    world = World(centre, agents=False)
    due = world._due
    world._due = lambda catalog: (info for info in due(catalog) if "h2" not in (info.source, info.dest))
    world.run(300)

    assert (world.summaries("all"), told()) == (["Host h2 is down"], ["opened"])


def test_loss_in_a_dying_hosts_last_results_is_not_announced_apart(centre):
    world = World(centre)
    world.dead = {"h1"}
    world.faults.append(lambda _, source, dest: source == "h1" and world.elapsed_s < 160 and {"sent": 600, "lost": 90})
    world.run(400)

    assert (world.summaries("all"), told()) == (["Host h1 is down"], ["opened"])


def test_slow_tests_neither_delay_a_hosts_recovery_nor_alert_after_it(centre):
    world = World(centre, 4, OWAMP + BULK)
    world.dead = {"h1"}
    world.run(2400)
    world.dead = set()
    world.run(240)

    assert told() == ["opened", "resolved"]
    assert "s" in centre.letters("bulk-throughput")
    world.run(800)
    assert told() == ["opened", "resolved"]


def test_what_is_still_bad_after_a_host_returns_becomes_its_own_incident(centre):
    world = World(centre)
    world.dead = {"h1"}
    world.run(300)
    world.dead = set()
    world.lose(30, path("h1", "h2"))
    world.run(120)
    assert world.summaries() == ["Host h1 is back, and its paths are recovering"]
    world.run(1200)

    assert world.summaries("all") == ["Host h1 is down", "Packet loss from h1 to h2"]
    assert sorted(told()) == ["opened", "opened", "resolved"]


@pytest.mark.parametrize(
    ("dead", "expected"),
    [
        ({"h1", "h3"}, ["Host h1 is down", "Host h3 is down"]),
        ({"h1", "h2"}, ["Hosts h1 and h2 at site S1 are down"]),
        ({"h1", "h3", "h5"}, ["Hosts h1, h3 and h5 are down"]),
    ],
)
def test_hosts_that_die_together_share_an_incident_if_that_is_no_coincidence(centre, dead, expected):
    world = World(centre, 8, site=lambda n: f"S{(n + 1) // 2}")
    world.dead = dead
    world.run(400)

    assert (sorted(world.summaries("all")), told()) == (expected, ["opened"] * len(expected))


def test_an_agents_restart_pages_nobody(centre):
    world = World(centre)
    world.dead = {"h1"}
    world.run(40)
    world.dead = set()
    world.run(300)

    assert (world.incidents(), told()) == ([], [])


def test_an_agent_that_only_cannot_report_is_not_called_down(centre):
    world = World(centre)
    world.dead = {"h1"}
    world.faults.append(lambda *_: {"outcome": "measured"})
    world.run(300)

    assert (world.summaries("all"), told()) == (["Host h1 has stopped reporting"], ["opened"])


@pytest.mark.parametrize(
    ("where", "scope", "summary", "hosts"),
    [
        (into("h3"), "site-in", "Packet loss into site S3", ["h3"]),
        (lambda source, _: source == "h3", "site-out", "Packet loss out of site S3", ["h3"]),
        (lambda *ends: "h3" in ends, "site", "Packet loss into and out of site S3", ["h3"]),
        (into("h3", "h4"), "site-in", "Packet loss into sites S3 and S4", ["h3", "h4"]),
        (lambda *_: True, "grid", "Packet loss across the whole of grid owamp-loss", []),
        (path("h1", "h2"), "paths", "Packet loss from h1 to h2", ["h1", "h2"]),
        (lambda *ends: {*ends} == {"h1", "h2"}, "paths", "Packet loss between h1 and h2", ["h1", "h2"]),
        (lambda s, d: s in ("h1", "h2") and d == "h9", "paths", "Packet loss from h1 and h2 to h9", ["h9"]),
    ],
)
def test_loss_is_named_by_its_pattern_and_told_once(centre, where, scope, summary, hosts):
    world = World(centre, 9)
    world.lose(30, where)
    world.run(300)
    incident = world.only("all")
    world.faults.clear()
    world.run(600)

    assert (incident["scope"], incident["summary"], incident["hosts"]) == (scope, summary, hosts)
    assert (incident["severity"], incident["worst"][0]["grid"]) == ("critical", "owamp-loss")
    assert (world.summaries("resolved"), told()) == ([summary], ["opened", "resolved"])


def test_a_backbone_fault_is_one_incident(centre):
    world = World(centre, 10)
    west = world.hosts[:5]
    world.lose(30, lambda source, dest: source in west and dest not in west)
    world.run(300)

    assert (world.only("all")["paths"], told()) == (25, ["opened"])


def test_ping_and_throughput_join_the_loss_that_causes_them(centre):
    world = World(centre, 6, OWAMP + PING + BULK)
    world.lose(90, into("h3"))
    world.lose(3, lambda *ends: "h3" in ends, "ping")
    world.faults.append(lambda test, _, dest: (test, dest) == ("bulk", "h3") and {"throughput_bps": 1e6})
    world.run(1500)

    incident = world.only("all")
    assert (incident["summary"], incident["paths"]) == ("Low throughput and packet loss into site S3", 5)
    assert (len(incident["grids"]), told()) == (3, ["opened"])


@pytest.mark.parametrize(("limit", "word"), [("50% of capacity", "Low"), ("500Mbps:2Gbps", "Unusual")])
def test_a_limit_on_one_side_says_which_side(centre, limit, word):
    tests = "  bulk: {kind: throughput, mesh: all, every: 2m, duration: 1s, bandwidth: 1Gbps}\n"
    world = World(centre, 2, tests, f"  speed: {{test: bulk, warning: '{limit}', critical: 1Mbps}}\n")
    world.faults.append(lambda _, source, dest: dest == "h2" and {"throughput_bps": 1e8})
    world.run(120)

    assert world.summaries() == [f"{word} throughput from h1 to h2"]


def test_unrelated_faults_stay_apart(centre):
    world = World(centre, 9)
    world.lose(30, into("h3"))
    world.lose(30, into("h5"))
    world.lose(30, path("h7", "h8"))
    world.run(300)

    expected = ["Packet loss from h7 to h8", "Packet loss into site S3", "Packet loss into site S5"]
    assert (sorted(world.summaries()), told()) == (expected, ["opened"] * 3)


def test_an_old_incident_outlives_a_new_one_over_the_same_path(centre):
    world = World(centre)
    world.lose(30, path("h1", "h2"))
    world.run(1200)
    old = world.act(world.only(), "acknowledge", note="a new optic is on its way")
    world.dead = {"h2"}
    world.run(400)
    assert [incident["scope"] for incident in world.incidents()] == ["paths", "host"]
    world.dead = set()
    world.run(300)

    assert (world.only()["id"], world.only()["acknowledged_by"]) == (old["id"], "admin")
    assert told() == ["opened", "acknowledged", "opened", "resolved"]


def test_a_dead_host_is_not_hidden_by_a_grid_that_was_bad_already(centre):
    world = World(centre)
    world.lose(30, lambda *_: True)
    world.run(1200)
    world.dead = {"h2"}
    world.run(400)

    assert [incident["scope"] for incident in world.incidents()] == ["grid", "host"]


def test_a_fault_that_spreads_slowly_stays_one_incident(centre):
    world = World(centre, 9)
    for count, source in enumerate(world.hosts[1:]):
        world.lose(30, path(source, "h1"))
        world.run(200 if count < 2 else 700)

    assert (world.summaries("all"), told()) == (["Packet loss into site S1"], ["opened", "worsened", "worsened"])


def test_failing_tests_are_not_called_a_broken_network(centre):
    world = World(centre)
    world.faults.append(lambda _, *ends: "h2" in ends and REFUSED)
    world.run(400)

    incident = world.only("all")
    assert (incident["severity"], incident["summary"]) == ("unknown", "Failing owamp tests into and out of site S2")
    assert told() == ["opened"]


def test_a_cut_between_live_agents_is_critical_though_no_test_can_start(centre):
    world = World(centre)
    world.faults.append(lambda _, *ends: "h2" in ends and {"error": "cannot reach OWAMP at 192.0.2.2:861: timed out"})
    world.run(200)

    incident = world.only("all")
    assert (incident["severity"], incident["summary"]) == ("critical", "No connection into and out of site S2")


def test_a_test_that_fails_everywhere_kills_no_host(centre):
    world = World(centre, agents=False)
    world.faults.append(lambda *_: REFUSED)
    world.run(400)

    assert (world.only("all")["scope"], world.only()["severity"], told()) == ("grid", "unknown", ["opened"])


@pytest.mark.parametrize("reading", [{"clock_trusted": False}, {"delay_ms": {"min": -900, "median": -899}}])
def test_a_bad_clock_raises_no_incident(centre, reading):
    world = World(centre)
    world.faults.append(lambda _, *ends: "h2" in ends and reading)
    world.run(400)

    assert (centre.cell("owamp-delay", "h1", "h2")["state"], world.incidents("all")) == ("failed", [])


@pytest.mark.parametrize("agents", [True, False])
def test_silence_everywhere_is_the_monitors_own_incident(centre, agents):
    world = World(centre, 6, OWAMP + PING, agents=agents)
    world.receiving = False
    world.run(1200)
    incident = world.only("all")
    world.receiving = True
    world.run(600)

    assert (incident["scope"], incident["hosts"], incident["severity"]) == ("monitor", [], "critical")
    assert (world.only("all")["state"], told()) == ("resolved", ["opened", "resolved"])


@pytest.mark.parametrize("watching", [True, False], ids=["no results", "the centre is down"])
def test_an_outage_of_the_monitor_neither_clears_nor_repeats_an_incident(centre, watching):
    world = World(centre, 8, OWAMP + PING)
    world.dead = {"h1"}
    world.lose(30, path("h4", "h5"))
    world.run(400)
    before = world.incidents()
    world.receiving, world.watching = False, watching
    world.run(1800)
    world.receiving = world.watching = True
    world.run(600)

    assert [(one["id"], one["summary"]) for one in world.incidents()] == [(one["id"], one["summary"]) for one in before]
    assert told() == ["opened"] * 2 + ["opened", "resolved"] * watching


def test_an_acknowledgement_holds_until_it_worsens(centre):
    world = World(centre, grids="  loss: {test: owamp, metric: loss, warning: 0.5%, critical: 10%, window: 1m}\n")
    world.lose(12, path("h1", "h2"))
    world.run(300)
    world.act(world.only(), "acknowledge")
    world.lose(12, path("h2", "h1"))
    world.run(300)
    assert (world.only()["severity"], world.only()["acknowledged_by"]) == ("warning", "admin")
    world.lose(120, path("h1", "h2"))
    world.run(300)

    incident = world.only()
    assert (incident["severity"], incident["acknowledged"], incident["owner"]) == ("critical", None, "admin")
    assert told() == ["opened", "acknowledged", "worsened"]


def test_a_path_that_stops_being_measured_has_not_got_better(centre):
    world = World(centre)
    world.lose(60, path("h1", "h2"))
    world.run(200)
    world.faults = [lambda _, *ends: ends == ("h1", "h2") and REFUSED]
    world.run(400)

    assert (world.only()["severity"], told()) == ("critical", ["opened"])


def test_a_flapping_path_keeps_one_incident_open(centre):
    world = World(centre, 3, grids="  loss: {test: owamp, metric: loss, critical: 1%, window: 1m, confirm: 1}\n")
    for _ in range(8):
        world.lose(60, path("h1", "h2"))
        world.run(120)
        world.faults.clear()
        world.run(180)
    assert world.only()["flapping"]
    world.run(1200)

    assert (world.incidents(), told()) == ([], ["opened", "resolved"] * 3)


def test_a_test_that_fails_by_turns_is_not_called_packet_loss(centre):
    world = World(centre, 3, grids="  loss: {test: owamp, metric: loss, critical: 1%, confirm: 1}\n")
    for _ in range(4):
        world.faults = [lambda _, *ends: ends == ("h1", "h2") and REFUSED]
        world.run(120)
        world.faults.clear()
        world.run(180)
    incident = world.only()

    assert (centre.cell("loss", "h1", "h2")["state"], incident["flapping"]) == ("ok", True)
    assert (incident["summary"], incident["severity"]) == ("Failing owamp tests from h1 to h2", "unknown")


def plan(centre, **fields):
    answer = centre.admin.post("/api/v1/maintenance", {"reason": "fibre work", **fields}, "application/json")
    assert answer.status_code == 200, answer.json()


def test_maintenance_raises_nothing_and_what_is_still_bad_afterwards_alerts(centre):
    world = World(centre)
    plan(centre, hosts=["h1", "h2"], duration="20m")
    world.dead = {"h1", "h2"}
    world.run(600)
    world.dead = {"h1"}
    world.run(590)
    assert world.incidents("all") == []
    world.run(60)

    assert (world.summaries("all"), told()) == (["Host h1 is down"], ["opened"])


@pytest.mark.parametrize(("mended", "last"), [(False, "resumed"), (True, "resolved")])
def test_an_open_incident_waits_out_maintenance(centre, mended, last):
    world = World(centre)
    world.lose(30, into("h3"))
    world.run(200)
    plan(centre, sites=["S3"], duration="20m")
    world.run(60)
    assert world.only()["in_maintenance"]
    if mended:
        world.faults.clear()
    world.run(1300)

    assert (world.summaries("all"), told()) == (["Packet loss into site S3"], ["opened", last])


def test_removing_a_dead_host_from_the_mesh_ends_its_incident_and_says_why(centre):
    world = World(centre)
    world.dead = {"h6"}
    world.run(300)
    centre.apply("".join(line for line in world.text.splitlines(True) if "h6" not in line))
    world.run(120)

    assert world.only("all")["hosts"] == ["h6"]
    assert Event.objects.get(kind="resolved").text.startswith("No longer measured")


def test_a_pass_makes_no_query_per_cell(centre):
    def queries(count):
        world = World(centre, count)
        world.lose(30, lambda *_: True)
        world.watching = False
        world.run(60)
        with CaptureQueriesContext(connection) as made:
            correlate.correlate(timezone.now())
        assert world.only()["paths"] == count * (count - 1)
        Incident.objects.all().delete()
        return len(made)

    assert queries(12) <= queries(4) + 2


def test_old_incidents_expire_and_open_ones_never_do(centre):
    world = World(centre)
    world.lose(30, path("h1", "h2"))
    mended = world.lose(30, path("h3", "h4"))
    world.run(120)
    world.faults.remove(mended)
    world.run(600)
    assert len(world.incidents("all")) == 2
    correlate.expire(timezone.now() + correlate.KEEP)

    assert world.summaries("all") == ["Packet loss from h1 to h2"]


@pytest.mark.parametrize("seed", range(2))
def test_whatever_happens_no_red_cell_is_without_an_incident_and_all_end_after_the_repair(centre, seed):
    chance = random.Random(seed)
    world = World(centre, 7, OWAMP + PING, agents=seed % 2 == 0, site=lambda n: f"S{n // 2}")
    for _ in range(12):
        one, other = chance.sample(world.hosts, 2)
        where = chance.choice([into(one), into(one, other), path(one, other), lambda *_: True])
        how = chance.choice([{"lost": 9}, {"lost": 9}, REFUSED])
        world.faults = [*world.faults[-chance.randint(1, 2) :], lambda _, *ends, w=where, h=how: w(*ends) and h]
        world.dead = set(chance.sample(world.hosts, chance.choice([0, 0, 1, 3])))
        world.run(chance.choice([30, 90, 300]))
        cells = centre.get("/api/v1/grids/owamp-loss").json()["cells"]
        red = {(cell["source"], cell["dest"]) for cell in cells if cell["state"] in ("warning", "critical", "failed")}
        held = Member.objects.filter(grid="owamp-loss", left=None, incident__state="open")
        assert red <= set(held.values_list("series__source", "series__dest"))
    world.faults, world.dead = [], set()
    world.run(3900)

    assert world.incidents() == []
    assert told().count("opened") == told().count("resolved") + told().count("merged") > 0


QUICK = "  owamp: {kind: latency, mesh: all, every: 10s}\n"


@pytest.mark.parametrize("watching", [True, False], ids=["no results", "the centre is down"])
def test_agents_that_come_back_one_by_one_after_a_brief_outage_raise_nothing(centre, watching):
    world = World(centre, 3, QUICK)
    world.receiving, world.watching = False, watching
    world.run(20)
    world.receiving, world.watching, world.dead = True, False, {"h1"}
    world.run(10)
    correlate.correlate(timezone.now(), due_s=7)
    world.dead, world.watching = set(), True
    world.run(120)

    assert world.incidents("all") == []


@pytest.mark.parametrize(("fails_for_s", "raised"), [(60, []), (600, ["Failing owamp tests from h1 to h2"])])
def test_a_failure_while_agents_come_back_needs_another(centre, fails_for_s, raised):
    slow = "  owamp: {kind: latency, mesh: all, every: 4m}\n"
    world = World(centre, 3, slow, grids="  loss: {test: owamp, metric: loss, confirm: 1}\n")
    world.receiving = world.watching = False
    world.run(120)
    world.receiving = world.watching = True
    world.faults = [lambda _, *ends: ends == ("h1", "h2") and REFUSED]
    centre.post(result("h1", "h2", test="owamp", **REFUSED))
    world.run(fails_for_s)
    world.faults.clear()
    world.run(600)

    assert world.summaries("all") == raised
