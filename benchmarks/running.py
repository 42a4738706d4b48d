"""A real `meshglass up` in a scratch folder, for benchmarks and end-to-end tests."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from meshglass.stack.datadir import DataDir
from probes.client import Centre
from probes.text import read_token

MESHGLASS = str(Path(sys.executable).with_name("meshglass"))
_READY = "Meshglass is ready at "


def clean_environment() -> dict[str, str]:
    """Without anything that could point a scratch server at a real one's database."""
    ours = ("MESHGLASS_", "DJANGO_")
    return {k: v for k, v in os.environ.items() if not k.startswith(ours) or k == "MESHGLASS_POSTGRES_BIN"}


@dataclass(frozen=True)
class Running:
    url: str
    data: DataDir
    process: subprocess.Popen[str]

    @property
    def token(self) -> str:
        return read_token(self.data.admin_token_file)

    @property
    def centre(self) -> Centre:
        return Centre(self.url, self.token)

    @property
    def database_url(self) -> str:
        return self.data.environment()["MESHGLASS_DATABASE_URL"]


@contextmanager
def running(
    data: Path,
    mesh: str | None = None,
    command: Sequence[str] = (MESHGLASS, "up"),
    environment: Mapping[str, str] | None = None,
    listen: str = "127.0.0.1:0",
) -> Iterator[Running]:
    argv = [*command, "--data", str(data), "--listen", listen]
    if mesh is not None:
        data.with_suffix(".yaml").write_text(mesh, encoding="utf-8")
        argv.append(str(data.with_suffix(".yaml")))
    variables = clean_environment() | dict(environment or {})
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env=variables, cwd=data.parent) as process:
        try:
            ready = next((line for line in process.stdout or () if line.startswith(_READY)), None)
            if ready is None:
                raise RuntimeError(f"{' '.join(argv)} ended before it was ready")
            yield Running(ready.removeprefix(_READY).strip(), DataDir(data), process)
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait(60)
