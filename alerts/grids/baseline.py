"""What is normal for a path. It follows a lasting improvement, but only a person can make it worse."""

from statistics import median

from msgspec import Struct

FIRST_RESULTS = 5
_SAMPLES_A_DAY = 6
_SAMPLE_GAP_S = 0.95 * 86400 / _SAMPLES_A_DAY  # results are not punctual
_BETTER_DAYS = 3


class Baseline(Struct, array_like=True, omit_defaults=True, gc=False):
    value: float | None = None
    sampled: float = 0  # when
    samples: list[float] = []
    better: list[float] = []  # the medians of days in a row that beat it

    def learn(self, amount: float, time: float, low_is_bad: bool) -> None:
        if low_is_bad and amount == 0:  # a dead path: any share of that would pass everything
            return
        if self.value is not None and time < self.sampled + _SAMPLE_GAP_S:
            return
        self.sampled = time
        self.samples.append(amount)
        if len(self.samples) < (FIRST_RESULTS if self.value is None else _SAMPLES_A_DAY):
            return
        typical, self.samples = median(self.samples), []
        if self.value is None:
            self.value = typical
        elif typical > self.value if low_is_bad else typical < self.value:
            self.better.append(typical)
            if len(self.better) == _BETTER_DAYS:
                self.value, self.better = (min if low_is_bad else max)(self.better), []
        else:
            self.better = []


def learned_from(amounts: list[float], time: float, low_is_bad: bool) -> Baseline | None:
    """From a sample of stored results, if it is large enough."""
    amounts = [amount for amount in amounts if amount or not low_is_bad]
    return Baseline(median(amounts), time) if len(amounts) >= FIRST_RESULTS else None
