"""A letter in words: what, where, since when and how bad. Every piece is one line of plain text."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from alerts.delivery.letter import Item, Letter, link
from alerts.diagnosis.finding import sureness
from alerts.incidents.models import rank
from alerts.incidents.report import Report
from probes.text import plural
from probes.units import format_seconds

_MOST_NAMES, _MOST_EXAMPLES, _MOST_IN_DIGEST = 12, 5, 50
_NOTES = {
    "explained": "cause found",
    "worsened": "worse",
    "resumed": "after maintenance",
    "reminder": "reminder",
    "acknowledged": "acknowledged",
}


class Words(Struct, frozen=True, kw_only=True):
    title: str
    tone: str  # a severity, "resolved" or "test"
    lead: str = ""
    facts: list[tuple[str, str]] = []
    links: list[tuple[str, str]] = []
    heading: str = ""
    lines: list[tuple[str, str]] = []  # each with a link, or ""

    def plain(self, quote: Callable[[str], str] = str) -> str:
        """Links come before the list, as some services cut a long message short."""
        listed = [f"- {quote(text)} {url}".rstrip() for text, url in self.lines]
        blocks = (
            [quote(self.lead)] if self.lead else [],
            [f"{name}: {quote(value)}" for name, value in self.facts],
            [f"{name}: {url}" for name, url in self.links],
            [f"{self.heading}:", *listed] if listed else [],
        )
        return "\n\n".join("\n".join(block) for block in blocks if block)


def one_line(text: str, most: int = 400) -> str:
    """Without control characters, or those that turn text round."""
    kept = (" " if unicodedata.category(c) in ("Cc", "Cf", "Cs") and c not in "\u200c\u200d" else c for c in text)
    line = " ".join("".join(kept).split())
    return line if len(line) <= most else f"{line[: most - 3]}..."


def word(letter: Letter) -> Words:
    words = _word(letter)
    if not letter.simulated:
        return words
    facts = [*words.facts, ("Simulated", "the results are generated, and no real network is affected")]
    return replace(words, title=words.title.replace("] ", "] Simulated: ", 1), facts=facts)


def _word(letter: Letter) -> Words:
    if len(letter.items) > 1:
        return _digest(letter.items)
    item = letter.items[0]
    if item.incident is None:
        lead = one_line(f"{item.by} sent this test at {_clock(item.time)}. Nothing is wrong.")
        links = [("Notifications", link("/notifications"))]
        return Words(title="[TEST] Meshglass can reach this channel", tone="test", lead=lead, links=links)
    incident = item.incident
    lead = "This began and ended before a notice of it could be sent." if item.missed else item.text
    pages = {"Finding": found.page if (found := incident.diagnosis) else None}
    pages |= {"Graph": incident.graph, "Incident": incident.page}
    return Words(
        title=_title(item, incident),
        tone=_tone(incident),
        lead="" if lead.rstrip(".") == incident.summary else one_line(lead, 1000),
        facts=[*diagnosed(incident).items(), *((name, one_line(x)) for name, x in _facts(incident, item.time) if x)],
        links=[(name, link(path)) for name, path in pages.items() if path],
        heading="Worst paths" if incident.state == "open" else "While it lasted",
        lines=[(line, "") for line in examples(incident)],
    )


def diagnosed(incident: Report) -> dict[str, str]:
    """Once it is over, only what it was."""
    if not (found := incident.diagnosis):
        return {}
    sure = f" (confidence {sureness(found.confidence)})" if found.confidence is not None and found.place else ""
    facts = {"Cause": f"{incident.cause}: {found.summary}", "Place": found.place + sure}
    if incident.state == "open":
        facts |= {"Evidence": _sentences(found.evidence), "Against": _sentences(found.against)}
        facts |= {"Cost to TCP": found.cost or "", "Next step": found.next_step}
    return {name: one_line(value, 600) for name, value in facts.items() if value}


def _sentences(texts: list[str]) -> str:
    return " ".join(text if text.endswith(".") else f"{text[:1].upper()}{text[1:]}." for text in texts)


def examples(incident: Report) -> list[str]:
    worst = incident.worst[:_MOST_EXAMPLES]
    return [one_line(f"{cell.source} to {cell.dest}, {cell.grid}: {cell.reason}") for cell in worst]


def _tone(incident: Report) -> str:
    return incident.severity if incident.state == "open" else incident.state


def _title(item: Item, incident: Report) -> str:
    note = f"was {incident.severity}" if item.missed else _NOTES.get(item.kind)
    return one_line(f"[{_tone(incident).upper()}{f', {note}' if note else ''}] {incident.summary}", 200)


def _clock(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _names(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _facts(incident: Report, time: datetime) -> list[tuple[str, str]]:
    lasted = format_seconds(max(0, round(((incident.closed or time) - incident.since).total_seconds())))
    severity = incident.severity
    if severity == "unknown":
        severity += " (not measured, so the network may be sound)"
    return [
        ("Was" if incident.closed else "Severity", severity + (", flapping" if incident.flapping else "")),
        ("Hosts", _names(incident.hosts)),
        ("Sites", _names(incident.sites) if incident.sites != incident.hosts else ""),
        ("Grids", _names(incident.grids)),
        ("Paths", f"{incident.paths:,}" if incident.paths else ""),
        ("Since", _clock(incident.since) + ("" if incident.closed else f" ({lasted})")),
        ("Ended", f"{_clock(incident.closed)}, after {lasted}" if incident.closed else ""),
        ("Acknowledged by", incident.acknowledged_by if incident.acknowledged else ""),
        ("Owner", incident.owner),
        ("Ticket", incident.ticket),
    ]


def _digest(items: list[Item]) -> Words:
    pairs = [(item, item.incident) for item in items if item.incident]
    pairs.sort(key=lambda pair: (pair[1].state != "open", -rank(pair[1].severity), -pair[1].paths))
    tones = Counter(_tone(incident) for _, incident in pairs)
    worst = next(iter(tones))
    lines = [
        (
            f"{_title(item, incident)}, since {_clock(incident.since)}"
            + (f", until {_clock(incident.closed)}" if incident.closed else ""),
            link(incident.page),
        )
        for item, incident in pairs[:_MOST_IN_DIGEST]
    ]
    if more := len(pairs) - len(lines):
        lines.append((f"and {more:,} more", ""))
    counts = ", ".join(f"{count:,} {tone}" for tone, count in tones.items())
    return Words(
        title=f"[{worst.upper()}] {plural(len(pairs), 'incident')}: {counts}",
        tone=worst,
        links=[("All incidents", link("/incidents"))],
        heading="Worst first",
        lines=lines,
    )
