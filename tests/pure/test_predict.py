"""The TCP models against published figures, the command, and the way from measurements to their inputs."""

import json
import random

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from alerts.diagnosis import cost
from meshglass.cli.predict import predict as command
from probes.errors import MeshglassError
from probes.facts import Facts, Interface
from probes.mesh.model import Path, ThroughputSpec
from probes.predict import models
from probes.predict.answer import answer, bearable_loss
from probes.predict.basis import Forecast, Known, NoForecast, Probed, basis_of, forecast
from probes.predict.models import Conditions, mathis_bps, mean_bps, predict
from probes.predict.question import FIELDS, read_question
from probes.simulation import throughput

TUNED = Facts(
    interfaces=(Interface("eth0", 10e9, 1500),), tcp_read_max_bytes=2**28, tcp_write_max_bytes=2**27, congestion="reno"
)
KNOWN = Known(
    path=Path("a", "b", 4),
    spec=ThroughputSpec(omit_s=2),
    there=Probed("owamp", 60, 36000, 36, 2, 30),
    back=Probed("owamp", 60, 36000, 0, 0, 20),
    sender=TUNED,
    receiver=TUNED,
)


def asked(**texts):
    return answer(*read_question(texts))


def test_mathis_gives_the_reference_figure():
    assert mathis_bps(1460, 50, 0.000046) == pytest.approx(42e6, rel=0.01)


def test_diagnosis_and_simulation_use_the_same_model():
    assert cost.mathis_bps is throughput.mathis_bps is mathis_bps


def test_the_command_prints_the_reference_figure():
    arguments = ["--rtt", "50ms", "--loss", "0.0046%", "--mss", "1460"]

    found = json.loads(CliRunner().invoke(command, [*arguments, "--json"]).output)

    assert (found["throughput_bps"], found["limited_by"]) == (pytest.approx(42.2e6, rel=0.001), "loss")
    assert CliRunner().invoke(command, arguments).output.startswith("42.2 Mbit/s, limited by loss\n")


@pytest.mark.parametrize(
    ("texts", "mbps", "limited_by", "model"),
    [
        ({"rtt": "100ms", "window": "12500000"}, 1000, "window", "window"),
        ({"rtt": "100ms", "window": "12500000", "streams": "4", "loss": "0"}, 4000, "window", "window"),
        ({"rtt": "1s", "window": "4GiB"}, 8590, "window", "window"),
        ({"rtt": "1ms", "mss": "1448", "capacity": "1Gbps", "window": "4MiB"}, 941.5, "capacity", "capacity"),
        ({"rtt": "1ms", "mss": "8948", "capacity": "10Gbps"}, 9900, "capacity", "capacity"),
        ({"rtt": "1ms", "capacity": "10Gbps", "cap": "2Gbps"}, 2000, "capacity", "cap"),
        ({"rtt": "50ms", "loss": "0.0046%", "streams": "8", "capacity": "1Gbps"}, 337.5, "loss", "mathis"),
        # 1.054 x (0.1 / 1e-6)^0.75 segments a round trip
        ({"rtt": "100ms", "loss": "1ppm", "congestion": "cubic"}, 692.2, "loss", "cubic"),
        ({"rtt": "10ms", "loss": "1%", "congestion": "cubic"}, 14.3, "loss", "mathis"),
        # 11680 bits / (0.1 x sqrt(0.1 / 3) + 0.3 x 3 x sqrt(0.15 / 8) x 0.05 x 1.08) s
        ({"rtt": "100ms", "loss": "5%"}, 0.4688, "loss", "padhye"),
        ({"rtt": "50ms", "loss": "2%", "congestion": "bbr", "capacity": "1Gbps"}, 930.3, "capacity", "bbr"),
        ({"rtt": "50ms", "loss": "100%", "congestion": "bbr", "capacity": "1Gbps"}, 0, "loss", "padhye"),
    ],
)
def test_the_lowest_limit_holds(texts, mbps, limited_by, model):
    found = asked(**texts)

    assert (found.throughput_bps / 1e6, found.limited_by, found.model) == (pytest.approx(mbps, 1e-3), limited_by, model)


@pytest.mark.parametrize("congestion", ["reno", "cubic"])
def test_more_loss_or_distance_never_gives_more(congestion):
    chance = random.Random(1)
    for _ in range(500):
        path = Conditions(
            rtt_ms=10 ** chance.uniform(-1, 3), loss=10 ** chance.uniform(-8, -0.1), congestion=congestion
        )
        for worse in (replace(path, loss=path.loss * 1.1), replace(path, rtt_ms=path.rtt_ms * 1.1)):
            assert predict(worse).throughput_bps < predict(path).throughput_bps


@pytest.mark.parametrize("rtt_ms", [0.2, 5, 200])
def test_there_is_no_step_where_timeouts_begin_to_count(rtt_ms):
    below, above = (predict(Conditions(rtt_ms=rtt_ms, loss=loss)) for loss in (0.01, 0.010001))

    assert (below.model, above.model) == ("mathis", "padhye")
    assert above.throughput_bps == pytest.approx(below.throughput_bps, rel=0.01)


