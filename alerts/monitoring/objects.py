"""The hosts and services that stand for a mesh in Nagios or Icinga, for configuration and passive results alike."""

import hashlib
import re
from collections.abc import Iterable
from typing import Literal, get_args
from urllib.parse import quote, urlencode

from msgspec import Struct

from alerts.monitoring.question import choice, read_parameter
from probes.errors import MeshglassError
from probes.text import unknown

Level = Literal["self", "incidents", "grid", "site", "host", "pair", "router"]
LEVELS: tuple[Level, ...] = get_args(Level)
DEFAULT_LEVELS: tuple[Level, ...] = ("self", "incidents", "grid", "router")
DEFAULT_PREFIX = "meshglass"

_STATES = ("missing", "maintenance")
_OPTIONS_OF: dict[Level, tuple[str, ...]] = {
    "self": (),
    "incidents": (*_STATES, "acknowledged"),
    **dict.fromkeys(("grid", "site", "host"), (*_STATES, "count-warning", "count-critical")),
    "pair": _STATES,
    "router": ("missing",),
}
OPTIONS = tuple(dict.fromkeys(name for names in _OPTIONS_OF.values() for name in names))
PARAMETERS = ("checks", "grid", "prefix", *OPTIONS)


def object_name(name: str) -> str:
    """One word that is safe everywhere. Any other name gets `__` and a digest, so no two names meet."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,59}", name) and "__" not in name:
        return name
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name)[:30].strip("-") or "x"
    return f"{readable}__{hashlib.sha256(name.encode()).hexdigest()[:16]}"


class Service(Struct, frozen=True):
    host: str
    name: str
    title: str
    query: str  # of /nagios
    page: str


class Objects(Struct, frozen=True):
    prefix: str  # also the name of the host that stands for the centre
    hosts: dict[str, str]  # name -> title
    services: list[Service]


class Selection(Struct, frozen=True):
    levels: tuple[Level, ...] = DEFAULT_LEVELS
    grids: tuple[str, ...] = ()  # none: all
    prefix: str = DEFAULT_PREFIX
    options: dict[str, str] = {}

    @classmethod
    def parse(cls, pairs: Iterable[tuple[str, str]]) -> "Selection":
        levels, grids, options = set[str](), [], {}
        for key, value in pairs:
            if key == "checks":
                levels |= {choice("kind of check", word.strip(), LEVELS) for word in value.split(",")}
            elif key == "grid":
                grids.append(value)
            elif key in PARAMETERS:
                read_parameter(key, value)  # refuses a mistake now, rather than in every service
                options[key] = value.strip()
            else:
                raise MeshglassError(unknown("parameter", key, PARAMETERS))
        prefix = options.pop("prefix", DEFAULT_PREFIX)
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,39}", prefix):
            raise MeshglassError("the prefix must be a letter and then up to 39 letters, digits, '.', '_' or '-'")
        chosen = tuple(level for level in LEVELS if level in levels) or DEFAULT_LEVELS
        return cls(chosen, tuple(dict.fromkeys(grids)), prefix, options)

    @property
    def query(self) -> str:
        chosen = [("checks", ",".join(self.levels)), *(("grid", grid) for grid in self.grids), ("prefix", self.prefix)]
        return urlencode([*chosen, *self.options.items()], errors="replace")

    def service(self, level: Level, host: str, name: str, title: str, page: str, /, **query: str) -> Service:
        asked = dict(query)
        asked |= {key: self.options[key] for key in _OPTIONS_OF[level] if key in self.options}
        return Service(host, name, title, urlencode(asked, quote_via=quote), page)

    def of_the_centre(self) -> list[Service]:
        """The services whose names do not depend on the mesh."""
        about: dict[Level, tuple[str, str]] = {
            "self": ("Meshglass itself", "/"),
            "incidents": ("Open incidents", "/incidents"),
        }
        return [
            self.service(level, self.prefix, level, *about[level], check=level)
            for level in self.levels
            if level in about
        ]
