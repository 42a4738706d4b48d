"""Whether a trace took another route than those before it, and how many routes there have been."""

import zlib
from itertools import zip_longest

from alerts.grids.memory import Memory
from probes.addresses import canonical
from probes.results import Result

_MOST_HOPS, _MOST_BALANCED, _MOST_PATHS = 64, 16, 100


def route_changed(memory: Memory, result: Result, flows_vary: bool) -> bool:
    """A silent hop matches any. Addresses that one trace shows at one TTL are balanced, and stand for each other.

    Where each probe is a new flow, balancing shows only between traces, so an address once seen stays known.
    """
    hops = result.hops if isinstance(result.hops, list) else []
    if result.stopped_by:  # a router that refuses may answer for a hop that is not its own
        hops = hops[: max(0, result.stopped_by.ttl - 1)]
    seen = [[zlib.crc32(canonical(address).encode()) for address in hop] for hop in hops[:_MOST_HOPS]]
    pairs: list[tuple[list[int], list[int]]] = list(zip_longest(memory.route, seen, fillvalue=[]))
    changed = any(old and new and set(old).isdisjoint(new) for old, new in pairs)
    if changed and not flows_vary:
        pairs = [(old if set(old) & set(new) else [], new) for old, new in pairs[: len(seen)]]
    memory.route = [list(dict.fromkeys(new + old))[:_MOST_BALANCED] for old, new in pairs]
    return changed


def count_paths(memory: Memory, result: Result, window_s: float) -> int:
    """As perfSONAR counts them: a path is the addresses that answered, in order, with silent hops left out.

    The window holds a checksum of each path, and when it was last seen.
    """
    hops = result.hops if isinstance(result.hops, list) else []
    path = zlib.crc32(" ".join(",".join(sorted(map(canonical, hop))) for hop in hops if hop).encode())
    second = round(memory.time)
    seen = zip(memory.times, memory.amounts, strict=True)
    others = [(time, other) for time, other in seen if other != path and time > second - window_s][1 - _MOST_PATHS :]
    memory.times = [*(time for time, _ in others), second]
    memory.amounts = [*(other for _, other in others), path]
    memory.weights = [1] * len(memory.times)
    return len(memory.times)
