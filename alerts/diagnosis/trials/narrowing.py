"""Which suspects the answers rule out, supposing that there is one fault."""

from collections.abc import Iterable, Sequence

from alerts.diagnosis.finding import Link
from alerts.diagnosis.names import Names
from alerts.diagnosis.observed import hops_of
from alerts.diagnosis.place import few
from alerts.diagnosis.trials.trial import Answer


def cleared(one: Answer) -> set[Link]:
    if one.trial.check != "narrow":
        return set(one.trial.crossing.surely)
    # A router that answers a large probe has received it, unless the probes had been made smaller.
    if one.result.reached or one.result.mtu_drop_reported_by:
        return set()
    passed = {hop[0] for hop in hops_of(one.result) if len(hop) == 1}
    return {link for link in one.trial.crossing.perhaps if link.end in passed}


def narrowed(suspects: Sequence[Link], known: Sequence[Link], answers: Iterable[Answer]) -> list[Link]:
    """Links that became suspects after the trials were chosen stay so."""
    ruled_out: set[Link] = set()
    for one in answers:
        if one.meaning.place == "clear":
            ruled_out |= cleared(one)
        elif one.meaning.place == "within":
            ruled_out |= set(known) - set(one.trial.crossing.perhaps)
    return [link for link in suspects if link not in ruled_out]


def meaning_of(one: Answer) -> str:
    """With the links that it clears."""
    links = sorted(map(Names().link, cleared(one))) if one.meaning.place == "clear" else []
    if not links:
        return one.meaning.text
    return f"{one.meaning.text} " * (one.trial.check == "narrow") + f"That clears {few(links)}."
