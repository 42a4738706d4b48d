import sqlite3
import sys
import threading
import time
from datetime import UTC, datetime

import msgspec
import pytest
from msgspec.structs import replace

from probes.agent import centre_clock, orders
from probes.agent import spool as spool_module
from probes.agent.centre_clock import CentreClock, booted, has_stepped
from probes.agent.link import Link
from probes.agent.messages import Order, Plan, Task
from probes.agent.reserve import Reserve
from probes.agent.spool import Spool
from probes.client import CentreError
from probes.errors import MeshglassError
from probes.mesh.model import ThroughputSpec
from probes.policy import Policy
from probes.results import Result
from tests.support import run


def numbered(*numbers):
    return [Result(outcome="measured", sent=number) for number in numbers]


def waiting(spool):
    return [msgspec.json.decode(body, type=Result) for body in spool.newest().values()]


class Answers:
    """Stands in for the centre, with one prepared answer."""

    def __init__(self, answer):
        self.answer = answer

    def call(self, method, path, body, *_):
        self.heard = body
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path / "spool")


def test_results_outlive_the_process_and_leave_newest_first(spool, tmp_path):
    spool.add(numbered(1, 2, 3))

    assert waiting(Spool(tmp_path / "spool")) == numbered(3, 2, 1)


def test_a_full_spool_drops_its_oldest(tmp_path):
    spool = Spool(tmp_path / "spool", max_results=3)

    spool.add(numbered(1, 2, 3, 4, 5))

    assert waiting(spool) == numbered(5, 4, 3)


def test_what_a_full_disk_refuses_outlives_the_process_and_is_uploaded_meanwhile(spool, tmp_path):
    spool._db.execute("PRAGMA query_only = on")
    spool.add(numbered(1, 2))

    assert waiting(Spool(tmp_path / "spool")) == numbered(1, 2)
    Link(Answers({"rejected": [{"index": 0, "error": "no"}]}), spool, tmp_path / "plan", None).upload(1)
    assert waiting(Spool(tmp_path / "spool")) == []


def test_the_reserve_goes_round_and_never_overwrites_what_waits(tmp_path):
    reserve = Reserve(tmp_path / "reserve", size_bytes=10)

    assert reserve.add([b"aaa", b"bbb", b"ccc"]) == 2
    reserve.forget(*reserve.oldest(1, 100))
    assert reserve.add([b"ccccc", b"d"]) == 1

    assert list(reserve.oldest(9, 100).values()) == [b"bbb", b"ccccc"]
    assert list(reserve.oldest(9, 7).values()) == [b"bbb"]


def test_a_damaged_reserve_holds_up_no_other_result(spool, tmp_path):
    spool._reserve.add([b'{"sent\xff', b"{}"])
    assert [msgspec.json.decode(body) for body in spool.newest().values()] == ['{"sent\ufffd', {}]

    with (tmp_path / "spool.reserve").open("r+b") as reserve:
        reserve.write(b"\xff" * 12)
    spool.add(numbered(1))
    assert waiting(spool) == numbered(1)


def test_results_wait_in_memory_while_the_reserve_is_full_too(spool, tmp_path):
    spool._reserve = Reserve(tmp_path / "tiny", size_bytes=1)
    spool._db.execute("PRAGMA query_only = on")
    spool.add(numbered(1))
    spool._db.execute("PRAGMA query_only = off")
    spool.add(numbered(2))

    assert waiting(spool) == numbered(2, 1)


def test_a_spool_from_a_newer_release_is_left_alone(tmp_path):
    sqlite3.connect(tmp_path / "spool").execute(f"PRAGMA user_version = {spool_module.FORMAT_VERSION + 1}")

    with pytest.raises(MeshglassError, match="newer Meshglass"):
        Spool(tmp_path / "spool")


def test_results_stay_until_the_centre_has_answered_for_them(spool, tmp_path):
    spool.add(numbered(1, 2))
    centre = Answers(CentreError("no answer"))
    link = Link(centre, spool, tmp_path / "plan", lambda plan: None)

    with pytest.raises(CentreError):
        link.upload(1)
    assert len(waiting(spool)) == 2

    centre.answer = {"rejected": [{"index": 1, "error": "too new"}]}
    link.upload(1)
    assert waiting(spool) == []
    set_aside = sqlite3.connect(tmp_path / "spool").execute("SELECT body, reason FROM rejected").fetchall()
    assert set_aside == [(msgspec.json.encode(numbered(1)[0]), "too new")]


def test_the_plan_is_kept_for_an_outage_but_not_past_a_revoked_token(spool, tmp_path):
    def plan_after_restart(answer):
        link = Link(Answers(answer), spool, tmp_path / "plan", lambda plan: None)
        link.resume_cached_plan()
        try:
            link.check_in()
        except CentreError:
            return link.plan.version
        return f"new {link.plan.version}"

    assert plan_after_restart({"time": 0, "plan": {"version": "1"}}) == "new 1"
    assert plan_after_restart(CentreError("no answer")) == "1"
    assert plan_after_restart(CentreError("revoked", 401)) == ""
    assert plan_after_restart(CentreError("no answer")) == ""


