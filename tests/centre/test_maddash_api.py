import base64
import time

import pytest
from django.test import Client

from probes.models import Run, Series
from tests.centre.conftest import MESH, clean_results, result
from tests.centre.people import PASSWORD, audited, person, quick_hashes, scoped_token  # noqa: F401

SECTION = """\
maddash:
  grids:
    "Campus / Loss+":
      checks:
        - {name: Loss Reverse, grid: loss, reverse: true}
        - {name: Loss, grid: loss, description: "From %rowlabel (%row.map.ip) to %col"}
      rows: [b, a, c]
      columns_shown: after
      labels: {ok: No loss, critical: Loss}
      report: ps-nagios-loss_2
  dashboards: {Campus: ["Campus / Loss+", speed]}
  members: {a: {id: a.example.net, PSToolkitURL: "https://a.example.net", map: {default: {ip: 192.0.2.9}}}}
"""
CAMPUS = "/maddash/grids/Campus+%2F+Loss%2B"


@pytest.fixture
def campus(centre):
    centre.apply(MESH.replace("a: 192.0.2.1", "a: {address: 192.0.2.1, label: Amsterdam}") + SECTION)
    return centre


def statuses(centre, uri="/maddash/grids/loss"):
    rows = centre.get(uri).json()["grid"]
    return " ".join("".join(str(cell[0]["status"]) if cell else "." for cell in row) for row in rows)


def admin(centre, path, client=None, **body):
    return (client or centre.admin).post(f"/maddash/admin/{path}", body, "application/json")


def event(centre, client=None, **fields):
    usual = {"name": "Fibre", "description": "Ticket 7", "startTime": int(time.time()), "changeStatus": True}
    return admin(centre, "events", client, **usual | {"checkFilters": {}} | fields)


def basic(name, secret, **headers):
    encoded = base64.b64encode(f"{name}:{secret}".encode()).decode()
    return Client(SERVER_NAME="localhost", headers={"Authorization": f"Basic {encoded}", **headers})


def test_any_mesh_is_served_and_only_fresh_data_is_ok(centre):
    assert statuses(centre) == ".44 4.4 44."
    assert centre.get("/maddash/report/", grid="loss").json()["global"]["severity"] == 3

    centre.post(result(), result("a", "c", lost=3), result("b", "a", lost=60), result("b", "c", error="refused"))
    assert statuses(centre) == ".01 2.3 44."
    assert centre.get("/maddash/grids/loss").json()["grid"][0][1][0]["message"] == "Packet loss: 0%"
    centre.wait(181)
    assert statuses(centre) == ".33 3.3 44."
    assert [one["name"] for one in centre.get("/maddash/grids").json()["grids"]][:3] == ["loss", "delay", "speed"]


def test_a_grid_has_maddashs_shape(campus):
    campus.post(result("c", "a", lost=60))
    props = {"label": "Amsterdam", "pstoolkiturl": "https://a.example.net", "map": {"default": {"ip": "192.0.2.9"}}}

    grid = campus.get(CAMPUS).json()

    forward, back = grid["grid"][1][1]
    assert (forward["status"], forward["prevCheckTime"], back["status"]) == (4, 0, 2)
    assert (back["uri"], back["prevCheckTime"]) == (f"{CAMPUS}/a.example.net/c/Loss+Reverse", time.time())
    assert grid.pop("report") == campus.get("/maddash/report", grid="Campus / Loss+").json()
    assert [[cell and len(cell) for cell in row] for row in grid.pop("grid")] == [[None, 2], [2, 2]]
    assert grid == {
        "name": "Campus / Loss+",
        "statusLabels": ["No loss", None, "Loss", None, None],
        "lastUpdateTime": time.time(),
        "columnNames": ["b", "c"],
        "columnProps": [{}, {}],
        "checkNames": ["Loss", "Loss Reverse"],
        "rows": [
            {"name": "b", "uri": f"{CAMPUS}/b", "props": {}},
            {"name": "Amsterdam", "uri": f"{CAMPUS}/a.example.net", "props": props},
        ],
    }


