"""Checks of hosts, sites and incidents, count limits and maintenance."""

from collections import Counter
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from alerts.incidents.models import Incident, Member, Pass
from alerts.monitoring import paths
from probes.centre.catalog import current_catalog
from tests.centre.conftest import MESH, clean_results, result

SITES = MESH.replace(
    "{a: 192.0.2.1, b: 192.0.2.2, c: 192.0.2.3}",
    "{a: {address: 192.0.2.1, site: West}, b: {address: 192.0.2.2, site: West}, c: {address: 192.0.2.3, site: East}}",
)


@pytest.fixture
def sited(centre):
    centre.apply(SITES)
    return centre


def ask(centre, path="", **query):
    return centre.nagios(path, **{key.replace("_", "-"): value for key, value in query.items()})[1]


def word(centre, path="", **query):
    return ask(centre, path, **query).split()[1]


def measure(centre, **lost):
    """Clean results, but for those named like ac=30. None leaves one out."""
    all_lost = ((one, lost.get(one["source"] + one["dest"], 0)) for one in clean_results())
    centre.post(*(one | {"lost": count} for one, count in all_lost if count is not None))


def maintain(centre, **what):
    window = {"reason": "fibre work", "duration": "1h", **what}
    assert "error" not in centre.admin.post("/api/v1/maintenance", window, "application/json").json()


