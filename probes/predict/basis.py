"""From what is known of a path to the models' inputs, each with where it came from."""

import math
from typing import NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import replace

from probes.facts import Facts
from probes.mesh.model import Path, ThroughputSpec
from probes.predict.models import Conditions, Congestion, Limit, Unpredictable, mean_bps, predict
from probes.text import one_line, plural
from probes.units import format_bps, format_bytes, plain

FEWEST_LOST = 3  # fewer give no rate
_USUAL_MTU = 1500
_SETTABLE = {"mss_bytes": "mss", "window_bytes": "window", "congestion": "congestion"}  # by these keys of a test


class Probed(NamedTuple):
    """One series' results over a stretch of time, pooled."""

    test: str
    results: int
    sent: int
    lost: int
    most_lost: int  # in one result
    delay_ms: float | None


class Known(Struct, frozen=True, kw_only=True):
    path: Path
    spec: ThroughputSpec | None = None
    there: Probed | None = None  # one-way
    back: Probed | None = None
    ping: Probed | None = None
    path_mtu: int | None = None
    sender: Facts = Facts()
    receiver: Facts = Facts()
    declared_bps: float | None = None  # for the path, in the mesh file
    ends_bps: tuple[float | None, float | None] = (None, None)  # for its hosts
    congestion: str | None = None  # what a run really used


class Input(Struct, frozen=True):
    value: float | str | None
    origin: str
    doubtful: bool = False  # missing, assumed or only a bound


class Basis(Struct, frozen=True):
    inputs: dict[str, Input]  # by the fields of Conditions
    most_loss: float | None = None  # that the probes leave possible, with 95% confidence

    def conditions(self) -> Conditions:
        return Conditions(**{name: one.value for name, one in self.inputs.items()})  # type: ignore[arg-type]


def buffer_window_bytes(buffer_bytes: float) -> float:
    """Linux counts its own overhead, up to half, against a TCP buffer."""
    return buffer_bytes / 2


def _rtt(known: Known) -> Input:
    there, back, ping = known.there, known.back, known.ping
    if ping and ping.delay_ms and ping.delay_ms > 0:
        return Input(ping.delay_ms, f"median of test {ping.test}")
    delays_ms = [way.delay_ms for way in (there, back) if way and way.delay_ms is not None]
    if there and len(delays_ms) == 2 and sum(delays_ms) > 0:  # in which the clocks' errors cancel
        each = " + ".join(plain(delay_ms, 3) for delay_ms in delays_ms)
        return Input(sum(delays_ms), f"both one-way delays of test {there.test}, {each} ms")
    return Input(None, "not known: no ping, and no one-way delay both ways", True)


def _loss(known: Known) -> tuple[Input, float | None]:
    if (probed := known.there or known.ping) is None:
        return Input(None, "not known: no latency or rtt test has results", True), None
    lost, sent, aside = probed.lost, probed.sent, "" if known.there else ", both ways together"
    # TCP backs off once for a burst, so one says little of the steady rate.
    if probed.results >= 3 and probed.most_lost >= FEWEST_LOST and 2 * probed.most_lost > lost:
        lost, aside = lost - probed.most_lost, f"{aside}, apart from one burst of {probed.most_lost:,}"
    # Byar's approximation to the Poisson limit.
    most = min(1, (lost + 1) * (1 - 1 / (9 * (lost + 1)) + 1.645 / (3 * math.sqrt(lost + 1))) ** 3 / sent)
    counted = f"test {probed.test} lost {lost:,} of {plural(sent, 'packet')}{aside}"
    if lost < FEWEST_LOST:
        return Input(0.0, f"only a bound: {counted}, so loss is below {plain(100 * most, 2)}%", True), most
    return Input(lost / sent, counted), most


def _mss(known: Known) -> Input:
    headers = 52 if known.path.ip_version == 4 else 72  # with timestamps
    ports = [min((x.mtu for x in end.interfaces if x.mtu), default=0) for end in (known.sender, known.receiver)]
    if known.path_mtu:
        mtu, origin, doubtful = known.path_mtu, "path MTU of {}, less headers", False
    elif all(ports):
        mtu, origin, doubtful = min(ports), "the hosts' MTU of {}, less headers; the path's is not measured", False
    else:
        mtu, origin, doubtful = _USUAL_MTU, "assumed: no MTU is known, so {} less headers", True
    mss_bytes = max(88, min(mtu, 65535) - headers)
    if known.spec and known.spec.mss_bytes and known.spec.mss_bytes <= mss_bytes:
        return Input(known.spec.mss_bytes, "set in the test")
    return Input(mss_bytes, origin.format(mtu), doubtful)


