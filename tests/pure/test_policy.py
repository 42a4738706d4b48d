from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from probes import policy as policy_module
from probes.errors import MeshglassError
from probes.policy import Policy

NOON = datetime(2026, 7, 1, 12, tzinfo=UTC)


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "policy.yaml").write_bytes(text.encode())
        return Policy.load(tmp_path / "policy.yaml")

    return load


def ask(policy, client="192.0.2.1", tool="iperf3", duration_s=10, rate_bps=1e6, now=NOON):
    return policy.admit(client, tool, duration_s, rate_bps, now)


def test_with_no_rules_everyone_may_test_and_with_an_empty_list_nobody(load):
    assert (ask(Policy(), rate_bps=None), Policy().plugins) == (None, {})
    assert ask(load("plugins: {}")) is None
    assert "does not allow" in ask(load("rules: []"))
    assert "does not allow" in ask(load("rules:\n# - from: any"))


@pytest.mark.parametrize(
    ("client", "allowed"),
    [
        *(("192.0.2.1", True), ("::ffff:192.0.2.1", True), ("2001:DB8::1", True)),
        *(("192.0.2.66", False), ("::ffff:192.0.2.66", False), ("192.0.3.1", False), ("a.example", False)),
    ],
)
def test_the_first_matching_rule_wins_and_no_match_is_refused(load, client, allowed):
    policy = load("\ufeffRules:\r\n- From: 192.0.2.66\r\n  Allow: No\r\n- from: [192.0.2.0/24, '2001:db8::/32']\r\n")

    assert (ask(policy, client) is None) == allowed


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"tool": "nuttcp"}, "to use nuttcp, only iperf3"),
        ({"duration_s": 11}, "up to 10 s, not 11 s"),
        ({"rate_bps": 2e6}, "up to 1 Mbit/s, not 2 Mbit/s"),
        ({"rate_bps": None}, "uncapped"),
    ],
)
def test_a_refusal_says_why_and_is_not_counted(load, changes, reason):
    policy = load("rules: [{from: any, tools: IPERF3, max-duration: 10s, max_rate: 1Mbps, per_day: 1}]")

    assert reason in ask(policy, **changes)
    assert ask(policy) is None


@pytest.mark.parametrize(
    ("utc", "allowed"),
    [
        ("19:59:59", False),
        ("20:00", True),
        ("23:00", True),
        ("03:59:55", True),
        ("04:59:50", True),
        ("04:59:51", False),
    ],
)
def test_a_test_must_fit_within_local_hours_that_may_cross_midnight(load, utc, allowed):
    policy = load("time_zone: europe/berlin\nrules: [{from: any, hours: ['22:00-06:00', 6-7]}]")

    assert (ask(policy, now=datetime.fromisoformat(f"2026-07-01T{utc}Z")) is None) == allowed


def test_the_daily_count_is_exact_across_threads_for_each_client_and_ends_at_local_midnight(load):
    policy = load("time_zone: Asia/Tokyo\nrules: [{from: any, per_day: 50}]")

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda _: ask(policy), range(200))).count(None) == 50

    assert ask(policy, "192.0.2.2") is None
    assert "50 tests a day" in ask(policy, "::ffff:192.0.2.1", now=NOON + timedelta(hours=2.9))
    assert ask(policy, now=NOON + timedelta(hours=3)) is None


def test_strangers_cannot_fill_memory_or_crowd_out_another_rule(load, monkeypatch):
    monkeypatch.setattr(policy_module, "MAX_COUNTED_CLIENTS", 3)
    policy = load("rules: [{from: 192.0.2.1, per_day: 5}, {from: any, per_day: 5}]")

    assert [ask(policy, f"2001:db8::{n}") is None for n in (1, 2, 3, 4, 1)] == [True, True, True, False, True]
    assert ask(policy) is None


def test_a_plugin_is_a_list_of_arguments(load):
    assert load('plugins: {ssh: [/bin/check, -H, "{address}", 22]}').plugins == {
        "ssh": ("/bin/check", "-H", "{address}", "22")
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "needs `rules:`"),
        ("rules:\n- from: any\n  max_rat: 1Mbps", "policy.yaml:3: rules.max_rat: .* Did you mean 'max_rate'"),
        ("rules: [{tools: ping}]", "needs `from:`"),
        ("rules: [{from: 192.0.2.1/24}]", "Write 192.0.2.1 or 192.0.2.0/24"),
        ("rules: [{from: a.example}]", "not an address"),
        ("rules: [{from: any, tools: twamp-lite}]", "Did you mean 'twamp-light'"),
        ("rules: [{from: any, hours: 8-25}]", "not a range of hours"),
        ("rules: [{from: any, hours: []}]", "empty"),
        ("rules: [{from: any, max_rate: 0Mbps}]", "allow: false"),
        ("time_zone: Europe/Berln", "Did you mean 'Europe/Berlin'"),
        ("plugins: {a: [check_ssh]}", "absolute path"),
        ("plugins: {a: ['/bin/{address}']}", "fixed"),
        ("plugins: {a: /bin/check -H x}", "Write a list"),
        ("plugins: {a: [/bin/check, {address}]}", "in quotes"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(MeshglassError, match=message):
        load(text)
