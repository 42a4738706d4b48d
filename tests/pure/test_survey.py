import os
import shutil
import subprocess
import sys

import msgspec
import psutil
import pytest

from probes.agent import survey as surveying
from probes.agent.survey import survey
from probes.facts import Facts, Interface


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a program first on PATH. It leaves a line in `calls` each time that it runs."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def write(name, says, mtime=1):
        program = tmp_path / name
        program.write_text(f"#!/bin/sh\necho >> {tmp_path}/calls\necho '{says}' >&2\nexit 1\n")
        program.chmod(0o755)
        os.utime(program, (mtime, mtime))

    return write


@pytest.mark.parametrize(
    ("tool", "program", "says", "version"),
    [
        ("iperf3", "iperf3", "iperf 3.17.1+ (cJSON 1.7.15)", "3.17.1+"),
        ("iperf2", "iperf", "iperf version 2.0.9 (1 June 2016) pthreads", "2.0.9"),
        ("nuttcp", "nuttcp", "nuttcp-8.2.2", "8.2.2"),
        ("ping", "ping", "ping utility, iputils-s20180629", "20180629"),
        ("traceroute", "traceroute", "Modern traceroute for Linux, version 2.1.0", "2.1.0"),
        ("tracepath", "tracepath", "tracepath from iputils 20240117", "20240117"),
        ("owping", "owping", "usage: owping\n -c 100\n\nVersion: 5.2.3-1", "5.2.3-1"),
        ("twping", "twping", "invalid option -- 4", "unknown"),
    ],
)
def test_a_version_is_read_whatever_the_exit_status(install, tool, program, says, version):
    install(program, says)

    assert survey().tools[tool] == version


def test_a_program_is_asked_again_only_when_it_changes(install, tmp_path):
    install("nuttcp", "nuttcp-1.0")
    survey()
    survey()
    assert (tmp_path / "calls").read_text() == "\n"

    install("nuttcp", "nuttcp-2.0", mtime=2)
    assert survey().tools["nuttcp"] == "2.0"


def test_what_cannot_be_read_is_none(tmp_path, monkeypatch):
    def refuse():
        raise PermissionError

    (tmp_path / "net/ipv4").mkdir(parents=True)
    (tmp_path / "net/ipv4/tcp_rmem").write_bytes(b"\xff much")
    monkeypatch.setattr(surveying, "_SYSCTL", tmp_path)
    monkeypatch.setattr(surveying.runner, "find_program", lambda _: None)
    monkeypatch.setattr(psutil, "net_if_stats", refuse)
    monkeypatch.setattr(os, "getloadavg", refuse)

    facts = survey()

    assert (facts.tcp_read_max_bytes, facts.socket_read_max_bytes, facts.congestion, facts.load) == (None,) * 4
    assert (facts.interfaces, facts.tools) == ((), {})


def test_interfaces_and_buffers_are_those_of_the_namespace():
    unshare = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("ip") or subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("cannot make a network namespace")
    script = """
        ip link set lo up mtu 20000
        ip link add near mtu 9000 type veth peer name far mtu 1400
        ip link add idle type veth peer name idle2
        ip address add 192.0.2.1/24 dev near label near:1
        ip address add 2001:db8::1/64 dev far nodad
        ip link set near up
        ip link set far up
        echo 4096 8192 1234567 > /proc/sys/net/ipv4/tcp_rmem
        exec "$@"
    """
    code = """
import msgspec
from probes.agent.survey import survey
asked = [], ["192.0.2.1"], ["2001:DB8:0::1"], ["127.1.2.3"], ["192.0.2.9", "a.example"]
print(msgspec.json.encode([survey(addresses) for addresses in asked]).decode())
"""
    output = subprocess.check_output([*unshare, "sh", "-ec", script, "sh", sys.executable, "-c", code], timeout=60)

    surveys = msgspec.json.decode(output, type=list[Facts])
    near, far, loopback = Interface("near", 1e10, 9000), Interface("far", 1e10, 1400), Interface("lo", None, 20000)
    assert [facts.interfaces for facts in surveys] == [(far, near), (near,), (far,), (loopback,), ()]
    assert surveys[0].tcp_read_max_bytes == 1234567
