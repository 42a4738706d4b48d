"""The pair page in real Chromium, on generated results."""

import pytest

from benchmarks.running import running
from tests.centre.conftest import result
from tests.support import browser_page, chart_lines, eventually

pytestmark = pytest.mark.stack

MESH = """name: Generated data
hosts: {a: 192.0.2.1, b: 192.0.2.2}
tests:
  owamp: {kind: latency, mesh: all}
  bulk: {kind: throughput, mesh: all}
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory.mktemp("pair") / "data", MESH) as stack:
        history = [result(ago_s=60 * n) for n in [*range(1, 10), *range(30, 40)]]
        bulk = [result(test="bulk", ago_s=86400 * days, throughput_bps=9e8) for days in (0.01, 200)]
        stack.centre.call("POST", "results", [*history, *bulk])
        yield stack


@pytest.fixture
def page():
    with browser_page() as page:
        yield page


def test_graphs_break_at_gaps_and_reach_back_a_year(stack, page):
    page.goto(f"{stack.url}/pairs/a/b")

    eventually(lambda: chart_lines(page, "delay").get("a → b"), [12.2] * 10 + [None] + [12.2] * 9)
    page.get_by_role("link", name="Year").click()
    eventually(lambda: chart_lines(page, "throughput")["a → b"], [900, None, 900])
    assert page.url.endswith("?range=1y")
