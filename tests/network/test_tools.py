"""Real tools on loopback, against servers that the tests start."""

import json
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import dns.message
import dns.rcode
import dns.rrset
import psutil
import pytest

from benchmarks.running import MESHGLASS, clean_environment
from probes.addresses import free_port
from probes.errors import ProbeError
from probes.mesh.model import DnsSpec, HttpSpec, PluginSpec, RttSpec, ThroughputSpec, TraceSpec
from probes.results import MAX_OUTPUT_LENGTH
from probes.tools.http_get import MAX_BODY_BYTES
from probes.tools.measure import run_tool, serve
from probes.tools.parsers import parse_output
from tests.support import eventually, meshglass, real_owampd, run

HERE = "127.0.0.1"
CHECK_DUMMY = "/usr/lib/nagios/plugins/check_dummy"


def listening(port):
    """Without connecting, which would use up a one-off server."""
    return any(one.laddr.port == port and not one.raddr for one in psutil.net_connections())


@pytest.mark.parametrize(
    ("tool", "reverse", "settings"),
    [
        ("iperf3", False, {"streams": 2, "congestion": "cubic", "mss_bytes": 1200, "dscp": 8, "zero_copy": True}),
        ("iperf3", True, {"protocol": "udp", "window_bytes": 200_000}),
        ("iperf2", False, {"streams": 2, "congestion": "cubic", "dscp": 8}),
        ("iperf2", False, {"protocol": "udp"}),
        ("iperf2", True, {}),
        ("nuttcp", True, {"streams": 2, "dscp": 8}),
        ("nuttcp", False, {"protocol": "udp"}),
    ],
)
def test_throughput_against_our_own_one_off_server(tool, reverse, settings):
    spec, port = ThroughputSpec(duration_s=1, bandwidth_bps=20e6, tool=tool, **settings), free_port([HERE])
    with ThreadPoolExecutor() as pool:
        server = pool.submit(serve, spec, HERE, port, 15)
        eventually(lambda: listening(port), True, 10)
        result = run_tool(spec, HERE, port=port, reverse=reverse)
        server.result(timeout=5)

    assert (result.outcome, result.protocol) == ("measured", spec.protocol), result.output
    # The amount, not the rate: how long it took is up to the machine.
    assert 5e6 < result.throughput_bps * result.duration_s < 40e6
    assert (result.sent is not None) == (spec.protocol == "udp")
    assert parse_output(tool, result.output)[0].throughput_bps == result.throughput_bps
    if spec.congestion:
        assert result.congestion == "cubic"
        assert None not in (result.intervals[0].window_bytes, result.intervals[0].rtt_ms)
    if tool == "iperf3":
        assert None not in (result.intervals[0].cpu_percent, result.sender_cpu_percent, result.receiver_cpu_percent)


@pytest.mark.parametrize("tool", ["iperf3", "iperf2", "nuttcp"])
def test_a_failed_run_keeps_its_command_and_output(tool):
    result = run_tool(ThroughputSpec(1, 1e6, tool=tool), HERE, port=free_port([HERE]))

    assert (result.error_code, result.throughput_bps) == ("connect_failed", None)
    assert HERE in result.command
    assert "refused" in result.output


@pytest.mark.parametrize("tool", ["iperf3", "iperf2", "nuttcp"])
def test_a_server_whose_port_is_taken_says_so(tool):
    with socket.create_server((HERE, 0)) as taken, pytest.raises(ProbeError, match="in use"):
        serve(ThroughputSpec(tool=tool), HERE, taken.getsockname()[1], 2)


def test_a_setting_that_the_tool_lacks_stops_the_run():
    result = run_tool(ThroughputSpec(tool="nuttcp", omit_s=1), HERE, port=free_port([HERE]))

    assert (result.error_code, result.command) == ("unsupported", None)


def test_ping_with_padding_and_dscp():
    result = run_tool(RttSpec(5, 0.01, padding_bytes=1000, dscp=46), HERE)

    assert (result.sent, result.lost, result.reordered, result.conditional_loss_percent) == (5, 0, 0, None)
    assert result.ipdv_ms is not None
    assert "1008 bytes from" in result.output


@pytest.mark.parametrize("tool", ["traceroute", "tracepath"])
def test_a_trace_reaches_this_host(tool):
    result = run_tool(TraceSpec(max_hops=2, tool=tool), HERE)

    assert (result.hops, result.reached, result.path_mtu is not None) == ([[HERE]], True, tool == "tracepath")