def test_every_uri_leads_on(campus):
    (dashboard,) = campus.get("/maddash/dashboards/").json()["dashboards"]
    row = campus.get(dashboard["grids"][0]["uri"]).json()["rows"][1]
    cells = campus.get(row["uri"]).json()["cells"]
    checks = campus.get(cells[1]["uri"]).json()["checks"]

    assert [[one["name"] for one in listed] for listed in (cells, checks)] == [["b", "c"], ["Loss", "Loss Reverse"]]
    assert [campus.get(check["uri"]).json()["description"] for check in checks] == [
        "From Amsterdam (192.0.2.9) to c",
        "Loss Reverse from c to a.example.net",
    ]
    assert {"id": "a.example.net", "name": "Amsterdam"} in campus.get("/maddash/rows").json()["rows"]
    assert len(campus.get("/maddash/columns").json()["columns"]) == 3
    assert {"name": "Loss Reverse"} in campus.get("/maddash/checks").json()["checks"]


@pytest.mark.parametrize("as_sent", [True, False])
@pytest.mark.parametrize("name", ["Campus+%2F+Loss%2B", "Campus%20%2F%20Loss%2B", "Campus%20/%20Loss+"])
def test_names_are_found_however_they_are_encoded(campus, name, as_sent):
    path = f"/maddash/grids/{name}/b/c/Loss%20Reverse/"

    assert campus.anyone.get(path, **{"RAW_URI": path} if as_sent else {}).json()["checkName"] == "Loss Reverse"


@pytest.mark.parametrize(
    ("path", "status", "why"),
    [
        ("grids/los", 404, "Did you mean 'loss'"),
        ("grids/loss/z", 404, "unknown row 'z'"),
        ("grids/loss/a/a", 404, "unknown column 'a'"),
        ("grids/loss/a/b/Lost", 404, "unknown check"),
        ("grids/loss/a/b/Packet+loss/x", 404, "nothing below"),
        ("grids//", 404, "unknown grid"),
        ("grids/%00%ff", 404, "unknown grid"),
        ("grids/loss/a/b/Packet+loss?page=-1", 400, "page must be"),
        ("grids/loss/a/b/Packet+loss?resultsPerPage=1001", 400, "1 to 1,000"),
        ("report?json=http://127.0.0.1/x", 400, "fetches no grid"),
        ("report", 400, "name the grid"),
        ("events/7", 404, "no event 7"),
        ("nothing", 404, "nothing at this address"),
    ],
)
def test_errors_are_plain_text(centre, path, status, why):
    answer = centre.anyone.get(f"/maddash/{path}")

    assert (answer.status_code, answer["Content-Type"]) == (status, "text/plain; charset=utf-8")
    assert why in answer.text


def test_history_pages_through_results_and_silences(centre):
    centre.apply(MESH.replace("critical: 1%", "critical: 1%, confirm: 2, window: 60s"))
    for wait_s, lost in ((60, 0), (600, 0), (60, 60), (60, 60)):
        centre.wait(wait_s)
        centre.post(result(lost=lost))

    pages = [centre.get("/maddash/grids/loss/a/b/Packet+loss", page=n, resultsPerPage=2).json() for n in range(4)]

    runs = [run for page in pages for run in page["history"]]
    assert [(x["status"], x["returnCode"], x["returnCodeCount"]) for x in runs] == [
        *[(2, 2, 0), (0, 2, 1), (0, 0, 0), (3, 3, 0), (0, 0, 0)]
    ]
    assert runs[0]["returnParams"].items() > {"Average": "10", "graphUrl": "http://localhost/pairs/a/b"}.items()
    check = pages[0]
    assert (check["historyPageCount"], check["statusShortName"], check["retryAttempts"]) == (3, "CRITICAL", 2)
    assert (check["nextCheckTime"] - check["prevCheckTime"], check["rowReport"]["stats"]) == (60, [0, 0, 1, 0, 3, 0])


def test_a_large_grid_is_kept_and_still_follows_each_change(centre, django_assert_num_queries):
    hosts = ", ".join(f"h{n:02}: 192.0.2.{n + 1}" for n in range(21))
    centre.apply(f"hosts: {{{hosts}}}\ntests: {{owamp: {{kind: latency, mesh: all, every: 5s}}}}")
    uri = "/maddash/grids/owamp-loss"
    centre.post(result("h00", "h01"))
    assert statuses(centre, uri).startswith(".044")

    with django_assert_num_queries(2):
        centre.get(uri)
    centre.post(result("h00", "h02", lost=600))
    assert statuses(centre, uri).startswith(".024")
    centre.wait(16)
    assert statuses(centre, uri).startswith(".334")


