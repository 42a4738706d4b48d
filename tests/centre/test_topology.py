"""The topology's data: links from traces, what clears them, and the paths over them."""

from datetime import timedelta

import msgspec
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from alerts.diagnosis.finding import Finding, Link
from alerts.findings.models import StoredFinding
from dashboard.topology.routers import routers
from tests.centre.conftest import result
from tests.centre.traced import (
    CORE,
    CORE_BACK,
    EAST,
    EASTWARD,
    GATEWAYS,
    HOSTS,
    MESH,
    PAIRS,
    WEST,
    hops,
    probes,
    traces,
)


@pytest.fixture
def centre(centre):
    centre.apply(MESH)
    centre.wait(60)
    return centre


def links(centre, **query):
    return {link["id"]: link for link in centre.get("/api/v1/topology", **query).json()["links"]}


def paths(centre, **query):
    return centre.get("/api/v1/topology/paths", **query).json()


def verdicts(centre, source="a", dest="c"):
    way = centre.get(f"/api/v1/pairs/{source}/{dest}/neighbours", grid="loss").json()["ways"][0]
    return [(link["to"]["label"], link["verdict"], link["bad"], link["good"]) for link in way["links"]]


def store(*suspects, pairs=EASTWARD, closed=None, **fields):
    summary = f"5% loss on {suspects[0][0]} → {suspects[0][1]}"
    found = Finding(cause="link-loss", summary=summary, suspects=[Link(*x) for x in suspects], pairs=pairs, **fields)
    plain, now = msgspec.to_builtins(found), timezone.now()
    return StoredFinding.objects.create(opened=now, changed=now, closed=closed, diagnosed=plain, shown=plain).id


def name(centre, *names):
    assert centre.admin.put("/api/v1/names", {"names": names}, "application/json").status_code == 200


def test_each_direction_of_a_link_has_its_own_verdict(centre):
    centre.post(*traces(), *probes())

    drawn = links(centre)

    assert [drawn[CORE][key] for key in ("verdict", "bad", "good")] == ["bad", 6, 0]
    assert [drawn[CORE_BACK][key] for key in ("verdict", "bad", "good")] == ["cleared", 0, 6]
    assert [key for key, link in drawn.items() if link["verdict"] != "cleared"] == [CORE]


def test_a_routers_interfaces_are_one_node_unless_asked_apart(centre):
    centre.post(*traces())

    def hop_addresses(**query):
        nodes = centre.get("/api/v1/topology", **query).json()["nodes"]
        return [node["addresses"] for node in nodes if node["kind"] == "hop"]

    assert hop_addresses()[0] == [GATEWAYS["a"], GATEWAYS["b"], WEST]
    assert (len(hop_addresses()), len(hop_addresses(interfaces=True))) == (2, 7)


def test_addresses_named_apart_and_neighbours_are_never_one_router():
    steps = [(("a",), ("c",)), (("b",), ("c",))]

    assert routers(steps, [], {}, True)["b"] == "a"
    assert routers(steps, [], {"a": "one", "b": "two"}, True)["b"] == "b"
    assert routers([*steps, (("a",), ("b",))], [], {}, True)["b"] == "b"
    assert routers(steps, [], {"a": "one", "b": "one"}, False)["b"] == "a"


def test_failed_and_stale_paths_clear_nothing(centre):
    centre.post(*traces(), *probes(lossy=[]))
    assert links(centre)[CORE]["verdict"] == "cleared"

    centre.wait(600)
    centre.post(*probes(pairs=[("a", "c")]), result("b", "d", error="refused"))

    assert (links(centre)[CORE]["verdict"], links(centre)[CORE_BACK]["verdict"]) == ("bad", "unknown")
    assert {verdict for _, verdict, *_ in verdicts(centre)} == {"unknown"}


def test_a_good_path_whose_trace_is_old_clears_nothing(centre):
    centre.post(*traces())
    centre.wait(3600)
    centre.post(*probes(lossy=[]), *traces(pairs=EASTWARD))

    assert (links(centre)[CORE]["verdict"], links(centre)[CORE_BACK]["verdict"]) == ("cleared", "unknown")
    assert paths(centre, source="c", dest="a")["trace"] == {"reached": True, "fresh": False, "borrowed": None}


def test_a_link_gives_the_paths_that_cross_it_and_their_pooled_loss(centre):
    centre.post(*traces(), *probes())

    chosen = paths(centre, link=f"{GATEWAYS['b']},{EAST}")

    assert (chosen["link"], chosen["states"]) == (CORE, {"critical": 6})
    assert sorted((source, dest) for source, dests in chosen["pairs"].items() for dest in dests) == EASTWARD
    assert (chosen["loss"]["lost"], chosen["loss"]["sent"]) == (180, 3600)


