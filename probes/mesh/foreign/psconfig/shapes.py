"""The shortest way to write a set of pairs in a mesh file."""

from collections.abc import Collection, Sequence

from probes.mesh.foreign.translation import Entry


def as_keys(pairs: Collection[tuple[str, str]], rows: Sequence[str], columns: Sequence[str]) -> Entry:
    """`rows` and `columns` are the sides of the group that the pairs came from."""
    wanted, a, b = set(pairs), set(rows), set(columns)
    sources, dests = ([*dict.fromkeys(pair[end] for pair in pairs)] for end in (0, 1))
    everyone = [*dict.fromkeys([*sources, *dests])]
    shapes: list[tuple[int, Entry]] = [(len(everyone) * (len(everyone) - 1), {"mesh": everyone})]
    if a != b and all((one in a and other in b) or (one in b and other in a) for one, other in pairs):
        shared = len(a & b)
        both = {"from": list(rows), "to": list(columns), "direction": "both"}
        # First, since a grid with two sides is drawn folded.
        shapes.insert(0, (2 * len(a) * len(b) - shared * shared - shared, both))
    shapes.append((len(sources) * len(dests) - len({*sources} & {*dests}), {"from": sources, "to": dests}))
    size, keys = min(shapes, key=lambda shape: shape[0])
    if size >= 2 * len(wanted):
        return {"pairs": [list(pair) for pair in pairs]}
    spanned = [(one, other) for one in keys.get("from", everyone) for other in keys.get("to", everyone) if one != other]
    spanned += [(other, one) for one, other in spanned if "direction" in keys]
    exclude = [list(pair) for pair in dict.fromkeys(spanned) if pair not in wanted]
    return keys | {"exclude": exclude} if exclude else keys
