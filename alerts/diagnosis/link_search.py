"""The fewest parts of the graph that explain what good and bad paths saw, by Poisson likelihood.

A cell (a track in a bin of time) has a rate: the background, plus that of each fault that it crossed. Faults are added
one at a time, and then each is chosen again given the others, which drops an early guess that later ones explain.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from alerts.diagnosis.link_graph import Part
from alerts.diagnosis.link_signals import Signal, without_bursts
from alerts.diagnosis.link_table import Flags, Floats, Ints, Rows

# Scores are natural logarithms of likelihood ratios.
_MARGIN = 9  # beyond the logarithm of the number of parts tried
_START_COST, _END_COST = 3, 5  # of claiming that a fault began, or ended, within the data
_PLAIN = 7  # of one bin or track, taken alone
_TIMES_BACKGROUND = 4
_SHORTLIST = 24
_AT_ONCE = 32  # parts, each with a thousand windows, so that their scores stay in the cache
_TRACKS_AT_ONCE = 10_000
_MOST_FAULTS = 24
_TINY = 1e-12


@dataclass
class Fit:
    part: int
    score: float
    rate: float
    window: slice  # of bins
    tracks: Ints  # that crossed it
    some: bool = False  # only some of the part's tracks did
    profile: Floats = field(default_factory=lambda: np.zeros(0))  # its rate in each bin
    untraced: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # tracks that went bad with it
    rivals: list["Fit"] = field(default_factory=list)  # best first, beginning with itself


def surprise(seen: Floats, expected: Floats) -> Floats:
    """The score of more having been seen than was expected."""
    expected = expected + _TINY
    seen = np.maximum(seen, expected)
    score: Floats = seen * np.log(seen / expected) - seen + expected
    return score


class Search:
    def __init__(self, rows: Rows, parts: list[Part], signal: Signal) -> None:
        self.rows, self.parts, self.signal = rows, parts, signal
        self.amount = without_bursts(rows, signal.amount)
        self.seen, self.exposure = rows.cells(self.amount), rows.cells(signal.exposure)
        self.threshold = math.log(rows.parts) + _MARGIN
        self._strictness = 0.5
        self.background = self._background(self.exposure > 0)
        self.added = np.zeros(self.seen.shape)
        self.faults: list[Fit] = []
        self._first, last = np.triu_indices(rows.bins)
        self._after = last + 1
        self._cost = _START_COST * (self._first > 0) + _END_COST * (self._after < rows.bins)
        self._exposed = self._pool(self.exposure, np.arange(len(rows.tracks)))
        self._start()

    @property
    def _bar(self) -> float:
        return self.threshold * self._strictness

    def _background(self, cells: Flags) -> float:
        """The rate of the tracks that agree with each other, working up from the cleanest."""
        seen, exposure = self.seen.sum(axis=1, where=cells), self.exposure.sum(axis=1, where=cells)
        rate = self.signal.usual
        if not exposure.any():
            return rate
        # Where one part carries most paths, what most paths see may be its fault.
        varied = len(seen) >= 12 and np.bincount(self.rows.part_of).max() <= 0.6 * len(seen)
        if varied:
            rate = max(rate, float(np.quantile(seen[exposure > 0] / exposure[exposure > 0], 0.2)))
        for _ in range(6):
            calm = seen <= rate * exposure + 3 * np.sqrt(rate * exposure) + 2
            rate = max(self.signal.usual, seen[calm].sum() / (exposure[calm].sum() + _TINY))
        return min(rate, self.signal.most_usual if varied else 4 * self.signal.usual)

    def _pool(self, values: Floats, tracks: Ints) -> Floats:
        """Sums by part and bin, of values that have a row for each of these tracks."""
        busy, sums = np.flatnonzero(values.any(axis=1)), np.zeros((self.rows.bins, self.rows.parts))
        for start in range(0, len(busy), _TRACKS_AT_ONCE):
            some = busy[start : start + _TRACKS_AT_ONCE]
            place, parts = self.rows.crossings(tracks[some])
            for each, total in zip(values[some].T, sums, strict=True):
                total += np.bincount(parts, each[place], self.rows.parts)
        return sums.T

    def _start(self) -> None:
        # Cells are weighted by how quiet they should be, so that a loud fault does not drown a faint one.
        self._seen = self._pool(self.seen, np.arange(len(self.seen))) / self.background
        self._weight = self._exposed / self.background

    def _apply(self, fault: Fit, sign: int) -> None:
        tracks = np.union1d(fault.tracks, fault.untraced)
        before = 1 / (self.background + self.added[tracks])
        self.added[tracks] = np.maximum(0, self.added[tracks] + sign * fault.profile)
        change = 1 / (self.background + self.added[tracks]) - before
        self._seen += self._pool(self.seen[tracks] * change, tracks)
        self._weight += self._pool(self.exposure[tracks] * change, tracks)

    def _shortlist(self, among: Ints) -> list[tuple[int, slice]]:
        """The likeliest parts, each with its likeliest window, by pooled counts."""
        windows, best = np.zeros(len(among), np.int64), np.zeros(len(among))
        for start in range(0, len(among), _AT_ONCE):
            some = among[batch := slice(start, start + _AT_ONCE)]
            sums = np.zeros((3, len(some), self.rows.bins + 1))
            sums[:, :, 1:] = np.cumsum([self._seen[some], self._exposed[some], self._weight[some]], axis=2)
            seen, exposure, weight = sums[:, :, self._after] - sums[:, :, self._first]
            rate = exposure / np.maximum(weight, _TINY)
            scores = surprise(seen * rate, exposure * rate) - self._cost
            windows[batch], best[batch] = scores.argmax(axis=1), scores.max(axis=1)
        order = [at for at in np.argsort(-best, kind="stable")[: 4 * _SHORTLIST] if best[at] > 1]
        return [(int(among[at]), slice(self._first[windows[at]], self._after[windows[at]])) for at in order]

    def _fit(self, part: int, window: slice) -> Fit | None:
        tracks = self.rows.over(part)
        if self.rows.traced[tracks].any():
            tracks = tracks[self.rows.traced[tracks]]  # an untraced path's loss may be from anywhere
        tracks = tracks[self.exposure[tracks, window].any(axis=1)]
        if not len(tracks):
            return None
        seen, exposure = self.seen[tracks, window], self.exposure[tracks, window]
        base = self.background + self.added[tracks, window]
        totals, expected = exposure.sum(axis=1), (exposure * base).sum(axis=1)
        row, column = np.nonzero(seen)
        counts, under = seen[row, column], base[row, column]
        alone = surprise(seen.sum(axis=1), expected)
        cost = _START_COST * (window.start > 0) + _END_COST * (window.stop < self.rows.bins)
        best = None
        for share in (1, 0.5, 0.15) if self.parts[part].shared else (1,):
            crossed = np.ones(len(tracks))
            rate = counts.sum() / totals.sum() / share + _TINY
            for _ in range(1 if share == 1 else 4):
                for _ in range(6):
                    rate *= (crossed[row] * counts / (under + rate)).sum() / (crossed @ totals + _TINY)
                gains = np.bincount(row, counts * np.log1p(rate / under), len(tracks)) - rate * totals
                if share < 1:
                    mixed = np.logaddexp(gains + math.log(share), math.log(1 - share))
                    crossed, gains = np.exp(gains + math.log(share) - mixed), mixed
            score = gains.sum() - cost - (share < 1)
            quiet = totals.sum() / (exposure / base).sum()
            if rate < max(self.signal.least, _TIMES_BACKGROUND * self._strictness * self.background, quiet / 2):
                continue
            # Good paths clear a part, however bad the rest are; and one bad path is no case against a busy one.
            telling = rate * totals >= 5
            cleared = telling & (seen.sum(axis=1) < 0.2 * rate * totals)
            if share == 1 and cleared.sum() > 0.3 * telling.sum() and cleared.sum() > 0.1 * len(tracks):
                continue
            if alone.max() - cost > score + _PLAIN and len(tracks) > 1 and np.sort(alone)[-2] < _PLAIN:
                continue
            if share < 1 and (crossed > 0.2).sum() < 2:
                continue
            if best is None or score > best.score:
                best = Fit(part, float(score), float(rate), window, tracks[crossed > 0.2], share < 1)
        return best

    def _best(self, among: Ints) -> Fit | None:
        fits: list[Fit] = []
        for part, window in self._shortlist(among):
            if len(fits) < _SHORTLIST and (fit := self._fit(part, window)):
                fits.append(fit)
        for fit in sorted(fits, key=lambda fit: -fit.score):
            if fit.score >= self._bar and self._lasts(fit):
                fit.rivals = fits
                return self._with_profile(fit)
        return None

    def _lasts(self, fit: Fit) -> bool:
        """One hiccup of a link hits all its paths at once, so the case must stand without its worst moment."""
        rows = self.rows
        if rows.bins < 3:
            return True
        at = np.flatnonzero(rows.on(fit.tracks)[rows.track] & (rows.bin >= fit.window.start))
        at = at[rows.bin[at] < fit.window.stop]
        at = at[rows.time[at].argsort()]
        base = self.background + self.added[rows.track[at], rows.bin[at]]
        gains = self.amount[at] * np.log1p(fit.rate / base) - fit.rate * self.signal.exposure[at]
        times, running = rows.time[at], np.concatenate([[0], gains.cumsum()])
        worst = (running[np.searchsorted(times, times + 1.5 * rows.every_s)] - running[:-1]).max(initial=0)
        return bool(running[-1] - worst >= self._bar / 3)

    def _with_profile(self, fit: Fit) -> Fit:
        """A fault may swell, or come and go, so it gets a rate for each bin in which it is plain."""
        seen, exposure = self.seen[fit.tracks], self.exposure[fit.tracks]
        base = self.background + self.added[fit.tracks]
        totals = exposure.sum(axis=0) + _TINY
        rates = seen.sum(axis=0) / totals + _TINY
        for _ in range(8):
            rates *= (seen / (base + rates)).sum(axis=0) / totals
        active = (seen * np.log1p(rates / base)).sum(axis=0) - rates * totals > _PLAIN
        active &= (seen > exposure * base).sum(axis=0) >= 0.5 * (exposure > 0).sum(axis=0) * -np.expm1(
            -rates * exposure.max(axis=0)
        )
        active[fit.window] = True
        # Drawn towards the overall rate where counts are few.
        fit.profile = active * (rates * totals + 2) / (totals + 2 / fit.rate)
        if self.rows.traced[fit.tracks].any():
            loose = np.flatnonzero(~self.rows.traced)
            gains = self.seen[loose] * np.log1p(fit.profile / (self.background + self.added[loose]))
            gains = gains.sum(axis=1) - self.exposure[loose] @ fit.profile
            fit.untraced = loose[(gains > _PLAIN) | np.isin(loose, self.rows.over(fit.part))]
        return fit

    def _near(self, fault: Fit) -> Ints:
        return np.unique(self.rows.crossings(fault.tracks)[1])

    def _grow(self) -> None:
        while len(self.faults) < _MOST_FAULTS:
            rate = self._exposed / np.maximum(self._weight, _TINY)
            hopeful = surprise(self._seen * rate, self._exposed * rate).sum(axis=1) > self.threshold / 3
            if not (fault := self._best(np.flatnonzero(hopeful))):
                return
            self.faults.append(fault)
            self._apply(fault, 1)

    def _unmask(self, fault: Fit) -> None:
        """Another fault's rate may have soaked up this one's on the tracks that cross both, so refit it on the rest."""
        crossing = np.bincount(self.rows.crossings(fault.tracks)[1])
        for part in np.flatnonzero(crossing == len(fault.tracks)).tolist():
            both = np.setdiff1d(self.rows.over(part), fault.tracks)
            expected = (self.exposure[both] * (self.background + self.added[both])).sum()
            if not self.added[both].any(axis=1).all() or surprise(self.seen[both].sum(), expected) < 1:
                continue
            for other in self.faults:
                if other is not fault and 0 < len(rest := np.setdiff1d(other.tracks, both)) < len(other.tracks):
                    self._apply(other, -1)
                    other.profile = self._with_profile(replace(other, tracks=rest)).profile
                    self._apply(other, 1)

    def _reconsider(self) -> None:
        for old in list(self.faults):
            self._unmask(old)
            self._apply(old, -1)
            self.faults = [fault for fault in self.faults if fault is not old]
            if new := self._best(self._near(old)):
                self.faults.append(new)
                self._apply(new, 1)

    def run(self) -> list[Fit]:
        # A faint fault swells the estimate of the background, so the first round admits weaker cases.
        self._grow()
        self._strictness = 1
        if not self.faults:
            return []
        if abs((background := self._background(self.added == 0)) / self.background - 1) > 0.05:
            self.background, self.added = background, np.zeros(self.seen.shape)
            self._start()
            for fault in self.faults:
                self._apply(fault, 1)
        self._reconsider()
        self._grow()
        if self.faults[1:]:
            self._reconsider()
        for fault in self.faults:
            fault.rivals = sorted(
                (fit for fit in fault.rivals if fit.score <= fault.score + 1e-6 and self._overlap(fit, fault)),
                key=lambda fit: -fit.score,
            )
        return sorted(self.faults, key=lambda fault: -fault.score)

    def _overlap(self, one: Fit, other: Fit) -> bool:
        """Whether they explain the same counts, rather than being two faults of like weight."""
        shared = np.intersect1d(one.tracks, other.tracks, assume_unique=True)
        return bool(self.seen[shared, one.window].sum() >= 0.5 * self.seen[other.tracks, other.window].sum())

    def unexplained(self) -> Ints:
        """Tracks that are plainly bad on their own, and far worse than the faults found would make them."""
        seen, exposure = self.seen.sum(axis=1), self.exposure.sum(axis=1)
        expected = self.background * exposure + np.einsum("ij,ij->i", self.exposure, self.added)
        plain = surprise(seen, 3 * expected) > math.log(len(seen)) + _MARGIN
        return np.flatnonzero(plain & (seen >= self.signal.least * exposure))
