"""A private site from its first user on, through the command line, Chromium and check_http."""

import csv
import io
import json

import pytest
from playwright.sync_api import expect

from benchmarks.running import running
from tests.centre.conftest import MESH, clean_results
from tests.support import CHECK_HTTP, browser_page, meshglass, run

pytestmark = pytest.mark.stack

PASSWORD = "fibre under the härbour"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory.mktemp("logins") / "data", MESH, environment={"MESHGLASS_PRIVATE": "true"}) as stack:
        stack.centre.call("POST", "results", clean_results())
        yield stack


def command(stack, *words, **options):
    done = meshglass(*words, "--data", stack.data.path, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_first_administrator_logs_in_and_sets_up_a_wall(stack, tmp_path):
    (tmp_path / "password").write_text(f"{PASSWORD}\r\n", "utf-8-sig")
    with browser_page() as page:
        page.goto(f"{stack.url}/tokens")
        expect(page.locator("pre")).to_contain_text("meshglass user add")
        command(stack, "user", "add", "noc", "--role", "administrator", "--password-file", tmp_path / "password")
        page.get_by_label("Name").fill("noc")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()

        page.get_by_label("Name").fill("lobby")
        page.get_by_role("button", name="Make token").click()
        expect(page.get_by_label("A wall's address")).to_be_visible()
        address = page.get_by_label("A wall's address").input_value()
        page.locator(".user-menu summary").click()
        page.get_by_role("button", name="Log out").click()
        expect(page).to_have_url(f"{stack.url}/login")

        page.goto(f"{address}&grid=loss")
        expect(page.locator("#updated")).to_contain_text("Updated")
        expect(page.locator(".cell.ok")).to_have_count(6)
        assert (page.url, page.evaluate("document.cookie + document.referrer")) == (f"{stack.url}/wall?grid=loss", "")
        command(stack, "api-token", "revoke", "lobby")
        expect(page.locator("#offline")).to_contain_text("revoked", timeout=30_000)

    rows = csv.DictReader(io.StringIO(command(stack, "audit", "--actor", "noc", "--start", "1h", "--csv")))
    assert [row["action"] for row in rows] == ["login.end", "token.create", "login.succeed"]


def test_a_token_as_the_basic_password_serves_check_http_and_a_wall(stack):
    token = command(stack, "api-token", "create", "nagios", "--expires-in", "1d").strip()
    check = [CHECK_HTTP, "-I", "127.0.0.1", "-p", stack.url.rpartition(":")[2], "-u", "/nagios/loss"]

    assert ["401" in run(*check).stdout, run(*check, "-a", f"any:{token}").returncode] == [True, 0]
    with browser_page() as page:
        wall = page.context.browser.new_page()
        wall.goto(stack.url.replace("//", f"//any:{token}@") + "/wall")
        expect(wall.locator("#updated")).to_contain_text("Updated")
    assert "nagios  read" in command(stack, "api-token", "list")


def test_users_from_the_command_line(stack):
    command(stack, "user", "add", "night-shift", "--password-file", "-", input=PASSWORD)
    command(stack, "user", "role", "night-shift", "operator")
    command(stack, "user", "disable", "night-shift")

    listed = json.loads(command(stack, "user", "list", "--json"))["users"][0]
    unasked = meshglass("user", "password", "night-shift", "--data", stack.data.path, input="")

    assert (listed["name"], listed["role"], listed["enabled"]) == ("night-shift", "operator", False)
    assert (unasked.returncode, "give --password-file" in unasked.stderr) == (1, True)
    assert command(stack, "user", "remove", "night-shift") == "Removed night-shift\n"
