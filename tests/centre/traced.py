"""A generated network of five hosts: a and b at one router, c and d at another, and e behind a silent one."""

from tests.centre.conftest import result

HOSTS = {name: f"192.0.2.{number}" for number, name in enumerate("abcde", 1)}
MESH = f"""name: Generated data
simulated: true
hosts: {HOSTS}
tests:
  owamp: {{kind: latency, mesh: all, every: 60s}}
  path: {{kind: trace, mesh: all, every: 10m}}
grids:
  loss: {{test: owamp, warning: 0.1%, critical: 1%, confirm: 1}}
"""
GATEWAYS = {name: f"198.51.100.{number}" for name, number in zip("abcd", (11, 21, 31, 41), strict=True)}
WEST, EAST, EAST_FROM_E = "203.0.113.1", "203.0.113.2", "203.0.113.9"  # the core cable's two ends
CORE, CORE_BACK = "198.51.100.11,198.51.100.31", "198.51.100.31,198.51.100.11"
PAIRS = [(source, dest) for source in HOSTS for dest in HOSTS if source != dest]
EASTWARD = [(source, dest) for source in "ab" for dest in "cde"]


def hops(source, dest):
    first = [[], [EAST_FROM_E]] if source == "e" else [[GATEWAYS[source]]]
    core = [] if (source in "ab") == (dest in "ab") else [[WEST if dest in "ab" else EAST]]
    return [*first, *core, *([[]] if dest == "e" else []), [HOSTS[dest]]]


def traces(ago_s=0, pairs=PAIRS):
    return [result(*pair, ago_s, test="path", hops=hops(*pair), reached=True) for pair in pairs]


def probes(ago_s=0, lossy=EASTWARD, pairs=PAIRS):
    return [result(*pair, ago_s, lost=30 * (pair in lossy)) for pair in pairs]
