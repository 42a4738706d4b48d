"""Whatever leaves a simulated mesh says so, and nothing else does."""

from datetime import UTC, datetime

import pytest

from tests.centre.conftest import MESH, clean_results
from tests.centre.receivers import Hook, add_channel, add_webhook, deliver, incident, smtp_server


@pytest.fixture(params=[True, False])
def simulated(request, centre):
    if request.param:
        centre.apply(f"simulated: true\n{MESH}")
    centre.post(*clean_results())
    return request.param


def test_checks_metrics_and_answers(centre, simulated):
    for path, query in (("loss", {}), ("loss/a/b", {}), ("", {"check": "incidents"})):
        assert (" - [simulated] " in centre.nagios(path, **query)[1].splitlines()[0]) == simulated
    assert centre.nagios("loss/a/b")[1].startswith("MESHGLASS OK - ")
    assert (b"\nmeshglass_simulated 1.0\n" in centre.get("/metrics").content) == simulated
    for route in ("incidents", f"incidents/{incident().id}", "hosts", "hosts/a", "calendar", "grids", "grids/loss"):
        assert centre.get(f"/api/v1/{route}").json().get("simulated", False) == simulated
    replayed = centre.get(f"/api/v1/grids/loss?at={datetime.now(UTC):%FT%T.%f}").json()
    assert ("at" in replayed, replayed.get("simulated", False)) == (True, simulated)


def test_notices(centre, simulated):
    with Hook() as hook, smtp_server() as box:
        add_webhook(centre, hook)
        add_channel(centre, "mail", **box.settings)
        incident()
        deliver()
    assert ("] Simulated: " in box.mails[0]["Subject"]) == simulated
    data = hook.bodies[0]["data"]
    assert (data.get("simulated", False), "] Simulated: " in data["title"]) == (simulated, simulated)
