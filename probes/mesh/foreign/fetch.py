"""Reading a file at a URL that an administrator named. Nothing that a file says leads here."""

import socket
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError

from probes.addresses import is_loopback
from probes.client import root_cause
from probes.errors import MeshglassError
from probes.text import decode, one_line

_LONGEST_S, _MOST_REDIRECTS = 30, 3


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def shown_name(name: str) -> str:
    """A URL loses its password and query, which may be secrets."""
    if not is_url(name):
        return name
    scheme, _, rest = name.partition("?")[0].partition("://")
    server, slash, path = rest.partition("/")
    return f"{scheme}://{server.rpartition('@')[2]}{slash}{path}"


def fetch(url: str, max_bytes: int) -> str:
    deadline, body, reason = time.monotonic() + _LONGEST_S, None, ""
    try:
        body = _get(url, max_bytes, deadline)
    except (requests.RequestException, HTTPError, OSError) as error:
        reason = root_cause(error).replace(url, shown_name(url))
    except ValueError as error:
        reason = str(error)
    if time.monotonic() >= deadline:  # a body that was cut short can look whole
        reason = f"it took over {_LONGEST_S} s"
    elif body is not None:
        return decode(body)
    raise MeshglassError(f"cannot fetch {shown_name(url)}: {one_line(reason)}")


def _server(url: str) -> tuple[str | None, int | None]:
    parts = urlsplit(url)
    return parts.hostname, parts.port


class _Punctual(HTTPAdapter):
    """Cuts its connections at the deadline. A socket's own timeout starts again with every byte of a header."""

    def __init__(self, deadline: float) -> None:
        super().__init__()
        self._deadline = deadline
        self._watched: list[tuple[socket.socket, threading.Timer]] = []

    def get_connection_with_tls_context(self, *args: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **options)
        watch = self._watch

        class Watched(type(pool).ConnectionCls):  # type: ignore[misc]
            def _new_conn(self) -> socket.socket:
                return watch(super()._new_conn())

        pool.ConnectionCls = Watched
        return pool

    def _watch(self, made: socket.socket) -> socket.socket:
        copy = made.dup()  # TLS takes over the original

        def cut() -> None:
            with suppress(OSError):
                copy.shutdown(socket.SHUT_RDWR)

        self._watched.append((copy, timer := threading.Timer(self._deadline - time.monotonic(), cut)))
        timer.start()
        return made

    def close(self) -> None:
        for copy, timer in self._watched:
            timer.cancel()
            copy.close()
        super().close()


def _get(url: str, max_bytes: int, deadline: float) -> bytes:
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, _Punctual(deadline))
        session.trust_env = not is_loopback(urlsplit(url).hostname or "")
        # Otherwise requests reads a redirect's whole body, however long.
        session.get_redirect_target = lambda response: None  # type: ignore[method-assign,assignment]
        for _ in range(_MOST_REDIRECTS + 1):
            with session.get(url, timeout=10, stream=True, allow_redirects=False) as response:
                if not response.is_redirect:
                    return _body(response, max_bytes)
                target = urljoin(url, response.headers["Location"])
            if _server(target) != _server(url) or urlsplit(target).scheme not in ("https", urlsplit(url).scheme):
                raise ValueError(f"it redirects to another server. If you trust that, name {shown_name(target)}")
            url = target
    raise ValueError(f"it redirects more than {_MOST_REDIRECTS} times")


def _body(response: requests.Response, max_bytes: int) -> bytes:
    if response.status_code != 200:
        raise ValueError(f"it answered {response.status_code} {response.reason}")
    body = bytearray()
    while part := response.raw.read1(65536, decode_content=True):
        body += part
        if len(body) > max_bytes:
            raise ValueError(f"it is larger than the limit of {max_bytes:,} bytes")
    return bytes(body)
