import pytest

from alerts import apply
from probes.models import MeshRevision
from tests.centre.conftest import MESH, result

WITHOUT_B = "hosts: {a: 192.0.2.1, c: 192.0.2.3}\ntests: {owamp: {kind: latency, mesh: all}}"


def test_applying_the_same_mesh_changes_nothing(centre):
    assert centre.apply(MESH) == {"applied": False, "changes": [], "warnings": []}


def test_a_dry_run_only_shows_the_difference(centre):
    answer = centre.admin.put("/api/v1/mesh?dry_run=true", WITHOUT_B).json()

    assert "- host b" in answer["changes"]
    assert centre.admin.get("/api/v1/mesh").json()["text"] == MESH


def test_a_mistake_applies_nothing(centre):
    response = centre.admin.put("/api/v1/mesh?file=m.yaml", WITHOUT_B + "\ngrids: {g: {test: nope}}")

    assert (response.status_code, response.json()["error"][:22]) == (400, "m.yaml:3: grids.g.test")
    assert MeshRevision.objects.count() == 1


def test_a_fault_half_way_applies_nothing(centre, monkeypatch):
    monkeypatch.setattr(apply, "follow_mesh", lambda *_: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        centre.admin.put("/api/v1/mesh", WITHOUT_B)

    assert len(centre.get("/api/v1/grids/loss").json()["cells"]) == 6


def test_removing_a_host_stops_its_probes_and_keeps_its_history(centre):
    a, b = centre.agent("a"), centre.agent("b")
    centre.post(result(lost=60, ago_s=60))

    centre.apply(WITHOUT_B)

    assert [task["source"] for task in centre.join(a, centre.agent("c"))[0]["tasks"]] == ["c"]
    assert centre.check_in(b)["tasks"] == []
    assert centre.post(result(lost=30), client=b)["stored"] == 1  # what was left in its spool
    assert [point["lost"] for point in centre.series(end="2026-03-02T10:01:00Z")["owamp"]["points"]] == [60, 30]
    assert centre.get("/pairs/a/b").status_code == 200

    centre.apply(MESH)
    assert (centre.cell()["state"], centre.cell()["value"]) == ("critical", 7.5)


def test_new_limits_colour_the_grid_at_once_from_stored_results(centre):
    centre.post(result(lost=3), result("b", "a", lost=3))

    centre.apply(MESH.replace("critical: 1%}", "critical: 0.2%, overrides: [{from: b, warning: 1%, critical: 2%}]}"))

    assert centre.letters() == ".cpo.ppp."
    assert centre.cell("loss", "b", "a")["reason"].endswith("within the warning limit of 1% set for paths from b.")


def test_a_host_at_a_new_address_is_not_green_on_the_old_ones_results(centre):
    centre.post(result("a", "b"), result("a", "c"))

    centre.apply(MESH.replace("192.0.2.2", "192.0.2.22"))

    assert centre.letters() == ".pop.ppp."
    centre.post(result("b", "a", ago_s=1))  # it was still in a spool
    centre.apply(MESH.replace("192.0.2.2", "192.0.2.22").replace("0.1%", "0.2%"))
    assert centre.letters() == ".pop.ppp."
    centre.wait(1)
    centre.post(result("a", "b"))
    assert centre.letters() == ".oop.ppp."


def test_who_runs_what(centre):
    centre.apply(MESH.replace("b: 192.0.2.2", "b: {address: ps.example.net, agent: false, owamp_port: 8610}"))

    plan, _ = centre.join(centre.agent("a"), centre.agent("c"))

    tasks = {(t["test"], t["source"] + t["dest"]): (t["leads"], t["outgoing"], t["peer_port"]) for t in plan["tasks"]}
    assert tasks == {
        ("owamp", "ab"): (True, True, 8610),
        ("owamp", "ba"): (True, False, 8610),
        ("owamp", "ca"): (True, False, 861),
        ("bulk", "ab"): (True, True, None),
        ("bulk", "ba"): (True, False, None),
        ("path", "ab"): (True, True, None),
    }