def _window(known: Known) -> Input:
    if known.spec and known.spec.window_bytes:
        return Input(known.spec.window_bytes, "set in the test")
    ends = (
        (known.sender.tcp_write_max_bytes, known.path.source, "tcp_wmem"),
        (known.receiver.tcp_read_max_bytes, known.path.dest, "tcp_rmem"),
    )
    if not (told := [(size, host, name) for size, host, name in ends if size]):
        return Input(None, "not known: neither host reports its buffers", True)
    size, host, name = min(told)
    origin = f"half of {name} on {host}, {format_bytes(size)}"
    partly = len(told) == 1
    return Input(buffer_window_bytes(size), origin + "; the other end's is not known" * partly, partly)


def _capacity(known: Known) -> Input:
    """One end's speed says too little: the other may be a hundred times slower."""
    if known.declared_bps:
        return Input(known.declared_bps, "set for this path in the mesh file")
    speeds = []
    for host, facts, set_bps in zip(known.path[:2], (known.sender, known.receiver), known.ends_bps, strict=True):
        if not (bps := set_bps or max((port.speed_bps or 0 for port in facts.interfaces), default=0)):
            return Input(None, f"not known: {host} has no `capacity`, and reports no speed", True)
        speeds.append((bps, f"set for {host} in the mesh file" if set_bps else f"the interface of {host}"))
    bps, origin = min(speeds)
    return Input(bps, f"{origin}; a link between may be slower")


def _congestion(known: Known) -> Input:
    choices = (
        (known.congestion, "used by the run"),
        (known.spec.congestion if known.spec else None, "set in the test"),
        (known.sender.congestion, f"the default on {known.path.source}"),
    )
    for name, origin in choices:
        if name in get_args(Congestion):
            return Input(name, origin)
        if name:
            return Input("cubic", f"assumed: {one_line(name, 30)} is {origin}, and has no model here", True)
    return Input("cubic", "assumed: it is not known, and this is Linux's default", True)


def basis_of(known: Known) -> Basis:
    spec, (loss, most_loss) = known.spec, _loss(known)
    cap_bps = spec.cap_bps if spec else None
    inputs = {
        "rtt_ms": _rtt(known),
        "loss": loss,
        "mss_bytes": _mss(known),
        "window_bytes": _window(known),
        "capacity_bps": _capacity(known),
        "cap_bps": Input(cap_bps, "set in the test" if cap_bps else "none is set"),
        "streams": Input(spec.streams, "as in the test") if spec else Input(1, "assumed: there is no TCP test"),
        "congestion": _congestion(known),
    }
    return Basis(inputs, most_loss)


class Forecast(Struct, frozen=True):
    """What one run should have got."""

    limit: Limit
    least_bps: float  # at the most loss that the probes leave possible
    grounds: str
    doubts: list[str]  # inputs that were missing or assumed


class NoForecast(NamedTuple):
    why: str


def least_bps(path: Conditions, most_loss: float) -> float:
    try:
        return predict(replace(path, loss=most_loss)).throughput_bps
    except Unpredictable:
        return 0


def forecast(known: Known) -> Forecast | NoForecast:
    basis = basis_of(known)
    inputs = basis.inputs
    if not inputs["capacity_bps"].value and not inputs["cap_bps"].value:
        return NoForecast(
            "the path's capacity is not known; give its hosts, or an override for it, a `capacity` in the mesh file"
        )
    if basis.most_loss is None or inputs["rtt_ms"].value is None:
        what = "loss" if basis.most_loss is None else "round trip"
        return NoForecast(f"no probes measured the path's {what} shortly before the run")
    path = basis.conditions()
    try:
        limit = predict(path)
    except Unpredictable as error:
        return NoForecast(str(error))
    if not limit.throughput_bps:
        return NoForecast("the probes lost every packet, so nothing should have got through")
    bps = limit.throughput_bps
    if known.spec and not known.spec.omit_s:
        bps = mean_bps(path, bps, known.spec.duration_s)
    least = min(bps, least_bps(path, basis.most_loss))
    grounds = _grounds(path, limit)
    if not path.loss and least < 0.9 * bps:
        grounds += f"; loss too faint for the probes to show could allow only {format_bps(least)}"
    doubts = [key for name, key in _SETTABLE.items() if inputs[name].doubtful]
    return Forecast(replace(limit, throughput_bps=bps), least, grounds, doubts)


def _grounds(path: Conditions, limit: Limit) -> str:
    rtt = f"{plain(path.rtt_ms, 3)} ms"
    if limit.limited_by == "loss":
        return f"limited by {plain(100 * (path.loss or 0), 2)}% loss at {rtt}"
    if limit.limited_by == "window":
        return f"limited by a window of {format_bytes(path.window_bytes or 0)} at {rtt}"
    if limit.model == "cap":
        return "limited by the test's cap"
    return f"limited by a capacity of {format_bps(path.capacity_bps or 0)}"
