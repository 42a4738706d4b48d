"""Publishing, reading other sites' directories, searching, and the map's states."""

import json
import re
import socket

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.directory.tasks import read_directories
from tests.centre.conftest import MESH, clean_results, result
from tests.centre.people import as_admin, audited, scoped_token
from tests.pure.test_directory import RECORDS, published
from tests.pure.test_formats import served

ONE = {"name": "one", "ipv4": "198.51.100.1", "services": [{"kind": "owamp"}], "location": [10, 20]}
TWO = {"name": "two", "ipv4": "198.51.100.2"}
PLACED = MESH.replace(
    "{a: 192.0.2.1, b: 192.0.2.2, c: 192.0.2.3}",
    """
  a: {address: 192.0.2.1, location: [1, 1], communities: Physics, services: [owamp, twamp:8862], aliases: x.example.net}
  b: {address: 192.0.2.2, location: [2, 2]}
  c: {address: 192.0.2.3, location: [3, 3]}
  theirs: {address: 198.51.100.200, guest: true}""",
)


def imported(centre, text=RECORDS, name="file"):
    return centre.admin.put(f"/api/v1/directory/sources/{name}", text)


def far(centre, **query):
    return {one["name"]: one for one in centre.get("/api/v1/directory/hosts", **query).json()["far_hosts"]}


def staleness(centre):
    return {name: one["stale"] for name, one in far(centre).items()}


def test_nothing_is_published_until_asked_and_then_only_what_was_chosen(centre):
    centre.apply(PLACED)
    facts = {"cpus": 8, "kernel": "6.1"}
    centre.check_in(centre.agent("a"), facts=facts, listening={"owamp_port": 861, "twamp_port": 862})
    assert centre.get("/directory.json").status_code == 404
    for hosts, problem in (([], "one host at least"), (["theirs"], "another site's"), (["z"], "unknown host")):
        assert problem in as_admin(centre, "PUT", "directory/publishing", enabled=True, hosts=hosts).json()["error"]

    as_admin(centre, "PUT", "directory/publishing", enabled=True, hosts=["a"])

    # Its agent has port 861, and would refuse whoever took it for an open service.
    a = {"name": "a", "label": "a", "ipv4": "192.0.2.1", "location": [1, 1], "communities": ["Physics"]}
    a["services"] = [{"kind": "twamp", "port": 8862}]
    shown = centre.get("/directory.json").json()
    assert [{key: value for key, value in one.items() if value} for one in shown.pop("hosts")] == [a]
    assert shown == {"meshglass_directory": 1, "name": "Meshglass"}
    assert "Its agent has the port of owamp" in centre.get("/hosts").text
    as_admin(centre, "PUT", "directory/publishing", enabled=True, hardware=True)
    assert centre.get("/directory.json").json()["hosts"][0]["hardware"] == {"cpus": 8}
    as_admin(centre, "PUT", "directory/publishing", enabled=False)
    assert centre.get("/directory.json").status_code == 404
    assert audited(centre, "action", action="directory") == [("directory.publish",)] * 2 + [("directory.unpublish",)]


def test_simulated_hosts_stay_marked_at_another_site_and_cannot_be_measured(centre):
    centre.apply(f"simulated: true\n{MESH}")
    as_admin(centre, "PUT", "directory/publishing", enabled=True, hosts=["a"])
    text = centre.get("/directory.json").text
    centre.apply(MESH)

    imported(centre, text)

    about = centre.admin.get(f"/api/v1/directory/hosts/{far(centre)['a']['id']}").json()
    assert (about["simulated"], about["offers"]) == (True, [])
    for path in ("/hosts", "/directory", f"/directory/hosts/{about['id']}"):
        assert ">Simulated<" in centre.get(path).text


def test_a_directory_is_read_hourly_and_a_failure_loses_nothing(centre, monkeypatch):
    looked_up, resolve = set(), socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *a, **k: looked_up.add(host) or resolve("127.0.0.1", *a, **k)
    )
    pages = {"/directory.json": published(ONE, TWO | {"ipv4": "two.example.net"})}

    def after(seconds):
        centre.wait(seconds)
        read_directories()
        return centre.admin.get("/api/v1/directory/sources").json()["sources"][0]

    with served(pages) as (url, asked):
        secret = url.replace("//", "//any:secret@")
        assert as_admin(centre, "POST", "directory/sources", url=secret).json()["name"] == "Far"
        assert "already read" in as_admin(centre, "POST", "directory/sources", url=secret).json()["error"]
        number = far(centre)["one"]["id"]
        assert (after(3599)["hosts"], len(asked)) == (2, 2)

        pages["/directory.json"] = published(ONE)[:-5]
        assert "not valid JSON" in after(1)["problem"]
        assert staleness(centre) == {"one": None, "two": None}
        assert after(7201)["stale"]
        assert staleness(centre) == dict.fromkeys(["one", "two"], "Last read on 2026-03-02 10:00 UTC")
        assert "secret" not in centre.admin.get("/directory").text + centre.admin.get("/api/v1/audit").text
        assert url not in centre.get("/directory").text + centre.get("/api/v1/directory/sources").text

        pages["/directory.json"] = published(ONE)
        assert after(600)["failing_since"] is None
        assert staleness(centre) == {"one": None, "two": "Not listed since 2026-03-02 10:00 UTC"}
        assert centre.get("/hosts").text.count("◷ Stale") == 1
        after(7 * 86400)
        assert [one["id"] for one in far(centre).values()] == [number]
    assert looked_up == {"127.0.0.1"}


