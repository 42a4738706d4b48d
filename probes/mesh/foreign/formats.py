"""Which format a file is in, told from its content, and its data within limits."""

import json
import re
from typing import Any, Literal

import yaml

from probes.mesh import document
from probes.mesh.foreign.translation import ForeignError
from probes.text import unpasted

Format = Literal["psconfig", "meshconfig", "maddash", "maddash-agent"]

MAX_FOREIGN_BYTES = 10_000_000
_MAX_DEPTH, _MAX_VALUES = 40, 1_000_000

_TEMPLATE_KEYS = {"addresses", "tasks", "includes", "address-classes"}
_MADDASH_KEYS = {"groups", "groupMembers", "checks", "reports", "defaultReport", "notifications", "serverHost"}
_TELLING = "|".join(sorted(_TEMPLATE_KEYS | _MADDASH_KEYS | {"organizations", "remotes", "columnNames"}))
_TELLING_IN_YAML = re.compile(rf"""^["']?({_TELLING})["']? *:""", re.MULTILINE)
_TELLING_IN_JSON = re.compile(rf'"({_TELLING}|members|check)"\s*:')
_OURS_IN_YAML = re.compile(r"^hosts *:", re.MULTILINE | re.IGNORECASE)
_COMMENTS = re.compile(r"(?:\s*#.*)*+\s*+")


def recognise(text: str, file: str) -> tuple[Format, Any] | None:
    """None for a mesh file, and for whatever only its reader can find fault with."""
    body = _body(text := unpasted(text))
    if body.startswith(("{", "[")):
        if not _TELLING_IN_JSON.search(body):
            return None
    elif not (telling := set(_TELLING_IN_YAML.findall(text))) or (
        _OURS_IN_YAML.search(text) and not telling >= {"addresses", "tasks"}
    ):
        return None
    data = load(text, file)
    found = _format_of(data, file)
    return (found, data) if found else None


def _body(text: str) -> str:
    comments = _COMMENTS.match(text)
    return text[comments.end() if comments else 0 :]


def _format_of(data: Any, file: str) -> Format | None:
    if isinstance(data, list):
        is_meshes = data and all(isinstance(one, dict) and _format_of(one, file) == "meshconfig" for one in data)
        return "meshconfig" if is_meshes else None
    if not isinstance(data, dict):
        return None
    if "columnNames" in data:
        raise ForeignError(file, "", "this is a grid's state, not its set-up. `meshglass madalert` reports on it.")
    if "organizations" in data or isinstance(data.get("tests"), list):
        return "meshconfig"
    if data.keys() & _TEMPLATE_KEYS:
        return "psconfig"
    if "hosts" in data:
        return None
    if data.keys() & _MADDASH_KEYS:
        return "maddash"
    return "maddash-agent" if data.keys() & {"remotes", "grids"} else None


def load(text: str, file: str) -> Any:
    """JSON or YAML, as plain data."""
    text = unpasted(text)
    if len(text) > MAX_FOREIGN_BYTES:
        raise ForeignError(file, "", f"this is larger than the limit of {MAX_FOREIGN_BYTES:,} bytes", "too_large")
    if not _body(text).startswith(("{", "[")):
        return _bounded(_yaml(text, file), file)
    try:
        return _bounded(json.loads(text), file)
    except RecursionError as error:
        raise _past_limits(file) from error
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
    except ValueError as error:
        problem = f"not valid JSON: {str(error).partition(';')[0]}"
    try:
        data = _yaml(text.expandtabs(), file)  # which forgives a trailing comma and a # comment
    except (document.MeshError, ForeignError):
        raise ForeignError(file, "", problem, "syntax") from None
    return _bounded(data, file)


def _yaml(text: str, file: str) -> Any:
    document.load(text, file)  # bounds nesting and aliases, and words syntax errors
    try:
        return next(one for one in yaml.load_all(text, document.LOADER) if one is not None)
    except (yaml.YAMLError, ValueError, TypeError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise ForeignError(file, "", f"not valid YAML{where}: {getattr(error, 'problem', error)}", "syntax") from error


def _past_limits(file: str) -> ForeignError:
    return ForeignError(file, "", f"past the limit of {_MAX_DEPTH} levels or {_MAX_VALUES:,} values", "too_large")


def _bounded(data: Any, file: str) -> Any:
    level, values = [data], 0
    for _ in range(_MAX_DEPTH):
        inner = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        level = [item for items in inner for item in items]
        if not level:
            return data
        if (values := values + len(level)) > _MAX_VALUES:
            break
    raise _past_limits(file)
