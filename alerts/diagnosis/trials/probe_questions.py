"""What an expert asks of loss, queues, packet sizes, routes, clocks and dead hosts."""

from collections.abc import Iterator

from alerts.diagnosis.observed import Pair
from alerts.diagnosis.trials import specs
from alerts.diagnosis.trials.asking import AGAIN, SEEN, ask, halves
from alerts.diagnosis.trials.scene import Scene
from alerts.diagnosis.trials.trial import Crossing, Meaning, Trial

_UNKNOWN_LOSS = 0.005
_LARGE_PADDING = 1100  # fits the least MTU of IPv6
_SMALL_MSS = 536
_NOTHING_BPS = 100e3
_SERVICE_ONLY = "though the host answers"
_AGENT = "The machine answers pings: restart its measurement service, and read its log."


def link_loss(scene: Scene, pair: Pair) -> Iterator[Trial]:
    loss = scene.loss() or _UNKNOWN_LOSS
    run = specs.counting(scene, pair, loss)
    yes = Meaning("Light, even traffic is lost too, as on a bad link.", "for", True, lifts="Too few probes")
    no = Meaning("The loss has stopped, or comes only at times or under load.", "against")
    yield (again := ask(scene, AGAIN, pair, run, "lossy", "Is the loss there now?", yes, no, usual=loss))

    back, question = specs.counting(scene, pair[::-1], loss), "Does the other direction lose too?"
    yes = Meaning("Look for what both directions share: a cable, a card or a host.")
    no = Meaning("It is one way only, as with a bad optic or a dirty fibre.", "for", lifts="in which direction")
    yield ask(scene, "back", pair[::-1], back, "lossy", question, yes, no, usual=loss, needs=SEEN)
    yield from halves(scene, again, lambda way: (specs.counting(scene, way, loss), loss))
    if run.spec.kind == "latency":
        large, question = specs.counting(scene, pair, loss, _LARGE_PADDING), "Are large packets lost more often?"
        yes = Meaning("Loss that grows with size means bit errors: an optic, a fibre or a connector.", "for")
        no = Meaning("Whole packets are dropped whatever their size, as by a card rather than by bit errors.")
        yield ask(scene, "large", pair, large, "lossier", question, yes, no, needs=SEEN, beside=AGAIN)


def congestion(scene: Scene, pair: Pair) -> Iterator[Trial]:
    """Nothing heavy: that would add to it."""
    yes = Meaning("A queue stands on the path.", "for", True)
    no = Meaning("Congestion comes and goes; test again while it shows.")
    floor = scene.floor_ms(pair)
    yield (again := ask(scene, AGAIN, pair, specs.stream(), "queued", "Do packets queue now?", yes, no, usual=floor))
    yes, no = Meaning("Both directions are full, or a host is overloaded."), Meaning("Only one direction is full.")
    way, question = pair[::-1], "Do they queue the other way too?"
    yield ask(scene, "back", way, specs.stream(), "queued", question, yes, no, usual=scene.floor_ms(way), needs=SEEN)
    yield from halves(scene, again, lambda way: (specs.stream(), scene.floor_ms(way)))


def mtu(scene: Scene, pair: Pair) -> Iterator[Trial]:
    def large(way: Pair) -> specs.Run:
        return specs.ping(min(size, scene.mtu_bytes(way)), scene.ip_version)

    size = min(9000, scene.mtu_bytes(pair))
    yes, no = Meaning("The far end answers pings."), Meaning("Pings can tell nothing about sizes here.")
    yield ask(scene, "small", pair, specs.ping(), "answered", "Do small pings pass?", yes, no)

    yes = Meaning("Large packets vanish while small ones pass: a black hole.", "for", True, lifts="No light probes")
    no = Meaning("They fit, or a router says that they do not and the sender adapts.")
    question = f"Do pings of {size} bytes vanish?"
    yield (again := ask(scene, AGAIN, pair, large(pair), "unanswered", question, yes, no, needs={"small": True}))

    yes = Meaning("Some link on the way is narrow.", "for", True, place="clear")
    no = Meaning("The whole path carries them.", "against", True)
    run, question = specs.trace(scene, pair, sizes=True), f"Does a trace with packets of {size} bytes stop or shrink?"
    suspects = Crossing(perhaps=tuple(scene.finding.suspects))
    yield ask(scene, "sizes", pair, run, "narrow", question, yes, no, usual=size, crossing=suspects)

    if scene.can_run("throughput", pair):
        yes = Meaning("Clamping the MSS is a way round it.", "for")
        no = Meaning("Something besides size stops TCP.", "against")
        run, question = specs.tcp(scene, pair, mss_bytes=_SMALL_MSS), "Does TCP flow in small segments?"
        yield ask(scene, "segments", pair, run, "flowing", question, yes, no, usual=_NOTHING_BPS, needs=SEEN)
    halved = halves(scene, again, lambda way: (large(way), None))
    # Smaller packets that pass would clear nothing.
    yield from (one for one in halved if scene.mtu_bytes((one.source, one.dest)) >= size)


def route_change(scene: Scene, pair: Pair) -> Iterator[Trial]:
    if not scene.finding.suspects:
        return
    old = Crossing(perhaps=tuple(scene.finding.suspects))
    yes, no = Meaning("The change stands.", "for", True), Meaning("The old route is back, or is one of two.", "against")
    question = "Does the route still avoid the links that it left?"
    yield ask(scene, AGAIN, pair, specs.trace(scene, pair), "avoids", question, yes, no, crossing=old)


def clock(scene: Scene, pair: Pair) -> Iterator[Trial]:
    yes, no = Meaning("That gives the delay one way."), Meaning("There is no delay to compare.")
    yield ask(scene, "there", pair, specs.stream(seconds=5), "answered", "Do one-way probes arrive?", yes, no)
    yes = Meaning("A clock is wrong, unless one way is that much longer.", "for", True)
    no = Meaning("The clocks agree now.", "against", True)
    run, question = specs.stream(seconds=5), "Does the delay the other way differ from it?"
    yield ask(scene, AGAIN, pair[::-1], run, "skewed", question, yes, no, needs={"there": True}, beside="there")


def host_down(scene: Scene, pair: Pair) -> Iterator[Trial]:
    host = next((end for end in pair if end in scene.finding.hosts), pair[1])
    partners = {end for way in scene.finding.pairs for end in way}
    ways = [(name, host) for name in scene.mesh.hosts if scene.can_run("rtt", (name, host))]
    yes = Meaning("The host or its network is down, unless it never answers pings.", "for", True)
    no = Meaning("The machine is up, so it is the measurement service that has stopped.", "against", advice=_AGENT)
    if _SERVICE_ONLY in scene.finding.summary:
        yes, no = Meaning("The whole host may be down by now."), Meaning(no.text, "for", True)
    for number, way in enumerate(sorted(ways, key=lambda x: (scene.handicap(x), x[0] not in partners))[:2], 1):
        question = f"Is {host} silent to pings from {way[0]}?"
        yield ask(scene, f"ping-{number}", way, specs.ping(), "unanswered", question, yes, no)


def unexplained(scene: Scene, pair: Pair) -> Iterator[Trial]:
    """More delay, with no change of route."""
    yes = Meaning("The delay is a queue.", "against", True, "congestion")
    no = Meaning("The delay is steady, as of a longer way beneath IP.")
    yield ask(scene, AGAIN, pair, specs.stream(), "queued", "Do packets queue now?", yes, no)
