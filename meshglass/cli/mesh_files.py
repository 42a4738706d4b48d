"""The arguments by which commands take a mesh: files or URLs, in any format that we read."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from probes.mesh.foreign.translate import Files

follow_option = click.option("--follow", is_flag=True, help="Have the centre fetch the URLs again every 5 minutes.")


def file_arguments(*, required: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for parameter in (
            click.option(
                "--agents",
                multiple=True,
                metavar="HOST,...",
                help="perfSONAR hosts that are to run a Meshglass agent instead, or `all`.",
            ),
            click.option(
                "--include",
                "includes",
                multiple=True,
                metavar="FILE",
                help="Read this entry of a template's `includes`, a path or a URL. Others are skipped.",
            ),
            click.argument("files", metavar="FILE..." if required else "[FILE]...", nargs=-1, required=required),
        ):
            command = parameter(command)
        return command

    return decorate


def read_files(files: Sequence[str], includes: Sequence[str] = (), agents: Sequence[str] = ()) -> "Files":
    from probes.mesh.foreign.fetch import fetch, is_url
    from probes.mesh.foreign.formats import MAX_FOREIGN_BYTES
    from probes.mesh.foreign.translate import File, Files
    from probes.text import read_text

    def read(name: str) -> File:
        if is_url(name):
            return File(name, fetch(name, MAX_FOREIGN_BYTES))
        return File(name, read_text(Path(name.removeprefix("file://")), MAX_FOREIGN_BYTES))

    hosts = [name.strip() for names in agents for name in names.split(",") if name.strip()]
    return Files([read(name) for name in files], [read(name) for name in includes], hosts)
