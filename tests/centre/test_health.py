"""The check of Meshglass itself, and /metrics."""

import shutil
from datetime import timedelta
from types import SimpleNamespace

import pytest
import redis
from django.db import OperationalError
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from alerts.findings.models import DiagnosisPass
from alerts.health import parts
from alerts.health.pulse import note_heartbeat, scheduler_age_s
from alerts.incidents.models import Event, Pass
from alerts.monitoring import exposition
from tests.centre.conftest import MESH, clean_results, result
from tests.centre.test_checks import incident


def fill_disk(monkeypatch, percent):
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: SimpleNamespace(used=percent * 1e9, free=(100 - percent) * 1e9)
    )


def beat(delay_s=0.002):
    note_heartbeat("one", timezone.now() - timedelta(seconds=delay_s), timezone.now())


@pytest.fixture
def queue(centre, settings):
    with redis.Redis.from_url(settings.REDIS_URL) as server:
        server.delete("centre")
        yield server
        server.delete("centre")


@pytest.fixture
def well(centre, queue, monkeypatch):
    centre.agents = [centre.agent(name) for name in "abc"]
    centre.join(*centre.agents)
    beat()
    Pass.objects.create(time=timezone.now(), running_since=timezone.now())
    DiagnosisPass.objects.create(time=timezone.now())
    fill_disk(monkeypatch, 50)
    return centre


def unwell(centre):
    health = centre.get("/api/v1/health").json()
    assert centre.nagios("", check="self")[1].split()[1].lower() == health["state"]
    return {name: part["state"] for name, part in health["parts"].items() if part["state"] != "ok"}


def test_a_working_centre_is_ok(well):
    status, text = well.nagios("", check="self")

    assert (status, unwell(well)) == (200, {})
    assert text.startswith("MESHGLASS OK - self: all 11 parts are working | agents=3;;;0 ")
    assert " disk_used=50%;90;95;0 " in text


def test_a_centre_that_has_never_done_anything_is_critical(centre, queue):
    assert scheduler_age_s(timezone.now()) is None
    assert unwell(centre).items() >= dict.fromkeys(("beat", "correlator", "agents"), "critical").items()


@pytest.mark.parametrize(("age_s", "state"), [(180, None), (181, "warning"), (601, "critical")])
def test_a_stopped_diagnosis_is_noticed(well, age_s, state):
    DiagnosisPass.objects.update(time=timezone.now() - timedelta(seconds=age_s))

    assert unwell(well).get("diagnosis") == state


def test_a_stopped_beat_is_told_from_stopped_workers(well, queue):
    well.wait(31)
    well.join(*well.agents)
    assert unwell(well) == {"beat": "warning", "workers": "unknown", "queue": "unknown"}
    well.wait(30)
    assert scheduler_age_s(timezone.now()) == 61
    assert "none is queued: the beat has stopped (also correlator)" in well.nagios("", check="self")[1]

    queue.lpush("centre", "a task")

    assert unwell(well) == {"workers": "critical", "correlator": "critical", "beat": "unknown", "queue": "unknown"}


@pytest.mark.parametrize(("delay_s", "percent", "state"), [(3.1, 91, "warning"), (8.1, 96, "critical")])
def test_a_slow_queue_and_a_full_disk(well, monkeypatch, delay_s, percent, state):
    beat(delay_s)
    fill_disk(monkeypatch, percent)

    assert unwell(well) == {"queue": state, "disk": state}


def test_a_silent_agent_is_named(well):
    well.wait(40)
    beat()
    well.join(*well.agents[:2])

    assert "WARNING - self: 2 of 3 agents online; silent: c |" in well.nagios("", check="self")[1]


def test_a_notice_that_does_not_leave(well):
    Event.objects.create(
        incident=incident(), time=timezone.now() - timedelta(minutes=3), kind="opened", to_deliver=True
    )

    assert unwell(well) == {"notices": "warning"}


def test_dead_servers_are_critical(well, settings, monkeypatch):
    def down():
        raise OperationalError

    settings.REDIS_URL = "redis://127.0.0.1:1/0"
    assert unwell(well) == {"redis": "critical"}
    monkeypatch.setattr(parts, "database", down)
    assert unwell(well) == {"redis": "critical", "database": "critical"}


def scrape(centre, **query):
    response = centre.get("/metrics", **query)
    assert response.status_code == 200, response.content
    samples = [one for family in text_string_to_metric_families(response.content.decode()) for one in family.samples]
    found = {
        (one.name.removeprefix("meshglass_"), *map(one.labels.get, sorted(one.labels))): one.value for one in samples
    }
    assert len(found) == len(samples)
    return found


def test_metrics_are_in_base_units_and_missing_is_absent(well):
    well.post(result(ago_s=600, test="bulk", throughput_bps=8e8), result("b", "a", ago_s=600), result(lost=30))
    incident(acknowledged=timezone.now())

    found = scrape(well)

    values = {key: value for key, value in found.items() if key[0].startswith(("path_lo", "path_de", "path_th"))}
    assert values == {
        ("path_loss_ratio", "b", "loss", "a"): 0.05,
        ("path_delay_seconds", "b", "delay", "a"): 0.0122,
        ("path_throughput_bytes_per_second", "b", "speed", "a"): 1e8,
    }
    assert [found["grid_cells", "loss", state] for state in ("critical", "stale", "pending", "ok")] == [1, 1, 4, 0]
    assert found["path_state", "a", "loss", "b", "stale"] == found["incidents_open", "critical", "acknowledged"] == 1
    assert (found["agent_up", "c"], found["self_state", "beat"], found["self_disk_used_ratio",]) == (1, 0, 0.5)


def test_metrics_of_paths_can_be_narrowed_and_are_bounded(centre, monkeypatch):
    def cells(**query):
        return sum(key[0] == "path_state" for key in scrape(centre, **query))

    centre.post(result(lost=30), *clean_results()[1:])

    assert [cells(grid="loss"), cells(grid=["loss", "delay"], host="c"), cells(paths="problems")] == [6, 8, 1]
    monkeypatch.setattr(exposition, "MOST_UNASKED", 5)
    assert [cells(grid="loss"), cells(grid="loss", paths="all"), cells(paths="none")] == [0, 6, 0]
    assert scrape(centre, grid="loss")["cells_omitted",] == 6
    assert [centre.get("/metrics", **query).status_code for query in ({"grid": "x"}, {"paths": "some"})] == [404, 400]


def test_names_stay_labels(centre):
    name = 'x"} 1 \\n\\'
    centre.apply(MESH.replace("c: 192.0.2.3", f"'{name}': 192.0.2.3"))

    assert scrape(centre)["agent_up", name] == 0


def test_a_disk_that_cannot_be_measured_does_not_pass_for_an_unreachable_centre(centre, monkeypatch, tmp_path):
    monkeypatch.setenv("MESHGLASS_DISK_PATH", str(tmp_path / "absent"))

    assert parts.disk(timezone.now()).word == "WARNING"
