"""The operator's day in real Chromium, on generated results."""

import signal

import psutil
import pytest
from playwright.sync_api import expect

from benchmarks.running import running
from tests.centre.conftest import result
from tests.centre.people import PASSWORD
from tests.support import browser_page

pytestmark = pytest.mark.stack

ODD = "<img src=x> & 'é' \"|;"
MESH = f"""name: Generated data
hosts:
  a: 192.0.2.1
  b: 192.0.2.2
  c: {{address: 192.0.2.3, site: '{ODD.replace("'", "''")}'}}
  d: 192.0.2.4
tests:
  owamp: {{kind: latency, mesh: all}}
grids:
  loss: {{test: owamp, stale_after: 10m}}
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory.mktemp("incidents") / "data", MESH) as stack:
        results = [result(a, b, lost=30 * (b == "c")) for a in "abcd" for b in "abcd" if a != b]
        stack.centre.call("POST", "results", results)
        stack.centre.call("POST", "users", {"name": "night-shift", "role": "operator", "password": PASSWORD})
        yield stack


def test_an_operator_takes_an_incident_and_the_wall_shows_it(stack):
    with browser_page() as page:
        page.goto(f"{stack.url}/incidents")
        page.get_by_role("link", name=f"Packet loss into site {ODD}").click()
        page.get_by_role("link", name="Log in as an operator").click()
        page.locator("[name=username]").fill("night-shift")
        page.locator("[name=password]").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.get_by_label("Note").fill("<b>cleaning</b> the optic")
        page.get_by_role("button", name="Acknowledge", exact=True).click()
        expect(page.get_by_label("Owner")).to_have_value("night-shift")
        page.get_by_label("Ticket").fill("https://tickets.example.net/42")
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#timeline")).to_contain_text("tickets.example.net/42")
        expect(page.locator("#cells li")).to_have_count(3)

        page.goto(f"{stack.url}/wall")

        expect(page.locator("#incidents")).to_contain_text("Acknowledged by night-shift")
        expect(page.locator("#incidents")).to_contain_text("<b>cleaning</b> the optic")


def test_a_stopped_scheduler_covers_the_wall_within_30_seconds(stack):
    (beat,) = (child for child in psutil.Process(stack.process.pid).children() if "beat" in child.cmdline())
    with browser_page() as page:
        page.goto(f"{stack.url}/wall")
        beat.send_signal(signal.SIGSTOP)
        try:
            expect(page.get_by_role("alert")).to_contain_text("the scheduler", timeout=30_000)
        finally:
            beat.send_signal(signal.SIGCONT)

        expect(page.get_by_role("alert")).to_be_hidden(timeout=20_000)
