"""Time one GET from a web server. No redirect is followed and no proxy is used."""

import socket
import ssl
import threading
import time
from contextlib import ExitStack, suppress
from http.client import HTTPException, HTTPResponse

from probes.addresses import join_port
from probes.mesh.model import HttpSpec
from probes.tools import service
from probes.version import __version__

DEFAULT_PORTS = {"http": 80, "https": 443}
MAX_BODY_BYTES = 1_000_000

_HEADERS_KEPT = ("server", "content-type", "content-length", "location")  # never cookies: others read results


def ask(spec: HttpSpec, name: str, address: str, port: int, bind: str | None, deadline_s: float) -> str:
    """The report that `service.parse` reads. `name` is the host as written, which its certificate must match."""
    host = join_port(name, port).removesuffix(f":{DEFAULT_PORTS[spec.scheme]}")
    asked = f"GET {spec.scheme}://{host}{spec.path} at {address}"
    context = ssl.create_default_context() if spec.scheme == "https" else None
    figures: dict[str, float] = {}
    overdue = threading.Event()

    def elapsed_ms() -> float:
        return (time.perf_counter() - started) * 1000

    with ExitStack() as cleanup:
        connection = cleanup.enter_context(service.open_socket(address, socket.SOCK_STREAM, bind))
        connection.settimeout(deadline_s)
        # A timeout is for each read, so a server that drips bytes would outlast it.
        timer = threading.Timer(deadline_s, _cut, [cleanup.enter_context(connection.dup()), overdue])
        timer.start()
        cleanup.callback(timer.cancel)
        started = time.perf_counter()
        try:
            connection.connect((address, port))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            figures["connect_ms"] = elapsed_ms()
            if context:
                connection = cleanup.enter_context(context.wrap_socket(connection, server_hostname=name.rstrip(".")))
                figures["tls_ms"] = elapsed_ms() - figures["connect_ms"]
            lines = [f"GET {spec.path} HTTP/1.1", f"Host: {host}", f"User-Agent: meshglass/{__version__}"]
            connection.sendall("\r\n".join([*lines, "Accept: */*", "Connection: close", "", ""]).encode())
            response = cleanup.enter_context(HTTPResponse(connection, method="GET"))
            if response.fp.peek(1):
                figures["first_byte_ms"] = elapsed_ms()
            response.begin()
            size = len(response.read(MAX_BODY_BYTES))
            if overdue.is_set():
                raise TimeoutError
        except (OSError, HTTPException, ValueError) as error:
            cause = TimeoutError() if overdue.is_set() else error
            answer = _explain(cause, "first_byte_ms" in figures, deadline_s)
            return service.report("http", asked, "critical", answer, figures)
        figures |= {"bytes": size, "time_ms": elapsed_ms()}

    answer = f"{response.status} {response.reason}".strip()
    status: service.Status = "ok" if 200 <= response.status < 400 else "critical"
    if response.length and size < MAX_BODY_BYTES:
        status, answer = "critical", f"{answer}, but the body ended {response.length} bytes early"
    headers = [f"{key}: {value}" for key, value in response.getheaders() if key.lower() in _HEADERS_KEPT]
    return service.report("http", asked, status, answer, figures, "\n".join(headers))


def _cut(connection: socket.socket, overdue: threading.Event) -> None:
    overdue.set()
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _explain(error: Exception, begun: bool, deadline_s: float) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the certificate is not valid: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason or error}"
    if isinstance(error, TimeoutError) and begun:
        return f"the answer did not end in {deadline_s:.3g} s"
    if isinstance(error, OSError):
        return service.silence(error, deadline_s)
    return f"the answer is not valid HTTP ({type(error).__name__})"
