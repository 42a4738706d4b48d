"""Finding the centre that a command should talk to."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from meshglass.cli.options import PATH
from meshglass.stack.datadir import DataDir
from probes.errors import MeshglassError
from probes.text import read_token

if TYPE_CHECKING:
    from probes.client import Centre


def centre_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--data", type=PATH, help="The data directory of a `meshglass up`; it gives the other two."),
        click.option("--token-file", type=PATH, envvar="MESHGLASS_TOKEN_FILE", help="Holds an API token."),
        click.option("--server", envvar="MESHGLASS_SERVER", metavar="URL", help="The centre."),
    ):
        command = option(command)
    return command


def json_and_centre_options(command: Callable[..., None]) -> Callable[..., None]:
    return click.option("--json", "as_json", is_flag=True, help="As the API gives it.")(centre_options(command))


def find_centre(server: str | None, token_file: Path | None, data: Path | None) -> "Centre":
    from probes.client import Centre

    folder = DataDir(data) if data else DataDir.default()
    local_url = folder.url_file.read_text().strip() if folder.url_file.exists() else None
    server = server or local_url
    if server is None:
        raise MeshglassError(
            f"no `meshglass up` is running in {folder.path}; give --data, or --server and --token-file"
        )
    # The local admin token is never sent to some other server unasked.
    if token_file is None and data is None and server.rstrip("/") != local_url:
        raise MeshglassError("--server needs --token-file")
    return Centre(server, read_token(token_file or folder.admin_token_file))
