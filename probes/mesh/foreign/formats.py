"""Which format a file is in, told from its content, and its data within limits."""

import json
import re
from collections import Counter
from collections.abc import Iterable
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
_COMMENT = r"(?:#|//).*|/\*(?s:.*?)(?:\*/|\Z)"
_COMMENTS = re.compile(rf"(?:\s*+(?:{_COMMENT}))*+\s*+")
# Each takes all up to the next thing that JSON forbids, and then that thing.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_JSON_COMMENT = re.compile(rf'((?:[^"#/]++|{_STRING})*+)({_COMMENT})?')
# The empty last choice is for Debian 12's Python, whose `*+` keeps what a failed lookahead had consumed.
_TRAILING_COMMA = re.compile(rf'((?:[^",]++|{_STRING}|,(?!\s*+[]}}])|)*+)(,)?')
_AS_IN_JSON = re.compile(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]{0,8}[1-9])?")


def recognise(text: str, file: str, repeated: list[str] | None = None) -> tuple[Format, Any] | None:
    """None for a mesh file, and for whatever only its reader can find fault with."""
    body = _body(text := unpasted(text))
    if body.startswith(("{", "[")):
        if not _TELLING_IN_JSON.search(body):
            return None
    elif not (telling := set(_TELLING_IN_YAML.findall(text))) or (
        _OURS_IN_YAML.search(text) and not telling >= {"addresses", "tasks"}
    ):
        return None
    data = load(text, file, repeated)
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


def load(text: str, file: str, repeated: list[str] | None = None) -> Any:
    """JSON or YAML, as plain data. Keys that an object has twice are added to `repeated`."""
    text = unpasted(text)
    if len(text) > MAX_FOREIGN_BYTES:
        raise ForeignError(file, "", f"this is larger than the limit of {MAX_FOREIGN_BYTES:,} bytes", "too_large")
    read = read_json if _body(text).startswith(("{", "[")) else _yaml
    return _bounded(read(text, file, [] if repeated is None else repeated), file)


def _twice(keys: Iterable[str]) -> list[str]:
    return [key for key, count in Counter(keys).items() if count > 1 and not key.startswith("#")]


def read_json(text: str, file: str, repeated: list[str]) -> Any:
    """With comments and trailing commas allowed."""

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(made := dict(pairs)) < len(pairs):
            repeated.extend(_twice(key for key, _ in pairs))
        return made

    def blanked(match: re.Match[str]) -> str:
        return match[1] + (re.sub(r".", " ", match[2]) if match[2] else "")  # so that lines and columns stay true

    if sum(map(text.count, ",[{")) > 2 * _MAX_VALUES:
        raise _past_limits(file)
    try:
        plain = _TRAILING_COMMA.sub(blanked, _JSON_COMMENT.sub(blanked, text))
        return json.loads(plain, object_pairs_hook=as_object, strict=False)
    except RecursionError as error:
        raise _past_limits(file) from error
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
    except ValueError as error:
        problem = f"not valid JSON: {str(error).partition(';')[0]}"
    raise ForeignError(file, "", problem, "syntax")


class _Constructor(yaml.constructor.SafeConstructor):
    """Keeps as text what YAML 1.1 would alter: a host named `no`, a password 0123, an address 1:2:3:4:5:6:7:8."""

    def __init__(self, repeated: list[str]) -> None:
        super().__init__()
        self._repeated, self._seen = repeated, set[yaml.Node]()

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if not isinstance(node, yaml.ScalarNode) or node.tag.endswith(":null"):
            return super().construct_object(node, deep)
        is_typed = node.tag.endswith((":bool", ":int", ":float")) and _AS_IN_JSON.fullmatch(node.value.lower())
        return json.loads(node.value.lower()) if is_typed else node.value

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if node not in self._seen:  # once merged, it also has the keys that it overrides
            self._seen.add(node)
            self._repeated += _twice(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
            super().flatten_mapping(node)


def _yaml(text: str, file: str, repeated: list[str]) -> Any:
    top = document.load(text, file)  # bounds nesting and aliases, and words syntax errors
    try:
        return _Constructor(repeated).construct_document(top.node)
    except (yaml.YAMLError, TypeError) as error:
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
