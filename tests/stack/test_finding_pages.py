"""Findings and the topology in real Chromium. The results are generated, and the centre's own diagnosis reads them."""

import re

import pytest
from playwright.sync_api import expect

from benchmarks.running import running
from tests.centre.traced import CORE, CORE_BACK, EASTWARD, MESH, probes, traces
from tests.support import browser_page, eventually, serious_faults

pytestmark = pytest.mark.stack

ODD = "<img src=x> & 'é'"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    mesh = MESH.replace("every: 60s", "every: 5s").replace("confirm: 1", "confirm: 1, stale_after: 1h")
    with running(tmp_path_factory.mktemp("findings") / "data", mesh) as stack:
        history = [one for ago_s in range(100, -1, -5) for one in probes(ago_s)]
        assert stack.centre.call("POST", "results", [*traces(120), *traces(), *history])["rejected"] == []
        eventually(lambda: len(stack.centre.call("GET", "findings")["findings"]), 1)
        yield stack


@pytest.fixture(scope="module")
def shared_page():
    with browser_page(viewport={"width": 1400, "height": 900}) as page:
        yield page


@pytest.fixture
def page(shared_page):
    yield shared_page
    shared_page.unroute_all()
    shared_page.set_extra_http_headers({})


def lit(page):
    return page.locator(".cell.picked").evaluate_all("cells => cells.map(c => c.dataset.source + c.dataset.dest)")


def test_a_finding_leads_to_its_suspects_its_paths_and_back(stack, page):
    page.goto(f"{stack.url}/findings")
    page.locator("#open .summary").click()

    expect(page.locator("#facts")).to_contain_text("Packet loss")
    expect(page.locator("#evidence")).to_contain_text("6 paths")
    expect(page.locator("#map .link.is-suspect")).to_have_attribute("data-link", CORE)
    expect(page.locator("#confirm .confirm")).to_be_attached()
    page.get_by_role("link", name="a → c").click()
    assert "start=" in page.url
    expect(page.locator("#shares [data-verdict=suspect]")).to_contain_text("✕ suspect")
    page.locator("#findings a").click()
    page.wait_for_url("**/findings/1")


def test_a_link_lights_its_cells_a_cell_shows_its_path_and_the_url_keeps_both(stack, page):
    eastward = ["".join(pair) for pair in EASTWARD]
    page.goto(f"{stack.url}/topology")
    page.locator("#map .link.is-suspect").press("Enter")
    eventually(lambda: lit(page), eastward)

    page.locator(".cell[data-source=e][data-dest=a]").click()
    expect(page.locator("#map .link.lit")).to_have_count(4)
    expect(page.locator(f'#map [data-link="{CORE_BACK}"]')).to_have_class(re.compile(r"\blit\b"))
    expect(page.locator("#detail")).to_contain_text("e → Silent hop")
    page.reload()
    eventually(lambda: lit(page), ["ea"])
    page.go_back()
    eventually(lambda: lit(page), eastward)


def test_a_choice_that_is_gone_leaves_the_map(stack, page):
    page.goto(f"{stack.url}/topology?link=10.0.0.1,10.0.0.2")

    expect(page.locator("#chosen")).to_contain_text("no route has a link")
    expect(page.locator("#map .node.host")).to_have_count(5)


def test_an_operator_names_a_link_in_place_and_the_name_stays_text(stack, page):
    page.set_extra_http_headers({"Authorization": f"Bearer {stack.token}"})
    page.goto(f"{stack.url}/topology?link={CORE}")
    page.get_by_label("Name of this link").fill(ODD)
    page.keyboard.press("Enter")

    expect(page.locator("#map text.blame")).to_contain_text(ODD)
    expect(page.locator("#findings")).to_contain_text(ODD)


def test_no_findings_is_not_said_when_nothing_is_looking(stack, page):
    page.route("**/api/v1/findings?*", lambda route: route.fulfill(json={"findings": [], "checked_ago_s": 900}))
    page.goto(f"{stack.url}/findings")
    expect(page.locator("#not-looking")).to_contain_text("not running")
    expect(page.locator("#open")).to_have_text("Not known.")

    idle = {"findings": [], "checked_ago_s": 1, "checked_paths": 0}
    page.route("**/api/v1/findings?*", lambda route: route.fulfill(json=idle))
    page.reload()
    expect(page.locator("#not-looking")).to_contain_text("No path has fresh results")
    expect(page.locator("#open")).to_have_text("Not known.")

    page.route("**/api/v1/findings?*", lambda route: route.abort())
    page.reload()
    expect(page.locator("#offline")).to_contain_text("the server does not answer")
    expect(page.locator("#open")).to_contain_text("Not known")


def test_the_list_counts_links_as_the_summary_does_and_gives_a_bound_as_a_bound(stack, page):
    answer = stack.centre.call("GET", "findings")
    steps = [("a", "c"), ("b", "c"), ("c", "d")]
    answer["findings"][0] |= {"suspects": [{"from": x, "to": y} for x, y in steps], "may_be_older": True}
    answer["findings"][0] |= {"suspect_names": list(map(" → ".join, steps))}
    page.route("**/api/v1/findings?*", lambda route: route.fulfill(json=answer))
    page.goto(f"{stack.url}/findings")

    expect(page.locator("#open")).to_contain_text("Links a → c, c → d")
    expect(page.locator("#open")).to_contain_text("or earlier (at least")


def test_a_family_without_traces_says_so(stack, page):
    page.goto(f"{stack.url}/topology?ip=6")

    expect(page.locator("#untraced")).to_contain_text("No test traces routes over IPv6")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1400), ("dark", 390)])
def test_the_pages_are_accessible_and_fit(stack, page, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    ready = {"/findings": "#open .summary", "/findings/1": "#map .link", f"/topology?link={CORE}": ".cell.picked"}
    for path, drawn in ready.items():
        page.goto(stack.url + path)
        page.locator(drawn).first.wait_for(state="attached")

        assert serious_faults(page) == [], path
        assert not page.evaluate("document.documentElement.scrollWidth > innerWidth"), path