def test_a_directory_that_cannot_be_read_is_not_added(centre):
    with served({}) as (url, _):
        assert "answered 404" in as_admin(centre, "POST", "directory/sources", url=url).json()["error"]
    assert "URL" in as_admin(centre, "POST", "directory/sources", url="example.net").json()["error"]
    assert imported(centre).json()["hosts"] == 3
    assert imported(centre, "[]").status_code == 400

    assert [one["hosts"] for one in centre.get("/api/v1/directory/sources").json()["sources"]] == [3]
    assert as_admin(centre, "DELETE", "directory/sources/file").status_code == 200
    assert far(centre) == {}


def test_one_search_finds_ours_and_theirs(centre):
    centre.apply(PLACED)
    imported(centre, b"\xef\xbb\xbf" + RECORDS.replace("\n", "\r\n").encode())
    north, east = "ps.north.example.net", "ps.east.example.org"

    def found(**query):
        answer = centre.get("/api/v1/directory/hosts", **query).json()
        names = [one["name"] for one in answer["hosts"] + answer["far_hosts"]]
        assert re.findall(r'scope="row">.*?<a [^>]*>(.*?)<', centre.get("/hosts", **query).text) == names
        return names

    assert found(community="Physics") == ["a", north]
    assert found(service="owamp") == ["a", east, north]
    assert found(q="UNIVERSITE lîlle 100 gbit") == found(q="192.0.2.51") == [north]
    assert found(source="file") == [east, north, "198.51.100.7"]
    assert found(q="noc@north") == found(q="%") == found(q="no\0such") == []
    assert staleness(centre)["198.51.100.7"] == "Its record expired on 2026-02-01 00:00 UTC"
    assert [one[1:3] for one in centre.get("/api/v1/directory/map", q="lille").json()["hosts"]] == [
        [north, [50.63, 3.06]]
    ]


def test_other_sites_text_stays_text_and_their_contacts_are_not_for_strangers(centre):
    odd = "</script><img src=x>\0\ud800"
    fields = dict.fromkeys(("name", "label", "site", "region", "access", "communities"), odd)
    imported(centre, published(ONE | fields | {"hardware": {"system": odd}}, contact="noc@far.example.net"))
    (one,) = far(centre).values()
    paths = [f"/directory/hosts/{one['id']}", f"/api/v1/directory/hosts/{one['id']}"]

    for path in ("/hosts", paths[0]):
        assert "&lt;img src=x" in (text := centre.admin.get(path).text) and "<img src=x" not in text
    assert ["noc@far" in client.get(path).text for client in (centre.anyone, centre.admin) for path in paths] == [
        *(False, False, True, True)
    ]


def test_adding_a_far_host_is_an_ordinary_edit(centre):
    imported(centre, published(ONE))
    path = f"/api/v1/directory/hosts/{far(centre)['one']['id']}"
    assert "offers" not in centre.holder_of(scoped_token(centre, "read", "operate")).get(path).json()
    about = centre.admin.get(path).json()

    answer = as_admin(centre, "POST", "mesh/edits", base=about["base"], **about["offers"][0]["edit"]).json()

    assert "+ host one" in answer["changes"]
    assert centre.cell("loss", "one", "a")["state"] == "pending"
    assert centre.admin.get("/api/v1/mesh/revisions").json()["revisions"][0]["note"] == "add host one"
    assert audited(centre, "target", action="mesh.apply")[-1] == ("add host one",)
    assert far(centre)["one"]["in_mesh"] == "one"
    assert 'value="10, 20"' in centre.admin.get("/setup/hosts?name=one").text
    assert "meshglass probe owamp 198.51.100.1" in centre.get("/hosts/one").text


def drawn(centre, **query):
    states = json.loads(re.search(r'id="drawn"[^>]*>(.*?)</script>', centre.get("/hosts", **query).text)[1])["states"]
    return [states[:3], states[3:6], states[6:]]


def test_a_path_on_the_map_is_its_worst_cell_and_missing_data_is_never_ok(centre):
    centre.apply(PLACED)
    assert drawn(centre) == [".pp", "p.p", "pp."]

    centre.post(*clean_results()[:-1], result("c", "b", lost=60))
    centre.wait(4)
    assert drawn(centre, grid="loss") == [".oo", "o.o", "oc."]
    assert drawn(centre) == [".po", "p.o", "oc."]  # throughput between a and b has never been measured

    centre.wait(3600)
    assert drawn(centre, grid="loss") == [".ss", "s.s", "ss."]


@pytest.mark.parametrize("path", ["/hosts?page=2", "/api/v1/directory/hosts?offset=50"])
def test_far_hosts_come_a_page_at_a_time_with_no_query_each(centre, path):
    imported(centre, published(*({"ipv6": f"2001:db8::{number}"} for number in range(100, 220))))

    with CaptureQueriesContext(connection) as queries:
        text = centre.get(path.partition("?")[0], **dict([path.partition("?")[2].split("=")])).text

    assert set(re.findall(r"2001:db8::(\d+)", text)) == {str(number) for number in range(150, 200)}
    assert len(queries) < 20
