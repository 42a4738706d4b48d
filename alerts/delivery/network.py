"""Connections that end on time, however slowly the far end talks, and the one POST that we make over them."""

import base64
import http.client
import socket
import ssl
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from alerts.delivery.letter import Undelivered
from alerts.delivery.spec import Alertmanager, Webhook, origin
from probes.addresses import is_loopback
from probes.version import __version__

LIMIT_S = 20.0  # for a whole attempt


class Deadline:
    """Cuts its connections when the time is up. A socket's own timeout starts again with every byte."""

    def __init__(self) -> None:
        self._timer = threading.Timer(LIMIT_S, self._cut)
        self._sockets: list[socket.socket] = []
        self._passed = False

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._timer.cancel()
        for one in self._sockets:
            one.close()
        if isinstance(error, OSError | http.client.HTTPException):
            raise Undelivered(self._explain(error)) from None

    def connect(self, address: tuple[str, int], *_: object) -> socket.socket:
        made = socket.create_connection(address, LIMIT_S / 2)
        made.settimeout(LIMIT_S)
        self._sockets.append(made.dup())  # TLS takes over the original
        self.check()
        return made

    def check(self) -> None:
        if self._passed:
            raise TimeoutError

    def _cut(self) -> None:
        self._passed = True
        for one in self._sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)

    def _explain(self, error: BaseException) -> str:
        """In our words or the system's. The far end's might repeat a secret."""
        if isinstance(error, urllib.error.URLError) and isinstance(error.reason, OSError):
            error = error.reason
        if self._passed or isinstance(error, TimeoutError):
            return "no answer in time"
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted: {error.verify_message}"
        if isinstance(error, ssl.SSLError):
            return f"TLS failed ({error.reason}); does that port speak TLS?"
        if isinstance(error, OSError) and isinstance(error.errno, int):
            return f"cannot connect: {error.strerror}"
        return "the connection was closed, or the answer made no sense"


def tls_context(ca_cert: str) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=ca_cert or None)


class _Handler(urllib.request.AbstractHTTPHandler):
    def __init__(self, deadline: Deadline, ca_cert: str) -> None:
        super().__init__()
        self._deadline, self._ca_cert = deadline, ca_cert

    def _open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        def connection(host: str, /, *_: Any, **options: Any) -> http.client.HTTPConnection:
            made = (
                http.client.HTTPSConnection(host, context=tls_context(self._ca_cert))
                if request.type == "https"
                else http.client.HTTPConnection(host)
            )
            made._create_connection = self._deadline.connect  # type: ignore[attr-defined]
            return made

        return self.do_open(connection, request)

    http_open = https_open = _open
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_


def post(spec: Webhook | Alertmanager, url: str, body: bytes, headers: dict[str, str]) -> str:
    """Follows no redirect, and reads nothing of the reply but its head."""
    parts = urlsplit(url)
    headers = {"Content-Type": "application/json", "User-Agent": f"Meshglass/{__version__}", **headers}
    if spec.bearer_token:
        headers["Authorization"] = f"Bearer {spec.bearer_token}"
    elif parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    target = origin(url) + (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    with Deadline() as deadline:
        opener = urllib.request.OpenerDirector()
        opener.add_handler(_Handler(deadline, spec.ca_cert))
        if not is_loopback(parts.hostname or ""):
            opener.add_handler(urllib.request.ProxyHandler())
        with opener.open(urllib.request.Request(target, body, headers)) as answer:
            status, wait = answer.status, answer.headers.get("Retry-After", "").strip()
    if not 200 <= status < 300:
        raise http_failure(status, min(int(wait[:9]), 3600) if wait.isascii() and wait.isdigit() else 0)
    return f"HTTP {status}"


def http_failure(status: int, retry_after_s: int = 0) -> Undelivered:
    reason = f"HTTP {status} {http.client.responses.get(status, '')}".strip()
    if 300 <= status < 400:
        reason += "; redirects are not followed, so give the final URL"
    permanent = 300 <= status < 500 and status not in (408, 409, 423, 425, 429)
    return Undelivered(reason, permanent=permanent, retry_after_s=retry_after_s)
