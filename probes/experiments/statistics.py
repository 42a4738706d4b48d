"""Estimates and tests that hold for few, heavy-tailed values."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from statistics import NormalDist, median

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Values = NDArray[np.float64]

CONFIDENCE = 0.95
_TRIMMED, _FEWEST_TRIMMED = 0.2, 6
_MOST_EXACT = 50
_CLIPPED_AT = 2.5  # times the median size
_TWO_TESTS = 1.5  # the price of taking the better of two tests that mostly agree; benchmarks/verdicts.py checks it


class Estimate(Struct, frozen=True):
    value: float
    low: float | None = None  # None: too few values for an interval
    high: float | None = None
    confidence: float | None = None  # from 0 to 1. With few values it is below 0.95


def t_tails(t: float, freedom: int) -> float:
    """P(|T| > t) for Student's t, by the finite series for whole degrees of freedom."""
    angle = math.atan(abs(t) / math.sqrt(freedom))
    sine, cosine = math.sin(angle), math.cos(angle)
    odd = freedom % 2
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return max(0.0, 1 - (2 / math.pi * (angle + sine * total) if odd else sine * total))


@lru_cache(maxsize=4096)
def t_critical(tails: float, freedom: int) -> float:
    low, high = 0.0, math.pi / 2
    for _ in range(48):
        middle = (low + high) / 2
        low, high = (middle, high) if t_tails(math.tan(middle), freedom) > tails else (low, middle)
    return math.tan(high)


def median_of(values: Sequence[float]) -> Estimate | None:
    """The median between two of the values themselves, which assumes no distribution. Six are needed for 95%."""
    if (count := len(values)) < 2:
        return Estimate(values[0]) if values else None
    ordered = sorted(values)
    dropped, outside = 0, 1
    while 2 * (wider := outside + math.comb(count, dropped + 1)) / 2**count <= 1 - CONFIDENCE:
        dropped, outside = dropped + 1, wider
    return Estimate(median(ordered), ordered[dropped], ordered[-1 - dropped], 1 - 2 * outside / 2**count)


def trimmed(values: Values) -> tuple[float, float, int]:
    """The mean of the middle 60% of two or more values, its standard error, and the degrees of freedom."""
    ordered = np.sort(values)
    cut = int(_TRIMMED * len(ordered)) if len(ordered) >= _FEWEST_TRIMMED else 0
    kept = ordered[cut : len(ordered) - cut]
    squares = np.clip(ordered, kept[0], kept[-1]).var() * len(ordered)
    return float(kept.mean()), math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1


def centre_of(values: Values, tails: float = 1 - CONFIDENCE) -> Estimate:
    if len(values) < 3:
        return Estimate(float(values.mean()))
    centre, error, freedom = trimmed(values)
    reach = t_critical(tails, freedom) * error
    return Estimate(centre, centre - reach, centre + reach, 1 - tails)


@cache
def _rank_sums(count: int) -> Values:
    """P(the positive ranks sum to at most i), over every way to flip the signs."""
    chances = np.zeros(count * (count + 1) // 2 + 1)
    chances[0] = 1
    for rank in range(1, count + 1):
        chances = (chances + np.roll(chances, rank)) / 2
    return chances.cumsum()


def signed_rank_p(differences: Values) -> float:
    """Wilcoxon's two-sided test. Ties and zeros count against a difference."""
    count, ordered = len(differences), np.sort(differences)

    def against(values: Values) -> int:
        return int(np.searchsorted(values, -values, side="right").sum() + (values <= 0).sum()) // 2

    least = min(against(ordered), against(-ordered[::-1]))
    if count <= _MOST_EXACT:
        return min(1.0, 2 * float(_rank_sums(count)[least]))
    mean = count * (count + 1) / 4
    return min(1.0, 2 * NormalDist(mean, math.sqrt(mean * (2 * count + 1) / 6)).cdf(least + 0.5))


def _one_sided_p(differences: Values) -> float:
    """The chance of differences so one-sided, if each was as likely to have the other sign.

    Flipping n signs cannot give less than 2 / 2**n, however wide the gap. So when every difference has the
    same sign, a t test says how far below that floor they are.
    """
    flipped = signed_rank_p(differences)
    sizes = np.abs(differences)
    if len(differences) < 3 or not (np.all(differences > 0) or np.all(differences < 0)):
        return flipped
    sizes = np.minimum(sizes, _CLIPPED_AT * np.median(sizes))
    error = max(float(sizes.std(ddof=1)) / math.sqrt(len(sizes)), 1e-12)
    return min(flipped, t_tails(float(sizes.mean()) / error, len(sizes) - 1))


def paired_p(differences: Values) -> float:
    """Ranks do best on a few clean pairs, but one wild run defeats them; a trimmed mean shrugs that off."""
    by_signs = _one_sided_p(differences)
    if len(differences) < _FEWEST_TRIMMED:
        return by_signs
    centre, error, freedom = trimmed(differences)
    return min(1.0, _TWO_TESTS * min(by_signs, t_tails(centre / max(error, 1e-12), freedom)))
