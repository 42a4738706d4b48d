"""Findings as the causes of incidents: timelines of generated results."""

from datetime import timedelta

import msgspec
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from alerts.diagnosis.finding import Finding, Link
from alerts.findings.life import REMOVED, USUAL
from alerts.findings.models import DiagnosisPass, StoredFinding
from alerts.incidents.correlate import correlate
from alerts.incidents.models import Event, Incident
from alerts.incidents.report import Report, report
from tests.centre.receivers import Hook, add_channel, add_webhook, deliver, smtp_server
from tests.centre.world import OWAMP, REFUSED, World

BULK = "  bulk: {kind: throughput, mesh: all, every: 5m, duration: 1s}\n"
PING = "  ping: {kind: rtt, mesh: all, every: 60s}\n"
CORE, OTHER = Link("192.0.2.1", "192.0.2.6"), Link("192.0.2.9", "192.0.2.14")
OVER_CORE, OVER_OTHER = [("h1", "h2"), ("h3", "h4"), ("h5", "h6")], [("h2", "h3"), ("h4", "h5")]
LONGER_ROUTE = "A longer route one way would look the same."
ON_CORE = "Packet loss on the link 192.0.2.1 → 192.0.2.6"


def told():
    return list(Event.objects.filter(to_deliver=True).order_by("id").values_list("kind", flat=True))


def find(pairs=OVER_CORE, ago_s=60, **fields):
    usual = {"cause": "link-loss", "summary": "5% loss on one link", "suspects": [CORE], "confidence": 0.99}
    usual |= {"evidence": ["3 paths lost 90 of 1,800 packets"], "cost": "1 Mbit/s.", "next_step": "Clean 192.0.2.6."}
    now = timezone.now()
    shown = msgspec.to_builtins(Finding(**usual | fields, pairs=pairs, since=now - timedelta(seconds=ago_s)))
    return StoredFinding.objects.create(opened=now, changed=now, diagnosed=shown, shown=shown)


def revise(stored, **fields):
    stored.shown = msgspec.to_builtins(msgspec.structs.replace(stored.finding, **fields))
    stored.changed = timezone.now()
    stored.save()


def end(stored, into=None):
    StoredFinding.objects.filter(id=stored.id).update(closed=timezone.now(), merged_into=into)


def lose(world, pairs=OVER_CORE):
    return world.lose(30, lambda *ends: ends in pairs)


def passed():
    DiagnosisPass.objects.update_or_create(id=1, defaults={"time": timezone.now()})


def name(centre, *entries):
    assert centre.admin.put("/api/v1/names", {"names": entries}, "application/json").status_code == 200


def test_a_core_link_is_one_incident_and_one_notice_that_names_it(centre, settings):
    settings.PUBLIC_URL = "https://mesh.example.net"
    with smtp_server() as box, Hook() as hook, Hook() as manager, Hook() as chat:
        add_channel(centre, "am", kind="alertmanager", url=manager.url)
        add_channel(centre, "chat", kind="apprise", url=f"json://{chat.address}", recoveries=False)
        add_channel(centre, "mail", **box.settings)
        add_webhook(centre, hook)
        world = World(centre, tests=OWAMP + BULK + PING, stride=3)
        name(centre, {"address": CORE.start, "name": "ams-r1"}, {"address": CORE.end, "name": "lon|r1"})
        world.after_step = deliver
        lose(world)
        world.faults.append(lambda test, *ends: test == "bulk" and ends in OVER_CORE and {"throughput_bps": 1e6})
        world.lose(3, lambda *ends: ends[::-1] in OVER_CORE, "ping")
        while not world.incidents():
            passed()
            world.run(10)
        world.run(90)
        found = find(confidence=0.9996)
        passed()
        world.run(400)
        incident, checks = world.only("all"), [centre.nagios(x)[1] for x in ("owamp-loss/h1/h2", "owamp-loss")]
        checks += [centre.nagios("", **query)[1] for query in ({"check": "incidents"}, {"incident": incident["id"]})]
        world.faults.clear()
        end(found)
        world.run(600)

    summary = "Packet loss on the link ams-r1 → lon|r1"
    assert box.subjects == [f"[CRITICAL] {summary}", f"[RESOLVED] {summary}"]
    assert (incident["cause"], incident["findings"], incident["paths"]) == ("link-loss", [found.id], 3)
    assert incident["grids"] == ["bulk-throughput", "owamp-loss", "ping-loss"]
    assert all("the link ams-r1 → lon¦r1" in check.split("|")[0] for check in checks)
    assert world.incidents("all", finding=found.id) == world.incidents("all")
    data = hook.bodies[0]["data"]
    assert data["incident"]["diagnosis"]["page"] == f"https://mesh.example.net/findings/{found.id}"
    for words in ("Cause: link-loss", "90 of 1,800", "Cost to TCP: 1 Mbit/s", "Next step: Clean lon|r1.", "/findings/"):
        assert words in data["message"]
    assert "(confidence over 99%)" in data["message"]
    notes = manager.bodies[0][0]["annotations"]
    assert (notes["summary"], notes["cause"], notes["next_step"]) == (summary, "link-loss", "Clean lon|r1.")
    assert [body["title"] for body in chat.bodies] == [f"[CRITICAL] {summary.replace('|', '¦')}"]


