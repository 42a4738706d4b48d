"""Reading text as people save it, and helping with what they mistype."""

import codecs
import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from probes.errors import MeshglassError


def decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def unpasted(text: str) -> str:
    """Without what a terminal, a web page or a chat adds to copied text. Line numbers stay as they were."""
    return re.sub(r"\x1b\[[0-9;]*[mK]|^```\w*$", "", text, flags=re.MULTILINE).replace("\u00a0", " ")


def read_text(path: Path, max_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise MeshglassError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > max_bytes:
        raise MeshglassError(f"{path} is larger than the limit of {max_bytes:,} bytes")
    return decode(data)


def read_token(path: Path) -> str:
    words = read_text(path, 4096).split()
    if len(words) != 1 or not words[0].isascii() or not words[0].isprintable():
        raise MeshglassError(f"{path} must hold one token and nothing else")
    return words[0]


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence offering the nearest choice, or the first few when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if not by_folded:
        return "There are none."
    if near := difflib.get_close_matches(word[:100].casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[near[0]]}'?"
    names = list(by_folded.values())
    return f"Choose from: {', '.join(names[:16])}{', ...' if len(names) > 16 else ''}."


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    return f"unknown {what} '{name[:100]}'. {suggest(name, known)}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(text: str, most: int = 200) -> str:
    """Somebody else's text, fit for a terminal: no escapes, no line breaks, and at most so long."""
    words = "".join(letter if letter.isprintable() else " " for letter in text[: most + 1]).split()
    return " ".join(words) if len(text) <= most else f"{' '.join(words)[: most - 3]}..."
