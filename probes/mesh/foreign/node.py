"""A value in a JSON file with the path to it, so that every complaint can say where it is."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from probes.mesh.foreign.translation import ForeignError, Translation
from probes.text import one_line, suggest

Where = tuple[str, ...]

YES, NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")

_MOST_IN_FULL, _MOST_NAMED, _MOST_PLACES, _MOST_NOTES, _MOST_SUGGESTED = 4, 12, 500, 1000, 200
_NUMBER = re.compile(r"((?:\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})(?:e[-+]?\d)?) ?([kmgt]i?)?", re.IGNORECASE)


class Derived(dict[str, Any]):
    """A template made from another file. `origins` leads from its paths back to those of that file."""

    def __init__(self, template: Mapping[str, Any], origins: Mapping[Where, Where]) -> None:
        super().__init__(template)
        self.origins = origins


def pointer(path: Where) -> str:
    return "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in path)


@dataclass
class Source:
    """One file, and what in it will have no effect."""

    file: str
    origins: Mapping[Where, Where] = field(default_factory=dict)
    notes: dict[str, dict[Where, None]] = field(default_factory=lambda: defaultdict(dict))
    checked: set[Where] = field(default_factory=set)  # many tasks may share one test, whose keys are read once

    def original(self, path: Where) -> Where:
        if not self.origins:
            return path
        return next((self.origins[path[:n]] for n in range(len(path), 0, -1) if path[:n] in self.origins), ())

    def report(self, into: Translation) -> None:
        """One warning for each thing that there is to say, however many places it is true of."""
        for text, paths in list(self.notes.items())[:_MOST_NOTES]:
            first, *others = _places(list(paths))
            more = f" and {len(others) - _MOST_PLACES:,} more" if len(others) > _MOST_PLACES else ""
            also = f". Likewise {', '.join(others[:_MOST_PLACES])}{more}" if others else ""
            into.warn(self.file, first, text + also)
        if len(self.notes) > _MOST_NOTES:
            into.warn(self.file, "", f"{len(self.notes) - _MOST_NOTES:,} more warnings are left out")


def _places(paths: list[Where]) -> Iterator[str]:
    """A key that many entries of a section have is given once, with * for their names. Tasks are always named."""
    alike = defaultdict(list)
    for path in paths:
        names_an_entry = len(path) < 3 or path[2] == "disabled"
        alike[path if names_an_entry else (path[0], "*", *("*" if p.isdigit() else p for p in path[2:]))].append(path)
    for pattern, found in alike.items():
        if len(found) > _MOST_NAMED:
            yield f"{one_line(pointer(pattern))} ({len(found):,} times)"
        elif len(found) > _MOST_IN_FULL and pattern.count("*") == 1:
            names = ",".join(one_line(pointer(path[1:2])[1:]) for path in found)
            yield one_line(pointer(pattern)).replace("*", f"{{{names}}}", 1)
        else:
            yield from (one_line(pointer(path)) for path in found)


@dataclass(frozen=True, slots=True)
class Node:
    """A key that is absent or null is a node too, whose value is None."""

    source: Source
    path: Where
    value: Any

    def fail(self, problem: str, code: str = "invalid") -> NoReturn:
        raise ForeignError(self.source.file, pointer(self.source.original(self.path)), problem, code)

    def note(self, text: str) -> None:
        self.source.notes[text][self.source.original(self.path)] = None

    def note_keys(self, keys: Collection[str], text: str) -> None:
        for key in keys:
            if self[key].value not in (None, [], {}):
                self[key].note(text)

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Node":
        return Node(self.source, (*self.path, key), self._typed(dict, "an object", {}).get(key))

    @property
    def shown(self) -> str:
        if isinstance(self.value, dict | list):
            return "an object" if isinstance(self.value, dict) else "a list"
        text = json.dumps(self.value, ensure_ascii=False, default=str)
        return text if len(text) <= 300 else f"{text[:300]}..."

    def _typed(self, kind: type, what: str, absent: Any = None) -> Any:
        if self.value is None and absent is not None:
            return absent
        if not isinstance(self.value, kind):
            self.fail(f"expected {what}, not {self.shown}" if self else f"this is missing. Give it {what}")
        return self.value

    def entries(self) -> dict[str, "Node"]:
        return {key: self[key] for key in self._typed(dict, "an object", {})}

    def items(self) -> list["Node"]:
        return [Node(self.source, (*self.path, str(n)), one) for n, one in enumerate(self._typed(list, "a list", []))]

    def text(self, absent: str | None = None) -> str:
        return str(self._typed(str, "some text", absent))

    def flag(self) -> bool:
        """Older files write 1 or "1"."""
        word = str(self.value).lower() if isinstance(self.value, int | str) else self.value
        if word not in (None, *YES, *NO, ""):
            self.fail(f"expected true or false, not {self.shown}")
        return word in YES

    def number(self) -> float:
        """pScheduler also takes text with a prefix, like 50M."""
        if isinstance(self.value, str) and (match := _NUMBER.fullmatch(self.value.strip())):
            prefix = (match[2] or " ").lower()
            return float(match[1]) * math.pow(1024 if prefix.endswith("i") else 1000, " kmgt".index(prefix[0]))
        if isinstance(self.value, bool) or not isinstance(self.value, int | float) or not 0 <= self.value < 1e30:
            self.fail(f"expected a number that is not negative, not {self.shown}")
        return float(self.value)

    def choice(self, what: str, choices: Collection[str], code: str = "invalid", hint: str = "") -> str:
        if (word := self.text()) not in choices:
            self.fail(f"unknown {what} {self.shown}. {hint or one_line(suggest(word, choices), 400)}", code)
        return word

    def expect_keys(self, known: Collection[str]) -> None:
        if self.path in self.source.checked:
            return
        self.source.checked.add(self.path)
        for key, child in self.entries().items():
            if key not in known and key != "_meta":
                near = suggest(key, known) if len(self.source.notes) < _MOST_SUGGESTED else ""
                child.note(f"unknown key '{one_line(key, 60)}' has no effect. {near}".rstrip(". "))


def root(data: Any, file: str) -> Node:
    return Node(Source(file, data.origins if isinstance(data, Derived) else {}), (), _without_comments(data))


def _without_comments(data: Any) -> Any:
    if isinstance(data, dict):
        return {str(key): _without_comments(item) for key, item in data.items() if not str(key).startswith("#")}
    return [_without_comments(item) for item in data] if isinstance(data, list) else data
