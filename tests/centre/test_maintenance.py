import json
import time
from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from alerts.grids.cells import read_grid
from alerts.maintenance import changes
from alerts.maintenance.active import in_force
from alerts.maintenance.history import occurrences
from dashboard.accounts.tokens import issue_api_token
from probes.centre.catalog import current_catalog
from tests.centre.conftest import MESH, START, clean_results, result

URL = "/api/v1/maintenance"
HOUR = 3600
NIGHTLY = {"start": "22:00", "end": "02:00", "zone": "UTC", "repeat": "daily"}


def mesh_of(hosts):
    """The first two are at site X."""
    entries = (f"{name}: {{address: 192.0.2.{n + 1}, site: {'XY'[n > 1]}}}" for n, name in enumerate(hosts))
    return f"hosts: {{{', '.join(entries)}}}\n" + MESH.partition("\n")[2].replace("1%}", "1%, stale_after: 1h}")


def write(centre, method, path="", **body):
    return centre.admin.generic(method, URL + path, json.dumps(body), "application/json").json()


def add(centre, **fields):
    length = {} if "end" in fields else {"duration": "2h"}
    window = write(centre, "POST", **{"reason": "fibre work"} | length | fields)
    assert "error" not in window
    return f"/{window['id']}"


def covered(centre, grid="loss"):
    """By the grid API, having checked that the wall and its counts agree."""
    cells = centre.get(f"/api/v1/grids/{grid}").json()["cells"]
    board = centre.get("/api/v1/wall", grid=grid).json()["grids"][0]
    assert board["states"].replace(".", "") == "".join(cell["state"][0] for cell in cells)
    assert +Counter(board["counts"]) == Counter(cell["state"] for cell in cells)
    return {cell["source"] + cell["dest"] for cell in cells if cell["state"] == "maintenance"}


def hours_in_force(days=3):
    zero = START.timestamp()
    return [((one.start - zero) / HOUR, (one.end - zero) / HOUR) for one in occurrences(0, zero + days * 24 * HOUR)]


@pytest.mark.parametrize(
    ("names", "loss", "speed"),
    [
        ({"hosts": ["c"]}, "ac bc dc ca cb cd", ""),
        ({"pairs": [["b", "a"]]}, "ab ba", "ab ba"),
        ({"sites": ["X"]}, "ab ac ad ba bc bd ca cb da db", "ab ba"),
        ({"hosts": ["d"], "pairs": [["a", "b"]], "grids": ["loss"]}, "ab ba ad bd cd da db dc", ""),
        ({"grids": ["speed"]}, "", "ab ba"),
        ({"whole_mesh": True}, "ab ac ad ba bc bd ca cb cd da db dc", "ab ba"),
    ],
)
def test_sites_hosts_and_pairs_add_up_and_grids_narrow_them(centre, names, loss, speed):
    centre.apply(mesh_of("abcd"))
    catalog = current_catalog()

    window = centre.get(URL + add(centre, **names)).json()

    assert (covered(centre), covered(centre, "speed")) == (set(loss.split()), set(speed.split()))
    assert window["cells"] == sum(len(covered(centre, grid)) for grid in catalog.mesh.grids)
    (active,) = in_force(time.time())
    paths = [(info.source, info.dest) for info in catalog.active_by_test["owamp"]]
    assert {a + b for a, b in paths if active.covers("loss", a, b, catalog.mesh)} == set(loss.split())


@pytest.mark.parametrize(
    ("names", "hosts"),
    [
        ({"sites": ["X"]}, "ab"),
        ({"hosts": ["c"], "pairs": [["a", "b"]]}, "c"),
        ({"hosts": ["c"], "grids": ["loss"]}, ""),
        ({"grids": ["loss", "delay"]}, "c"),
        ({"whole_mesh": True}, "abc"),
    ],
)
def test_a_host_is_covered_only_if_it_is_on_all_its_grids(centre, names, hosts):
    centre.apply(mesh_of("abc"))
    add(centre, **names)

    (active,) = in_force(time.time())

    assert [name for name in "abc" if active.covers_host(name, current_catalog().mesh)] == list(hosts)


