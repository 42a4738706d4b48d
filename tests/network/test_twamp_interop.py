"""OWAMP and TWAMP against the reference programs, in a network namespace where nftables drops known packets."""

import asyncio
import ctypes
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from probes.addresses import family_of, join_port
from probes.owamp import client, clock
from probes.owamp.sender import Pacer
from probes.owamp.server import Server
from probes.twamp import client as twamp
from probes.twamp.server import TwampServer
from tests.support import eventually

NEEDED = ("owping", "twping", "owampd", "twampd", "nft", "ip")
pytestmark = pytest.mark.skipif(not all(map(shutil.which, NEEDED)), reason=f"needs {', '.join(NEEDED)} on PATH")

CLONE_NEWNET = 0x40000000
ADDRESSES = ("127.0.0.1", "::1")
COUNT, LOST = 80, 10

# OWAMP packets are 32 bytes long here, and TWAMP ones 22 going out and 49 coming back. One number in eight is
# dropped in each direction, the last one included.
# A packet that lacks the DSCP or the size that was asked for is dropped too.
RULES = """
table inet path {
  chain input {
    type filter hook input priority 0
    meta l4proto udp ip dscp != 10 drop
    meta l4proto udp ip6 dscp != 10 drop
    udp length != { 32, 22, 49 } drop
    udp length { 32, 22 } @th,88,8 & 7 == 7 drop
    udp length 49 @th,280,8 & 7 == 2 drop
  }
}
"""


def reference_server(name, address, port, cleanup):
    folder = cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    Path(folder).chmod(0o777)
    Path(folder, f"{name[:-1]}-server.conf").touch()
    argv = [name, "-Z", "-S", join_port(address, port), "-U", "nobody", "-G", "nogroup"]
    argv += ["-c", folder, "-d", folder, "-R", folder]
    server = cleanup.enter_context(subprocess.Popen(argv, stderr=subprocess.DEVNULL, start_new_session=True))
    cleanup.callback(os.killpg, server.pid, signal.SIGKILL)

    def connect():
        with socket.socket(family_of(address)) as probe:
            return probe.connect_ex((address, port))

    eventually(connect, 0, 10)


async def theirs(program, address, port, *options):
    argv = [program, "-c", str(COUNT), "-i", "0.01", "-D", "10", *options, join_port(address, port)]
    process = await asyncio.create_subprocess_exec(*argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    try:
        output = (await asyncio.wait_for(process.communicate(), 30))[0].decode()
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
    return [tuple(map(int, found)) for found in re.findall(r"(\d+) sent, (\d+) lost", output)] or output


async def ours(measuring):
    result = await measuring
    return [(result.sent, result.lost)]


async def run_all(cleanup):
    runs, reflector = {}, TwampServer()
    for address in ADDRESSES:
        reference_server("owampd", address, 1861, cleanup)
        reference_server("twampd", address, 1862, cleanup)
        cleanup.enter_context(closing(await Server(Pacer()).listen(address, 861)))
        cleanup.enter_context(closing(await reflector.listen(address, 862)))
    start = clock.now() + 2 * clock.SECOND
    for address in ADDRESSES:
        for name, outgoing in (("to owampd", True), ("from owampd", False)):
            session = client.Session(address, 1861, outgoing, start, 0.01, COUNT, padding=10, dscp=10)
            runs[name, address] = ours(client.measure(session, Pacer()))
        options = {"light": False, "count": COUNT, "interval_s": 0.01, "padding": 0, "dscp": 10}
        runs["twampd", address] = ours(twamp.measure(address, 1862, **options))
        runs["owping", address] = theirs("owping", address, 861, "-s", "10")
        runs["twping", address] = theirs("twping", address, 862, "-s", "0")
    return dict(zip(runs, await asyncio.gather(*runs.values(), return_exceptions=True), strict=True))


@pytest.fixture(scope="module")
def counts():
    async def main():
        with ExitStack() as cleanup:
            return await run_all(cleanup)

    def in_a_namespace():
        # This moves only the calling thread, and the programs that it starts.
        if ctypes.CDLL(None).unshare(CLONE_NEWNET):
            pytest.skip("cannot make a network namespace")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        subprocess.run(["nft", "-f", "-"], input=RULES, text=True, check=True)
        return asyncio.run(main())

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(in_a_namespace).result()


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize(
    ("other_end", "expected"),
    [
        ("to owampd", [(COUNT, LOST)]),
        ("from owampd", [(COUNT, LOST)]),
        ("owping", [(COUNT, LOST)] * 2),
        ("twampd", [(COUNT, 2 * LOST)]),
        ("twping", [(COUNT, 2 * LOST)]),
    ],
)
def test_injected_loss_is_reported_exactly(counts, other_end, expected, address):
    assert counts[other_end, address] == expected
