"""The edit of the mesh file that gives a group of unmatched results a place."""

from collections.abc import Mapping
from typing import Any

from dashboard.compat.archivers import groups
from dashboard.compat.archivers.matching import hosts_at, match
from probes.addresses import ip_version_of, is_host_name, literal
from probes.centre.catalog import Catalog, SeriesInfo
from probes.errors import MeshglassError
from probes.mesh.edits import MeshFile, listed, resolve
from probes.mesh.foreign.names import as_label, as_name
from probes.mesh.hostreader import MAX_HOSTS
from probes.mesh.model import Mesh
from probes.mesh.reader import parse_mesh
from probes.mesh.specreader import TOOLS
from probes.pscheduler import traits
from probes.pscheduler.arrival import Arrival, seconds
from probes.text import plural, unknown
from probes.units import format_seconds

_LONGEST_LATENCY_S = 3600
_MOST_EXCLUDED = 20_000
_WOULD_PROBE = "an agent of ours would start to probe these paths; allow that to make the grid"


def _trial(mesh: Mesh) -> Catalog:
    """The catalog that this mesh would have."""
    paths = ((test, path) for test in mesh.tests.values() for path in mesh.paths(test))
    return Catalog(None, mesh, [SeriesInfo(n, x.name, x.kind, *path, True) for n, (x, path) in enumerate(paths)])


class Offer:
    def __init__(self, file: MeshFile, streams: list[groups.Stream]) -> None:
        self._file, self._streams, self._catalog = file, streams, _trial(file.mesh)
        self.warnings: list[str] = []

    @property
    def text(self) -> str:
        return self._file.text

    def _settle(self) -> None:
        text, warnings = self._file.written()
        self.warnings += warnings
        self._file = MeshFile(text, parse_mesh(text).mesh)
        self._catalog = _trial(self._file.mesh)

    def _left(self) -> list[groups.Stream]:
        return [one for one in self._streams if not match(one.sample, self._catalog).series]

    def add_aliases(self, same_as: Mapping[str, str]) -> None:
        """From an address in the results to the host that it belongs to."""
        for address, word in same_as.items():
            if (name := resolve(word, self._file.mesh.hosts)) not in self._file.mesh.hosts:
                raise MeshglassError(unknown("host", word, self._file.mesh.hosts))
            aliases = listed(self._file.settings("hosts", name).get("aliases"))
            self._file.change("hosts", name, {"aliases": [*aliases, address]}, new=False)
        if same_as:
            self._settle()

    def add_test(self, name: str | None, every: str | None, *, probe: bool) -> None:
        """For those that aliases have not placed. Paths that our agents would start to run need `probe`."""
        if not (left := self._left()):
            return
        sample = left[0].sample
        kind, ends = sample.result.kind or "latency", [traits.ends_of(one.sample) for one in left]
        usable = [pair for pair in ends if all(literal(end[0]) or is_host_name(end[0]) for end in pair)]
        ours = [pair for pair in usable if not probe and self._would_be_run(kind, pair)]
        if ours:
            self.warnings.append(f"{plural(len(ours), 'path')} left out, which an agent of ours would start to probe")
        usable = [pair for pair in usable if probe or not self._would_be_run(kind, pair)]
        if not usable:
            if ours and len(left) == len(self._streams):
                raise MeshglassError(_WOULD_PROBE)
            self.warnings.append(f"{plural(sum(one.results for one in left), 'result')} will still match no test")
            return
        run_before = self._paths_run()
        self._add_hosts(kind, usable)
        pairs = {(next(iter(hosts_at(a, self._catalog))), next(iter(hosts_at(b, self._catalog)))) for a, b in usable}
        entry = {"kind": kind} | _members(pairs) | self._every(kind, every, left) | _settings(sample)
        taken = self._file.mesh.tests
        self._file.change("tests", name := name or as_name(sample.task or kind, taken), {}, new=True)
        self._file.put("tests", {name: entry})
        self._settle()
        if not probe and self._paths_run() - run_before:  # by way of an IPv6 address that a host has gained
            raise MeshglassError(_WOULD_PROBE)
        if still := self._left():
            why = match(still[0].sample, self._catalog).why_not
            self.warnings.append(f"{plural(sum(one.results for one in still), 'result')} will still not match: {why}")

    def _would_be_run(self, kind: str, pair: tuple[list[str], list[str]]) -> bool:
        leaders = pair if kind in ("latency", "throughput") else pair[:1]
        return any(self._file.mesh.hosts[name].agent for end in leaders for name in hosts_at(end, self._catalog))

    def _add_hosts(self, kind: str, pairs: list[tuple[list[str], list[str]]]) -> None:
        hosts, added, sources = self._file.mesh.hosts, dict[str, Any](), {pair[0][0] for pair in pairs}
        ends = {end[0]: end for pair in pairs for end in pair}
        if len(ends) > MAX_HOSTS:
            raise MeshglassError(f"these results have {len(ends):,} ends, and a mesh may have {MAX_HOSTS:,} hosts")
        placed: set[str] = set()
        for address, end in sorted(ends.items(), key=lambda item: (-len(item[1]), item[0])):
            if known := next(iter(hosts_at(end, self._catalog)), None):
                host, changes = hosts[known], {}
                if address in sources and not host.agent and not host.perfsonar:
                    changes["agent"] = "perfsonar"
                if ip_version_of(address) == 6 and not host.ipv6:
                    changes["address6"] = address
                if changes:
                    self._file.change("hosts", known, changes, new=False)
            elif placed.isdisjoint(end):
                placed.update(end)
                is_server = kind in ("dns", "http") and address not in sources
                entry = {"address": address, "agent": "false" if is_server else "perfsonar"}
                aliases = [other for other in end[1:] if literal(other) or is_host_name(other)]
                added[as_name(address, hosts | added)] = entry | ({"aliases": aliases} if aliases else {})
        if added:
            self._spell_out_all()
        self._file.put("hosts", added)
        self._settle()

    def _spell_out_all(self) -> None:
        """Or tests of `all` would take in the new hosts, and our agents would probe them."""
        hosts = self._file.mesh.hosts
        for test in self._file.names("tests"):
            settings = self._file.settings("tests", test)
            words = {key: listed(settings.get(key)) for key in ("mesh", "from", "to")}
            keys = [key for key, said in words.items() if [str(word).strip().lower() for word in said] == ["all"]]
            if keys and words[keys[0]][0] not in hosts:
                self._file.change("tests", test, {key: list(hosts) for key in keys}, new=False)

    def _paths_run(self) -> set[tuple[object, ...]]:
        return {(info.test, *info.path) for info in self._catalog.series.values() if self._catalog.runner(info)}

    def _every(self, kind: str, given: str | None, left: list[groups.Stream]) -> dict[str, str]:
        if given:
            return {"every": given}
        if (every_s := groups.every_s(left)) is None:
            self.warnings.append("one result a path does not tell how often they come, so `every` is the default")
            return {}
        if kind == "latency" and every_s > _LONGEST_LATENCY_S:
            self.warnings.append(f"results come every {format_seconds(every_s)}; set `stale_after` on the grids")
            every_s = _LONGEST_LATENCY_S
        return {"every": format_seconds(every_s)}


