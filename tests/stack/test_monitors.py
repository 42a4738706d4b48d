"""Real Nagios and Icinga, on generated configuration, watching a lab whose names are as awkward as a mesh allows."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack

import pytest

from alerts.monitoring.objects import object_name
from benchmarks.running import MESHGLASS, clean_environment, running
from tests.stack.monitors import Icinga, Nagios, scratch
from tests.support import CHECK_HTTP, eventually, meshglass, plugin, run, states

pytestmark = pytest.mark.stack

ODD = "|;'\" $(touch ran) `touch ran` $USER1$ a!b <b>é,#% \\n\\"
GRID, SITE, HOST = f"loss{ODD}", f"East{ODD}", f"far{ODD}"
MESH = f"""\
name: {json.dumps(ODD)}
hosts:
  h1: {{address: 192.0.2.2, site: West, label: {json.dumps("two" + chr(10) + ODD)}}}
  h3: {{address: 203.0.113.2, site: {json.dumps(SITE)}}}
  {json.dumps(HOST)}: {{address: 192.0.2.6, agent: false}}
tests:
  owamp: {{kind: latency, mesh: [h1, h3], every: 5s, packets_per_second: 50}}
  ping: {{kind: rtt, from: h1, to: {json.dumps(HOST)}, every: 5s, count: 3}}
grids:
  {json.dumps(GRID)}: {{test: owamp, metric: loss, warning: 0.1%, critical: 1%, window: 10s, stale_after: 1m}}
  rtt: {{test: ping, metric: rtt, warning: 2s, critical: 3s, stale_after: 1m, title: {json.dumps(ODD)}}}