def test_two_links_are_two_incidents_and_other_cells_a_third(centre):
    world = World(centre, stride=6)
    lose(world, [*OVER_CORE, *OVER_OTHER, ("h6", "h1")])
    world.run(300)
    before = world.only()
    find(ago_s=300), find(OVER_OTHER, 300, suspects=[OTHER, Link("192.0.2.17", OTHER.end), Link(OTHER.end, None)])
    world.run(120)

    assert world.summaries() == [
        ON_CORE,
        "Packet loss on one of 2 links: 192.0.2.9 → 192.0.2.14, 192.0.2.14 → a silent hop",
        "Packet loss from h6 to h1",
    ]
    assert world.incidents()[0]["id"] == before["id"]


def test_a_link_from_a_silent_hop_reads_as_a_sentence(centre):
    world = World(centre, 3, stride=6)
    find(OVER_CORE[:1], suspects=[Link(None, "198.51.100.2")])
    world.run(10)

    assert world.summaries() == ["Packet loss on the link from a silent hop to h2"]


def test_a_late_or_changed_cause_is_told_once_and_the_incident_keeps_its_number_and_owner(centre):
    world = World(centre, stride=6)
    lose(world)
    world.run(300)
    others = world.incidents()[1:]
    world.act(others[-1], "acknowledge", note="Looking")
    centre.admin.patch(f"/api/v1/incidents/{others[-1]['id']}", {"ticket": "INC-7"}, "application/json")
    Event.objects.update(to_deliver=False)
    found = find(ago_s=300, suspects=[CORE, OTHER])
    world.run(60)
    revise(found, suspects=[CORE])
    world.run(30)
    name(centre, {"from": CORE.start, "to": CORE.end, "name": "Channel wave"})
    for cause in ("congestion", "link-loss", "congestion"):
        revise(found, cause=cause)
        world.run(60)

    incident = world.only()
    assert incident["id"] == others[-1]["id"]
    assert (incident["owner"], incident["ticket"], incident["acknowledged_by"]) == ("admin", "INC-7", "admin")
    assert incident["summary"] == "Congestion on the link Channel wave"
    assert sorted(told()) == ["explained", "explained", "merged", "merged"]


@pytest.mark.parametrize(("age_s", "waits"), [(0, True), (600, False)], ids=["running", "stopped"])
def test_the_first_notice_waits_a_bounded_time_for_a_running_diagnosis(centre, age_s, waits):
    world = World(centre, 3, tests=OWAMP + BULK, stride=4)
    lose(world, OVER_CORE[:1])
    while not world.incidents():
        DiagnosisPass.objects.update_or_create(id=1, defaults={"time": timezone.now() - timedelta(seconds=age_s)})
        world.run(10)
    world.run(80)
    early = told()
    world.run(40)

    assert (early, told()) == ([] if waits else ["opened"], ["opened"])


