"""What the centre is told of a host's policy: its outcome for the mesh's own hosts, and none of its rules."""

from collections import defaultdict
from collections.abc import Mapping, Set

from msgspec.structs import replace

from probes.agent.messages import Terms
from probes.facts import MAX_PEERS, Allowance
from probes.mesh.specreader import TOOLS
from probes.policy import Policy

_THROUGHPUT_TOOLS = tuple(TOOLS["throughput"])
_UNLIMITED = Allowance(tools=_THROUGHPUT_TOOLS)
_MOST_ALLOWANCES = 64


def terms_of(policy: Policy, peers: Mapping[str, Set[str]]) -> Terms:
    """`peers`: each address or name in the mesh, with what it resolves to."""
    groups: defaultdict[Allowance, list[str]] = defaultdict(list)
    for peer, addresses in sorted(peers.items()):
        found = {_allowance(policy, address) for address in addresses}
        # A name that is unresolved, or has other limits in each family, is left unknown.
        groups[found.pop() if len(found) == 1 else _UNLIMITED].append(peer)
    allowances = [
        replace(allowance, peers=tuple(names[:MAX_PEERS]) if len(groups) > 1 else ())
        for allowance, names in groups.items()
        if allowance != _UNLIMITED
    ]
    return Terms(tuple(sorted(policy.permits)), tuple(allowances[:_MOST_ALLOWANCES]))


def _allowance(policy: Policy, address: str) -> Allowance:
    rule = policy.rule_for(address)
    tools = tuple(tool for tool in _THROUGHPUT_TOOLS if rule and tool in rule.tools)
    if rule is None or not tools:
        return Allowance(tools=())
    most_s, most_bps = (limit and min(limit, 1e18) for limit in (rule.max_duration_s, rule.max_rate_bps))
    return Allowance(tools=tools, max_duration_s=most_s, max_rate_bps=most_bps)