def _members(pairs: set[tuple[str, str]]) -> dict[str, Any]:
    """Just the pairs that were seen, since any other would stay unmeasured for ever."""
    sources, dests = (sorted({pair[side] for pair in pairs}) for side in (0, 1))
    if len(sources) * len(dests) - len(pairs) > _MOST_EXCLUDED:
        raise MeshglassError("these paths are too scattered to make one grid; apply the template that they come from")
    exclude = [[a, b] for a in sources for b in dests if a != b and (a, b) not in pairs]
    members = {"mesh": sources} if sources == dests else {"from": sources, "to": dests}
    return members | ({"exclude": exclude} if exclude else {})


def _settings(sample: Arrival) -> dict[str, str]:
    kind, own = sample.result.kind or "", traits.traits_of(sample)
    settings: dict[str, object] = {
        "label": sample.task and as_label(sample.task),
        "ip_version": traits.family_asked(sample),
        "dscp": own.dscp,
        "query": own.query,
        "record": own.record,
    }
    if kind in ("rtt", "trace") and (tool := traits.tool_of(sample)) in TOOLS[kind][1:]:
        settings["tool"] = tool
    if kind == "http":
        scheme, _, port, path = traits.web_address(traits.url_of(sample))
        settings |= {"scheme": scheme, "port": port if port != traits.PORTS.get(scheme) else None, "path": path}
    if kind == "throughput":
        is_udp, duration_s = own.protocol == "udp", seconds(sample.settings.get("duration"))
        bps = traits.number(sample.settings.get("bandwidth")) or (1e6 if is_udp else None)  # iperf3's default
        bps = bps and bps * (own.streams or 1)
        settings |= {
            "protocol": "udp" if is_udp else None,
            "streams": own.streams if own.streams != 1 else None,
            "bandwidth": bps and f"{min(max(bps, 1e3), 1e13) / 1e6:.6f}".rstrip("0").rstrip(".") + "Mbps",
            "duration": duration_s and f"{min(max(round(duration_s), 1), 300)}s",
        }
    return {key: str(value) for key, value in settings.items() if value}