@pytest.mark.parametrize("how", ["closes", "is doubted", "merges", "is replaced"])
def test_a_finding_that_goes_while_cells_are_bad_resolves_nothing(centre, how):
    world = World(centre, stride=6)
    lose(world)
    found = find()
    world.run(300)
    before = world.only("all")
    heir = None if how in ("closes", "is doubted") else find(ago_s=360, cause="congestion", suspects=[OTHER])
    if how == "is doubted":
        revise(found, confidence=0.1)
    else:
        end(found, heir if how == "merges" else None)
    world.run(1500)

    after = world.only("all")
    assert (after["id"], after["state"], told()) == (before["id"], "open", ["opened"] + ["explained"] * bool(heir))
    assert (after["cause"], after["scope"]) == (("congestion", "finding") if heir else (None, "paths"))


def test_faint_loss_with_every_cell_green_is_a_warning_everywhere(centre):
    with smtp_server() as box, smtp_server() as elsewhere:
        world = World(centre, 7, stride=3)
        add_channel(centre, "mail", **box.settings, sites=["S3"], grids=["owamp-loss"])
        add_channel(centre, "elsewhere", **elsewhere.settings, sites=["S7"])
        world.after_step = deliver
        found = find()
        world.run(180)
        wall = centre.get("/api/v1/wall").json() | centre.get("/api/v1/wall/news").json()
        metrics = centre.get("/metrics").content.decode()
        words = [centre.nagios("", check="incidents", host=host)[1].split()[1] for host in ("h3", "h7")]
        end(found)
        world.run(90)

    assert (box.subjects, elsewhere.subjects) == ([f"[WARNING] {ON_CORE}", f"[RESOLVED] {ON_CORE}"], [])
    assert [one["summary"] for one in wall["incidents"]] == [ON_CORE]
    assert wall["incidents"][0]["diagnosis"]["page"] == f"/findings/{found.id}"
    assert set(wall["grids"][0]["states"]) == {"o", "."}
    assert words == ["WARNING", "OK"]
    assert 'meshglass_findings_open{cause="link-loss"} 1.0' in metrics


def test_prometheus_counts_no_findings_only_while_the_diagnosis_runs(centre):
    def says_none():
        return 'meshglass_findings_open{cause="clock"} 0.0' in centre.get("/metrics").content.decode()

    never = says_none()
    passed()
    running = says_none()
    DiagnosisPass.objects.update(paths=0)
    starved = says_none()
    DiagnosisPass.objects.update(paths=20)
    centre.wait(600)

    assert (never, running, starved, says_none()) == (False, True, False, False)


@pytest.mark.parametrize(("against", "severity"), [([], "unknown"), ([LONGER_ROUTE], "critical")])
def test_delay_from_a_wrong_clock_is_a_broken_test_unless_it_may_be_real(centre, against, severity):
    world = World(centre, 3, grids="  delay: {test: owamp, metric: delay, warning: 25ms, critical: 50ms}\n", stride=3)
    world.faults.append(lambda test, source, dest: dest == "h1" and {"delay_ms": {"min": 90.0, "median": 90.2}})
    while not world.incidents():
        passed()
        world.run(30)
    world.run(60)
    pairs = [(other, "h1") for other in world.hosts[1:]]
    found = find(pairs, 180, cause="clock", suspects=[], hosts=["h1"], confidence=None, against=against)
    passed()
    world.run(120)
    world.stride = 6
    revise(found, against=[LONGER_ROUTE])
    world.run(660)
    revise(found, against=[USUAL]), end(found)
    world.run(660)

    assert (world.only("all")["severity"], told()) == (severity, ["opened"])


