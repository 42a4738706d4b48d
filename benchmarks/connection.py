"""One kept-open HTTP connection to a running centre, with as little work on the client's side as can be."""

import http.client
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import msgspec

from benchmarks.running import Running

_CHECKS_ANSWER = (b"MESHGLASS WARNING", b"MESHGLASS CRITICAL", b"MESHGLASS UNKNOWN")
_REOPEN_AFTER_S = 20  # before the server closes it as idle


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


class Http:
    def __init__(self, url: str, token: str = "") -> None:
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
        self._token, self._used = token, time.monotonic()

    @classmethod
    def as_admin(cls, stack: Running) -> "Http":
        return cls(stack.url, stack.token)

    def _ask(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> bytes:
        if time.monotonic() > self._used + _REOPEN_AFTER_S:
            self.close()
        self._connection.request(method, path, body, headers)
        response = self._connection.getresponse()
        answer, self._used = response.read(), time.monotonic()
        if response.status != 200 and not answer.startswith(_CHECKS_ANSWER):
            raise RuntimeError(f"{path} answered {response.status}: {answer[:300]!r}")
        return answer

    def send(self, path: str, body: bytes) -> bytes:
        return self._ask("POST", path, body, {"Authorization": f"Bearer {self._token}"})

    def post(self, body: bytes, expected: int) -> None:
        answer = self.send("/api/v1/results", body)
        if msgspec.json.decode(answer)["stored"] != expected:
            raise RuntimeError(f"not all were stored: {answer[:300]!r}")

    def get(self, path: str) -> None:
        self._ask("GET", path, None, {"Accept-Encoding": "gzip"})

    def close(self) -> None:
        """The next request opens it again."""
        self._connection.close()
