"""Every tool through real agents, on schedule and on demand, with a host that runs no agent."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from benchmarks.running import MESHGLASS, running
from probes.addresses import free_port
from tests.support import browser_page, eventually, meshglass, results

pytestmark = pytest.mark.stack

FAR = "127.0.0.9"
SMALL = "duration: 1s, bandwidth: 20Mbps, every: 10m"
MESH = """\
hosts:
  a: 127.0.0.1
  b: 127.0.0.2
  far: {{address: {far}, agent: false, owamp_port: {owamp}, twamp_port: {twamp}, iperf3_port: {iperf3}}}
tests:
  owamp: {{kind: latency, mesh: [a, far], every: 5s, dscp: scavenger, padding: 100}}
  twamp: {{kind: rtt, tool: twamp, from: a, to: [b, far], every: 10s}}
  light: {{kind: rtt, tool: twamp-light, from: a, to: b, every: 10s}}
  iperf3: {{kind: throughput, mesh: [a, far], streams: 2, {small}}}
  iperf2: {{kind: throughput, tool: iperf2, from: a, to: b, {small}}}
  nuttcp: {{kind: throughput, tool: nuttcp, from: b, to: a, {small}}}
  mtu: {{kind: trace, tool: tracepath, from: a, to: far, every: 10s}}
  web: {{kind: http, from: a, to: far, port: {http}, every: 10s}}
  tcp: {{kind: plugin, plugin: web-port, from: a, to: far, every: 10s}}
"""
POLICY = """\
rules: [{{from: 127.0.0.0/8, max_rate: 100Mbps}}]
plugins:
  web-port: [/usr/lib/nagios/plugins/check_tcp, -H, "{{address}}", -p, "{http}"]
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, first = tmp_path_factory.mktemp("kit"), free_port([FAR])
    ports = {name: str(first + n) for n, name in enumerate(["owamp", "twamp", "iperf3", "http"])}
    (folder / "policy.yaml").write_text(POLICY.format(**ports))
    (folder / "www").mkdir()
    mesh = MESH.format(far=FAR, small=SMALL, **ports)
    if shutil.which("owping"):
        mesh += "  owping: {kind: latency, tool: owping, mesh: [a, b], every: 10s}\n"
    with ExitStack() as cleanup:
        for argv in (
            [MESHGLASS, "responder", "--listen", FAR, "--owamp-port", ports["owamp"], "--twamp-port", ports["twamp"]],
            ["iperf3", "--server", "--bind", FAR, "--port", ports["iperf3"]],
            [sys.executable, "-m", "http.server", "--bind", FAR, "--directory", folder / "www", ports["http"]],
        ):
            server = cleanup.enter_context(subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
            cleanup.callback(server.terminate)
        with running(folder / "data", mesh, environment={"MESHGLASS_POLICY": str(folder / "policy.yaml")}) as stack:
            yield stack


def not_ok(stack):
    names = [grid["name"] for grid in stack.centre.call("GET", "grids")["grids"]]
    cells = ((name, cell) for name in names for cell in stack.centre.call("GET", f"grids/{name}")["cells"])
    return [(name, cell["source"], cell["reason"]) for name, cell in cells if cell["state"] != "ok"]


def run(stack, *argv):
    return meshglass("run", *argv, "--data", stack.data.path)


def test_every_tool_turns_its_grids_green_and_keeps_its_output(stack):
    eventually(lambda: not_ok(stack), [])

    (back,) = results(stack, "test=iperf3&source=far&raw=true")
    assert "--reverse" in back["command"]
    assert '"sum_received"' in back["output"]
    assert "command" not in results(stack, "test=tcp&source=a&raw=true&start=2020-01-01T00:00:00Z")[0]


@pytest.mark.parametrize(
    ("argv", "field"),
    [
        (["throughput", "b", "far", "duration=1s", "bandwidth=10M", "protocol=udp"], "jitter_ms"),
        (["latency", "far", "b", "duration=5s"], "histogram"),
        (["ping", "b", "a"], "ipdv_ms"),
    ],
)
def test_a_test_between_any_two_hosts_from_a_third_place(stack, argv, field):
    done = run(stack, *argv, "--json")

    result = json.loads(done.stdout)["result"]
    assert (done.returncode, result["source"], result["dest"], result["lost"]) == (0, argv[1], argv[2], 0)
    assert field in result
    assert "waiting for its slot" in done.stderr


def test_a_hosts_refusal_says_why(stack):
    done = run(stack, "iperf3", "a", "far", "bandwidth=1G")

    assert done.returncode == 1
    assert "a's policy allows up to 100 Mbit/s, not 1 Gbit/s" in done.stderr


def test_the_calendar_the_hosts_facts_and_service_graphs_show(stack):
    with browser_page() as page:
        page.goto(f"{stack.url}/calendar")
        assert page.locator(".strip rect.scheduled").count() >= 8
        page.get_by_role("link", name="a", exact=True).click()
        expect(page.get_by_role("row", name="iperf3 version")).to_contain_text("3.")
        page.goto(f"{stack.url}/pairs/a/far")
        for metric in ("time", "value"):
            expect(page.locator(f"[data-metric={metric}] h2")).to_contain_text("IPv4")

    doctor = meshglass("doctor", "--server", stack.url, "--host", "a")
    assert (doctor.returncode, doctor.stderr) == (0, "")
