import json
import re
import socket

import pytest

from probes import units
from probes.errors import MeshglassError
from probes.mesh.model import Limits, ThroughputSpec
from probes.mesh.preview import differences, load_by_host
from probes.mesh.reader import parse_mesh, read_mesh_text
from tests.support import ROOT, meshglass

CAMPUS = """\
name: Campus
hosts:
  ams: {address: 192.0.2.10, label: Zürich, site: AMS, local: true}
  lon: 192.0.2.20
  far: {address: ps.example.net, agent: false}
tests:
  owamp: {kind: latency, mesh: all, every: 60s}
  bulk: {kind: throughput, mesh: [ams, lon], every: 4h, duration: 10s, bandwidth: 1Gbps}
  path: {kind: trace, from: [ams], to: [lon, far], every: 10m}
  ping: {kind: rtt, mesh: all, every: 5m}
grids:
  loss: {test: owamp, metric: loss, warning: 0.01%, critical: 0.1%, window: 15m, confirm: 2}
  speed: {test: bulk, metric: throughput, warning: 800Mbps, critical: 100Mbps}
"""
ABC = "hosts: {a: 192.0.2.1, b: 192.0.2.2, c: 192.0.2.3}\n"


def pairs(test):
    mesh = parse_mesh(f"{ABC}tests: {{t: {{kind: rtt, {test}}}}}").mesh
    return " ".join(path.source + path.dest for path in mesh.paths(mesh.tests["t"]))


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("mesh: all", "ab ac ba bc ca cb"),
        ("mesh: [a, c]", "ac ca"),
        ("mesh: all, direction: one-way", "ab ac bc"),
        ("from: a, to: [b, c]", "ab ac"),
        ("from: a, to: all, direction: both", "ab ba ac ca"),
        ("from: [a, b], to: [a, b]", "ab ba"),
        ("mesh: all, exclude: [[a, b], [c, a]]", "ac ba bc cb"),
    ],
)
def test_shapes_of_mesh(test, expected):
    assert pairs(test) == expected


def test_tests_with_no_grid_get_their_own():
    grids = parse_mesh(CAMPUS).mesh.grids

    assert list(grids) == ["loss", "speed", "path-route", "ping-loss", "ping-rtt"]
    assert (grids["loss"].limits, grids["loss"].stale_after_s) == (Limits(0.01, 0.1), 180)
    assert grids["speed"].limits == Limits(800, 100)


def test_every_throughput_setting():
    settings = (
        "streams: 4, window: 4MiB, mss: 1400, congestion: BBR, pacing: 900M, omit: 2s, zero-copy: yes, dscp: scavenger"
    )

    spec = parse_mesh(CAMPUS.replace("duration: 10s", settings)).mesh.tests["bulk"].spec

    assert spec == ThroughputSpec(10, 1e9, "tcp", 4, 4 * 2**20, 1400, "bbr", 9e8, 2, True, 8)
    assert spec.slot_s == 22


def test_ip_versions_are_separate_tests_and_grids():
    reading = parse_mesh(
        """hosts: {a: [192.0.2.1, "2001:db8::1"], b: {address: 192.0.2.2, address6: "2001:db8::2"}, c: 192.0.2.3}
tests: {t: {kind: latency, mesh: all, ip_version: both}}
grids: {g: {test: t}}"""
    )
    mesh = reading.mesh

    assert {name: grid.test for name, grid in mesh.grids.items()} == {"g": "t", "g-v6": "t-v6"}
    assert [path.ip_version for path in mesh.paths(mesh.tests["t"])] == [4] * 6
    assert mesh.paths(mesh.tests["t-v6"]) == [("a", "b", 6), ("b", "a", 6)]
    assert "t-v6 skips 4 pairs" in reading.warnings[0]


