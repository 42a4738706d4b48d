"""Maintenance from real Chromium and the real command line, on generated results."""

import json
import re

import pytest
from playwright.sync_api import expect

from benchmarks.running import running
from tests.centre.conftest import result
from tests.support import browser_page, meshglass, states

pytestmark = pytest.mark.stack

ODD = "<img src=x> & 'é' #?%"
PASSWORD = "only for this test"
MESH = f"""name: Generated data
hosts:
  a: {{address: 192.0.2.1, site: X}}
  b: 192.0.2.2
  "{ODD}": 192.0.2.3
tests:
  owamp: {{kind: latency, mesh: all}}
grids:
  loss: {{test: owamp, warning: 0.1%, critical: 1%, stale_after: 1h}}
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory.mktemp("maintenance") / "data", MESH) as stack:
        stack.centre.call("POST", "results", [result("a", ODD, lost=300)])
        stack.centre.call("POST", "users", {"name": "noc", "password": PASSWORD, "role": "operator"})
        yield stack


def test_an_operator_plans_changes_and_ends_windows_in_the_browser(stack):
    with browser_page(timezone_id="Asia/Kolkata") as page:
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"{stack.url}/maintenance?source=a&dest=b")
        page.get_by_role("link", name="Log in as an operator").click()
        page.get_by_label("Name").fill("noc")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        preview = page.locator("#preview")
        expect(preview).to_contain_text("Pair a ↔ b: 2 cells")
        expect(page.get_by_label("Time zone")).to_have_value(re.compile("Asia/(Kolkata|Calcutta)"))

        page.get_by_role("button", name="Remove: Pair a ↔ b").click()
        page.locator("[data-adds=hosts]").select_option(ODD)
        page.get_by_label("Reason").fill("<b>optics</b>")
        page.get_by_role("button", name="Create window").click()
        expect(page.get_by_label("In force now")).to_contain_text(re.compile("<b>optics</b>.*by noc.*<img src=x>"))
        page.goto(f"{stack.url}/grids/loss")
        expect(page.locator(".cell.maintenance")).to_have_count(4)
        page.locator(".cell.maintenance", has_text="50%").click()
        expect(page.locator("#why")).to_contain_text("(<b>optics</b>); it would be critical")

        page.goto(f"{stack.url}/maintenance")
        page.get_by_role("link", name="Edit").click()
        page.get_by_label("Lasts").fill("2")
        expect(preview).to_contain_text("'2' needs a unit")
        page.get_by_label("Lasts").fill("2h")
        page.get_by_role("combobox", name="Repeat").select_option("monthly")
        page.get_by_label("Days of the month").fill("second Tuesday")
        page.get_by_label("Start").fill(page.get_by_label("Start").input_value()[:11] + "22:00")
        expect(preview.locator("tbody tr").last).to_contain_text(
            re.compile("Tue .* 22:00 to 00:00Tue .* 16:30 to 18:30")
        )
        page.get_by_role("button", name="Save changes").click()
        expect(page.locator(".window")).to_contain_text("Monthly on the second Tuesday, 22:00 for 2 h")
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_label("Past", exact=True)).to_contain_text("cancelled")

    assert states(stack, "loss")["a", ODD] == "critical"


def test_the_commands_make_change_and_end_a_window(stack):
    def command(*words):
        return meshglass("maintenance", *words, "--data", stack.data.path)

    def covered():
        return {pair for pair, state in states(stack, "loss").items() if state == "maintenance"}

    made = json.loads(command("add", "--site", "X", "--for", "2h", "--reason", "new NIC", "--json").stdout)
    assert len(covered()) == made["cells"] == 4
    assert "Covers pair b ↔ a: 2 cells" in command("edit", made["id"], "--pair", "b", "a").stdout
    assert covered() == {("a", "b"), ("b", "a")}
    assert "(current), by admin: new NIC" in command("list").stdout
    assert "(past)" in command("end", made["id"]).stdout
    assert covered() == set()

    refused = command("add", "--site", "x", "--for", "2h", "--reason", "new NIC")
    assert (refused.returncode, refused.stderr) == (1, "error: unknown site 'x'. Did you mean 'X'?\n")
