"""Choosing confirming tests, and reading their results."""

from datetime import UTC, datetime
from typing import get_args

import pytest
from msgspec.structs import replace

from alerts.diagnosis.finding import Finding, Link
from alerts.diagnosis.observed import Observed
from alerts.diagnosis.trials import sequel
from alerts.diagnosis.trials.answers import answer
from alerts.diagnosis.trials.choose import choose
from alerts.diagnosis.trials.revise import Basis, conclude, revised, why_out_of_date
from alerts.diagnosis.trials.scene import Scene, crossing
from probes.errors import MeshglassError
from probes.mesh.model import Cause, Confirming
from probes.mesh.preview import differences
from probes.mesh.reader import parse_mesh
from probes.results import Result

NOW = datetime(2026, 3, 2, 10, tzinfo=UTC)
MESH = """\
hosts: {a: 192.0.2.1, b: 192.0.2.2, c: 192.0.2.3}
tests:
  owamp: {kind: latency, mesh: [a, b]}
  bulk: {kind: throughput, mesh: [a, b], bandwidth: 500Mbps}
  path: {kind: trace, from: a, to: b}
"""
R1, R2, R3, B, C = "198.51.100.1", "198.51.100.2", "198.51.100.3", "192.0.2.2", "192.0.2.3"
LINKS = [Link(R1, R2), Link(R2, R3), Link(R3, B)]


def measured(kind=None, source="a", dest="b", **fields):
    return Result(outcome="measured", kind=kind, source=source, dest=dest, time=NOW, **fields)


def trace(*hops, reached=True, **fields):
    return measured("trace", hops=[hop.split() for hop in hops], reached=reached, **fields)


def scene_of(cause, mesh=MESH, lost=200, sent=10_000):
    finding = Finding(
        cause=cause, summary=f"Trouble between {R1} and {B}", suspects=LINKS, pairs=[("a", "b")], cost="-"
    )
    results = [
        measured("latency", sent=sent, lost=lost),
        trace(R1, R2, R3, B),
        measured("throughput", test="bulk", throughput_bps=20e6, retransmits=300),
        measured("throughput", "b", "a", test="bulk", throughput_bps=500e6, retransmits=0),
    ]
    return Scene(finding, parse_mesh(mesh).mesh, Observed(results, {}))


def played(scene, results):
    """The conclusion and the finding, if these trials give these results and the others none."""
    finding, answers = scene.finding, {}
    for trial in choose(scene).trials:
        if trial.key in results and not sequel.why_not(trial, answers, finding.suspects):
            answers[trial.key] = answer(sequel.settled(trial, answers), results[trial.key], answers)
    basis, said = Basis(finding.cause, [], finding.pairs, finding.suspects), list(answers.values())
    return conclude(finding, basis, said), revised(finding, basis, said, NOW, whole=True)


def lost(count, sent=1000):
    return measured(sent=sent, lost=count)


def tcp(mbps, retransmits=0):
    return measured("throughput", throughput_bps=mbps * 1e6, retransmits=retransmits)


def udp(mbps):
    return measured("throughput", throughput_bps=mbps * 1e6, sent=45_000, lost=45_000 - mbps * 100)


@pytest.mark.parametrize("cause", get_args(Cause))
@pytest.mark.parametrize(("policy", "cap_bps"), [("", 500e6), ("confirming: {bandwidth: 50Mbps}", 50e6)])
def test_every_cause_has_trials_and_none_is_faster_than_the_mesh_allows(cause, policy, cap_bps):
    plan = choose(scene_of(cause, MESH + policy))

    assert plan.trials and plan.cost_bytes > 0
    assert all(x.spec.cap_bps <= cap_bps for x in plan.trials if x.spec.kind == "throughput")


def test_paths_that_no_agent_can_test_give_a_reason():
    mesh = "hosts: {a: {address: 192.0.2.1, agent: false}, b: {address: 192.0.2.2, agent: false}}"

    assert choose(scene_of("link-loss", mesh)).notes == ["No agent of the mesh can test any of its paths."]


def test_faint_loss_is_counted_with_enough_udp():
    again = choose(scene_of("link-loss", lost=46, sent=1_000_000)).trials[0]

    assert again.spec.protocol == "udp"
    assert again.cost_bytes / 1500 * 46e-6 == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize(
    ("half", "left"),
    [(lost(0), LINKS[1:]), (lost(19), LINKS[:1]), (lost(0, 100), LINKS), (lost(4), LINKS)],
)
def test_a_scouted_half_narrows_the_suspects_only_if_the_counts_decide(half, left):
    _, finding = played(scene_of("link-loss"), {"again": lost(22), "scout-1": trace(R1, R2, C), "half-1": half})

    assert finding.suspects == left


def test_a_clean_half_clears_nothing_once_the_loss_has_stopped():
    found, finding = played(scene_of("link-loss"), {"again": lost(0), "scout-1": trace(R1, R2, C), "half-1": lost(0)})

    assert (found.verdict, finding.suspects) == ("doubted", LINKS)
    assert "0 of 1,000 packets lost" in finding.against[-1]