def test_the_bearable_loss_gives_the_rate_aimed_at():
    path = Conditions(rtt_ms=50)

    assert bearable_loss(path, 42.183e6) == pytest.approx(0.000046, rel=0.001)


def test_buffers_are_sized_for_the_capacity():
    found = asked(rtt="100ms", window="1MiB", capacity="1Gbps")

    assert found.window_needed_bytes == pytest.approx(12.5e6 * 1460 / 1538, abs=1)
    assert found.sysctl[0] == f"net.ipv4.tcp_rmem = 4096 131072 {2**25}"
    assert asked(rtt="100ms", window="16MiB", capacity="1Gbps").sysctl == []


def test_advice_never_lowers_the_default_buffers():
    assert asked(rtt="50ms", loss="0.0046%").sysctl == []
    assert asked(rtt="5ms", window="64KiB", capacity="1Gbps").sysctl[0].endswith(f" {2**23}")


def test_ten_terabytes_at_a_gigabit_take_22_hours():
    assert asked(rtt="10ms", cap="1Gbps").transfer_s == pytest.approx(80_000, abs=1)
    assert asked(rtt="10ms", loss="100%").transfer_s is None


def test_slow_start_costs_a_short_transfer_most():
    path = Conditions(rtt_ms=200)

    assert models.transfer_s(path, 1e9, 1e6) > 1
    assert 0.7e9 < mean_bps(path, 1e9, 10) < 0.85e9 < mean_bps(path, 1e9, 60) < 1e9


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        ({"rtt": ""}, "without the round trip"),
        ({"rtt": "50"}, "rtt: '50' needs a unit"),
        ({"rtt": "0ms"}, "rtt must be from"),
        ({"loss": "0.01"}, "loss: '0.01' needs a unit"),
        ({"loss": "101%"}, "more than 100%"),
        ({"loss": "1e-90%"}, "one packet in a trillion"),
        ({"loss": "0"}, "only a window or a capacity"),
        ({"loss": "20%", "congestion": "bbr", "capacity": "1Gbps"}, "above 15% loss"),
        ({"mss": "0"}, "mss must be from"),
        ({"streams": "0"}, "streams must be from"),
        ({"capacity": "1GB"}, "reads as bytes"),
        ({"congestion": "htcp"}, "no model of 'htcp'"),
        ({"size": "10Tb"}, "not a size in bytes"),
        ({"size": "-1TB"}, "size must be from"),
    ],
)
def test_bad_input_is_named(texts, words):
    with pytest.raises(MeshglassError, match=words):
        asked(**{"rtt": "50ms", "loss": "1%"} | texts)


def test_inputs_are_written_as_they_are_read():
    path = basis_of(replace(KNOWN, spec=ThroughputSpec(bandwidth_bps=2.5e8))).conditions()
    texts = {name: field.write(getattr(path, field.attribute)) for name, field in FIELDS.items() if name != "size"}

    assert read_question(texts)[0] == path
    assert (path.rtt_ms, path.loss, path.mss_bytes, path.window_bytes) == (50, 0.001, 1448, 2**26)


def test_a_wrong_clock_cancels_out():
    skewed = replace(KNOWN, there=KNOWN.there._replace(delay_ms=-10), back=KNOWN.back._replace(delay_ms=60))

    assert basis_of(skewed).conditions().rtt_ms == 50


def test_no_loss_seen_is_only_a_bound():
    basis = basis_of(replace(KNOWN, there=KNOWN.back))

    assert basis.inputs["loss"].doubtful
    assert basis.most_loss == pytest.approx(3 / 36000, rel=0.02)
    assert answer(basis.conditions(), 1e13, basis.most_loss).summary.startswith("At most ")


def test_one_burst_is_no_steady_loss():
    assert basis_of(replace(KNOWN, there=Probed("owamp", 60, 36000, 600, 600, 30))).conditions().loss == 0


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"there": None}, "loss"),
        ({"back": None}, "round trip"),
        ({"receiver": Facts()}, "capacity is not known"),
        ({"there": Probed("owamp", 60, 36000, 36000, 600, None), "ping": KNOWN.back._replace(test="ping")}, "every"),
    ],
)
def test_a_missing_input_gives_no_forecast(changes, words):
    found = forecast(replace(KNOWN, **changes))

    assert isinstance(found, NoForecast)
    assert words in found.why


def test_an_assumed_input_is_a_doubt():
    sure, unsure = forecast(KNOWN), forecast(replace(KNOWN, sender=Facts(), declared_bps=1e9))

    assert isinstance(sure, Forecast)
    assert (sure.limit.throughput_bps, sure.doubts) == (mathis_bps(1448, 50, 0.001), [])
    assert unsure.doubts == ["mss", "window", "congestion"]
    assert forecast(replace(KNOWN, congestion="htcp")).doubts == ["congestion"]
