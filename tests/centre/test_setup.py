import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.views.setup_forms import fields_for
from probes.mesh.edits import MeshFile
from probes.mesh.reader import parse_mesh
from probes.mesh.specreader import KEYS
from probes.models import MeshRevision
from tests.centre.conftest import MESH, clean_results, result
from tests.centre.people import as_admin, audited, person, quick_hashes  # noqa: F401

PAGES = ["/setup", "/setup/file", "/setup/history", *(f"/setup/{s}" for s in ("hosts", "tests", "grids", "dashboards"))]


def stored(centre):
    return centre.admin.get("/api/v1/mesh").json()


def edit(centre, **body):
    centre.wait(0.001)
    return as_admin(centre, "POST", "mesh/edits", **{"base": stored(centre)["revision"]} | body)


def host(name="d", **settings):
    return {"section": "hosts", "name": name, "settings": {"address": "192.0.2.4"} | settings}


def test_a_preview_shows_the_plan_and_saves_nothing(centre):
    answer = edit(centre, add=host(), dry_run=True).json()

    assert answer["changes"][0] == "+ host d"
    assert ["owamp", "latency", "1 min", "12"] in answer["plan"]["tests"]
    assert "+hosts: {a: 192.0.2.1, b: 192.0.2.2, c: 192.0.2.3, d: 192.0.2.4}" in answer["diff"]
    assert stored(centre)["text"] == MESH


@pytest.mark.parametrize(
    ("entry", "field"),
    [
        (host(address="not one"), "address"),
        (host(address=None), "address"),
        (host(label="a\0b"), "label"),
        (host(owamp_port=2**40), "owamp_port"),
        (host("A"), "name"),
        (host("a/b"), "name"),
        (host("a\nb"), "name"),
        (host(" "), "name"),
        ({"section": "tests", "name": "t.1", "settings": {"kind": "dns", "mesh": "all"}}, "query"),
        ({"section": "tests", "name": "t", "settings": {"kind": "rtt", "mesh": "all", "exclude": "[["}}, "exclude"),
        ({"section": "grids", "name": "g", "settings": {"test": "owamp", "warning": "3"}}, "warning"),
        ({"section": "dashboards", "name": "d", "settings": {"grids": ["nope"]}}, "grids"),
    ],
)
def test_an_error_names_its_field(centre, entry, field):
    answer = edit(centre, add=entry)

    assert (answer.status_code, answer.json()["field"]) == (400, field)
    assert MeshRevision.objects.count() == 1


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"text": ""},
        {"text": MESH + "# \0"},
        {"text": "\ud800"},
        {"text": MESH, "restore": 1},
        {"restore": 10**30},
        {"remove": host("nobody")},
        {"thresholds": {"grid": "loss", "settings": {"test": "bulk"}}},
        {"add": {"section": "grids", "name": "g", "settings": {"test": ["a", "b"], "overrides": "# none"}}},
    ],
)
def test_bad_edits_are_refused(centre, body):
    assert edit(centre, **body).status_code == 400


def test_two_administrators_cannot_overwrite_each_other(centre):
    seen = stored(centre)["revision"]
    now = edit(centre, change=host("a", label="First")).json()["revision"]

    assert edit(centre, base=seen, change=host("a", label="Second"), dry_run=True).status_code == 409
    assert "by admin" in edit(centre, base=seen, text=MESH, dry_run=True).json()["error"]
    assert edit(centre, base=seen, add=host()).status_code == 409
    assert edit(centre, base=seen, add=host(), dry_run=True).json()["revision"] == now


def test_an_older_file_cannot_undo_edits_unless_forced(centre):
    edit(centre, add=host())

    refused = centre.admin.put("/api/v1/mesh", MESH)
    assert (refused.status_code, refused.json()["error"].count("host d")) == (409, 1)
    assert "would undo" in centre.admin.put("/api/v1/mesh?dry_run=true", MESH).json()["warnings"][-1]
    assert centre.admin.put("/api/v1/mesh?force=true&file=a%00b", MESH).json()["applied"]


