"""An experiment from a file, from flags, or from both."""

import json
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from meshglass.cli.options import PATH
from probes.errors import MeshglassError
from probes.experiments import limits, reader
from probes.text import decode, one_line, read_text

_THOUSANDS = re.compile(r"(?<![\w.])\d{1,3},\d{3}(?=\s?[A-Za-z])")  # 1,000Mbps: one level, or two?


def experiment_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(
        (
            click.argument("file", type=PATH, required=False),
            click.option("--path", "paths", multiple=True, nargs=2, metavar="SOURCE DEST", help="May be repeated."),
            click.option("--vary", multiple=True, metavar="KEY=A,B", help="Such as congestion=cubic,bbr."),
            click.option(
                "--set", "settings", multiple=True, metavar="KEY=VALUE", help="For all, such as duration=20s."
            ),
            click.option("--repeats", type=int, help=f"Default: {reader.USUAL_REPEATS}."),
            click.option("--seed", type=int, help="Of the order. Default: a random one."),
            click.option("--name"),
        )
    ):
        command = option(command)
    return command


def _pairs(flag: str, given: Iterable[str], example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        key, _, value = (part.strip() for part in text.partition("="))
        if not key or not value:
            raise MeshglassError(f"{flag} takes the form {example}, not '{one_line(text)}'")
        if key.lower() in pairs:
            raise MeshglassError(f"{flag} names {one_line(key)} twice; give it once, like {example}")
        pairs[key.lower()] = value
    return pairs


def _levels(text: str) -> list[str]:
    if unclear := _THOUSANDS.search(text):
        raise MeshglassError(f"'{unclear[0]}' could be one level or two: drop the comma, or give each level a unit")
    return [level.strip() for level in text.split(",") if level.strip()]


def _text(file: Path) -> str:
    if str(file) == "-":
        return decode(sys.stdin.buffer.read(4 * limits.MOST_FILE_BYTES))
    return read_text(file, limits.MOST_FILE_BYTES)


def written(
    file: Path | None,
    paths: tuple[tuple[str, str], ...],
    vary: tuple[str, ...],
    settings: tuple[str, ...],
    **simple: int | str | None,
) -> tuple[str, str]:
    """The experiment's text, and the file's name if errors can point into it."""
    fixed = _pairs("--set", settings, "duration=20s")
    varied = {key: _levels(text) for key, text in _pairs("--vary", vary, "congestion=cubic,bbr").items()}
    if both := fixed.keys() & varied.keys():
        raise MeshglassError(f"{one_line(min(both))} is under both --set and --vary; remove one")
    given: dict[str, Any] = {key: value for key, value in simple.items() if value is not None}
    given |= {"paths": paths} if paths else {}
    if file is None and not (paths and varied):
        raise MeshglassError("give a file, or flags such as: --path ams lon --vary congestion=cubic,bbr")
    if file and not (given or fixed or varied):
        return _text(file), str(file)
    document = reader.as_document(_text(file), str(file)) if file else {}
    for section, ours, others in (("settings", fixed, varied), ("vary", varied, fixed)):
        document[section] = {key: value for key, value in document.get(section, {}).items() if key not in others} | ours
    return json.dumps({key: value for key, value in (document | given).items() if value != {}}), ""