def test_a_simulated_mesh_says_so(centre):
    centre.apply(f"simulated: true\n{MESH}")
    centre.post(*clean_results())

    grid = centre.get("/maddash/grids/loss").json()

    assert grid["simulated"] and grid["grid"][0][1][0]["message"].startswith("Simulated: ")
    assert [one["category"] for one in grid["report"]["global"]["problems"]] == ["INFRASTRUCTURE", "SIMULATED"]


@pytest.mark.parametrize(
    ("filters", "loss", "speed", "covers"),
    [
        ({"gridName": "*"}, ".55 5.5 55.", ".5 5.", ["the whole mesh"]),
        ({"gridName": ["loss"]}, ".55 5.5 55.", ".4 4.", ["grid loss"]),
        ({"gridName": "loss", "dimensionName": "c"}, ".45 4.5 55.", ".4 4.", ["host c, on grid loss"]),
        (
            {"gridName": ["loss", "speed"], "rowName": "a"},
            ".55 4.4 44.",
            ".5 4.",
            ["pairs a → b, a → c, on grids loss, speed"],
        ),
    ],
)
def test_an_event_is_a_window_over_just_its_checks(centre, filters, loss, speed, covers):
    event(centre, checkFilters=filters)

    assert (statuses(centre), statuses(centre, "/maddash/grids/speed")) == (loss, speed)
    assert [one["covers"] for one in centre.get("/api/v1/maintenance").json()["windows"]] == covers


def test_an_uneven_event_takes_several_windows_and_is_deleted_whole(campus):
    start = int(time.time()) - 50
    uri = event(campus, checkFilters={"rowName": "b"}, startTime=start, endTime=start + 600).json()["uri"]

    (listed,) = campus.get("/maddash/events").json()["events"]
    assert listed == {
        "uri": uri.replace("/admin", ""),
        "name": "Fibre",
        "description": "Ticket 7",
        "startTime": start,
        "endTime": start + 600,
        "changeStatus": True,
    }
    assert (campus.letters("loss"), campus.letters("delay")) == (".ppp.mpm.", ".ppm.mpp.")
    assert f"{CAMPUS}/b/c/Loss+Reverse" in campus.get(listed["uri"]).json()["checks"]
    assert campus.admin.delete(uri).json()["status"] == 0
    assert (campus.get("/maddash/events").json(), "m" in campus.letters("delay")) == ({"events": []}, False)
    assert audited(campus, "action", action="event") == [("event.create",), ("event.delete",)]


def test_windows_and_notes_are_listed_filtered_and_end(centre):
    wish = {"reason": "Upgrade", "hosts": ["c"], "duration": "1h"}
    window = centre.admin.post("/api/v1/maintenance", wish, "application/json").json()["id"]
    event(centre, checkFilters={"gridName": "speed"}, changeStatus=False, endTime=int(time.time()) + 7200)

    def names(**filters):
        return [one["name"] for one in centre.get("/maddash/events", **filters).json()["events"]]

    assert statuses(centre, "/maddash/grids/speed") == ".4 4."
    assert (names(), names(gridName="speed"), names(dimensionName=["c", "z"])) == (
        ["Upgrade", "Fibre"],
        ["Fibre"],
        ["Upgrade"],
    )
    centre.admin.delete(f"/maddash/admin/events/{window}")
    assert (names(), centre.get(f"/api/v1/maintenance/{window}").json()["cancelled"]) == (["Fibre"], True)
    centre.wait(7200)
    assert names() == []


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"checkFilters": {"gridName": []}}, "no check matches"),
        ({"checkFilters": {"grid": "loss"}}, "unknown field"),
        ({"endTime": 5}, "still to come"),
        ({"endTime": 4 * 10**9}, "within ten years"),
        ({"startTime": 10**15}, "startTime"),
        ({"description": "\0"}, "description"),
        ({"name": " "}, "give a reason"),
    ],
)
def test_a_bad_event_is_refused(centre, fields, why):
    answer = event(centre, **fields)

    assert (answer.status_code, why in answer.text) == (400, True)


