"""The pair page in real Chromium. The history is generated; "Test now" really measures, over loopback."""

import csv
import json
import re
from datetime import datetime, timedelta
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from playwright.sync_api import expect

from benchmarks.running import running
from tests.centre.conftest import result
from tests.support import browser_page, chart_lines, eventually, serious_faults

pytestmark = pytest.mark.stack

ODD = "<img src=x> & 'é' #?%,"
MESH = f"""name: Generated data
simulated: true
hosts:
  a: {{address: 192.0.2.1, address6: '2001:db8::1', site: A}}
  b: {{address: 192.0.2.2, address6: '2001:db8::2', site: B}}
  a-bulk: {{address: 192.0.2.11, site: A}}
  b-bulk: {{address: 192.0.2.12, site: B}}
  "{ODD}": 192.0.2.3
tests:
  owamp: {{kind: latency, mesh: [a, b, "{ODD}"]}}
  six: {{kind: latency, mesh: [a, b], ip_version: 6}}
  bulk: {{kind: throughput, mesh: [a-bulk, b-bulk], every: 4h}}
  path: {{kind: trace, mesh: [a, b, "{ODD}"], every: 10m}}
grids:
  loss: {{test: owamp, warning: 0.1%, critical: 1%, stale_after: 1h, confirm: 1, window: 1m}}
  six: {{test: six, stale_after: 1h}}
  speed: {{test: bulk}}
"""
REAL = """hosts: {one: 127.0.0.2, two: 127.0.0.3}
tests:
  bulk: {kind: throughput, mesh: all, every: 24h, duration: 1s, bandwidth: 10Mbps}
"""


def trace(source, dest, ago_s, middle, mtu):
    hops = [["198.51.100.1"], [], [middle], [f"192.0.2.{2 if dest == 'b' else 1}"]]
    return result(source, dest, ago_s, test="path", hops=hops, reached=True, path_mtu=mtu)


def history():
    delay = {"min": 12.0, "p25": 12.1, "median": 12.2, "p75": 12.5, "max": 14.1}
    special = {1: {"lost": 60, "histogram": [[120, 40], [122, 500]]}, 33: {"sent": 20000, "lost": 1}}
    minutes = [*range(39, 29, -1), *range(9, 0, -1)]
    yield from (result(ago_s=60 * n, delay_ms=delay, **special.get(n, {})) for n in minutes)
    yield from (result("b", "a", 2700, error="<b>refused</b>"), result("b", "a"), result("a", ODD, lost=60))
    yield result(ODD, "b", lost=60)
    yield result(test="six", sent=600, lost=0, delay_ms={"median": 30})
    raw = {"command": ["iperf3", "-c", "192.0.2.12"], "output": "<i>raw words</i>"}
    seconds = [{"start_s": n, "throughput_bps": 9e8, "retransmits": n} for n in range(3)]
    bulk = {"test": "bulk", "throughput_bps": 9e8, "retransmits": 3}
    yield result("a-bulk", "b-bulk", 200 * 86400, **bulk)
    yield result("a-bulk", "b-bulk", 1200, **bulk, **raw, intervals=seconds)
    yield from (trace("a", "b", 1500, "198.51.100.5", 9000), trace("a", "b", 900, "198.51.100.9", 1500))
    yield from (trace("b", "a", 900, "198.51.100.6", 9000), trace(ODD, "b", 900, "198.51.100.9", 1500))


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory.mktemp("pair") / "data", MESH) as stack:
        assert stack.centre.call("POST", "results", list(history()))["rejected"] == []
        yield stack


@pytest.fixture(scope="module")
def shared_page():
    with browser_page(viewport={"width": 1400, "height": 1400}, has_touch=True) as page:
        yield page


@pytest.fixture
def page(shared_page):
    shared_page.set_extra_http_headers({})
    return shared_page


def visit(page, stack, query="", path="a/b"):
    page.goto(f"{stack.url}/pairs/{path}{query}")
    settled(page)


def settled(page):
    page.locator("#graphs[aria-busy=false]").wait_for()


def asked(page):
    return {key: value for key, (value,) in parse_qs(urlsplit(page.url).query).items()}


def length(page):
    return datetime.fromisoformat(asked(page)["end"]) - datetime.fromisoformat(asked(page)["start"])


def spot(page, metric, index):
    """Where a point of the first line is on the screen."""
    return page.locator(f"[data-metric={metric}] canvas").evaluate(
        """(canvas, index) => {
             const point = Chart.getChart(canvas).getDatasetMeta(0).data.at(index);
             const box = canvas.getBoundingClientRect();
             return [box.left + point.x, box.top + point.y];
           }""",
        index,
    )


