import json

import pytest
from django.test import Client

from alerts.delivery.models import Channel
from alerts.health import parts
from dashboard.tasks import follow
from probes.centre.catalog import current_catalog
from tests.centre.conftest import MESH, START
from tests.centre.people import audited
from tests.pure.test_formats import served

AGENT_JSON = """{"grids": {"loss": {"display-name": "Loss",
  "check": {"type": "ps-nagios-loss", "warning-threshold": "2", "critical-threshold": "3"}}}}"""
NOTICES = """\
notifications:
  - name: NOC
    type: email
    schedule: "0 * * * ?"
    parameters: {to: [noc@example.net], from: dash@example.net, mailServer: {username: me, password: hunter2}}
reports:
"""


def template(names="ab", **more):
    ends = {"source": "{% address[0] %}", "dest": "{% address[1] %}"}
    return json.dumps(
        {
            "addresses": {name: {"address": f"{name}.example.net"} for name in names},
            "groups": {"all": {"type": "mesh", "addresses": [{"name": name} for name in names]}},
            "tests": {"owamp": {"type": "latencybg", "spec": ends}},
            "tasks": {"loss": {"group": "all", "test": "owamp"}},
        }
        | more
    )


def put(centre, files, query="", **more):
    centre.wait(1)
    body = {"files": [{"name": name, "text": text} for name, text in files.items()]} | more
    return centre.admin.put(f"/api/v1/mesh/files?{query}", body, "application/json").json()


def edit(centre, **change):
    base = centre.admin.get("/api/v1/mesh").json()["revision"]
    assert centre.admin.post("/api/v1/mesh/edits", change | {"base": base}, "application/json").json()["applied"]


def hosts():
    return current_catalog().mesh.hosts


def loss_grid():
    return next(grid for grid in current_catalog().mesh.grids.values() if grid.metric == "loss")


def test_a_template_is_taken_wherever_a_mesh_file_is(centre):
    centre.apply(template("ab"))
    assert [(name, host.perfsonar, host.agent) for name, host in hosts().items()] == [
        ("a", True, False),
        ("b", True, False),
    ]

    edit(centre, text=template("abc"))
    assert list(hosts()) == ["a", "b", "c"]


def test_a_perfsonar_path_with_no_result_is_unknown_to_nagios(centre):
    centre.apply(template())

    cell = centre.cell(loss_grid().name)
    assert (cell["state"], "perfSONAR" in cell["reason"]) == ("pending", True)
    assert "UNKNOWN" in centre.nagios(loss_grid().name)[1]


def test_hosts_can_be_given_our_agent(centre):
    put(centre, {"t.json": template("abc")}, agents=["a", "b.example.net"])

    assert [host.agent for host in hosts().values()] == [True, True, False]
    assert "unknown host 'z'" in put(centre, {"t.json": template()}, agents=["z"])["error"]


def test_a_new_version_keeps_edits_unless_forced(centre):
    put(centre, {"t.json": template("ab")})
    edit(centre, change={"section": "hosts", "name": "a", "settings": {"label": "Mine"}})

    assert "+ host c" in put(centre, {"t.json": template("abc")})["changes"]
    assert hosts()["a"].label == "Mine"
    put(centre, {"t.json": template("abc")}, "force=true")
    assert hosts()["a"].label == "a"


def test_the_same_template_replaces_a_mesh_file_applied_since(centre):
    put(centre, {"t.json": template("xy")})
    centre.apply(MESH)

    assert put(centre, {"t.json": template("xy")})["applied"]
    assert list(hosts()) == ["x", "y"]


def test_thresholds_alone_are_for_the_template_imported_before(centre):
    assert "names no hosts" in put(centre, {"agent.json": AGENT_JSON})["error"]
    put(centre, {"t.json": template()})

    assert put(centre, {"agent.json": AGENT_JSON})["applied"]
    assert (list(hosts()), loss_grid().limits.bands(False)[1].end) == (["a", "b"], 3)


def test_notices_arrive_switched_off_once_and_without_their_password_showing(centre):
    files = {"t.json": template(), "maddash.yaml": NOTICES}
    assert "+ channel noc, switched off" in put(centre, files, "dry_run=true")["changes"]
    assert not Channel.objects.exists()

    answer = put(centre, files)
    assert list(Channel.objects.values_list("name", "enabled")) == [("noc", False)]
    assert "hunter2" not in json.dumps([answer, centre.admin.get("/api/v1/mesh").json()])
    Channel.objects.all().delete()
    assert put(centre, files)["changes"] == []


def test_only_includes_that_were_given_are_read(centre):
    with served({"/more.json": template("abc")}) as (url, asked):
        text = template("ab", includes=[f"{url}/more.json"])
        assert any("--include" in one for one in put(centre, {"t.json": text})["warnings"])
    assert asked == []


@pytest.mark.parametrize("bad", [(500, {}, b""), "<html>Sign in</html>", template("abc")[:-9], template(tasks={})])
def test_a_followed_template_is_updated_and_a_bad_fetch_keeps_the_last_good_one(centre, bad):
    pages = {"/t.json?key=secret": template("abc")}
    with served(pages) as (url, asked):
        put(centre, {f"{url}/t.json?key=secret": template("ab")}, "follow=true")
        edit(centre, change={"section": "hosts", "name": "a", "settings": {"label": "Mine"}})

        def later(seconds):
            centre.wait(seconds)
            follow()
            return "".join(hosts()), centre.admin.get("/api/v1/mesh/following").json()["problem"] != ""

        assert (later(200), asked) == (("ab", False), [])
        assert later(101) == ("abc", False)
        pages["/t.json?key=secret"] = bad
        assert later(301) == later(1000) == ("abc", True)
        assert [part.word for part in parts.followed(START.replace(hour=11))] == ["WARNING"]
        page = centre.admin.get("/setup").text
        assert ("last good version" in page, "secret" in page) == (True, False)
        pages["/t.json?key=secret"] = template("ad")
        assert later(301) == ("ad", False)
        assert hosts()["a"].label == "Mine"

        assert centre.admin.delete("/api/v1/mesh/following").json() == {"stopped": [f"{url}/t.json"]}
        asked.clear()
        assert (later(301), asked) == (("ad", False), [])
    assert "secret" not in str(audited(centre, "target", "detail", action="mesh"))


def test_a_url_is_fetched_only_if_it_is_to_be_followed(centre):
    with served({"/t.json": template("abc")}) as (url, asked):
        put(centre, {f"{url}/t.json": template()})
        centre.wait(400)
        follow()
        assert Client(SERVER_NAME="localhost").get("/api/v1/mesh/following").status_code == 401
    assert asked == []
    assert "only a URL" in put(centre, {"t.json": template()}, "follow=true")["error"]
