"""Trying a threshold and accepting a baseline, in real Chromium and on the command line. The results are generated."""

import json

import pytest
from playwright.sync_api import expect

from benchmarks.running import running
from tests.centre.conftest import result
from tests.support import browser_page, meshglass, states

pytestmark = pytest.mark.stack

ODD, PASSWORD = "<img src=x> & 'é' #?%", "a phrase for this test"
MESH = f"""hosts: {{a: 192.0.2.1, "{ODD}": 192.0.2.2}}
tests: {{owamp: {{kind: latency, mesh: all}}}}
grids:
  "delay #1": {{test: owamp, metric: delay, warning: baseline + 5ms}}
"""


def test_an_operator_previews_a_limit_and_accepts_a_new_normal(tmp_path):
    with running(tmp_path / "data", MESH) as stack, browser_page() as page:
        delays = [result("a", ODD, ago_s=60 * n, delay_ms={"median": 20 if n in (0, 9) else 12}) for n in range(20)]
        stack.centre.call("POST", "results", delays)
        where = ("--data", stack.data.path)
        meshglass("user", "add", "noc", "--role", "operator", "--password-file", "-", *where, input=PASSWORD)
        page.goto(f"{stack.url}/grids/delay%20%231")
        page.get_by_role("link", name="Thresholds").click()
        page.get_by_role("link", name="Log in as an operator").click()
        page.get_by_label("Name").fill("noc")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()

        page.locator("[name=warning]").fill("70% of baseline")
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("#trial .error")).to_contain_text("points the wrong way")
        page.locator("[name=warning]").fill("25ms")
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("#totals tbody tr").first.locator("td")).to_have_text(["2", "0"])
        expect(page.locator("#paths a")).to_have_text(f"a → {ODD}")

        changed = tmp_path / "changed.yaml"
        changed.write_text(MESH.partition("grids:")[0] + page.locator("#lines").inner_text())
        (previewed,) = json.loads(meshglass("preview", changed, "--json", *where).stdout)["grids"]
        assert (previewed["present"]["alarms"], previewed["proposed"]["alarms"]) == (2, 0)

        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Accept").click()
        expect(page.get_by_text("No path is past its limits")).to_be_visible()
        done = meshglass("accept-baseline", "delay #1", "--source", "a", "--value", "12ms", *where)
        assert done.stdout == f"a -> {ODD}: 12 ms (was 20)\n"
        assert states(stack, "delay%20%231")["a", ODD] == "warning"