def test_a_red_cell_is_explained_with_its_incident_and_its_neighbours(stack, page):
    visit(page, stack, "?grid=loss")

    expect(page.locator("#why")).to_contain_text("Lost 60 of 600 packets (10%)")
    expect(page.locator("#why")).to_contain_text("Incident", timeout=30_000)
    expect(page.locator("#hosts th")).to_have_text(["a", "a-bulk", "b", "b-bulk"])
    expect(page.locator("#shares > p")).to_contain_text("A suspect, not a proof")
    page.locator("#shares [data-name='true 4'] summary").click()
    page.locator("#shares").get_by_role("link", name=f"{ODD} → b").click()
    eventually(lambda: chart_lines(page, "loss").get(f"{ODD} → b"), [10])
    page.mouse.click(*spot(page, "loss", 0))
    expect(page.get_by_role("dialog")).to_contain_text("60 of 600 packets lost")


def test_present_states_do_not_pass_for_those_of_a_past_range(stack, page):
    for query, labelled in (("?start=2020-01-01T00:00:00Z&end=2020-01-02T00:00:00Z", True), ("", False)):
        visit(page, stack, query)
        expect(page.get_by_text("Now, not in this range")).to_be_visible(visible=labelled)
        expect(page.locator(".now").first).to_be_visible(visible=labelled)


def test_a_seldom_measured_cell_opens_on_a_range_that_holds_results(stack, page):
    visit(page, stack, "?grid=speed", "a-bulk/b-bulk")
    expect(page.locator("#ranges [aria-current]")).to_have_text("Day")


def test_graphs_share_an_axis_and_a_cursor_and_show_the_least_loss(stack, page):
    visit(page, stack)

    assert chart_lines(page, "delay")["a → b"] == [12.2] * 10 + [None] + [12.2] * 9
    assert chart_lines(page, "retransmits")["a-bulk → b-bulk"] == [3]
    edges = page.locator("#charts canvas").evaluate_all(
        "all => all.map(canvas => Chart.getChart(canvas).chartArea).map(area => [area.left, area.right].join())"
    )
    assert (len(edges), len(set(edges))) == (4, 1)
    assert spot(page, "loss", 5)[1] - spot(page, "loss", 6)[1] > 15
    page.mouse.move(*spot(page, "delay", 6))
    expect(page.locator("[data-metric=loss] .readout")).to_contain_text("a → b 0.005% 1 of 20,000")
    expect(page.locator("[data-metric=loss] .readout")).to_contain_text("b → a no result")
    expect(page.locator("[data-metric=loss] h2")).to_contain_text("warning 0.1%, critical 1%")

    page.get_by_role("link", name="Year").click()
    eventually(lambda: chart_lines(page, "throughput")["a-bulk → b-bulk"], [9e8, None, 9e8])
    assert asked(page) == {"range": "1y"}
    page.mouse.click(*spot(page, "throughput", 0))
    expect(page.get_by_role("dialog")).to_contain_text("have expired")


def test_zooming_by_mouse_touch_and_keyboard_is_in_the_url(stack, page):
    visit(page, stack)
    (left, y), (right, _) = spot(page, "delay", 0), spot(page, "delay", 9)

    page.mouse.move(left, y)
    page.mouse.down()
    page.mouse.move(right, y, steps=3)
    page.mouse.up()
    assert length(page).total_seconds() == pytest.approx(540, abs=10)
    settled(page)
    page.get_by_role("button", name="Zoom out").click()
    assert length(page).total_seconds() == pytest.approx(1080, abs=20)
    settled(page)
    start = asked(page)["start"]
    page.get_by_role("button", name="Earlier").click()
    assert asked(page)["start"] < start

    visit(page, stack)
    touch = page.context.new_cdp_session(page)
    for kind, x in (("touchStart", left), ("touchMove", left + 40), ("touchMove", right), ("touchEnd", None)):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}] if x else []})
    page.wait_for_url(re.compile("start="))
    assert length(page).total_seconds() == pytest.approx(540, abs=10)

    page.go_back()
    settled(page)
    page.locator("#graphs").focus()
    for key in ("End", "Shift+PageUp", "Shift+PageUp", "Enter"):
        page.keyboard.press(key)
    assert length(page).total_seconds() == pytest.approx(720, abs=2)


def test_a_live_range_keeps_up_and_leaves_the_focus_alone(stack, page):
    visit(page, stack, "?range=10m", f"b/{quote(ODD, safe='')}")
    page.locator("#hosts a").first.focus()

    stack.centre.call("POST", "results", [result("b", ODD)])

    eventually(lambda: chart_lines(page, "loss")[f"b → {ODD}"], [0], 30)
    expect(page.locator("#hosts a").first).to_be_focused()


def test_families_flip_and_overlay_and_times_follow_the_zone(stack, page):
    visit(page, stack, "?grid=loss")

    page.get_by_role("link", name="IPv6", exact=True).click()
    assert chart_lines(page, "delay")["a → b"] == [30]
    expect(page.locator("#why")).to_have_class("card ok")
    page.get_by_role("link", name="Both").click()
    assert list(chart_lines(page, "delay")) == ["a → b", "b → a", "a → b (IPv6)", "b → a (IPv6)"]

    visit(page, stack, "?start=2026-01-05T10:00:00Z&end=2026-01-05T11:00:00Z")
    page.locator("#span").click()
    page.get_by_label("Time zone", exact=False).last.select_option("Asia/Tokyo")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#span")).to_have_text("2026-01-05 19:00 to 20:00 Asia/Tokyo")
    assert asked(page)["tz"] == "Asia/Tokyo"

    visit(page, stack, "?range=soon&tz=Nowhere&open=x")
    expect(page.locator("#problem")).to_contain_text("range")
    expect(page.get_by_role("dialog")).to_contain_text("names no point")


