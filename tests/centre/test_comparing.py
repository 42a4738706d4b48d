"""Before against after, from stored results to the export."""

import csv
import io
from datetime import timedelta

import pytest
from django.conf import settings

from probes.storage import rollups
from tests.centre.conftest import START, result

API = "/api/v1/pairs/a/b/comparison"


def delay(ms):
    return {"delay_ms": {"min": ms, "median": ms, "max": ms}}


def record(centre, there, back=None, every_s=300, before=None):
    """Six hours on each side of START. `there` and `back` are what the later results have."""
    centre.wait(6 * 3600)
    results = []
    for ago_s in range(12 * 3600 - 1, 0, -every_s):
        for ends, later in (("ab", there), ("ba", back or {})):
            results.append(result(*ends, ago_s, **(later if ago_s < 6 * 3600 else before or {})))
    assert centre.post(*results)["stored"] == len(results)


def compared(centre, **query):
    answer = centre.get(API, **{"at": START.isoformat(), "span": "6h"} | query).json()
    return answer, {(row["measure"], row["source"]): row for row in answer.get("rows", ())}


def test_loss_that_began_at_the_moment_is_worse_in_that_direction_only(centre):
    record(centre, {"lost": 6})

    answer, rows = compared(centre)

    assert answer["headline"].startswith("Worse after: loss (a → b)")
    assert [rows["loss", "a"][side]["level"]["value"] for side in ("before", "after")] == [0, 1]
    assert [rows[key]["verdict"] for key in (("loss", "b"), ("delay", "a"))] == ["same", "same"]
    assert [rows[key]["verdict"] for key in (("throughput", "a"), ("route", "a"))] == ["no-data", "no-data"]
    table = csv.DictReader(io.StringIO(centre.get(API, at=START.isoformat(), span="6h", format="csv").text))
    assert [(row["measure"], row["source"], row["verdict"]) for row in table] == [
        (row["measure"], row["source"], row["verdict"]) for row in answer["rows"]
    ]
    routes = centre.get("/api/v1/openapi.json").json()["paths"]
    assert "text/csv" in routes["/api/v1/pairs/{source}/{dest}/comparison"]["get"]["responses"]["200"]["content"]


def test_a_test_that_broke_is_not_a_path_that_got_worse_or_stayed_well(centre):
    record(centre, {"error": "connection refused"})

    row = compared(centre)[1]["loss", "a"]

    assert (row["verdict"], row["after"]["failed"], row["after"]["level"]) == ("no-data", 72, None)
    assert "72 runs after failed" in row["cautions"][-1]


@pytest.mark.parametrize(("back_ms", "verdict"), [(20, "worse"), (15, "unclear")])
def test_delay_that_the_other_direction_mirrors_is_a_clock(centre, back_ms, verdict):
    record(centre, delay(25), delay(back_ms), before=delay(20))

    assert compared(centre)[1]["delay", "a"]["verdict"] == verdict


def test_an_old_moment_is_compared_from_rollups(centre):
    record(centre, {"lost": 6})
    rollups.roll_up()
    centre.wait(settings.KEEP_RAW.total_seconds())

    row = compared(centre)[1]["loss", "a"]

    assert (row["detail"], row["verdict"], row["after"]["level"]["value"]) == ("hours", "worse", 1)


def test_the_gap_is_left_out_and_the_sides_match(centre):
    record(centre, {})

    answer, rows = compared(centre, gap="1h")

    assert (answer["before"]["start"], answer["after"]["start"]) == ("2026-03-02T04:00:00Z", "2026-03-02T11:00:00Z")
    assert [rows["loss", "a"][side]["results"] for side in ("before", "after")] == [60, 60]


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ({"at": (START + timedelta(days=1)).isoformat()}, "at least a minute in the past"),
        ({"at": "0001-01-01T00:00+14:00"}, "between the years"),
        ({"span": "soon"}, "span: "),
        ({"before": "400d"}, "before must be from"),
    ],
)
def test_a_bad_question_names_its_cause(centre, query, error):
    centre.wait(3600)

    assert error in compared(centre, **query)[0]["error"]
