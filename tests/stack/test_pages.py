"""The wall, dashboards and grids in real Chromium, on generated results."""

import os
import re
import signal
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest
from playwright.sync_api import expect

from benchmarks.running import running
from tests.centre.conftest import result
from tests.support import browser_page, descendants, serious_faults

pytestmark = pytest.mark.stack

ODD = "<img src=x> & 'é' #?%"


def hosts(count):
    """h0 to h32 have a site each. The rest are three to a site, and only those have regions."""
    places = [f"site: Site number {n}" if n < 33 else f"site: Park {n // 3}, region: R{n // 30}" for n in range(count)]
    return "".join(f"  h{n}: {{address: '2001:db8::{n + 1:x}', {place}}}\n" for n, place in enumerate(places))


def names(*span):
    return ", ".join(f"h{n}" for n in range(*span))


MESH = f"""name: Generated data
hosts:
  a: 192.0.2.1
  b: 192.0.2.2
  "{ODD}": 192.0.2.3
{hosts(93)}
tests:
  owamp: {{kind: latency, mesh: [a, b, "{ODD}"]}}
  medium: {{kind: latency, mesh: [{names(33)}]}}
  large: {{kind: latency, mesh: [{names(33, 93)}]}}
  spare: {{kind: latency, mesh: [{names(3)}]}}
grids:
  loss: {{test: owamp, warning: 0.1%, critical: 1%, stale_after: 10m}}
  medium: {{test: medium, stale_after: 1h}}
  large: {{test: large, stale_after: 1h}}
  spare: {{test: spare, stale_after: 1h, confirm: 1}}
dashboards:
  noc: {{title: Operations, grids: [loss, medium]}}
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory.mktemp("pages") / "data", MESH) as stack:
        history = [result(ago_s=60 * n) for n in [*range(1, 10), *range(30, 40)]]
        others = [result("b", "a", lost=3), result("a", ODD, lost=60), result("b", ODD, error="<b>refused</b>")]
        stack.centre.call("POST", "results", [*history, *others, result(ODD, "a", ago_s=700)])
        for test, span in (("medium", range(33)), ("large", range(33, 93))):
            bad = {(a, b): 300 * ((a, b) in ((5, 7), (40, 80))) for a, b in permutations(span, 2)}
            paths = [result(f"h{a}", f"h{b}", test=test, sent=600, lost=lost) for (a, b), lost in bad.items()]
            stack.centre.call("POST", "results", paths)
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
    expect(page.locator(".board .legend")).to_contain_text("Warning: > 0.1%")
    page.locator(".cell.failed").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("<b>refused</b>")


def test_an_odd_name_stays_text_and_its_cell_opens(stack, page):
    page.goto(stack.url)

    page.locator("[data-grid=loss] canvas").click()
    page.locator(".cell.critical").click()

    expect(page.locator("h1")).to_contain_text(f"a → {ODD}")
    expect(page.locator("#why")).to_contain_text("Lost 60 of 600 packets (10%)")


def test_a_grid_is_one_tab_stop_and_focus_explains_a_cell(stack, page):
    page.goto(f"{stack.url}/grids/loss")
    page.locator(".board h2 a").focus()

    for key in ("Tab", "ArrowRight", "ArrowDown", "ArrowLeft"):
        page.keyboard.press(key)

    expect(page.locator(".cell.warning")).to_be_focused()
    expect(page.get_by_role("tooltip")).to_contain_text(re.compile(r"0\.5%.*3 of 600 packets lost.*Critical > 1%"))
    expect(page.locator("#tip .sparkline .line")).to_have_attribute("d", re.compile("^M"))
    page.keyboard.press("Escape")
    expect(page.get_by_role("tooltip")).to_be_hidden()
    page.keyboard.press("Tab")
    expect(page.locator(".cell:focus")).to_have_count(0)


def test_a_dashboard_is_searched_filtered_split_and_listed_and_back_undoes_each(stack, page):
    page.goto(stack.url)
    page.get_by_role("link", name="Operations").click()
    expect(page.locator(".board")).to_have_count(2)

    page.get_by_role("searchbox").fill("number 7")
    expect(page.locator(".cell")).to_have_count(3 * 64 - 6)  # to or from 7, 17 and 27
    page.get_by_role("button", name="Problems only").click()
    expect(page.locator(".cell")).to_have_attribute("aria-label", "Site number 5 to Site number 7: Critical")
    page.get_by_role("button", name="Both directions").click()
    expect(page.locator("td:has(.critical) .cell")).to_have_text([re.compile(mark) for mark in "✕✓✓✕"])
    page.get_by_role("button", name="List").click()
    page.locator(".paths").get_by_role("link").click()
    expect(page.locator(".paths tbody tr")).to_contain_text(re.compile("number 5 to Site number 7.*Lost 300 of 600"))

    for _ in range(5):
        page.go_back()
    expect(page.locator(".cell")).to_have_count(6 + 33 * 32)


def test_a_grid_is_sorted_and_given_paths_are_picked_out(stack, page):
    page.goto(f"{stack.url}/grids/medium?highlight=h1/h2&highlight=h2/nobody")

    page.get_by_label("Sort").select_option("worst")

    expect(page.get_by_role("rowheader").first).to_have_text("Site number 5")
    expect(page.locator(".cell.picked")).to_have_attribute("data-dest", "h2")


def test_a_large_grid_is_grouped_worst_first_and_opens_into_detail(stack, page):
    page.goto(f"{stack.url}/wall?grid=large")
    expect(page.get_by_role("rowheader").nth(1)).to_have_text("Park 26")

    page.get_by_role("link", name="Park 13 to Park 26: Critical, 1 of 9 paths").click()

    expect(page.locator(".cell")).to_have_count(9)
    expect(page.locator(".cell.critical")).to_have_attribute("href", "/pairs/h40/h80?grid=large")
    page.get_by_role("link", name="Whole grid").click()
    page.get_by_label("Group", exact=True).select_option("region")
    expect(page.get_by_role("rowheader")).to_have_text(["R1", "R2", "R3"])
    page.get_by_label("Group", exact=True).select_option("blocks")
    page.locator(".cell.critical").click()
    expect(page.locator(".cell.critical")).to_have_attribute("data-source", "h40")


def test_the_slider_and_the_date_field_replay_the_past(stack, page):
    page.goto(f"{stack.url}/grids/medium")
    expect(page.locator(".cell.critical")).to_have_count(1)

    page.get_by_role("slider").press("Home")

    expect(page.get_by_role("status")).to_contain_text("Replay, not live")
    expect(page.locator(".cell.pending")).to_have_count(33 * 32)
    earlier = f"{datetime.now(UTC) - timedelta(days=3):%Y-%m-%dT%H:%M}"
    page.get_by_label("Moment to replay").fill(earlier)
    expect(page.get_by_role("status")).to_contain_text("3 days ago")
    assert page.url.endswith(f"?at={earlier}:00Z")
    page.get_by_role("button", name="Back to live").click()
    expect(page.locator(".cell.critical")).to_have_count(1)
    expect(page.get_by_role("status")).to_be_hidden()


def test_the_wall_fits_the_screen(stack, page):
    overflowing = """[document.documentElement, ...document.querySelectorAll(".plot, .board, .incidents")]
        .filter(box => box.scrollHeight > box.clientHeight + 1 || box.scrollWidth > box.clientWidth + 1).length"""
    clipped = {}
    for query in ("", "rotate=0", "grid=large", "grid=medium&split=1", "grid=medium"):
        page.goto(f"{stack.url}/wall?{query}")
        clipped[query] = page.evaluate(overflowing)

    assert not any(clipped.values()), clipped
    expect(page.get_by_role("rowheader")).to_have_text([f"Site number {n}" for n in range(33)])
    assert page.get_by_role("rowheader").first.evaluate("name => parseFloat(getComputedStyle(name).fontSize)") >= 18


def test_a_composed_wall_turns_through_its_grids(stack, page):
    page.goto(f"{stack.url}/dashboards/noc")
    page.get_by_role("link", name="Put on a wall").click()
    page.get_by_label("Rotation").select_option("30")
    page.get_by_label("Theme").select_option("light")
    expect(page.get_by_label("The wall's address")).to_have_value(
        f"{stack.url}/wall?dashboard=noc&rotate=30&theme=light"
    )
    page.clock.install()
    page.get_by_role("link", name="Open the wall").click()

    expect(page.locator("html")).to_have_css("color-scheme", "light")
    expect(page.locator(".board")).to_have_attribute("data-grid", "loss")
    page.clock.fast_forward(30_000)
    expect(page.locator(".board")).to_have_attribute("data-grid", "medium")


def test_a_change_draws_the_eye_and_then_fades(stack, page):
    page.clock.install()
    page.goto(f"{stack.url}/wall?grid=spare&refresh=1")

    stack.centre.call("POST", "results", [result("h0", "h1", test="spare", sent=600, lost=600)])

    expect(page.locator(".cell.critical.changed")).to_have_css("animation-name", "flash")
    page.emulate_media(reduced_motion="reduce")
    expect(page.locator(".cell.changed")).to_have_css("animation-name", "none")
    page.clock.fast_forward(301_000)
    expect(page.locator(".cell.changed")).to_have_count(0)


def alter_news(page, **changes):
    page.route("**/wall/news*", lambda route: route.fulfill(json=route.fetch().json() | changes))


def test_incidents_that_do_not_fit_are_counted_and_take_their_turn(stack, page):
    now = datetime.now(UTC).isoformat()
    usual = {"state": "open", "severity": "critical", "since": now, "opened": now, "paths": 1, "in_maintenance": False}
    alter_news(page, total=25, incidents=[usual | {"id": n, "summary": f"Fault {n}", "page": "/"} for n in range(25)])
    page.clock.install()
    page.goto(f"{stack.url}/wall?grid=loss")

    expect(page.locator("#incidents")).to_contain_text(re.compile(r"Fault 24.*Showing 1 to \d+ of 25"))
    expect(page.locator("#incidents [data-incident]").last).to_be_in_viewport(ratio=0.99)
    fitted = page.locator("#incidents [data-incident]").count()
    page.clock.fast_forward(13_000)
    expect(page.locator("#incidents")).to_contain_text(f"Showing {fitted + 1} to")


def test_a_wall_that_wakes_from_sleep_is_covered_until_it_has_news(stack, page):
    page.clock.install()
    page.goto(f"{stack.url}/wall?grid=loss&refresh=1")
    expect(page.locator("#updated")).to_contain_text("Updated")
    page.route("**/api/v1/wall?*", lambda route: None)

    page.clock.set_system_time(datetime.now(UTC) + timedelta(hours=8, seconds=30))

    expect(page.get_by_role("alert")).to_contain_text("8 h ago")
    page.unroute("**/api/v1/wall?*")
    page.evaluate("dispatchEvent(new Event('online'))")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_wall_loads_a_new_release_by_itself(stack, page):
    page.clock.install()
    page.goto(f"{stack.url}/wall?grid=loss&refresh=1")
    page.evaluate("window.oldPage = true")
    alter_news(page, release="newer")

    with page.expect_event("load"):
        page.clock.fast_forward(31_000)
    page.unroute_all(behavior="ignoreErrors")

    assert page.evaluate("window.oldPage") is None


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_the_pages_are_accessible_and_fit(stack, scheme, width):
    paths = ["/", "/?list=1", "/grids/loss?split=1", "/grids/loss?list=1&at=2020-01-01", "/grids/large?group=region"]
    faults = {}
    with browser_page(color_scheme=scheme, viewport={"width": width, "height": 800}) as page:
        for path in (*paths, f"/wall?grid=loss&grid=spare&rotate=60&theme={scheme}", "/wall/address"):
            page.goto(stack.url + path)
            faults[path] = serious_faults(page)
            if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                faults[path].append("scrolls sideways")

    assert not [f"{path}: {found}" for path, found in faults.items() if found]


def test_a_wall_that_loses_its_server_says_so_and_recovers(stack, page):
    page.goto(f"{stack.url}/wall?grid=loss&refresh=1")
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


def test_a_wall_follows_the_mesh_until_it_is_empty(stack, page):
    page.goto(f"{stack.url}/wall?refresh=1")

    stack.centre.call("PUT", "mesh", b"name: Emptied\nhosts: {a: 192.0.2.1}\n")

    expect(page.locator("h1")).to_have_text("Emptied")
    expect(page.get_by_role("link", name="Add hosts and a test")).to_have_attribute("href", "/setup")