@pytest.mark.parametrize("hosts", ["abc", "abcdefghijklmnopqrstuvwxyz"])
def test_every_view_changes_at_the_very_second_and_judging_goes_on(centre, hosts):
    centre.apply(mesh_of(hosts))
    centre.post(*clean_results(hosts))
    add(centre, pairs=[["a", "b"]], start="2026-03-02T10:01:00Z", duration="2m")

    def problems():
        return [cell["state"] for cell in centre.get("/api/v1/wall", grid="loss").json()["grids"][0]["problems"]]

    centre.wait(59.9)
    assert covered(centre) == set()
    centre.wait(0.1)
    assert covered(centre) == {"ab", "ba"}
    for _ in range(3):
        centre.wait(30)
        centre.post(result(lost=300), result("a", "c", error="refused"))
        assert covered(centre) == {"ab", "ba"}
    centre.wait(29.9)
    cell = centre.cell()
    assert (cell["state"], cell["since"]) == ("maintenance", "2026-03-02T10:01:00Z")
    assert cell["value"] > 1
    assert "until 10:03 UTC (fibre work); it would be critical" in cell["reason"]
    assert {cell["state"] for cell in centre.get("/api/v1/pairs/a/b").json()["cells"]} == {"maintenance"}
    assert (covered(centre), problems()) == ({"ab", "ba"}, ["failed"])
    centre.wait(0.1)
    assert (covered(centre), problems()) == (set(), ["critical", "failed"])


@pytest.mark.parametrize("hosts", ["abc", "abcdefghijklmnopqrstuvwxyz"])
def test_making_and_removing_a_window_shows_at_once(centre, hosts):
    centre.apply(mesh_of(hosts))
    assert covered(centre) == set()

    path = add(centre, pairs=[["a", "b"]])
    assert covered(centre) == {"ab", "ba"}
    write(centre, "PATCH", path, pairs=[["a", "c"]])
    assert covered(centre) == {"ac", "ca"}
    write(centre, "DELETE", path)
    assert covered(centre) == set()


def test_a_cell_that_goes_stale_in_maintenance_shows_no_old_value(centre):
    centre.post(result())
    add(centre, hosts=["a"])
    centre.wait(HOUR)
    catalog = current_catalog()

    (cell,) = read_grid(catalog.mesh.grids["loss"], [catalog.by_name["owamp", "a", "b"]], time.time())

    assert (cell.state, cell.measured_state, cell.value) == ("maintenance", "stale", None)
    assert cell.maintenance.reason == "fibre work"


def test_of_overlapping_windows_a_cell_names_the_last_to_end(centre):
    add(centre, hosts=["a"], duration="1h", reason="short")
    add(centre, hosts=["b"], duration="3h", reason="long")

    assert "until 13:00 UTC (long)" in centre.cell()["reason"]
    assert "until 11:00 UTC (short)" in centre.cell(dest="c")["reason"]


def test_a_site_window_follows_the_mesh_and_outlives_its_names(centre):
    centre.apply(mesh_of("abc"))
    path = add(centre, sites=["Y"])
    assert covered(centre) == {"ac", "bc", "ca", "cb"}

    centre.apply(mesh_of("abcd"))
    assert len(covered(centre)) == 10
    centre.apply(mesh_of("ab"))
    assert covered(centre) == set()
    assert write(centre, "PATCH", path, reason="later")["cells"] == 0


def test_reads_cost_no_more_queries_in_maintenance(centre):
    def queries():
        paths = ["/api/v1/wall", "/api/v1/grids/loss"]
        for path in paths:
            centre.get(path)
        with CaptureQueriesContext(connection) as seen:
            assert [centre.get(path).status_code for path in paths] == [200, 200]
        return len(seen)

    centre.post(*clean_results())
    without = queries()
    add(centre, hosts=["a"])

    assert queries() == without


def test_a_window_is_never_backdated(centre):
    add(centre, hosts=["a"], start="2026-03-02T09:00Z")

    assert hours_in_force() == [(0, 1)]


