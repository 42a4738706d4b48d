"""The folder that holds all the state of one `meshglass up`."""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from probes.addresses import free_port
from probes.errors import MeshglassError


class AlreadyRunning(MeshglassError):
    pass


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")


def write_private(path: Path, text: str) -> None:
    draft = path.with_name(path.name + ".new")
    draft.touch(0o600)
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


@dataclass(frozen=True)
class DataDir:
    path: Path

    @classmethod
    def default(cls, name: str = "meshglass") -> "DataDir":
        return cls(Path(os.environ.get("MESHGLASS_DATA") or state_home() / name).absolute())

    @property
    def admin_token_file(self) -> Path:
        return self.path / "admin.token"

    @property
    def url_file(self) -> Path:
        return self.path / "url"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            for folder in ("logs", "secrets", "agents", "private"):
                (self.path / folder).mkdir(0o700, exist_ok=True)
            lock = (self.path / "lock").open("w")
        except OSError as error:
            raise MeshglassError(f"cannot use {self.path} for data: {error.strerror}") from error
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise AlreadyRunning(f"Meshglass is already running in {self.path}; use another --data") from error
            yield

    def secret(self, name: str) -> str:
        path = self.path / "secrets" / name
        if not path.exists():
            write_private(path, secrets.token_hex(32))
        return path.read_text().strip()

    def port(self, name: str, hosts: Sequence[str], *preferred: int) -> int:
        """The same port as last time if it is free, so that agents and bookmarks still find it."""
        path = self.path / "private" / f"{name}.port"
        last = [int(path.read_text())] if path.exists() else []
        port = free_port(hosts, [*last, *preferred, 0])
        write_private(path, str(port))
        return port

    def environment(self) -> dict[str, str]:
        """The MESHGLASS_* variables that the last `up` here ran with."""
        try:
            return dict(json.loads((self.path / "secrets" / "environment.json").read_text()))
        except OSError:
            return {}

    def save_environment(self, variables: dict[str, str]) -> None:
        write_private(self.path / "secrets" / "environment.json", json.dumps(variables, indent=1))
