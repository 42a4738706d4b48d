"""Putting a question on a path, and on the parts of it that would split the suspects."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from alerts.diagnosis.finding import Link
from alerts.diagnosis.observed import Pair
from alerts.diagnosis.trials import specs
from alerts.diagnosis.trials.scene import Scene
from alerts.diagnosis.trials.trial import Check, Crossing, Meaning, Trial
from probes.mesh.model import Test

AGAIN = "again"  # the key of the trial that looks for the symptom itself
SEEN = {AGAIN: True}

_MOST_HALVES, _MOST_SCOUTED = 3, 2
_UNKNOWN_PORT_BPS = 10e9


def ask(
    scene: Scene,
    key: str,
    pair: Pair,
    run: specs.Run,
    check: Check,
    question: str,
    yes: Meaning,
    no: Meaning,
    **more: Any,
) -> Trial:
    heavy, due = run.spec.kind == "throughput", scene.due_bps(pair)
    return Trial(
        key=key,
        question=question,
        source=pair[0],
        dest=pair[1],
        ip_version=scene.ip_version,
        spec=run.spec,
        seconds=run.seconds,
        check=check,
        yes=yes,
        no=no,
        most_bps=heavy * (scene.port_bps(pair) or (1.2 * due if due else _UNKNOWN_PORT_BPS)),
        bystanders=scene.bystanders(pair) if heavy else (),
        **more,
    )


def cables(crossed: Iterable[Link]) -> int:
    return len({link.end or link for link in crossed})


def splits(crossed: Crossing, count: int) -> bool:
    """One answer or the other would rule out some suspects and leave some."""
    return 0 < cables(crossed.surely) < count or 0 < cables(crossed.perhaps) < count


def _traced(scene: Scene, count: int) -> list[tuple[Pair, Crossing]]:
    """One path for each way of dividing the suspects, the most even first."""
    best: dict[frozenset[object], tuple[Pair, Crossing]] = {}
    usable = [pair for pair in scene.seen.by_pair("trace") if scene.can_run("latency", pair)]
    for pair in sorted(usable, key=lambda pair: (scene.handicap(pair), pair)):
        if (crossed := scene.crossing(pair)) and splits(crossed, count):
            best.setdefault(frozenset(link.end or link for link in crossed.perhaps), (pair, crossed))
    return sorted(best.values(), key=lambda one: abs(2 * cables(one[1].perhaps) - count))[:_MOST_HALVES]


def _untraced(scene: Scene, pair: Pair) -> list[Pair]:
    """From one end to a third host, or from there to the other, where no trace yet shows the way."""
    near = {host for way in scene.routes for host in way}
    sites = {scene.mesh.hosts[end].site for end in pair} - {None}
    others = [host for host in scene.mesh.hosts.values() if host.agent and host.name not in (*pair, *scene.absent)]
    others.sort(key=lambda host: (host.name not in near, host.site not in sites))
    ways = [way for host in others for way in ((pair[0], host.name), (host.name, pair[1]))]
    planned = {way for test in scene.mesh.tests.values() if test.kind == "trace" for way in ways if _has(test, way)}
    fresh = [way for way in ways if way not in planned and scene.can_run("trace", way) and not scene.trace(way)]
    return fresh[: 2 * _MOST_SCOUTED]


def _has(test: Test, way: Pair) -> bool:
    if test.listed:
        return way in test.listed
    ways = [way] if test.direction == "forward" else [way, way[::-1]]
    return way not in test.exclude and any(one in test.sources and other in test.dests for one, other in ways)


def halves(scene: Scene, again: Trial, on: Callable[[Pair], tuple[specs.Run, float | None]]) -> Iterator[Trial]:
    """Look for the same symptom on paths that cross only some suspects. `on` gives a path's run and its `usual`."""
    count, whole = cables(scene.finding.suspects), (again.source, again.dest)
    if count < 2:
        return
    # A round trip that fails may have failed on the way back.
    within = Meaning("The fault is on a link that this path crosses.", place="within")
    yes = Meaning("The fault is on this path or its way back.") if again.spec.kind == "rtt" else within
    no = Meaning("That clears the suspects that this path surely crosses.", place="clear")

    def half(number: int, pair: Pair, question: str, **more: Any) -> Trial:
        run, usual = on(pair)
        return ask(scene, f"half-{number}", pair, run, again.check, question, yes, no, usual=usual, **more)

    traced = _traced(scene, count)
    for number, (pair, crossed) in enumerate(traced, 1):
        question = f"Does it show on a path that crosses {cables(crossed.perhaps)} of the {count} suspect links?"
        yield half(number, pair, question, needs=SEEN, crossing=crossed)
    for number, pair in enumerate([] if traced else _untraced(scene, whole), 1):
        key, question = f"scout-{number}", f"Does the route from {pair[0]} to {pair[1]} cross only some suspects?"
        worth, useless = Meaning("A test on it can tell them apart."), Meaning("A test on it would tell nothing new.")
        scout = ask(scene, key, pair, specs.trace(scene, pair), "splits", question, worth, useless, needs=SEEN)
        yield replace(scout, crossing=Crossing(perhaps=tuple(scene.finding.suspects)))
        yield half(number, pair, f"Does it show from {pair[0]} to {pair[1]}?", needs={key: True}, route_from=key)
