"""Reads this machine's facts. It never raises: what cannot be read is None."""

import ctypes
import os
import re
import socket
import struct
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import psutil

from probes.addresses import literal
from probes.errors import ProbeError
from probes.facts import Facts, Interface
from probes.tools import ecn, runner

UNKNOWN_VERSION = "unknown"  # installed, but it did not say

# Tool -> the command that prints its version, and what comes just before the number.
_TOOLS = {
    "iperf3": (("iperf3", "--version"), r"iperf "),
    "iperf2": (("iperf", "--version"), r"iperf version "),
    "nuttcp": (("nuttcp", "-V"), r"nuttcp-"),
    "ping": (("ping", "-V"), r"(?:iputils[ -]s?|inetutils\) )"),
    "traceroute": (("traceroute", "--version"), r"(?:version |inetutils\) )"),
    "tracepath": (("tracepath", "-V"), r"iputils[ -]s?"),
    "owping": (("owping", "-h"), r"Version: "),
    "twping": (("twping", "-h"), r"Version: "),
    "tcpdump": (("tcpdump", "--version"), r"tcpdump version "),
}
_VERSION_DEADLINE_S = 3
_MOST_ITEMS, _LONGEST_TEXT = 64, 200  # beyond these, the centre would refuse the whole check-in
_SYSCTL = Path("/proc/sys")
_MODULES = Path("/lib/modules")
_CAP_NET_ADMIN, _CAP_NET_RAW = 12, 13
_TIMEX = struct.Struct("illlli")  # modes, offset, freq, maxerror, esterror, status
_TIME_ERROR, _STA_UNSYNC = 5, 0x40


def survey(addresses: Sequence[str] = (), permits: Sequence[str] = ()) -> Facts:
    """With literal addresses, only the interfaces that hold them; with none, all that are up but loopback."""
    synchronised, error_ms = _clock()
    allowed, available = (sysctl(f"net.ipv4.tcp_{key}_congestion_control") for key in ("allowed", "available"))
    usable = [*available, *_congestion_modules()] if _tools_may(_CAP_NET_ADMIN) else allowed
    can = {"capture": lambda: _tools_may(_CAP_NET_RAW, "tcpdump"), "ecn": ecn.can_switch}
    return Facts(
        kernel=_clean(os.uname().release),
        cpus=len(os.sched_getaffinity(0)),
        processor=_processor(),
        memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        load=_load(),
        interfaces=_interfaces(addresses),
        tcp_read_max_bytes=sysctl_number("net.ipv4.tcp_rmem"),
        tcp_write_max_bytes=sysctl_number("net.ipv4.tcp_wmem"),
        socket_read_max_bytes=sysctl_number("net.core.rmem_max"),
        socket_write_max_bytes=sysctl_number("net.core.wmem_max"),
        congestion=next(iter(sysctl("net.ipv4.tcp_congestion_control")), None),
        congestion_allowed=_words(allowed),
        congestion_available=_words(available) or None,
        congestion_usable=_words(usable) or None,
        ecn=ecn.resting(),
        clock_synchronised=synchronised,
        clock_error_ms=error_ms,
        tools={
            tool: version
            for tool in _TOOLS
            if (tool != "tcpdump" or "capture" in permits) and (version := _version(tool))
        },
        permits=tuple(permits),
        permits_unusable=tuple(permit for permit in permits if not can[permit]()),
    )


def _words(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(set(words)))[:_MOST_ITEMS]


def _tools_may(capability: int, program: str | None = None) -> bool:
    """Whether a program that we start has it. Unless we are root, only ambient ones pass on."""
    try:
        status = dict(line.partition(":")[::2] for line in Path("/proc/self/status").read_text().splitlines())
        held = {name: int(status[f"Cap{name}"], 16) >> capability & 1 for name in ("Bnd", "Amb")}
        if held["Bnd" if os.geteuid() == 0 else "Amb"]:
            return True
        path = program and runner.find_program(program)
        if not path or not held["Bnd"] or int(status.get("NoNewPrivs", 0)):
            return False
        return bool(struct.unpack_from("<4xI", os.getxattr(path, "security.capability"))[0] >> capability & 1)
    except (OSError, LookupError, ValueError, struct.error):
        return False


