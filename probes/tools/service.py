"""What the DNS and HTTP tests share: their sockets, and the text that stands for a program's output."""

import errno
import os
import re
import socket
from typing import Literal

import msgspec

from probes.addresses import family_of, source_address
from probes.errors import MeshglassError, ProbeError
from probes.results import MAX_ERROR_LENGTH, Result
from probes.tools.reading import checked, failed, number

Status = Literal["ok", "warning", "critical"]
DEADLINE_S = 10

_OUR_FAULTS = {errno.EADDRNOTAVAIL, errno.EADDRINUSE, errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM}


def open_socket(address: str, kind: socket.SocketKind, bind: str | None) -> socket.socket:
    """Not yet connected. Whatever fails here is this host's fault, and says nothing of the service."""
    if bind is None and source_address(address) is None:
        raise ProbeError("socket_error", f"this host has no route to {address}")
    opened = None
    try:
        opened = socket.socket(family_of(address), kind)
        if bind:
            opened.bind((bind, 0))
    except OSError as error:
        if opened:
            opened.close()
        raise ProbeError("socket_error", f"cannot open a socket on {bind or 'this host'}: {error.strerror}") from error
    return opened


def silence(error: OSError, deadline_s: float) -> str:
    """Why nothing answered. Raises ProbeError if the cause is here."""
    if error.errno in _OUR_FAULTS:
        raise ProbeError("socket_error", f"this host could not send: {error.strerror}") from error
    if isinstance(error, TimeoutError):
        return f"no answer in {deadline_s:.3g} s"
    return os.strerror(error.errno) if error.errno else str(error)


def report(
    kind: str, asked: str, status: Status, answer: str, figures: dict[str, float] | None = None, details: str = ""
) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in answer[:MAX_ERROR_LENGTH])
    lines = [f"{kind}: {asked}", f"status: {status}", f"answer: {printable.strip()}"]
    lines += [f"{name}: {round(value, 3)}" for name, value in (figures or {}).items()]
    return "\n".join([*lines, "end", "", details])


def parse(output: str, kind: Literal["dns", "http"]) -> list[Result]:
    """Reads what `report` wrote. The server's own words come after `end`, and are never read."""
    title = re.search(rf"^{kind}: ", output, re.MULTILINE)
    if title is None and output.strip():
        raise MeshglassError(f"this is not the output of meshglass's {kind} test")
    head, ended, _ = output[title.start() if title else 0 :].partition("\nend")
    fields = {name: value for name, _, value in (line.partition(": ") for line in head.split("\n")[1:20])}
    if not ended or fields.get("status") not in ("ok", "warning", "critical"):
        return [failed(kind, "incomplete_output", "the report is cut short")]
    figures = {name: number(fields.get(name)) for name in ("connect_ms", "tls_ms", "first_byte_ms", "bytes")}
    result = Result(
        kind=kind,
        outcome="measured",
        status=msgspec.convert(fields["status"], Status),
        answer=fields.get("answer") or None,
        time_ms=number(fields.get("time_ms")),
        values={name: value for name, value in figures.items() if value is not None} or None,
    )
    return checked(kind, [result])
