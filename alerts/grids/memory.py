"""What a check keeps of the past, so that judging a result reads no history."""

from msgspec import Struct

from alerts.grids.baseline import Baseline
from alerts.grids.observe import State
from probes.mesh.model import Limits

SEVERITY: dict[State, int] = {"ok": 0, "warning": 1, "critical": 2}

_MAX_SAMPLES = 60  # a longer window pools neighbouring results


class Lossy(Struct, array_like=True, gc=False):
    """A result that lost packets."""

    time: int
    lost: int
    sent: int
    clean_before: int  # packets in the clean results since the lossy one before


class Leak(Struct, array_like=True, gc=False):
    """Loss since it began, where that was before the window."""

    time: int
    lost: int
    sent: int


class OwnLoss(Struct, array_like=True, gc=False):
    """The newest loss that came during a throughput test of one of the path's own hosts."""

    time: float
    host: str
    lost: int
    strain: int  # how much has been put down to such tests of late
    counted: bool


class Trend(Struct, array_like=True, gc=False):
    """One-way delay as it was read, right or wrong, for checking the other direction's clocks."""

    time: float
    delay_ms: float
    usual_ms: float


class Predicted(Struct, array_like=True, gc=False):
    """The newest run, beside what it should have got."""

    measured_bps: float
    predicted_bps: float
    grounds: str


class Headline(Struct, array_like=True, gc=False):
    """The start of a stored Memory, which is much quicker to decode than all of it."""

    state: State = "pending"
    since: float = 0
    time: float = 0
    value: float | None = None


class Memory(Struct, array_like=True, omit_defaults=True, gc=False):
    """Stored, so new fields go last and need defaults."""

    state: State = "pending"  # the hard state
    since: float = 0
    time: float = 0  # of the newest result
    value: float | None = None
    note: str | None = None  # why the newest result gave no value or no verdict; a whole sentence unless it failed
    votes: list[State] = []  # verdicts in a row against `state`
    # The window. For loss, an amount is packets lost and a weight is packets sent.
    times: list[int] = []
    amounts: list[float] = []
    weights: list[int] = []
    clean_results: int = 0  # in a row, with nothing lost
    clean_packets: int = 0
    flapping: bool = False
    flips: list[int] = []  # how many results ago it went from OK to a problem, or back
    lossy: list[Lossy] = []
    trend: Trend | None = None
    baseline: Baseline | None = None
    capacity: float | None = None
    leak: Leak | None = None  # if so, `value` is its rate
    own_loss: OwnLoss | None = None
    usual_back_ms: float | None = None  # the other direction's usual delay when this one left its limits
    route: list[list[int]] = []  # per TTL, checksums of the addresses that belong there
    failed_flips: int = 0  # how many of the latest flips were to or from `failed`
    predicted: Predicted | None = None

    @property
    def only_fails_by_turns(self) -> bool:
        """It flaps, but none of its breaks was a bad measurement."""
        return self.flapping and self.failed_flips >= len(self.flips)

    def resolve(self, limits: Limits, low_is_bad: bool) -> Limits:
        return limits.resolved(self.baseline.value if self.baseline else None, self.capacity, low_is_bad)

    def slide(self, window_s: float, amount: float, weight: int) -> None:
        times, amounts, weights, second = self.times, self.amounts, self.weights, round(self.time)
        while times and times[0] <= second - window_s:
            del times[0], amounts[0], weights[0]
        if times and (second - times[-1]) * _MAX_SAMPLES < window_s:
            amounts[-1] += amount
            weights[-1] += weight
        else:
            times.append(second)
            amounts.append(amount)
            weights.append(weight)


def crossed(value: float, limits: Limits, low_is_bad: bool) -> State:
    critical, warning = limits.critical, limits.warning
    if critical is not None and (value < critical if low_is_bad else value > critical):
        return "critical"
    if limits.critical_band is not None and limits.critical_band.alerts(value):
        return "critical"
    if warning is not None and (value < warning if low_is_bad else value > warning):
        return "warning"
    if limits.warning_band is not None and limits.warning_band.alerts(value):
        return "warning"
    return "ok"
