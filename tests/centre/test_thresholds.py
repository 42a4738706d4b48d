"""Thresholds through the centre's routes, on generated results."""

from datetime import timedelta

import pytest
import yaml
from django.utils import timezone

from alerts.grids import preview
from alerts.models import Transition
from probes.models import Host, Reservation, Run
from tests.centre.conftest import MESH, result

HOSTS = """hosts:
  a: {address: 192.0.2.1, capacity: 100Gbps}
  b: {address: 192.0.2.2, capacity: 100Gbps}
  c: 192.0.2.3
"""
RELATIVE = MESH.replace("warning: 800Mbps", "warning: 70% of baseline")
BY_CAPACITY = HOSTS + "tests: {bulk: {kind: throughput, mesh: all}}\n"
BY_CAPACITY += "grids: {speed: {test: bulk, warning: 70% of capacity}}"


def speed(mbps, source="a", dest="b", **fields):
    return result(source, dest, test="bulk", throughput_bps=mbps * 1e6, **fields)


def delay(ms, source="a", dest="b", **fields):
    return result(source, dest, delay_ms={"median": ms}, clock_trusted=True, **fields)


def call(centre, path, **body):
    return centre.admin.post(f"/api/v1/{path}", body, "application/json")


def test_the_reason_says_where_the_limit_was_set(centre):
    overrides = "[{host: c, warning: 5ms:10ms}, {from: a, to: b, warning: 10ms}, {from: b, to: a, critical: 90ms}]"
    centre.apply(MESH.replace("critical: 50ms", f"critical: 50ms, overrides: {overrides}"))
    centre.post(delay(12), delay(12, "b", "a"), delay(12, "c", "a"), delay(12, "b", "c"))

    assert [centre.cell("delay", *pair)["reason"].split(", ")[1] for pair in ("ab", "ba", "ca", "bc")] == [
        "above the warning limit of 10 ms set for this pair",
        "within the warning limit of 25 ms set for this grid.",
        *["in the warning range (outside 5 ms to 10 ms) set for host c"] * 2,
    ]
    assert centre.cell("delay", "c", "a")["warning_range"] == "5:10"
    assert centre.nagios("delay/c/a")[0] == 409


def test_paths_of_different_capacity_share_a_grid(centre):
    centre.apply(BY_CAPACITY)
    centre.post(speed(9000), speed(940, "a", "c"))

    assert "below the warning limit of 70 Gbit/s (70% of its 100 Gbit/s capacity)" in centre.cell("speed")["reason"]
    unknown = centre.cell("speed", "a", "c")
    assert unknown["state"] == "failed" and "capacity is not known" in unknown["reason"]

    Host.objects.filter(name="c").update(facts={"interfaces": [{"name": "eth0", "speed_bps": 1e9, "mtu": 1500}]})
    centre.wait(60)
    centre.post(speed(940, "a", "c"))
    assert [centre.cell("speed", "a", "c")[key] for key in ("state", "capacity", "warning")] == ["ok", 1000, 700]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2, capacity: 100Gbps", "2, capacity: 10Gbps"),
        ("mesh: all", "mesh: all, bandwidth: 10Gbps"),
        ("of capacity", "of capacity, overrides: [{from: a, to: b, capacity: 10G}]"),
    ],
)
def test_a_new_capacity_is_judged_at_once(centre, old, new):
    centre.apply(BY_CAPACITY)
    centre.post(speed(9000))

    centre.apply(BY_CAPACITY.replace(old, new))

    assert [centre.cell("speed")[key] for key in ("state", "capacity")] == ["ok", 10_000]


def test_a_path_with_no_baseline_is_not_green(centre):
    centre.apply(RELATIVE)
    centre.post(speed(900, ago_s=60), speed(900))

    assert centre.cell("speed")["state"] == "pending"
    assert centre.cell("speed")["reason"] == (
        "The receiver got 900 Mbit/s, but cannot be judged yet: its baseline has 2 of the 5 results that it needs."
    )
    assert centre.nagios("speed/a/b")[0] == 424


def test_a_baseline_comes_from_history_outlives_edits_and_moves_when_accepted(centre):
    centre.post(*(speed(300 if run < 6 else 900, ago_s=14400 * run) for run in range(40)))

    centre.apply(RELATIVE)
    assert [centre.cell("speed")[key] for key in ("state", "baseline", "warning")] == ["warning", 900, 630]
    assert b"Accept" in centre.admin.get("/grids/speed/thresholds").content

    assert centre.anyone.post("/api/v1/grids/speed/baseline", {}, "application/json").status_code == 401
    answer = call(centre, "grids/speed/baseline", host="a").json()
    assert answer["accepted"] == [{"source": "a", "dest": "b", "was": 900, "baseline": 300}]
    assert Transition.objects.filter(grid="speed").latest("id").new == centre.cell("speed")["state"] == "ok"
    assert b"900 Mbit/s to 300 Mbit/s" in centre.admin.get("/api/v1/audit").content

    centre.apply(RELATIVE.replace("70%", "80%").replace("speed:", "rate:"))
    assert [centre.cell("rate")[key] for key in ("state", "baseline")] == ["ok", 300]
    call(centre, "grids/rate/baseline", source="a", value="1Gbps")
    assert centre.cell("rate")["state"] == "warning"