"""
CHECKS = "incidents,grid,site,host,pair"
LOSS, FAR = object_name(GRID), object_name(HOST)
BROKEN = [("", "incidents"), ("", f"grid {LOSS}"), ("", "site West"), ("", f"site {object_name(SITE)}")]
BROKEN += [("-h1", "paths"), ("-h3", "paths"), ("-h1", f"{LOSS} to h3")]
SPARED = [("", "grid rtt"), (f"-{FAR}", "paths"), ("-h3", f"{LOSS} to h1"), ("-h1", f"rtt to {FAR}")]


def expected(prefixes, state):
    services = dict.fromkeys(BROKEN, state) | dict.fromkeys(SPARED, "OK")
    return {(prefix + host, name): word for prefix in prefixes for (host, name), word in services.items()}


@pytest.fixture(scope="module")
def icinga():
    with scratch() as folder:
        yield Icinga(folder)


@pytest.fixture(scope="module")
def lab(tmp_path_factory, icinga):
    pushing = {
        "MESHGLASS_ICINGA_URL": icinga.url,
        "MESHGLASS_ICINGA_USER": icinga.user,
        "MESHGLASS_ICINGA_PASSWORD": icinga.password,
        "MESHGLASS_PASSIVE_CA_FILE": str(icinga.ca_file),
        "MESHGLASS_PASSIVE_CHECKS": f"checks={CHECKS}&prefix=pushed",
    }
    with running(tmp_path_factory.mktemp("lab") / "data", MESH, [MESHGLASS, "lab", "up"], pushing) as stack:
        yield stack


def succeed(*argv):
    done = meshglass(*argv)
    assert done.returncode == 0, done.stderr


def configure(lab, monitor, name, *options):
    form, suffix = ("nagios", "cfg") if isinstance(monitor, Nagios) else ("icinga2", "conf")
    output = monitor.folder / f"objects/{name}.{suffix}"
    succeed(
        *("nagios", "config", "--server", lab.url, "--format", form, "--prefix", name, "-o", output),
        *("--plugin", monitor.folder / "check_meshglass", "--contact-group", "noc", *options),
    )


def test_nagios_and_icinga_see_a_link_break_and_mend(lab, icinga):
    """Nagios polls, and reads its command file. Icinga polls a little, and the centre pushes to its API."""
    with ExitStack() as stack:
        nagios = Nagios(stack.enter_context(scratch()))
        configure(lab, nagios, "meshglass", "--checks", CHECKS, "--every", "4s")
        configure(lab, nagios, "pushed", "--checks", CHECKS, "--passive")
        configure(lab, icinga, "pushed", "--checks", CHECKS, "--passive")
        configure(lab, icinga, "polled", "--checks", "grid", "--grid", GRID, "--every", "4s")
        assert "Total Warnings: 0\nTotal Errors:   0" in nagios.verify().stdout
        assert (validated := icinga.verify()).returncode == 0, validated.stdout
        assert "warning/" not in validated.stdout

        eventually(lambda: set(states(lab, "rtt").values()), {"ok"})
        stack.enter_context(nagios.running())
        stack.enter_context(icinga.running())
        argv = [MESHGLASS, "nagios", "push", "--server", lab.url, "--checks", CHECKS, "--prefix", "pushed"]
        argv += ["--command-file", nagios.command_file, "--every", "2s", "--state-file", nagios.folder / "names"]
        pusher = stack.enter_context(subprocess.Popen(argv, env=clean_environment()))
        stack.callback(os.kill, pusher.pid, signal.SIGTERM)

        def both_show(state):
            eventually(nagios.states, expected(["meshglass", "pushed"], state))
            eventually(icinga.states, expected(["pushed"], state) | {("polled", f"grid {LOSS}"): state})

        both_show("OK")
        succeed("lab", "loss", "--data", lab.data.path, "r2", "r3", "20%", "--owamp-only")
        both_show("CRITICAL")

        for prefix in ("meshglass", "pushed"):
            seen = nagios.services()[prefix, f"grid {LOSS}"]
            assert seen["plugin_output"].endswith("2 paths: 1 critical, 1 OK: worst h1 to h3")
            assert seen["performance_data"].startswith("critical=1;;;0;2 warning=0;;;0;2 ")
            assert seen["long_plugin_output"].startswith("CRITICAL h1 to h3: Lost ")
        pushed = icinga.services()["pushed", f"grid {LOSS}"]["last_check_result"]
        assert (pushed["performance_data"][0], pushed["output"].count("\n")) == ("critical=1;;;0;2", 1)

        succeed("lab", "repair", "--data", lab.data.path)
        both_show("OK")

        told = [line for line in nagios.notified() if f" {LOSS} to h3: " in line]
        assert {"PROBLEM CRITICAL", "RECOVERY OK"} <= {" ".join(line.split()[:2]) for line in told}
        assert all("touch ran" in line for line in told)
        assert not [*nagios.folder.rglob("ran"), *icinga.folder.rglob("ran")]

        checked = plugin("-u", lab.url, "--self").stdout
        for part in ("database", "redis", "beat", "workers", "correlator", "agents", "notices", "passive"):
            assert f"\nOK {part}: " in checked
        port = lab.url.rpartition(":")[2]
        assert run(CHECK_HTTP, "-I", "127.0.0.1", "-p", port, "-u", "/nagios?site=West").returncode == 0
    assert pusher.returncode == 0


def test_passive_services_go_unknown_when_the_centre_or_the_results_stop(lab, tmp_path):
    with scratch() as nagios_folder, scratch() as icinga_folder:
        nagios, icinga = Nagios(nagios_folder), Icinga(icinga_folder)
        for monitor in (nagios, icinga):
            configure(lab, monitor, "meshglass", "--passive", "--every", "1h")
            configure(lab, monitor, "forgotten", "--passive", "--every", "1s")
        (tmp_path / "password").write_text(icinga.password + "\r\n")
        to_nagios = ["--command-file", nagios.command_file, "--state-file", tmp_path / "names"]
        to_icinga = ["--icinga", icinga.url, "--icinga-user", icinga.user, "--state-file", tmp_path / "names"]
        to_icinga += ["--icinga-password-file", tmp_path / "password"]

        def push(server, *options):
            return meshglass("nagios", "push", "--server", server, *options).stderr

        def outputs():
            theirs = (icinga.services()[prefix, "grid rtt"]["last_check_result"] for prefix in prefixes)
            ours = [nagios.services()[prefix, "grid rtt"]["plugin_output"] for prefix in prefixes]
            return [text[:32] for text in ours + [result["output"] if result else "" for result in theirs]]

        prefixes = ("meshglass", "forgotten")
        with nagios.running(), icinga.running():
            assert "certificate verify failed" in push(lab.url, *to_icinga)
            to_icinga += ["--ca-file", icinga.ca_file]
            assert "refused the user name or password" in push(lab.url, *to_icinga, "--icinga-user", "guest")
            assert "it lacks 4 services, such as other!self" in push(lab.url, *to_icinga, "--prefix", "other")
            assert push(lab.url, *to_icinga) == ""

            for receiver in (to_nagios, to_icinga):
                assert "Connection refused; its services are UNKNOWN" in push("http://127.0.0.1:1", *receiver)
            eventually(outputs, ["MESHGLASS UNKNOWN - cannot reach", "MESHGLASS UNKNOWN - no passive r"] * 2)
