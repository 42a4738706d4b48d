"""Reading MaDDash's files, whose values may be of any type. Null stands for nothing, as it does there."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any, NoReturn

from probes.mesh.foreign.node import NO, YES, pointer
from probes.mesh.foreign.translation import ForeignError, Translation

_LONGEST_TEXT, _MOST_NAMED = 4000, 20
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")


def some(names: Collection[str]) -> str:
    shown = [name[:100] for name in islice(names, _MOST_NAMED)]
    return ", ".join(shown) + (f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else "")


@dataclass(frozen=True)
class Field:
    """A value, with its place in its file."""

    data: Any
    file: str
    into: Translation
    path: str = ""

    def fail(self, problem: str) -> NoReturn:
        raise ForeignError(self.file, self.path, problem)

    def warn(self, text: str) -> None:
        self.into.warn(self.file, self.path, text)

    @property
    def given(self) -> bool:
        return self.data is not None

    def _child(self, key: object, data: Any) -> "Field":
        return Field(data, self.file, self.into, self.path + pointer((str(key),)))

    def _mapping(self) -> dict[Any, Any]:
        if self.given and not isinstance(self.data, dict):
            self.fail("expected keys and values")
        return self.data or {}

    def __getitem__(self, key: str) -> "Field":
        return self._child(key, self._mapping().get(key))

    def entries(self) -> dict[str, "Field"]:
        return {str(key): self._child(key, data) for key, data in self._mapping().items()}

    def items(self) -> list["Field"]:
        """A lone value stands for a list of one."""
        if isinstance(self.data, dict):
            self.fail("expected a list")
        if not isinstance(self.data, list):
            return [self] if self.given else []
        return [self._child(index, data) for index, data in enumerate(self.data) if data is not None]

    def text(self, default: str | None = None) -> str:
        if not self.given:
            return self.fail("this is missing") if default is None else default
        if isinstance(self.data, dict | list | set):
            self.fail("expected text")
        if len(text := str(self.data).strip()) > _LONGEST_TEXT:
            self.fail(f"this is longer than the limit of {_LONGEST_TEXT:,} characters")
        return _UNSTORABLE.sub("\ufffd", text) or default or ""

    def texts(self) -> list[str]:
        return list(dict.fromkeys(item.text() for item in self.items()))

    def count(self, default: int) -> int:
        if (text := self.text(str(default)).lower().removesuffix(".0")) in (*YES, *NO):
            return int(text in YES)
        if not re.fullmatch(r"[0-9]{1,10}", text):
            self.fail("expected a whole number")
        return int(text)

    def warn_of_others(self, *known: str) -> None:
        keys = [key for key in map(str, self._mapping()) if key not in (*known, "added_by_psconfig")]
        if others := [key for key in keys if not key.startswith("#")]:
            self.warn(f"unknown, so with no effect: {some(others)}")
