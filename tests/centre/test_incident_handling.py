"""What people do with incidents, and how they find them."""

import pytest

from tests.centre.people import as_admin, audited, person, quick_hashes  # noqa: F401
from tests.centre.world import World


@pytest.fixture
def world(centre):
    world = World(centre, 5)
    world.lose(30, lambda *ends: ends == ("h1", "h2"))
    world.run(180)
    return world


def test_an_operator_takes_it_with_a_note_and_the_timeline_and_audit_log_say_so(centre, world):
    operator, number = person(centre, "operator", "night-shift"), world.only()["id"]
    operator.write("POST", f"incidents/{number}/acknowledge", note="cleaning\r\nthe optic ")
    operator.write("PATCH", f"incidents/{number}", ticket="https://tickets.example.net/42")
    operator.write("POST", f"incidents/{number}/notes", note="spares are on site")
    world.run(60)

    shown = world.only()
    assert (shown["owner"], shown["acknowledgement_note"]) == ("night-shift", "cleaning\nthe optic")
    assert (shown["state"], shown["ticket"]) == ("open", "https://tickets.example.net/42")
    assert world.timeline(shown) == ["detected", "opened", "acknowledged", "ticket", "note"]
    assert [action for action, who in audited(centre, "action", "actor") if who == "night-shift"][-3:] == [
        *("incident.acknowledge", "incident.change", "incident.note")
    ]
    answer = operator.write("POST", f"incidents/{number}/unacknowledge").json()
    assert (answer["acknowledged"], answer["acknowledgement_note"], answer["owner"]) == (None, "", "night-shift")


def test_the_acknowledgement_does_not_outlive_the_incident(centre, world):
    first = world.act(world.only(), "acknowledge")
    fault = world.faults.pop()
    world.run(600)
    assert world.act(first, "acknowledge") == {"error": f"incident {first['id']} is over"}
    assert world.act(first, "notes", note="it was a patch lead")["timeline"][-1]["text"] == "it was a patch lead"
    world.faults.append(fault)
    world.run(180)

    assert (world.only()["id"], world.only()["acknowledged"]) == (first["id"] + 1, None)


@pytest.mark.parametrize(
    ("method", "route", "body", "complaint"),
    [
        ("POST", "/notes", {"note": " "}, "the note is empty"),
        ("POST", "/notes", {"note": "x" * 4001}, "limit of 4,000"),
        ("POST", "/acknowledge", {"note": "a\0b"}, "control character"),
        ("POST", "/acknowledge", {"nose": "x"}, "nose"),
        ("PATCH", "", {}, "give owner, ticket or both"),
        ("PATCH", "", {"owner": "noc", "ticket": "JavaScript:alert(1)"}, "http or https"),
        ("PATCH", "", {"ticket": "ftp://example.net/1"}, "http or https"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(centre, world, method, route, body, complaint):
    before = world.only()
    answer = as_admin(centre, method, f"incidents/{before['id']}{route}", **body)

    assert (answer.status_code, world.only()) == (400, before)
    assert complaint in answer.json()["error"]


def test_lists_filter_and_page(centre, world):
    world.lose(30, lambda *ends: ends == ("h3", "h4"))
    world.run(120)
    del world.faults[0]
    world.run(600)
    old, new = (one["id"] for one in world.incidents("all"))

    def found(state="all", **query):
        return [one["id"] for one in world.incidents(state, **query)]

    assert (found("open"), found("resolved"), found(host="h2"), found(site="S4")) == ([new], [old], [old], [new])
    assert (found(grid="owamp-delay"), found(severity="warning"), found(host="h5")) == ([], [], [])
    assert (found(start="2026-03-02T10:16:00"), found(end="2026-03-02T10:03:00")) == ([new], [old])
    first = centre.get("/api/v1/incidents", state="all", limit=1).json()
    second = centre.anyone.get(first["next"]).json()
    assert (first["total"], [one["id"] for one in second["incidents"]], second["next"]) == (2, [old], None)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("?host=h9", 404),
        ("?site=S", 404),
        ("?grid=x%00", 404),
        ("?state=done", 400),
        ("?limit=0", 400),
        ("/999999", 404),
        (f"/{10**30}", 404),
        (f"?before={10**30}", 200),
        ("?start=9999-01-01T00:00", 400),
    ],
)
def test_a_mistyped_question_is_never_answered_with_an_empty_list(centre, world, path, status):
    assert centre.anyone.get(f"/api/v1/incidents{path}").status_code == status


def test_the_list_says_how_old_its_news_is(centre, world):
    centre.wait(90)

    assert centre.get("/api/v1/incidents").json()["checked_ago_s"] == 90


def test_nagios_agrees_with_the_incident(centre, world):
    number = world.only()["id"]

    assert centre.get("/nagios", incident=number).text.startswith(f"MESHGLASS CRITICAL - #{number} Packet loss from h1")
    world.faults.clear()
    world.run(600)
    assert centre.get("/nagios", incident=number).text.startswith("MESHGLASS OK")