def test_the_last_matching_override_wins_and_inherits_the_rest():
    overrides = "overrides: [{to: far, critical: 5%}, {from: lon, to: far, warning: 0.05%}]"
    grid = parse_mesh(CAMPUS.replace("confirm: 2", overrides)).mesh.grids["loss"]

    assert grid.override_for("ams", "far").limits == Limits(0.01, 5)
    assert grid.override_for("lon", "far").limits == Limits(0.05, 0.1)
    assert grid.override_for("far", "lon") is None


@pytest.mark.parametrize(
    ("parse", "texts", "value"),
    [
        (units.parse_bps, ["1Gbps", "1 Gbit/s", "1000 mbps", "1G", "1 Gb/s", "1GBPS", "1e9 bps", "1\u00a0Gbit/s"], 1e9),
        (units.parse_seconds, ["4h", "4 hours", "240m", "3h 60min", "4H", "14400s"], 14400),
        (units.parse_percent, ["0.1 %", ".1%", "1000ppm", "0.1 percent"], 0.1),
        (units.parse_bytes, ["4MiB", "4 MB", "4096k", "4194304", "4m"], 4 * 2**20),
        (units.parse_dscp, ["scavenger", "CS1", "8"], 8),
        (units.parse_ms, ["25ms", "0.025s", "25000 µs"], 25),
    ],
)
def test_units_as_people_write_them(parse, texts, value):
    assert [parse(text) for text in texts] == [value] * len(texts)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("every: 60s", "evry: 60s", "7: tests.owamp.evry: unknown key 'evry'. Did you mean 'every'?"),
        ("[ams, lon]", "[ams, lom]", "8: tests.bulk.mesh: unknown host 'lom'. Did you mean 'lon'?"),
        ("kind: rtt", "kind: ping", "10: tests.ping.kind: 'ping' is a tool, not a kind. Did you mean 'rtt'?"),
        ("test: bulk", "test: bluk", "13: grids.speed.test: unknown test 'bluk'. Did you mean 'bulk'?"),
        ("warning: 0.01%", "warning: 0.01", "12: grids.loss.warning: '0.01' needs a unit"),
        ("0.01%", '"0,01%"', "12: grids.loss.warning: '0,01%' has a comma"),
        ("1Gbps", "1 GB/s", "8: tests.bulk.bandwidth: '1 GB/s' reads as bytes"),
        ("800Mbps", "80Mbps", "13: grids.speed.warning: lower throughput is worse"),
        ("every: 60s", "every: 1s", "7: tests.owamp.every: 1s is out of range. Use 5 s to 1 h."),
        ("every: 60s", "duration: 60s", "7: tests.owamp.duration: a latency test has no 'duration'"),
        ("metric: loss", "metric: throughput", "12: grids.loss.metric: unknown latency metric"),
        ("192.0.2.20", "192.0.2.300", "4: hosts.lon: '192.0.2.300' is not an IP address or a host name"),
        ("192.0.2.20", "--help", "4: hosts.lon: '--help' is not an IP address"),
        ("  lon:", "  ams:", "4: hosts.ams: this is already given on line 3"),
        ("  lon:", "  l/n:", "4: hosts.l/n: a name is part of a URL"),
        ("  lon:", "\tlon:", "4: not valid YAML"),
        ("[ams, lon]", "[ams]", "8: tests.bulk: this has no pair to measure"),
        ("bandwidth: 1Gbps", "protocol: udp", "8: tests.bulk: a UDP test does not slow down by itself"),
        ("duration: 10s", "window: 4Mb", "8: tests.bulk.window: '4Mb' is not a size in bytes"),
        ("duration: 10s", "protocol: udp, mss: 1400", "8: tests.bulk.mss: 'mss' cannot be set with"),
        ("duration: 10s", "tool: nuttcp, omit: 2s", "8: tests.bulk.omit: 'omit' cannot be set with nuttcp"),
        ("every: 60s", "dscp: 64", "7: tests.owamp.dscp: '64' is not a DSCP"),
        ("kind: rtt", "kind: dns", "10: tests.ping: the key 'query' is missing"),
        ("kind: rtt", "kind: plugin, plugin: /bin/sh", "10: tests.ping.plugin: '/bin/sh' is not a name"),
        ("every: 4h", "every: 30s", "8: tests.bulk.every: 30 s cannot be met"),
    ],
)
def test_an_error_gives_file_line_key_and_what_to_do(old, new, message):
    with pytest.raises(MeshglassError, match=re.escape(f"campus.yaml:{message}")):
        parse_mesh(CAMPUS.replace(old, new), "campus.yaml")