def test_soft_states_and_flapping_show_in_the_cell(centre):
    centre.apply(MESH.replace("critical: 50ms", "critical: 50ms, confirm: 2"))
    centre.post(delay(12, ago_s=60), delay(99))

    keys = ("state", "state_type", "soft_state", "attempt", "max_attempts", "flapping")
    assert [centre.cell("delay")[key] for key in keys] == ["ok", "soft", "critical", 1, 2, False]
    for ms in [99, 12, 12, 99] * 3:
        centre.wait(60)
        centre.post(delay(ms))
    assert centre.cell("delay")["flapping"] and "flapping" in centre.cell("delay")["reason"]


def test_a_faint_leak_is_told_over_its_own_time_and_outlives_an_edit(centre):
    mesh = MESH.replace(", warning: 0.1%, critical: 1%", "")
    centre.apply(mesh)
    centre.post(*(result(ago_s=60 * n, lost=int(n % 30 == 20)) for n in range(600)))
    reason = "Lost 20 of 354,600 packets (0.00564%) in the last 9 h 51 min, above the warning limit of 0.002% set by"

    assert centre.cell()["reason"].startswith(reason)
    centre.apply(mesh.replace("metric: loss", "metric: loss, title: Loss"))
    assert centre.cell()["reason"].startswith(reason)


@pytest.mark.parametrize(
    ("there", "back", "state"),
    [(40, 12, "warning"), (40, 40, "warning"), (30, -6, "failed"), (23, 1, "failed"), (99, 9, "critical")],
)
@pytest.mark.parametrize("together", [False, True])
def test_a_wrong_clock_raises_no_delay_alarm_though_it_claims_to_be_right(centre, there, back, state, together):
    centre.apply(MESH.replace("warning: 25ms", "warning: 20ms"))
    a, b = centre.agent("a"), centre.agent("b")
    centre.post(delay(12, ago_s=60), delay(12, "b", "a", ago_s=50))

    if together:
        centre.post(delay(there), delay(back, "b", "a"))
    else:
        centre.post(delay(there), client=b)
        assert [centre.cell("delay")[key] for key in ("state", "state_type")] == ["ok", "soft"]
        centre.wait(10)
        centre.post(delay(back, "b", "a"), client=a)
        centre.wait(50)
        centre.post(delay(there), client=b)

    assert centre.cell("delay")["state"] == state
    assert ("a clock is wrong" in centre.cell("delay")["reason"]) == (state == "failed")


def test_a_drifting_clock_raises_no_alarm_against_a_baseline(centre):
    centre.apply(MESH.replace("warning: 25ms, critical: 50ms", "warning: baseline + 5ms"))

    for minute in range(0, 200, 20):
        drifts = [(60 * (200 - n), n / 10) for n in range(minute, minute + 20)]
        centre.post(
            *(delay(40 + ms, ago_s=ago + 1) for ago, ms in drifts),
            *(delay(40 - ms, "b", "a", ago_s=ago) for ago, ms in drifts),
        )

    assert centre.cell("delay")["state"] == "failed"
    assert not Transition.objects.filter(grid="delay", new="warning").exists()


@pytest.mark.parametrize("known_from", ["calendar", "result", "same batch"])
def test_loss_during_a_machines_own_test_is_marked_and_not_counted(centre, known_from, django_assert_max_num_queries):
    centre.apply(MESH.replace("c: 192.0.2.3", "c: {address: 192.0.2.3, machine: a}, d: 192.0.2.4, e: 192.0.2.5"))
    centre.post(result("c", "d", ago_s=60), result("d", "e", ago_s=60))
    batch = [result("c", "d", lost=30), result("d", "e", lost=30, during_throughput={"host": "d", "share": 1})]
    if known_from == "calendar":
        start, end = (timezone.now() - timedelta(seconds=ago_s) for ago_s in (32, 18))
        run = Run.objects.create(source="a", dest="b", ip_version=4, start=start, end=end, status="dispatched")
        Reservation.objects.create(run=run, machine="a", during=(start, end))
    elif known_from == "result":
        centre.post(speed(900, ago_s=30))
    else:
        batch.append(speed(900, ago_s=30))

    with django_assert_max_num_queries(12):
        centre.post(*batch)

    cell = centre.cell("loss", "c", "d")
    assert (cell["state"], cell["during_throughput"]["lost"]) == ("ok", 30)
    assert cell["reason"].endswith("30 packets went missing during a throughput test on c: not counted.")
    assert centre.cell("loss", "d", "e")["state"] == "critical"
    stored = centre.get("/api/v1/results", test="owamp").json()["results"]
    assert [one.get("during_throughput") for one in stored if one["lost"]] == [{"host": "c", "share": 0.233}, None]


