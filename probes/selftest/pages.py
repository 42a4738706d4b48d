"""The plain HTTP side of the self-test's port: its page and its reports."""

from http import HTTPStatus
from pathlib import Path

from websockets.datastructures import Headers
from websockets.http11 import Response

from probes.selftest.store import KEPT_FOR, Store

_FOLDER = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {f"/{path.name}": path for path in _FOLDER.iterdir() if path.suffix in _TYPES}
_FILES["/"] = _FILES.pop("/index.html")
_GUARDS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "X-Robots-Tag": "noindex",
    "Cache-Control": "no-store",
    "Connection": "close",
}


def _response(status: HTTPStatus, body: bytes, content_type: str) -> Response:
    headers = Headers({"Content-Type": f"{content_type}; charset=utf-8", "Content-Length": str(len(body))} | _GUARDS)
    return Response(status.value, status.phrase, headers, body)


def refusal(status: HTTPStatus, reason: str) -> Response:
    response = _response(status, f"{reason}\n".encode(), "text/plain")
    if status is HTTPStatus.SERVICE_UNAVAILABLE:
        response.headers["Retry-After"] = "60"
    return response


def answer(path: str, store: Store) -> Response:
    if path.startswith("/report/"):
        name = path.removeprefix("/report/")
        if (report := store.read(name.removesuffix(".json"))) is None:
            return refusal(
                HTTPStatus.NOT_FOUND, f"There is no such report. They are kept for up to {KEPT_FOR.days} days."
            )
        if name.endswith(".json"):
            return _response(HTTPStatus.OK, report, "application/json")
        path = "/"
    if file := _FILES.get(path):
        return _response(HTTPStatus.OK, file.read_bytes(), _TYPES[file.suffix])
    return refusal(HTTPStatus.NOT_FOUND, "There is no such page. The self-test is at /.")