def _congestion_modules() -> list[str]:
    """The kernel loads one by itself when a privileged program asks for it."""
    names = (path.name.partition(".")[0] for path in (_MODULES / os.uname().release).glob("kernel/net/ipv4/tcp_*.ko*"))
    return [_clean(name.removeprefix("tcp_")) for name in names if name not in ("tcp_diag", "tcp_probe")]


def sysctl(name: str) -> list[str]:
    """The words of a setting, as this network namespace has it; none if it cannot be read."""
    try:
        return [_clean(word) for word in (_SYSCTL / name.replace(".", "/")).read_text(errors="replace").split()]
    except OSError:
        return []


def sysctl_number(name: str) -> int | None:
    """Of "minimum default maximum", the maximum."""
    words = sysctl(name)
    return int(words[-1]) if words and words[-1].isdecimal() else None


def _clean(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)[:_LONGEST_TEXT]


@lru_cache(maxsize=1)  # the kernel asks every core for its speed, which would disturb a test
def _processor() -> str | None:
    try:
        found = re.search(r"^model name\s*: *(.+)", Path("/proc/cpuinfo").read_text(errors="replace"), re.MULTILINE)
    except OSError:
        return None
    return _clean(" ".join(found[1].split())) if found else None


def _load() -> float | None:
    try:
        return round(os.getloadavg()[0], 2)
    except OSError:
        return None


def _clock() -> tuple[bool | None, float | None]:
    timex = ctypes.create_string_buffer(512)  # modes is 0, so this only reads
    state = ctypes.CDLL(None).adjtimex(timex)
    if state == -1:
        return None, None
    *_, error_us, status = _TIMEX.unpack_from(timex)
    if state == _TIME_ERROR or status & _STA_UNSYNC:
        return False, None
    return True, error_us / 1000


def _interfaces(addresses: Sequence[str]) -> tuple[Interface, ...]:
    # psutil asks through sockets. /sys/class/net would show the namespace of whoever mounted it.
    try:
        links, held = psutil.net_if_stats(), psutil.net_if_addrs()
    except (OSError, ValueError, psutil.Error):
        return ()
    loopbacks = {name for name, link in links.items() if "loopback" in link.flags.split(",")}
    if addresses:
        wanted = {parsed for address in addresses if (parsed := literal(address.partition("%")[0]))}
        names = {
            label.partition(":")[0]  # eth0:1 is an address of eth0
            for label, entries in held.items()
            for entry in entries
            if entry.family in (socket.AF_INET, socket.AF_INET6) and literal(entry.address.partition("%")[0]) in wanted
        }
        if any(address.is_loopback for address in wanted):  # it holds all of 127/8, and lists one
            names |= loopbacks
    else:
        names = {name for name, link in links.items() if link.isup} - loopbacks
    return tuple(
        Interface(_clean(name), link.speed * 1e6 if link.speed > 0 else None, link.mtu or None)
        for name, link in sorted(links.items())
        if name in names
    )[:_MOST_ITEMS]


def _version(tool: str) -> str | None:
    program = runner.find_program(_TOOLS[tool][0][0])
    if program is None:
        return None
    try:
        return _ask_version(tool, program, Path(program).stat().st_mtime_ns)
    except (OSError, ProbeError):  # not cached, so the next survey asks again
        return UNKNOWN_VERSION


@lru_cache(maxsize=64)
def _ask_version(tool: str, program: str, _mtime_ns: int) -> str:
    (_, *options), lead = _TOOLS[tool]
    output = runner.output_of([program, *options], _VERSION_DEADLINE_S)
    found = re.search(lead + r"(\d[\w.+~-]{0,40})", output, re.ASCII)
    return found[1] if found else UNKNOWN_VERSION
