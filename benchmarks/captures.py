"""A capture's count of retransmissions, against iperf3's, nftables' and tshark's. Needs root.

python -m benchmarks.captures [CASE...]
"""

import json
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.running import MESHGLASS, Running, running
from probes.captures.reading import read

MESH = """\
name: Lab
hosts:
  h1: {address: 192.0.2.2, address6: "2001:db8:a1::2"}
  h3: {address: 203.0.113.2, address6: "2001:db8:b3::2"}
  far: {address: 203.0.113.6, agent: false}
tests: {}
"""
_JOINING_S = 10
_USUAL = ("duration=4s", "bandwidth=50Mbps", "congestion=cubic")
_RESENT = "tcp.analysis.retransmission || tcp.analysis.fast_retransmission || tcp.analysis.spurious_retransmission"


class Case(NamedTuple):
    run: str
    faults: tuple[str, ...] = ()


CASES = {
    "clean": Case("h1 h3"),
    "loss": Case("h1 h3", ("loss r2 r3 1%",)),
    "ipv6-4-streams": Case("h1 h3 -6 streams=4", ("loss r2 r3 1%",)),
    "delay-bbr": Case("h1 h3 congestion=bbr", ("delay r1 r2 10ms", "loss r2 r3 1%")),
    "at-receiver": Case("far h1", ("loss r2 r1 1%",)),
    "offload": Case("h1 h3", ("exec h1 -- ethtool -K to-r1 tso on gso on", "loss r2 r3 1%")),
}


def _lab(lab: Running, command: str) -> list[str]:
    name, *arguments = command.split()
    return [MESHGLASS, "lab", name, "--data", str(lab.data.path), *arguments]


def _output(argv: list[str]) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def _tshark(file: Path, wanted: str) -> str:
    if not shutil.which("tshark"):
        return "not installed"
    argv = ["tshark", "-n", "-r", str(file), "-Y", f"tcp.stream > 0 && tcp.len > 0 && ({wanted})"]
    return str(len(subprocess.run(argv, check=True, capture_output=True).stdout.splitlines()))


def _dropped(lab: Running) -> int:
    return int(sum(json.loads(_output(_lab(lab, "counters --json"))).values()))


def row(lab: Running, name: str, file: Path) -> str:
    case = CASES[name]
    for command in ("repair", "exec h1 -- ethtool -K to-r1 tso off gso off", *case.faults):
        _output(_lab(lab, command))
    earlier = _dropped(lab)
    with ExitStack() as stack:
        if case.run.startswith("far"):
            argv = _lab(lab, "exec h4 -- iperf3 --server --one-off --bind 203.0.113.6")
            server = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.DEVNULL))
            stack.callback(server.terminate)
        source, dest, *settings = case.run.split()
        argv = [MESHGLASS, "run", "iperf3", source, dest, *_USUAL, *settings, "--json", "--data", str(lab.data.path)]
        run = json.loads(_output([*argv, "--capture-file", str(file)]))
    dropped = _dropped(lab) - earlier
    capture, began = run["capture"], time.process_time()
    read(file.read_bytes(), at_sender=capture["taken_at"] == "sender", has_control=True)
    read_s = time.process_time() - began
    cells = [name, f"{capture['packets']:,}", capture["dropped"], capture["retransmits"], run["result"]["retransmits"]]
    cells += [dropped, _tshark(file, _RESENT), _tshark(file, "tcp.analysis.out_of_order"), f"{read_s:.2f} s"]
    return f"| {' | '.join(map(str, cells))} |"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
def main(names: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as folder, running(Path(folder) / "lab", MESH, [MESHGLASS, "lab", "up"]) as lab:
        time.sleep(_JOINING_S)
        click.echo("| Case | Packets | Missed | Ours | iperf3 | nftables | tshark | tshark, out of order | Read in |")
        click.echo("|---" * 9 + "|")
        for name in names or CASES:
            click.echo(row(lab, name, Path(folder) / f"{name}.pcap"))


if __name__ == "__main__":
    main()
