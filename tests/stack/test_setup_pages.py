"""From one host to a measured grid, in real Chromium, with real agents on loopback."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from benchmarks.running import MESHGLASS, clean_environment, running
from meshglass.cli.mesh import stored_mesh
from tests.pure.test_directory import published
from tests.pure.test_formats import served
from tests.support import browser_page, descendants, eventually, meshglass, serious_faults, states

pytestmark = pytest.mark.stack

MESH = "# The first host\nhosts:\n  a: 127.0.0.1  # beside the centre\n"
PLACED = """hosts:
  a: {address: 127.0.0.1, location: [52, 5]}
  b: {address: 127.0.0.2, agent: false, location: [40, -4]}
  c: {address: 127.0.0.3, agent: false}
tests:
  never: {kind: rtt, from: b, to: a}
  near: {kind: rtt, from: a, to: c, count: 2, every: 5s}
"""
ODD, PASSWORD = "<b>no: 'é' #1", "a phrase for this test"


@contextmanager
def pasted(line, home):
    path = f"{Path(MESHGLASS).parent}:{os.environ['PATH']}"
    environment = clean_environment() | {"HOME": str(home), "XDG_STATE_HOME": str(home), "PATH": path}
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE, text=True, env=environment, start_new_session=True) as shell:
        try:
            shell.stdin.write(line + "\n")
            shell.stdin.close()
            yield shell
        finally:
            os.killpg(shell.pid, signal.SIGTERM)


def sound(page):
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert serious_faults(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def apply(page, button, change):
    page.get_by_role("button", name=button).click()
    expect(page.locator("#review")).to_contain_text(change)
    with page.expect_navigation():
        page.get_by_role("button", name="Apply").click()


def add_a_far_host(stack, page):
    """Found in a directory, added in two clicks, measured, and drawn on the map."""
    stack.centre.call("PUT", "mesh?force=true", PLACED.encode())
    far = {"name": "far", "label": ODD, "ipv4": "127.0.0.9", "location": [35, 139]}
    with served({"/directory.json": published(far)}) as (url, _):
        page.goto(f"{stack.url}/directory")
        page.get_by_label("URL").fill(url)
        page.get_by_role("button", name="Read it").click()
        page.get_by_role("link", name="Far", exact=True).click()
    page.get_by_role("link", name="Add to a test").click()
    page.get_by_role("button", name="Apply").click()
    page.wait_for_url("**/hosts/far")
    eventually(lambda: states(stack, "near-rtt")["a", "far"], "ok")

    page.goto(f"{stack.url}/hosts")
    expect(page.locator("#chosen li")).to_have_text(["\N{EN DASH}b → a"])
    expect(page.locator("#legend")).to_contain_text("OK 1◆ 1 host at other sites")
    page.get_by_label("Search hosts").fill("0.0.9")
    expect(page.locator("#chosen h2")).to_have_text("Every path on the map is OK")
    page.locator("#map").click()
    expect(page.locator("#chosen li")).to_have_text([ODD, f"✓a → {ODD}"])
    assert serious_faults(page) == []


def test_an_administrator_builds_a_mesh_in_the_browser(tmp_path):
    with running(tmp_path / "data", MESH) as stack, browser_page(viewport={"width": 390, "height": 800}) as page:
        where = ("--data", str(stack.data.path))
        meshglass("user", "add", "noc", "--role", "administrator", "--password-file", "-", *where, input=PASSWORD)
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"{stack.url}/setup")
        page.get_by_label("Name").fill("noc")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()

        page.get_by_role("link", name="Add a second host").click()
        page.locator("[name=name]").fill(ODD)
        page.locator("[name=address]").fill("127.0.0.2:80")
        page.get_by_role("button", name="Review").click()
        expect(page.locator("[data-field=address] .error")).to_contain_text("not an IP address")
        page.locator("[name=address]").fill("127.0.0.2")
        apply(page, "Review", f"+ host {ODD}")

        # `up` gives a loopback host an agent of its own, which the pasted one replaces.
        eventually(lambda: all(one["online"] for one in stack.centre.call("GET", "hosts")["hosts"]), True)
        page.locator("#join").evaluate("details => details.open = true")
        page.get_by_role("button", name="Get the line").click()
        expect(page.locator("#line pre")).to_contain_text(stack.url)
        with pasted(page.locator("#line pre").inner_text(), tmp_path) as shell:
            expect(page.locator("#joined")).to_contain_text("has joined", timeout=60_000)
            (token,) = tmp_path.glob(".meshglass-*.token")
            assert token.stat().st_mode & 0o077 == 0
            assert token.read_text().strip() not in "".join(descendants(shell.pid).values())

            page.goto(f"{stack.url}/setup/tests")
            page.locator("[name=name]").fill("owamp")
            page.locator("[name=every]").fill("5s")
            page.get_by_role("button", name="Review").click()
            expect(page.locator("#review")).to_contain_text("Disk: about")
            sound(page)
            apply(page, "Review", "start measuring 2 pairs")
            sound(page)
            eventually(lambda: set(states(stack, "owamp-loss").values()), {"ok"})

            page.goto(f"{stack.url}/hosts")
            page.get_by_label("Search hosts").fill("0.0.2")
            page.reload()
            expect(page.locator(".hosts tbody th:visible")).to_have_text([ODD])
            sound(page)
            page.get_by_role("link", name=ODD).click()
            expect(page.locator("#paths a[href$='grid=owamp-loss'] .ok")).to_have_count(2)
            sound(page)

        page.goto(f"{stack.url}/grids/owamp-delay/thresholds")
        page.locator("[name=warning]").fill("20ms")
        apply(page, "Save", "warning 150.0 -> 20.0")
        page.goto(f"{stack.url}/setup/dashboards")
        page.locator("[name=name]").fill("core")
        page.get_by_label("owamp-loss").check()
        apply(page, "Review", "+ dashboard core")
        page.get_by_role("link", name="owamp", exact=True).click()
        apply(page, "Remove", "- dashboard core")

        page.get_by_role("link", name="File", exact=True).click()
        text = page.locator("textarea").input_value()
        assert text.startswith(MESH)
        page.locator("textarea").fill("oops: 1\n" + text)
        page.get_by_role("button", name="Review").click()
        expect(page.locator(".error")).to_contain_text("Line 1: oops: unknown key")
        page.locator("textarea").fill(text + "# Later\n")
        apply(page, "Review", "comments or layout only")
        page.get_by_role("link", name="History").click()
        page.get_by_role("link", name="Revision 3").click()
        sound(page)
        apply(page, "Restore", "+ test owamp")

        def command(*argv):
            return CliRunner().invoke(stored_mesh, [*argv, *where], catch_exceptions=False).stdout

        assert re.search(r"8 .* noc +restore", command("history"))
        assert command("restore", "2").endswith("Restored\n")
        assert (exported := command("export")) == MESH + f'  "{ODD}": 127.0.0.2\n'
        assert "would undo edits" in meshglass("apply", tmp_path / "data.yaml", *where).stderr

        add_a_far_host(stack, page)
        command("restore", "2")

    with running(tmp_path / "data", MESH) as stack:
        assert stack.centre.call("GET", "mesh")["text"] == exported