def test_a_pair_gives_its_route_each_way_and_a_detour_is_seen_one_way_only(centre):
    detour = [[GATEWAYS["c"]], ["203.0.113.77"], ["203.0.113.81"], [HOSTS["a"]]]
    centre.post(*traces(pairs=[("a", "c")]), result("c", "a", test="path", hops=detour, reached=True))

    chosen = paths(centre, source="a", dest="c")

    assert (len(chosen["route"]), len(chosen["back"])) == (3, 4)
    assert sum("203.0.113.77" in link for link in chosen["back"]) == 2
    assert centre.get("/api/v1/topology").json()["untraced"] == len(PAIRS) - 2


def test_load_balancing_is_one_link_that_a_good_path_clears_only_partly(centre):
    def balanced(pair):
        listed = [[*hop, "203.0.113.6"] if hop == [EAST] else hop for hop in hops(*pair)]
        return result(*pair, test="path", hops=listed, reached=True)

    centre.post(*map(balanced, PAIRS), *probes(lossy=[("a", "c")]))

    assert [key for key, link in links(centre).items() if link["balanced"]] == [CORE]
    assert [verdict for _, verdict, *_ in verdicts(centre)] == ["cleared", "partly", "cleared"]


def test_suspects_are_marked_even_behind_a_silent_hop_or_off_every_route(centre):
    centre.post(*traces(), *probes(lossy=[]))
    silent = store((None, HOSTS["e"]), pairs=[("a", "e")])
    gone = store((GATEWAYS["a"], "203.0.113.99"))

    suspects = [(link["to"], link["paths"], link["findings"]) for link in links(centre).values() if link["findings"]]

    assert suspects == [(HOSTS["e"], 4, [silent]), ("203.0.113.99", 0, [gone])]


def test_a_closed_finding_is_drawn_as_things_were_then(centre):
    began = timezone.now()
    centre.post(*traces(), *probes())
    centre.wait(7200)
    centre.post(*traces(), *probes(lossy=[]))
    until = began + timedelta(minutes=2)
    number = store((GATEWAYS["a"], EAST), since=began, until=until, closed=until)

    def on_pair_page(span):
        return [one["id"] for one in centre.get("/api/v1/pairs/c/a", range=span).json()["findings"]]

    assert links(centre)[CORE]["verdict"] == "cleared"
    assert [links(centre, finding=number)[CORE][key] for key in ("verdict", "bad")] == ["suspect", 6]
    assert (on_pair_page("1h"), on_pair_page("6h")) == ([], [number])


def test_the_pair_page_has_names_suspects_and_the_paths_that_clear_each_link(centre):
    centre.post(*traces(), *probes())
    number = store((GATEWAYS["a"], EAST))
    name(centre, {"address": GATEWAYS["a"], "name": "west"}, {"address": EAST, "name": "east"})

    assert verdicts(centre) == [("west", "cleared", 2, 1), ("east", "suspect", 5, 0), ("c", "cleared", 1, 2)]
    found = centre.get("/api/v1/pairs/a/c/status").json()["findings"]
    assert [(one["id"], one["summary"]) for one in found] == [(number, "5% loss on west → east")]
    assert centre.get("/api/v1/pairs/a/b/status").json()["findings"] == []
    assert centre.get("/api/v1/pairs/a/c/routes").json()["names"][EAST] == "east"
    assert paths(centre, link="west,east")["link"] == CORE


def test_without_traces_nothing_is_drawn_and_the_paths_are_counted(centre):
    centre.post(*probes())

    drawing = centre.get("/api/v1/topology").json()

    assert (drawing["links"], drawing["untraced"], drawing["simulated"]) == ([], len(PAIRS), True)
    assert paths(centre, source="a", dest="c")["pairs"] == {"a": ["c"]}


def test_no_query_is_made_for_each_path(centre):
    def queries(**choice):
        with CaptureQueriesContext(connection) as made:
            paths(centre, **choice)
        return len(made)

    centre.post(*traces(), *probes())

    assert queries(host="a") <= 10
    assert queries(host="a") == queries(source="a", dest="b")


def test_bad_addresses_get_errors_that_name_the_cause(centre):
    centre.post(*traces())
    expected = {
        "/api/v1/topology/paths": "give one of",
        "/api/v1/topology/paths?link=x": "two addresses",
        "/api/v1/topology/paths?link=%00,y": "no route has a link",
        "/api/v1/topology/paths?hop=10.9.9.9": "no route has the hop",
        "/api/v1/topology/paths?source=nobody": "nobody",
        "/api/v1/topology?ip=5": "ip",
        "/topology?ip=5": "must be 4 or 6",
        "/topology?finding=x": "the number of a finding",
        "/topology?finding=99": "no finding 99",
        "/topology?grid=nothing": "nothing",
        "/findings/99999999999999999999": "no finding",
    }

    answers = {path: centre.anyone.get(path) for path in expected}

    assert {answer.status_code for answer in answers.values()} <= {400, 404, 422}
    assert [path for path, words in expected.items() if words not in answers[path].text] == []
