"""What an expert asks when TCP is slow and light probes show nothing."""

from collections.abc import Iterator

from msgspec.structs import replace

from alerts.diagnosis.observed import Pair
from alerts.diagnosis.trials import specs
from alerts.diagnosis.trials.asking import AGAIN, SEEN, ask, halves
from alerts.diagnosis.trials.scene import Scene
from alerts.diagnosis.trials.trial import Meaning, Trial

_PACE = 0.8  # of the rate that UDP reached
_NO_UDP = "No fast UDP or paced test"


def _again(scene: Scene, pair: Pair) -> Trial:
    yes = Meaning("The trouble repeats on demand.", "for", lifts="rests on a single test")
    no = Meaning("The trouble has gone, or comes and goes.", "against")
    run = specs.tcp(scene, pair)
    return ask(scene, AGAIN, pair, run, "slow", "Is TCP still slow?", yes, no, usual=scene.due_bps(pair))


def _back(scene: Scene, pair: Pair, yes: Meaning, no: Meaning) -> Trial:
    run, question = specs.tcp(scene, pair[::-1]), "Is it slow the other way too?"
    return ask(scene, "back", pair[::-1], run, "slow", question, yes, no, usual=scene.due_bps(pair), needs=SEEN)


def _streams(scene: Scene, pair: Pair, yes: Meaning, no: Meaning) -> Trial:
    run, question = specs.more_streams(scene, pair), "Do four times as many streams go faster?"
    return ask(scene, "streams", pair, run, "faster", question, yes, no, needs=SEEN, beside=AGAIN)


def _udp(scene: Scene, pair: Pair, yes: Meaning, no: Meaning) -> Trial:
    run, question = specs.udp(scene, pair, specs.fast_bps(scene, pair)), "Does smooth UDP pass where TCP is slow?"
    return ask(scene, "udp", pair, run, "carried", question, yes, no, needs=SEEN, beside=AGAIN)


def _flows(scene: Scene, pair: Pair, yes: Meaning, no: Meaning) -> Trial:
    run = specs.udp(scene, pair, specs.fast_bps(scene, pair), streams=4)
    question = "Does more of that UDP arrive as four flows?"
    return ask(scene, "flows", pair, run, "faster", question, yes, no, needs={"udp": False}, beside="udp")


def _paced(scene: Scene, pair: Pair, yes: Meaning, no: Meaning) -> Trial:
    rate_bps = _PACE * specs.fast_bps(scene, pair)
    run = specs.tcp(scene, pair, pacing_bps=rate_bps, bandwidth_bps=None)
    question = "Is TCP clean when paced below the rate that UDP reached?"
    return ask(scene, "paced", pair, run, "carried", question, yes, no, needs=SEEN, beside="udp", share=_PACE)


def _halves(scene: Scene, again: Trial) -> Iterator[Trial]:
    """A half clears its links only at the whole path's rate: a slower flow might slip under the limit."""
    halved = halves(scene, again, lambda way: (specs.tcp(scene, way), again.usual))
    return (replace(one, beside=AGAIN) if one.check == "slow" else one for one in halved)


def firewall(scene: Scene, pair: Pair) -> Iterator[Trial]:
    yield (again := _again(scene, pair))
    yield _back(
        scene,
        pair,
        Meaning("A firewall mostly spares the way out.", "against"),
        Meaning("Only the way in suffers, as behind a firewall.", "for"),
    )
    yield _udp(
        scene,
        pair,
        Meaning("Only bursts are dropped, as by a policer.", "against", True, "rate-limited", _NO_UDP),
        Meaning("Fast flows are dropped however smooth they are.", "for", lifts=_NO_UDP),
    )
    yield _flows(
        scene,
        pair,
        Meaning("The limit is on each flow, as in a firewall.", "for", True, lifts="A policer set below"),
        Meaning("The limit is on all flows together: a policer, or a firewall at its full capacity."),
    )
    yield _paced(scene, pair, Meaning("Pacing is a way round it."), Meaning("Pacing is no way round it."))
    yield from _halves(scene, again)