def test_halves_that_contradict_each_other_keep_every_suspect():
    results = {"again": lost(22), "scout-1": trace(R1, R2, R3, C), "half-1": lost(20)}
    scene = scene_of("link-loss")
    answers = {}
    for trial in choose(scene).trials:
        if trial.key in results:
            answers[trial.key] = answer(sequel.settled(trial, answers), results[trial.key], answers)
    basis, later = Basis("link-loss", [], [], LINKS), replace(scene.finding, suspects=LINKS[2:])

    found = conclude(later, basis, list(answers.values()))

    assert (found.conflict, found.suspects) == (True, LINKS[2:])


def test_a_balanced_or_silent_hop_is_never_surely_crossed():
    assert crossing(trace(R1, f"{R2} 198.51.100.9", C), LINKS).surely == ()
    assert crossing(trace(R1, "", C), LINKS).surely == ()
    assert LINKS[0] in crossing(trace(R1, "", C), LINKS).perhaps


@pytest.mark.parametrize(
    ("cause", "results", "verdict", "now"),
    [
        ("firewall", {"back": tcp(500), "udp": udp(50), "flows": udp(200)}, "confirmed", "firewall"),
        ("firewall", {"back": tcp(500), "udp": udp(50), "flows": udp(50)}, "open", "firewall"),
        ("firewall", {"back": tcp(500), "udp": udp(450), "paced": tcp(355)}, "revised", "rate-limited"),
        ("rate-limited", {"udp": udp(100), "flows": udp(100), "paced": tcp(79)}, "confirmed", "rate-limited"),
        ("rate-limited", {"udp": udp(50), "flows": udp(200), "paced": tcp(40)}, "revised", "firewall"),
        ("window-limited", {"streams": tcp(78)}, "confirmed", "window-limited"),
        ("window-limited", {"streams": tcp(21)}, "doubted", "window-limited"),
        ("window-limited", {}, "open", "window-limited"),
        ("unexplained", {"udp": udp(450), "paced": tcp(355)}, "revised", "rate-limited"),
    ],
)
def test_tcp_causes_are_told_apart(cause, results, verdict, now):
    found, finding = played(scene_of(cause), {"again": tcp(20, 300)} | results)

    assert (found.verdict, finding.cause) == (verdict, now)


@pytest.mark.parametrize(("half", "left"), [(tcp(495), LINKS[1:]), (tcp(22, 280), LINKS[:1]), (tcp(94), LINKS)])
def test_a_third_host_that_is_merely_slow_neither_clears_nor_blames_a_link(half, left):
    _, finding = played(scene_of("firewall"), {"again": tcp(20, 300), "scout-1": trace(R1, R2, C), "half-1": half})

    assert finding.suspects == left


def test_a_cap_on_the_tests_is_not_taken_for_a_cure_or_a_fault():
    found, _ = played(scene_of("firewall", MESH + "confirming: {bandwidth: 10Mbps}"), {"again": tcp(10)})

    assert found.verdict == "open"


def test_large_probes_clear_the_links_before_a_black_hole():
    results = {"small": lost(0, 10), "again": lost(10, 10), "sizes": trace(R1, R2, "", "", reached=False)}

    found, finding = played(scene_of("mtu"), results)

    assert (found.verdict, finding.summary) == ("confirmed", f"Trouble on {R2} → {R3} or {R3} → {B}")


def test_a_host_that_ignores_pings_and_traces_is_no_black_hole():
    results = {"small": lost(10, 10), "again": lost(10, 10), "sizes": trace(R1, R2, R3, "", reached=False)}

    found, finding = played(scene_of("mtu"), results)

    assert (found.verdict, finding.suspects) == ("open", LINKS)


@pytest.mark.parametrize("change", [{"cause": "mtu"}, {"pairs": [("c", "b")]}, {"suspects": [Link(R1, C)]}])
def test_answers_about_another_cause_path_or_place_are_out_of_date(change):
    finding = scene_of("link-loss").finding
    basis = Basis(finding.cause, [], finding.pairs, finding.suspects)

    assert why_out_of_date(basis, NOW, finding, NOW) is None
    assert why_out_of_date(basis, NOW, replace(finding, **change), NOW)


def test_the_policy_is_off_until_the_file_says_so_and_apply_shows_it():
    plain = parse_mesh(MESH).mesh
    mesh = parse_mesh(MESH + "confirming: {Automatic: yes, causes: MTU, data-per-day: 2 GB, after: 5 min}").mesh

    assert not plain.confirming.automatic
    assert mesh.confirming == Confirming(automatic=True, causes=("mtu",), after_s=300, data_per_day_bytes=2**31)
    assert "automatic (mtu after 5 min" in differences(plain, mesh)[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("true", "automatic: true"),
        ("{causes: [firewal]}", "Did you mean 'firewall'"),
        ("{causes: []}", "lists no causes"),
        ("{data_per_day: 20}", "like 20GB"),
        ("{time_per_day: 30}", "needs a unit"),
    ],
)
def test_a_bad_policy_is_refused_with_its_line(text, words):
    with pytest.raises(MeshglassError, match=f"mesh:6: confirming.*{words}"):
        parse_mesh(f"{MESH}confirming: {text}")


@pytest.mark.parametrize(
    ("summary", "verdict"),
    [("b is down", "doubted"), ("The service of b is down, though the host answers", "confirmed")],
)
def test_a_host_that_answers_pings_has_only_lost_its_service(summary, verdict):
    scene = scene_of("host-down")
    scene = Scene(replace(scene.finding, summary=summary, hosts=["b"]), scene.mesh, scene.seen)

    assert played(scene, {"ping-1": lost(0, 10)})[0].verdict == verdict
