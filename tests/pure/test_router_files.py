"""`routers:` in the mesh file, and `snmp:` in a host's policy."""

import pytest

from probes.errors import MeshglassError
from probes.mesh.document import MeshError
from probes.mesh.edits import MeshFile
from probes.mesh.preview import differences
from probes.mesh.reader import parse_mesh
from probes.mesh.routers import Export, Threshold
from probes.policy import Policy
from probes.routers.credentials import PollError, credentials_for

HOSTS = "hosts: {a: 192.0.2.1, far: {address: 192.0.2.2, agent: false}}\n"
SECRET = "s3cret-words"


def mesh(settings, more=""):
    return parse_mesh(f"{HOSTS}routers:\n  core: {{address: 198.51.100.1, agent: a, {settings}}}\n{more}").mesh


def policy(tmp_path, entries):
    (tmp_path / "policy.yaml").write_text(f"snmp: {entries}")
    return Policy.load(tmp_path / "policy.yaml")


def test_each_setting_comes_from_the_last_pattern_that_gives_it():
    rules = '{"XE-*": {speed: 2Gbps, errors: off}, xe-1: {utilisation: {critical: 50%}}, "em*": {ignore: yes}}'
    router = mesh(f"utilisation: {{warning: 60%, critical: 70%}}, interfaces: {rules}").routers["core"]

    one, other = router.rule_for("xe-1"), router.rule_for("ge-1")
    assert (one.speed_bps, one.utilisation, one.errors) == (2e9, Threshold(None, 50), Threshold())
    assert (other.speed_bps, other.utilisation, other.errors) == (None, Threshold(60, 70), Threshold(0.001, 0.01))
    assert router.rule_for("em0").ignore and not one.ignore


def test_flows_come_from_the_routers_own_address_unless_others_are_listed():
    listed = mesh("flows: {from: ['2001:DB8::1'], port: 9995, sampling: 100, inside: 192.0.2.0/24}")

    assert mesh("flows: true").routers["core"].flows == Export(sources=("198.51.100.1",))
    assert listed.routers["core"].flows == Export(
        sources=("2001:db8::1",), port=9995, sampling=100, inside=("192.0.2.0/24",)
    )


def test_a_change_to_a_router_is_a_change_to_apply():
    assert differences(mesh(""), mesh("every: 30s, window: 5m")) == ["~ router core: every 1 min -> 30 s"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("r: {address: core.example.net, agent: a}", "not a router's IP address"),
        ("r: {address: 198.51.100.2, agent: far}", "far has no Meshglass agent"),
        ("r: {address: 198.51.100.2}", "'agent' is missing"),
        ("r: 198.51.100.2", "takes keys"),
        (f"r: {{address: 198.51.100.2, agent: a, Community: {SECRET}}}", "secrets stay on the host"),
        ("r: {address: 198.51.100.2, agent: a, snmp: false}", "nothing would be read"),
        ("r: {address: 198.51.100.2, agent: a, errors: {warning: 2%, critical: 1%}}", "Swap them"),
        ("r: {address: 198.51.100.2, agent: a, flows: {from: 198.51.100.1}}", "already those of core"),
        ("r: {address: 198.51.100.2, agent: a, flows: {inside: 192.0.2.1/24}}", "one address or a range"),
        ("\n  ".join(f"r{n}: {{address: 203.0.113.{n + 1}, agent: a, flows: true}}" for n in range(32)), "32 of them"),
    ],
)
def test_a_bad_router_is_refused_with_its_cause(text, said):
    with pytest.raises(MeshError, match=said) as refusal:
        mesh("flows: true", f"  {text}")

    assert SECRET not in str(refusal.value)


def test_a_secret_goes_only_to_the_routers_that_it_is_listed_for(tmp_path):
    v3 = f"{{routers: 198.51.100.1, user: mg, auth: SHA-256, auth_password: {SECRET}}}"
    known = policy(tmp_path, f"[{v3}, {{routers: [198.51.100.0/24], community: {SECRET}}}]").snmp

    assert credentials_for("198.51.100.1", known).auth == "sha256"
    assert credentials_for("198.51.100.2", known).community == SECRET
    assert SECRET not in repr(known)
    with pytest.raises(PollError, match=r"no `snmp:` entry for 203\.0\.113\.1"):
        credentials_for("203.0.113.1", known)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (f"community: {SECRET}", "needs `routers:`"),
        (f"routers: any, community: {SECRET}, user: mg", "either"),
        ("routers: any, user: mg, auth: sha", "go together"),
        (f"routers: any, user: mg, auth: {SECRET}, auth_password: sha", "not a method"),
        ("routers: any, user: mg, auth: sha, auth_password: short", "8 characters"),
        (f"routers: any, user: mg, privacy: aes, privacy_password: {SECRET}", "without authentication"),
    ],
)
def test_a_bad_secret_is_refused_and_not_repeated(tmp_path, entry, said):
    with pytest.raises(MeshError, match=said) as refusal:
        policy(tmp_path, f"[{{{entry}}}]")

    assert SECRET not in str(refusal.value)


def test_a_host_that_reads_a_router_is_not_removed_from_under_it():
    text = f"{HOSTS}routers:\n  core: {{address: 198.51.100.1, agent: a}}\n"
    file = MeshFile(text, parse_mesh(text).mesh)

    with pytest.raises(MeshglassError, match="a reads the router core"):
        file.remove("hosts", "a")