def test_a_wrong_clock_is_reported_to_the_centre(spool, tmp_path):
    centre = Answers({"time": time.time() - 3600.2})
    link = Link(centre, spool, tmp_path / "plan", None)

    link.check_in()
    link.check_in()

    assert centre.heard.listening.problem == "its clock is 1 h fast"


@pytest.mark.parametrize(("step_s", "moved_s"), [(3600, -3600), (-20, 20), (3, 0)])
def test_after_a_step_of_the_clock_results_keep_the_centres_time(tmp_path, monkeypatch, step_s, moved_s):
    CentreClock(tmp_path).learn(time.time())
    was_booted, real_time = booted(), time.time
    assert not has_stepped(was_booted)
    monkeypatch.setattr(time, "time", lambda: real_time() + step_s)
    result = Result(outcome="measured", time=datetime.now(UTC))

    redated = CentreClock(tmp_path).redate(result)  # as another process would

    assert (redated.time - result.time).total_seconds() == pytest.approx(moved_s, abs=0.9)
    assert has_stepped(was_booted)


def test_what_was_learnt_of_the_centres_clock_ends_with_a_reboot(tmp_path, monkeypatch):
    CentreClock(tmp_path).learn(time.time() + 100)
    monkeypatch.setattr(centre_clock, "boot_id", lambda: "0" * 36)

    assert CentreClock(tmp_path).offset_s() == 0


TASK = Task(
    test="t",
    source="a",
    dest="b",
    every_s=60,
    spec=ThroughputSpec(duration_s=1, bandwidth_bps=1e9),
    local="127.0.0.1",
    peer="127.0.0.2",
    ip_version=4,
    outgoing=True,
)


@pytest.fixture
def carry_out(spool, tmp_path, monkeypatch):
    """Gives orders to an agent whose tools only take a second and a half."""
    link = Link(None, spool, tmp_path / "plan", None)
    link.plan = Plan(host="a", tasks=(TASK,), addresses=(("127.0.0.1", 4),), targets=frozenset(["127.0.0.2"]))
    monkeypatch.setattr(orders, "measure", lambda task, *_: time.sleep(1.6) or task.label(numbered(1)[0]))

    def give(given, policy=None):
        agent = orders.Orders(link, spool, policy or Policy(), threading.Event())
        threads = [threading.Thread(target=agent.carry_out, args=[order]) for order in given]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        return waiting(spool)

    return give


def order(dest="b", late_s=0, task=None):
    return Order(7, "t", "a", dest, time.time() - late_s, time.time() - late_s + 4, task)


def test_an_order_that_is_late_or_not_in_the_plan_is_not_run(carry_out):
    elsewhere = order(task=replace(TASK, peer="127.0.0.99"))

    assert carry_out([order(late_s=3), order(dest="stranger"), elsewhere]) == []


def test_a_result_is_dated_on_the_centres_clock_like_its_slot(spool, tmp_path, monkeypatch):
    link = Link(None, spool, tmp_path / "plan", None)
    link.plan = Plan(tasks=(TASK,))
    link.clock.learn(time.time() + 25)
    monkeypatch.setattr(orders, "measure", lambda *_: Result(outcome="measured", time=datetime.now(UTC)))
    slot = order(late_s=-25)

    orders.Orders(link, spool, Policy(), threading.Event()).carry_out(slot)

    assert slot.start < waiting(spool)[0].time.timestamp() < slot.end


def test_an_order_delivered_twice_runs_once(carry_out):
    assert [(result.test, result.outcome) for result in carry_out([order(), order()])] == [("t", "measured")]


@pytest.mark.parametrize("leads", [True, False])
def test_the_hosts_own_policy_outranks_the_centre_and_says_why(carry_out, tmp_path, leads):
    (tmp_path / "policy").write_text("rules: [{from: any, max_rate: 100Mbps}]")
    task = replace(TASK, test="", leads=leads, outgoing=leads)

    (result,) = carry_out([order(task=task)], Policy.load(tmp_path / "policy"))

    assert (result.run, result.test) == (7, None)
    assert result.error.startswith(f"{'a' if leads else 'b'} refused: ")
    assert result.error.endswith("up to 100 Mbit/s, not 1 Gbit/s")


def test_an_agent_loads_neither_django_nor_a_database_driver():
    script = """
import sys, meshglass.cli, probes.agent.stream_process
from probes.agent.messages import Broker
from probes.agent.worker import make_app
make_app(Broker("redis://127.0.0.1:1", "x:")).Worker(pool="threads")
print([name for name in ("django.conf", "django.db", "psycopg") if name in sys.modules])"""

    assert run(sys.executable, "-c", script).stdout == "[]\n"


def test_a_spool_that_is_limited_in_bytes_drops_its_oldest(tmp_path):
    spool = Spool(tmp_path / "spool", max_bytes=1_000_000)
    for number in range(40):
        spool.add([Result(outcome="measured", sent=number, output="x" * 100_000)])

    assert [msgspec.json.decode(body)["sent"] for body in spool.newest().values()] == list(range(39, 30, -1))
