"""The pages in real Chromium, on generated results."""

import os
import signal

import pytest
from playwright.sync_api import expect

from benchmarks.running import running
from tests.centre.conftest import result
from tests.support import browser_page, descendants

pytestmark = pytest.mark.stack

ODD = "<img src=x> & 'é' #?%"


def hosts(count):
    return "".join(f"  h{n}: {{address: '2001:db8::{n + 1:x}', label: Site number {n}}}\n" for n in range(count))


MESH = f"""name: Generated data
hosts:
  a: 192.0.2.1
  b: 192.0.2.2
  "{ODD}": 192.0.2.3
{hosts(60)}
tests:
  owamp: {{kind: latency, mesh: [a, b, "{ODD}"]}}
  bulk: {{kind: throughput, mesh: [a, b]}}
  medium: {{kind: latency, mesh: [{", ".join(f"h{n}" for n in range(33))}]}}
  large: {{kind: latency, mesh: [{", ".join(f"h{n}" for n in range(60))}]}}
grids:
  loss: {{test: owamp, warning: 0.1%, critical: 1%, stale_after: 10m}}
  medium: {{test: medium}}
  large: {{test: large}}
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory.mktemp("pages") / "data", MESH) as stack:
        history = [result(ago_s=60 * n) for n in [*range(1, 10), *range(30, 40)]]
        others = [result("b", "a", lost=3), result("a", ODD, lost=60), result("b", ODD, error="<b>refused</b>")]
        bulk = [result(test="bulk", ago_s=86400 * days, throughput_bps=9e8) for days in (0.01, 200)]
        stack.centre.call("POST", "results", [*history, *others, *bulk, result(ODD, "a", ago_s=700)])
        yield stack


@pytest.fixture
def page():
    with browser_page(viewport={"width": 1920, "height": 1080}) as page:
        yield page


def test_each_state_has_its_own_colour_and_mark_and_the_legend_gives_the_limits(stack, page):
    page.goto(f"{stack.url}/grids/loss")

    looks = page.locator(".cell").evaluate_all(
        "cells => cells.map(c => [c.dataset.state, c.textContent[0], getComputedStyle(c).backgroundColor])"
    )

    assert [state for state, _, _ in looks] == ["ok", "critical", "warning", "failed", "stale", "pending"]
    assert len({mark for _, mark, _ in looks}) == len({colour for _, _, colour in looks}) == 6
    expect(page.locator(".cell.warning")).to_contain_text("b → a")
    expect(page.locator(".legend")).to_contain_text("Warning: > 0.1%")
    page.locator(".cell.failed").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("<b>refused</b>")


def test_an_odd_name_stays_text_and_its_cell_opens(stack, page):
    page.goto(stack.url)

    page.locator("[data-grid=loss] .cell.critical").click()

    expect(page.locator("h1")).to_contain_text(f"a → {ODD}")
    expect(page.locator("#why")).to_contain_text("Lost 60 of 600 packets (10%)")


@pytest.mark.parametrize("query", ["", "?grid=medium", "?grid=large"])
def test_the_wall_fits_the_screen(stack, page, query):
    page.goto(f"{stack.url}/wall{query}")

    clipped = page.evaluate(
        """[document.documentElement, ...document.querySelectorAll(".plot")]
             .filter(box => box.scrollHeight > box.clientHeight + 1 || box.scrollWidth > box.clientWidth + 1).length"""
    )

    assert clipped == 0


def test_a_cell_of_a_large_grid_opens_its_pair(stack, page):
    page.goto(f"{stack.url}/wall?grid=large")
    box = page.locator("canvas").bounding_box()

    page.mouse.click(box["x"] + box["width"] - 3, box["y"] + 99)

    expect(page.locator("h1")).to_contain_text("Site number 0 → Site number 59")


def test_a_wall_that_loses_its_server_says_so_and_recovers(stack, page):
    page.goto(f"{stack.url}/wall?grid=loss")
    web = [pid for pid, command in descendants(stack.process.pid).items() if "gunicorn" in command]
    try:
        for pid in web:
            os.kill(pid, signal.SIGSTOP)
        expect(page.get_by_role("alert")).to_contain_text("Not live", timeout=30_000)
        expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    finally:
        for pid in web:
            os.kill(pid, signal.SIGCONT)

    stack.centre.call("POST", "results", [result(ODD, "b")])
    expect(page.locator(".cell.ok")).to_have_count(2, timeout=30_000)
    expect(page.get_by_role("alert")).to_be_hidden()
