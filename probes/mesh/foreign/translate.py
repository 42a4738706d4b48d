"""One or more files, in any format that we read, into one mesh file."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from probes.errors import MeshglassError
from probes.mesh.document import MeshError
from probes.mesh.foreign import agentconfig, formats, maddash, meshconfig, psconfig
from probes.mesh.foreign.fetch import shown_name
from probes.mesh.foreign.maddash.fields import some
from probes.mesh.foreign.translation import ForeignError, Translation
from probes.mesh.reader import MAX_FILE_BYTES, Reading, parse_mesh
from probes.mesh.rewrite import dump, in_words
from probes.text import unknown

MOST_FILES = 50


class File(Struct, frozen=True):
    name: str  # a path or a URL, which nothing here opens
    text: str


class Files(Struct, frozen=True, forbid_unknown_fields=True):
    files: list[File]
    includes: list[File] = []  # each named as in a template's `includes`
    agents: list[str] = []  # perfSONAR hosts that run our agent instead, or "all"

    @property
    def name(self) -> str:
        return ", ".join(shown_name(file.name) for file in self.files)


@dataclass(frozen=True)
class Translated:
    text: str  # a mesh file; empty if the files name no host
    reading: Reading | None
    warnings: list[str]
    translation: Translation | None = None  # None: it was a mesh file already


def translate(given: Files) -> Translated:
    if not 1 <= len(given.files) <= MOST_FILES or len(given.includes) > MOST_FILES:
        raise MeshglassError(f"give 1 to {MOST_FILES} files, and at most as many includes")
    found: list[tuple[formats.Format, Any, str]] = []
    repeated: dict[str, list[str]] = defaultdict(list)
    for file in given.files:
        if recognised := formats.recognise(file.text, name := shown_name(file.name), repeated[name]):
            found.append((*recognised, name))
            continue
        reading = _read(file.text, name)
        if len(given.files) > 1 or given.includes or given.agents:
            raise MeshglassError(f"{name} is a mesh file, so it takes no other file, --include or --agents")
        return Translated(file.text, reading, reading.warnings)
    includes = {
        one.name: formats.load(one.text, name := shown_name(one.name), repeated[name]) for one in given.includes
    }
    made = _combine(found, includes)
    for name, keys in repeated.items():
        if keys:
            made.warn(name, "", f"these keys are given twice, and only the last counts: {some(dict.fromkeys(keys))}")
    if not made.hosts:
        return Translated("", None, list(dict.fromkeys(made.warnings)), made)
    _give_agents(made, given.agents)
    text = dump(in_words(made.document()))
    try:
        reading = _read(text, f"{given.name}, as a mesh file,")
    except MeshError as error:
        raise ForeignError(given.name, "", f"as a mesh file, {error.key or 'it is'}: {error.problem}") from error
    return Translated(text, reading, list(dict.fromkeys([*made.warnings, *reading.warnings])), made)


def _read(text: str, file: str) -> Reading:
    if len(text.encode(errors="replace")) > MAX_FILE_BYTES:
        raise MeshglassError(f"{file} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
    return parse_mesh(text, file)


def _combine(found: list[tuple[formats.Format, Any, str]], includes: dict[str, Any]) -> Translation:
    """In the order in which MaDDash's own agent worked: tasks, their grids, and then what refers to those."""
    made = Translation()
    for form, data, file in found:
        if form == "meshconfig":
            for one in data if isinstance(data, list) else [data]:
                psconfig.add_template(meshconfig.as_template(one, file, made), file, made, includes)
        elif form == "psconfig":
            psconfig.add_template(data, file, made, includes)
    settings = [(data, file) for form, data, file in found if form == "maddash-agent"]
    if len(settings) > 1:
        raise ForeignError(settings[1][1], "", f"give one maddash-agent.json; {settings[0][1]} is one already")
    agentconfig.add_task_grids(made, *(settings[0] if settings else (None, "")))
    for form, data, file in found:
        if form == "maddash":
            maddash.add_maddash(data, file, made)
    return made


def _give_agents(made: Translation, names: list[str]) -> None:
    for name in names:
        chosen = [host for key, host in made.hosts.items() if name in (key, host.get("address"), host.get("address6"))]
        if not chosen and name.lower() == "all":
            chosen = [host for host in made.hosts.values() if host.get("agent") == "perfsonar"]
        elif not chosen:
            raise MeshglassError(f"--agents: {unknown('host', name, made.hosts)}")
        for host in chosen:
            host.pop("agent", None)
