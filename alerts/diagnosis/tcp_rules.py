"""Why TCP is slow where light probes show nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from msgspec.structs import replace

from alerts.diagnosis.blame import Group, groups
from alerts.diagnosis.finding import Finding
from alerts.diagnosis.observed import FOREVER, Observed, Pair, packets, pair_of, percent, when
from alerts.diagnosis.onset import Episode, extent, is_repeated
from alerts.diagnosis.place import few
from alerts.diagnosis.runs import Runs, bps, fills_a_port, queue_ms, results_of, swing
from probes.predict.models import in_flight_bytes
from probes.results import Result
from probes.text import plural
from probes.units import format_bps, format_bytes, plain

_SLOW, _BUSY_PERCENT = 0.7, 90
_AMPLE_WINDOW_BYTES = 48e6
_ERRATIC = 1.8
_QUEUE_MS = 2


def _finding(runs: Runs, group: Group, cause: str, summary: str, evidence: list[str], next_step: str) -> Finding:
    slow = results_of(group.episodes.values())
    rate, due = runs.shortfall(slow)
    counts = [run.retransmits for run in slow if run.retransmits is not None]
    seen = f"{plural(len(slow), 'TCP test')} on {plural(len(group.pairs), 'path')} got {format_bps(rate)} as a rule"
    seen += f", with {plural(round(median(counts)), 'retransmit')}." if counts else "."
    return group.finding(
        cause,
        summary,
        evidence=[seen, *evidence],
        against=["It rests on a single test."] * (len(slow) == 1),
        cost=f"{format_bps(rate)}" + (f", where these hosts have reached {format_bps(due)}." if due > rate else "."),
        next_step=next_step,
    )


def _on_host(episodes: dict[Pair, Episode]) -> Group:
    return Group(episodes, [], *extent(episodes.values()))


def _partner(run: Result, host: str) -> str:
    return pair_of(run)[run.source == host]


def _held_back(runs: Runs, host: str, run: Result) -> bool:
    """Slower than is due, or than the partner manages where this host has never filled a port."""
    if runs.is_lossy(run):
        return False
    due = runs.due_bps(run) if fills_a_port(runs.best[host, run.test]) else runs.best[_partner(run, host), run.test]
    return bps(run) < _SLOW * due


def cpu_limited(runs: Runs, host: str) -> Finding | None:
    """A core near 100% at one end. With no CPU figures: erratic to every partner, with no retransmits."""

    def cpu(run: Result) -> float | None:
        return run.sender_cpu_percent if run.source == host else run.receiver_cpu_percent

    own = [tests for (pair, _), tests in runs.tcp.items() if host in pair]
    slow = runs.showing(lambda run: _held_back(runs, host, run) and (cpu(run) or 0) >= _BUSY_PERCENT, host)
    against = []
    if slow:
        busy = median(cpu(run) or 0 for run in results_of(slow.values()))
        if median(map(bps, results_of(slow.values()))) > 15e9:  # as much as a sound core does
            return None
        evidence = [f"A core of {host} was {plain(busy, 3)}% busy."]
    else:
        slow = runs.showing(lambda run: _held_back(runs, host, run) and cpu(run) is None and runs.is_clean(run), host)
        since = extent(slow.values())[0] if slow else FOREVER
        after = [late for tests in own if len(late := [x for x in tests if when(x) >= since]) > 2]
        # A slow partner cannot show it, and one step down is not erratic.
        able = [x for x in after if pair_of(x[0]) in slow]
        erratic = [x for x in able if swing(x) > _ERRATIC and swing(slow[pair_of(x[0])].results) > 1.25]
        fast = {pair for pair in runs.fine(slow.values()) - set(slow) if host in pair}
        typical = median(map(bps, results_of(slow.values()))) if slow else 0
        cleared = [x for x in after if pair_of(x[0]) in fast and min(map(bps, x)) > 1.5 * typical]
        if len(erratic) <= len(able) / 2 or len(cleared) > len(erratic) / 3:
            return None
        evidence = [f"Rates are erratic on {plural(len(erratic), 'path')} of {host}, with no loss to explain it."]
        against = ["The results give no CPU figures."]
    if not is_repeated(slow.values()):
        return None
    group = _on_host(slow)
    rates = [bps(run) for tests in own for run in tests if pair_of(run) in slow and when(run) >= group.since]
    evidence.append(f"Rates ranged from {format_bps(min(rates))} to {format_bps(max(rates))}.")
    if (facts := runs.seen.facts.get(host)) and facts.load is not None and facts.cpus:
        evidence.append(f"Its load is {plain(facts.load, 3)}, with {plural(facts.cpus, 'CPU')}.")
    advice = f"Watch each core of {host} during a test (mpstat -P ALL 1); check its governor, interrupts and offloads."
    found = _finding(runs, group, "cpu-limited", f"{host} is short of CPU", evidence, advice)
    return replace(found, hosts=[host], against=found.against + against)


def window_limited(runs: Runs, host: str) -> Finding | None:
    """No retransmits, and rate times round trip is the same on every slow path."""
    slow = runs.showing(lambda run: _held_back(runs, host, run) and (runs.rtt_ms(pair_of(run)) or 0) > 1, host)
    rtts = {pair: runs.rtt_ms(pair) or 0 for pair in slow}
    latest = {pair: one.results[-3:] for pair, one in slow.items()}  # the round trip may have changed
    windows = {pair: in_flight_bytes(median(map(bps, latest[pair])), rtts[pair]) for pair in slow}
    if not slow or (window := median(windows.values())) > _AMPLE_WINDOW_BYTES:
        return None
    # Buffers of one size hold more in flight when sending than when receiving.
    alike = {x: [size for other, size in windows.items() if other.index(host) == x.index(host)] for x in slow}
    typical = {x: median(sizes) if len(sizes) > 1 else window for x, sizes in alike.items()}
    fitting = {x: one for x, one in slow.items() if 0.8 < windows[x] / typical[x] < 1.25 and swing(latest[x]) < 1.4}
    if len(fitting) < 0.7 * len(slow) or not is_repeated(fitting.values()):
        return None
    group, tests = _on_host(fitting), results_of(fitting.values())
    ends, names = {pair.index(host) for pair in fitting}, {run.test for run in tests}
    beyond = {
        pair
        for (pair, test), others in runs.tcp.items()
        if host in pair and pair.index(host) in ends and test in names and pair not in fitting
        for run in others
        if group.since <= when(run) <= max(map(when, tests))
        if in_flight_bytes(bps(run), runs.rtt_ms(pair) or 0) > 1.5 * window
    }
    near, far = min(fitting, key=rtts.__getitem__), max(fitting, key=rtts.__getitem__)
    rate = {pair: median(map(bps, latest[pair])) for pair in (near, far)}
    longer = rtts[far] / rtts[near]
    by_distance = longer > (1.15 if len(fitting) > 5 else 1.4) and rate[near] / rate[far] > longer**0.75
    facts = runs.seen.facts.get(host)
    limits = (facts.tcp_write_max_bytes, facts.tcp_read_max_bytes) if facts else (None, None)
    stated = [size for end in ends if (size := limits[end]) and window / 1.25 < size < 3 * window]
    # At one distance a cap on the rate looks the same, so there must be more: it is known to go faster.
    usual, due = runs.shortfall(tests)
    alone = len({host for pair, _ in runs.tcp for host in pair}) == 2 or not all(x.whole for x in fitting.values())
    at_one_distance = alone and rtts[far] < 1.4 * rtts[near] and usual < _SLOW * due and not fills_a_port(usual)
    at_one_distance &= len(tests) > 2  # any two slow tests may be alike by chance
    if len(beyond) > len(fitting) / 4 or not (by_distance or stated or at_one_distance):
        return None
    evidence = [
        f"{' to '.join(x)}: {format_bps(rate[x])} at {plain(rtts[x], 3)} ms is {format_bytes(windows[x])} in flight."
        for x in rate
    ]
    evidence += [f"{host} limits its TCP buffers to {format_bytes(size)}." for size in stated[:1]]
    needed = in_flight_bytes(max(runs.best[_partner(run, host), run.test] for run in fitting[far].results), rtts[far])
    summary = f"A window of about {format_bytes(window)} holds back {plural(len(fitting), 'path')} of {host}"
    hosts = [host] if stated or len({frozenset(pair) for pair in fitting}) > 1 else sorted(far)
    advice = f"Raise tcp_rmem and tcp_wmem on {' and '.join(hosts)} to {format_bytes(2 * needed)} or more, and check "
    found = _finding(runs, group, "window-limited", summary, evidence, advice + "that window scaling is not stripped.")
    doubt = ["All the slow paths are of one length, so a cap on the rate would look the same."]
    return replace(found, hosts=hosts, against=found.against + doubt * (not by_distance and not stated))


def _probes(runs: Runs, group: Group) -> tuple[int, int]:
    return packets(x for pair in group.pairs for x in runs.seen.probes(pair, group.since, group.until))


def _others(runs: Runs, group: Group) -> list[Result]:
    """UDP tests, and TCP tests with other settings, over the same paths while they were slow."""
    whole = all(slow.whole for slow in group.episodes.values())
    last = max(when(slow.results[-1]) for slow in group.episodes.values()) if group.until else FOREVER
    return [
        run
        for pair, slow in group.episodes.items()
        for run in runs.seen.of("throughput", pair)
        if (run.sent or run.test != slow.results[0].test) and (whole or group.since <= when(run) <= last)
    ]


def _smooth(runs: Runs, group: Group) -> list[Result]:
    """Those that went faster and lost a far smaller share, if most that tried to did. Busy hosts drop a little."""
    slow = results_of(group.episodes.values())
    rate, loss = median(map(bps, slow)), median(map(runs.loss, slow))
    tried: dict[str | None, list[Result]] = defaultdict(list)
    for run in _others(runs, group):
        if (run.offered_bps or bps(run)) > rate and (run.sent or run.retransmits is not None):
            tried[run.test].append(run)
    clean = {test: [run for run in some if runs.loss(run) < loss / 5] for test, some in tried.items()}
    return [run for test, some in clean.items() if len(some) >= len(tried[test]) / 2 for run in some]


def _inbound(runs: Runs, group: Group) -> tuple[list[str], set[Pair]]:
    """The hosts of the one site that all the slow paths enter, if there is one, and the clean paths into it."""
    dests = {dest for _, dest in group.pairs}
    fine = runs.fine(group.episodes.values()) - set(group.pairs)
    clean = {pair for pair in fine if pair[1] in dests and pair[0] not in dests}
    together = all((runs.rtt_ms((one, min(dests))) or 9) < 1 for one in dests - {min(dests)})
    return sorted(dests) if together else [], clean


def congested(runs: Runs, group: Group) -> Finding | None:
    """Probes met a new queue for longer than the tests ran."""
    slow = results_of(group.episodes.values())
    usual = {pair: min(map(queue_ms, runs.seen.probes(pair)), default=0) for pair in group.pairs}
    waits = [[queue_ms(x) - usual[pair_of(run)] for x in runs.probes_near(run, 0, 2)] for run in slow]
    # The first result may hold the test's own queue.
    queued = [near[-1] for near in waits if len(near) > 1 and near[-1] > _QUEUE_MS]
    if len(queued) <= sum(len(near) > 1 for near in waits) / 2:
        return None
    wait = f"{plain(median(queued), 3)} ms"
    evidence = [f"Light probes still queued for {wait} after {len(queued)} of them had ended."]
    advice = "Compare with the interface's utilisation and output drops, and see who is sending."
    return _finding(runs, group, "congestion", f"Congestion ({wait} of queue) {group.where}", evidence, advice)


def small_buffers(runs: Runs, group: Group) -> Finding | None:
    """Retransmits into a slower host from faster ones only."""
    site, clean = _inbound(runs, group)
    if not site:
        return None
    speed = max(runs.speed[host] for host in site)
    if any(runs.speed[source] < 1.5 * speed for source, _ in group.pairs):
        return None
    equals = [pair for pair in clean if runs.speed[pair[0]] < 1.5 * speed]
    unstable = median(swing(one.results) for one in group.episodes.values())
    if len(clean) - len(equals) > len(group.pairs) / 3 or not (equals or unstable > 1.4):
        return None
    evidence = [
        f"Every slow path is from a host faster than {site[0]} ({format_bps(speed)}).",
        f"{plural(len(equals), 'sender')} of its own speed had no trouble.",
        f"The rate swings {plain(unstable, 2)}-fold between tests.",
    ]
    summary = f"Bursts from faster hosts overflow a buffer before {few(site)}"
    advice = f"Pace a test at {format_bps(0.9 * speed)}, and look for output drops on the switch port of {site[0]}."
    return replace(_finding(runs, group, "small-buffers", summary, evidence, advice), hosts=site)


def firewall(runs: Runs, group: Group) -> Finding | None:
    """Poor into one site from everywhere, with retransmits, and fine out of it."""
    site, clean = _inbound(runs, group)
    out = [tests[-1] for (pair, _), tests in runs.tcp.items() if pair[0] in site and pair[1] not in site]
    fine = [run for run in out if not runs.is_lossy(run)]
    if not site or len(clean) > len(group.pairs) / 4 or len(fine) < len(out) / 2 or _smooth(runs, group):
        return None
    evidence = [f"Outbound tests got {format_bps(median(map(bps, fine)))}, with few or no retransmits."] if fine else []
    summary = f"Fast flows into {few(site)} lose packets, as behind a firewall"
    advice = f"Test to a host outside the firewall of {site[0]}; if that is fast, take bulk data around the firewall."
    found = _finding(runs, group, "firewall", summary, evidence, advice)
    doubt = ["Only one sender was tested, so the fault may be anywhere on its path."] * (len(group.pairs) == 1)
    if udp := [run for run in _others(runs, group) if run.sent and runs.loss(run) > 1e-4]:
        offered = format_bps(min(run.offered_bps or bps(run) for run in udp))
        found = replace(
            found, evidence=[*found.evidence, f"UDP at {offered} lost {percent(median(map(runs.loss, udp)))}."]
        )
        doubt.append(f"A policer set below {offered} would look the same.")
    else:
        found = replace(found, summary=f"{summary} or a policer")
        doubt.append("No fast UDP or paced test ran meanwhile, so a policer would look the same.")
    return replace(found, hosts=site, against=found.against + doubt)


def rate_limited(runs: Runs, group: Group) -> Finding | None:
    """Bursty TCP collapses where smooth traffic is clean."""
    smooth, (lost, sent) = _smooth(runs, group), _probes(runs, group)
    due_lost = sent * median(map(runs.loss, results_of(group.episodes.values())))
    if not smooth and (due_lost < 8 or lost > due_lost / 4):
        return None
    fastest = {("UDP" if run.sent else "Another TCP test"): bps(run) for run in sorted(smooth, key=bps)}
    evidence = [f"{name} got {format_bps(rate)} with next to no loss." for name, rate in fastest.items()]
    summary = f"Bursts are dropped {group.where}, as by a policer"
    advice = "Ask what rate the circuit is policed to, and pace senders below it (iperf3 --fq-rate)."
    found = _finding(runs, group, "rate-limited", summary, evidence, advice)
    doubt = ["No UDP or paced test confirms it; shallow buffers would look the same."] * (not smooth)
    return replace(found, against=found.against + doubt)


def lossy_link(runs: Runs, group: Group) -> Finding | None:
    """Loss that TCP shows, where light probes lose as much or, away from any one site, are too few to show it."""
    slow, (lost, sent) = results_of(group.episodes.values()), _probes(runs, group)
    loss, (site, clean) = median(map(runs.loss, slow)), _inbound(runs, group)
    agree = lost >= 3 and lost > sent * loss / 4
    # Throughput of under a thousandth of what is due is beyond a firewall that is merely too slow.
    rate, due = runs.shortfall(slow)
    elsewhere = not site or len(clean) > len(group.pairs) / 4 or rate < due / 1000
    if not agree and (sent * loss >= 8 or _smooth(runs, group) or not elsewhere):
        return None
    summary = f"About {percent(loss)} loss slows TCP {group.where}"
    advice = "Test each half of the path, and send UDP: a bad link loses that too, and a policer does not."
    found = _finding(runs, group, "link-loss", summary, [], advice)
    return replace(found, against=found.against + ["Too few probes were sent to confirm it."] * (not agree))


def _unexplained(runs: Runs, group: Group) -> Finding:
    summary = f"TCP is slow {group.where}, for no known cause"
    advice = "Test with more streams, with UDP and with pacing, and test each half of the path."
    return _finding(runs, group, "unexplained", summary, [], advice)


def _covered(finding: Finding, run: Result) -> bool:
    mine = run.source in finding.hosts or run.dest in finding.hosts
    return mine and (not finding.until or when(run) < finding.until)


def explain(seen: Observed, explained: Callable[[Result], bool]) -> Iterator[Finding]:
    runs = Runs(seen, explained)
    hosts = sorted({host for pair, _ in runs.tcp for host in pair})
    lossy = runs.showing(lambda run: runs.is_slowed_by_loss(run) and bps(run) < _SLOW * runs.due_bps(run))
    # A sender too slow to overrun anything clears nothing.
    slowest = min((runs.speed[source] for source, _ in lossy), default=0)
    for group in groups(
        seen, lossy, [pair for pair in runs.fine(lossy.values()) if runs.speed[pair[0]] > slowest / 1.5]
    ):
        rules = (congested, small_buffers, lossy_link, firewall, rate_limited)
        found = next(filter(None, (rule(runs, group) for rule in rules)), None) or _unexplained(runs, group)
        if found.cause == "congestion" and all(len(one.results) == 1 for one in group.episodes.values()):
            continue  # a few more probes will place it far better
        lost, sent = _probes(runs, group)
        yield replace(found, evidence=found.evidence + [f"Light probes lost {lost:,} of {sent:,}."] * bool(sent))
    # On a long path a loss-limited run sends so little that it may count hardly a retransmit.
    runs.forget(lambda run: pair_of(run) in lossy and bool(run.retransmits))
    for host_rule in (cpu_limited, window_limited):
        suspects = [(guess, host) for host in hosts if (guess := host_rule(runs, host))]
        for _, host in sorted(suspects, key=lambda suspect: -len(suspect[0].pairs)):
            if again := host_rule(runs, host):  # it may have been only the partner of the last
                yield again
                runs.forget(partial(_covered, again))
    slow = runs.showing(lambda run: bps(run) < runs.due_bps(run) / 3 and not runs.is_lossy(run))
    # Steady and clean from the first result is how a narrow link or a cap looks, and neither is a fault.
    odd = {
        pair: one
        for pair, one in slow.items()
        if pair not in lossy and (not one.whole or bps(one.results[-1]) < runs.due_bps(one.results[-1]) / 200)
    }
    yield from (_unexplained(runs, group) for group in groups(seen, odd, runs.fine(odd.values())))
