"""Changing a YAML text to hold other data. What need not change stays as it is, to the byte.

A round trip through a YAML library would keep comments, but would respace and rewrap every line.
"""

import re
import textwrap
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import yaml

from probes.errors import MeshglassError
from probes.mesh import document
from probes.mesh.maddash import LONGEST_NAME

_PLAIN = re.compile(r"\w([\w.%+/ -]*[\w.%])?")
_LITERAL = re.compile(r"true|false|0|[1-9][0-9]*")
_EXPONENT = re.compile(r"[0-9.]+e[-+]?[0-9]+", re.IGNORECASE)  # a number since YAML 1.2


def as_data(value: document.Value) -> Any:
    """Dictionaries, lists and text, with merges and aliases followed."""
    if value.is_mapping:
        return {key: as_data(item) for key, item in value.entries(longest=LONGEST_NAME).items()}
    if isinstance(value.node, yaml.SequenceNode):
        return [as_data(item) for item in value.items()]
    return None if value.is_empty and not value.node.value else value.node.value


def in_words(data: Any) -> Any:
    """Python's values as `as_data` would give them. A key whose value is None is left out."""
    if isinstance(data, dict):
        return {str(key): in_words(item) for key, item in data.items() if item is not None}
    if isinstance(data, list | tuple):
        return [in_words(item) for item in data]
    return str(data).lower() if isinstance(data, bool) else str(data)


def _quoted(text: str) -> str:
    typed = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    if _PLAIN.fullmatch(text) and typed.endswith(":str") and not _EXPONENT.fullmatch(text):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=10**9).strip()


def flow(data: Any) -> str:
    """On one line."""
    if isinstance(data, dict):
        return "{" + ", ".join(f"{_quoted(key)}: {flow(item)}" for key, item in data.items()) + "}"
    if isinstance(data, list):
        return "[" + ", ".join(map(flow, data)) + "]"
    return "" if data is None else data if _LITERAL.fullmatch(data) else _quoted(data)


def _entry(key: str, data: Any, *, section: bool) -> str:
    if section and isinstance(data, dict) and data:
        return f"{_quoted(key)}:" + "".join(f"\n  {_quoted(name)}: {flow(item)}" for name, item in data.items())
    return f"{_quoted(key)}: {flow(data)}"


def dump(data: dict[str, Any]) -> str:
    return "".join(_section(key, item) + "\n" for key, item in data.items())


def _section(key: str, data: Any) -> str:
    if key == "maddash" and isinstance(data, dict) and data:  # it holds sections of its own
        return f"{key}:\n" + textwrap.indent(dump(data).rstrip("\n"), "  ")
    return _entry(key, data, section=True)


@dataclass
class _Node:
    """Unlike PyYAML's nodes, an alias has its own place in the text."""

    event: Any
    start: int
    end: int
    children: list["_Node"] = field(default_factory=list)

    @property
    def is_block(self) -> bool:
        return isinstance(self.event, yaml.CollectionStartEvent) and not self.event.flow_style


def _tree(text: str) -> _Node:
    open_nodes = [_Node(None, 0, 0)]
    for event in yaml.parse(text, document.LOADER):
        assert event.start_mark and event.end_mark
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.CollectionEndEvent):
            node = open_nodes.pop()
            node.end = _line_end(text, node.children[-1].end) if node.is_block else end
        elif isinstance(event, yaml.NodeEvent):
            node = _Node(event, start, start + len(text[start:end].rstrip()))
            open_nodes[-1].children.append(node)
            if isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append(node)
    return max(open_nodes[0].children, key=lambda node: len(node.children))


def _line_end(text: str, index: int) -> int:
    return len(text) if (end := text.find("\n", index)) < 0 else end