def two_bad_spells(centre):
    spells = {3 * 1440: 30, 1440: 60}
    for pair in ("ab", "bc"):
        centre.post(
            *(delay(ms if n == 1 else 12, *pair, ago_s=60 * (at - n)) for at, ms in spells.items() for n in range(3))
        )


def test_a_preview_gives_what_each_limit_raised_and_saves_nothing(centre):
    two_bad_spells(centre)

    answer = call(centre, "grids/delay/preview", settings={"warning": "40ms", "critical": None}).json()

    assert answer["present"] == {
        **{"alarms": 4, "critical": 2, "seconds_in_alarm": 240, "unjudged": 0},
        "by_day": {"2026-02-27": 2, "2026-03-01": 2},
    }
    assert (answer["proposed"]["by_day"], answer["proposed"]["critical"]) == ({"2026-03-01": 2}, 0)
    assert (answer["results"], answer["sampled"], answer["next"], len(answer["paths"])) == (12, False, None, 2)
    assert yaml.safe_load(answer["lines"]) == {
        "grids": {"delay": {"test": "owamp", "metric": "delay", "warning": "40ms"}}
    }
    assert centre.cell("delay")["warning"] == 25


def test_a_preview_comes_in_parts_that_cover_every_path_once(centre, monkeypatch):
    monkeypatch.setattr(preview, "RESULTS_A_PART", 1)
    two_bad_spells(centre)

    parts = [call(centre, "grids/delay/preview", offset=offset).json() for offset in range(3)]

    assert [(x["paths_replayed"], x["sampled"], x["next"]) for x in parts] == [
        (2, True, 1),
        (2, True, 2),
        (2, True, None),
    ]
    assert sum(part["present"]["alarms"] for part in parts) == 4


def test_a_preview_of_a_mesh_file_finds_the_grids_that_change(centre):
    two_bad_spells(centre)
    mesh = MESH.replace("25ms", "10ms").replace("grids:", "  ping: {kind: rtt, mesh: all}\ngrids:")

    assert call(centre, "preview", mesh=mesh).json() == {"changed": ["delay"], "unmeasured": ["ping-loss", "ping-rtt"]}
    assert call(centre, "grids/delay/preview", mesh=mesh).json()["proposed"]["alarms"] == 2


@pytest.mark.parametrize("paths", [{}, {"host": "c"}])
def test_the_lines_to_save_keep_the_other_defaults_and_automatic_grids(centre, paths):
    mesh = HOSTS + "tests: {owamp: {kind: latency, mesh: all}}\n"
    centre.apply(mesh)
    centre.post(result("a", "c", lost=2))

    centre.apply(mesh + call(centre, "grids/owamp-loss/preview", settings={"critical": "1%"}, **paths).json()["lines"])

    assert [centre.cell("owamp-loss", "a", "c")[key] for key in ("state", "warning", "critical")] == ["ok", 0.002, 1]
    assert centre.cell("owamp-loss")["critical"] == (0.1 if paths else 1)
    assert centre.cell("owamp-delay", "a", "c")["state"] == "ok"


@pytest.mark.parametrize(
    ("path", "body", "problem"),
    [
        ("speed/preview", {"settings": {"warning": "~:1G"}}, "warning: '~:1G' points the wrong way"),
        ("speed/preview", {"settings": {"warning": "1\0G"}}, "control character"),
        ("speed/preview", {"settings": {"warning": "\ud800"}}, "not what this route takes"),
        ("speed/preview", {"settings": {"test": "owamp"}}, "unknown setting 'test'"),
        ("speed/preview", {"settings": {"confirm": 0}}, "out of range"),
        ("speed/preview", {"days": 999}, "days"),
        ("speed/preview", {"end": "0001-01-01T00:00:00Z"}, "1970"),
        ("speed/preview", {"host": "c"}, "no such path"),
        ("speed/preview", {"mesh": "hosts: ["}, "not valid YAML"),
        ("sped/preview", {}, "Did you mean 'speed'"),
        ("loss/baseline", {}, "no limit that is relative"),
        ("speed/baseline", {}, "none of these paths"),
        ("speed/baseline", {"value": "9"}, "needs a unit"),
        ("speed/baseline", {"src": "a"}, "unknown field"),
    ],
)
def test_bad_requests_are_told_why(centre, path, body, problem):
    centre.apply(RELATIVE)

    answer = call(centre, f"grids/{path}", **body)

    assert answer.status_code in (400, 404) and problem in answer.json()["error"]
