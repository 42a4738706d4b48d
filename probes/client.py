"""The centre's HTTP API, as agents and the command line call it."""

import os
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
import requests

from probes.addresses import is_loopback
from probes.errors import MeshglassError


class CentreError(MeshglassError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def _authority(file: Path | str | None) -> str | None:
    if not file:
        return None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
    except OSError as error:
        raise MeshglassError(f"cannot read a certificate authority from {file}: {error.strerror}") from error
    return str(Path(file).absolute())


class Centre:
    def __init__(self, url: str, token: str, ca_file: Path | None = None) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise MeshglassError(f"'{url}' is not a URL like https://meshglass.example.net")
        self.url = url.rstrip("/")
        self.ca_file = _authority(ca_file or os.environ.get("MESHGLASS_CA_FILE"))
        self._session = requests.Session()
        self._session.headers.update({"Authorization": f"Bearer {token}", "Content-Type": "application/json"})
        self._session.auth = lambda request: request  # or a ~/.netrc entry would replace the token
        # No proxy can reach our own loopback.
        self._session.trust_env = parts.scheme == "https" or not is_loopback(parts.hostname)

    def call(self, method: str, path: str, body: object = None, timeout_s: float = 30) -> Any:
        return self._answer(self._request(method, path, body, timeout_s))

    def download(self, path: str, content_type: str) -> bytes:
        response = self._request("GET", path, None, 60)
        if response.status_code != 200 or response.headers.get("Content-Type") != content_type:
            self._answer(response)  # raises the centre's own error, if it gave one
            raise CentreError(f"{self.url} did not answer with {content_type}")
        return response.content

    def _request(self, method: str, path: str, body: object, timeout_s: float) -> requests.Response:
        try:
            data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        except UnicodeEncodeError as error:
            raise MeshglassError("an argument is not valid UTF-8") from error
        try:
            return self._session.request(
                method,
                f"{self.url}/api/v1/{path}",
                data=data,
                timeout=(5, timeout_s),
                allow_redirects=False,
                verify=self.ca_file or True,
            )
        except requests.RequestException as error:
            raise CentreError(f"cannot reach {self.url}: {root_cause(error)}") from error

    def _answer(self, response: requests.Response) -> Any:
        try:
            answer = msgspec.json.decode(response.content)
        except msgspec.DecodeError:
            answer = None
        if response.status_code == 200 and isinstance(answer, dict):
            return answer
        if isinstance(answer, dict) and "error" in answer:
            raise CentreError(str(answer["error"]), response.status_code)
        raise CentreError(f"{self.url} answered {response.status_code} {response.reason}, not as Meshglass does")


def root_cause(error: BaseException) -> str:
    while (cause := error.__cause__ or error.__context__) is not None:
        error = cause
    return str(getattr(error, "strerror", None) or error)
