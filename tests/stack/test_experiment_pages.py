"""An experiment from the form to its verdict, by real agents on loopback; and the pages beside it."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from benchmarks.running import running
from tests.centre.conftest import result
from tests.centre.people import PASSWORD
from tests.support import browser_page, eventually, meshglass, serious_faults

pytestmark = pytest.mark.stack

MESH = """name: Generated data
hosts:
  a: 127.0.0.1
  b: 127.0.0.2
  c: {address: 192.0.2.3, agent: false, capacity: 1Gbps}
  d: {address: 192.0.2.4, agent: false, capacity: 1Gbps}
tests:
  owamp: {kind: latency, mesh: [c, d]}
"""
FILE = """name: <b>streams</b>
paths: [a -> b]
settings: {duration: 1s, bandwidth: 10Mbps}
vary: {%s}
repeats: 1
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiments")
    (folder / "policy.yaml").write_text("permit: [capture]\n")
    with running(folder / "data", MESH, environment={"MESHGLASS_POLICY": str(folder / "policy.yaml")}) as stack:
        call = stack.centre.call
        call("POST", "users", {"name": "noc", "role": "operator", "password": PASSWORD})
        minutes = [(ends, minute) for ends in ("cd", "dc") for minute in range(120)]
        call("POST", "results", [result(*ends, 60 * at, lost=6 * (ends == "cd" and at < 60)) for ends, at in minutes])
        eventually(
            lambda: call("POST", "experiments?dry_run=true", (FILE % "streams: [1, 2]").encode())["refusals"], []
        )
        yield stack


def is_usable(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth <= innerWidth", timeout=5000)
    assert serious_faults(page) == []
    return True


def test_an_experiment_is_planned_run_and_shown(stack):
    with browser_page() as page:
        page.goto(f"{stack.url}/login?next=/experiments/new")
        page.locator("[name=username]").fill("noc")
        page.locator("[name=password]").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="File", exact=True).click()
        page.locator("#text").fill(FILE % "congestion: [cubic, nosuch]")
        expect(page.locator("#plan")).to_contain_text("nosuch")
        expect(page.locator("#start")).to_be_disabled()
        page.locator("#text").fill(FILE % "streams: [1, 2]")
        expect(page.locator("#start")).to_be_enabled()
        expect(page.locator("#plan")).to_contain_text("2.5 MB")
        assert is_usable(page)

        page.locator("#start").click()

        expect(page.locator("#delete")).to_be_visible(timeout=120_000)
        expect(page.locator("h1")).to_contain_text("<b>streams</b>")
        expect(page.locator("#headline")).to_contain_text("Too few runs to tell")
        expect(page.locator("#runs tbody tr")).to_have_count(2)
        assert is_usable(page)
        page.goto(f"{stack.url}/experiments")
        expect(page.locator("main")).to_contain_text("Too few runs to tell")
        assert is_usable(page)

    for trial in stack.centre.call("GET", "experiments/1")["trials"]:
        took = {effect["setting"]: effect["took"] for effect in trial["result"]["effects"]}
        assert took["streams"] and trial["result"]["at_rest"]["sent"] and trial["result"]["under_load"]["sent"]


def test_the_two_sides_of_a_moment_are_shown(stack):
    moment = (datetime.now(UTC) - timedelta(hours=1)).strftime("%FT%TZ")
    with browser_page() as page:
        page.goto(f"{stack.url}/pairs/c/d/compare?at={moment}")

        expect(page.locator("#headline")).to_contain_text("Worse after: loss (c → d)", timeout=30_000)
        assert is_usable(page)


def test_the_what_if_starts_from_measurements_and_follows_edits(stack):
    stack.centre.call("POST", "results", [result("c", "d", lost=6), result("d", "c")])
    with browser_page() as page:
        page.goto(f"{stack.url}/pairs/c/d")
        page.locator("#whatif").scroll_into_view_if_needed()
        expect(page.locator("#whatif [name=rtt]")).to_have_value("24.4 ms")
        expect(page.locator("#whatif-answer")).to_contain_text("limited by loss")

        for name, text in {"rtt": "50ms", "loss": "0.0046%", "mss": "1460"}.items():
            page.locator(f"#whatif [name={name}]").fill(text)
        page.locator("#whatif [name=congestion]").select_option("reno")
        page.get_by_role("button", name="Predict").click()

        expect(page.locator("#whatif-answer")).to_contain_text("42.2 Mbit/s")


@pytest.mark.skipif(os.geteuid() != 0, reason="tcpdump needs CAP_NET_RAW")
def test_a_capture_is_saved_and_plotted(stack, tmp_path):
    words = ["iperf3", "a", "b", "duration=1s", "bandwidth=10Mbps", "--capture-file", tmp_path / "run.pcap"]
    done = meshglass("run", *words, "--data", stack.data.path)
    assert done.returncode == 0, done.stderr
    (run,) = stack.centre.call("GET", "captures")["captures"]

    with browser_page() as page:
        page.goto(f"{stack.url}/runs/{run['id']}/capture")

        expect(page.locator("#summary")).to_contain_text("1 stream delivered")
        expect(page.locator("#plot canvas")).to_be_visible()
        assert is_usable(page)
    assert 0 < (tmp_path / "run.pcap").stat().st_size < 200_000  # headers, and none of the 1.25 MB of data
