"""The part of jq that templates use: paths, literals, comparisons, `and`, `or`, `not`, `//` and `|`.

Nothing here loops or builds values, so a script's cost is bounded by its length.
"""

import json
import operator
import re
from collections.abc import Callable
from typing import Any

Script = Callable[[Any], Any]

_MOST_TOKENS = 100
_TOKEN = re.compile(r'\s*+("(?:[^"\\]|\\.)*+"|-?\d{1,18}(?:\.\d+)?|\.?[A-Za-z_]\w*|[=!<>]=|//|\S)')
_WORDS = {"true": True, "false": False, "null": None}
_COMPARISONS = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_LOOSEST_FIRST = (("|",), ("//",), ("or",), ("and",), tuple(_COMPARISONS))


class UnsupportedError(ValueError):
    pass


def compile_script(text: str) -> Script:
    """Where jq would stop with an error, the script gives null."""
    tokens = _TOKEN.findall(text.strip()) if len(text) <= 2000 else []
    if not 0 < len(tokens) <= _MOST_TOKENS:
        raise UnsupportedError
    tokens.reverse()
    script = _expression(tokens)
    if tokens:
        raise UnsupportedError

    def run(value: Any) -> Any:
        try:
            return script(value)
        except TypeError:
            return None

    return run


def _is_true(value: Any) -> bool:
    return value is not None and value is not False


def _ordered(value: Any) -> tuple[int, Any]:
    """In jq, null < booleans < numbers < text < the rest."""
    kinds = (type(None), bool, int | float, str, object)
    return next(rank for rank, kind in enumerate(kinds) if isinstance(value, kind)), value


def _expression(tokens: list[str], level: int = 0) -> Script:
    if level == len(_LOOSEST_FIRST):
        return _term(tokens)
    script = _expression(tokens, level + 1)
    while tokens and tokens[-1] in _LOOSEST_FIRST[level]:
        script = _joined(script, tokens.pop(), _expression(tokens, level + 1))
    return script


def _joined(left: Script, word: str, right: Script) -> Script:
    match word:
        case "|":
            return lambda value: right(left(value))
        case "//":
            return lambda value: found if _is_true(found := left(value)) else right(value)
        case "or":
            return lambda value: _is_true(left(value)) or _is_true(right(value))
        case "and":
            return lambda value: _is_true(left(value)) and _is_true(right(value))
    return lambda value: _COMPARISONS[word](_ordered(left(value)), _ordered(right(value)))


def _take(tokens: list[str], wanted: str | None = None) -> str:
    if not tokens or wanted not in (None, tokens[-1]):
        raise UnsupportedError
    return tokens.pop()


def _literal(token: str) -> Any:
    try:
        return _WORDS[token] if token in _WORDS else json.loads(token)
    except ValueError:
        raise UnsupportedError from None


def _term(tokens: list[str]) -> Script:
    if tokens and tokens[-1].startswith("."):
        return _path(tokens)
    if (token := _take(tokens)) == "(":
        script = _expression(tokens)
        _take(tokens, ")")
        return script
    if token == "not":
        return lambda value: not _is_true(value)
    constant = _literal(token)
    return lambda value: constant


def _path(tokens: list[str]) -> Script:
    steps = []
    while tokens and tokens[-1][0] in ".[":
        if (token := tokens.pop()) == "[":
            steps.append(_literal(_take(tokens)))
            _take(tokens, "]")
        elif token != ".":
            steps.append(token[1:])
        elif tokens and tokens[-1].startswith('"'):
            steps.append(_literal(tokens.pop()))
        elif tokens and tokens[-1].startswith("."):
            raise UnsupportedError  # `..` walks the whole value

    def follow(value: Any) -> Any:
        for step in steps:
            if isinstance(value, dict) and isinstance(step, str):
                value = value.get(step)
            elif isinstance(value, list) and isinstance(step, int):
                value = value[step] if -len(value) <= step < len(value) else None
            elif value is not None:
                raise TypeError
        return value

    return follow