def test_extending_and_ending_keep_one_occurrence_on_record(centre):
    path = add(centre, hosts=["a"])
    centre.wait(HOUR)

    write(centre, "POST", f"{path}/extend", by="1h")
    assert hours_in_force() == [(0, 3)]
    write(centre, "POST", f"{path}/extend", end="15:00")
    centre.wait(3 * HOUR)
    assert [(one.start, one.end - one.start) for one in in_force(time.time())] == [(START.timestamp(), 5 * HOUR)]
    ended = write(centre, "POST", f"{path}/end")

    assert (hours_in_force(), covered(centre), ended["status"]) == ([(0, 4)], set(), "past")
    assert [change["action"] for change in ended["changes"]] == ["create", "extend", "extend", "end"]
    assert "is over" in write(centre, "PATCH", path, duration="9h")["error"]


def test_one_occurrence_of_a_repeat_can_be_extended_ended_or_skipped(centre):
    path = add(centre, hosts=["a"], **NIGHTLY)
    centre.wait(13 * HOUR)
    write(centre, "POST", f"{path}/extend", by="2h")
    centre.wait(24 * HOUR)
    write(centre, "POST", f"{path}/end")
    write(centre, "POST", f"{path}/skip")
    write(centre, "PATCH", path, reason="optics", last_date="2026-03-05")

    assert hours_in_force(30) == [(12, 18), (36, 37), (84, 88)]
    centre.wait(50 * HOUR)
    assert covered(centre)
    centre.wait(HOUR)
    assert [window["status"] for window in centre.get(URL, status="past").json()["windows"]] == ["past"]


def test_a_window_whose_last_occurrence_is_skipped_is_past(centre):
    path = add(centre, hosts=["a"], last_date="2026-03-02", **NIGHTLY)

    write(centre, "POST", f"{path}/skip")

    assert [len(centre.get(URL, status=status).json()["windows"]) for status in ("open", "past")] == [0, 1]


def test_a_bare_end_for_a_long_window_is_the_next_such_time(centre):
    path = add(centre, hosts=["a"], duration="3d")
    centre.wait(48 * HOUR)

    write(centre, "PATCH", path, end="12:00")

    assert hours_in_force() == [(0, 50)]


def test_each_change_is_audited_and_a_dry_run_is_not(centre):
    path = add(centre, hosts=["a"])
    write(centre, "PATCH", f"{path}?dry_run=true", duration="3h")
    write(centre, "DELETE", path)

    entries = [one for one in centre.admin.get("/api/v1/audit").json()["entries"] if "window" in one["target"]]

    assert [entry["action"] for entry in entries] == ["maintenance.cancel", "maintenance.create"]
    assert entries[1]["detail"] == "host a; Mon 2026-03-02 10:00 for 2 h (UTC); fibre work"


def test_an_occurrence_extended_over_later_ones_ends_with_them(centre):
    path = add(centre, hosts=["a"], **NIGHTLY)
    centre.wait(13 * HOUR)
    write(centre, "POST", f"{path}/extend", by="7d")
    centre.wait(4.5 * 24 * HOUR)
    assert covered(centre)

    centre.wait(12 * HOUR)
    write(centre, "POST", f"{path}/end")

    assert covered(centre) == set()


def test_edits_and_cancelling_leave_the_past_as_it_was(centre):
    path = add(centre, hosts=["a"], **NIGHTLY)
    centre.wait(24 * HOUR)
    write(centre, "PATCH", path, hosts=["b"], start="20:00")
    centre.wait(11 * HOUR)
    assert write(centre, "DELETE", path)["cancelled"]

    found = centre.get(f"{URL}/occurrences", start="2026-03-01T00:00", end="2026-04-01T00:00").json()["occurrences"]

    assert [(one["hosts"], one["start"], one["end"]) for one in found] == [
        (["a"], "2026-03-02T22:00:00Z", "2026-03-03T02:00:00Z"),
        (["b"], "2026-03-03T20:00:00Z", "2026-03-03T21:00:00Z"),
    ]


