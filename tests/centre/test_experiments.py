import csv
import io
import json
from collections import Counter
from datetime import timedelta
from itertools import combinations
from urllib.parse import urlsplit

import pytest
import requests
from click.testing import CliRunner
from django.utils import timezone

from meshglass.backup import aftermath
from meshglass.cli import experiments as cli
from probes.centre import booking
from probes.client import Centre
from probes.experiments import limits, running
from probes.experiments.models import Experiment, StoredTrial
from probes.models import Host, Run
from tests.centre.conftest import MESH, result
from tests.centre.test_booking import overlap

API = "/api/v1/experiments"
FILE = "paths: [a -> b]\nsettings: {duration: 1s}\nvary: {congestion: [cubic, bbr]}\nseed: 3\nrepeats: %d\n"
RATES = {"cubic": 10e6, "bbr": 40e6, None: 900e6}


class Bench:
    """The centre's two periodic tasks, and agents that answer each order as its slot ends."""

    def __init__(self, centre):
        self.centre, self.agents = centre, {name: centre.agent(name) for name in "abc"}
        centre.join(*self.agents.values())
        self.alive, self.orders, self.unanswered = "abc", [], []
        self.answer = self.measured

    def measured(self, order):
        rate = RATES[order.task.spec.congestion if order.task else None] * (1 + len(self.orders) % 3 / 100)
        return {"throughput_bps": rate, "retransmits": 0, "intervals": [{"start_s": 0, "throughput_bps": rate}]}

    def post(self, text, query=""):
        return self.centre.admin.post(f"{API}{query}", text, "text/plain")

    def start(self, text):
        self.url = f"{API}/{self.post(text).json()['id']}"

    def report(self):
        return self.centre.get(self.url).json()

    def table(self, form):
        return list(csv.DictReader(io.StringIO(self.centre.get(f"{self.url}/export", format=form).content.decode())))

    def step(self, *, upload=True):
        now = timezone.now()
        Host.objects.filter(name__in=self.alive).update(last_seen=now)
        for order in [order for order in self.unanswered if upload and order.end <= now.timestamp()]:
            self.unanswered.remove(order)
            if fields := self.answer(order):
                own = {"test": None, "run": order.run} if order.task else {"test": order.test}
                answer = result(order.source, order.dest, now.timestamp() - order.start, **own, **fields)
                assert self.centre.post(answer, client=self.agents[order.source])["stored"] == 1
        running.advance(now)
        booking.tick(now, self._take)
        self.centre.wait(booking.TICK_S)

    def _take(self, host, order):
        if host.name == order.source and host.name in self.alive:
            self.orders.append(order)
            self.unanswered.append(order)

    @property
    def transfers(self):
        return [order for order in self.orders if order.task]

    def until(self, reached, **how):
        for _ in range(200):
            if reached():
                return
            self.step(**how)
        raise AssertionError(f"it never came to that: {self.report()}")

    def finish(self):
        self.until(lambda: not StoredTrial.objects.filter(status__in=["waiting", "booked"]).exists())
        return self.report()


@pytest.fixture
def bench(centre):
    return Bench(centre)


def statuses(report):
    return Counter(trial["status"] for trial in report["trials"])


