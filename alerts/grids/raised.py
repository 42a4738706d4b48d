"""A preview's figures, as the centre sends them and the command line adds them up."""

from datetime import date, datetime

from msgspec import Struct


class Raised(Struct):
    alarms: int = 0
    critical: int = 0  # of the alarms, those that came to that
    seconds_in_alarm: float = 0
    unjudged: int = 0  # results that left the cell with no verdict on the network
    by_day: dict[date, int] = {}  # UTC

    def add(self, other: "Raised") -> None:
        self.alarms, self.critical = self.alarms + other.alarms, self.critical + other.critical
        self.seconds_in_alarm += other.seconds_in_alarm
        self.unjudged += other.unjudged
        for day, count in other.by_day.items():
            self.by_day[day] = self.by_day.get(day, 0) + count


class PathPreview(Struct):
    source: str
    dest: str
    present: Raised
    proposed: Raised


class Preview(Struct):
    grid: str
    start: datetime
    end: datetime
    paths_in_all: int
    present: Raised
    proposed: Raised
    paths_replayed: int = 0
    results: int = 0
    sampled: bool = False  # these figures are of some paths only
    shortened: bool = False  # some path had too many results, so only its newest were replayed
    next: int | None = None  # the offset of the next part
    paths: list[PathPreview] = []  # those with alarms
    lines: str | None = None  # for the mesh file

    def add(self, part: "Preview") -> None:
        self.present.add(part.present)
        self.proposed.add(part.proposed)
        self.paths_replayed, self.results = self.paths_replayed + part.paths_replayed, self.results + part.results
        self.paths += part.paths
        self.next, self.sampled = part.next, self.paths_replayed < self.paths_in_all
        self.shortened |= part.shortened
