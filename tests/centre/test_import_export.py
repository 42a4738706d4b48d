"""`meshglass import` and `export`."""

import gzip
import json
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from click.testing import CliRunner
from django.db import connection
from django.utils import timezone

from alerts.findings.diagnoser import Diagnoser
from alerts.incidents.correlate import correlate
from alerts.models import Transition
from dashboard.compat.archivers import exporting
from meshglass.cli import history, meshglass
from probes.esmond import client
from probes.history import importer
from probes.storage import retention, rollups
from tests.centre.archiver import A, B, InProcess, body, send, stored, unmatched
from tests.centre.conftest import MESH, START, result

DAY_S = 86400


@pytest.fixture
def command(centre, monkeypatch):
    monkeypatch.setattr(importer, "MAX_BATCH", 10)
    monkeypatch.setattr(exporting, "MAX_BATCH", 7)

    def run(*argv, batches=None):
        monkeypatch.setattr(history, "find_centre", lambda *_, **__: InProcess(centre, batches))
        outcome = CliRunner().invoke(meshglass, list(map(str, argv)))
        return outcome.output + str(outcome.exception or "")

    return run


def dump(folder, values):
    (path := folder / "dump.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, values)).encode()))
    return path


def sql(query):
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchall() if cursor.description else None


def tidy():
    rollups.roll_up()
    retention.expire(timezone.now())


def test_a_dump_may_mix_forms_and_a_bad_line_costs_no_other(centre, command, tmp_path):
    hits = {"hits": {"hits": [{"_source": body(ago_s=300)}, {"_source": body(ago_s=9000)}]}}
    values = [result(ago_s=60), body(ago_s=120), {"index": {}}, {"_source": body(ago_s=180)}, hits, {"x": 1}]
    values += [body("snmpget"), body(dest="198.51.100.7"), result(ago_s=60)]

    said = command("import", dump(tmp_path, values), "--start", "2026-03-02T09:00")

    assert "Stored 4 results" in said
    assert "1 already there; 1 unmatched; 1 outside the times given; 1 rejected; 1 of type snmpget" in said
    assert "dump.gz:6: neither a result" in said
    assert unmatched(centre)["senders"] == []


def test_history_changes_no_cell_and_tells_nobody_even_after_an_apply(centre, command, tmp_path):
    centre.post(result(ago_s=100))
    pairs, before = [(a, b) for a in "abc" for b in "abc" if a != b], Transition.objects.count()
    values = [result(*pair, 600 + 60 * n, lost=600 * ("c" in pair)) for pair in pairs for n in range(5)]

    command("import", dump(tmp_path, [*values, result("b", "a", 5, lost=300)]))
    centre.apply(MESH.replace("warning: 0.1%", "warning: 0.2%"))
    for _ in range(3):
        centre.wait(20)
        Diagnoser().run(timezone.now())
        correlate(timezone.now())

    assert (len(stored(centre)), Transition.objects.count()) == (32, before)
    assert [centre.cell("loss", *pair)["state"] for pair in pairs] == ["ok"] + ["pending"] * 5
    assert centre.get("/api/v1/incidents").json()["incidents"] == []
    assert centre.get("/api/v1/findings").json()["findings"] == []


def test_an_interrupted_import_goes_on_and_retention_waits_for_it(centre, command, tmp_path):
    path = dump(tmp_path, [result(ago_s=200 * DAY_S + 60 * n, lost=1) for n in range(1, 36)])

    assert "Stopped with 20 stored" in command("import", path, batches=2)
    tidy()
    said = command("import", path)
    tidy()

    assert ("Going on" in said, "Stored 15 results" in said, "already" in said) == (True, True, False)
    assert sql("SELECT sum(results), sum(lost) FROM latency_daily") == [(35, 35)]
    assert stored(centre) == []


def test_an_esmond_archive_is_imported_and_resumed(centre, command, monkeypatch):
    times = [int(START.timestamp()) - 3600 * n for n in range(25, 0, -1)]
    metadata = {
        "metadata-key": "k1",
        "uri": "http://elsewhere.example/k1/",
        "source": A,
        "destination": B,
        "event-types": [{"event-type": "throughput", "base-uri": "http://elsewhere.example/base"}],
    }

    def archive(url, most_bytes):
        assert url.startswith("http://127.0.0.1:9/esmond/perfsonar/archive/")
        query = {key: int(value) for key, value in parse_qsl(urlsplit(url).query) if value.isdigit()}
        if "offset" in query:
            return json.dumps([metadata][query["offset"] :])
        return json.dumps([{"ts": ts, "val": 9e8} for ts in times if query["time-start"] <= ts <= query["time-end"]])

    monkeypatch.setattr(client, "fetch", archive)

    assert "Stopped with 10 stored" in command("import", "http://127.0.0.1:9", batches=1)
    assert "Stored 15 results" in (said := command("import", "http://127.0.0.1:9"))
    assert ("already" in said, len(stored(centre, test="bulk"))) == (False, 25)


def test_an_export_comes_back_whole_into_an_empty_centre(centre, command, tmp_path):
    centre.post(*(result(ago_s=days * DAY_S + 60 * n, lost=n) for days in (0, 20, 200) for n in range(9)))
    centre.post(
        result(test="bulk", throughput_bps=9e8, command=["iperf3"], output="said"),
        result(test="path", hops=[[B]], reached=True),
        result("b", "c", error="refused"),
    )
    send(centre, body("rtt"))
    tidy()
    centre.apply(MESH.replace("  path: {kind: trace, from: a, to: b, every: 10m}\n", ""))

    def exported(name):
        command("export", tmp_path / name)
        lines = list(map(json.loads, gzip.decompress((tmp_path / name).read_bytes()).splitlines()))
        return sorted(json.dumps(line, sort_keys=True) for line in lines)

    first = exported("first.gz")
    sql("SET CONSTRAINTS ALL IMMEDIATE")
    sql("TRUNCATE probes_meshrevision, probes_series, latency, latency_hourly, latency_daily CASCADE")
    sql("TRUNCATE throughput, trace, raw_output, archivers_unmatched")
    said = command("import", tmp_path / "first.gz")
    tidy()

    assert "Applied the export's mesh file" in said
    assert exported("second.gz") == first
    assert all(any(word in line for line in first) for word in ('"said"', '"hops"', '"unmatched"', '"day"', '"hour"'))
    assert sql("SELECT sum(results) FROM latency_daily") == [(28,)]


def test_an_export_leaves_another_mesh_alone_and_one_cut_short_is_noticed(centre, command, tmp_path):
    centre.post(result())
    command("export", path := tmp_path / "all.jsonl")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    centre.apply(other := "hosts: {x: 192.0.2.8, y: 192.0.2.9}\ntests: {ping: {kind: rtt, mesh: all}}\n")

    said = command("import", path)

    assert ("keeps its own mesh" in said, "cut short" in said) == (True, True)
    assert centre.admin.get("/api/v1/mesh").json()["text"] == other


def test_an_import_that_is_never_finished_holds_retention_for_a_week(centre, command, tmp_path):
    path = dump(tmp_path, [result(ago_s=30 * DAY_S + 60 * n) for n in range(15)])
    command("import", path, batches=1)

    centre.wait(timedelta(days=7, seconds=1))
    tidy()

    assert stored(centre) == []
    assert "Stored 15 results" in command("import", path)
