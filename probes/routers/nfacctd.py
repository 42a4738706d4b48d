"""pmacct's nfacctd, on loopback: export packets go in, and flows come out, scaled up for sampling."""

import logging
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from probes.errors import MeshglassError
from probes.routers.tally import Flow
from probes.text import one_line
from probes.tools.runner import find_program, tied_to_parent

log = logging.getLogger(__name__)

SOCKET_BYTES = 8_000_000  # the kernel gives no more than net.core.rmem_max
_LOOPBACK = "127.0.0.1"
_START_S = 10
_COLUMNS = ("SRC_IP", "DST_IP", "PROTOCOL", "SRC_PORT", "DST_PORT", "IN_IFACE", "OUT_IFACE", "BYTES", "TAG")
_SETTINGS = f"""
nfacctd_ip: {_LOOPBACK}
nfacctd_pipe_size: {SOCKET_BYTES}
nfacctd_time_new: true
nfacctd_renormalize: true
nfacctd_disable_checks: true
plugins: print
plugin_exit_any: true
plugin_pipe_size: 16000000
aggregate: tag, src_host, dst_host, proto, src_port, dst_port, in_iface, out_iface
print_output: csv
print_num_protos: true
print_refresh_time: 1
print_cache_entries: 8191
print_max_writers: 4
"""


def dropped_by_kernel(port: int) -> int:
    """Packets that found the buffer of a UDP port full."""
    dropped = 0
    for table in ("udp", "udp6"):
        with suppress(OSError), Path("/proc/net", table).open() as rows:
            dropped += sum(int(words[-1]) for words in map(str.split, rows) if words[1].endswith(f":{port:04X}"))
    return dropped


class Nfacctd:
    """It tells exporters apart by their source address, so each is given one of its own on loopback."""

    def __init__(self, sampling: Mapping[object, int | None]) -> None:
        """`sampling` has each exporter, and its rate if that is not to be taken from what it announces."""
        if (program := find_program("nfacctd")) is None:
            raise MeshglassError("nfacctd is not installed (Debian: apt-get install pmacct)")
        self._cleanup = ExitStack()
        self._exporters = dict(enumerate(sampling, 1))  # by tag
        self._senders: dict[object, socket.socket] = {}
        self._unread = {"flows": b"", "log": b""}
        self._columns: list[int] = []
        self.complaint = ""
        try:
            self._start(program, sampling)
        except BaseException:
            self.close()
            raise

    def _start(self, program: str, sampling: Mapping[object, int | None]) -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as spare:
            spare.bind((_LOOPBACK, 0))
            self.port: int = spare.getsockname()[1]
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="meshglass-flows-")))
        settings = f"{_SETTINGS}nfacctd_port: {self.port}\nprint_output_lock_file: {folder}/lock\n"
        addresses = {tag: f"127.1.{tag // 250}.{tag % 250 + 1}" for tag in self._exporters}
        # Tagged by that address, since nfacctd's own peer_src_ip is whatever the exporter says that it is.
        maps = {
            "pre_tag_map": [f"set_tag={tag} ip={address}\n" for tag, address in addresses.items()],
            "sampling_map": [
                f"id={sampling[x]} ip={addresses[n]}\n" for n, x in self._exporters.items() if sampling[x]
            ],
        }
        for name, lines in maps.items():
            (folder / name).write_text("".join(lines))
            settings += f"{name}: {folder / name}\n" if lines else ""
        (folder / "settings").write_text(settings)
        argv, pipe = tied_to_parent([program, "-f", str(folder / "settings")], "INT"), subprocess.PIPE
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True)
        self._cleanup.enter_context(process)
        self._cleanup.callback(_end, process.pid)
        assert process.stdout and process.stderr
        self.flows_pipe, self.log_pipe = process.stdout, process.stderr
        for one in (self.flows_pipe, self.log_pipe):
            os.set_blocking(one.fileno(), False)
        self._await_listening()
        for tag, exporter in self._exporters.items():
            sender = self._cleanup.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            sender.bind((addresses[tag], 0))
            self._senders[exporter] = sender

    def _await_listening(self) -> None:
        deadline, last = time.monotonic() + _START_S, "it did not start in time"
        with suppress(EOFError):
            while time.monotonic() < deadline:
                for line in self._lines("log", self.log_pipe):
                    if "waiting for NetFlow" in (last := line):
                        return
                time.sleep(0.02)
        raise MeshglassError(f"nfacctd would not start: {one_line(last)}")

    def _lines(self, name: str, pipe: IO[bytes]) -> list[str]:
        try:
            chunk = os.read(pipe.fileno(), 65536)
        except BlockingIOError:
            return []
        if not chunk:
            raise EOFError
        text, _, self._unread[name] = (self._unread[name] + chunk).rpartition(b"\n")
        return text.decode(errors="replace").splitlines()

    def send(self, exporter: object, packet: bytes) -> None:
        self._senders[exporter].sendto(packet, (_LOOPBACK, self.port))

    def flows(self) -> Iterator[tuple[object, Flow]]:
        """Those that it has printed by now. EOFError if it has ended."""
        for line in self._lines("flows", self.flows_pipe):
            words = line.split(",")
            if "BYTES" in words:
                self._columns = [words.index(name) for name in _COLUMNS]
                continue
            with suppress(ValueError, IndexError, KeyError):
                source, dest, *numbers, tag = (words[column] for column in self._columns)
                if source and dest:  # records of layer 2 have none
                    yield self._exporters[int(tag)], Flow(source, dest, *map(int, numbers))

    def read_log(self) -> None:
        for line in self._lines("log", self.log_pipe):
            if "Missing data detected" in line or "Maximum number of writer processes" in line:
                self.complaint = "flows came faster than this host could read them, so some were not counted"
            elif line.startswith("ERROR"):
                log.error("nfacctd: %s", one_line(line))

    def close(self) -> None:
        self._cleanup.close()


def _end(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
