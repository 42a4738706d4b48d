"""Keeping the packet headers of one TCP test, with tcpdump."""

import logging
import os
import re
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from probes.addresses import ip_version_of, resolve, source_address
from probes.captures.parcel import MAX_PACKETS, SNAP_BYTES, pack
from probes.captures.pcap import Pcap
from probes.errors import MeshglassError, ProbeError
from probes.mesh.model import ThroughputSpec
from probes.results import MAX_ERROR_LENGTH, IpVersion, Result
from probes.tools import runner
from probes.tools.measure import DEFAULT_PORTS

log = logging.getLogger(__name__)

_START_S = 1.5  # it comes out of the test's slot
_SPARE_S = 60
_BUFFER_KIB = 32_768
_DROPPED = re.compile(r"(\d+) packets? dropped by kernel")


@dataclass
class Captured:
    """Filled in when `capturing` ends."""

    parcel: bytes | None = None
    warning: str | None = None

    def added_to(self, result: Result) -> Result:
        warning = "; ".join(filter(None, [self.warning, result.warning]))[:MAX_ERROR_LENGTH]
        return replace(result, capture=self.parcel, warning=warning or None)


@contextmanager
def capturing(
    spec: ThroughputSpec,
    peer: str,
    *,
    ip_version: IpVersion | None = None,
    local: str | None = None,
    port: int | None = None,
) -> Iterator[Captured]:
    """Capture at the client's end, given what `run_tool` is given. Does nothing unless `spec.capture`.

        with capturing(spec, task.peer, ip_version=task.ip_version, local=task.local, port=task.peer_port) as captured:
            result = run_tool(...)
        result = captured.added_to(result)  # after the block

    Never raises: a capture that fails becomes the result's warning. The caller checks the host's policy.
    """
    captured, tcpdump = Captured(), None
    with ExitStack() as stack:
        if spec.capture:
            with _as_warning(captured):
                address = resolve(peer, ip_version)
                binds = spec.tool != "nuttcp"  # which cannot choose its own address
                here = resolve(local, ip_version_of(address)) if local and binds else source_address(address)
                if here is None:
                    raise ProbeError("tool_error", f"there is no route to {address}")
                file = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="meshglass-"))) / "test.pcap"
                argv = command(here, address, _ports(spec, port), file)
                starting = _Tcpdump(argv, file, spec.sending_s + _SPARE_S)
                stack.callback(starting.stop)
                starting.wait_until_listening()
                tcpdump = starting
        yield captured
        if tcpdump:
            with _as_warning(captured):
                tcpdump.stop()
                captured.parcel, captured.warning = tcpdump.collect()


@contextmanager
def _as_warning(captured: Captured) -> Iterator[None]:
    try:
        yield
    except (MeshglassError, OSError) as error:
        log.warning("no capture: %s", error)
        captured.warning = f"no capture: {error}"


def _ports(spec: ThroughputSpec, port: int | None) -> range:
    first = port or DEFAULT_PORTS[spec.tool]
    return range(first, first + 1 + spec.streams * (spec.tool == "nuttcp"))  # it gives each stream a port


def command(local: str, peer: str, ports: range, file: Path) -> list[str]:
    local, peer = local.partition("%")[0], peer.partition("%")[0]
    served = f"portrange {ports[0]}-{ports[-1]}"
    out = f"src host {local} and dst host {peer} and tcp dst {served}"
    back = f"src host {peer} and dst host {local} and tcp src {served}"
    # Every interface, since the answers may come back by another.
    argv = ["tcpdump", "-i", "any", "-p", "-n", "-s", str(SNAP_BYTES), "-c", str(MAX_PACKETS), "-B", str(_BUFFER_KIB)]
    # A change of user would undo the signal that ends tcpdump if the agent dies.
    argv += ["-Z", "root"] * (os.geteuid() == 0)
    return [*argv, "--immediate-mode", "-w", str(file), f"({out}) or ({back})"]


class _Tcpdump:
    def __init__(self, argv: list[str], file: Path, deadline_s: float) -> None:
        self._file = file
        self._stopping = threading.Event()
        self._outcome: runner.Finished | ProbeError | None = None
        self._thread = threading.Thread(target=self._run, args=[argv, deadline_s], daemon=True)
        self._thread.start()

    def _run(self, argv: list[str], deadline_s: float) -> None:
        try:
            self._outcome = runner.run(argv, deadline_s, self._watch)
        except ProbeError as error:
            self._outcome = error

    def _watch(self, pid: int) -> None:
        if self._stopping.is_set():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGINT)  # it then writes what it holds, and its counts

    def wait_until_listening(self) -> None:
        """tcpdump makes its file once its filter is in place."""
        deadline = time.monotonic() + _START_S
        while not self._file.exists():
            if not self._thread.is_alive():
                raise self._why_it_ended()
            if time.monotonic() > deadline:
                raise ProbeError("timed_out", f"tcpdump was not listening after {_START_S} s")
            time.sleep(0.01)

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(5)

    def _why_it_ended(self) -> ProbeError:
        if not isinstance(self._outcome, runner.Finished):
            return self._outcome or ProbeError("timed_out", "tcpdump did not stop")
        said = " ".join(self._outcome.stderr.replace("\0", "").split())[-200:]
        if "permission" in said or "not permitted" in said:
            said = "tcpdump may not capture here; the agent needs CAP_NET_RAW"
        elif "Address family not supported" in said:
            said = "tcpdump may not open a packet socket; add AF_PACKET to the agent's RestrictAddressFamilies"
        return ProbeError("tool_error", said or f"tcpdump ended with status {self._outcome.status}")

    def collect(self) -> tuple[bytes, str | None]:
        if not isinstance(self._outcome, runner.Finished) or self._outcome.status != 0:
            raise self._why_it_ended()
        counted = _DROPPED.search(self._outcome.stderr)
        parcel, packets = pack(Pcap(self._file.read_bytes()), int(counted[1]) if counted else None)
        if not packets:
            raise ProbeError("tool_error", "tcpdump saw no packet of the test")
        notes = [f"the capture was cut short after {packets:,} packets"] * parcel.cut_short
        notes += [f"the capture missed {parcel.dropped:,} packets that the kernel dropped"] if parcel.dropped else []
        return parcel.encode(), "; ".join(notes) or None
