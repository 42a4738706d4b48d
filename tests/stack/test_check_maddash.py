"""perfSONAR's own check_maddash.pl, unchanged, against a real centre."""

import shutil
import time
from datetime import UTC, datetime

import pytest
import requests

from benchmarks.running import running
from tests.support import run

PLUGIN = shutil.which("check_maddash.pl")
pytestmark = [pytest.mark.stack, pytest.mark.skipif(not PLUGIN, reason="check_maddash.pl is not on PATH")]

GRID = "Campus / Loss + more"
MESH = f"""\
hosts:
  a: {{address: 192.0.2.1, label: Site A, agent: perfsonar}}
  b: {{address: 192.0.2.2, agent: perfsonar}}
  c: {{address: 192.0.2.3, agent: perfsonar}}
tests:
  owamp: {{kind: latency, mesh: all, every: 60s}}
grids:
  loss: {{test: owamp, metric: loss, warning: 0.1%, critical: 1%}}
maddash:
  grids:
    {GRID}: {{checks: [{{name: Loss, grid: loss}}]}}
"""


def test_the_real_plugin_reads_reports_of_a_private_centre(tmp_path):
    with running(tmp_path / "data", MESH, environment={"MESHGLASS_PRIVATE": "true"}) as stack:
        url = f"{stack.url}/maddash".replace("://", f"://nagios:{stack.token}@")

        def check(*argv):
            done = run(PLUGIN, "-u", url, "-g", GRID, *argv)
            return done.returncode, done.stdout.strip()

        def report(lost_from_a):
            usual = {"test": "owamp", "time": datetime.now(UTC), "outcome": "measured", "sent": 600}
            paths = [{"source": one, "dest": other} for one in "abc" for other in "abc" if one != other]
            stack.centre.call(
                "POST", "results", [usual | x | {"lost": lost_from_a * (x["source"] == "a")} for x in paths]
            )

        assert check() == (3, "MADDASH UNKNOWN - [CONFIGURATION] No check has a current result")
        report(0)
        assert check() == (0, "MADDASH OK - [INFRASTRUCTURE] No issues found")
        report(300)
        assert check("-s", "Site A") == (2, "MADDASH CRITICAL - [ACTUAL] Outgoing test failures")
        assert check("-s", "b") == (0, "MADDASH OK - No problems to report")
        assert check("-x", url)[0] == check("-s", "nobody")[0] == 3

        event = {"checkFilters": {"rowName": "a"}, "name": "Work", "description": "", "changeStatus": True}
        with requests.Session() as session:
            session.trust_env = False
            session.post(f"{url}/admin/events", json=event | {"startTime": int(time.time())}).raise_for_status()
            cell = session.get(f"{url}/grids/Campus+%2F+Loss+%2B+more/a/b/Loss").json()
        assert (cell["statusShortName"], check("-s", "Site A")[0]) == ("MAINTENANCE", 0)
