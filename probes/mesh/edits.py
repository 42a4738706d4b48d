"""Changes to one host, test, grid or dashboard of a mesh file, and what must change with it."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

from probes.errors import MeshglassError
from probes.mesh import document
from probes.mesh.draft import with_defaults
from probes.mesh.foreign.names import as_name
from probes.mesh.gridreader import read_grids
from probes.mesh.hostreader import read_hosts
from probes.mesh.limits import LEVELS
from probes.mesh.model import IPV6_SUFFIX, Mesh
from probes.mesh.rewrite import as_data, dump, rewrite
from probes.mesh.specreader import KIND_OF_TOOL
from probes.mesh.testreader import read_tests
from probes.text import unknown, unpasted

Section = Literal["hosts", "tests", "grids", "dashboards"]
Settings = Mapping[str, str | list[str] | None]

NESTED_KEYS = ("pairs", "exclude", "overrides")  # given as YAML
_TESTING_KEYS = ("join", "new_test", "new_test_from")
_BOTH_WAYS = ("latency", "throughput")  # one agent can measure these in either direction


def _key(entry: Mapping[str, Any], ours: str) -> str:
    """As the file spells it."""
    return next((key for key in entry if document.our_key(key) == ours), ours)


def _get(entry: Any, ours: str) -> Any:
    return entry.get(_key(entry, ours)) if isinstance(entry, dict) else None


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def resolve(word: str, names: Mapping[str, Any]) -> str:
    """A reference may be in another case."""
    word = word.strip()
    return word if word in names else next((name for name in names if name.casefold() == word.casefold()), word)


class MeshFile:
    """A valid file, or an empty one, and the mesh that it gives."""

    def __init__(self, text: str, mesh: Mesh) -> None:
        self.text, self.mesh = unpasted(text), mesh
        self.data: dict[str, Any] = as_data(document.load(self.text, "mesh")) if text else {}

    def section(self, section: Section) -> dict[str, Any]:
        return entries if isinstance(entries := _get(self.data, section), dict) else {}

    def names(self, section: Section) -> list[str]:
        if section != "grids":
            return list(self.section(section))
        return list(dict.fromkeys(map(self.grid_entry, self.mesh.grids)))

    def grid_entry(self, name: str) -> str:
        """An IPv6 twin is set with its first half."""
        written, half = self.section("grids"), name.removesuffix(IPV6_SUFFIX)
        return half if name not in written and half in written else name

    def entry(self, section: Section, name: str) -> dict[str, Any]:
        """In its long form, also if it is written short or is automatic."""
        if name not in self.names(section):
            raise MeshglassError(unknown(section[:-1], name, self.names(section)))
        written = self.section(section).get(name)
        if written is None:
            return {"test": self.mesh.grids[name].test, "metric": self.mesh.grids[name].metric}
        short_key = "address" if section == "hosts" else "grids"
        entry = dict(written) if isinstance(written, dict) else {short_key: written}
        if section == "hosts" and isinstance(_get(entry, "address"), list):
            keys = (_key(entry, "address"), _key(entry, "address6"))
            entry |= dict(zip(keys, self.mesh.hosts[name].addresses, strict=False))
        return entry

    def settings(self, section: Section, name: str) -> dict[str, Any]:
        entry = {document.our_key(key): value for key, value in self.entry(section, name).items()}
        return with_defaults(entry, self.mesh.grids[name]) if section == "grids" else entry

    def put(self, section: Section, entries: Mapping[str, Any]) -> None:
        self.data[_key(self.data, section)] = self.section(section) | dict(entries)

    def change(self, section: Section, name: str, settings: Settings, *, new: bool) -> None:
        """An empty setting is removed. A host's `join`, `new_test` and `new_test_from` change tests instead."""
        if section == "hosts" and settings.keys() & _TESTING_KEYS:
            self.change(section, name, {k: v for k, v in settings.items() if k not in _TESTING_KEYS}, new=new)
            for test in listed(settings.get("join")):
                self._join(name, test)
            for tool in listed(settings.get("new_test")):
                self._start_test(name, tool, listed(settings.get("new_test_from")))
            return
        if new and (taken := resolve(name, dict.fromkeys(self.names(section)))) in self.names(section):
            raise document.MeshError("mesh", 1, f"{section}.{name}", f"there is already a {section[:-1]} '{taken}'.")
        entry = {} if new else self.entry(section, name)
        if section == "grids":
            if not new and settings.keys() & LEVELS and not settings.keys() & {"test", "metric"}:
                spelled = with_defaults(self.settings(section, name), self.mesh.grids[name])
                entry |= {key: value for key, value in spelled.items() if _key(entry, key) not in entry}
            for test in (_get(entry, "test"), settings.get("test")):
                self._write_out_grids(test)
        for key, value in settings.items():
            given = self._value(f"{section}.{name}.{key}", key, value)
            if given:
                entry[_key(entry, key)] = given
            else:
                entry.pop(_key(entry, key), None)
        stays_short = len(entry) == 1 and not isinstance(self.section(section).get(name), dict)
        short = stays_short and (entry.get("address") if section == "hosts" else entry.get("grids"))
        self.put(section, {name: short if short and section in ("hosts", "dashboards") else entry})

    def _join(self, host: str, test: str) -> None:
        """As one more member, or one more destination."""
        entry = self.entry("tests", test := resolve(test, self.section("tests")))
        key = next(_key(entry, key) for key in ("mesh", "to", "pairs") if _key(entry, key) in entry)
        added: list[Any] = [host]
        if document.our_key(key) == "pairs":
            sources = self.mesh.tests[test].sources
            added = [[one, host] for one in sources if one != host and not self.mesh.hosts[one].guest]
        entry[key] = listed(entry[key]) + [one for one in added if one not in listed(entry[key])]
        self.put("tests", {test: entry})

    def _start_test(self, host: str, tool: str, sources: list[str]) -> None:
        if tool not in KIND_OF_TOOL:
            raise MeshglassError(unknown("tool", tool, KIND_OF_TOOL))
        if not sources:
            raise MeshglassError("choose one host at least to test from")
        kind = KIND_OF_TOOL[tool]
        entry = {"kind": kind, "tool": tool, "from": sources, "to": [host]}
        entry |= {"direction": "both"} if kind in _BOTH_WAYS else {}
        entry |= {"dscp": "scavenger"} if kind == "throughput" else {}
        self.put("tests", {as_name(f"{tool}-{host}", self.mesh.tests): entry})

    def _value(self, path: str, key: str, value: str | list[str] | None) -> Any:
        if not isinstance(value, str) or not (value := value.strip()):
            return value
        if key in ("mesh", "from", "to") and value == "all" and "all" in self.mesh.hosts:
            return list(self.mesh.hosts)
        if key not in NESTED_KEYS:
            return value
        try:
            return as_data(document.load(value, "mesh"))
        except document.MeshError as error:
            raise document.MeshError("mesh", 1, path, error.problem) from error

    def _write_out_grids(self, test: Any) -> None:
        """Naming one grid of a test would end its automatic ones."""
        written = self.section("grids")
        grids = [grid for grid in self.mesh.grids.values() if grid.test == test]
        if automatic := [grid.name for grid in grids if self.grid_entry(grid.name) not in written]:
            self.put("grids", {name: self.entry("grids", name) for name in automatic})

    def remove(self, section: Section, name: str) -> None:
        entry = self.entry(section, name)
        if section == "grids":
            test = self.mesh.grids[name].test
            if sum(grid.test == test for grid in self.mesh.grids.values()) == 1:
                raise MeshglassError(f"this is the only grid of test {test}. Add another first, or remove the test")
            self._write_out_grids(_get(entry, "test"))
        if section == "hosts":
            if len(self.mesh.hosts) == 1:
                raise MeshglassError("a mesh needs one host at least. Add another first")
            if read := [router.name for router in self.mesh.routers.values() if router.agent == name]:
                raise MeshglassError(f"{name} reads the router {read[0]}. Change its `agent` in the mesh file first")
            self._forget_host(name)
        if section == "tests":
            halves = self._halves(name)
            for grid in [grid for grid in self.section("grids") if self.mesh.grids[grid].test in halves]:
                del self.section("grids")[grid]
        del self.section(section)[name]

    def _halves(self, test: str) -> list[str]:
        twin = test + IPV6_SUFFIX
        return [test, twin] if twin in self.mesh.tests and twin not in self.section("tests") else [test]

    def _forget_host(self, host: str) -> None:
        """It leaves every list. A test or override that is left with no pair goes too."""

        def others(value: Any) -> list[Any]:
            return [one for one in listed(value) if not isinstance(one, str) or resolve(one, self.mesh.hosts) != host]

        def strike(entry: dict[str, Any], keys: tuple[str, ...]) -> None:
            for key in (_key(entry, key) for key in keys):
                if key in entry and others(entry[key]) != listed(entry[key]):
                    entry[key] = others(entry[key])

        def prune(entry: dict[str, Any], key: str, kept: list[Any]) -> None:
            if kept != listed(_get(entry, key)):
                entry[_key(entry, key)] = kept
                if not kept:
                    del entry[_key(entry, key)]

        strike(self.data, tuple(document.our_key(k) for k, v in self.data.items() if isinstance(v, list)))  # anchors
        pairs = {
            name: [path[:2] for path in self.mesh.paths(test) if host not in path[:2]]
            for name, test in self.mesh.tests.items()
        }
        for name, entry in self.section("grids").items():
            grid, written = self.mesh.grids[name], listed(_get(entry, "overrides"))
            overrides = zip(written, grid.overrides, strict=False)  # `~` is written, and is none
            kept = [one for one, read in overrides if any(read.matches(*pair) for pair in pairs[grid.test])]
            for one in kept:
                strike(one, ("from", "to", "host"))
            prune(entry, "overrides", kept)
        for name, entry in list(self.section("tests").items()):
            strike(entry, ("mesh", "from", "to"))
            for key in ("pairs", "exclude"):
                prune(entry, key, [pair for pair in listed(_get(entry, key)) if others(pair) == pair])
            if not any(pairs[half] for half in self._halves(name)):
                self.remove("tests", name)

    def _follow_grids(self) -> None:
        """Dashboards lose the grids that an edit has ended."""
        top = document.load(dump(self.data), "mesh").entries(document.our_key)
        hosts = read_hosts(top["hosts"])
        grids = read_grids(top.get("grids"), read_tests(top["tests"], hosts) if "tests" in top else {}, hosts)
        gone, dashboards = self.mesh.grids.keys() - grids.keys(), self.section("dashboards")
        for name, entry in list(dashboards.items()):
            before = listed(_get(entry, "grids") if isinstance(entry, dict) else entry)
            kept = [one for one in before if not isinstance(one, str) or resolve(one, self.mesh.grids) not in gone]
            if before and not kept:
                del dashboards[name]
            elif kept != before:
                dashboards[name] = entry | {_key(entry, "grids"): kept} if isinstance(entry, dict) else kept

    def written(self) -> tuple[str, list[str]]:
        """The new text, and warnings about it."""
        if not self.section("hosts"):
            raise MeshglassError("there are no hosts yet. Add one first")
        if self.section("dashboards"):
            self._follow_grids()
        if not self.text:
            return dump(self.data), []
        if (text := rewrite(self.text, self.data)) is not None:
            return text, []
        return dump(self.data), ["the file could not be changed in place, so it is written afresh, without comments"]


def _leaves(text: str) -> dict[tuple[str, ...], Any]:
    """(section, name, key) -> value, and each comment line."""
    leaves: dict[tuple[str, ...], Any] = {}
    for section, entries in MeshFile(text, Mesh()).data.items():
        section = document.our_key(section)
        if section not in get_args(Section) or not isinstance(entries, dict):
            leaves[section,] = entries or None
            continue
        for name, entry in entries.items():
            long = entry if isinstance(entry, dict) else {"address" if section == "hosts" else "grids": entry}
            leaves |= {(section[:-1], name, document.our_key(key)): value for key, value in long.items()}
    comments = (f" {line}".partition(" #")[2].strip() for line in text.split("\n"))
    return leaves | {("comments", "", comment): True for comment in comments if comment}


def overwritten(base: str, edited: str, offered: str) -> list[str]:
    """What was changed from `base` to `edited`, and is not so in `offered`."""
    was, now, new = _leaves(base), _leaves(edited), _leaves(offered)
    lost = (key for key in now | was if was.get(key) != now.get(key) != new.get(key))
    return list(dict.fromkeys(" ".join(key[:2]).strip() for key in lost))
