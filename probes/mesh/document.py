"""YAML with line numbers, read as text: a host named `no` stays "no", and 1:30 is not sixty-based."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import NoReturn, TypeVar

import yaml

from probes.errors import MeshglassError
from probes.text import suggest
from probes.units import UnitError, parse_count

T = TypeVar("T")

_MAX_DEPTH = 20
_MAX_NODES = 1_000_000
_CHARACTERS_TO_A_NODE = 32  # or an alias could repeat a long text at no cost
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_BARE_RANGE = re.compile(r"""\b(warning|critical): +([@:][^,}#]{0,60}?|[^,}#"']{1,60}:) *(?:[,}#]|$)""", re.IGNORECASE)
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class MeshError(MeshglassError):
    def __init__(self, file: str, line: int, key: str, problem: str) -> None:
        where = f"{file}:{line}: {key}: " if key else f"{file}:{line}: "
        super().__init__("".join(c if c.isprintable() else repr(c)[1:-1] for c in where + problem))
        self.line, self.key, self.problem = line, key, problem


@dataclass(frozen=True)
class Value:
    file: str
    line: int
    key: str  # dotted, from the top of the file
    node: yaml.Node

    def fail(self, problem: str) -> NoReturn:
        raise MeshError(self.file, self.line, self.key, problem)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_empty(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode) and self.node.tag.endswith(":null")

    def text(self, max_length: int = 253) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            self.fail("expected a single value here, not a list or a set of keys.")
        text = str(self.node.value).strip()
        if not text:
            self.fail("this has no value. Give it one, or remove it.")
        if len(text) > max_length:
            self.fail(f"this is longer than {max_length} characters. Shorten it.")
        if "\0" in text:
            self.fail("this holds a control character. Remove it.")
        return text

    def parsed(self, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.text())
        except UnitError as error:
            self.fail(str(error))

    def count(self, low: int, high: int) -> int:
        number = self.parsed(parse_count)
        if not low <= number <= high:
            self.fail(f"{number} is out of range. Use {low} to {high}.")
        return number

    def flag(self) -> bool:
        if (word := self.text().lower()) not in _FLAGS:
            self.fail(f"'{word}' is neither true nor false. Write one of those.")
        return _FLAGS[word]

    def choice(self, what: str, choices: Collection[str]) -> str:
        """The choice as it was declared, however its case is written here."""
        word = self.text()
        if word in choices:
            return word
        matches = [choice for choice in choices if choice.casefold() == word.casefold()]
        if len(matches) != 1:
            self.fail(f"unknown {what} '{word}'. {suggest(word, choices)}")
        return matches[0]

    def items(self) -> list["Value"]:
        """A list's items. A lone value is a list of one."""
        if not isinstance(self.node, yaml.SequenceNode):
            return [self]
        items = [Value(self.file, _line(node), self.key, node) for node in self.node.value]
        return [item for item in items if not (item.is_empty and not item.node.value)]

    def entries(self, normalise: Callable[[str], str] = str, longest: int = 253) -> dict[str, "Value"]:
        if self.is_empty:
            return {}
        if not self.is_mapping:
            self.fail("expected keys with values here, like `name: value` (with a space after the colon).")
        own: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for key_node, node in self.node.value:
            name = normalise(Value(self.file, _line(key_node), self.key, key_node).text(longest))
            value = Value(self.file, _line(key_node), f"{self.key}.{name}" if self.key else name, node)
            if key_node.tag.endswith(":merge"):
                for base in reversed(Value(self.file, value.line, self.key, node).items()):
                    merged |= base.entries(normalise, longest)
            elif name in own:
                value.fail(f"this is already given on line {own[name].line}. Remove or rename one.")
            else:
                own[name] = value
        return merged | own

    def settings(self, allowed: Iterable[str]) -> dict[str, "Value"]:
        """Entries whose keys are ours, in any case. Keys that start with x- are free for YAML anchors."""
        known = list(allowed)
        entries = self.entries(our_key)
        for key, value in entries.items():
            if key not in known and not key.startswith("x_"):
                value.fail(f"unknown key '{key}'. {suggest(key, known)}")
        return {key: value for key, value in entries.items() if key in known}


def our_key(key: str) -> str:
    return key.lower().replace("-", "_").replace(" ", "_")


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1 if node.start_mark else 1


def load(text: str, file: str) -> Value:
    try:
        _check_size(text, file)
        documents = [Value(file, _line(node), "", node) for node in yaml.compose_all(text, LOADER)]
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from error
    except (yaml.reader.ReaderError, UnicodeError) as error:
        odd = next((i for i, c in enumerate(text) if not c.isprintable() and not c.isspace()), 0)
        problem = "this holds a control character. Save the file as UTF-8 text."
        raise MeshError(file, text.count("\n", 0, odd) + 1, "", problem) from error
    documents = [document for document in documents if not document.is_empty]
    if not documents:
        raise MeshError(file, 1, "", "the file is empty. It needs `hosts:` and `tests:`.")
    if len(documents) > 1:
        documents[1].fail("a second YAML document starts here. Keep one mesh to a file.")
    return documents[0]


def _check_size(text: str, file: str) -> None:
    """Bound nesting and what aliases expand to, before anything recursive sees the document."""
    nodes = 0
    open_collections: list[tuple[str | None, int]] = []
    anchors: dict[str | None, tuple[int, int]] = {}  # name -> nodes and chained aliases in it
    chain = [0]
    for event in yaml.parse(text, LOADER):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, nodes))
            chain.append(0)
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, nodes_before), chained = open_collections.pop(), chain.pop()
            anchors[anchor] = (nodes - nodes_before, chained)
            chain[-1] = max(chain[-1], chained)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = (size := len(event.value) // _CHARACTERS_TO_A_NODE, 0)
            nodes += size
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_collections):
                raise MeshError(file, line, "", f"*{event.anchor} refers to itself. Remove it.")
            size, chained = anchors.get(event.anchor, (0, 0))
            nodes, chain[-1] = nodes + size, max(chain[-1], chained + 1)
        nodes += 1
        if max(len(open_collections), chain[-1]) > _MAX_DEPTH or nodes > _MAX_NODES:
            problem = f"past the limit of {_MAX_DEPTH} levels or {_MAX_NODES:,} values. Simplify the file."
            raise MeshError(file, line, "", problem)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> MeshError:
    lines = text.split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    if "\t" in lines[line - 1]:
        hint = "Use spaces, not tabs."
    elif any(one.lstrip().startswith("//") for one in lines[:line]):
        hint = "Start a comment with #, not //."
    elif bare := _BARE_RANGE.search(lines[line - 1]):
        hint = f'Put a range that starts or ends with @ or : in quotes: {bare[1]}: "{bare[2]}".'
    elif error.context_mark and error.context_mark.line + 1 < line:
        hint = f"Check the indentation, brackets and quotes from line {error.context_mark.line + 1} on."
    else:
        hint = "Check the indentation and brackets, and quote values that hold : or #."
    return MeshError(file, line, "", f"not valid YAML ({error.problem}). {hint}")
