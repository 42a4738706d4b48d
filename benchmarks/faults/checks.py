"""What must hold, whatever broke. Each check is a pure function of the record."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import combinations
from typing import NamedTuple

from benchmarks.faults.record import Key, Produced, Record, Row, Totals
from benchmarks.faults.schedule import OF_AGENTS

LATENCY, THROUGHPUT = "owamp", "bulk"
TRANSFER_S = 1
_STALE_INTERVALS = 3
_SLACK_S = 1  # an agent knows the centre's clock only so well


class Verdict(NamedTuple):
    examined: int
    breaches: list[str]


def _name(key: Key) -> str:
    return f"{key.test} {key.source} -> {key.dest} at {key.time:%F %T.%f}"


def stored_once(record: Record) -> Verdict:
    stored = Counter((row.key, row.value) for row in record.stored)
    produced = Counter((one.key, one.value) for one in record.produced)
    owed = Counter((one.key, one.value) for one in record.produced if not one.interrupted)
    breaches = [f"{_name(key)} was lost" for key, _ in (owed - stored).elements()]
    breaches += [f"{_name(key)} is stored more often than it was produced" for key, _ in stored - produced]
    return Verdict(len(record.produced), breaches)


def _totals(rows: list[Row]) -> Totals:
    return Totals(
        results=len(rows),
        failed=sum(not row.value.measured for row in rows),
        sent=sum(row.value.sent or 0 for row in rows),
        lost=sum(row.value.lost or 0 for row in rows),
        least_ms=min((row.least_ms for row in rows if row.least_ms is not None), default=None),
        most_ms=max((row.most_ms for row in rows if row.most_ms is not None), default=None),
    )


def rollups_equal_raw(record: Record) -> Verdict:
    examined, breaches = 0, []
    for name, rollup in (("hourly", dict(record.hourly)), ("daily", dict(record.daily))):
        groups = defaultdict(list)
        for row in record.stored:
            if row.key.test == LATENCY:
                hour = row.key.time.replace(minute=0, second=0, microsecond=0)
                groups[row.key._replace(time=hour if name == "hourly" else hour.replace(hour=0))].append(row)
        wanted = {key: _totals(rows) for key, rows in groups.items()}
        for key in sorted(wanted.keys() | rollup.keys()):
            examined += 1
            if wanted.get(key) != rollup.get(key):
                breaches.append(f"{name} {_name(key)} is {rollup.get(key)}, and its rows make {wanted.get(key)}")
    return Verdict(examined, breaches)


def no_overlap(record: Record) -> Verdict:
    breaches = [
        f"{one} overlaps {other}"
        for one, other in combinations(record.transfers, 2)
        if {one.source, one.dest} & {other.source, other.dest} and one.start < other.end and other.start < one.end
    ]
    return Verdict(len(record.transfers), breaches)


def no_late_burst(record: Record) -> Verdict:
    """Each run began in a slot of its own path, and no path had three whole runs within one interval."""
    breaches, starts = [], defaultdict[tuple[str, str], list[float]](list)
    for run in sorted(record.transfers, key=lambda run: run.start):
        slots = (slot for slot in record.slots if (slot.source, slot.dest) == (run.source, run.dest))
        if not any(slot.start - _SLACK_S <= run.start <= slot.end for slot in slots):
            breaches.append(f"{run} began outside its slot")
        if run.end - run.start >= TRANSFER_S:
            earlier = starts[run.source, run.dest]
            if len(earlier) > 1 and run.start - earlier[-2] < record.every_s[THROUGHPUT]:
                breaches.append(f"{run} is the third within an interval")
            earlier.append(run.start)
    return Verdict(len(record.transfers), breaches)


def green_is_fresh(record: Record) -> Verdict:
    """Age counts from when the agent produced a result, whatever date it bears. One behind a cut does not count."""
    cuts = [done for one in record.rounds for done in one.faults if done.fault.kind == "cut off"]

    def free_at(one: Produced) -> float:
        return max([one.at, *(c.end for c in cuts if c.fault.host == one.host and c.start < one.at < c.end)])

    measured = defaultdict(list)
    for one in record.produced:
        if one.value.measured and not one.generated:
            measured[one.key[:3]].append((one.at, free_at(one)))
    breaches = []
    for sample in record.samples:
        oldest = sample.start - _STALE_INTERVALS * record.every_s[sample.test] - _SLACK_S
        for source, dest in sample.green:
            if not any(at >= oldest and free <= sample.end for at, free in measured[sample.test, source, dest]):
                breaches.append(f"{sample.test} {source} -> {dest} was green at {sample.start:.1f}")
    return Verdict(sum(sample.cells for sample in record.samples), breaches)


def one_incident(record: Record) -> Verdict:
    """A round that harms only the centre raises one incident at most, and that blames the monitor."""
    own = [one for one in record.rounds if not any(done.fault.kind in OF_AGENTS for done in one.faults)]
    breaches = []
    for one in own:
        raised = [incident for incident in record.incidents if one.start <= incident.at < one.end]
        if len(raised) > 1 or any(incident.scope != "monitor" for incident in raised):
            breaches.append(f"{_listed(done.fault for done in one.faults)} raised {_listed(raised)}")
    return Verdict(len(own), breaches)


def told_once(record: Record) -> Verdict:
    by_id = Counter(notice.id for notice in record.notices)
    by_news = Counter((notice.incident, notice.type) for notice in {one.id: one for one in record.notices}.values())
    once_only = ("incident.opened", "incident.resolved", "incident.merged")
    told = {notice.incident for notice in record.notices}
    breaches = [f"{message} came {count} times" for message, count in by_id.items() if count > 1]
    breaches += [f"{news} came {count} times" for news, count in by_news.items() if count > 1 and news[1] in once_only]
    breaches += [f"nobody was told of {one}" for one in record.incidents if one.announced and one.id not in told]
    return Verdict(len(record.notices), breaches)


def recovers(record: Record) -> Verdict:
    unwell = [one for one in record.rounds if one.unwell]
    breaches = [f"after {_listed(done.fault for done in one.faults)}: {_listed(one.unwell)}" for one in unwell]
    return Verdict(len(record.rounds), breaches)


def _listed(things: Iterable[object]) -> str:
    return ", ".join(map(str, things))


# With what each one counts.
CHECKS: dict[Callable[[Record], Verdict], str] = {
    stored_once: "results",
    rollups_equal_raw: "rollup rows",
    no_overlap: "runs of iperf3",
    no_late_burst: "runs of iperf3",
    green_is_fresh: "cell readings",
    one_incident: "rounds",
    told_once: "notices",
    recovers: "rounds",
}