def test_windows_are_listed_by_status_with_their_times_in_both_zones(centre):
    add(centre, hosts=["a"], reason="later", start="22:00", zone="Asia/Kolkata")
    add(centre, hosts=["a"], reason="over", duration="1m")
    add(centre, hosts=["a"], reason=" running\r\nlate ")
    centre.wait(60)

    def reasons(status):
        return [window["reason"] for window in centre.get(URL, status=status).json()["windows"]]

    assert reasons("all") == ["running late", "later", "over"]
    assert list(map(reasons, ["current", "upcoming", "past"])) == [["running late"], ["later"], ["over"]]
    _, later = centre.get(URL).json()["windows"]
    times = later["occurrences"][0]
    assert (times["local_start"], times["start"]) == ("2026-03-02T22:00:00+05:30", "2026-03-02T16:30:00Z")
    assert later["author"] == "admin"


def test_a_dry_run_changes_nothing(centre):
    assert write(centre, "POST", "?dry_run=true", hosts=["c"], duration="1h", reason="try")["cells"] == 8
    assert centre.get(URL, status="all").json() == {"windows": []}

    path = add(centre, hosts=["c"])
    assert write(centre, "PATCH", f"{path}?dry_run=true", duration="9h")["duration"] == "9h"
    assert hours_in_force() == [(0, 2)]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"hosts": []}, "or ask for the whole mesh"),
        ({"whole_mesh": True}, "not both"),
        ({"hosts": ["A"]}, "unknown host 'A'. Did you mean 'a'?"),
        ({"grids": ["los"]}, "Did you mean 'loss'?"),
        ({"sites": ["X\0"]}, "unknown site"),
        ({"pairs": [["a", "a"]]}, "two different hosts"),
        ({"pairs": [["a"]]}, "$.pairs[0]"),
        ({"hosts": ["c"], "grids": ["speed"]}, "covers no cell"),
        ({"hosts": ["a"] * 1001}, "length <= 1000"),
        ({"host": "a"}, "unknown field `host`"),
        ({"duration": float("nan")}, "not what this route takes"),
        ({"reason": " "}, "give a reason"),
        ({"reason": "a\0b"}, "control character"),
        ({"reason": "\ud800"}, "not what this route takes"),
        ({"reason": "x" * 501}, "longer than 500"),
    ],
)
def test_a_bad_window_is_refused_with_the_cause(centre, fields, message):
    answer = write(centre, "POST", **{"hosts": ["a"], "duration": "1h", "reason": "work"} | fields)

    assert message in answer["error"]
    assert hours_in_force() == []


def test_a_change_that_does_not_fit_the_window_is_refused(centre, monkeypatch):
    running, later = add(centre, hosts=["a"]), add(centre, hosts=["a"], start="22:00", zone="UTC")
    monkeypatch.setattr(changes, "MOST_OPEN", 2)

    for method, path, body, message in [
        ("POST", f"{later}/end", {}, "not in force now"),
        ("POST", f"{later}/extend", {"by": "1h"}, "not in force now"),
        ("POST", f"{later}/skip", {}, "does not repeat"),
        ("POST", f"{running}/extend", {}, "give either"),
        ("POST", f"{running}/extend", {"end": "11:00"}, "already lasts until 2026-03-02 12:00"),
        ("POST", f"{running}/extend", {"by": "366d"}, "at most 366 days"),
        ("PATCH", running, {}, "say what to change"),
        ("PATCH", running, {"hosts": []}, "or ask for the whole mesh"),
        ("DELETE", f"/{10**30}", {}, "there is no maintenance window"),
        ("POST", "", {"hosts": ["a"], "duration": "1h", "reason": "third"}, "which is the limit"),
        ("GET", "?limit=0", {}, "limit must be"),
        ("GET", "/occurrences?start=2026-01-01T00:00&end=2200-01-01T00:00", {}, "at most 400 days"),
    ]:
        assert message in write(centre, method, path, **body)["error"]
    assert hours_in_force() == [(0, 2), (12, 14)]


def test_only_operators_write(centre):
    path = add(centre, hosts=["a"])
    routes = [
        ("POST", ""),
        ("PATCH", path),
        ("DELETE", path),
        *(("POST", f"{path}/{x}") for x in ("extend", "end", "skip")),
    ]

    for client, status in ((centre.anyone, 401), (centre.holder_of(issue_api_token("wall", "read")), 403)):
        assert {client.generic(method, URL + rest, "{}").status_code for method, rest in routes} == {status}
