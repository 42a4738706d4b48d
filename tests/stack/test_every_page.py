"""What holds for the pages round the grids: axe-core finds nothing serious, and a phone needs no sideways scroll."""

import pytest
from playwright.sync_api import expect

from benchmarks.running import running
from tests.centre.conftest import result
from tests.centre.people import PASSWORD
from tests.centre.test_routers import period, poll, port
from tests.support import browser_page, eventually, serious_faults

pytestmark = pytest.mark.stack

MESH = """name: Generated data
hosts: {a: 192.0.2.1, b: 192.0.2.2, c: 192.0.2.3}
tests:
  owamp: {kind: latency, mesh: all}
routers:
  west: {address: 198.51.100.1, agent: a, flows: {inside: 192.0.2.0/30}}
"""
PAGES = [
    *("/interfaces", "/interfaces/1", "/flows"),
    *("/reports", "/reports/trend?measure=loss", "/reports/availability", "/reports/incidents", "/reports/mail"),
    *("/incidents", "/incidents/1", "/maintenance", "/maintenance/1", "/notifications"),
    *("/unmatched", "/account", "/users", "/tokens", "/audit", "/no-such-page"),
]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory.mktemp("every") / "data", MESH) as stack:
        call = stack.centre.call
        call("POST", "results", [result(a, b, lost=30 * (b == "c")) for a in "abc" for b in "abc" if a != b])
        call("POST", "readings", [poll(port(out=97, errors=500)), period(("192.0.2.1", "203.0.113.9", 700, 3))])
        call("POST", "users", {"name": "noc", "role": "administrator", "password": PASSWORD})
        call("POST", "maintenance", {"reason": "fibre work", "pairs": [["a", "b"]], "duration": "2h"})
        eventually(lambda: call("GET", "incidents")["total"], 1)
        call("POST", "incidents/1/acknowledge", {"note": "cleaning the optic"})
        yield stack


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_pages_are_accessible_and_fit(stack, scheme, width):
    with browser_page(color_scheme=scheme, viewport={"width": width, "height": 800}) as page:
        page.goto(f"{stack.url}/login")
        faults = {"/login": serious_faults(page)}
        page.locator("[name=username]").fill("noc")
        page.locator("[name=password]").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.wait_for_url(f"{stack.url}/")
        for path in PAGES:
            page.goto(stack.url + path, wait_until="networkidle")
            faults[path] = serious_faults(page)
            if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                faults[path].append("scrolls sideways")

    assert not [f"{path}: {found}" for path, found in faults.items() if found]


def test_the_chosen_theme_outlasts_the_page(stack):
    with browser_page(color_scheme="light") as page:
        page.goto(f"{stack.url}/incidents")
        page.get_by_role("button", name="Switch between light and dark").click()
        page.goto(f"{stack.url}/maintenance")

        expect(page.locator("html")).to_have_css("color-scheme", "dark")
