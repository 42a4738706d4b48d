"""JSON objects from a stream, however they are laid out: one a line, indented, run together or in a list."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from probes.errors import MeshglassError

MAX_OBJECT_LENGTH = 100_000_000
_CHUNK = 1 << 16
_BETWEEN = re.compile(r"[\s,\ufeff\x1a\x1e]*")
_LIST = re.compile(r"\[\s*(?:[{\]]|\Z)")
_DECODER = json.JSONDecoder()


class Unreadable(NamedTuple):
    reason: str


def objects(stream: TextIO, text: str = "") -> Iterator[tuple[int, dict[str, Any] | Unreadable]]:
    """Each with the number of its first line. `text` is whole lines that were already taken from the stream."""
    at = counted = open_lists = 0
    line = 1
    skipping: re.Pattern[str] | None = None

    def read_more() -> bool:
        """The text always ends at the end of a line, so only an unfinished object can fail at its very end."""
        nonlocal text, at, counted, line
        if not (more := stream.read(max(_CHUNK, min(len(text) - at, MAX_OBJECT_LENGTH // 10)))):
            return False
        line += text.count("\n", counted, at)
        text, at, counted = text[at:] + more + stream.readline(MAX_OBJECT_LENGTH), 0, 0
        return True

    while True:
        if len(text) > MAX_OBJECT_LENGTH:
            raise MeshglassError(f"line {line}: a line or object is over the limit of {MAX_OBJECT_LENGTH:,} characters")
        if skipping:
            found = skipping.search(text, at)
            at, skipping = (found.start(), None) if found else (len(text), skipping)
        if gap := _BETWEEN.match(text, at):
            at = gap.end()
        if at == len(text):
            if read_more():
                continue
            break
        line, counted = line + text.count("\n", counted, at), at
        if _LIST.match(text, at) or (open_lists and text[at] == "]"):
            open_lists += 1 if text[at] == "[" else -1
            at += 1
        elif text[at] != "{":
            yield line, Unreadable("not a JSON object")
            at = text.find("\n", at) + 1 or len(text)
        else:
            try:
                value, at = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                reason = "too deep, or a number is too long"
                if isinstance(error, json.JSONDecodeError):
                    if error.pos == len(text) and read_more():
                        continue
                    reason = "it is cut short" if error.pos == len(text) else error.msg.removesuffix(" at")
                yield line, Unreadable(f"not valid JSON ({reason})")
                # Go on from the next object that is not inside this one.
                indent = min(at - text.rfind("\n", 0, at) - 1, 8)
                skipping, at = re.compile(rf"^(?:[ \t]{{0,{indent}}}\{{|[\[\]])", re.MULTILINE), at + 1
            else:
                yield line, value
    if open_lists and not skipping:
        yield line, Unreadable("the list is cut short after this")
