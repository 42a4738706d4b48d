"""A capture from the request to its expiry, and what the centre makes of hosts' abilities."""

from base64 import b64encode

import pytest
from django.utils import timezone

from probes.captures import keeping
from probes.captures.models import Capture
from probes.captures.parcel import inflate, pack
from probes.captures.pcap import Pcap
from probes.storage import retention
from tests.centre.conftest import MESH, result
from tests.centre.people import scoped_token
from tests.centre.test_on_demand import agents, ask  # noqa: F401
from tests.packets import one_loss

pytestmark = pytest.mark.usefixtures("agents")

PARCEL = pack(Pcap(one_loss()), 0)[0]
OLD_FACTS = {"congestion": "cubic", "tools": {"iperf3": "3.12"}}
FACTS = OLD_FACTS | {"congestion_available": ["cubic"], "congestion_usable": ["cubic"], "ecn": 2}


@pytest.fixture
def tell(centre, agents):  # noqa: F811
    def tell(host, facts):
        status = {"takes_commands": True, "listening": {"owamp_port": 861, "twamp_port": 862, "iperf3_port": 5201}}
        centre.check_in(agents[host], facts=facts, **status)
        centre.join(*agents.values())

    return tell


@pytest.fixture
def answer(centre, agents):  # noqa: F811
    def answer(run, packed=PARCEL.encode(), host="a", **fields):  # noqa: B008
        fields |= {} if packed is None else {"capture": b64encode(packed).decode()}
        return centre.post(result(test=None, run=run["id"], throughput_bps=1e6, **fields), client=agents[host])

    return answer


def about(centre, run, tail=""):
    return centre.get(f"/api/v1/runs/{run['id']}{tail}")


def test_a_capture_follows_its_result_and_is_read_plotted_and_listed(centre, answer):
    run = ask(centre, capture=True)
    answer(run, b"")
    waiting = about(centre, run).json()
    assert (waiting["status"], waiting["capture"]) == ("done", {"state": "awaited"})
    assert "not arrived yet" in about(centre, run, "/capture").json()["error"]

    answer(run)

    reading = about(centre, run, "/capture").json()
    assert (reading["host"], reading["taken_at"], reading["retransmits"], reading["doubts"]) == ("a", "sender", 1, [])
    assert len(about(centre, run, "/capture/plot").json()["retransmits"]) == 1
    assert about(centre, run, "/capture/plot?start_s=5&end_s=6").json()["retransmits"] == []
    queries = ("stream=2", "stream=0", "start_s=2&end_s=1", "start_s=nan", "end_s=inf")
    assert [about(centre, run, f"/capture/plot?{one}").status_code for one in queries] == [404, 404, 400, 400, 400]
    assert [one["id"] for one in centre.get("/api/v1/captures", source="a").json()["captures"]] == [run["id"]]
    assert "capture" not in about(centre, run).json()["result"]
    assert centre.cell("speed")["state"] == "pending"


def test_only_an_operator_downloads_the_file(centre, answer):
    answer(run := ask(centre, capture=True))
    callers = [centre.anyone, *(centre.holder_of(scoped_token(centre, scope)) for scope in ("read", "operate"))]

    answers = [one.get(f"/api/v1/runs/{run['id']}/capture.pcap") for one in callers]

    assert [one.status_code for one in answers] == [401, 403, 200]
    assert answers[2].content == inflate(PARCEL.gzipped)


def test_a_capture_is_taken_only_for_a_run_that_asked_and_from_its_client(centre, answer):
    assert "did not ask" in answer(ask(centre, "iperf3"))["rejected"][0]["error"]
    assert "only a, which ran the test" in answer(ask(centre, capture=True), host="b")["rejected"][0]["error"]
    assert not Capture.objects.exists()


@pytest.mark.parametrize(
    ("packed", "fields", "reason"),
    [
        (b"rubbish", {}, "the file from a was refused"),
        (None, {"warning": "no capture: tcpdump is not installed"}, "tcpdump is not installed"),
        (None, {}, "its agent sent none"),
        (b"", {}, "the file has not come from a"),
    ],
)
def test_without_a_file_the_result_stands_and_the_reason_is_given(centre, answer, packed, fields, reason):
    answer(run := ask(centre, capture=True), packed, **fields)
    centre.wait(400)

    shown = about(centre, run).json()

    assert (shown["result"]["throughput_bps"], shown["capture"]["state"]) == (1e6, "none")
    assert shown["capture"]["reason"].startswith(reason)


def test_the_oldest_capture_makes_room_and_all_expire(centre, answer, monkeypatch):
    monkeypatch.setattr(keeping, "MAX_TOTAL_BYTES", 2 * len(PARCEL.gzipped))
    runs = [ask(centre, capture=True) for _ in range(3)]
    for run in runs:
        answer(run)

    assert [about(centre, run).json()["capture"]["state"] for run in runs] == ["none", "kept", "kept"]
    for days, left in ((29, 3), (2, 0)):
        centre.wait(days * 86400)
        retention.expire(timezone.now())
        assert Capture.objects.count() == left


def test_a_capture_is_offered_and_booked_only_where_the_host_permits_it(centre, tell):
    def offered():
        return centre.get("/api/v1/captures", source="a", dest="b").json()["why_not"] == []

    tell("a", FACTS)
    assert not offered() and "permit: [capture]" in ask(centre, capture=True)["error"]
    tell("a", FACTS | {"permits": ["capture"], "tools": {"iperf3": "3.12", "tcpdump": "4.99"}})
    assert offered() and ask(centre, capture=True)["capture"] == {"state": "awaited"}
    assert "capture" in ask(centre, capture=True, protocol="udp", bandwidth="1Mbps")["error"]


def test_a_scheduled_test_cannot_capture(centre):
    refusal = centre.admin.put("/api/v1/mesh", MESH.replace("every: 4h", "every: 4h, capture: true")).json()

    assert "a scheduled test cannot keep its packets" in refusal["error"]


def test_an_older_agents_run_is_not_checked_and_its_upgrade_is_no_event(centre, tell, answer):
    tell("a", OLD_FACTS)
    answer(run := ask(centre, closely=True, congestion="cubic"), None)
    tell("a", FACTS)

    effects = about(centre, run).json()["result"]["effects"]
    assert {one["setting"]: one["took"] for one in effects} == {"congestion": None, "streams": None, "protocol": None}
    assert centre.get("/api/v1/hosts/a").json()["events"] == []
