import socket
import threading

import pytest

from alerts import check_meshglass
from alerts.grids.ranges import Range
from alerts.monitoring.perfdata import perfdata, plugin_output
from probes.errors import MeshglassError
from probes.version import __version__
from tests.support import json_case, plugin


def test_ranges():
    inputs, expect = json_case("nagios-ranges.json")

    for one, alerts in zip(inputs, expect["alerts_in_order"], strict=True):
        if alerts == "error":
            with pytest.raises(MeshglassError, match=one["range"]):
                Range.parse(one["range"])
        else:
            assert Range.parse(one["range"]).alerts(one["value"]) is alerts, one


@pytest.mark.parametrize("text", ["", "@", ":", "nan", "1,5", "10%", "~"])
def test_what_is_not_a_range(text):
    with pytest.raises(MeshglassError):
        Range.parse(text)


def test_performance_data():
    inputs, expect = json_case("nagios-perfdata.json")
    keys = ("label", "value", "unit", "warning", "critical", "min", "max")

    assert [perfdata(*map(one.get, keys)) for one in inputs] == expect["perfdata_in_order"]


def test_users_text_cannot_start_performance_data_or_a_line():
    output = plugin_output("OK", "a|b\nc", ["x=1"], ["d|e"] + ["long" * 200] * 50)

    assert output.splitlines()[:2] == ["MESHGLASS OK - a¦b c | x=1", "d¦e"]
    assert len(output.encode()) <= 8192


def test_users_text_cannot_start_a_tag_or_outgrow_nagios():
    assert plugin_output("OK", "<b>1 < 2</b>") == "MESHGLASS OK - ‹b>1 < 2‹/b>\n"
    assert plugin_output("OK", "🙂" * 5000, ["x=1"]).encode()[1510:].endswith("🙂 | x=1\n".encode())
    assert len(plugin_output("OK", "🙂" * 5000, ["x=1"], ["🙂" * 900] * 9).encode()) <= 8192


@pytest.mark.parametrize(
    ("argv", "route"),
    [
        ("-g a|b -s x --warn 1", "/nagios/a%7Cb?source=x&warning=1"),
        ("--site a&b --count-critical 5%", "/nagios?site=a%26b&count-critical=5%25"),
        ("--incidents -g loss --acknowledged ok", "/nagios/loss?check=incidents&acknowledged=ok"),
        ("--query host=a%26b --missing critical", "/nagios?host=a%26b&missing=critical"),
    ],
)
def test_options_become_a_route(argv, route):
    assert check_meshglass.question(check_meshglass.read_options(["-u", "x", *argv.split()])) == route


def test_the_plugin_has_the_projects_version():
    assert __version__ == check_meshglass.VERSION


@pytest.mark.parametrize(
    ("argv", "reason"),
    [
        ([], "both -u URL and -g GRID"),
        (["--gird", "x"], "--gird not recognized"),
        (["-u", "meshglass", "-g", "x"], "must be a URL"),
        (["-u", "http://127.0.0.1:1", "-g", "x"], "Connection refused"),
        (["-u", "http://127.0.0.1:1", "-g", "x", "-t", "soon"], "'soon' is not a number"),
        (["-u", "http://127.0.0.1:1", "-g", "x", "-s", ""], "--source is empty"),
        (["-u", "http://127.0.0.1:1", "-g", "", "--host", "a"], "--grid is empty"),
        (["-u", "http://127.0.0.1:1", "--self", "--incidents"], "cannot be given together"),
        (["-u", "http://127.0.0.1:1", "-g", "x", "--token-file", "/no/such/file"], "cannot read /no/such/file"),
    ],
)
def test_a_mistake_or_a_dead_server_is_unknown(argv, reason):
    done = plugin(*argv)

    assert (done.returncode, done.stderr, done.stdout.count("\n")) == (3, "", 1)
    assert done.stdout.startswith("MESHGLASS UNKNOWN - ")
    assert reason in done.stdout


@pytest.mark.parametrize(
    ("answer", "reason"), [(b"", "timed out after 1 s"), (b"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nOK\n", "200")]
)
def test_a_silent_or_foreign_server_is_unknown(answer, reason):
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as client:
                client.sendall(answer)
                while client.recv(4096):
                    pass

        threading.Thread(target=serve, daemon=True).start()
        done = plugin("-u", f"http://127.0.0.1:{server.getsockname()[1]}", "-g", "x", "-t", "1")

    assert done.returncode == 3
    assert reason in done.stdout


def test_a_second_host_is_not_silently_dropped():
    with pytest.raises(check_meshglass.Unknown, match="give one --host"):
        check_meshglass.read_options(["--host", "a", "--host", "b"])
