"""A test that asks one question about a finding. The centre stores these as JSON, so new fields need defaults."""

from typing import Literal

from msgspec import Struct

from alerts.diagnosis.finding import Link
from probes.mesh.model import LatencySpec, RttSpec, Spec, ThroughputSpec
from probes.results import IpVersion, Result

Bearing = Literal["for", "against", "neither"]
# How a result is turned into yes or no; answers.py has one function for each.
Check = Literal[
    "lossy", "lossier", "queued", "slow", "flowing", "busy", "faster", "carried",
    "answered", "unanswered", "narrow", "skewed", "avoids", "splits",
]  # fmt: skip

_HEADER_BYTES, _TRACE_BYTES = 84, 50_000
_BETWEEN_S = 7  # to take in one result, book the next run and give its agents notice


class Meaning(Struct, frozen=True, omit_defaults=True):
    """What one answer says of the finding's cause."""

    text: str
    bearing: Bearing = "neither"
    settles: bool = False  # enough by itself
    points_to: str | None = None  # another cause
    lifts: str | None = None  # words of a doubt in the finding that this answer removes
    advice: str | None = None  # the next step, if this answer changes it
    place: Literal["within", "clear"] | None = None  # the fault is among the links crossed, or is not


class Crossing(Struct, frozen=True, omit_defaults=True):
    """The suspects on a route. Silent and balanced hops leave some in doubt."""

    surely: tuple[Link, ...] = ()
    perhaps: tuple[Link, ...] = ()  # includes `surely`


class Trial(Struct, frozen=True, kw_only=True, omit_defaults=True):
    key: str  # unique in its plan
    question: str
    source: str
    dest: str
    ip_version: IpVersion
    spec: Spec
    seconds: float  # how long it sends, or for a trace, may take
    check: Check
    yes: Meaning
    no: Meaning
    usual: float | None = None  # what the check compares with: a share lost, a rate, a delay, a size or an end
    needs: dict[str, bool] = {}  # earlier trials, and the answers without which this one is pointless
    beside: str | None = None  # an earlier trial whose result the check compares with
    share: float | None = None  # of the rate which that one reached, to send at; `spec` holds the most
    route_from: str | None = None  # an earlier trace, which says what this one crosses
    crossing: Crossing = Crossing()
    most_bps: float = 0  # for its cost
    bystanders: tuple[str, ...] = ()  # hosts whose own throughput tests must wait

    @property
    def cost_s(self) -> float:
        return self.spec.slot_s if isinstance(self.spec, ThroughputSpec) else self.seconds

    @property
    def cost_bytes(self) -> float:
        if isinstance(self.spec, ThroughputSpec):
            return (self.spec.cap_bps or self.most_bps) * self.spec.sending_s / 8
        if isinstance(self.spec, LatencySpec):
            return self.seconds * self.spec.packets_per_s * (self.spec.padding_bytes + _HEADER_BYTES)
        if isinstance(self.spec, RttSpec):
            return 2 * self.spec.count * ((self.spec.padding_bytes or 0) + _HEADER_BYTES)
        return _TRACE_BYTES


class Plan(Struct, frozen=True):
    trials: list[Trial] = []  # in the order that they run
    notes: list[str] = []  # what it cannot do; with no trials, why
    absent: list[str] = []  # hosts that it needs, whose agents take no commands now

    @property
    def cost_s(self) -> float:
        """If every trial turns out to be needed, and the calendar is free."""
        return sum(trial.cost_s + _BETWEEN_S for trial in self.trials)

    @property
    def cost_bytes(self) -> float:
        return sum(trial.cost_bytes for trial in self.trials)


class Answer(Struct, frozen=True):
    """What a measured result says. A test that failed has none."""

    trial: Trial
    result: Result
    yes: bool | None  # None: the figures do not decide
    figures: str

    @property
    def meaning(self) -> Meaning:
        if self.yes is None:
            return Meaning("That does not decide it.")
        return self.trial.yes if self.yes else self.trial.no
