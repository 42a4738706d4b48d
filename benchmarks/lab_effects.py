"""Shows in the lab that each check of a `closely` run can pass and can fail, and that ECN is always put back.

python -m benchmarks.lab_effects [WORD]

Needs root. WORD picks the trials whose names hold it. Exits 1 if any came out wrong.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import psutil
from msgspec.structs import replace

from meshglass.lab import faults
from meshglass.lab.network import Network, built
from probes.centre.ability import why_not
from probes.facts import Facts
from probes.mesh.model import Host, Mesh, ThroughputSpec
from probes.mesh.model import Path as MeshPath
from probes.results import Result
from probes.tools.runner import find_program

NEAR, FAR = "192.0.2.2", "203.0.113.2"
SETTINGS = {"congestion": "cubic", "window_bytes": 2**18, "streams": 2, "mss_bytes": 1200, "pacing_bps": 2e7, "dscp": 8}
UNPRIVILEGED = ("setpriv", "--bounding-set=-net_admin", "--inh-caps=-net_admin")

_CLIENT = """
import json, sys, msgspec, pathlib
from probes.mesh.model import ThroughputSpec
from probes.tools import ecn, measure
ecn.recover(pathlib.Path(sys.argv[3]))
spec = msgspec.json.decode(sys.argv[1], type=ThroughputSpec)
print(msgspec.json.encode(measure.run_tool(spec, **json.loads(sys.argv[2]))).decode())
"""
_RECOVER = "import sys, pathlib; from probes.tools import ecn; ecn.recover(pathlib.Path(sys.argv[1]))"
_SURVEY = "import msgspec; from probes.agent.survey import survey; print(msgspec.json.encode(survey()).decode())"

Outcome = tuple[bool, str]


class Bench:
    def __init__(self, network: Network, folder: Path) -> None:
        self.network, self.folder = network, folder

    def client(self, spec: ThroughputSpec, **options: Any) -> list[str]:
        options = {"peer": FAR, "ip_version": 4, "may_switch_ecn": True} | options
        return [
            sys.executable,
            "-c",
            _CLIENT,
            msgspec.json.encode(spec).decode(),
            json.dumps(options),
            str(self.folder),
        ]

    @contextmanager
    def started(self, node: str, argv: Sequence[str]) -> Iterator["subprocess.Popen[str]"]:
        command = self.network.command(node, argv)
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(
        self, settings: dict[str, Any], *, near: Sequence[str] = (), far: Sequence[str] = (), **options: Any
    ) -> Result:
        spec = replace(ThroughputSpec(duration_s=2, closely=True), **settings)
        with self.started("h3", [*far, "iperf3", "--server", "--one-off", "--json"]):
            output = self.network.run("h1", *near, *self.client(spec, **options))
        return msgspec.json.decode(output, type=Result)

    def rule(self, node: str, hook: str, rule: str) -> None:
        chain = f"chain inet lab {hook} {{ type filter hook {hook} priority 0; }}"
        self.network.run(node, "nft", f"add table inet lab; add {chain}; add rule inet lab {hook} {rule}")

    def counted(self, node: str, hook: str) -> list[int]:
        listed = json.loads(self.network.run(node, "nft", "--json", "list", "chain", "inet", "lab", hook))["nftables"]
        parts = (part for item in listed for part in item.get("rule", {}).get("expr", ()))
        return [part["counter"]["packets"] for part in parts if "counter" in part]

    def ecn(self, host: str, value: int | None = None) -> int:
        if value is not None:
            self.network.run(host, "sysctl", "-qw", f"net.ipv4.tcp_ecn={value}")
        return int(self.network.run(host, "sysctl", "-n", "net.ipv4.tcp_ecn"))


def took(result: Result, **expected: bool | None) -> Outcome:
    """Settings that are not named must have taken effect."""
    found = {one.setting: one for one in result.effects or ()}
    right = bool(found) and expected.keys() <= found.keys()
    right &= all(one.took is expected.get(key, True) for key, one in found.items())
    doubts = [f"{key}: {one.took} ({one.seen})" for key, one in found.items() if not one.took]
    return right, result.error or "; ".join(doubts) or f"all {len(found)} took effect"


def every_setting(bench: Bench) -> Outcome:
    for match in ("", "ip dscp 8 ip ecn ect0 meta length 1240", "meta length > 1240"):
        bench.rule("r2", "forward", f"ip saddr {NEAR} meta l4proto tcp meta length > 1000 {match} counter")
    bench.rule("r2", "forward", "meta l4proto icmp ip dscp != 0 counter")
    right, text = took(bench.run(SETTINGS | {"ecn": True}))
    full, as_set, larger, marked_pings = bench.counted("r2", "forward")
    on_wire = as_set > 0.9 * full > 0 and not larger and not marked_pings
    return right and on_wire and bench.ecn("h1") == 2, f"{text}; {as_set} of {full} packets had that DSCP, ECT and size"


def every_setting_from_the_far_end(bench: Bench) -> Outcome:
    return took(bench.run(SETTINGS | {"ecn": True}, reverse=True), dscp=None, pacing=None)


def a_tool_that_ignores_its_options(bench: Bench) -> Outcome:
    (deaf := bench.folder / "iperf3").write_text(f"#!/bin/sh\nexec {find_program('iperf3')} -J -c {FAR} -t 2 -C reno\n")
    deaf.chmod(0o755)
    near = ["env", f"PATH={bench.folder}:{os.environ['PATH']}"]
    wrong = dict.fromkeys(["congestion", "window", "streams", "mss", "pacing", "dscp"], False)
    tcp = took(bench.run(SETTINGS, near=near), **wrong)
    udp = took(bench.run({"protocol": "udp", "bandwidth_bps": 1e7}, near=near), protocol=False, bandwidth=False)
    return tcp[0] and udp[0], f"{tcp[1]}; {udp[1]}"


def a_window_that_the_kernel_clamps(bench: Bench) -> Outcome:
    most = int(bench.network.run("h1", "sysctl", "-n", "net.core.wmem_max"))
    return took(bench.run({"window_bytes": most * 5 // 4}), window=False)


def a_router_that_clamps_the_mss(bench: Bench) -> Outcome:
    bench.rule("r2", "forward", "tcp flags syn tcp option maxseg size set 1000")
    there, back = (took(bench.run({"mss_bytes": 1400}, reverse=reverse), mss=False) for reverse in (False, True))
    return there[0] and back[0], f"{there[1]}; {back[1]}"


def an_ipv6_address_that_is_really_ipv4(bench: Bench) -> Outcome:
    return took(bench.run({}, peer=f"::ffff:{FAR}", ip_version=6, may_ping=False), ip_version=False)


def ecn_that_the_peer_declines(bench: Bench) -> Outcome:
    bench.ecn("h3", 0)
    bench.rule("r2", "forward", "ip ecn ect0 counter")
    right, text = took(bench.run({"ecn": True}), ecn=False)
    return right and bench.counted("r2", "forward") == [0], text


def ecn_without_a_permit(bench: Bench) -> Outcome:
    return took(bench.run({"ecn": True}, may_switch_ecn=False), ecn=False)


def ecn_turned_off(bench: Bench) -> Outcome:
    bench.ecn("h1", 1)
    bench.rule("r2", "forward", "ip ecn ect0 counter")
    right, text = took(bench.run({"ecn": False}))
    return right and bench.counted("r2", "forward") == [0] and bench.ecn("h1") == 1, text


def ecn_after_a_kill(bench: Bench) -> Outcome:
    bench.rule("r2", "forward", "meta l4proto tcp drop")  # so that it is caught connecting
    seen = []
    for guard_too in (False, True):
        with bench.started("h1", bench.client(ThroughputSpec(duration_s=2, ecn=True))) as client:
            while client.poll() is None and bench.ecn("h1") != 1:
                time.sleep(0.02)
            victims = psutil.Process(client.pid).children() if guard_too else []
            client.send_signal(signal.SIGSTOP)
            for victim in victims:
                victim.kill()
        time.sleep(0.5)
        seen.append(bench.ecn("h1"))
    bench.network.run("h1", sys.executable, "-c", _RECOVER, str(bench.folder))
    seen.append(bench.ecn("h1"))
    return seen == [2, 1, 2], "tcp_ecn after a kill {}, with its guard {}, after a restart {}".format(*seen)


def congestion_control_without_privilege(bench: Bench) -> Outcome:
    mesh = Mesh(hosts={name: Host(name=name, label=name, ipv4=ip) for name, ip in (("h1", NEAR), ("h3", FAR))})
    agreed = []
    for near, far in (((), ()), (UNPRIVILEGED, ()), ((), UNPRIVILEGED)):
        facts = {
            name: msgspec.json.decode(bench.network.run(name, *prefix, sys.executable, "-c", _SURVEY), type=Facts)
            for name, prefix in (("h1", near), ("h3", far))
        }
        for name in ("cubic", "bbr", "nosuch"):
            refused = bool(why_not(ThroughputSpec(congestion=name), mesh, MeshPath("h1", "h3", 4), facts))
            result = bench.run({"congestion": name, "closely": False, "duration_s": 1}, near=near, far=far)
            agreed.append((refused, result.congestion != name))
    right = sum(refused == failed for refused, failed in agreed)
    return right == len(agreed), f"{right} of {len(agreed)} foretold, {sum(one for one, _ in agreed)} of them refusals"


def pings_in_a_full_queue(bench: Bench) -> Outcome:
    result = bench.run({"congestion": "cubic", "duration_s": 4})
    rest_ms, load_ms = (one and one.delay_ms and one.delay_ms.median for one in (result.at_rest, result.under_load))
    return (rest_ms or 9) < 2 and 10 < (load_ms or 0) < 45, f"median {rest_ms} ms at rest, {load_ms} ms under load"


def pings_and_data_that_are_lost(bench: Bench) -> Outcome:
    bench.rule("r2", "forward", "icmp type echo-request numgen inc mod 5 == 2 counter drop")
    bench.rule("r2", "forward", f"ip saddr {NEAR} meta length > 1000 numgen inc mod 100 == 50 counter drop")
    result = bench.run({"congestion": "cubic", "bandwidth_bps": 1e7, "pacing_bps": 2e7})
    lost = sum(one.lost for one in (result.at_rest, result.under_load) if one)
    pings, packets = bench.counted("r2", "forward")
    right = lost == pings > 0 and abs((result.retransmits or 0) - packets) <= 2
    return right, f"{lost} pings lost of {pings} dropped; {result.retransmits} retransmits for {packets} dropped"


def pings_that_the_hosts_own_firewall_drops(bench: Bench) -> Outcome:
    """A limit: iputils 20221126 prints no error for them, so they cannot be told from loss on the path."""
    bench.rule("h1", "output", "icmp type echo-request numgen inc mod 4 == 1 counter drop")
    result = bench.run({"bandwidth_bps": 1e7})
    lost = sum(one.lost for one in (result.at_rest, result.under_load) if one)
    (dropped,) = bench.counted("h1", "output")
    return 0 < lost <= dropped, f"A KNOWN LIMIT: {lost} of the {dropped} that never left the host read as lost"


def a_peer_that_ignores_ping(bench: Bench) -> Outcome:
    bench.rule("h3", "input", "icmp type echo-request drop")
    result = bench.run({})
    return result.outcome == "measured" and not result.at_rest and not result.under_load, str(result.warning)


TRIALS: list[Callable[[Bench], Outcome]] = [
    *(every_setting, every_setting_from_the_far_end, a_tool_that_ignores_its_options),
    *(a_window_that_the_kernel_clamps, a_router_that_clamps_the_mss, an_ipv6_address_that_is_really_ipv4),
    *(ecn_that_the_peer_declines, ecn_without_a_permit, ecn_turned_off, ecn_after_a_kill),
    *(congestion_control_without_privilege, pings_in_a_full_queue, pings_and_data_that_are_lost),
    *(pings_that_the_hosts_own_firewall_drops, a_peer_that_ignores_ping),
]


def main(word: str = "") -> int:
    wrong = 0
    for trial in (one for one in TRIALS if word in one.__name__):
        with built() as network, tempfile.TemporaryDirectory() as folder:
            for source, dest in (("r2", "r3"), ("r2", "r1")):
                faults.limit(network, source, dest, 50e6)
            bench = Bench(network, Path(folder))
            for host in ("h1", "h3"):
                bench.ecn(host, 2)
            right, text = trial(bench)
        wrong += not right
        print(f"{'ok   ' if right else 'WRONG'} {trial.__name__.replace('_', ' ')}: {text}", flush=True)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
