"""From a group to its pairs, and which end of each starts the test."""

from collections.abc import Iterator
from itertools import chain, product

from probes.mesh.foreign.psconfig.classes import Classes
from probes.mesh.foreign.psconfig.template import End, Group, Selector, Template

Pair = tuple[End, ...]  # one end alone, if its group is a list
_Member = tuple[Selector, End]


class Groups:
    def __init__(self, template: Template) -> None:
        self._addresses = template.addresses
        self._classes = Classes(template)
        self._pairs: dict[Group, list[Pair]] = {}

    def _selected(self, selector: Selector) -> list[End]:
        if selector.name is not None:
            return [self._addresses[selector.name]]
        return self._classes.members(selector.address_class or "")

    def sides(self, group: Group) -> list[list[_Member]]:
        return [[(selector, end) for selector in side for end in self._selected(selector)] for side in group.sides]

    def most_pairs(self, group: Group) -> int:
        """Found without expanding anything."""
        sizes = [sum(len(self._selected(selector)) for selector in side) for side in group.sides]
        if group.type == "disjoint":
            return max(sizes[0] * sizes[1] * (1 if group.unidirectional else 2), *sizes)
        return sizes[0] ** (2 if group.type == "mesh" else 1)

    def pairs(self, group: Group) -> list[Pair]:
        """Those with an agent at one end at least."""
        if group not in self._pairs:
            found = dict.fromkeys(self._candidates(group))
            self._pairs[group] = [
                pair
                for pair in found
                if not (pair[0].disabled or pair[-1].disabled or (pair[0].no_agent and pair[-1].no_agent))
            ]
        return self._pairs[group]

    def _candidates(self, group: Group) -> Iterator[Pair]:
        sides = self.sides(group)
        if group.type == "list":
            resolved = (_resolve(end, selector.label or group.default_label, end) for selector, end in sides[0])
            yield from ((end,) for end in resolved if end)
            return
        back = product(sides[1], sides[0]) if group.type == "disjoint" and not group.unidirectional else ()
        for (selector, one), (other_selector, other) in chain(product(sides[0], sides[-1]), back):
            if (selector, other_selector) in group.excludes or _is_self(one, other, group.excludes_self):
                continue
            first = _resolve(one, selector.label or group.default_label, other)
            second = _resolve(other, other_selector.label or group.default_label, one)
            if first and second:
                yield first, second


def _is_self(one: End, other: End, rule: str) -> bool:
    if rule == "host" and one.machine and one.machine == other.machine:
        return True
    return rule != "disabled" and one.address == other.address


def _resolve(end: End, label: str | None, partner: End) -> End | None:
    remote = end.remotes.get(partner.names[0])
    if remote is None:
        return end.labels.get(label) if label else end
    found = remote.labels.get(label) if label else remote if remote.address else None
    if found is None and (not label or (remote.address and label in end.labels)):
        wanted = f"label '{label[:100]}'" if label else "address of its own"
        remote.node.note(f"this has no {wanted}, so its pair is left out, though perfSONAR 5.1 and later test it")
    return found


def runner_of(pair: Pair, scheduled_by: int) -> End:
    chosen = pair[scheduled_by]
    return chosen if not chosen.no_agent else next(end for end in pair if not end.no_agent)
