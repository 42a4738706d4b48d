"""Routes as nodes and directed links."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise, product

import numpy as np

from alerts.diagnosis.finding import Finding, Link
from alerts.diagnosis.link_graph import Hop, Step
from alerts.diagnosis.names import Names
from dashboard.topology.routers import routers
from dashboard.topology.routes import SILENT, Paths, Routes

Key = tuple[str, str]  # of a link: its two nodes


def union(some: Iterable[Paths]) -> Paths:
    return np.unique(np.concatenate([np.empty(0, np.intp), *some]))


def shown(address: str) -> str | None:
    return None if address.startswith(SILENT) else address


@dataclass
class Edge:
    steps: set[Link] = field(default_factory=set)  # as traces and findings name it; none if it is only assumed
    cables: dict[Hop, Paths] = field(default_factory=dict)  # by the addresses at the far end

    @cached_property
    def paths(self) -> Paths:
        return union(self.cables.values())

    @property
    def balanced(self) -> bool:
        return any(hop[1:] for hop in self.cables)


class Graph:
    def __init__(self, routes: Routes, hop_names: dict[str, str], infer: bool) -> None:
        self.routes, self.hosts = routes, {address: name for name, address in reversed(routes.hosts.items())}
        self._node = routers(routes.traced, self.hosts, hop_names, infer)
        self.edges: dict[Key, Edge] = defaultdict(Edge)
        self._of_step: dict[Link, set[Key]] = defaultdict(set)
        parts: dict[tuple[Key, Hop], list[Paths]] = defaultdict(list)
        for step, paths in routes.steps.items():
            for one, other in product(*step):
                if (key := (self.node(one), self.node(other)))[0] == key[1]:
                    continue
                parts[key, step[1] if shown(other) else ()].append(paths)
                if step in routes.traced:
                    self.edges[key].steps.add(link := Link(shown(one), shown(other)))
                    self._of_step[link].add(key)
        for (key, hop), some in parts.items():
            self.edges[key].cables[hop] = union(some)
        self.edges = dict(sorted(self.edges.items()))
        self.addresses: dict[str, list[str]] = defaultdict(list)
        for address, node in self._node.items():
            self.addresses[node] += [address] if shown(address) else []

    def node(self, address: str) -> str:
        """Any of a router's addresses finds it, so that a link to it outlasts what is learnt later."""
        return self._node.get(address) or self.routes.aliases.get(address, address)

    def keys(self, step: Step) -> list[Key]:
        every = dict.fromkeys((self.node(one), self.node(other)) for one, other in product(*step))
        return [key for key in every if key in self.edges]

    def route(self, place: int) -> list[Key]:
        return [key for step in pairwise(self.routes.routes[place].hops) for key in self.keys(step)]

    def places(self, pairs: Iterable[tuple[str, str]]) -> Paths:
        return np.array([place for pair in pairs if (place := self.routes.places.get(pair)) is not None], np.intp)

    def suspects(self, finding: Finding) -> list[Key]:
        """A link that no route takes any more is not among `edges`."""
        keys: dict[Key, None] = {}
        for link in finding.suspects:
            if link.start and link.end:
                keys[self.node(link.start), self.node(link.end)] = None
                continue
            # Many hops are silent, so it is the one on the finding's own paths.
            start, end = (self.routes.aliases.get(x, x) if x else None for x in (link.start, link.end))
            affected = self.places(finding.pairs)
            found = sorted(self._of_step.get(Link(start, end), ()))
            keys |= dict.fromkeys(key for key in found if np.isin(self.edges[key].paths, affected).any())
        return [key for key in keys if key[0] != key[1]]


@lru_cache(maxsize=4)
def _graph(routes: Routes, hop_names: frozenset[tuple[str, str]], infer: bool) -> Graph:
    return Graph(routes, dict(hop_names), infer)


def graph_of(routes: Routes, names: Names, infer: bool = True) -> Graph:
    return _graph(routes, frozenset(names.hops.items()), infer)