@pytest.fixture(scope="module")
def responder():
    ports = {"owamp": free_port([HERE]), "twamp": free_port([HERE]), "twamp-light": free_port([HERE])}
    argv = [MESHGLASS, "responder", "--listen", HERE, *(f"--{tool}-port={port}" for tool, port in ports.items())]
    with subprocess.Popen(argv, env=clean_environment(), stdout=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: all(map(listening, ports.values())), True, 15)
            yield ports
        finally:
            process.terminate()


@pytest.mark.parametrize("tool", ["twamp", "twamp-light"])
def test_twamp(tool, responder):
    result = run_tool(RttSpec(10, 0.01, tool=tool), HERE, port=responder[tool])

    assert (result.kind, result.sent, result.lost) == ("rtt", 10, 0), result.error


def probe_both_ways(tool, port):
    options = ["--count", 20, "--interval", "10ms", "--dscp", "scavenger", "--padding", 50, "--json"]
    results = json.loads(meshglass("probe", tool, f"localhost:{port}", "-4", *options).stdout)

    assert [(one["source"], one["dest"], one.get("sent"), one.get("lost")) for one in results] == [
        (HERE, "localhost", 20, 0),
        ("localhost", HERE, 20, 0),
    ], results
    return results


def test_probe_owamp_measures_both_directions(responder):
    probe_both_ways("owamp", responder["owamp"])


@pytest.mark.skipif(not (shutil.which("owping") and shutil.which("owampd")), reason="owping is not on PATH")
def test_probe_owping_runs_the_real_program():
    with real_owampd(HERE) as port:
        there, back = probe_both_ways("owping", port)

    assert (there["command"][:2], back["command"][:2]) == (["owping", "-t"], ["owping", "-f"])
    assert "output" not in there


@contextmanager
def name_server(rcode, address=None):
    def answer():
        data, client = udp.recvfrom(2000)
        reply = dns.message.make_response(dns.message.from_wire(data))
        reply.set_rcode(rcode or 0)
        if address:
            reply.answer.append(dns.rrset.from_text(reply.question[0].name, 60, "IN", "A", address))
        udp.sendto(b"junk" if rcode is None else reply.to_wire(), client)

    with socket.socket(type=socket.SOCK_DGRAM) as udp, ThreadPoolExecutor() as pool:
        udp.bind((HERE, 0))
        udp.settimeout(10)
        pool.submit(answer)
        yield udp.getsockname()[1]


@pytest.mark.parametrize(
    ("rcode", "address", "status", "answer"),
    [
        (dns.rcode.NOERROR, "192.0.2.7", "ok", "NOERROR: 192.0.2.7"),
        (dns.rcode.NOERROR, None, "warning", "no A record"),
        (dns.rcode.NXDOMAIN, None, "critical", "NXDOMAIN"),
        (dns.rcode.REFUSED, None, "critical", "REFUSED"),
        (None, None, "critical", "cannot be read"),
    ],
)
def test_dns_answers(rcode, address, status, answer):
    with name_server(rcode, address) as port:
        result = run_tool(DnsSpec("www.example.test", port=port), HERE, local=HERE)

    assert (result.outcome, result.status, result.time_ms is None) == ("measured", status, rcode is None)
    assert answer in result.answer
    assert parse_output("dns", result.output)[0].time_ms == result.time_ms


@pytest.mark.parametrize(("spec", "kind"), [(DnsSpec("a.test"), socket.SOCK_DGRAM), (HttpSpec(), socket.SOCK_STREAM)])
def test_silence_and_refusal_are_critical_but_our_own_fault_is_a_failure(spec, kind):
    with socket.socket(type=kind) as mute:
        mute.bind((HERE, 0))
        port = mute.getsockname()[1]
        if kind == socket.SOCK_STREAM:
            mute.listen()
        silent = run_tool(spec, HERE, port=port, deadline_s=0.2)
    refused = run_tool(spec, HERE, port=port)
    unbound = run_tool(spec, HERE, port=port, local="192.0.2.77")

    assert (silent.status, silent.answer, silent.time_ms) == ("critical", "no answer in 0.2 s", None)
    assert (refused.status, refused.answer, refused.time_ms) == ("critical", "Connection refused", None)
    assert (unbound.error_code, unbound.status) == ("socket_error", None)


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Host"], self.client_address[0]))
        with suppress(OSError):
            if self.path == "/junk":
                self.wfile.write(b"SSH-2.0\r\n")
                return
            self.send_response({"/moved": 302, "/broken": 503}.get(self.path, 200))
            self.send_header("Location", "/")
            self.send_header("Set-Cookie", "secret")
            if self.path == "/short":
                self.send_header("Content-Length", "50")
            self.end_headers()
            self.wfile.write(b"x" * (2 * MAX_BODY_BYTES if self.path == "/huge" else 5))
            for _ in range(100 if self.path == "/drip" else 0):
                time.sleep(0.05)
                self.wfile.write(b"x")

    def log_message(self, *_):
        pass


