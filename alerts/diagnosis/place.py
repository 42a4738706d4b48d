"""A finding's place in a few words, for its summary."""

from collections.abc import Sequence
from itertools import pairwise

from alerts.diagnosis.finding import Link
from alerts.diagnosis.names import Names
from alerts.diagnosis.observed import Pair
from probes.text import plural

_UNNAMED = Names()


def place(suspects: Sequence[Link], hosts: Sequence[str], pairs: Sequence[Pair]) -> str:
    """Such as "on A → B", "on A → B or B → C", "between A and D" or "near ams"."""
    # A router answers from the interface that a packet came in by, so the steps into one address are one cable.
    links = _in_order(list({link.end or link: link for link in reversed(suspects)}.values())[::-1])
    if len(links) > 2 and links[0].start and links[-1].end and _is_chain(links):
        return f"between {links[0].start} and {links[-1].end}"
    if len(links) > 2:
        return f"on {_UNNAMED.link(links[0])} or one of {len(links) - 1} other links"
    if links:
        return f"on {' or '.join(map(_UNNAMED.link, links))}"
    if len(pairs) == 1:
        return f"from {pairs[0][0]} to {pairs[0][1]}"
    return f"near {few(hosts)}" if hosts else f"on {plural(len(pairs), 'path')}, at a place unknown"


def few(hosts: Sequence[str]) -> str:
    if len(hosts) > 3:
        return f"{hosts[0]}, {hosts[1]} and {len(hosts) - 2} more"
    return " and ".join(filter(None, (", ".join(hosts[:-1]), *hosts[-1:])))


def _in_order(links: list[Link]) -> list[Link]:
    """As a packet crosses them, if they follow one another."""
    onward, ends = {link.start: link for link in links}, {link.end for link in links}
    chain = [link for link in links if link.start not in ends][:1]
    while chain and len(chain) < len(links) and chain[-1].end in onward:
        chain.append(onward[chain[-1].end])
    return chain if set(chain) == set(links) else links


def _is_chain(links: list[Link]) -> bool:
    return all(one.end == other.start for one, other in pairwise(links))