def test_an_exported_file_applies_with_further_changes(centre):
    edit(centre, add=host())

    assert centre.apply(stored(centre)["text"].replace("every: 10m", "every: 20m"))["applied"]
    assert centre.admin.put("/api/v1/mesh", MESH).status_code == 409


def test_a_change_of_comments_is_stored_and_leaves_cells_alone(centre):
    centre.post(*clean_results())

    assert centre.apply("# Why\n" + MESH)["changes"] == ["~ comments or layout only"]
    assert (stored(centre)["text"][:5], centre.cell()["state"]) == ("# Why", "ok")


def test_saved_thresholds_judge_at_once_and_can_be_undone(centre):
    first = stored(centre)["revision"]
    centre.post(result())
    saved = edit(centre, thresholds={"grid": "delay", "settings": {"warning": "5ms"}, "source": "a"}).json()
    assert centre.cell("delay")["state"] == "warning"

    edit(centre, restore=first)

    assert (stored(centre)["text"], centre.cell("delay")["state"]) == (MESH, "ok")
    history = centre.admin.get("/api/v1/mesh/revisions").json()["revisions"]
    assert [(one["author"], one["origin"]) for one in history] == [("admin", o) for o in ("restore", "browser", "file")]
    assert centre.admin.get(f"/api/v1/mesh/revisions/{saved['revision']}").json()["diff"] == saved["diff"]
    assert audited(centre, "target", action="mesh")[1] == ("set thresholds of grid delay",)


def test_set_up_is_for_administrators(centre):
    operator, number = person(centre, "operator"), stored(centre)["revision"]
    entries = ["/setup/hosts?name=a", "/setup/tests?name=path", "/setup/grids?name=path-route"]
    for path in [*PAGES, *entries, "/setup/mesh.yaml", f"/setup/history/{number}", "/api/v1/mesh/revisions"]:
        assert (operator.get(path).status_code, centre.admin.get(path).status_code) == (403, 200), path
    assert operator.write("POST", "mesh/edits", base=number, add=host()).status_code == 403
    assert centre.admin.get(f"/setup/history/{10**30}").status_code == 404


def test_a_centre_with_no_mesh_says_what_to_do_and_takes_a_first_host(centre):
    MeshRevision.objects.all().delete()

    assert "no hosts yet" in centre.get("/hosts").text
    assert "Add two hosts" in centre.admin.get("/setup").text
    assert {centre.admin.get(path).status_code for path in PAGES} == {200}
    edit(centre, add=host())
    assert stored(centre)["text"] == "hosts:\n  d: 192.0.2.4\n"


def test_the_form_offers_every_key_of_every_kind():
    offered = {(one.when, one.name) for one in fields_for(MeshFile(MESH, parse_mesh(MESH).mesh), "tests", None)}

    missing = {(f"kind={kind}", key) for kind, keys in KEYS.items() for key in keys} - offered
    assert missing == {("kind=throughput", "capture")}  # which a scheduled test may not have


def test_a_silent_host_shows_nothing_green(centre):
    centre.check_in(centre.agent("a"), facts={"clock_synchronised": True})
    centre.post(*clean_results())
    assert all('"mark ok"' in centre.get(path).text for path in ("/hosts", "/hosts/a"))

    centre.wait(3600)

    for path in ("/hosts", "/hosts/a"):
        assert "Silent" in (text := centre.get(path).text) and '"mark ok"' not in text


def test_the_list_makes_no_query_for_each_host(centre):
    hosts = "".join(f"  h{n}: 192.0.2.{n}\n" for n in range(1, 41))
    centre.apply(f"hosts:\n{hosts}tests: {{t: {{kind: trace, mesh: all}}}}")
    with CaptureQueriesContext(connection) as queries:
        assert centre.get("/hosts").text.count('scope="row"') == 40

    assert len(queries) < 20
