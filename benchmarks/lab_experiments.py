"""Three experiments on a real path of the lab, with the centre and the agents killed on the way. Needs root.

python -m benchmarks.lab_experiments [winner] [sweep] [itself] [--save FOLDER]

Takes 20 minutes. Exits 1 if any check fails.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import click
import msgspec
import psutil
import psycopg

from benchmarks.running import MESHGLASS, Running, clean_environment, running
from probes.client import CentreError
from probes.experiments.analysed import Analysis
from probes.experiments.shapes import Report

_MESH = """\
hosts: {h1: 192.0.2.2, h3: 203.0.113.2}
tests:
  bulk: {kind: throughput, from: h3, to: h1, every: 60s, duration: 1s, bandwidth: 10Mbps}
"""
_RTT_S, _RATE_BPS, _OUTAGE_S = 0.04, 50e6, 90
_PATIENCE_S = 1200
# The client's port of each connection that h3 accepted: a count of transfers that owes nothing to the centre.
_WATCH = (
    "add table inet watch; add set inet watch ports { type inet_service; flags dynamic; };"
    " add chain inet watch passing { type filter hook forward priority 0; };"
    " add rule inet watch passing ip saddr 203.0.113.2 tcp flags & (syn | ack) == syn | ack add @ports { tcp dport }"
)

Check = tuple[bool, str]


class Bench:
    def __init__(self, stack: Running, save: Path | None) -> None:
        self.stack, self.save = stack, save

    def meshglass(self, *words: str) -> str:
        data = ["--data", str(self.stack.data.path)]
        argv = [MESHGLASS, *words[:2], *data, *words[2:]]
        return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, env=clean_environment()).stdout

    def lab(self, command: str) -> None:
        self.meshglass("lab", *command.split())

    def nft(self, *words: str) -> str:
        return self.meshglass("lab", "exec", "r3", "--", "nft", *words)

    def transfers(self) -> float:
        """Of one stream, which with its control connection makes two."""
        listed = json.loads(self.nft("--json", "list", "set", "inet", "watch", "ports"))["nftables"]
        return len(listed[-1]["set"].get("elem", ())) / 2

    def await_agents(self) -> None:
        wish, deadline = b"{paths: [h1 -> h3], vary: {streams: [1, 2]}}", time.monotonic() + 120
        while refusals := self.stack.centre.call("POST", "experiments?dry_run=true", wish)["refusals"]:
            if time.monotonic() > deadline:
                raise RuntimeError(refusals[0]["reason"])
            time.sleep(1)

    def await_transfer(self, number: int, after: int) -> None:
        """Until a run is two seconds into sending."""
        deadline = time.monotonic() + _PATIENCE_S
        while time.monotonic() < deadline:
            with suppress(CentreError):
                report = msgspec.convert(self.stack.centre.call("GET", f"experiments/{number}"), Report)
                ages = [(datetime.now(UTC) - x.start).total_seconds() for x in report.trials[after:] if x.start]
                if any(4 < age < 5.5 for age in ages):
                    return
            time.sleep(0.5)
        raise RuntimeError(f"no run after the first {after} began")

    def services(self, *words: str) -> list[psutil.Process]:
        children = psutil.Process(self.stack.process.pid).children()
        return [one for one in children if any(word in " ".join([f"({one.name()})", *one.cmdline()]) for word in words)]

    def kill_centre(self) -> None:
        """All but the agents. The supervisor is held, or it would start them again at once."""
        database, others = (
            self.services("(postgres)"),
            self.services("gunicorn", "meshglass.celery", "meshglass.beat", "redis-server"),
        )
        if (len(database), len(others)) != (1, 4):
            raise RuntimeError(f"these are not the centre's services: {database + others}")
        self.stack.process.send_signal(signal.SIGSTOP)
        try:
            for service in others:
                os.killpg(service.pid, signal.SIGKILL)
            database[0].send_signal(signal.SIGQUIT)  # as in a crash: it must recover from its log
            time.sleep(_OUTAGE_S)
        finally:
            self.stack.process.send_signal(signal.SIGCONT)

    def kill_agent(self, host: str) -> None:
        (agent,) = self.services(f"/agents/{host}/token")
        os.killpg(agent.pid, signal.SIGKILL)

    def run(self, name: str, flags: str, meanwhile: Callable[[int], None] | None = None) -> tuple[Report, Analysis]:
        self.await_agents()
        self.nft("flush set inet watch ports")
        words = ["--name", name, "--path", "h1", "h3", "--seed", "1", *flags.split()]
        number = json.loads(self.meshglass("experiment", "run", "--detach", "--json", *words))["id"]
        if meanwhile:
            meanwhile(number)
        print(self.meshglass("experiment", "show", str(number), "--wait"), flush=True)
        text = self.meshglass("experiment", "export", str(number), "--format", "json")
        if self.save:
            (self.save / f"{name.lower().replace(' ', '-')}.json").write_text(text, encoding="utf-8")
        report = msgspec.json.decode(text, type=Report)
        return report, msgspec.convert(report.analysis, Analysis)


def _complete(report: Report, analysis: Analysis) -> Iterator[Check]:
    took_s = ((report.ended or report.created) - report.created).total_seconds()
    sent = sum((x.result.throughput_bps or 0) * (x.result.duration_s or 0) / 8 for x in report.trials if x.result)
    yield (
        report.status == "done" and analysis.counted == analysis.planned,
        f"{analysis.counted} of {analysis.planned} runs counted, {sum(bool(x.earlier) for x in report.trials)} tried "
        f"again; {took_s:.0f} s against {report.cost.time_s:.0f} foretold; {sent / 1e6:.0f} MB sent",
    )


def winner(bench: Bench) -> Iterator[Check]:
    def crash(number: int) -> None:
        bench.await_transfer(number, 6)
        bench.kill_centre()

    bench.lab("loss r2 r3 1%")
    report, analysis = bench.run(
        "cubic against BBR", "--vary congestion=cubic,bbr --set duration=5s --repeats 8", crash
    )
    yield (analysis.verdict.kind, analysis.verdict.best) == ("winner", (1,)), analysis.verdict.headline
    yield from _complete(report, analysis)
    yield (seen := bench.transfers()) == len(report.trials), f"{seen:g} transfers crossed the router"


def sweep(bench: Bench) -> Iterator[Check]:
    bench.lab("loss r2 r3 0%")
    flags = "--vary window=32KiB,128KiB,512KiB --vary streams=1,2,4 --repeats 6"
    report, analysis = bench.run("window x streams", f"{flags} --set duration=4s --set congestion=cubic")
    (path,) = analysis.paths
    found = set(path.window.limited) if path.window else set()
    # Linux doubles the buffer that is asked for, and offers from half to nearly all of that as window.
    limits = [8 * (one.spec.window_bytes or 0) * one.spec.streams / _RTT_S for one in report.design.variants]
    must = {place for place, limit in enumerate(limits) if 2 * limit < 0.8 * _RATE_BPS}
    may = {place for place, limit in enumerate(limits) if limit < _RATE_BPS}
    yield must <= found <= may, " ".join(path.window.sentences) if path.window else "no sweep was recognised"
    shares = [one.throughput_bps.value / limits[x] for x in sorted(must) if (one := path.variants[x]).throughput_bps]
    yield all(0.8 < x < 2 for x in shares), f"small windows gave {min(shares):.2f} to {max(shares):.2f} of window / RTT"
    yield from _complete(report, analysis)


def itself(bench: Bench) -> Iterator[Check]:
    def kill_each_end(number: int) -> None:
        for host, after in (("h3", 3), ("h1", 11)):
            bench.await_transfer(number, after)
            bench.kill_agent(host)

    bench.lab("loss r2 r3 1%")
    flags = "--vary congestion=bbr,bbr --set duration=5s --repeats 10"
    report, analysis = bench.run("BBR against itself", flags, kill_each_end)
    yield analysis.verdict.kind == "no-difference", f"{analysis.verdict.headline} {analysis.verdict.details[0]}"
    yield from _complete(report, analysis)
    seen = bench.transfers()
    yield seen == len(report.trials) + 2, f"{seen:g} transfers crossed the router, the two that were killed included"


def _calendar(bench: Bench) -> Iterator[Check]:
    with psycopg.connect(bench.stack.database_url) as database:
        runs = database.execute("""SELECT start, "end" FROM probes_run WHERE status = 'done' ORDER BY 1""").fetchall()
        history = database.execute("SELECT ts FROM throughput ORDER BY 1").fetchall()
        ((scheduled,),) = database.execute(
            "SELECT count(*) FROM probes_run WHERE asked_by IS NULL AND status <> 'booked'"
        )
    overlaps = sum(later[0] < earlier[1] for earlier, later in pairwise(runs))
    yield not overlaps, f"{overlaps} of {len(runs)} runs overlapped another"
    gaps = sorted(round((later - earlier).total_seconds()) for (earlier,), (later,) in pairwise(history))
    yield (
        0 < len(history) <= scheduled,
        f"the history has {len(history)} results of {scheduled} scheduled runs, at gaps of {gaps} s",
    )


TRIALS = {trial.__name__: trial for trial in (winner, sweep, itself)}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(TRIALS)))
@click.option("--save", type=click.Path(file_okay=False, exists=True, path_type=Path), help="Keep the reports here.")
@click.option("--listen", default="127.0.0.1:0")
def main(names: Sequence[str], save: Path | None, listen: str) -> None:
    wrong = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        running(Path(folder) / "lab", _MESH, (MESHGLASS, "lab", "up"), listen=listen) as stack,
    ):
        bench = Bench(stack, save)
        for fault in ("delay r1 r2 20ms", "delay r3 r2 20ms", f"limit r1 r2 {_RATE_BPS:.0f}bps"):
            bench.lab(fault)
        bench.nft(_WATCH)
        for trial in (*(TRIALS[name] for name in names or TRIALS), _calendar):
            for right, text in trial(bench):
                wrong += not right
                print(f"{'ok   ' if right else 'WRONG'} {trial.__name__.strip('_')}: {text}", flush=True)
    sys.exit(int(wrong > 0))


if __name__ == "__main__":
    main()