@pytest.mark.parametrize(
    ("fields", "severities"),
    [
        ({"cause": "clock", "suspects": [], "hosts": ["h1"], "confidence": None}, ["unknown"]),
        ({"cause": "clock", "confidence": None, "against": [LONGER_ROUTE]}, []),
        ({"cause": "congestion"}, ["warning"]),
        ({"cause": "congestion", "cost": None}, []),
        ({"cause": "mtu", "summary": "Large packets vanish: an MTU black hole", "confidence": None}, ["warning"]),
        ({"cause": "mtu", "confidence": None}, []),
        ({"cause": "route-change"}, []),
        ({"cause": "window-limited", "suspects": [], "hosts": ["h1"]}, []),
        ({"confidence": 0.8}, []),
        ({"suspects": []}, []),
    ],
)
def test_with_no_bad_cell_only_sure_harm_is_an_incident(centre, fields, severities):
    world = World(centre, tests=OWAMP + BULK, stride=6)
    find(**fields)
    world.run(10)

    assert [one["severity"] for one in world.incidents()] == severities


def test_a_finding_that_has_become_the_usual_state_is_not_called_clear(centre):
    world = World(centre, 3, stride=6)
    found = find([("h2", "h1")], cause="clock", suspects=[], hosts=["h1"], confidence=None)
    world.run(120)
    revise(found, against=[USUAL]), end(found)
    world.run(120)

    assert Event.objects.get(kind="resolved").text.endswith("It is not known to be mended.")


def test_maintenance_mutes_a_finding(centre):
    world = World(centre, stride=6)
    find([("h1", "h2"), ("h3", "h2")])
    window = {"reason": "fibre work", "duration": "5m", "sites": ["S2"]}
    assert "error" not in centre.admin.post("/api/v1/maintenance", window, "application/json").json()
    world.run(290)
    during = world.incidents("all")
    world.run(240)
    summary = world.only()["summary"]
    centre.admin.post("/api/v1/maintenance", window, "application/json")
    world.run(10)

    assert (during, summary) == ([], "Packet loss into site S2, on the link 192.0.2.1 → 192.0.2.6")
    assert (world.only()["in_maintenance"], told()) == (True, ["opened"])


def test_a_faint_finding_does_not_keep_the_cells_of_a_new_fault(centre):
    world = World(centre, stride=6)
    find([*OVER_CORE, *OVER_OTHER])
    world.run(200)
    lose(world, OVER_OTHER)
    world.run(90)
    find(OVER_OTHER, suspects=[OTHER])
    world.run(200)

    assert [(one["severity"], one["paths"]) for one in world.incidents("all")] == [("warning", 5), ("critical", 2)]
    assert told() == ["opened", "opened"]


def test_a_broken_test_and_an_older_fault_are_not_blamed_on_the_link(centre):
    world = World(centre, tests=OWAMP + BULK, stride=6)
    world.faults.append(lambda test, *ends: (test, *ends) == ("bulk", "h1", "h2") and {"throughput_bps": 1e6})
    world.run(1300)
    lose(world)
    find()
    world.run(900)
    world.faults.append(lambda test, *ends: (test, *ends) == ("bulk", "h3", "h4") and REFUSED)
    world.run(700)

    assert world.summaries() == ["Low throughput from h1 to h2", ON_CORE, "Failing bulk tests from h3 to h4"]


def test_a_fault_older_than_its_finding_keeps_the_cells_that_a_slow_test_showed_first(centre):
    world = World(centre, tests=OWAMP + BULK.replace("5m", "1h"), stride=30)
    world.faults.append(lambda test, source, dest: (test, dest) == ("bulk", "h1") and {"throughput_bps": 1e6})
    world.run(4 * 3600)
    before = world.only()
    Event.objects.update(to_deliver=False)
    find([(x, "h1") for x in world.hosts[1:]], 600, cause="firewall", suspects=[], hosts=["h1"], confidence=None)
    world.run(900)

    assert (world.only()["id"], world.only()["cause"], told()) == (before["id"], "firewall", ["explained"])


