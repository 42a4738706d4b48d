"""The experiment file, in YAML or JSON. Its settings are those of a throughput test in the mesh file. No Django."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection
from itertools import product
from typing import Any, NamedTuple

import yaml
from msgspec.structs import replace

from probes.errors import MeshglassError
from probes.experiments import limits
from probes.experiments.design import Design, Variant
from probes.experiments.levels import DEFAULT, label_of, level_of
from probes.mesh import document, specreader
from probes.mesh.document import MeshError, Value
from probes.mesh.model import ThroughputSpec
from probes.results import IpVersion
from probes.text import one_line, unknown, unpasted

USUAL_REPEATS = 10
MOST_SEED = 2**32 - 1

_TOP = ("name", "paths", "settings", "vary", "variants", "repeats", "seed")
_SPEC_KEYS = {key: how for key, how in specreader.KEYS["throughput"].items() if key not in ("capture", "closely")}
_KEYS = (*_SPEC_KEYS, "ip_version")
_ARROW = re.compile(r"(<->|↔|->|→)")
_SURROGATES = re.compile(r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w")
_LONGEST_NAME = 100


class _Level(NamedTuple):
    name: str
    label: str
    settings: dict[str, Value]


class Written(NamedTuple):
    design: Design
    file: str  # gives the same design again


def _load(text: str, file: str) -> Value:
    if len(text) > limits.MOST_FILE_BYTES:
        raise MeshglassError(f"the experiment is larger than the limit of {limits.MOST_FILE_BYTES:,} bytes")
    text = unpasted(text)
    if not re.search(r"(?m)^[ \t]*(?!---|\.\.\.|null\b|~)[^#\s]", text):
        raise MeshError(file, 1, "", "the experiment is empty. It needs `paths:`, and `vary:` or `variants:`.")
    if text.lstrip().startswith("{"):  # the two things that JSON has and YAML lacks
        text = _SURROGATES.sub(_unescaped, text.replace("\t", " "))
    return document.load(text, file)


def _unescaped(found: re.Match[str]) -> str:
    try:
        return found[0] if found[0] == "\\\\" else str(json.loads(f'"{found[0]}"'))
    except ValueError:
        return found[0]


def as_document(text: str, file: str) -> dict[str, Any]:
    """As dictionaries, lists and text, with each key in its usual spelling, so that flags can be laid over it."""
    top = {key: value for key, value in _load(text, file).settings(_TOP).items() if not value.is_empty}
    keyed = {key: top.pop(key).settings(_KEYS) for key in ("settings", "vary") if key in top}
    sections = {section: {key: _plain(value) for key, value in found.items()} for section, found in keyed.items()}
    return {key: _plain(value) for key, value in top.items()} | sections


def _plain(value: Value) -> Any:
    if value.is_mapping:
        return {key: _plain(item) for key, item in value.entries().items()}
    if isinstance(value.node, yaml.SequenceNode):
        return [_plain(item) for item in value.items()]
    return None if value.is_empty else value.text()


def read_experiment(text: str, file: str | None, hosts: Collection[str], seed: int) -> Written:
    """`seed` serves if the file has none. With no `file` to point into, errors have no line number."""
    try:
        return _read(_load(text, file or ""), hosts, seed)
    except MeshError as error:
        raise MeshglassError(str(error) if file else str(error).partition(": ")[2]) from error


def _read(root: Value, hosts: Collection[str], seed: int) -> Written:
    top = {key: value for key, value in root.settings(_TOP).items() if not value.is_empty}
    if "paths" not in top:
        root.fail("the key 'paths' is missing. Write it like `paths: [ams -> lon]`.")
    paths = _paths(top["paths"], hosts)
    base = top["settings"].settings(_KEYS) if "settings" in top else {}
    vary = top["vary"].settings(_KEYS) if "vary" in top else {}
    named = _named(top["variants"], vary) if "variants" in top else []
    factors = ({"variant": named} if named else {}) | {key: _levels(key, value) for key, value in vary.items()}

    count, where = math.prod(map(len, factors.values())), top.get("vary") or top.get("variants") or root
    if count < 2:
        where.fail("there is nothing to compare. Give two levels or more, like `vary: {congestion: [cubic, bbr]}`.")
    if count > limits.MOST_VARIANTS:
        where.fail(f"this makes {count:,} variants, and the limit is {limits.MOST_VARIANTS}. Give fewer levels.")
    variants = [_variant(dict(zip(factors, one, strict=True)), base, root) for one in product(*factors.values())]
    if len({variant.label for variant in variants}) < count:
        where.fail("two variants would have the same name. Rename one.")

    design = Design(
        name=_name(top["name"]) if "name" in top else _usual_name(variants, factors),
        paths=paths,
        factors={key: tuple(level.name for level in levels) for key, levels in factors.items()},
        variants=tuple(variants),
        repeats=top["repeats"].count(1, limits.MOST_REPEATS) if "repeats" in top else USUAL_REPEATS,
        seed=top["seed"].count(0, MOST_SEED) if "seed" in top else seed,
    )
    again = {
        "name": design.name,
        "paths": [list(path) for path in paths],
        "settings": _texts(base),
        "variants": {level.name: _texts(level.settings) for level in named},
        "vary": {key: [_text(item) for item in value.items()] for key, value in vary.items()},
        "repeats": design.repeats,
        "seed": design.seed,
    }
    given = {key: value for key, value in again.items() if value != {}}
    return Written(design, yaml.safe_dump(given, sort_keys=False, default_flow_style=None, allow_unicode=True))


def _text(value: Value) -> str | int:
    text = DEFAULT if value.is_empty else value.text()
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else text


def _texts(settings: dict[str, Value]) -> dict[str, str | int]:
    return {key: _text(value) for key, value in settings.items()}


def _name(value: Value) -> str:
    return one_line(value.text(_LONGEST_NAME)) or value.fail("this has no printable text. Give it some.")


def _usual_name(variants: list[Variant], factors: Collection[str]) -> str:
    name = " against ".join(one.label for one in variants) if len(variants) == 2 else " x ".join(factors)
    return one_line(name, _LONGEST_NAME)


def _paths(value: Value, hosts: Collection[str]) -> tuple[tuple[str, str], ...]:
    paths: list[tuple[str, str]] = []
    for item in value.items():
        for source, dest in _ends(item):
            path = _host(item, source, hosts), _host(item, dest, hosts)
            if path[0] == path[1]:
                item.fail(f"{path[0]} is at both ends. Name two different hosts.")
            if path in paths:
                item.fail(f"{path[0]} → {path[1]} is given twice. Remove one, or raise `repeats`.")
            paths.append(path)
        if len(paths) > limits.MOST_PATHS:
            value.fail(f"the limit is {limits.MOST_PATHS} paths. Give fewer.")
    return tuple(paths) or value.fail("this list is empty. Write it like `paths: [ams -> lon]`.")


def _ends(item: Value) -> list[tuple[str, str]]:
    if item.is_mapping:
        ends = item.settings(["source", "dest", "from", "to"])
        source, dest = ends.get("source") or ends.get("from"), ends.get("dest") or ends.get("to")
        if source and dest and len(ends) == 2:
            return [(source.text(), dest.text())]
    elif isinstance(item.node, yaml.SequenceNode):
        if len(pair := item.items()) == 2:
            return [(pair[0].text(), pair[1].text())]
    elif len(parts := [part.strip() for part in _ARROW.split(item.text(520))]) == 3:
        one, arrow, other = parts
        return [(one, other), (other, one)] if arrow in ("<->", "↔") else [(one, other)]
    return item.fail("a path has two ends. Write it like `ams -> lon`, or `ams <-> lon` for both ways.")


def _host(item: Value, name: str, hosts: Collection[str]) -> str:
    alike = [name] if name in hosts else [host for host in hosts if host.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else item.fail(unknown("host", name, hosts))


def _named(value: Value, vary: Collection[str]) -> list[_Level]:
    levels = []
    for name, item in value.entries(one_line, longest=40).items():
        settings = item.settings(_KEYS)
        for key in settings.keys() & vary:
            settings[key].fail(f"'{key}' is also under `vary`. Remove one.")
        levels.append(_Level(name or item.fail("a variant needs a name."), name, settings))
    return levels


def _is_default(value: Value) -> bool:
    return value.is_empty or value.text().lower() == DEFAULT


def _ip_version(value: Value) -> IpVersion:
    return 6 if value.choice("IP version", ["4", "6", "IPv4", "IPv6"]).endswith("6") else 4


def _setting(key: str, value: Value) -> Any:
    if key == "ip_version":
        return None if _is_default(value) else _ip_version(value)
    field, read = _SPEC_KEYS[key]
    return getattr(ThroughputSpec(), field) if _is_default(value) else read(value)


def _levels(key: str, value: Value) -> list[_Level]:
    levels: list[_Level] = []
    seen: Counter[str] = Counter()
    for item in value.items() or value.fail("this list is empty. Give it some levels, or remove it."):
        name = level_of(key, _setting(key, item))
        seen[name] += 1
        again = f" ({seen[name]})" if seen[name] > 1 else ""  # a variant against itself
        levels.append(_Level(name + again, label_of(key, name) + again, {key: item}))
    return levels


def _variant(chosen: dict[str, _Level], base: dict[str, Value], root: Value) -> Variant:
    label = ", ".join(level.label for level in chosen.values())
    written = base | {key: value for level in chosen.values() for key, value in level.settings.items()}
    settings = {key: value for key, value in written.items() if not _is_default(value)}
    family = settings.pop("ip_version", None)
    for key, value in settings.items():
        _setting(key, value)  # so that a value which is wrong by itself is not blamed on the variant
    try:
        spec = specreader.read_spec("throughput", root, settings)
    except MeshError as error:
        raise MeshError(root.file, error.line, error.key, f"in the variant '{label}', {error.problem}") from error
    assert isinstance(spec, ThroughputSpec)
    return Variant(
        label=label,
        levels={key: level.name for key, level in chosen.items()},
        spec=replace(spec, closely=True),
        ip_version=_ip_version(family) if family else None,
    )
