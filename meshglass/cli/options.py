"""Argument types and options that several commands share."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import msgspec

from probes import units
from probes.addresses import split_port
from probes.text import one_line

PATH = click.Path(path_type=Path)


class Parsed(click.ParamType[object]):
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))
    except ValueError:
        raise ValueError(f"'{one_line(text)}' is not a time like 2026-03-02T10:00Z") from None
    if not 1971 <= moment.year <= 2199:
        raise ValueError("the year must be from 1971 to 2199")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


MOMENT = Parsed("TIME", _moment)
ENDPOINT = Parsed("HOST[:PORT]", split_port)
SECONDS = Parsed("TIME", units.parse_seconds)
RATE = Parsed("RATE", units.parse_bps)
PERCENT = Parsed("PERCENT", units.parse_percent)

listen_option = click.option(
    "--listen", type=ENDPOINT, default="127.0.0.1", help="Default: 127.0.0.1:8000, or a free port if that is taken."
)


def say(text: str) -> None:
    with suppress(OSError):  # whoever read our output may have gone; that must not stop a server
        click.echo(text)


def print_json(content: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(content)))


def log_to_stderr() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("probes").setLevel(logging.INFO)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    click.echo()
