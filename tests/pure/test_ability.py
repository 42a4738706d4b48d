"""A variant that a host cannot run is refused, with the reason and what mends it."""

import pytest
from msgspec.structs import replace

from probes.agent.messages import Task
from probes.agent.tasks import admitted
from probes.agent.terms import terms_of
from probes.centre.ability import why_not
from probes.errors import ProbeError
from probes.facts import Facts, Interface
from probes.mesh.model import Host, Mesh, Path, ThroughputSpec
from probes.policy import Policy

ADDRESSES = {"a": "192.0.2.1", "b": "192.0.2.2", "far": "192.0.2.3", "further": "192.0.2.4"}
MESH = Mesh(hosts={name: Host(name=name, label=name, ipv4=ip, agent=len(name) == 1) for name, ip in ADDRESSES.items()})
OLD = Facts(
    interfaces=(Interface("eth0", mtu=1500),),
    socket_read_max_bytes=4_000_000,
    socket_write_max_bytes=4_000_000,
    congestion="cubic",
    congestion_allowed=("cubic", "reno"),
    tools={"iperf3": "3.12"},
)
USUAL = replace(OLD, congestion_available=("bbr", "cubic", "reno"), congestion_usable=("cubic", "reno"), ecn=2)
PERMITTING = replace(USUAL, permits=("capture", "ecn"), tools={"iperf3": "3.12", "tcpdump": "4.99"})


def reasons(settings, a=USUAL, b=USUAL, path=("a", "b", 4)):
    return why_not(ThroughputSpec(**settings), MESH, Path(*path), {"a": a, "b": b})


def policy(tmp_path, text):
    (tmp_path / "policy.yaml").write_text(text)
    return Policy.load(tmp_path / "policy.yaml")


@pytest.mark.parametrize(
    ("runs", "refused", "words"),
    [
        ({"congestion": "reno"}, {"congestion": "bbr"}, "tcp_allowed_congestion_control='cubic reno bbr'"),
        ({"congestion": "cubic"}, {"congestion": "htcp"}, "modprobe tcp_htcp"),
        ({"window_bytes": 4_000_000}, {"window_bytes": 4_000_001}, "net.core.wmem_max=4000001"),
        ({"mss_bytes": 1460}, {"mss_bytes": 1461}, "ip link set eth0 mtu 1501"),
        ({"tool": "iperf3"}, {"tool": "iperf2"}, "apt-get install iperf"),
        ({"ecn": False}, {"ecn": True}, "permit: [ecn]"),
        ({"capture": False}, {"capture": True}, "permit: [capture]"),
    ],
)
def test_a_setting_is_refused_only_past_what_the_host_can_do(runs, refused, words):
    assert reasons(runs) == []
    assert reasons(refused)[0].startswith("a ") and words in reasons(refused)[0]


def test_a_permit_helps_only_with_the_privilege_and_the_program():
    both = {"ecn": True, "capture": True}

    assert reasons(both, a=PERMITTING) == []
    ecn, capture = reasons(both, a=replace(PERMITTING, permits_unusable=("capture", "ecn")))
    assert "CAP_NET_ADMIN" in ecn and "CAP_NET_RAW" in capture
    assert reasons(both, a=replace(PERMITTING, tools=USUAL.tools)) == ["a has no tcpdump: apt-get install tcpdump"]


def test_the_far_end_must_agree_to_ecn():
    (reason,) = reasons({"ecn": True}, a=PERMITTING, b=replace(PERMITTING, ecn=0))

    assert reason.startswith("b never agrees to ECN")


def test_an_agent_of_the_previous_release_is_refused_only_what_it_would_ignore():
    assert reasons({"congestion": "bbr", "closely": True}, a=OLD, b=OLD) == []
    assert reasons({"ecn": True, "capture": True}, a=PERMITTING, b=OLD) == []
    assert reasons({"ecn": True}, a=OLD) == ["a's agent is too old to set ECN: upgrade it"]
    assert reasons({"capture": True}, a=OLD) == ["a's agent is too old to keep a capture: upgrade it"]


def test_what_is_not_known_refuses_nothing():
    spec = ThroughputSpec(congestion="htcp", window_bytes=10**9, mss_bytes=8960, ecn=True)

    assert why_not(spec, MESH, Path("a", "b", 4), {}) == []


def test_a_path_needs_addresses_and_an_agent():
    assert "a has no IPv6 address" in reasons({}, path=("a", "b", 6))[0]
    assert "neither far nor further has an agent" in reasons({}, path=("far", "further", 4))[0]
    assert "a does not allow captures" in reasons({"capture": True}, path=("far", "a", 4))[0]


def test_a_policys_limits_reach_the_centre_for_the_peers_that_they_bind(tmp_path):
    rules = policy(tmp_path, "rules: [{from: 192.0.2.2, max_rate: 100Mbps, max_duration: 10s}, {from: any}]")
    a = replace(USUAL, allowances=terms_of(rules, {ip: {ip} for ip in ADDRESSES.values()}).allowances)

    assert reasons({"bandwidth_bps": 1e8}, a=a) == []
    assert "not an uncapped rate" in reasons({}, a=a)[0]
    assert "not 11 s" in reasons({"bandwidth_bps": 1e8, "duration_s": 11}, a=a)[0]
    assert reasons({"duration_s": 11}, a=a, path=("a", "far", 4)) == []


def test_the_host_itself_refuses_a_capture_whatever_the_centre_believes(tmp_path):
    ends = {"source": "a", "dest": "b", "local": "192.0.2.1", "peer": "192.0.2.2", "ip_version": 4}
    task = Task(test="", spec=ThroughputSpec(capture=True), every_s=0, outgoing=True, leads=True, **ends)

    assert admitted(task, policy(tmp_path, "permit: [capture]")) == task
    with pytest.raises(ProbeError, match=r"a refused: .*permit: \[capture\]"):
        admitted(task, policy(tmp_path, "permit: [ecn]"))


def test_the_host_itself_refuses_a_rate_beyond_its_policy(tmp_path):
    ends = {"source": "a", "dest": "b", "local": "192.0.2.1", "peer": "192.0.2.2", "ip_version": 4}
    task = Task(test="", spec=ThroughputSpec(bandwidth_bps=1e9), every_s=0, outgoing=True, leads=True, **ends)

    with pytest.raises(ProbeError, match=r"a refused: .* up to 100 Mbit/s, not 1 Gbit/s"):
        admitted(task, policy(tmp_path, "rules: [{from: any, max_rate: 100Mbps}]"))
