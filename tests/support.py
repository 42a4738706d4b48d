import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.running import MESHGLASS, clean_environment
from probes.addresses import free_port

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests/data/cases"
RECORDINGS = ROOT / "tests/data/recordings"
PLUGIN = ROOT / "alerts/check_meshglass.py"
CHECK_HTTP = "/usr/lib/nagios/plugins/check_http"


def case(name):
    """A case's text, and what it must give."""
    expected = {one["file"]: one["expect"] for one in json.loads((CASES / "expected.json").read_text())["cases"]}
    return (CASES / name).read_text(), expected[name]


def json_case(name):
    text, expect = case(name)
    return json.loads(text), expect


def recording(name):
    errors = RECORDINGS / f"{name}.stderr"
    return (RECORDINGS / name).read_text() + (errors.read_text() if errors.exists() else "")


def run(*argv, **options):
    options = {"capture_output": True, "text": True, "timeout": 120, "env": clean_environment(), **options}
    return subprocess.run([str(word) for word in argv], **options)


def meshglass(*argv, **options):
    return run(MESHGLASS, *argv, **options)


def plugin(*argv):
    # -I -S: with nothing but the standard library in reach.
    return run(sys.executable, "-I", "-S", PLUGIN, *argv)


def eventually(observe, wanted, timeout_s=90):
    """Real measurements take real time. Waits until observe() gives what is wanted."""
    deadline = time.monotonic() + timeout_s
    while (seen := observe()) != wanted and time.monotonic() < deadline:
        time.sleep(0.25)
    assert seen == wanted


@contextmanager
def real_owampd(address):
    """The reference server, on a free port, which this gives."""
    port = free_port([address])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "owamp-server.conf").touch()
        user = ["-U", "nobody", "-G", "nogroup"] if os.geteuid() == 0 else []
        argv = ["owampd", "-Z", "-S", f"{address}:{port}", "-c", folder, "-d", folder, "-R", folder, *user]
        with subprocess.Popen(argv, stderr=subprocess.DEVNULL, start_new_session=True) as server:
            try:
                eventually(lambda: socket.socket().connect_ex((address, port)), 0, 10)
                yield port
            finally:
                time.sleep(0.2)  # its children tidy their files
                server.terminate()


def descendants(pid):
    """Process id -> command line."""
    found = {}
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, children.read_text().split()):
                found |= {child: Path(f"/proc/{child}/cmdline").read_text()} | descendants(child)
    return found


def states(stack, grid):
    return {
        (cell["source"], cell["dest"]): cell["state"] for cell in stack.centre.call("GET", f"grids/{grid}")["cells"]
    }


def results(stack, query):
    answer = stack.centre.call("GET", f"results?limit=5000&{query}")
    assert answer["next"] is None
    return answer["results"]


@contextmanager
def browser_page(**options):
    """A Chromium page. Any script error, or any request to another host, fails the test."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Chromium is not installed; ./setup.sh --dev installs it"
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    problems = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page(**options)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda m: m.type == "error" and "Failed to load" not in m.text and problems.append(m.text))
        page.on("request", lambda r: r.url.startswith(("http://127.0.0.1", "data:")) or problems.append(r.url))
        yield page
    assert problems == []


def chart_lines(page, metric):
    """What Chart.js is drawing: label -> values, with None at a break."""
    canvas = page.locator(f"[data-metric={metric}] canvas").first
    return canvas.evaluate(
        """canvas => Object.fromEntries((Chart.getChart(canvas)?.data.datasets ?? [])
             .filter(set => set.role === "main").map(set => [set.label, set.data.map(point => point.value ?? null)]))"""
    )


def serious_faults(page):
    """What axe-core finds serious or critical on the page as it stands."""
    from axe_playwright_python.sync_playwright import Axe

    violations = Axe().run(page).response["violations"]
    serious = (one for one in violations if one["impact"] in ("serious", "critical"))
    return [(one["id"], [node["html"][:200] for node in one["nodes"][:3]]) for one in serious]
