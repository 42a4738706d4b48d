import json
from collections import Counter
from itertools import groupby

import msgspec
import pytest

from meshglass.cli.experiment_flags import written
from probes.errors import MeshglassError
from probes.experiments import limits
from probes.experiments.cost import Load, estimate, excesses
from probes.experiments.order import trials_of
from probes.experiments.outcome import Seen, outcome_of
from probes.experiments.reader import read_experiment
from probes.results import Result

HOSTS = ("ams", "lon", "par")
EVERYTHING = """\
name: "Zürich: 🚀 #1"
paths: [AMS <-> lon, [ams, par], {from: par, to: lon}]
settings: {duration: 5s, dscp: scavenger, mss: 1200}
variants:
  tcp: {ecn: on, pacing: 1Gbps}
  udp: {protocol: udp, bandwidth: 500Mbps, mss: default}
vary:
  ip_version: [IPv4, 6]
  window: [default, 256KiB]
"""


def read(text):
    return read_experiment(text, "x.yaml", HOSTS, 7)


def test_variants_are_crossed_with_what_varies_and_laid_over_the_settings():
    design = read(EVERYTHING).design

    first, last = design.variants[0], design.variants[-1]
    assert design.paths == (("ams", "lon"), ("lon", "ams"), ("ams", "par"), ("par", "lon"))
    assert (len(design.variants), first.label, last.label) == (8, "tcp, IPv4, default window", "udp, IPv6, 256 KiB")
    assert (first.spec.ecn, first.spec.pacing_bps, first.spec.mss_bytes, first.spec.window_bytes) == (
        True,
        1e9,
        1200,
        None,
    )
    assert (last.spec.protocol, last.spec.mss_bytes, last.spec.window_bytes, last.ip_version) == ("udp", None, 2**18, 6)
    assert {(one.spec.duration_s, one.spec.dscp, one.spec.closely) for one in design.variants} == {(5, 8, True)}


def test_the_file_that_is_kept_gives_the_same_design_whatever_seed_is_offered():
    design, file = read(EVERYTHING)

    assert read_experiment(file, None, HOSTS, 99).design == design


