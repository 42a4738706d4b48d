"""From a finding to the tests that would confirm it."""

from collections.abc import Callable, Iterator

from alerts.diagnosis.observed import Pair
from alerts.diagnosis.trials import probe_questions, tcp_questions
from alerts.diagnosis.trials.asking import cables
from alerts.diagnosis.trials.scene import Scene
from alerts.diagnosis.trials.trial import Plan, Trial
from probes.results import Kind

Questions = Callable[[Scene, Pair], Iterator[Trial]]

# cause -> the kind of test that its path must allow, and its questions
_QUESTIONS: dict[str, tuple[Kind, Questions]] = {
    "link-loss": ("latency", probe_questions.link_loss),
    "congestion": ("latency", probe_questions.congestion),
    "mtu": ("rtt", probe_questions.mtu),
    "route-change": ("trace", probe_questions.route_change),
    "clock": ("latency", probe_questions.clock),
    "host-down": ("latency", probe_questions.host_down),
    "firewall": ("throughput", tcp_questions.firewall),
    "rate-limited": ("throughput", tcp_questions.rate_limited),
    "small-buffers": ("throughput", tcp_questions.small_buffers),
    "window-limited": ("throughput", tcp_questions.window_limited),
    "cpu-limited": ("throughput", tcp_questions.cpu_limited),
    "unexplained": ("throughput", tcp_questions.unexplained),
}
_HALVED = ("link-loss", "congestion", "mtu", "firewall", "rate-limited")


def _telling(scene: Scene, pair: Pair) -> tuple[int, bool, float, Pair]:
    """Least for the path that shows the fault best: between working agents, measured, and furthest from its due."""
    reached, due = scene.reached_bps(pair), scene.due_bps(pair)
    measured = bool(scene.seen.probes(pair) or scene.tcp_runs(pair))
    return scene.handicap(pair), not measured, reached / due if reached is not None and due else 1, pair


def choose(scene: Scene) -> Plan:
    finding = scene.finding
    if finding.cause not in _QUESTIONS:
        return Plan(notes=[f"No test is known for the cause {finding.cause}."])
    kind, questions = _QUESTIONS[finding.cause]
    if finding.cause == "unexplained" and not finding.cost:  # found by probes, with no harm to TCP seen
        kind, questions = "latency", probe_questions.unexplained
    pairs = [pair for pair in finding.pairs if scene.can_run(kind, pair)]
    if not pairs:
        return Plan(notes=["No agent of the mesh can test any of its paths."])
    pair = min(pairs, key=lambda pair: _telling(scene, pair))
    trials: dict[str, Trial] = {}
    for trial in questions(scene, pair):
        if scene.can_run(trial.spec.kind, (trial.source, trial.dest)) and trial.needs.keys() <= trials.keys():
            trials[trial.key] = trial
    if not trials:
        return Plan(notes=["No test between the hosts of the mesh would add to what is known."])
    notes = []
    if finding.cause in _HALVED and cables(finding.suspects) > 1 and not any(x.startswith("half") for x in trials):
        notes.append("No path between hosts of the mesh crosses only some of the suspects, so they will stay together.")
    needed = {
        name
        for x in trials.values()
        for name in ((x.source, x.dest) if x.spec.needs_peer else (x.source,))
        if name in scene.absent
    }
    return Plan(list(trials.values()), notes, sorted(needed))