def rate_limited(scene: Scene, pair: Pair) -> Iterator[Trial]:
    yield (again := _again(scene, pair))
    yield _udp(
        scene,
        pair,
        Meaning("Only bursts are dropped.", "for", lifts="No UDP or paced test"),
        Meaning("What arrived is the rate of the limit.", lifts="No UDP or paced test"),
    )
    yield _flows(
        scene,
        pair,
        Meaning("The limit is on each flow, as in a firewall.", "against", True, "firewall"),
        Meaning("The limit is on all flows together, as on a policed circuit.", "for"),
    )
    yield _paced(
        scene,
        pair,
        Meaning("Pacing cures it, as with a policer.", "for", True),
        Meaning("A policer would have let that through.", "against"),
    )
    yield from _halves(scene, again)


def small_buffers(scene: Scene, pair: Pair) -> Iterator[Trial]:
    yield _again(scene, pair)
    yield _back(
        scene,
        pair,
        Meaning("The slower host cannot overflow a buffer before the faster one.", "against"),
        Meaning("Only the way from fast to slow suffers.", "for"),
    )
    yield _udp(
        scene,
        pair,
        Meaning("The path carries the rate when it comes evenly.", "for"),
        Meaning("A buffer does not overflow with even traffic below the port's rate.", "against"),
    )
    yield _paced(
        scene,
        pair,
        Meaning("Pacing cures it, so bursts are the cause.", "for", True),
        Meaning("It is not bursts that are lost.", "against"),
    )


def window_limited(scene: Scene, pair: Pair) -> Iterator[Trial]:
    yield _again(scene, pair)
    yield _streams(
        scene,
        pair,
        Meaning("Each stream has its own limit, as a window is.", "for", True, lifts="a cap on the rate would look"),
        Meaning("The limit is shared by all streams, which a window is not.", "against", True),
    )
    yield _udp(
        scene,
        pair,
        Meaning("The path has room; it is TCP that holds back.", "for", lifts="a cap on the rate would look"),
        Meaning("The path has a limit of its own, which a larger window would meet next."),
    )


def cpu_limited(scene: Scene, pair: Pair) -> Iterator[Trial]:
    host = next((end for end in pair if end in scene.finding.hosts), pair[0])
    yield _again(scene, pair)
    yield ask(
        scene,
        "cpu",
        pair,
        specs.more_streams(scene, pair),
        "busy",
        f"With more streams, is a core of {host} full?",
        Meaning("The host gives out before the network does.", "for", True, lifts="no CPU figures"),
        Meaning("The host had time to spare.", "against", lifts="no CPU figures"),
        usual=pair.index(host),
        needs=SEEN,
    )
    ways = [(name, pair[1]) if host == pair[0] else (pair[0], name) for name in scene.mesh.hosts if name not in pair]
    tested = [way for way in ways if scene.can_run("throughput", way) and scene.tcp_runs(way)]
    for way in sorted(tested, key=scene.handicap)[:1]:
        yes = Meaning(f"The trouble is not only {host}'s.", "against")
        no = Meaning(f"The trouble goes with {host}.", "for")
        run, question = specs.tcp(scene, way), f"Is it slow without {host}?"
        yield ask(scene, "without", way, run, "slow", question, yes, no, usual=scene.due_bps(way), needs=SEEN)


def unexplained(scene: Scene, pair: Pair) -> Iterator[Trial]:
    yield (again := _again(scene, pair))
    yield _back(scene, pair, Meaning("Both directions suffer."), Meaning("Only one direction suffers."))
    yield _streams(
        scene,
        pair,
        Meaning("Each stream has its own limit: a window, loss or a firewall."),
        Meaning("The limit is shared by all streams."),
    )
    yield _udp(scene, pair, Meaning("The path has room."), Meaning("The path has a limit near what arrived."))
    per_flow = Meaning("The limit is on each flow, as in a firewall.", "against", True, "firewall")
    yield _flows(scene, pair, per_flow, Meaning("The limit is on all flows together."))
    cured = Meaning("Pacing cures it, as with a policer.", "against", True, "rate-limited")
    yield replace(_paced(scene, pair, cured, Meaning("It is not bursts that are lost.")), needs={"udp": True})
    yield from _halves(scene, again)
