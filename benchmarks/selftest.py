"""Plants each cause in the lab's network, runs the self-test's page in Chromium, and shows what it named.

    sudo python -m benchmarks.selftest [CASE ...] [--congestion bbr] [--keep FOLDER]

Every case runs behind a limit of 100 Mbit/s or less. Exits 1 if a cause is missed, or if a link's result is more than
10% from iperf3's.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import msgspec
import psutil
from websockets.sync.client import connect

from benchmarks.running import MESHGLASS
from meshglass.lab import faults
from meshglass.lab.network import Network, built
from probes.selftest.report import Report

SERVER, CLIENT = "h1", "h3"
ADDRESS, PORT = "192.0.2.2", 8370
URL = f"http://{ADDRESS}:{PORT}/"

Hinder = Callable[[psutil.Process, threading.Event], None]


def _family(root: psutil.Process) -> list[psutil.Process]:
    return [root, *root.children(recursive=True)]


def _starve(root: psutil.Process, done: threading.Event) -> None:
    """Leaves the processes what a busy loop on the same core does not want."""
    core = {min(os.sched_getaffinity(0))}
    with subprocess.Popen(["timeout", "90", "sh", "-c", "while :; do :; done"]) as rival:
        time.sleep(0.1)
        for process in _family(psutil.Process(rival.pid)):
            os.sched_setaffinity(process.pid, core)
        for process in _family(root):
            with suppress(psutil.NoSuchProcess, ProcessLookupError):
                for thread in process.threads():
                    os.sched_setaffinity(thread.id, core)
                    os.setpriority(os.PRIO_PROCESS, thread.id, 15)
        done.wait()
        rival.terminate()


def _throttle(root: psutil.Process, done: threading.Event) -> None:
    """Lets the processes run for 10 ms in 400, as a CPU quota would."""
    processes = _family(root)
    while not done.is_set():
        for sent, wait_s in ((signal.SIGSTOP, 0.39), (signal.SIGCONT, 0.01)):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(sent)
            time.sleep(wait_s)


def _clamp_mss(network: Network) -> None:
    rules = "chain clamp { type filter hook forward priority 0; tcp flags syn tcp option maxseg size set 1200; }"
    network.run("r2", "nft", "-f", "-", stdin=f"table inet lab {{\n{rules}\n}}\n")


def _lose(network: Network) -> None:
    for source in ("r1", "r3"):
        faults.drop(network, source, "r2", 1, exact=False, owamp_only=False)


def _shrink_server_buffers(network: Network) -> None:
    """Linux lets a whole offloaded segment past a full buffer, and such a burst overflows the lab's delay line."""
    faults.set_window(network, SERVER, 2**16)
    network.run(SERVER, "ip", "link", "set", "to-r1", "gso_max_segs", "2")


@dataclass(frozen=True)
class Case:
    download: str
    upload: str
    note: str | None = None
    limit_bps: float = 100e6
    delay_ms: float = 0
    plant: Callable[[Network], None] | None = None
    rule: str = ""
    client: Hinder | None = None
    server: Hinder | None = None


CASES = {
    "link-100M": Case("link", "link"),
    "link-10M": Case("link", "link", limit_bps=10e6),
    "limit-40M": Case("bottleneck", "bottleneck", limit_bps=40e6),
    "loss": Case("loss", "loss", delay_ms=20, plant=_lose),
    "mss": Case("link", "link", note="mss", plant=_clamp_mss),
    "client-buffers": Case("receiver", "sender", delay_ms=30, plant=lambda n: faults.set_window(n, CLIENT, 2**16)),
    "server-buffers": Case("sender", "receiver", delay_ms=30, plant=_shrink_server_buffers),
    "client-starved": Case("receiver", "sender", client=_starve),
    "client-throttled": Case("receiver", "sender", client=_throttle),
    "server-starved": Case("sender", "receiver", server=_starve),
    "server-throttled": Case("sender", "receiver", server=_throttle),
    "policy": Case("policy", "policy", rule="max_rate: 20Mbps"),
}


def shape(network: Network, limit_bps: float, congestion: str) -> None:
    faults.repair(network)
    for toward in ("r1", "r3"):
        faults.limit(network, "r2", toward, limit_bps)
    for host, far, via in ((SERVER, "203.0.113.0/24", "192.0.2.1"), (CLIENT, "192.0.2.0/24", "203.0.113.1")):
        network.run(host, "ip", "route", "replace", far, "via", via, "congctl", congestion)
        network.run(host, "sysctl", "-qw", "net.ipv4.tcp_no_metrics_save=1")
    network.run(SERVER, "ip", "link", "set", "to-r1", "gso_max_segs", "65535")


