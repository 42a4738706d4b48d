"""A diagnosis as text, and the account of what it rests on."""

import shutil
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from alerts.diagnosis.finding import Finding, Link, sureness
from probes.results import SERVICE_KINDS, Result
from probes.text import one_line, plural
from probes.units import format_seconds

_MOST_LISTED = 12
_LABEL_WIDTH = 14


class Coverage(Struct, frozen=True, kw_only=True):
    """A path is a source and a destination, one way, in one address family."""

    results: int
    failed: int
    kinds: dict[str, int]
    hosts: int
    paths: int
    paths_measured: int  # with figures for loss, delay or throughput
    paths_traced: int
    start: datetime
    end: datetime

    @classmethod
    def of(cls, results: Sequence[Result]) -> "Coverage":
        measured: dict[tuple[object, ...], set[str | None]] = defaultdict(set)
        for result in results:
            if result.kind not in SERVICE_KINDS:
                kinds = measured[result.source, result.dest, result.ip_version]
                kinds.update([result.kind] if result.outcome == "measured" else [])
        times = [result.time for result in results if result.time]
        return cls(
            results=len(results),
            failed=sum(result.outcome == "failed" for result in results),
            kinds=dict(Counter(str(result.kind) for result in results).most_common()),
            hosts=len({host for path in measured for host in path[:2]}),
            paths=len(measured),
            paths_measured=sum(bool(kinds - {"trace"}) for kinds in measured.values()),
            paths_traced=sum("trace" in kinds for kinds in measured.values()),
            start=min(times),
            end=max(times),
        )

    def blind_spots(self) -> list[str]:
        notes = []
        if untraced := self.paths - self.paths_traced:
            notes.append(f"No trace for {untraced:,} of {plural(self.paths, 'path')}: no link can be named on those.")
        if unmeasured := self.paths - self.paths_measured:
            notes.append(
                f"No loss, delay or throughput was measured on {unmeasured:,} of {plural(self.paths, 'path')}."
            )
        if "throughput" not in self.kinds:
            notes.append("No throughput results: faults that only fast flows meet cannot be seen.")
        return notes


def report(findings: Sequence[Finding], read: Coverage, warnings: Sequence[str], simulated: bool) -> str:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in read.kinds.items())
    failed = f"; {read.failed:,} failed" if read.failed else ""
    span = format_seconds((read.end - read.start).total_seconds())
    lines = ["SIMULATED DATA: these results were generated, not measured.", ""] if simulated else []
    lines += [
        f"Read {plural(read.results, 'result')} ({kinds}{failed})",
        f"  on {plural(read.paths, 'path')} between {plural(read.hosts, 'host')}, {read.paths_traced:,} with traces,",
        f"  from {_moment(read.start)} to {_moment(read.end)} ({span}).",
        *warnings,
        "",
        f"{plural(len(findings), 'finding')}." if findings else "No findings in these results.",
    ]
    for number, finding in enumerate(findings, 1):
        lines += ["", *_wrapped(f"{number}. ", f"{finding.cause}: {finding.summary}"), *details(finding)]
    return "\n".join(lines)


def details(finding: Finding, link_names: Sequence[str] = ()) -> list[str]:
    when = [f"{word} {_moment(time)}" for word, time in (("since", finding.since), ("until", finding.until)) if time]
    sure = finding.confidence
    links = [_link(link) for link in finding.suspects]
    if link_names:
        links = [name if name == link else f"{name} ({link})" for name, link in zip(link_names, links, strict=True)]
    parts: dict[str, Sequence[str | None]] = {
        "Link" if len(finding.suspects) == 1 else "Links": links,
        "Hosts": [_listed(finding.hosts)],
        "Confidence": [] if sure is None else [sureness(sure)],
        "When": [", ".join(when)],
        "Paths": [_listed(f"{source}→{dest}" for source, dest in finding.pairs)],
        "Evidence": finding.evidence,
        "Against": finding.against,
        "Also changed": finding.also_changed,
        "Cost to TCP": [finding.cost],
        "Next step": [finding.next_step],
    }
    lines = []
    for label, texts in parts.items():
        bullet = "- " if len(texts) > 1 else ""
        for index, text in enumerate(filter(None, texts)):
            lines += _wrapped(f"   {'' if index else label:<{_LABEL_WIDTH}}{bullet}", text)
    return lines


def _wrapped(lead: str, text: str) -> list[str]:
    width = min(max(shutil.get_terminal_size((120, 0)).columns, 60), 120)
    wrapper = textwrap.TextWrapper(width, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(one_line(text, 5000))


def _link(link: Link) -> str:
    return f"{link.start or '(silent hop)'} → {link.end or '(silent hop)'}"


def _listed(names: Iterable[str]) -> str:
    every = list(names)
    more = f" and {len(every) - _MOST_LISTED:,} more (--json lists all)" if len(every) > _MOST_LISTED else ""
    return ", ".join(every[:_MOST_LISTED]) + more


def _moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%F %T} UTC"
