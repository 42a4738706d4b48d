"""Incidents in meshes of other shapes, and while the mesh is edited. The results are generated."""

import pytest
from django.utils import timezone

from alerts.incidents.grouping import Group, regroup
from alerts.incidents.leads import Diagnoses
from alerts.incidents.models import Event
from alerts.incidents.troubles import Evidence, Key, Route, Scope, Shape, Trouble
from probes.centre.catalog import current_catalog
from tests.centre.test_incidents import path, plan, told
from tests.centre.world import OWAMP, REFUSED, World

LOSS = "  loss: {test: owamp, metric: loss}\n"
HOURLY = "  bulk: {kind: throughput, mesh: all, every: 1h, duration: 1s}\n"


def test_a_dead_host_that_is_left_with_no_tests_ends_its_incident(centre):
    world = World(centre, 3)
    world.dead = {"h1"}
    world.run(200)
    centre.apply(world.text.replace("mesh: all", "mesh: [h2, h3]"))
    world.run(80)

    assert told() == ["opened", "resolved"]
    assert Event.objects.get(kind="resolved").text.startswith("No longer measured")


def test_renaming_a_grid_keeps_the_incident_and_its_acknowledgement(centre):
    world = World(centre, 3, grids=LOSS)
    world.lose(30, path("h1", "h2"))
    world.run(140)
    world.act(world.only(), "acknowledge")
    centre.apply(world.text.replace("  loss:", "  lost:"))
    world.run(100)

    assert (world.only("all")["acknowledged_by"], told()) == ("admin", ["opened", "acknowledged"])


def test_a_path_that_is_taken_out_of_the_mesh_is_not_called_clear(centre):
    world = World(centre, 3)
    world.lose(30, path("h1", "h2"))
    world.run(140)
    centre.apply(world.text.replace("mesh: all", "mesh: all, exclude: [[h1, h2]]"))
    world.run(80)

    assert Event.objects.get(kind="resolved").text.startswith("No longer measured")


@pytest.mark.parametrize("agents", [True, False])
def test_renaming_a_test_does_not_cure_a_deaf_monitor(centre, agents):
    world = World(centre, 3, agents=agents)
    world.receiving = False
    world.run(270)
    centre.apply(world.text.replace("owamp", "stream"))
    world.run(90)

    assert (world.only()["scope"], told()) == ("monitor", ["opened"])


def test_the_return_of_a_hub_is_not_a_fault_of_the_monitor(centre):
    world = World(centre, 3, "  ping: {kind: rtt, from: [h1], to: [h2, h3], every: 60s}\n")
    world.dead = {"h1"}
    world.run(300)
    world.dead = set()
    world.run(140)

    assert (world.only("all")["state"], told()) == ("resolved", ["opened", "resolved"])


def test_silence_everywhere_waits_out_maintenance_of_everything(centre):
    world = World(centre, 3, site=lambda _: "S")
    plan(centre, sites=["S"], duration="5m")
    world.dead = set(world.hosts)
    world.run(290)
    assert world.incidents("all") == []
    world.run(90)

    assert (world.only()["scope"], told()) == ("monitor", ["opened"])


def test_a_dead_host_with_only_slow_tests_is_told_of_in_minutes_and_outlasts_a_deaf_monitor(centre):
    world = World(centre, 3, HOURLY)
    world.dead = {"h1"}
    world.run(360)
    incident = world.only()
    assert (incident["hosts"], incident["paths"], told()) == (["h1"], 4, ["opened"])
    world.receiving = False
    world.run(120)
    world.receiving = True
    world.run(80)
    assert told() == ["opened"]
    world.dead = set()
    world.run(80)

    assert (world.only("all")["state"], told()) == ("resolved", ["opened", "resolved"])


def test_a_host_that_answers_another_test_is_not_down(centre):
    ping = "  NAME: {kind: rtt, mesh: all, every: 60s}\n"
    world = World(centre, 3, ping.replace("NAME", "one") + ping.replace("NAME", "other"), agents=False)
    world.faults.append(lambda test, *ends: test == "other" and "h2" in ends and {"lost": 10, "delay_ms": None})
    world.run(240)

    assert (world.summaries("all"), told()) == (["Packet loss into and out of site S2"], ["opened"])


def test_one_lossy_path_does_not_hide_many_that_fail(centre):
    world = World(centre, 4, site=lambda n: f"S{(n + 1) // 2}")
    world.faults.append(lambda _, source, dest: source in ("h1", "h2") and dest in ("h3", "h4") and REFUSED)
    world.faults.append(lambda _, *ends: ends == ("h1", "h3") and {"lost": 90})
    world.run(200)

    assert world.summaries() == ["Packet loss, and missing results, from h1 and h2 to h3 and h4"]


def test_a_pattern_whose_cells_all_stay_in_an_old_incident_opens_no_empty_one(centre):
    World(centre, 4, OWAMP)
    catalog, now = current_catalog(), timezone.now().timestamp()
    routes = {one.id: Route(one.test, one.source, one.dest) for one in catalog.active_by_test["owamp"]}
    troubles = [
        Trouble(Key(number, grid), route, "critical", now)
        for number, route in routes.items()
        for grid in catalog.mesh.grids
        if route.dest == "h1"
    ]
    old = Group(Scope.PATHS, now - 3600, id=1, announced=True)
    evidence = Evidence(Shape(catalog.mesh, routes.values()), now, troubles)

    assert regroup(evidence, Diagnoses(), [old], {trouble.key: (old, old.since) for trouble in troubles}) == [old]
