"""Who may call each route. A route that is added without an entry here fails the first test."""

import re

import pytest
from django.urls import URLPattern, resolve

from dashboard.api import api
from meshglass.urls import urlpatterns
from tests.centre.archiver import body, send
from tests.centre.conftest import MESH
from tests.centre.people import as_admin, quick_hashes, scoped_token  # noqa: F401

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
SCOPES = ("read", "operate", "ingest", "administer")
# A line is a path, after its methods unless that is GET. A path with no first slash is under /api/v1.
WHO = {
    "anyone": "/healthz; /directory.json; /login; POST /logout",
    "person": "POST /login; POST me/password",  # in a browser, with no token; test_logins.py has the rest
    "reader": """
        /; /dashboards/1; /grids/1; /grids/1/thresholds; /wall; /wall/address; /pairs/1/2; /calendar; /hosts; /hosts/1
        /findings; /findings/1; /topology; /incidents; /incidents/1; /maintenance; /maintenance/1; /notifications
        /experiments; /experiments/new; /experiments/1; /experiments/1/verdict; /pairs/1/2/compare; /runs/1/capture
        /directory; /directory/hosts/1; directory/hosts; directory/hosts/1; directory/map; directory/sources
        /reports; /reports/1; /reports/mail; reports; reports/1
        /unmatched; /metrics; /nagios/1; /psconfig/mesh.json
        /maddash/dashboards; /maddash/grids; /maddash/grids/1; /maddash/rows; /maddash/checks; /maddash/report
        /maddash/events; /maddash/events/1; /maddash-webui; /maddash-webui/details.cgi; /perfsonar-graphs
        /esmond; /esmond/1; /esmond/1/failures; /esmond/1/failures/base; /esmond/1/failures/averages
        /esmond/1/failures/averages/1
        GET POST PUT PATCH DELETE OPTIONS openapi.json
        results; grids; grids/1; wall; wall/news; wall/marks; wall/cell; wall/cells; hosts; hosts/1; runs/1; calendar
        pairs/1/1; pairs/1/1/status; pairs/1/1/routes; pairs/1/1/neighbours; pairs/1/1/export; incidents; incidents/1
        maintenance; maintenance/occurrences; maintenance/1; channels; channels/1; health; names; unmatched
        monitoring/nagios.cfg; monitoring/icinga2.conf; monitoring/objects; monitoring/results
        findings; findings/1; findings/1/tests; topology; topology/paths
        experiments; experiments/1; experiments/1/export; pairs/1/1/comparison; predict; pairs/1/1/prediction
        captures; runs/1/capture; runs/1/capture/plot
        /interfaces; /interfaces/1; interfaces; interfaces/1; pairs/1/1/interfaces""",
    "read": "/account; /flows; flows; flows/1",
    "known": "me",
    "operate": """
        POST preview; POST grids/1/preview; POST grids/1/baseline; POST pairs/1/1/notes; DELETE notes/1; POST runs
        PATCH incidents/1; POST incidents/1/acknowledge; POST incidents/1/unacknowledge; POST incidents/1/notes
        POST maintenance; PATCH DELETE maintenance/1; POST maintenance/1/extend; POST maintenance/1/end
        POST maintenance/1/skip; POST channels/1/test; POST channels/1/retry; notices; POST notices/1/retry
        POST findings/1/tests; PUT names; POST experiments; POST experiments/1/stop; DELETE experiments/1
        report-schedules; POST report-schedules/1/send; POST report-mailings/1/retry
        runs/1/capture.pcap
        POST /maddash/admin/schedule; POST /maddash/admin/events; DELETE /maddash/admin/events/1""",
    "sender": """
        POST results; POST readings; PUT POST /ingest/pscheduler
        POST /esmond; PUT /esmond/1; POST /esmond/1/failures/base""",
    "host": "POST agent/check-in",
    "administer": """
        /users; /tokens; /audit; /setup; /setup/hosts; /setup/file; /setup/mesh.yaml; /setup/history
        /setup/history/before/1; /setup/history/1; /setup/history/1/mesh.yaml
        POST channels; PATCH DELETE channels/1; GET POST users; PATCH DELETE users/1; GET POST tokens; DELETE tokens/1
        audit; GET PUT mesh; POST hosts/1/token; POST mesh/edits; mesh/revisions; mesh/revisions/1; PUT mesh/files
        POST directory/sources; PUT DELETE directory/sources/1; POST directory/sources/1/read
        GET PUT directory/publishing
        GET POST DELETE mesh/following; POST unmatched/1/grid; DELETE unmatched/1; history
        POST report-schedules; PATCH DELETE report-schedules/1
        GET POST DELETE history/imports/1""",
}
QUERY = "?start=2026-03-01T00:00Z&end=2026-03-02T00:00Z&source=a&dest=b&grid=loss"  # what some ask for before all else