def test_a_bad_cell_that_a_dead_host_left_behind_is_no_news_when_the_cause_is_found(centre):
    world = World(centre, tests=OWAMP + BULK.replace("5m", "20m"), stride=12)
    world.lose(30, lambda source, dest: dest == "h1")
    world.faults.append(lambda test, source, dest: (test, dest) == ("bulk", "h1") and {"throughput_bps": 1e6})
    world.run(3000)
    world.dead, world.stride = {"h2"}, 6
    world.run(480)
    before = [one["id"] for one in world.incidents()]
    Event.objects.update(to_deliver=False)
    find([(x, "h1") for x in world.hosts[2:]], 600)
    world.run(360)

    assert ([one["id"] for one in world.incidents()], told()) == (before, ["explained"])


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("is mended", "Clear after"),
        ("is doubted", "It is not known to be mended."),
        ("loses its paths", "No longer measured"),
        ("loses its paths and closes", "No longer measured"),
    ],
)
def test_an_incident_with_no_bad_cell_is_called_clear_only_if_its_fault_has_gone(centre, how, words):
    world = World(centre, stride=6)
    found = find([("h1", "h6"), ("h6", "h2")])
    world.run(240)
    if "paths" in how:
        centre.apply(world.text.replace("mesh: all", "mesh: [h1, h2, h3, h4, h5]"))
    if how == "is doubted":
        revise(found, confidence=0.3)
    elif how != "loses its paths":
        revise(found, against=[REMOVED] * ("paths" in how)), end(found)
    world.run(180)

    assert words in Event.objects.get(kind="resolved").text


def test_a_vaguer_account_of_the_same_cells_is_no_second_incident(centre):
    world = World(centre, stride=6)
    lose(world)
    world.run(180)
    find(ago_s=180), find([("h1", "h2"), ("h1", "h3")], 180, suspects=[], hosts=["h1"])
    world.run(60)

    assert world.summaries() == [ON_CORE]


def test_an_incident_whose_cells_go_to_a_better_finding_is_merged_not_resolved(centre):
    world = World(centre, stride=6)
    lose(world)
    world.run(180)
    find([OVER_CORE[0], *OVER_OTHER], 180, cause="route-change", suspects=[OTHER], confidence=None)
    world.run(180)
    find(ago_s=360)
    world.run(180)

    assert (world.summaries(), world.incidents("resolved")) == ([ON_CORE], [])


def test_an_unlikely_finding_is_linked_and_names_no_cause(centre):
    world = World(centre, stride=6)
    lose(world, OVER_CORE[:1])
    found = find(confidence=0.3)
    world.run(240)

    assert (world.only()["scope"], world.only()["cause"], world.only()["findings"]) == ("paths", None, [found.id])


def test_a_dead_host_is_linked_to_its_finding_with_no_further_notice(centre):
    world = World(centre, stride=6)
    world.dead = {"h2"}
    world.run(400)
    found = find([("h1", "h2")], 400, cause="host-down", suspects=[], hosts=["h2"], confidence=None)
    find([("h1", "h2"), ("h3", "h2")], 400)
    world.run(200)

    assert (world.summaries("all"), told()) == (["Host h2 is down"], ["opened"])
    assert (world.only()["cause"], world.only()["findings"][0]) == ("host-down", found.id)


def test_unchanged_findings_are_not_read_or_written_again_however_many(centre):
    world, counts = World(centre, stride=6), []
    for numbers in (range(1), range(1, 9)):
        for number in numbers:
            find(suspects=[Link(f"192.0.2.{number}", CORE.end)])
        world.run(240)
        with CaptureQueriesContext(connection) as queries:
            correlate(timezone.now())
        statements = [query["sql"] for query in queries]
        counts.append((len(world.incidents()), len(statements)))

    assert counts == [(1, counts[0][1]), (9, counts[0][1])]
    assert not [x for x in statements if '"shown"' in x or x.startswith('UPDATE "incidents_incident"')]


def test_a_report_stored_without_a_cause_still_reads(centre):
    world = World(centre, stride=6)
    lose(world, OVER_CORE[:1])
    world.run(180)
    whole = report(Incident.objects.get())
    older = {key: x for key, x in msgspec.to_builtins(whole).items() if key not in ("findings", "cause", "diagnosis")}

    assert msgspec.convert(older, Report) == whole