def test_runs_take_turns_with_scheduled_tests_and_stay_out_of_the_history(centre, bench):
    centre.apply(MESH.replace("every: 4h", "every: 30s, duration: 1s"))
    centre.join(*bench.agents.values())
    bench.start(FILE % 7)

    report = bench.finish()

    took_s = bench.transfers[-1].end - bench.orders[0].start
    planned = [report["design"]["variants"][trial["variant"]]["label"] for trial in report["trials"]]
    assert [order.task.spec.congestion for order in bench.transfers] == planned
    assert (report["status"], statuses(report)) == ("done", {"done": 14})
    assert report["analysis"]["verdict"]["headline"].startswith("bbr wins")
    assert not any(overlap(one, other) for one, other in combinations(bench.orders, 2))
    assert len(bench.orders) - 14 >= 2 * (took_s // 30)
    assert took_s == pytest.approx(report["cost"]["time_s"], rel=0.15)
    # Every one of its results was far below the grid's critical rate.
    assert centre.cell("speed")["state"] == "ok"
    history = centre.get("/api/v1/results", test="bulk", source="a", dest="b").json()["results"]
    assert min(one["throughput_bps"] for one in history) >= RATES[None]

    runs, summary = bench.table("runs"), bench.table("summary")
    rates = [trial["result"]["throughput_bps"] for trial in report["trials"]]
    assert [(row["congestion"], float(row["throughput_bps"])) for row in runs] == list(zip(planned, rates, strict=True))
    assert {(row["retransmits"], row["under_load_rtt_ms"], row["counted"]) for row in runs} == {("0", "", "yes")}
    assert [float(row["throughput_bps"]) for row in bench.table("seconds")] == rates
    assert [(row["label"], row["standing"]) for row in summary] == [("cubic", "behind"), ("bbr", "best")]
    assert centre.get(f"{bench.url}/export", format="json").json() == report
    Run.objects.all().delete()  # as the calendar will
    Experiment.objects.update(version=0)
    assert bench.report()["trials"] == report["trials"]


def test_a_result_that_sat_in_a_spool_while_the_centre_was_down_is_not_run_again(centre, bench):
    bench.start(FILE % 2)
    bench.until(lambda: len(bench.transfers) == 2)
    centre.wait(600)
    booking.close_runs(timezone.now())
    for _ in range(5):  # the agents have a backlog to send first
        bench.step(upload=False)

    report = bench.finish()

    assert (statuses(report), len(bench.transfers)) == ({"done": 4}, 4)
    assert {trial["run"] for trial in report["trials"]} == {order.run for order in bench.transfers}


def test_runs_that_were_never_sent_out_use_up_no_tries(centre, bench):
    bench.start(FILE % 1)
    for _ in range(limits.MOST_TRIES + 1):
        centre.wait(120)
        Host.objects.update(last_seen=timezone.now())
        booking.tick(timezone.now(), lambda host, order: None)
        running.advance(timezone.now())

    report = bench.finish()

    assert Run.objects.on_demand().filter(status="missed").count() == limits.MOST_TRIES + 1
    assert (statuses(report), len(bench.transfers)) == ({"done": 2}, 2)
    assert not any(trial["earlier"] for trial in report["trials"])


def test_it_pauses_while_an_agent_is_away_and_then_runs_what_that_lost(centre, bench):
    bench.start(FILE % 3)
    bench.until(lambda: len(bench.transfers) == 2)
    bench.alive, bench.answer = "ac", lambda order: {"error": "unable to connect", "error_code": "connect_failed"}
    bench.until(lambda: Experiment.objects.get().status == "paused")
    for _ in range(10):
        bench.step()
    paused = bench.report()
    bench.alive, bench.answer = "abc", bench.measured

    report = bench.finish()

    assert "the agent on b" in paused["reason"]
    assert paused["progress"]["remaining_s"] is None
    assert (report["status"], statuses(report)) == ("done", {"done": 6})
    assert max(len(trial["earlier"]) for trial in report["trials"]) == 1
    assert "unable to connect" in report["analysis"]["verdict"]["details"][-1]


def test_a_run_with_no_result_is_tried_again_and_its_late_answer_is_not_counted(centre, bench):
    bench.answer = lambda order: None if order is bench.transfers[0] else bench.measured(order)
    bench.start(FILE % 1)
    report = bench.finish()

    centre.post(result(test=None, run=bench.transfers[0].run, throughput_bps=1.0), client=bench.agents["a"])
    bench.step()

    assert (statuses(report), len(bench.transfers)) == ({"done": 2}, 3)
    assert bench.report() == report


def test_it_gives_up_after_too_long_a_pause(centre, bench, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_PAUSE_S", 10)
    bench.start(FILE % 3)
    bench.alive = "ac"
    centre.wait(40)

    report = bench.finish()

    assert (report["status"], report["analysis"]["verdict"]["kind"]) == ("failed", "no-data")
    assert "paused for 10 s: the agent on b" in report["reason"]


def test_it_fails_early_when_nothing_can_be_measured_and_errors_stay_text(bench):
    bench.answer = lambda order: {"error": "=HYPERLINK(1)", "error_code": "tool_error"}
    bench.start("paths: [a -> b]\nsettings: {duration: 1s}\nvariants: {'@x': {}, '-y': {streams: 2}}")

    report = bench.finish()

    assert report["status"] == "failed"
    assert 6 <= statuses(report)["failed"] == len(bench.transfers) <= 8
    assert {row["label"] for row in bench.table("summary")} == {"'@x", "'-y"}
    assert [bench.table("runs")[0][key] for key in ("problem", "throughput_bps")] == ["'=HYPERLINK(1)", ""]


def test_stopping_sends_no_more_runs_keeps_the_one_under_way_and_is_audited(centre, bench):
    bench.start(FILE % 5)
    bench.until(lambda: len(bench.transfers) == 2)
    too_soon = centre.admin.delete(bench.url)

    stopped = centre.admin.post(f"{bench.url}/stop").json()
    report = bench.finish()

    assert (stopped["status"], stopped["reason"]) == ("stopped", "stopped by admin")
    assert (statuses(report), len(bench.transfers)) == ({"done": 2, "stopped": 8}, 2)
    assert report["version"] > stopped["version"]
    assert (too_soon.status_code, centre.admin.post(f"{bench.url}/stop").status_code) == (409, 409)
    assert centre.admin.delete(bench.url).status_code == 200
    assert centre.get(bench.url).status_code == 404
    actions = [entry["action"] for entry in centre.admin.get("/api/v1/audit").json()["entries"]]
    assert actions[:3] == ["experiment.delete", "experiment.stop", "experiment.start"]


def test_stopping_frees_a_slot_that_was_not_yet_sent_out(centre, bench):
    bench.start(FILE % 5)
    assert Run.objects.on_demand().count() == 1

    centre.admin.post(f"{bench.url}/stop")

    assert not Run.objects.on_demand().exists()


def test_a_restored_backup_does_not_resume_it(bench):
    bench.start(FILE % 5)

    aftermath.settle(timezone.now())

    assert (bench.report()["reason"], statuses(bench.report())) == (
        "the centre was restored from a backup",
        {"stopped": 10},
    )


@pytest.mark.parametrize(
    ("text", "variant", "reason"),
    [
        ("vary: {congestion: [cubic, bbr]}", "bbr", "a has no congestion control called bbr"),
        ("vary: {window: [1MiB, 8MiB]}", "8 MiB", "sysctl -w net.core.wmem_max=8388608"),
        ("vary: {ip_version: [4, 6]}", "IPv6", "a has no IPv6 address"),
        ("vary: {streams: [1, 2]}\nsettings: {duration: 300s}\nrepeats: 100", None, "over the limit of 12 h"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_is_booked(bench, text, variant, reason):
    facts = {"congestion_usable": ["cubic"], "congestion_available": ["cubic"], "socket_write_max_bytes": 2**22}
    Host.objects.filter(name="a").update(facts=facts)

    (refusal,) = bench.post(f"paths: [a -> b]\n{text}", "?dry_run=true").json()["refusals"]
    answer = bench.post(f"paths: [a -> b]\n{text}")

    assert refusal["variant"] == variant
    assert reason in refusal["reason"]
    assert (answer.status_code, reason in answer.json()["error"]) == (400, True)
    assert not Experiment.objects.exists()
    assert not Run.objects.exists()


def test_the_cost_goes_by_what_the_path_has_carried_and_a_plan_starts_nothing(centre, bench):
    unknown = bench.post(FILE % 10, "?dry_run=true").json()["cost"]
    centre.post(result(test="bulk", throughput_bps=800e6))

    measured = bench.post(FILE % 10, "?dry_run=true").json()["cost"]

    assert (unknown["bytes"], measured["bytes"], measured["bytes_from"]) == (None, 20 * 100e6, ["measured"])
    assert not Experiment.objects.exists()


def test_only_operators_may_start_plan_or_stop_and_a_huge_file_is_refused(centre, bench):
    bench.start(FILE % 1)

    for client, status in ((centre.anyone, 401), (bench.agents["a"], 403)):
        answers = [
            client.post(url, FILE % 1, "text/plain") for url in (API, f"{API}?dry_run=true", f"{bench.url}/stop")
        ]
        assert {answer.status_code for answer in [*answers, client.delete(bench.url)]} == {status}
    assert bench.post("#" * (limits.MOST_FILE_BYTES + 1)).status_code == 413


def test_few_may_run_at_once_and_the_list_is_filtered_and_paged(centre, bench):
    paths = ["a -> b", "b -> c", "a <-> b", "c -> b"]
    ids = [bench.post((FILE % 1).replace("a -> b", path)).json()["id"] for path in paths]

    first = centre.get(API, dest="b", limit=2).json()
    second = centre.anyone.get(first["next"]).json()

    assert "which is the limit" in bench.post(FILE % 1).json()["error"]
    assert [one["id"] for one in first["experiments"] + second["experiments"]] == [ids[3], ids[2], ids[0]]
    assert second["next"] is None
    assert centre.get(API, source="a", dest="c").json()["experiments"] == []


def test_old_and_surplus_experiments_expire_but_none_that_is_under_way(centre, bench, monkeypatch):
    ids = [bench.post(FILE % 1).json()["id"] for _ in range(4)]
    for number in ids[1:]:
        centre.admin.post(f"{API}/{number}/stop")
    monkeypatch.setattr(limits, "MOST_KEPT", 2)

    def kept(after):
        running.expire(timezone.now() + after)
        return sorted(set(StoredTrial.objects.values_list("experiment", flat=True)))

    assert kept(limits.KEEP) == [ids[0], *ids[2:]]
    assert kept(limits.KEEP + timedelta(seconds=1)) == [ids[0]]


@pytest.fixture
def command(centre, bench, monkeypatch):
    """`meshglass experiment`, whose pauses move the clock."""

    def request(self, method, path, body, timeout_s):
        answer = centre.admin.generic(method, f"/api/v1/{path}", body or b"", "application/json")
        response = requests.Response()
        response.status_code, response._content = answer.status_code, answer.content
        response.headers.update(answer.headers)
        return response

    monkeypatch.setattr(Centre, "_request", request)
    monkeypatch.setattr(cli, "find_centre", lambda *where: Centre("http://localhost", ""))
    monkeypatch.setattr(cli, "sleep", lambda seconds: bench.step())
    return lambda line, *more: CliRunner().invoke(cli.experiment, [*line.split(), *map(str, more)])


def test_the_command_runs_from_flags_and_its_exported_file_plans_the_same(command, tmp_path):
    ran = command("run --path a b --vary window=64KiB,1MiB --vary streams=1,2 --set duration=1s --repeats 1")
    number = urlsplit(ran.stdout.split()[-1]).path.split("/")[-1]

    command(f"export {number} --format file -o", tmp_path / "again.yaml")
    planned = json.loads(command("plan --json", tmp_path / "again.yaml").stdout)

    assert (ran.exit_code, "Cost: 4 runs" in ran.stderr) == (0, True)
    assert "done: 4 of 4 runs measured" in ran.stdout
    assert "window \\ streams" in ran.stdout
    assert planned["design"] == json.loads(command(f"show {number} --json").stdout)["design"]
    assert command(f"show {number} --runs").stdout.count("  done  ") == 4
    assert "4/4" in command("list --source a").stdout
    assert len(command(f"export {number}").stdout.splitlines()) == 5


def test_the_command_starts_nothing_that_is_refused_and_can_stop_what_it_left_running(command):
    refused = [command(f"{verb} --path a b --vary ip_version=4,6") for verb in ("plan", "run")]
    assert [(one.exit_code, "Refused (IPv6): a has no IPv6 address" in one.output) for one in refused] == [
        (1, True)
    ] * 2
    assert command("list").stdout == "No experiments.\n"

    number = json.loads(command("run --detach --json --path a b --vary streams=1,2").stdout)["id"]

    assert "stopped by admin: 0 of 20 runs measured" in command(f"stop {number}").stdout