def test_a_level_given_twice_is_a_variant_against_itself():
    one, other = read("paths: ams -> lon\nvary: {window: [1MiB, 1024KiB]}").design.variants

    assert (one.label, other.label, one.spec) == ("1 MiB", "1 MiB (2)", other.spec)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("# nothing", "x.yaml:1: the experiment is empty"),
        ("vary: {streams: [1, 2]}", "'paths' is missing"),
        ("paths: [ams -> lom]", "Did you mean 'lon'"),
        ("paths: [ams, lon]", "a path has two ends"),
        ("paths: [ams -> ams]", "at both ends"),
        ("paths: [ams <-> lon, lon -> ams]", "given twice"),
        ("paths: [ams -> lon]\nvary: {streams: 4}", "x.yaml:2: vary: there is nothing to compare"),
        ("paths: [ams -> lon]\nvary: {stream: [1, 2]}", "Did you mean 'streams'"),
        ("paths: [ams -> lon]\nvary: {streams: [1, 99]}", "99 is out of range"),
        ("paths: [ams -> lon]\nvary: {protocol: [tcp, udp]}", "in the variant 'UDP'"),
        ("paths: [ams -> lon]\nvary: {streams: [1, 2]}\nvariants: {x: {streams: 3}}", "also under `vary`"),
        ("paths: [ams -> lon]\nvary: {streams: [1, 2]}\nrepeats: 101", "Use 1 to 100"),
        (f"paths: [ams -> lon]\nvary: {{streams: {[1] * 900}, dscp: {[0] * 900}}}", "810,000 variants"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_bad_file_is_refused_with_its_cause(text, error):
    with pytest.raises(MeshglassError) as raised:
        read(text)

    assert error in str(raised.value)


def from_flags(file=None, paths=(), vary=(), settings=(), **simple):
    return read(written(file, paths, vary, settings, **simple)[0]).design


def test_flags_are_laid_over_a_file(tmp_path):
    (file := tmp_path / "x.yaml").write_text(EVERYTHING, encoding="utf-16")

    design = from_flags(file, vary=["dscp=0, 8,"], settings=["Window=1MiB"], repeats=3, name=None)

    assert (design.name, design.repeats, list(design.factors)) == (
        "Zürich: 🚀 #1",
        3,
        ["variant", "ip_version", "dscp"],
    )
    assert {(one.spec.window_bytes, one.spec.dscp) for one in design.variants} == {(2**20, 0), (2**20, 8)}
    assert json.loads(written(file, (("lon", "par"),), (), ())[0])["paths"] == [["lon", "par"]]


@pytest.mark.parametrize(
    ("vary", "error"),
    [
        ([], "give a file, or flags"),
        (["cubic,bbr"], "takes the form"),
        (["streams=1,2", "streams=4"], "twice"),
        (["bandwidth=1,500Mbps"], "one level or two"),
        (["duration=1s,2s"], "both --set and --vary"),
    ],
)
def test_unclear_flags_are_refused(vary, error):
    with pytest.raises(MeshglassError, match=error):
        from_flags(paths=(("ams", "lon"),), vary=vary, settings=["duration=5s"])


def test_each_round_runs_everything_once_in_an_order_that_favours_no_variant():
    design = read("paths: [ams <-> lon]\nvary: {streams: [1, 2, 4]}\nrepeats: 100").design

    trials = trials_of(design)

    blocks = [[t.variant for t in block] for _, block in groupby(trials, lambda t: (t.round, t.source))]
    assert [sorted(block) for block in blocks] == [[0, 1, 2]] * 200
    orders = Counter(map(tuple, blocks))
    assert (len(orders), min(orders.values()) >= 20) == (6, True)
    assert trials == trials_of(design) != trials_of(msgspec.structs.replace(design, seed=8))


def test_cost_counts_whole_slots_the_calendars_load_and_each_variants_rate():
    design = read("paths: [ams -> lon]\nvary: {bandwidth: [default, 1Gbps]}\nrepeats: 5").design

    def cost(*load):
        return estimate(design, {("ams", "lon"): Load(*load)})

    idle, half_busy = cost(8e9, "measured"), cost(8e9, "measured", 0.5)
    assert (idle.runs, idle.slots_s, idle.time_s, half_busy.time_s) == (10, 220, 225, 445)
    assert (idle.bytes, excesses(idle), cost().bytes) == (5 * 10 * 9e9 / 8, [], None)
    assert "over the limit of 20 TB" in excesses(cost(4e12, "interface"))[0]


def failed(code):
    return Result(outcome="failed", error="why", error_code=code)


@pytest.mark.parametrize(
    ("result", "heard", "awaited_s", "tries", "status"),
    [
        (Result(outcome="measured", throughput_bps=0), False, 0, 1, "done"),
        (None, True, limits.RESULT_WAIT_S - 1, 1, None),
        (None, True, limits.RESULT_WAIT_S, 2, "waiting"),
        (None, True, limits.RESULT_WAIT_S, 3, "missed"),
        (failed("connect_failed"), False, 0, 1, None),
        (failed("connect_failed"), True, 0, 2, "waiting"),
        (failed("connect_failed"), True, 0, 3, "failed"),
        (failed("run_broken"), True, 0, 1, "waiting"),
        (failed("run_broken"), True, 0, 2, "failed"),
        (failed("timed_out"), True, 0, 1, "failed"),
    ],
)
def test_only_what_may_not_be_the_variants_fault_is_tried_again(result, heard, awaited_s, tries, status):
    outcome = outcome_of(Seen(result, False, heard, awaited_s), tries, under_way=True)

    assert (outcome and outcome.status) == status
