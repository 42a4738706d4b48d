"""Grids as they were, and what the boards' pages are sent."""

import re
from datetime import timedelta
from importlib import import_module

import pytest
from django.db import connection
from django.utils import timezone

from alerts.grids import state
from alerts.incidents.models import Incident
from alerts.models import Transition
from probes.storage import rollups
from tests.centre.conftest import MESH, START, clean_results, result

MOVED = MESH.replace("192.0.2.2", "192.0.2.20")
WITHOUT_C = MESH.replace(", c: 192.0.2.3", "")
RENAMED = MESH.replace("  loss:", "  lost:")


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def then(centre, seconds, source="a", dest="b", grid="loss"):
    return centre.get(f"/api/v1/grids/{grid}", source=source, dest=dest, at=at(seconds)).json()["cells"][0]


def board(centre, seconds):
    return centre.get("/api/v1/wall", grid="loss", at=at(seconds)).json()["grids"][0]


def test_a_replay_gives_what_was_shown_at_each_moment(centre):
    seen = {}
    steps = [{}, {"lost": 3}, {"lost": 300}, None, None, None, None, {"error": "refused"}, {}, None, None, None, None]
    for minute, fields in enumerate(steps):
        if fields is not None:
            centre.post(result(**fields), result("c", "a"))
        centre.wait(30)
        seen[60 * minute + 30] = centre.letters(), centre.cell()["value"]
        centre.wait(30)

    assert {seconds: (board(centre, seconds)["states"], then(centre, seconds)["value"]) for seconds in seen} == seen
    assert {letters[1] for letters, _ in seen.values()} >= set("ocsf")
    assert "Lost 303 of 1,800 packets" in then(centre, 150)["reason"]
    assert board(centre, -1)["states"] == ".ppp.ppp."


@pytest.mark.parametrize("first_back", ["sweep", "result", "apply", "nothing"])
def test_a_time_when_the_centre_was_down_is_stale(centre, first_back):
    centre.post(result())
    centre.wait(3600)
    {
        "sweep": lambda: state.sweep(timezone.now()),
        "result": lambda: centre.post(*(result(ago_s=60 * n) for n in range(59))),
        "apply": lambda: centre.apply(MESH.replace("metric: loss,", "metric: loss, stale_after: 1d,")),
        "nothing": lambda: None,
    }[first_back]()

    assert [then(centre, seconds)["state"] for seconds in (179, 181, 3599)] == ["ok", "stale", "stale"]


def leave_and_return(centre, edited):
    centre.post(*clean_results())
    centre.wait(60)
    centre.apply(edited)
    centre.wait(3600)
    centre.apply(MESH)
    centre.wait(60)


@pytest.mark.parametrize("edited", [MOVED, WITHOUT_C, RENAMED], ids=["moved", "removed", "renamed"])
def test_a_path_that_left_the_mesh_is_not_green_meanwhile(centre, edited):
    leave_and_return(centre, edited)

    assert board(centre, 30)["states"] == ".ooo.ooo."
    assert "o" not in board(centre, 1800)["states"] + board(centre, 3700)["states"]


def test_an_address_change_ends_the_old_state_at_once(centre):
    leave_and_return(centre, MOVED)

    assert board(centre, 61)["states"] == ".pop.pop."


def test_the_migration_ends_states_that_older_releases_left_open(centre):
    leave_and_return(centre, MOVED)
    centre.post(result())
    Transition.objects.filter(new="pending").delete()
    assert then(centre, 1800)["state"] == "ok"

    with connection.cursor() as cursor:
        cursor.execute(import_module("alerts.migrations.0002_replay")._END_BROKEN_CHAINS)

    assert [board(centre, seconds)["states"] for seconds in (-1, 61, 3720)] == [".ppp.ppp.", ".pop.pop.", ".osp.psp."]


def test_a_replay_shows_hosts_that_have_since_gone(centre):
    centre.post(result("c", "a", lost=300))
    centre.wait(60)
    centre.apply(WITHOUT_C)
    centre.wait(60)

    assert then(centre, 30, "c", "a")["state"] == "critical"
    assert [board(centre, seconds)["sources"] for seconds in (30, 90)] == [["a", "b", "c"], ["a", "b"]]


def test_a_replay_shows_maintenance_as_it_was(centre):
    centre.post(result(lost=300))
    centre.wait(10)
    wish = {"reason": "fibre work", "pairs": [["a", "b"]], "duration": "1m"}
    assert centre.admin.post("/api/v1/maintenance", wish, "application/json").status_code < 300
    centre.wait(100)

    assert [board(centre, seconds)["states"][1] for seconds in (5, 30, 90)] == ["c", "m", "c"]
    assert then(centre, 30)["reason"].startswith("In maintenance (fibre work). Critical since 2026-03-02 10:00 UTC.")


