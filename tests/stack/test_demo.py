"""`meshglass demo`, started twice."""

import time
from datetime import UTC, datetime
from itertools import pairwise

import psycopg
import pytest

from benchmarks.running import MESHGLASS, running
from meshglass.demo.stack import USER, password
from tests.support import browser_page, descendants, eventually, meshglass, results, states

DEMO = (MESHGLASS, "demo", "--days", "3")


def incidents(stack):
    return stack.centre.call("GET", "incidents?state=all")["incidents"]


def first_start(stack):
    loss = states(stack, "loss")
    assert (loss["gva", "lis"], loss["lis", "gva"], loss["hel", "tll"]) == ("critical", "ok", "stale")
    assert list(loss.values()).count("ok") > 0.85 * len(loss) > 700
    speed = states(stack, "throughput")
    assert (speed["ams-dtn", "zag-dtn"], speed["zag-dtn", "ams-dtn"]) == ("critical", "ok")

    found = incidents(stack)
    live = {one["sites"][0]: one for one in found if one["state"] == "open" and "London" not in one["sites"]}
    assert live.keys() == {"Lisbon", "Zagreb", "Tallinn", "Edinburgh"}
    assert (live["Tallinn"]["scope"], live["Zagreb"]["owner"]) == ("host", "night-shift")
    assert any(one["state"] == "resolved" and one["sites"] == ["Helsinki"] for one in found)

    def causes():
        answer = stack.centre.call("GET", "findings")
        assert answer["simulated"]
        return sorted(one["cause"] for one in answer["findings"] if {x[0] for x in one["pairs"]} != {"lon"})

    eventually(causes, ["firewall", "host-down", "link-loss", "mtu"])

    def explained():
        current = (one for one in incidents(stack) if one["state"] == "open" and "London" not in one["sites"])
        return {one["id"]: bool(one["cause"]) for one in current}

    eventually(explained, {one["id"]: True for one in live.values()})  # and no fault has gained a second incident
    listed = meshglass("findings", "--data", stack.data.path).stdout
    assert listed.startswith("SIMULATED") and "tll is down" in listed

    stack.centre.call("GET", "pairs/sto/hel")  # which looks for its route changes, if the worker has not yet
    with psycopg.connect(stack.database_url) as database:
        hours = database.execute(
            """SELECT h.results = r.results AND h.lost = r.lost AND h.d_max = r.d_max
                      AND abs(h.d_median - r.d_median) < 0.001
               FROM latency_hourly h JOIN (
                 SELECT series_id, date_bin('1 hour', ts, 'epoch') AS ts, count(*) AS results, sum(lost) AS lost,
                        max(d_max) AS d_max, avg(d_median) AS d_median
                 FROM latency WHERE series_id <= 100 AND ts < date_bin('1 hour', now(), 'epoch') - interval '1 hour'
                 GROUP BY 1, 2) r USING (series_id, ts)"""
        ).fetchall()
        assert len(hours) > 4000 and set(hours) == {(True,)}
        changes = database.execute(
            """SELECT count(*) FROM path_change c JOIN probes_series s ON s.id = series_id
               WHERE (test, source, dest, c.kind) = ('path', 'sto', 'hel', 'route')"""
        )
        assert changes.fetchone() == (2,)

    run = stack.centre.call("POST", "runs", {"test": "pmtu", "source": "par", "dest": "edi"})
    with browser_page() as page:
        page.goto(f"{stack.url}/login")
        page.fill("[name=name], [name=username]", USER)
        page.fill("[name=password]", password(stack.data))
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: "/login" not in url)
        assert "simulated" in page.inner_text("body").lower()
    eventually(lambda: stack.centre.call("GET", f"runs/{run['id']}")["status"], "done")
    answer = stack.centre.call("GET", f"runs/{run['id']}")
    assert answer["simulated"] and answer["result"]["path_mtu"] == 1500
    assert answer["result"]["output"].startswith("SIMULATED")
    assert not any("\0agent\0" in command for command in descendants(stack.process.pid).values())
    return {one["id"] for one in live.values()}


def test_it_shows_its_faults_answers_and_starts_again_without_a_hole(tmp_path):
    elsewhere = {"MESHGLASS_DATA": str(tmp_path / "real"), "MESHGLASS_DATABASE_URL": "postgresql:///?host=/no/such"}
    with running(tmp_path / "demo", command=DEMO, environment=elsewhere) as stack:
        live = first_start(stack)
    assert stack.process.returncode == 0
    assert not (tmp_path / "real").exists()

    with running(tmp_path / "demo", command=DEMO) as stack:
        assert live <= {one["id"] for one in incidents(stack) if one["state"] == "open"}
        since = f"{datetime.fromtimestamp(time.time() - 1800, UTC):%Y-%m-%dT%H:%M:%SZ}"
        times = {}
        for one in results(stack, f"test=owamp-v6&start={since}"):
            times.setdefault((one["source"], one["dest"]), []).append(datetime.fromisoformat(one["time"]).timestamp())
        assert len(times) == 90
        assert {later - earlier for path in times.values() for earlier, later in pairwise(path)} == {120}


@pytest.mark.parametrize("file", ["admin.token", "demo.json"])
def test_it_refuses_a_folder_that_is_not_its_own(tmp_path, file):
    (tmp_path / file).write_text("real")
    done = meshglass("demo", "--data", tmp_path, "--fresh")
    assert done.returncode and done.stderr.startswith("error: ") and str(tmp_path) in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == [file]
