"""Names of hops and links: in words, through the API, and in files."""

import json

import pytest
from click.testing import CliRunner

from alerts.diagnosis.names import MOST_NAMES, Given, Names
from dashboard.models import AuditEntry
from meshglass.cli import meshglass
from meshglass.cli.name_files import read_names, write_names
from probes.errors import MeshglassError

HOP, LINK = {"address": "198.51.100.1", "name": "r1"}, {"from": None, "to": "198.51.100.6", "name": "wave"}
NAMES = Names.of(
    [
        *(Given("198.51.100.1", "", "r1"), Given("2001:db8::1", "", "r6"), Given("2001:db8::", "", "zero")),
        *(Given("198.51.100.1", "198.51.100.6", r"wave \1"), Given("*", "2001:db8::1", "dark")),
    ]
)


def put(centre, *names):
    return centre.admin.put("/api/v1/names", json.dumps({"names": names}), "application/json")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("At 198.51.100.1. Or (198.51.100.1), 198.51.100.1: yes", "At r1. Or (r1), r1: yes"),
        ("2001:db8::1. 2001:DB8:0:0:0:0:0:1: and 2001:db8::.", "r6. r6: and zero."),
        ("198.51.100.1 → 198.51.100.6, 198.51.100.6 → 198.51.100.1", r"wave \1, 198.51.100.6 → r1"),
        ("a silent hop → 2001:db8::1", "dark"),
        ("10:20:00 198.51.100.10 198.51.100.1.example.net 198.51.100.1/30 2001:db8::1:2 2001:db8::/32", None),
    ],
)
def test_only_whole_addresses_and_links_are_named(text, named):
    assert NAMES.in_text(text) == (named or text)


def test_names_are_set_one_by_one_canonical_and_audited(centre):
    put(centre, HOP, LINK)
    put(centre, {"address": " 2001:DB8:0::1", "name": " a|b\nc "})
    answer = put(centre, HOP | {"name": ""}, LINK).json()

    assert answer["changed"] == 1
    assert centre.get("/api/v1/names").json()["names"] == [{"address": "2001:db8::1", "name": "a|b c"}, LINK]
    assert AuditEntry.objects.filter(action="names.set").latest("id").detail == "198.51.100.1: removed"
    assert centre.anyone.put("/api/v1/names", {"names": [HOP]}, "application/json").status_code == 401


def test_naming_a_hosts_address_warns_that_it_has_no_effect(centre):
    assert "is the host a" in put(centre, {"address": "192.0.2.1", "name": "x"}).json()["warnings"][0]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (HOP | {"address": "router.example.net"}, "name 2: 'router.example.net' is not an IPv4 or IPv6 address"),
        (HOP | {"address": "fe80::1%\0"}, "not an IPv4"),
        (HOP | {"name": "a\0"}, "control character"),
        (HOP | {"name": "\ud800"}, "not what this route takes"),
        (HOP | {"name": "x" * 81}, "limit of 80"),
        (HOP | {"name": 5}, "Expected `str`"),
        (HOP | LINK, "address for a hop"),
        ({"to": "198.51.100.6", "name": "x"}, "both from and to"),
        (LINK | {"to": None}, "two different ends"),
    ],
)
def test_one_bad_name_sets_none(centre, entry, words):
    answer = put(centre, LINK, entry)

    assert (answer.status_code, centre.get("/api/v1/names").json()["names"]) == (400, [])
    assert words in answer.json()["error"]


def test_the_limit_counts_the_names_already_stored(centre):
    put(centre, HOP)
    answer = put(centre, *({"address": f"2001:db8::{n:x}", "name": "x"} for n in range(MOST_NAMES)))

    assert "limit is 10,000" in answer.json()["error"]
    assert centre.get("/api/v1/names").json()["names"] == [HOP]


def test_an_export_is_safe_in_a_spreadsheet_and_reads_back(tmp_path):
    names = [Given("198.51.100.1", "", '=1+1, "Zürich"'), Given("*", "198.51.100.6", "wave")]
    (file := tmp_path / "names.csv").write_text(write_names(names))

    assert "'=1+1" in file.read_text()
    assert read_names(file) == names


def test_a_spreadsheets_file_is_read(tmp_path):
    (file := tmp_path / "names.csv").write_text("Routers\r\nName;Address;Notes\r\n\r\nZürich;2001:DB8::1;x", "utf-16")

    assert read_names(file) == [Given("2001:db8::1", "", "Zürich")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("198.51.100.1,r1", "no header line"),
        ("address,name\n198.51.100.1,r1\n198.51.100.1,r2", "line 3: 198.51.100.1 already has the name 'r1'"),
        ("address,name\n198.51.100.1", "line 2: the row ends before its name"),
        ("address,name\n198.51.100.1,Paris, north", "put the name in double quotes"),
    ],
)
def test_an_ambiguous_file_is_refused(tmp_path, text, words):
    (file := tmp_path / "names.csv").write_text(text)

    with pytest.raises(MeshglassError, match=words):
        read_names(file)


def test_diagnose_uses_a_file_of_names(tmp_path):
    def results(minute, source, dest):
        common = {"source": source, "dest": dest, "time": f"2026-03-02T10:{minute:02}:00Z", "outcome": "measured"}
        hops = [[f"198.51.100.{'abcd'.index(source) + 1}"], [f"198.51.100.{'abcd'.index(dest) + 1}"]]
        yield common | {"kind": "trace", "hops": [*hops, [f"192.0.2.{ord(dest)}"]], "reached": True}
        yield common | {"kind": "latency", "sent": 600, "lost": 30 * ((source, dest) == ("a", "b"))}

    every = [x for minute in range(10) for a in "abcd" for b in "abcd" if a != b for x in results(minute, a, b)]
    (tmp_path / "results.json").write_text(json.dumps(every))
    (tmp_path / "names.csv").write_text("address,from,to,name\n198.51.100.1,,,r1\n,198.51.100.1,198.51.100.2,wave")
    command = ["diagnose", str(tmp_path / "results.json"), "--names", str(tmp_path / "names.csv")]
    (finding,) = json.loads(CliRunner().invoke(meshglass, [*command, "--json"]).stdout)["findings"]

    assert "wave: r1 (198.51.100.1) → 198.51.100.2" in CliRunner().invoke(meshglass, command).stdout
    assert finding["suspect_names"] == ["wave"]
    assert finding["suspects"] == [{"from": "198.51.100.1", "to": "198.51.100.2"}]
