"""On generated results."""

import gzip
import json

import pytest
from click.testing import CliRunner

from dashboard.spreadsheet import as_csv
from meshglass.cli.diagnose import diagnose
from probes.offline import gather
from tests.pure.test_pscheduler import body

PATH = {"test": "owamp", "kind": "latency", "source": "ams", "dest": "lon"}
RESULTS = [PATH | {"time": f"2026-03-02T10:0{n}:00Z", "outcome": "measured", "sent": 600, "lost": 0} for n in range(3)]
LINES = "".join(json.dumps(result) + "\n" for result in RESULTS)


@pytest.fixture
def run(tmp_path):
    def run(content, *options):
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(diagnose, [str(tmp_path / "in"), *options])

    return run


@pytest.mark.parametrize(
    "content",
    [
        LINES * 2,
        LINES.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(LINES.encode(), mtime=0),
        json.dumps(RESULTS, indent=2),
        json.dumps({"results": RESULTS * 500, "next": None}, indent=1),
        as_csv([RESULTS[0], *(result.values() for result in RESULTS)]),
        json.dumps({"cells": [], "series": [PATH | {"points": [r | {"results": 1, "failed": 0} for r in RESULTS]}]}),
    ],
    ids=["twice", "utf-16", "gzip", "list", "page", "csv", "graphs"],
)
def test_every_form_reads_alike(run, content):
    assert json.loads(run(content, "--json").stdout)["read"] == json.loads(run(LINES, "--json").stdout)["read"]


def test_bad_lines_are_named_and_cost_no_good_ones(run):
    escape = json.dumps(RESULTS[0] | {"dest": "\x1b[2J"})
    done = run(f'{{"test":\n{LINES}{escape}\n{json.dumps(body("rtt", {"sent": 5, "lost": 0}))}')
    assert "in:1: not valid JSON" in done.stderr
    assert "in:5: a name" in done.stderr
    assert "Read 4 results" in done.stdout


@pytest.mark.parametrize(("content", "options"), [("", []), ("hello", []), (LINES, ["--start", "2027-01-01"])])
def test_no_data_is_an_error_not_a_clean_bill(run, content, options):
    assert "no usable results" in str(run(content, *options).exception)


def test_loss_in_simulated_input_is_reported_and_labelled(run):
    text = run(json.dumps({"results": [result | {"lost": 60} for result in RESULTS], "simulated": True})).stdout
    assert text.startswith("SIMULATED")
    assert "ams→lon" in text


def test_the_size_limit_holds_for_what_is_unpacked(run, monkeypatch):
    monkeypatch.setattr(gather, "MAX_FILE_BYTES", 5000)
    assert "limit of 5,000 bytes" in str(run(gzip.compress(LINES.encode() * 100)).exception)