def test_rescheduling_says_what_it_could_and_could_not_do(centre):
    def schedule(grid, ahead_s=0):
        filters = {"gridName": grid, "rowName": "a", "columnName": "b"}
        answer = admin(centre, "schedule", checkFilters=filters, nextCheckTime=int(time.time()) + ahead_s).json()
        return answer["status"], answer["checkUpdateCount"], answer["message"]

    assert schedule("path-route") == (-1, 0, "1 check: not run, since the agent on a is not taking commands now.")
    centre.join(centre.agent("a"), centre.agent("b"))
    assert schedule("path-route") == (0, 1, "1 check: the test runs now.")
    assert Run.objects.get().series.test == "path"
    assert schedule("path-route", 600)[:2] == (-1, 0)
    assert schedule("speed", 600)[:2] == (0, 1)
    assert Series.objects.get(test="bulk", source="a").due.timestamp() == time.time() + 600
    assert "the stream is continuous" in schedule(["loss", "delay"])[2]
    assert schedule("none") == (-1, 0, "No checks matched request")


def test_admin_calls_need_operate_by_token_or_password(centre):
    operator, reader = scoped_token(centre, "operate"), scoped_token(centre, "read")
    browser = person(centre, "operator")
    person(centre, "viewer")
    callers = [centre.anyone, basic("x", "mg_" + "x" * 43), basic("operator", "wrong"), basic("", reader)]
    callers += [basic("viewer", PASSWORD), browser, basic("any", operator), basic("operator", PASSWORD)]

    assert [event(centre, client).status_code for client in callers] == [401, 401, 401, 403, 403, 403, 200, 200]
    assert sorted(audited(centre, "actor", "via", action="event")) == [("operate", "basic"), ("operator", "basic")]
    assert "Basic" in admin(centre, "schedule", centre.anyone)["WWW-Authenticate"]
    assert centre.anyone.delete("/maddash/admin/events/1").status_code == 401
    assert [event(centre, basic("operator", "wrong")).status_code for _ in range(6)][-2:] == [401, 429]


def test_a_browser_that_remembers_basic_cannot_be_driven_from_another_site(centre):
    token = scoped_token(centre, "operate")

    for header in ({"Origin": "http://localhost:8001"}, {"Sec-Fetch-Site": "cross-site"}):
        assert event(centre, basic("", token, **header)).status_code == 403
    assert basic("", token).post("/maddash/admin/events", "{}", "text/plain").status_code == 415
    assert centre.get("/maddash/events").json() == {"events": []}


def test_a_private_site_shows_nothing_without_a_token(centre, settings):
    token, settings.PRIVATE = scoped_token(centre, "read"), True
    paths = ["grids", "grids/loss", "dashboards", "rows", "checks", "events", "events/1", "report?grid=loss"]
    paths = [
        *(f"/maddash/{path}" for path in paths),
        "/maddash-webui/",
        "/maddash-webui/details.cgi",
        "/perfsonar-graphs/",
    ]

    assert {centre.anyone.generic(method, path).status_code for path in paths for method in ("GET", "POST")} == {
        401,
        405,
    }
    assert basic("nagios", token).get("/maddash/report/?grid=loss").status_code == 200


@pytest.mark.parametrize(
    ("path", "query", "target"),
    [
        ("/maddash-webui", {}, "/"),
        ("/maddash-webui/index.cgi", {"grid": "Campus / Loss+"}, "/grids/loss"),
        ("/maddash-webui/report.cgi", {"dashboard": "Campus"}, "/wall?grid=loss&grid=speed"),
        ("/maddash-webui/details.cgi", {"uri": f"{CAMPUS}/a.example.net/c/Loss+Reverse"}, "/pairs/c/a"),
        ("/perfsonar-graphs/", {"source": "A.example.net.", "dest": "192.0.2.2"}, "/pairs/a/b"),
    ],
)
def test_bookmarks_lead_to_our_pages(campus, path, query, target):
    assert campus.get(path, **query)["Location"] == target
    assert campus.anyone.get(target).status_code == 200


def test_a_bookmark_to_something_unknown_offers_the_nearest(campus):
    answer = campus.get("/maddash-webui/index.cgi", dashboard="Campos")

    assert (answer.status_code, "Did you mean &#x27;Campus&#x27;" in answer.text) == (404, True)
    assert campus.get("/perfsonar-graphs/", source="z", dest="b").status_code == 404