@contextmanager
def web_server(context=None):
    with ThreadingHTTPServer((HERE, 0), Site) as server:
        server.asked = []
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("path", "status", "answer", "size"),
    [
        ("/", "ok", "200 OK", 5),
        ("/moved", "ok", "302 Found", 5),
        ("/broken", "critical", "503 Service Unavailable", 5),
        ("/huge", "ok", "200 OK", MAX_BODY_BYTES),
        ("/short", "critical", "200 OK, but the body ended 45 bytes early", 5),
        ("/drip", "critical", "the answer did not end in 0.7 s", None),
        ("/junk", "critical", "the answer is not valid HTTP (BadStatusLine)", None),
    ],
)
def test_http_asks_once_and_reads_within_bounds(path, status, answer, size):
    with web_server() as server:
        spec = HttpSpec(path=path, port=server.server_port)
        result = run_tool(spec, "localhost", ip_version=4, local="127.0.0.2", deadline_s=0.7)

    assert (result.status, result.answer, result.values.get("bytes")) == (status, answer, size)
    assert server.asked == [(path, f"localhost:{spec.port}", "127.0.0.2")]
    assert result.values["connect_ms"] <= result.values["first_byte_ms"] <= (result.time_ms or 700)
    assert "secret" not in result.output


def test_https_checks_the_certificate_against_the_name_as_written(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    run(*request.split(), "-keyout", key, "-out", certificate, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    with web_server(context) as server:
        spec = HttpSpec("https", port=server.server_port)
        untrusted = run_tool(spec, "localhost", ip_version=4)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        by_name, by_address = run_tool(spec, "localhost", ip_version=4), run_tool(spec, HERE)

    assert (by_name.status, by_address.status, untrusted.status) == ("ok", "critical", "critical")
    assert by_name.values["tls_ms"] > 0
    assert "mismatch" in by_address.answer


def test_probe_runs_a_plugin_from_a_policy(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text(f'plugins:\n  slow: [{CHECK_DUMMY}, "1", "{{address}} lags|lag=2.5s"]\n')

    done = meshglass("probe", "plugin", HERE, "--plugin", "slow", "--policy", policy, "--json", "--raw")

    (result,) = json.loads(done.stdout)
    assert (result["status"], result["answer"], result["values"]) == ("warning", f"WARNING: {HERE} lags", {"lag": 2.5})
    assert "lag=2.5s" in result["output"]


def test_a_plugin_that_the_policy_does_not_name_is_not_run():
    result = run_tool(PluginSpec("check_dummy"), HERE, plugins={"other": [CHECK_DUMMY, "0"]})

    assert (result.error_code, result.command) == ("refused", None)


def script(code, **options):
    return run_tool(PluginSpec("it"), HERE, plugins={"it": [sys.executable, "-S", "-u", "-c", code]}, **options)


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_a_hung_tool_is_ended_with_a_child_that_left_its_group():
    child = "import subprocess, time; print(subprocess.Popen(['sleep', '30'], start_new_session=True).pid)"

    result = script(f"{child}; time.sleep(30)", deadline_s=1.5)

    assert result.error_code == "timed_out"
    eventually(lambda: alive(int(result.output)), False, 5)


def test_a_child_left_holding_the_pipe_neither_delays_the_result_nor_survives():
    result = script("import subprocess; print(subprocess.Popen(['sleep', '30']).pid)", deadline_s=10)

    assert result.status == "ok"
    eventually(lambda: alive(int(result.answer)), False, 5)


def test_long_output_keeps_both_ends_and_no_nul():
    result = script("print('first\\0 ' + 'x' * 500_000 + ' last')")

    assert len(result.output) <= MAX_OUTPUT_LENGTH
    assert (result.output.split()[0], result.output.split()[-1], result.answer[:5]) == ("first", "last", "first")
    assert "\0" not in result.answer


def test_an_iperf2_stream_that_ends_late_is_pointed_out():
    ends = "".join(
        f"[  {n}] local 127.0.0.1 port 4671{n} connected with 127.0.0.1 port 5001\n"
        f"[  {n}] 0.0000-{end} sec  1375060 Bytes  5458044 bits/sec\n"
        for n, end in ((1, "2.0155"), (2, "1.0152"))
    )

    assert "1.0 s after another" in parse_output("iperf2", ends)[0].warning
