import csv
import io
import json

import pytest

from alerts.models import Transition
from tests.centre.conftest import MESH, clean_results, result


def test_uploading_twice_stores_once_and_judges_once(centre):
    lossy = result(lost=3)

    assert centre.post(lossy, lossy) == {"stored": 1, "duplicates": 1, "rejected": []}
    centre.wait(60)
    assert centre.post(lossy, result()) == {"stored": 1, "duplicates": 1, "rejected": []}
    assert centre.cell()["reason"].startswith("Lost 3 of 1,200 packets (0.25%) in the last 2 min, above the warning")


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"test": "owampp"}, "unknown test 'owampp'. Did you mean 'owamp'?"),
        ({"dest": "z"}, "unknown host 'z'"),
        ({"dest": "a"}, "does not measure a -> a"),
        ({"ip_version": 6}, "not over that IP version"),
        ({"ago_s": -3600}, "3600 s in the future"),
        ({"time": "1970-01-01T00:00:00Z"}, "before 2000"),
        ({"time": "2026-03-02T09:00:00"}, "timezone"),
        ({"time": None}, "needs test, source, dest and time"),
        ({"lost": 601}, "lost is more than sent"),
        ({"lost": None}, "needs sent and lost"),
        ({"lost": -1}, "$.lost"),
        ({"sent": 2**40}, "$.sent"),
        ({"sent": "many"}, "$.sent"),
        ({"kind": "trace"}, "of kind latency"),
        ({"outcome": "failed"}, "needs an error"),
        ({"jitter_ms": float("nan")}, "malformed"),
        ({"jitter_ms": 1e-300}, "cannot be stored"),
        ({"error": "a\0b"}, "cannot be stored"),
    ],
)
def test_one_bad_result_does_not_lose_the_others(centre, fields, error):
    receipt = centre.post(result("b", "a"), result(**fields), result("c", "a"))

    assert (receipt["stored"], [item["index"] for item in receipt["rejected"]]) == (2, [1])
    assert error in receipt["rejected"][0]["error"]
    assert centre.letters() == ".ppo.pop."


@pytest.mark.parametrize(
    ("body", "status"), [("{}", 400), ("[", 400), ("[" * 9999, 400), (json.dumps([0] * 5001), 413)]
)
def test_a_body_that_is_no_batch_is_refused(centre, body, status):
    response = centre.admin.post("/api/v1/results", body, "application/json")

    assert (response.status_code, list(response.json())) == (status, ["error"])


def test_a_batch_saved_by_windows_is_read(centre):
    body = json.dumps([result()]).encode("utf-16")

    assert centre.admin.generic("POST", "/api/v1/results", body).json()["stored"] == 1


def test_a_late_result_fills_history_but_leaves_the_state(centre):
    centre.post(result())
    centre.post(result(ago_s=60, lost=600))

    assert centre.cell()["state"] == "ok"
    assert [one["lost"] for one in centre.get("/api/v1/results", test="owamp").json()["results"]] == [600, 0]
    assert list(Transition.objects.filter(grid="loss").values_list("old", "new")) == [("pending", "ok")]


def test_a_batch_is_judged_in_order_of_time(centre):
    centre.post(result(), result(ago_s=60, error="refused"))

    assert centre.cell()["state"] == "ok"


def test_an_old_result_alone_is_stale_not_green(centre):
    centre.post(result(ago_s=3600))

    assert (centre.cell()["state"], centre.cell()["value"]) == ("stale", None)


def test_ip_versions_are_separate_series(centre):
    centre.apply(
        """hosts: {a: [192.0.2.1, "2001:db8::1"], b: [192.0.2.2, "2001:db8::2"]}
tests: {owamp: {kind: latency, mesh: all, ip_version: both}}"""
    )

    centre.post(result(ip_version=4), result(ip_version=6, lost=600))

    assert (centre.cell("owamp-loss")["state"], centre.cell("owamp-v6-loss")["state"]) == ("ok", "critical")


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "latency", "histogram": [[121, 30], [122, 570]], "hops": 6, "clock_trusted": True, "jitter_ms": 0.4},
        {"kind": "latency", "error": 'it said "no"\n{,}\\', "error_code": "refused"},
        {"kind": "throughput", "test": "bulk", "throughput_bps": 941234567.5, "intervals": [{"start_s": 0}]},
        {"kind": "trace", "test": "path", "hops": [["192.0.2.9"], []], "reached": False},
    ],
)
def test_a_result_comes_back_as_it_was_given(centre, fields):
    given = result(time="2026-03-02T09:59:59.123456Z", ip_version=4, **fields)

    centre.post(given)

    assert centre.get("/api/v1/results", test=given["test"], source="a", dest="b").json()["results"] == [given]


def test_a_failure_keeps_no_numbers(centre):
    centre.post(result(test="bulk", error="broken pipe", throughput_bps=0))

    assert "throughput_bps" not in centre.get("/api/v1/results").json()["results"][0]


def test_pages_cover_every_result_once(centre):
    centre.post(*(result(s, d, ago_s=60.1 * n) for n in range(5) for s, d in ("ab", "ba")))
    centre.post(result(test="bulk", throughput_bps=1))
    seen, url = [], "/api/v1/results?limit=3&test=&source=&start="
    while url:
        page = centre.anyone.get(url).json()
        seen, url = seen + [(one["test"], one["source"], one["time"]) for one in page["results"]], page["next"]

    assert len(seen) == len(set(seen)) == 11
    in_range = centre.get("/api/v1/results", source="b", start="2026-03-02T09:58:00Z", end="2026-03-02T10:00:00Z")
    assert len(in_range.json()["results"]) == 1


@pytest.mark.parametrize("error", ['say "no"', "NULL", "a\\", '\\",{}', " two\nlines ", "é'"])
def test_text_that_looks_like_array_syntax_is_stored_as_given(centre, error):
    centre.post(result(error=error), result(ago_s=60))

    assert [one.get("error") for one in centre.get("/api/v1/results").json()["results"]] == [None, error]


def test_csv_cells_stay_text(centre):
    centre.post(result(error="=1+1"), result(ago_s=60, delay_ms={"min": -1.5}))

    rows = list(csv.DictReader(io.StringIO(centre.get("/api/v1/results", format="csv").content.decode())))

    assert [(row["error"], row["lost"], row["delay_min_ms"]) for row in rows] == [("", "0", "-1.5"), ("'=1+1", "", "")]


@pytest.mark.parametrize("hosts", ["abc", "abcdefghijklmnopqrstuvwxyz"])
def test_the_number_of_queries_does_not_grow_with_the_mesh(centre, hosts, django_assert_max_num_queries):
    addresses = ", ".join(f"{name}: 192.0.2.{n + 1}" for n, name in enumerate(hosts))
    centre.apply(f"hosts: {{{addresses}}}\n" + MESH.partition("\n")[2])

    with django_assert_max_num_queries(10):
        centre.post(*clean_results(hosts))
    for path, most in {
        "/api/v1/wall?grid=loss": 4,
        "/nagios/loss": 2,
        "/nagios/loss/a": 2,
        "/api/v1/grids/loss": 2,
    }.items():
        with django_assert_max_num_queries(most):
            assert centre.anyone.get(path).status_code == 200