@pytest.mark.parametrize(
    ("path", "query", "summary"),
    [
        ("loss", {"host": "c"}, "CRITICAL - loss to or from c, 4 paths: 1 critical, 3 OK; worst a to c"),
        ("loss", {"host": "c", "direction": "out"}, "OK - loss from c, 2 paths: 2 OK"),
        ("loss", {"site": "East", "direction": "IN"}, "CRITICAL - loss to site East, 2 paths: 1 critical, 1 OK"),
        ("loss", {"site": "West"}, "CRITICAL - loss to or from site West, 6 paths: 1 critical, 5 OK"),
        ("loss", {"site": "West", "direction": "in"}, "OK - loss to site West, 4 paths: 4 OK"),
        ("", {"host": "c"}, "CRITICAL - all grids to or from c, 8 paths: 1 critical, 7 OK; worst loss, a to c"),
        ("", {"source": "b", "dest": "c"}, "OK - all grids from b to c, 2 paths: 2 OK"),
        ("", {"host": "b"}, "UNKNOWN - all grids to or from b, 10 paths: 2 never measured, 8 OK"),
        ("", {"check": "paths"}, "CRITICAL - all grids, 15 paths: 1 critical, 3 never measured, 11 OK"),
    ],
)
def test_selections(sited, path, query, summary):
    sited.apply(
        SITES + "  route: {test: path, metric: route}\n"
        if "check" in query
        else SITES.replace("  path: {kind: trace, from: a, to: b, every: 10m}\n", "")
    )
    measure(sited, ac=30)

    assert ask(sited, path, **query).startswith(f"MESHGLASS {summary}")


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ({"site": "east"}, "unknown site 'east'. Did you mean 'East'?"),
        ({"site": ""}, "unknown site ''"),
        ({"host": "a\0"}, "unknown host 'a '"),
        ({"grid": "speed", "site": "East"}, "grid speed has no path to or from site East"),
        ({"grid": "speed", "site": "East", "check": "incidents"}, "has no path"),
        ({"host": "z", "check": "incidents"}, "unknown host 'z'"),
        ({"host": "a", "site": "West"}, "'host' and 'site' cannot be given together"),
        ({"host": "a", "warning": "1"}, "name the grid"),
        ({"grid": "loss", "direction": "in"}, "needs a host or a site"),
        ({"grid": "loss", "count-warning": "100%"}, "a share under 100%"),
        ({"grid": "loss", "count-critical": "-1"}, "not a number of paths"),
        ({"grid": "loss", "missing": "ok"}, "no state for missing data"),
        ({"grid": "loss", "acknowledged": "ok"}, "does not apply to the paths check"),
        ({"check": "self", "grid": "loss"}, "does not apply to the self check"),
        ({"check": "slef"}, "Did you mean 'self'?"),
        ({"incident": "9" * 30}, "not an incident's number"),
        ({"incident": "9" * 18}, "there is no incident 999"),
        ({"missing": "critical"}, "ask for /nagios/GRID"),
    ],
)
def test_a_mistake_or_an_empty_selection_is_unknown(sited, query, reason):
    status, text = sited.nagios("", **query)

    assert (status // 100, text[:17]) == (4, "MESHGLASS UNKNOWN")
    assert reason in text


@pytest.mark.parametrize("name", ["self", "incidents", "site", "host"])
def test_no_check_takes_a_grids_name(centre, name):
    centre.apply(MESH.replace("loss: {", f"{name}: {{"))

    assert f" - {name}, 6 paths" in ask(centre, name)


@pytest.mark.parametrize(
    ("lost", "limits", "expected"),
    [
        ({"ab": 30}, ("1", "1"), "OK"),
        ({"ab": 30, "ac": 4}, ("1", "1"), "WARNING"),
        ({"ab": 30, "ac": 30}, ("1", "1"), "CRITICAL"),
        ({"ab": 30, "ac": 30, "ba": 30}, ("10%", "50%"), "WARNING"),
        ({"ab": 30, "ac": 30, "ba": 30}, ("10%", "49.9%"), "CRITICAL"),
        ({"ab": None}, ("1", "1"), "OK"),
        ({"ab": None, "ac": 30}, ("1", "1"), "UNKNOWN"),  # the missing one may be the second
        (dict.fromkeys(("ab", "ac", "ba", "bc", "ca", "cb")), ("9", "9"), "UNKNOWN"),
        (dict.fromkeys(("ab", "ac", "ba", "bc", "ca", "cb"), 30), ("9", "9"), "CRITICAL"),
    ],
)
def test_count_limits(centre, lost, limits, expected):
    measure(centre, **lost)

    assert word(centre, "loss", count_warning=limits[0], count_critical=limits[1]) == expected


def test_maintenance_is_said_with_the_chosen_state(centre):
    measure(centre, ab=30)
    maintain(centre, pairs=[["a", "b"]])

    for path, query in (("loss/a/b", {}), ("loss", {}), ("loss", {"host": "a"}), ("loss/a/b", {"critical": "1"})):
        assert "in maintenance" in ask(centre, path, **query).splitlines()[0]
        assert word(centre, path, **query) == "OK"
        choices = [word(centre, path, maintenance=state, **query) for state in ("warning", "unknown", "measured")]
        assert choices == ["WARNING", "UNKNOWN", "CRITICAL"]


def test_maintenance_does_not_pass_off_an_old_value_as_new(centre):
    centre.post(result(ago_s=600))
    maintain(centre, pairs=[["a", "b"]])

    assert "| loss=U;" in ask(centre, "loss/a/b")
    assert word(centre, "loss/a/b", maintenance="measured", warning="100", critical="100") == "UNKNOWN"


@pytest.mark.parametrize("most_read", [1000, 0])
def test_a_site_agrees_with_the_wall_in_a_fixed_number_of_queries(centre, monkeypatch, most_read):
    monkeypatch.setattr(paths, "_MOST_READ", most_read)
    queries = []
    for size in (22, 30):
        names = [f"h{n}" for n in range(size)]
        hosts = "".join(f"  h{n}: {{address: 192.0.2.{n + 1}, site: S{n % 2}}}\n" for n in range(size))
        centre.wait(600)
        centre.apply(f"hosts:\n{hosts}tests: {{owamp: {{kind: latency, mesh: all}}}}\ngrids: {{loss: {{test: owamp}}}}")
        centre.post(
            *(one | {"lost": 10 * (n % 13 == 0) * (1 + n % 50)} for n, one in enumerate(clean_results(names)[5:]))
        )
        letters = centre.letters()
        with CaptureQueriesContext(connection) as captured:
            first, *listed = ask(centre, "loss", site="S0", direction="out").splitlines()
        queries.append(len(captured))

        wall = Counter(letter for row in range(0, size, 2) for letter in letters[row * size :][:size] if letter != ".")
        counted = {item[0]: int(item.split("=")[1].split(";")[0]) for item in first.split("| ")[1].split()}
        assert +Counter(counted) == wall
        shares = [float(line.split("(")[1].split("%")[0]) for line in listed]
        assert (len(shares), shares) == (10, sorted(shares, reverse=True))
    assert queries[0] == queries[1] <= 3


def incident(**fields):
    now = timezone.now()
    Pass.objects.update_or_create(pk=1, defaults={"time": now, "running_since": now})
    usual = {"scope": "host", "severity": "critical", "summary": "c is down", "hosts": ["c"], "sites": ["East"]}
    usual |= {"grids": ["loss"], "paths": 4, "since": now - timedelta(minutes=5), "opened": now}
    return Incident.objects.create(**usual | fields)


def test_open_incidents_give_the_worst_severity(sited):
    incident(state="resolved", closed=timezone.now())
    assert ask(sited, check="incidents").startswith("MESHGLASS OK - no open incidents | open=0;")
    incident(severity="unknown")
    assert [word(sited, check="incidents", missing=state) for state in ("unknown", "critical")] == [
        "UNKNOWN",
        "CRITICAL",
    ]
    worst = incident(severity="warning", summary="Loss | into\nEast")

    first, *listed = ask(sited, check="incidents").splitlines()

    assert first.startswith(
        f"MESHGLASS WARNING - 2 open incidents; worst #{worst.id} Loss ¦ into East (for 5 min) | open=2"
    )
    assert [line.split()[0] for line in listed] == ["WARNING", "UNKNOWN"]


def test_incidents_can_be_narrowed(sited):
    def words():
        narrowings = (
            {"host": "c"},
            {"host": "a"},
            {"host": "b"},
            {"site": "East"},
            {"site": "West"},
            {"grid": "speed"},
        )
        return "".join(word(sited, check="incidents", **query)[0] for query in narrowings)

    a_to_c = current_catalog().by_name["owamp", "a", "c"].id
    Member.objects.create(incident=incident(), series_id=a_to_c, grid="loss", joined=timezone.now())
    assert words() == "COOCOO"
    whole_grid = incident(scope="grid", hosts=[], severity="warning", sites=["West", "East"], grids=["delay"])
    Member.objects.create(incident=whole_grid, series_id=a_to_c, grid="delay", joined=timezone.now())
    assert words() == "CWOCWO"
    incident(scope="monitor", hosts=[], sites=[], grids=[], severity="unknown")
    assert words() == "CWUCWU"


def test_acknowledged_and_maintained_incidents_take_the_chosen_state(centre):
    taken = incident(acknowledged=timezone.now(), acknowledged_by="noc").id
    planned = incident(in_maintenance=True).id

    assert "acknowledged by noc" in ask(centre, incident=taken)
    assert [word(centre, incident=taken), word(centre, incident=taken, acknowledged="warning")] == [
        "CRITICAL",
        "WARNING",
    ]
    assert [word(centre, incident=planned), word(centre, incident=planned, maintenance="measured")] == [
        "OK",
        "CRITICAL",
    ]
    assert word(centre, check="incidents", acknowledged="ok") == "OK"


def test_a_merged_incident_is_not_over_until_its_heir_is(centre):
    heir = incident(worst=[{"grid": "loss", "source": "a", "dest": "c", "state": "critical", "reason": "Lost all."}])
    merged = incident(state="merged", merged_into=heir, closed=timezone.now())

    assert ask(centre, incident=merged.id).splitlines() == [
        f"MESHGLASS CRITICAL - #{merged.id} is now part of #{heir.id} c is down (for 5 min) | paths=4;;;0",
        "CRITICAL loss, a to c: Lost all.",
    ]
    Incident.objects.filter(pk=heir.id).update(state="resolved", closed=timezone.now())
    assert word(centre, incident=merged.id) == "OK"


def test_incidents_are_not_ok_when_nothing_groups_cells(centre):
    assert "UNKNOWN - Out of date: cells have never been grouped" in ask(centre, check="incidents")
    over = incident(state="resolved", closed=timezone.now()).id
    centre.wait(60)
    assert word(centre, check="incidents") == word(centre, incident=over) == "OK"
    centre.wait(1)
    assert word(centre, check="incidents") == word(centre, incident=over) == "UNKNOWN"
    assert word(centre, check="incidents", missing="critical") == "CRITICAL"


@pytest.mark.parametrize(
    ("path", "query", "reason"),
    [
        ("loss", {"warning": "1:"}, "would pass a dead path"),
        ("speed", {"warning": "@800:"}, "write -w 800:"),
        ("", {"host": ["a", "b"]}, "give one host"),
        ("", {"grid": ["loss", "delay"]}, "give one grid"),
    ],
)
def test_a_question_that_would_hide_a_fault_is_refused(centre, path, query, reason):
    answer = ask(centre, path, **query)

    assert answer.startswith("MESHGLASS UNKNOWN") and reason in answer


def test_a_path_without_agents_gets_its_services_once_it_is_measured(centre):
    centre.apply(MESH.replace("192.0.2.1", "{address: 192.0.2.1, agent: false}"))

    def pairs():
        services = centre.get("/api/v1/monitoring/objects", checks="pair").json()["services"]
        return {service["name"] for service in services if service["host"] == "meshglass-a"}

    before = pairs()
    centre.post(result(test="path", reached=True, hops=[["192.0.2.2"]]))

    assert [name.endswith(" to b") for name in pairs() - before] == [True]


def test_a_private_centre_refuses_in_each_routes_own_form(centre, settings):
    settings.PRIVATE = True
    scrape = centre.get("/metrics")

    assert (scrape.status_code, scrape["Content-Type"]) == (401, "text/plain; charset=utf-8")
    assert centre.anyone.post("/api/v1/openapi.json").status_code == 401
