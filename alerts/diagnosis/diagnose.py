"""Results in, one finding per fault out. Each cause takes its symptoms away before the next rule looks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from statistics import median

from msgspec.structs import astuple, replace

from alerts.diagnosis import host_rules, loss_rules, route_rules, tcp_rules
from alerts.diagnosis.finding import Finding
from alerts.diagnosis.observed import FOREVER, NEVER, Observed, Pair, floor_ms, moment, pair_of, when
from alerts.diagnosis.onset import blur
from alerts.diagnosis.own_loss import without_own_loss
from alerts.diagnosis.where import locate
from alerts.diagnosis.whole import Whole
from probes.facts import Facts
from probes.results import Delay, Result

_KINDS = ("latency", "rtt", "throughput", "trace")
_BURST = timedelta(seconds=150)  # either side of a reroute or a death, in which loss belongs to it
_MEANWHILE = timedelta(minutes=15)


def diagnose(
    results: Sequence[Result],
    *,
    facts: Mapping[str, Facts] | None = None,
    last_words: Sequence[Result] = (),
    whole: Whole | None = None,
) -> list[Finding]:
    """The widest fault first. `facts` are by host, named as the results name them.

    `last_words` are older results of series that have fallen silent, and serve only to tell which host died.
    With `whole`, the results are only those of its sample.
    """
    usable = (one for one in results if one.kind in _KINDS and one.time and one.source and one.dest)
    seen = Observed(sorted((one for one in usable if one.source != one.dest), key=when), facts or {})
    heard = Observed(sorted([*last_words, *seen.results], key=when), seen.facts) if last_words else seen
    dead = list(whole.vouched(host_rules.host_down(heard)) if whole else host_rules.host_down(heard))
    if dead:
        seen = seen.without(_during(dead, blur(seen.results, _BURST)))
    findings = dead + [x for version, family in _families(seen) for x in _of_family(family, version, dead, whole)]
    findings = sorted(_merged(findings), key=lambda one: (-len(one.pairs), one.cause, one.pairs))
    return [replace(one, also_changed=_meanwhile(one, findings, seen)) for one in findings]


def _families(seen: Observed) -> list[tuple[int, Observed]]:
    """IPv4 and IPv6 take their own routes. A result that does not say goes with most of the others."""
    stated = Counter(one.ip_version for one in seen.results if one.ip_version)
    usual = max(stated, key=stated.__getitem__, default=4)
    families: dict[int, list[Result]] = defaultdict(list)
    for one in seen.results:
        families[one.ip_version or (6 if ":" in (one.dest or "") else usual)].append(one)
    return [(version, Observed(families[version], seen.facts)) for version in sorted(families)]


def _of_family(seen: Observed, version: int, dead: Sequence[Finding], whole: Whole | None) -> Iterator[Finding]:
    def vouched(findings: Iterable[Finding]) -> list[Finding]:
        return list(whole.vouched(findings, version) if whole else findings)

    clocks = vouched(host_rules.clock(seen))
    moves = vouched(route_rules.route_change(_levelled(seen, {pair for one in clocks for pair in one.pairs})))
    holes = vouched(route_rules.black_hole(seen))
    narrow = vouched(route_rules.mtu(seen, holes))

    shifted = {pair for one in (*clocks, *moves) for pair in one.pairs}
    bursts = [time for one in moves for time in (one.since, one.until) if time]
    margin = blur(seen.results, _BURST) if bursts or dead else _BURST

    def calmed(some: Observed) -> Observed:
        return Observed(without_own_loss(_levelled(some, shifted).results), some.facts).without(
            lambda one: one.kind in ("latency", "rtt") and any(abs(when(one) - time) <= margin for time in bursts)
        )

    if whole:
        places = whole.locate(version, dead, shifted, bursts, margin)
        closer = sorted((one for one in whole.closer(places) if one.ip_version == version), key=when)
        calm = calmed(Observed(closer, seen.facts).without(_during(dead, margin)))
    else:
        calm = calmed(seen)
        places = locate(calm.results)
    losses = [_with_sample(one, calm) if whole else one for one in loss_rules.explain(calm, places)]
    yield from (*clocks, *moves, *holes, *narrow, *losses)

    slowing = [_widened(seen, one) for one in (*holes, *losses) if one.cause != "unexplained"]
    after = 4 * blur(seen.results, _BURST) if any(one.until for one in slowing) else None
    yield from vouched(tcp_rules.explain(seen, _during(slowing, _MEANWHILE, after)))


def _with_sample(finding: Finding, seen: Observed) -> Finding:
    if (read := sum(bool(seen.probes(pair)) for pair in finding.pairs)) == len(finding.pairs):
        return finding
    note = f"The figures on queues are from a sample: {read:,} of its {len(finding.pairs):,} paths."
    return replace(finding, evidence=[*finding.evidence, note])


def _levelled(seen: Observed, pairs: set[Pair]) -> Observed:
    """With the least delay of these pairs held at its usual level. Queueing above it stays."""
    if not pairs:
        return seen
    ways = {"latency": pairs, "rtt": pairs | {pair[::-1] for pair in pairs}}
    levels = {
        (kind, pair): abs(median(floors))
        for kind, chosen in ways.items()
        for pair in chosen
        if (floors := [ms for one in seen.of(kind, pair) if (ms := floor_ms(one)) is not None])
    }

    def level(one: Result) -> Result:
        usual = levels.get((one.kind or "", pair_of(one)))
        if usual is None or not one.delay_ms or (floor := floor_ms(one)) is None:
            return one
        return replace(one, delay_ms=Delay(*(x if x is None else x - floor + usual for x in astuple(one.delay_ms))))

    return Observed([level(one) for one in seen.results], seen.facts)


def _widened(seen: Observed, finding: Finding) -> Finding:
    """To the TCP tests that cross its links from other hosts, and back to before the probes began."""
    ends = {link.end for link in finding.suspects}
    time = finding.since or NEVER
    crossing = [pair for pair in seen.by_pair("throughput") if ends & seen.addresses(pair, time)]
    # A host that runs only TCP tests has no trace, but cannot avoid what most paths of its partner cross.
    for end in (0, 1):
        hit, probed = (Counter(pair[end] for pair in x) for x in (finding.pairs, seen.by_pair("latency")))
        behind = {host for host, count in hit.items() if count >= 3 and count > probed[host] / 2}
        crossing += [x for x in seen.by_pair("throughput") if x[end] in behind and not seen.of("trace", x)]
    earlier = any(len(seen.probes(pair, None, time)) > 2 for pair in finding.pairs)
    # Faint loss and slowly building queues reach TCP before probes can date them.
    since = finding.since if earlier and finding.cause == "mtu" else None
    return replace(finding, pairs=[*finding.pairs, *crossing], since=since, hosts=[])


def _during(findings: Sequence[Finding], margin: timedelta, after: timedelta | None = None) -> Callable[[Result], bool]:
    """Whether a result is of a path, and a time, that one of these accounts for."""
    of: dict[Pair | str, list[Finding]] = defaultdict(list)
    for finding in findings:
        keys: list[Pair | str] = [*finding.pairs, *finding.hosts]
        for key in keys:
            of[key].append(finding)

    def explained(result: Result) -> bool:
        pair, time = pair_of(result), when(result)
        return any(
            (one.since or NEVER) - time <= margin and time - (one.until or FOREVER) <= (after or margin)
            for key in (pair, *pair)
            for one in of.get(key, ())
        )

    return explained


def _merged(findings: Sequence[Finding]) -> list[Finding]:
    """One fault, seen in both address families or on several occasions, is one finding."""
    kept: list[Finding] = []
    for new in sorted(findings, key=lambda one: one.since or NEVER):
        for index, old in enumerate(kept):
            if _same(old, new):
                again = old.until and new.since and new.since > old.until
                if not again and new.suspects and not old.suspects:  # only one address family is traced
                    old, new = replace(new, since=old.since), old
                kept[index] = replace(
                    old,
                    suspects=old.suspects if again else list(dict.fromkeys(old.suspects + new.suspects)),
                    pairs=sorted({*old.pairs, *new.pairs}),
                    until=max(old.until, new.until) if old.until and new.until else None,
                    summary=new.summary if again else old.summary,
                    evidence=old.evidence + ([f"It came back at {moment(new.since)}."] if again and new.since else []),
                )
                break
        else:
            kept.append(new)
    return kept


def _same(one: Finding, other: Finding) -> bool:
    for_want_of_traces = one.cause in ("link-loss", "congestion") and bool(one.suspects) != bool(other.suspects)
    if one.cause != other.cause or (one.hosts != other.hosts and not for_want_of_traces):
        return False
    if (one.hosts and not for_want_of_traces) or set(one.suspects) & set(other.suspects):
        return True
    families = [{":" in (link.start or link.end or "") for link in x.suspects} for x in (one, other)]
    shared = len(set(one.pairs) & set(other.pairs))
    together = abs((one.since or NEVER) - (other.since or NEVER)) <= _MEANWHILE
    return (
        together
        and families[0] != families[1]
        and shared >= (0.6 if for_want_of_traces else 0.8) * min(len(one.pairs), len(other.pairs))
    )


def _meanwhile(finding: Finding, findings: Sequence[Finding], seen: Observed) -> list[str]:
    """Other faults that began with this one, and senders that changed their congestion control."""
    if not (since := finding.since) or not seen.results or since - when(seen.results[0]) < _BURST:
        return []
    # Slow tests may reach further back than probes do, whose first result is then no onset.
    probed = [when(probes[0]) for pair in finding.pairs if (probes := seen.probes(pair))]
    if probed and abs(since - min(probed)) < _BURST:
        return []
    notes = [
        f"{moment(other.since)}: {other.summary}."
        for other in findings
        if other is not finding and other.since and abs(other.since - since) <= _MEANWHILE
    ]
    for pair in finding.pairs:
        runs = [run for run in seen.of("throughput", pair) if run.congestion]
        if after := next((run for run in runs if when(run) >= since), None):
            before = [run.congestion for run in runs if when(run) < since and run.test == after.test]
            if before and before[-1] != after.congestion:
                notes.append(f"{pair[0]} went from {before[-1]} to {after.congestion}.")
    return list(dict.fromkeys(notes))
