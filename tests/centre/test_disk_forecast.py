"""The sizes here are generated."""

import shutil
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from alerts.apply import apply_mesh
from alerts.health import disk, parts
from alerts.health.forecast import REST, Sizes, forecast
from alerts.health.models import DiskSample
from tests.centre.conftest import MESH, result

GB = 1e9
KEPT = {"latency": 8}
HOSTS = "hosts:\n" + "".join(f"  h{n}: 192.0.2.{n + 1}\n" for n in range(20))
LARGE = HOSTS + "tests:\n  owamp: {kind: latency, mesh: all, every: 5s}\n"  # 1.18 GB a day


def hourly(sizes_gb, expected_gb=1):
    return [
        Sizes(3600 * hour, {"latency": size * GB, REST: 0}, {"latency": expected_gb * GB})
        for hour, size in enumerate(sizes_gb)
    ]


def ahead(past, free_gb, expected_gb=1):
    return forecast(past, {"latency": expected_gb * GB}, KEPT, free_gb * GB)


@pytest.mark.parametrize(("free_gb", "days_left"), [(0, 0), (5, 5), (8.1, None)])
def test_a_young_centre_grows_as_its_mesh_says_until_retention_begins(free_gb, days_left):
    assert ahead(hourly([0]), free_gb) == (0, 8 * GB, days_left, False)


def test_a_steady_centre_raises_no_alarm_at_any_hour_of_the_day():
    sizes = [7 + hour % 24 / 24 for hour in range(96)]

    for hours in range(72, 96):
        found = ahead(hourly(sizes[:hours]), 8.01 - sizes[hours - 1])
        assert (found.most_bytes, found.days_left) == (pytest.approx(8 * GB), None)


def test_measured_growth_replaces_the_estimate_and_an_import_does_not_count():
    found = ahead(hourly([hour / 12 + 3 * (hour > 20) for hour in range(37)]), 4)

    assert found == (6 * GB, pytest.approx(16 * GB), pytest.approx(2), True)


def test_hosts_that_have_not_joined_do_not_make_new_tests_look_cheap():
    assert ahead(hourly([0] * 30), 4, expected_gb=3).days_left == pytest.approx(2)


def test_what_is_kept_for_ever_fills_any_disk_in_the_end():
    assert forecast(hourly([0]), {"latency": GB}, {}, 1000 * GB)[1:3] == (365 * GB, pytest.approx(1000))


def test_a_smaller_mesh_gives_room_back():
    assert ahead(hourly([8]), 0.1, expected_gb=0.5)[1:3] == (8 * GB, None)


def test_a_table_may_be_newer_than_the_oldest_samples():
    before = [Sizes(hour, {REST: 0}, {}) for hour in (-7200, -3600)]

    assert ahead(before + hourly([0]), 5) == ahead(hourly([0]), 5)


def leave_free(monkeypatch, free_gb):
    monkeypatch.setenv("MESHGLASS_DISK_PATH", "/")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(used=GB, free=free_gb * GB))


@pytest.mark.parametrize(("free_gb", "word", "warned"), [(5, "CRITICAL", 1), (9, "WARNING", 1), (20, "OK", 0)])
def test_a_mesh_that_will_not_fit_is_warned_of_long_before_the_disk_is_full(centre, monkeypatch, free_gb, word, warned):
    leave_free(monkeypatch, free_gb)

    warnings = apply_mesh(LARGE, "large.yaml", timezone.now()).warnings

    assert sum("will not fit" in line for line in warnings) == warned
    assert parts.disk(timezone.now()).word == word
    assert ("disk_days_left=" in centre.nagios("", check="self")[1]) == bool(warned)
    assert (b"\nmeshglass_self_disk_left_seconds " in centre.get("/metrics").content) == bool(warned)


def test_a_remote_disk_is_unknown_until_its_size_is_set(centre, monkeypatch, settings):
    leave_free(monkeypatch, 1)
    monkeypatch.delenv("MESHGLASS_DISK_PATH")
    monkeypatch.setattr(disk, "_data_folder", lambda: None)
    apply_mesh(LARGE, "large.yaml", timezone.now())

    unknown = parts.disk(timezone.now())
    settings.DATABASE_DISK_BYTES = unknown.figures["database_bytes"] + 3.6 * GB
    known = parts.disk(timezone.now())

    assert (unknown.word, "MESHGLASS_DATABASE_DISK_GB" in unknown.text) == ("OK", True)
    assert (known.word, known.text.endswith("the disk will be full in about 3 days")) == ("CRITICAL", True)


def test_sizes_are_noted_hourly_and_include_the_chunks(centre):
    apply_mesh(MESH, "mesh.yaml", now := timezone.now())
    disk.note_sizes(now)
    centre.post(*(result(ago_s=86400 * 3 + n) for n in range(1000)))
    for minutes in (5, 60, 65):
        disk.note_sizes(now + timedelta(minutes=minutes))

    first, second = DiskSample.objects.order_by("time")
    assert second.stored["latency"] - first.stored["latency"] > 50_000
    disk.note_sizes(now + timedelta(days=9))
    assert DiskSample.objects.count() == 1
