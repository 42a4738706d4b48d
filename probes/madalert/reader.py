"""A report rule as maddash.yaml writes it. As in MaDDash, keys that mean nothing here are passed over."""

import math
import re
from typing import Any, cast, get_args

from probes.madalert.rules import (
    HIGHEST_STATUS,
    ForEachSite,
    Leaf,
    MatchAll,
    MatchFirst,
    Problem,
    Rule,
    Scope,
    Selector,
    Share,
    Weighted,
)
from probes.mesh import document
from probes.mesh.document import MeshError, Value
from probes.mesh.rewrite import dump, in_words

MOST_RULES = 200  # in one report
_LONGEST_NAME, _LONGEST_TEXT = 300, 2000


class _Keys:
    def __init__(self, value: Value) -> None:
        self._value = value
        self.given = {key: item for key, item in value.entries().items() if not item.is_empty}

    def __getitem__(self, key: str) -> Value:
        if key not in self.given:
            self._value.fail(f"the key '{key}' is missing.")
        return self.given[key]


def read_rule(value: Value) -> Rule:
    read = 0

    def rule(value: Value, *, per_site: bool) -> Rule:
        nonlocal read
        if (read := read + 1) > MOST_RULES:
            value.fail(f"a report may have {MOST_RULES} rules at most. Simplify it.")
        keys = _Keys(value)
        kind = keys["type"].choice("rule type", ["rule", "matchFirst", "matchAll", "forEachSite", "siteRule"])
        if kind in ("matchFirst", "matchAll"):
            rules = tuple(rule(item, per_site=per_site) for item in keys["rules"].items())
            return MatchFirst(rules) if kind == "matchFirst" else MatchAll(rules)
        if per_site and kind != "rule":
            keys["type"].fail(f"{kind} cannot be inside forEachSite. Move it out.")
        if kind == "forEachSite":
            return ForEachSite(rule(keys["rule"], per_site=True))
        site = keys["site"].text(_LONGEST_NAME) if kind == "siteRule" else None
        selector = _selector(_Keys(keys["selector"]), per_site=per_site or site is not None)
        return Leaf(selector, _match(_Keys(keys["match"])), _problem(_Keys(keys["problem"])), site)

    return rule(value, per_site=False)


def _selector(keys: _Keys, *, per_site: bool) -> Selector:
    scope = cast(Scope, keys["type"].choice("selector", get_args(Scope)))
    if per_site and scope == "grid":
        keys["type"].fail("a rule for a site cannot select the grid. Use site, row, column, check or cell.")
    if not per_site and scope != "grid":
        keys["type"].fail(f"the selector {scope} needs a site. Put the rule inside forEachSite, or make it a siteRule.")
    if scope not in ("check", "cell"):
        return Selector(scope)
    row_index, column_index = (_index(keys.given.get(key)) for key in ("rowIndex", "colIndex"))
    if scope == "check":
        if row_index is None and column_index is None:
            keys["type"].fail("the selector check needs rowIndex, colIndex or both.")
        return Selector(scope, row_index, column_index)
    row, column = (keys[key].text(_LONGEST_NAME) if key in keys.given else None for key in ("rowSite", "colSite"))
    if row is None and column is None:
        keys["type"].fail("the selector cell needs rowSite, colSite or both.")
    return Selector(scope, row_index, column_index, row, column)


def _index(value: Value | None) -> int | None:
    """To MaDDash a negative one is none."""
    return None if value is None or re.fullmatch(r"-[0-9]+", value.text()) else value.count(0, 1000)


def _number(value: Value) -> float:
    try:
        number = float(value.text())
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        value.fail(f"'{value.text()}' is not a number. Write it like 0.7.")
    return number


def _match(keys: _Keys) -> Share | Weighted:
    kind = keys["type"].choice("match type", ["status", "statusThreshold", "statusWeightedThreshold"])
    threshold = 1 if kind == "status" else _number(keys["threshold"])
    if kind == "statusWeightedThreshold":
        return Weighted(tuple(map(_number, keys["statuses"].items()[: HIGHEST_STATUS + 1])), threshold)
    return Share(keys["status"].count(0, HIGHEST_STATUS), threshold)


def _problem(keys: _Keys) -> Problem:
    solutions = keys["solutions"].items() if "solutions" in keys.given else []
    return Problem(
        keys["message"].text(_LONGEST_TEXT),
        keys["severity"].count(0, HIGHEST_STATUS),
        keys["category"].text(_LONGEST_NAME),
        tuple(item.text(_LONGEST_TEXT) for item in solutions if item.node.value),
    )


def rule_from(data: Any) -> Rule:
    """From plain data, nested as deeply as it would be in a mesh file. Raises MeshError."""
    root = document.load(dump(in_words({"maddash": {"reports": {"rule": data or {}}}})), "report")
    written = root.entries()["maddash"].entries()["reports"].entries()["rule"]
    return read_rule(Value(written.file, written.line, "rule", written.node))


def rule_problem(data: Any) -> str | None:
    """Why the mesh file would refuse this rule, or None if it would take it."""
    try:
        rule_from(data)
    except MeshError as error:
        return str(error).partition(": ")[2]
    return None