def entries():
    for who, text in WHO.items():
        for entry in re.split(r"[;\n]", text.strip()):
            *methods, path = entry.split()
            path = path.replace("/esmond", "/esmond/perfsonar/archive") if path[0] == "/" else f"/api/v1/{path}"
            yield from (((method, path), who) for method in methods or ["GET"])


ROUTES = dict(entries())
PATHS = sorted({path for _, path in ROUTES})


def patterns(among, prefix=""):
    for url in among:
        if isinstance(url, URLPattern):
            yield prefix + str(url.pattern)
        else:
            yield from patterns(url.url_patterns, prefix + str(url.pattern))


def test_every_route_has_an_entry():
    operations = {
        (method, "/api/v1/" + re.sub(r"\{.*?\}", "1", path))
        for _, router in api._routers
        for path, view in router.path_operations.items()
        for operation in view.operations
        for method in operation.methods
    }

    assert operations - set(ROUTES) == set()
    assert set(patterns(urlpatterns)) - {resolve(path).route for path in PATHS} == {"api/v1/"}  # ninja's own 404


def admitted(who, method, private):
    """Of the callers in the test below. On a private site every GET needs `read` besides."""
    everyone = {"stranger", "host", *SCOPES, "all"}
    rules = {"anyone": everyone, "person": set(), "reader": {"read", "all"} if private else everyone}
    rules |= {"known": everyone - {"stranger"}, "sender": {"ingest", "host", "all"}, "host": {"host"}}
    callers = rules.get(who, {who, "all"})
    return callers & {"read", "all"} if private and method == "GET" and who != "anyone" else callers


@pytest.mark.parametrize("private", [False, True])
def test_each_route_admits_those_it_names_and_nobody_else(centre, settings, private):
    callers = {scope: centre.holder_of(scoped_token(centre, scope)) for scope in SCOPES}
    callers |= {"stranger": centre.anyone, "host": centre.agent("a"), "all": centre.admin}
    settings.PRIVATE = private

    def let_in(method, path):
        answers = {name: client.generic(method, path + QUERY, "{}") for name, client in callers.items()}
        return {name for name, answer in answers.items() if answer.status_code not in (401, 403, 405, 429)}

    seen = {route: let_in(*route) for route in ROUTES}

    assert {route: found for route, found in seen.items() if found != admitted(ROUTES[route], route[0], private)} == {}


def test_no_route_takes_a_method_that_has_no_entry(centre):
    unlisted = [(method, path) for path in PATHS for method in METHODS if (method, path) not in ROUTES]

    assert [route for route in unlisted if centre.admin.generic(*route, "{}").status_code != 405] == []


def test_the_schema_asks_for_a_token_where_one_is_needed(centre):
    stated = {
        (method.upper(), re.sub(r"\{.*?\}", "1", path)): {} in operation["security"]
        for path, operations in centre.get("/api/v1/openapi.json").json()["paths"].items()
        for method, operation in operations.items()
    }

    assert len(stated) > 50
    assert stated == {route: ROUTES[route] == "reader" for route in stated}


def test_a_private_site_answers_strangers_alike_whatever_it_holds(centre, settings):
    """So no body, header, redirect or status tells what exists, or hints at a name like the one asked for."""
    settings.PRIVATE = True
    paths = [path for path in PATHS if "1" in path.removeprefix("/api/v1")]
    asked = [(method, path) for path in [*PATHS, "/nothing", "/api/v1/", "/maddash/x"] for method in ("GET", "POST")]
    asked += [("GET", re.sub(r"(?<=/)[12]\b", name, path)) for path in paths for name in ("canary", "canar")]

    def answers():
        for route in asked:
            answer = centre.anyone.generic(*route, headers={"Accept": "text/html"})
            centre.anyone.cookies.clear()
            yield route, answer.status_code, dict(answer.headers), re.sub(r"\b\w{64}\b", "CSRF", answer.text)

    as_admin(centre, "POST", "users", name="first", password="fibre under the harbour")
    before = list(answers())
    centre.apply("name: canary\n" + MESH.replace("c: 192", "canary: 192").replace("delay: {", "canary: {"))
    send(centre, body(source="192.0.2.99"))
    as_admin(centre, "POST", "maintenance", hosts=["canary"], duration="1h", reason="canary")

    assert list(answers()) == before