@pytest.mark.parametrize(
    "saved",
    [
        CAMPUS.encode("utf-8-sig"),
        CAMPUS.encode("utf-16"),
        CAMPUS.encode("cp1252"),
        CAMPUS.replace("\n", "  \r\n\r\n").encode(),
        CAMPUS.replace("kind: latency", "Kind: Latency").replace("hosts", "HOSTS").replace("[ams]", "[AMS]").encode(),
        f"---\n{CAMPUS}---\n".encode(),
        f"```yaml\n{CAMPUS}```\n".replace(" ", "\u00a0").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved, tmp_path):
    (tmp_path / "mesh").write_bytes(saved)

    assert parse_mesh(read_mesh_text(tmp_path / "mesh")) == parse_mesh(CAMPUS)


def test_yaml_does_not_reinterpret_names():
    assert list(parse_mesh("hosts: {no: 192.0.2.1, 010: 192.0.2.2}").mesh.hosts) == ["no", "010"]


def test_anchors_and_merges():
    mesh = parse_mesh(f"x-often: &often {{every: 5s, mesh: all}}\n{ABC}tests: {{t: {{<<: *often, kind: rtt}}}}").mesh

    assert mesh.tests["t"].every_s == 5


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        "hosts: &a {<<: *a}",
        "x0: &x0 [a]\n" + "".join(f"x{n + 1}: &x{n + 1} [{f'*x{n}, ' * 9}]\n" for n in range(12)),
        "hosts:\n" + "".join(f"  h{n}: 192.0.2.1\n" for n in range(1001)),
    ],
    ids=["deep", "circular", "expanding", "many hosts"],
)
def test_input_past_a_limit_is_refused(text):
    with pytest.raises(MeshglassError, match=r"limit|depth|refers to itself"):
        parse_mesh(text)


def test_planning_resolves_no_name(monkeypatch):
    monkeypatch.delattr(socket, "getaddrinfo")

    load = load_by_host(parse_mesh(CAMPUS).mesh)

    assert (load["ams"].streams, load["ams"].packets_per_s) == (4, 40)
    assert load["ams"].throughput_share == 2 * 20 / 14400


def test_plan_as_json_holds_addresses_as_written(tmp_path):
    (tmp_path / "mesh.yaml").write_text(CAMPUS)

    plan = json.loads(meshglass("plan", tmp_path / "mesh.yaml", "--json").stdout)

    assert plan["tests"]["path"]["pairs"] == [["192.0.2.10", "192.0.2.20"], ["192.0.2.10", "ps.example.net"]]
    assert plan["warnings"] == ["test ping cannot run 2 pairs with no agent at the source: far -> ams, far -> lon"]


def test_the_difference_names_what_changes():
    changed = CAMPUS.replace("0.1%", "1%").replace("  ping: {kind: rtt, mesh: all, every: 5m}\n", "")

    assert differences(parse_mesh(CAMPUS).mesh, parse_mesh(changed).mesh) == [
        "- test ping",
        "- grid ping-loss",
        "- grid ping-rtt",
        "~ grid loss: critical 0.1 -> 1.0",
        "- stop measuring 6 pairs; their history is kept",
    ]


def test_every_mesh_in_the_docs_is_valid():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    blocks = [block for page in pages for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    meshes = [parse_mesh(block).mesh for block in blocks if "hosts:" in block]

    assert meshes
    assert all(mesh.tests for mesh in meshes)