def test_a_state_outlives_the_expiry_of_the_transition_that_began_it(centre):
    centre.apply(MESH.replace("metric: loss,", "metric: loss, stale_after: 1d,"))
    centre.post(result())
    centre.wait(2 * 86400)
    state.sweep(timezone.now())
    centre.wait(402 * 86400)

    state.expire_transitions(timezone.now())

    assert [then(centre, 86400 * days)["state"] for days in (0.5, 300)] == ["pending", "stale"]


def test_a_tip_gives_limits_packets_and_points_and_then_the_hours_total(centre):
    centre.post(result(ago_s=120, lost=6), result(ago_s=60, error="refused"), result(lost=30))

    def tip(**query):
        return centre.get("/api/v1/wall/cell", grid="loss", source="a", dest="b", **query).json()

    live = tip()
    rollups.roll_up()
    centre.wait(30 * 86400)
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM latency")
    old = tip(at=at(10))

    assert ([value for _, value in live["points"]], live["lost"], live["sent"]) == ([1, None, 5], 36, 1200)
    assert live["limits"] == {"warning": "> 0.1%", "critical": "> 1%"}
    assert (old["state"], old["value"], old["summary"]) == (
        live["state"],
        None,
        {"value": "5%", "lost": 30, "sent": 600},
    )


def test_a_replay_gives_the_incidents_of_that_moment_and_who_had_them(centre):
    one = Incident.objects.create(severity="critical", summary="Loss", grids=["loss"], since=START, opened=START)
    centre.wait(100)
    centre.admin.post(f"/api/v1/incidents/{one.id}/acknowledge", {"note": "mine"}, "application/json")
    centre.wait(100)
    Incident.objects.update(state="resolved", closed=timezone.now())
    centre.wait(100)

    def holders(seconds, grid="loss"):
        incidents = centre.get("/api/v1/wall/news", grid=grid, at=at(seconds)).json()["incidents"]
        return [(one["acknowledged_by"] != "", one["acknowledgement_note"]) for one in incidents]

    assert [holders(seconds) for seconds in (-1, 50, 150, 250)] == [[], [(False, "")], [(True, "mine")], []]
    assert holders(50, "speed") == []
    assert centre.get("/api/v1/wall/news").json()["resolved_total"] == 1


def test_a_large_grids_letters_are_sent_in_runs(centre):
    hosts = ", ".join(f"h{n}: 192.0.2.{n + 1}" for n in range(51))
    centre.apply(
        f"hosts: {{{hosts}}}\ntests: {{owamp: {{kind: latency, mesh: all}}}}\ngrids: {{loss: {{test: owamp}}}}"
    )
    centre.post(result("h0", "h5", lost=300))

    assert centre.letters().startswith(".p4cp46.p51.")
    assert len(re.sub(r"(\D)(\d+)", lambda run: run[1] * int(run[2]), centre.letters())) == 51 * 51


def test_a_wall_goes_on_while_any_of_its_grids_is_left(centre):
    assert centre.get("/api/v1/wall/news", grid=["loss", "gone"]).json()["missing"] == ["gone"]
    assert [centre.get("/wall", grid=grids).status_code for grids in (["loss", "gone"], ["gone"])] == [200, 404]


@pytest.mark.parametrize("text", ["2026-03-02T11:00:00 01:00", "2026-03-02 10:00", "2026-03-02t10:00:00z"])
def test_a_moment_may_be_written_in_any_zone(centre, text):
    centre.wait(7200)

    assert centre.get("/api/v1/grids/loss", at=text).json()["at"] == "2026-03-02T10:00:00Z"


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        *((f"/api/v1/grids/loss?at={text}", 400, "at must be a time") for text in ("soon", "%00", "1e999", "9" * 999)),
        ("/grids/loss?at=2031-01-01", 400, "in the future"),
        ("/?at=0001-01-01", 400, "before 2000"),
        ("/dashboards/none", 404, "dashboard"),
        ("/wall?dashboard=%00", 404, "dashboard"),
        ("/wall?theme=pink", 400, "dark, light or auto"),
        *((f"/wall?rotate={text}", 400, "rotate must be from") for text in ("1", "-5", "NaN", "1e999", "%C2%B2")),
        ("/wall?refresh=5m", 400, "refresh must be from 1 to 10"),
        ("/api/v1/wall/cells?grid=loss&positions=1,x", 400, "positions must be"),
        ("/api/v1/wall/cell?grid=loss&source=a&dest=a", 404, "no path"),
        ("/api/v1/wall/cell?grid=loss&source=%00&dest=a&at=2026-01-01", 404, "host"),
    ],
)
def test_a_bad_address_says_what_is_wrong(centre, path, status, words):
    answer = centre.anyone.get(path)

    assert (answer.status_code, words in answer.content.decode().lower()) == (status, True)