def test_a_change_of_route_is_marked_and_drawn_before_and_after(stack, page):
    visit(page, stack)

    expect(page.locator("#events [data-kind=failed]")).to_contain_text("1 run failed: <b>refused</b>")
    expect(page.locator("#events [data-kind=mtu]")).to_contain_text("from 9000 to 1500")
    expect(page.locator("#routes")).to_contain_text("1500 this way and 9000 back")
    page.locator("#strip [data-kind=route] a").click()

    expect(page.locator("#routes .differs .address")).to_have_text(["198.51.100.5gone", "198.51.100.9new"])
    expect(page.locator("#routes section.back")).to_contain_text("Unchanged")


def test_a_point_opens_its_run_and_a_bucket_lists_its_runs(stack, page):
    visit(page, stack)
    dialog = page.get_by_role("dialog")

    page.mouse.click(*spot(page, "throughput", 0))
    expect(dialog.locator("pre")).to_have_text(["iperf3 -c 192.0.2.12", "<i>raw words</i>"])
    expect(dialog.locator("tbody tr")).to_have_count(3)
    page.reload()
    expect(dialog).to_contain_text("900 Mbit/s")
    assert serious_faults(page) == []
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "open=" not in url)

    settled(page)
    page.mouse.click(*spot(page, "loss", -1))
    expect(dialog.get_by_role("img", name="Packets by delay")).to_be_visible()

    visit(page, stack, "?range=4d")
    page.mouse.click(*spot(page, "loss", 1))
    expect(dialog).to_contain_text(re.compile(r"stands for \d+ runs|packets lost"))
    dialog.get_by_role("link", name="Zoom in here").click()
    assert length(page) == timedelta(minutes=10)


def test_an_operator_adds_and_removes_a_note(stack, page):
    page.set_extra_http_headers({"Authorization": f"Bearer {stack.token}"})
    visit(page, stack)

    page.mouse.click(*spot(page, "delay", 3))
    page.get_by_role("button", name="Add a note here").click()
    page.get_by_label("Note", exact=True).fill("<b>Optic</b> cleaned")
    page.get_by_role("button", name="Save").click()

    expect(page.locator("#events [data-kind=note]")).to_contain_text("<b>Optic</b> cleaned")
    box = page.locator("#strip [data-kind=note] a").bounding_box()
    assert box["x"] + box["width"] / 2 == pytest.approx(spot(page, "delay", 3)[0], abs=3)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("[data-kind=note]")).to_have_count(0)


def test_the_range_is_shared_as_a_link_files_and_text(stack, page):
    visit(page, stack, "?tz=Asia/Tokyo")
    page.get_by_role("button", name="Share").click()

    def saved(name):
        with page.expect_download() as download:
            page.get_by_role("button", name=name).click()
        return download.value.path().read_bytes()

    expect(page.locator("#share-link")).to_have_value(re.compile(r"tz=Asia%2FTokyo&start=.*Z&end=.*Z"))
    expect(page.locator("#share-summary")).to_have_value(re.compile("^SIMULATED.*lost 61 of 30,800 packets", re.S))
    rows = list(csv.DictReader(saved("CSV of every run").decode().splitlines()))
    assert ({row["test"] for row in rows}, rows[0]["simulated"]) == ({"owamp", "six", "bulk", "path"}, "True")
    assert b"worst_loss_percent" in saved("CSV of the graphs")
    assert json.loads(saved("JSON"))["simulated"] is True
    picture = saved("PNG")
    assert picture.startswith(b"\x89PNG") and len(picture) > 20_000


@pytest.mark.parametrize(("scheme", "width"), [("dark", 390), ("light", 1400)])
def test_the_page_is_accessible_and_fits(stack, page, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 1400})

    visit(page, stack, "?ip=both")

    assert serious_faults(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_test_now_shows_progress_and_the_result(tmp_path, page):
    with running(tmp_path / "data", REAL) as real:
        eventually(lambda: [host["online"] for host in real.centre.call("GET", "hosts")["hosts"]], [True, True])
        page.set_extra_http_headers({"Authorization": f"Bearer {real.token}"})
        visit(page, real, path="one/two")
        page.get_by_role("button", name="Test now").click()
        page.get_by_text("Change settings").click()

        page.get_by_role("dialog").get_by_label("streams").fill("many")
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("many")
        page.get_by_role("dialog").get_by_label("streams").fill("2")
        page.get_by_role("button", name="Start").click()

        expect(page.get_by_role("progressbar")).to_be_visible()
        expect(page.locator("#test-result")).to_contain_text("--parallel 2", timeout=60_000)
        expect(page.locator("#test-status")).to_contain_text("stays out of the history")
        page.goto("about:blank")