class _Rewriter:
    """Goes in the text's order, so it knows what each anchor has become by the time that an alias uses it."""

    def __init__(self, text: str) -> None:
        self.text, self.root = text, _tree(text)
        self.anchors: dict[str | None, Any] = {}

    def whole(self, wanted: dict[str, Any]) -> str:
        return self.text[: self.root.start] + (self.patched(self.root, wanted) or "") + self.text[self.root.end :]

    def patched(self, node: _Node, wanted: Any) -> str | None:
        """The node's new text, or None if nothing of it can stay."""
        event, kept = node.event, None
        if isinstance(event, yaml.AliasEvent):
            same = event.anchor in self.anchors and self.anchors[event.anchor] == wanted
            return self.text[node.start : node.end] if same else None
        if isinstance(event, yaml.ScalarEvent):
            kept = self.text[node.start : node.end] if event.value == ("" if wanted is None else wanted) else None
        elif not node.children or not wanted:
            kept = flow(wanted) if not node.children and not wanted else None
        elif isinstance(event, yaml.MappingStartEvent) and isinstance(wanted, dict):
            kept = self._mapping(node, wanted)
        elif isinstance(event, yaml.SequenceStartEvent) and isinstance(wanted, list):
            kept = self._sequence(node, wanted)
        if kept is not None and event.anchor:
            self.anchors[event.anchor] = wanted
        return kept

    def _inherited(self, merge: _Node) -> dict[str, Any] | None:
        bases = merge.children if isinstance(merge.event, yaml.SequenceStartEvent) else [merge]
        found = [self.anchors.get(one.event.anchor) if isinstance(one.event, yaml.AliasEvent) else 0 for one in bases]
        if not all(isinstance(one, dict) for one in found):
            return None
        return {key: item for one in reversed(found) if isinstance(one, dict) for key, item in one.items()}

    def _mapping(self, node: _Node, wanted: dict[str, Any]) -> str:
        parts: list[tuple[int, int, str | None]] = []
        missing, section = dict(wanted), node is self.root and node.is_block
        for key, value in zip(node.children[::2], node.children[1::2], strict=True):
            name, new = getattr(key.event, "value", "").strip(), None
            if name == "<<" and not key.event.style:
                if (inherited := self._inherited(value)) is not None and inherited.keys() <= wanted.keys():
                    new = self.text[key.start : value.end]
                    missing = {k: item for k, item in missing.items() if k not in inherited or inherited[k] != item}
            elif name in wanted:
                missing.pop(name, None)
                if (kept := self.patched(value, wanted[name])) is not None:
                    new = self.text[key.start : value.start] + kept
                elif value.is_block or value.start == value.end or (section and isinstance(wanted[name], dict)):
                    new = _entry(name, wanted[name], section=section)
                else:
                    new = self.text[key.start : value.start] + flow(wanted[name])
            parts.append((key.start, value.end, new))
        return self._joined(node, parts, [_entry(key, item, section=section) for key, item in missing.items()])

    def _sequence(self, node: _Node, wanted: list[Any]) -> str:
        parts: list[tuple[int, int, str | None]] = []
        left = list(wanted)
        for item in node.children:
            start, new = self.text.rindex("-", 0, item.start) if node.is_block else item.start, None
            if left:
                kept, spare = self.patched(item, left[0]), len(node.children) - len(parts) > len(left)
                if not spare or kept == self.text[item.start : item.end]:
                    new = self.text[start : item.start] + (flow(left[0]) if kept is None else kept)
                    del left[0]
            parts.append((start, item.end, new))
        return self._joined(node, parts, [("- " if node.is_block else "") + flow(item) for item in left])

    def _joined(self, node: _Node, parts: list[tuple[int, int, str | None]], added: list[str]) -> str:
        """`parts` are the places of a collection's members, each with its new text, or None to remove it."""
        text, first = self.text, parts[0][0]
        if not node.is_block:
            gaps = ["", *(text[before[1] : after[0]] for before, after in pairwise(parts))]
            kept = [(gap, new) for gap, (_, _, new) in zip(gaps, parts, strict=True) if new is not None]
            kept += [(", ", new) for new in added]
            body = "".join((gap if index else "") + new for index, (gap, new) in enumerate(kept))
            return text[node.start : first] + body + text[parts[-1][1] : node.end]
        indent = "\n" + " " * (first - text.rfind("\n", 0, first) - 1)
        body, done = "", first
        for start, end, new in parts:
            gap, done = text[done:start], _line_end(text, end)
            # A comment on a removed line goes with it. Those on lines of their own stay.
            body += gap.rstrip(" ").removesuffix("\n") if new is None else gap + new + text[end:done]
        return text[node.start : first] + (body + "".join(indent + new for new in added)).lstrip()


def rewrite(text: str, wanted: dict[str, Any]) -> str | None:
    """None if the text is too unusual to change in place. The outcome is always read back and checked."""
    with suppress(MeshglassError, yaml.YAMLError, ValueError):
        new = _Rewriter(text).whole(wanted)
        if as_data(document.load(new, "mesh")) == wanted:
            return new
    return None