@contextmanager
def responder(network: Network, folder: Path, rule: str = "") -> Iterator[psutil.Process]:
    (policy := folder / "policy.yaml").write_text(f"rules:\n  - from: any\n    {rule}\n")
    argv = [MESHGLASS, "responder", "--policy", str(policy), "--selftest-port", str(PORT)]
    command = network.command(SERVER, [*argv, "--selftest-reports", str(folder)])
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            if not (process.stdout and process.stdout.readline()):
                raise RuntimeError("the responder did not start")
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def _page() -> Iterator[Callable[[str], Any]]:
    """Evaluates scripts in Chromium. Playwright would copy every WebSocket message, and so become the limit."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = ["--headless", "--no-sandbox", "--no-proxy-server", "--disable-background-networking", "--disable-gpu"]
        flags += [f"--user-data-dir={profile}", f"--remote-debugging-port={PORT + 1}"]
        with subprocess.Popen([shutil.which("chromium") or "chromium", *flags, URL], stderr=subprocess.DEVNULL) as app:
            try:
                tabs: list[dict[str, str]] = []
                deadline = time.monotonic() + 60
                while not tabs and time.monotonic() < deadline:
                    time.sleep(0.5)
                    with suppress(OSError), urlopen(f"http://127.0.0.1:{PORT + 1}/json") as answer:
                        tabs = [tab for tab in json.load(answer) if tab["title"] == "Network self-test"]
                with connect(tabs[0]["webSocketDebuggerUrl"], ping_interval=None, proxy=None) as tab:

                    def evaluate(script: str) -> Any:
                        tab.send(json.dumps({"id": 1, "method": "Runtime.evaluate", "params": {"expression": script}}))
                        return json.loads(tab.recv(90))["result"]["result"].get("value")

                    yield evaluate
            finally:
                app.terminate()


def _browse() -> None:
    """In the client's namespace. Says when the test has started, and then prints its link or its problem."""
    with _page() as evaluate:

        def once(script: str, gap_s: float) -> Any:
            deadline = time.monotonic() + 120
            while not (value := evaluate(script)) and time.monotonic() < deadline:
                time.sleep(gap_s)
            return value

        once("!!document.querySelector('#start').onclick", 0.2)
        time.sleep(2)  # Chromium is still starting
        evaluate("document.querySelector('#start').click()")
        once("!document.querySelector('#progress').hidden", 0.05)
        print("started", flush=True)
        print(
            once("document.querySelector('#share:not([hidden]) a, #problem:not([hidden])')?.innerText", 1), flush=True
        )


def self_test(network: Network, case: Case, folder: Path) -> Report:
    command = network.command(CLIENT, [sys.executable, "-m", "benchmarks.selftest", "--browse"])
    with ExitStack() as stack:
        server = stack.enter_context(responder(network, folder, case.rule))
        browser = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        assert browser.stdout
        browser.stdout.readline()
        done, began = threading.Event(), time.time()
        for hinder, target in ((case.client, psutil.Process(browser.pid)), (case.server, server)):
            if hinder:
                (thread := threading.Thread(target=hinder, args=[target, done])).start()
                stack.callback(thread.join)
                stack.callback(done.set)
                while time.time() < began + 60 and all(one.stat().st_mtime < began for one in folder.glob("*.json")):
                    time.sleep(0.5)
                done.set()
        link = browser.stdout.readline().strip()
    if not link.startswith(URL):
        raise RuntimeError(f"the page gave no report: {link}")
    return msgspec.json.decode((folder / f"{link.rpartition('/')[2]}.json").read_bytes(), type=Report)


def iperf3_bps(network: Network, *flags: str) -> float:
    command = network.command(SERVER, ["timeout", "40", "iperf3", "--server", "--one-off", "--forceflush"])
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        assert server.stdout
        server.stdout.readline()
        output = network.run(CLIENT, "iperf3", "--json", "--client", ADDRESS, "--time", "10", *flags)
        server.communicate()
    return float(json.loads(output)["end"]["sum_received"]["bits_per_second"])


def _show(name: str, case: Case, report: Report, peers_bps: Sequence[float | None]) -> bool:
    is_right = True
    for judged, wanted, peer_bps in zip(
        (report.download, report.upload), (case.download, case.upload), peers_bps, strict=True
    ):
        assert judged
        rate_bps, notes = judged.throughput_bps or 0, [note.cause for note in judged.notes]
        right = judged.limit.cause == wanted and ("mss" in notes) == (case.note == "mss")
        line = f"{name:17}{judged.measured.direction:9}{rate_bps / 1e6:6.1f} Mbit/s"
        if peer_bps:
            right &= abs(rate_bps / peer_bps - 1) <= 0.1
            line += f" (iperf3 {peer_bps / 1e6:.1f}, {rate_bps / peer_bps - 1:+.1%})"
        named = f"{judged.limit.cause}, {judged.limit.confidence}: {judged.limit.summary} {notes or ''}"
        print(line, "ok  " if right else "MISS", named, flush=True)
        is_right &= right
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--congestion", default="cubic", help="at both ends")
    parser.add_argument("--keep", type=Path, help="a folder for the reports")
    parser.add_argument("--browse", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.browse:
        _browse()
        return 0
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    is_right = True
    with built() as network, tempfile.TemporaryDirectory() as folder:
        for name in options.cases or CASES:
            case = CASES[name]
            shape(network, case.limit_bps, options.congestion)
            if case.delay_ms:
                faults.delay(network, "r1", "r2", case.delay_ms)
            if case.plant:
                case.plant(network)
            report = self_test(network, case, Path(folder))
            compared = name == "link-100M"
            peers_bps = [iperf3_bps(network, "--reverse"), iperf3_bps(network)] if compared else [None, None]
            is_right &= _show(name, case, report, peers_bps)
            if options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                (options.keep / f"{name}-{options.congestion}.json").write_bytes(msgspec.json.encode(report))
    print(f"Load average: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
