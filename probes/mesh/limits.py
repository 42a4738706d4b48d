"""Thresholds: plain numbers, Nagios ranges, and shares of a path's baseline or capacity. All in the metric's unit."""

from typing import Literal

from msgspec import Struct

from probes.units import plain

Level = Literal["warning", "critical"]
Reference = Literal["baseline", "capacity"]
LEVELS: tuple[Level, Level] = ("warning", "critical")


class Relative(Struct, frozen=True):
    to: Reference
    factor: float = 1
    offset: float = 0


class Band(Struct, frozen=True):
    """A Nagios range: the good values, ends included, or the bad ones if inverted. None is no end."""

    start: float | Relative | None = None
    end: float | Relative | None = None
    inverted: bool = False

    @property
    def references(self) -> set[Reference]:
        return {end.to for end in (self.start, self.end) if isinstance(end, Relative)}

    def alerts(self, value: float) -> bool:
        """Never, until it is resolved."""
        start, end = self.start, self.end
        if isinstance(start, Relative) or isinstance(end, Relative):
            return False
        return ((start is None or start <= value) and (end is None or value <= end)) == self.inverted

    def resolved(self, baseline: float | None, capacity: float | None) -> "Band":
        def number(end: float | Relative | None) -> float | Relative | None:
            if not isinstance(end, Relative) or (known := baseline if end.to == "baseline" else capacity) is None:
                return end
            return round(known * end.factor + end.offset, 9)

        return Band(number(self.start), number(self.end), self.inverted)


class Limits(Struct, frozen=True, omit_defaults=True):
    """A value exactly on a limit has not crossed it. Where a level has a band, its number is the band's bad end."""

    warning: float | None = None
    critical: float | None = None
    warning_band: Band | None = None
    critical_band: Band | None = None

    @classmethod
    def of(cls, warning: Band | None, critical: Band | None, low_is_bad: bool) -> "Limits":
        def split(band: Band | None) -> tuple[float | None, Band | None]:
            if band is None or band.inverted:
                return None, band
            bad_end, other_end = (band.start, band.end) if low_is_bad else (band.end, band.start)
            if bad_end is None or isinstance(bad_end, Relative):
                return None, band
            return bad_end, None if other_end is None else band

        mild, grave = split(warning), split(critical)
        return cls(mild[0], grave[0], mild[1], grave[1])

    @property
    def references(self) -> set[Reference]:
        return {name for band in (self.warning_band, self.critical_band) if band for name in band.references}

    def band(self, level: Level, low_is_bad: bool) -> Band | None:
        number, band = (self.warning, self.warning_band) if level == "warning" else (self.critical, self.critical_band)
        if band is not None or number is None:
            return band
        return Band(start=number) if low_is_bad else Band(end=number)

    def resolved(self, baseline: float | None, capacity: float | None, low_is_bad: bool) -> "Limits":
        """With numbers in place of what is relative, as far as they are known."""
        if self.warning_band is None and self.critical_band is None:
            return self
        warning, critical = (band and band.resolved(baseline, capacity) for band in self.bands(low_is_bad))
        return Limits.of(warning, critical, low_is_bad)

    def bands(self, low_is_bad: bool) -> tuple[Band | None, Band | None]:
        return self.band("warning", low_is_bad), self.band("critical", low_is_bad)

    def range_text(self, level: Level, low_is_bad: bool, *, signed: bool = False) -> str | None:
        """As a Nagios range. Unless values can be negative (`signed`), an upper limit is a bare number."""
        band = self.band(level, low_is_bad)
        if band is None or isinstance(band.start, Relative) or isinstance(band.end, Relative):
            return None
        end = "" if band.end is None else plain(band.end, 10)
        if band.start is not None:
            start = f"{plain(band.start, 10)}:"
        else:
            start = "~:" if signed or band.inverted or end.startswith("-") else ""
        return f"{'@' * band.inverted}{start}{end}"
