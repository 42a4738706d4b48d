"""Other tools' names and labels, made fit for a mesh file."""

import hashlib
from collections.abc import Container

_LONGEST = 90  # of 100, which leaves room for a suffix


def as_label(text: object) -> str:
    words = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    return words if len(words) <= 100 else f"{words[:97]}..."


def as_name(text: object, taken: Container[str] = ()) -> str:
    """The same text always gives the same name, since history goes by name."""
    whole = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    name = whole.replace("/", "_").strip(".") or "unnamed"
    if len(name) > _LONGEST:
        name = f"{name[: _LONGEST - 7].rstrip()}-{hashlib.sha256(whole.encode()).hexdigest()[:6]}"
    unique, number = name, 1
    while unique in taken:
        unique = f"{name}-{(number := number + 1)}"
    return unique
