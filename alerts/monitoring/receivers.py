"""The three ways into Nagios and Icinga: the command file, NRDP and the Icinga 2 API."""

import errno
import os
import select
import socket
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

import msgspec
import requests

from alerts.monitoring.passive import CheckResult
from alerts.monitoring.perfdata import as_text, lines_within, split_items
from probes.addresses import is_loopback
from probes.errors import MeshglassError

_TIMEOUT_S = 5
_NRDP_BATCH = 100
_MOST_ANSWER_BYTES = 65536


@dataclass(frozen=True)
class CommandFile:
    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    def submit(self, results: Sequence[CheckResult], now: float) -> Iterator[tuple[CheckResult, bool]]:
        if not results:
            return
        try:
            if not stat.S_ISFIFO(self.path.stat().st_mode):
                raise MeshglassError("it is not a named pipe, so it is not a command file")
            # A plain open would wait for ever if Nagios is down.
            with os.fdopen(os.open(self.path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
                for result in results:
                    line = _command(result, now)
                    while not pipe.write(line):  # a write of up to PIPE_BUF bytes is all or nothing
                        if not select.select([], [pipe], [], _TIMEOUT_S)[1]:
                            raise MeshglassError(f"nothing has been read from it for {_TIMEOUT_S} s")
                    yield result, True
        except OSError as error:
            down = error.errno in (errno.ENXIO, errno.EPIPE)
            raise MeshglassError("nothing reads it; is Nagios running?" if down else str(error.strerror)) from error


def _command(result: CheckResult, now: float) -> bytes:
    head = f"[{now:.0f}] PROCESS_SERVICE_CHECK_RESULT;{result.host};{result.service};{result.state};"
    first, *others = result.lines
    line = "\\n".join(lines_within([head + first, *others], select.PIPE_BUF))
    return line.encode()[: select.PIPE_BUF - 1].decode(errors="ignore").encode() + b"\n"


class _Web:
    def __init__(self, what: str, url: str, schemes: tuple[str, ...], ca_file: Path | None) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in schemes and parts.port != 0 and not (parts.query or parts.username)
        except ValueError:
            usable = False
        if not usable or not parts.hostname or not url.isprintable():
            raise MeshglassError(
                f"the {what} URL must start with {' or '.join(f'{s}://' for s in schemes)}, with no login or query"
            )
        if ca_file and not ca_file.is_file():
            raise MeshglassError(f"there is no CA file at {ca_file}")
        self.url, self._verify = url, str(ca_file) if ca_file else True
        self._session = requests.Session()
        self._session.auth = lambda request: request  # or a ~/.netrc entry would be sent
        self._session.trust_env = not is_loopback(parts.hostname)  # no proxy can reach our own loopback

    def post(self, url: str, **request: Any) -> tuple[int, bytes]:
        options = {"verify": self._verify, "timeout": _TIMEOUT_S, "allow_redirects": False, "stream": True}
        try:
            with self._session.post(url, **request, **options) as response:  # type: ignore[arg-type]
                body = b""
                for chunk in response.iter_content(_MOST_ANSWER_BYTES):
                    if len(body := body + chunk) >= _MOST_ANSWER_BYTES:
                        break
                return response.status_code, body
        except (OSError, ValueError) as error:
            cause: BaseException = error
            while (deeper := cause.__cause__ or cause.__context__) is not None:
                cause = deeper
            raise MeshglassError(f"cannot reach it: {getattr(cause, 'strerror', None) or cause}") from error


class Nrdp:
    def __init__(self, url: str, token: str, ca_file: Path | None = None) -> None:
        self._web, self._token = _Web("NRDP", url, ("https", "http"), ca_file), token
        self.name = f"NRDP at {url}"

    def submit(self, results: Sequence[CheckResult], now: float) -> Iterator[tuple[CheckResult, bool]]:
        for start in range(0, len(results), _NRDP_BATCH):
            batch = results[start : start + _NRDP_BATCH]
            # XML, which every version takes. A checktype of 1 is passive.
            root = ElementTree.Element("checkresults")
            for result in batch:
                element = ElementTree.SubElement(root, "checkresult", type="service", checktype="1")
                fields = {"hostname": result.host, "servicename": result.service, "state": str(result.state)}
                for tag, text in (fields | {"output": "\n".join(result.lines)}).items():
                    ElementTree.SubElement(element, tag).text = text
            form = {"token": self._token, "cmd": "submitcheck", "XMLDATA": ElementTree.tostring(root)}
            status, body = self._web.post(self._web.url, data=form)
            code, message = _nrdp_answer(body)
            if status != 200 or code is None:
                raise MeshglassError(f"it answered HTTP {status}, not as NRDP does; the URL usually ends in /nrdp/")
            if code != "0":  # errors come as HTTP 200
                raise MeshglassError(f"it answered {as_text(message)[:200]}")
            yield from ((result, True) for result in batch)


def _nrdp_answer(body: bytes) -> tuple[str | None, str]:
    try:
        if body.lstrip().startswith(b"{"):
            result = msgspec.json.decode(body)["result"]
            return str(result["status"]), str(result.get("message"))
        root = ElementTree.fromstring(body.strip())
    except (ElementTree.ParseError, msgspec.DecodeError, LookupError, TypeError, ValueError, RecursionError):
        return None, ""
    return (root.findtext("status") or "").strip() or None, root.findtext("message", "")


class _Action(msgspec.Struct):
    code: float
    status: str = ""


class _Actions(msgspec.Struct):
    results: list[_Action] | None = None
    status: str = ""


class Icinga:
    def __init__(self, url: str, user: str, password: str, ca_file: Path | None = None) -> None:
        self._web = _Web("Icinga", url, ("https",), ca_file)
        self._login = (user.encode(errors="replace"), password.encode(errors="replace"))
        self.name = f"Icinga at {url}"

    def submit(self, results: Sequence[CheckResult], now: float) -> Iterator[tuple[CheckResult, bool]]:
        url = self._web.url.rstrip("/").removesuffix("/v1") + "/v1/actions/process-check-result"
        for result in results:
            first, *others = result.lines
            summary, _, items = first.partition(" | ")
            action = {
                "type": "Service",
                "filter": "host.name == wanted_host && service.name == wanted_service",
                "filter_vars": {"wanted_host": result.host, "wanted_service": result.service},
                "exit_status": result.state,
                "plugin_output": "\n".join([summary, *others]),
                "performance_data": split_items(items),
                "check_source": socket.gethostname(),
            }
            status, body = self._web.post(url, json=action, auth=self._login, headers={"Accept": "application/json"})
            yield result, _icinga_knew(status, body)


def _icinga_knew(status: int, body: bytes) -> bool:
    if status == 401:
        raise MeshglassError("it refused the user name or password")
    try:
        answer = msgspec.json.decode(body, type=_Actions)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise MeshglassError(f"it answered HTTP {status}, not as the Icinga 2 API does") from None
    # Icinga 2.13 answers a filter that matches nothing with an empty list and HTTP 500.
    if answer.results == [] or (status == 404 and answer.status.startswith("No objects found")):
        return False
    refusal = next((one.status for one in answer.results or () if one.code != 200), None)
    if status != 200 or refusal is not None or not answer.results:
        raise MeshglassError(f"it answered HTTP {status}: {as_text(refusal or answer.status or 'no result')[:200]}")
    return True
