"""What a host lets others do with it. The file is the host's own: no centre can change it."""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from pathlib import Path
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from probes import units
from probes.addresses import literal
from probes.mesh import document
from probes.mesh.document import MeshError, Value
from probes.mesh.ranges import EVERYONE, Network, read_ranges
from probes.routers.credentials import Credentials, read_credentials
from probes.text import plural, read_text, suggest, unpasted

TOOLS = (
    *("owamp", "twamp", "twamp-light", "iperf3", "iperf2", "nuttcp"),
    *("ping", "traceroute", "tracepath", "dns", "http", "plugin", "ndt7"),
)
PERMITS = ("capture", "ecn")  # what an agent does only if its host says so
MAX_COUNTED_CLIENTS = 20_000  # for each rule, so that strangers cannot crowd out a range with a rule of its own

_MAX_FILE_BYTES = 1_000_000
_DAY_S = 86400
_HOURS = re.compile(r"([0-9]{1,2})(?::([0-5][0-9]))?\s*(?:-|–|to)\s*([0-9]{1,2})(?::([0-5][0-9]))?")
_PLUGIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")


class Refusal(NamedTuple):
    cause: Literal["forbidden", "too_much", "not_now"]
    reason: str


class Hours(NamedTuple):
    start_s: int  # after local midnight
    length_s: int

    def __str__(self) -> str:
        ends = (self.start_s, (self.start_s + self.length_s) % _DAY_S)
        return "-".join(f"{end // 3600:02}:{end // 60 % 60:02}" for end in ends)


@dataclass(frozen=True)
class Rule:
    networks: tuple[Network, ...]
    allow: bool = True
    tools: tuple[str, ...] = TOOLS
    max_duration_s: float | None = None
    max_rate_bps: float | None = None
    hours: tuple[Hours, ...] = ()  # none: at any time
    per_day: int | None = None

    def open_for_s(self, local: datetime) -> float:
        """How long from now the hours last, through ranges that adjoin."""
        if not self.hours:
            return float("inf")
        now_s, ahead_s = local.hour * 3600 + local.minute * 60 + local.second, 0
        while ahead_s < _DAY_S:
            more_s = max(length_s - (now_s + ahead_s - start_s) % _DAY_S for start_s, length_s in self.hours)
            if more_s <= 0:
                return ahead_s
            ahead_s += more_s
        return float("inf")


_OPEN = Rule(EVERYONE)


class Policy:
    def __init__(
        self,
        rules: Sequence[Rule] | None = None,
        plugins: Mapping[str, tuple[str, ...]] | None = None,
        zone: tzinfo = UTC,
        permits: Iterable[str] = (),
        snmp: Iterable[Credentials] = (),
    ) -> None:
        """With no rules given everyone may test; with an empty list, nobody."""
        self._rules, self._zone = rules, zone
        self.plugins: dict[str, tuple[str, ...]] = dict(plugins or {})
        self.permits = frozenset(permits)
        self.snmp = tuple(snmp)
        self._lock = threading.Lock()
        self._day = date.min
        self._counts: dict[Rule, Counter[str]] = {}

    @classmethod
    def load(cls, path: Path | str) -> "Policy":
        text = unpasted(read_text(Path(path), _MAX_FILE_BYTES))
        if not re.search(r"(?m)^\s*(?!---|\.\.\.)[^#\s]", text):
            raise MeshError(str(path), 1, "", "the file is empty. It needs `rules:`, `plugins:`, `permit:` or `snmp:`.")
        top = document.load(text, str(path)).settings(["rules", "plugins", "time_zone", "permit", "snmp"])
        rules = None
        if "rules" in top:
            rules = [] if top["rules"].is_empty else [_rule(item) for item in top["rules"].items()]
        plugins = top["plugins"].entries() if "plugins" in top else {}
        return cls(
            rules,
            {name: _plugin(name, value) for name, value in plugins.items()},
            _zone(top["time_zone"]) if "time_zone" in top else UTC,
            [item.choice("permit", PERMITS) for item in top["permit"].items()] if "permit" in top else (),
            map(read_credentials, _some(top["snmp"])) if "snmp" in top else (),
        )

    @property
    def has_rules(self) -> bool:
        return self._rules is not None

    def rule_for(self, client: str) -> Rule | None:
        """The first rule that matches, if it lets the client in."""
        if self._rules is None:
            return _OPEN
        if (address := literal(_plain(client))) is None:
            return None
        rule = next((rule for rule in self._rules if any(address in network for network in rule.networks)), None)
        return rule if rule and rule.allow else None

    def longest_s(self, client: str, now: datetime) -> float:
        """For tests that do not say beforehand how long they will run."""
        if (rule := self.rule_for(client)) is None:
            return 0
        return min(rule.max_duration_s or float("inf"), rule.open_for_s(now.astimezone(self._zone)))

    def admit(self, client: str, tool: str, duration_s: float, rate_bps: float | None, now: datetime) -> str | None:
        """Why the test is refused; or None, and it is counted. A rate of None is uncapped."""
        refusal = self.decide(client, tool, duration_s, rate_bps, now)
        return refusal.reason if refusal else None

    def forbids(self, client: str, tool: str) -> str | None:
        """Why no test with this tool could ever be admitted. Nothing is counted."""
        if (rule := self.rule_for(client)) is None:
            return f"this host's policy does not allow tests from {client}"
        if tool not in rule.tools:
            return f"this host's policy does not allow {client} to use {tool}, only {', '.join(rule.tools)}"
        return None

    def decide(
        self, client: str, tool: str, duration_s: float, rate_bps: float | None, now: datetime
    ) -> Refusal | None:
        """As `admit`, with a cause that a protocol can turn into a code."""
        if reason := self.forbids(client, tool):
            return Refusal("forbidden", reason)
        rule, local = self.rule_for(client) or _OPEN, now.astimezone(self._zone)
        allows = f"this host's policy allows {client}"
        if rule.max_duration_s is not None and duration_s > rule.max_duration_s:
            most, asked = units.format_seconds(rule.max_duration_s), units.format_seconds(duration_s)
            return Refusal("too_much", f"{allows} tests of up to {most}, not {asked}")
        if rule.max_rate_bps is not None and (rate_bps is None or rate_bps > rule.max_rate_bps):
            asked = "an uncapped rate" if rate_bps is None else units.format_bps(rate_bps)
            return Refusal("too_much", f"{allows} up to {units.format_bps(rule.max_rate_bps)}, not {asked}")
        if rule.open_for_s(local) < max(duration_s, 1):
            hours = f"{', '.join(map(str, rule.hours))} {self._zone}"
            return Refusal("not_now", f"{allows} only tests that fit within {hours}, and it is {local:%H:%M}")
        return self._count(rule, _plain(client), local.date())

    def _count(self, rule: Rule, client: str, day: date) -> Refusal | None:
        if rule.per_day is None:
            return None
        with self._lock:
            if day > self._day or (self._day - day).days > 1:  # threads may cross midnight out of order
                self._day, self._counts = day, {}
            counts = self._counts.setdefault(rule, Counter())
            if counts[client] >= rule.per_day:
                most = plural(rule.per_day, "test")
                return Refusal("not_now", f"this host's policy allows {client} {most} a day, and today's are used up")
            if client not in counts and len(counts) >= MAX_COUNTED_CLIENTS:
                return Refusal("not_now", f"this host has had too many different clients today to admit {client}")
            counts[client] += 1
        return None


def _plain(client: str) -> str:
    """One spelling for each address, whether or not it came through a dual-stack socket."""
    address = literal(client.partition("%")[0])
    return str(getattr(address, "ipv4_mapped", None) or address or client)


def _rule(value: Value) -> Rule:
    keys = value.settings(["from", "allow", "tools", "max_duration", "max_rate", "hours", "per_day"])
    if "from" not in keys:
        value.fail("a rule needs `from:`, with address ranges like 192.0.2.0/24, or `any`.")
    tools = tuple(item.choice("tool", TOOLS) for item in _some(keys["tools"])) if "tools" in keys else TOOLS
    return Rule(
        networks=tuple(network for item in _some(keys["from"]) for network in read_ranges(item)),
        allow=keys["allow"].flag() if "allow" in keys else True,
        tools=tools,
        max_duration_s=_limit(keys, "max_duration"),
        max_rate_bps=_limit(keys, "max_rate"),
        hours=tuple(map(_hours, _some(keys["hours"]))) if "hours" in keys else (),
        per_day=keys["per_day"].count(1, 10**9) if "per_day" in keys else None,
    )


def _some(value: Value) -> list[Value]:
    return value.items() or value.fail("this list is empty. Put something in it, or remove it.")


def _limit(keys: dict[str, Value], key: str) -> float | None:
    if key not in keys:
        return None
    limit = keys[key].parsed(units.parse_bps if key == "max_rate" else units.parse_seconds)
    return limit or keys[key].fail("a limit of 0 allows nothing. Write `allow: false` if that is meant.")


def _hours(value: Value) -> Hours:
    start_s = end_s = 0
    if match := _HOURS.fullmatch(value.text().lower()):
        start_s, end_s = (int(match[hour]) * 3600 + int(match[hour + 1] or 0) * 60 for hour in (1, 3))
    if start_s >= _DAY_S or end_s > _DAY_S or start_s == end_s:
        value.fail(f"'{value.text()}' is not a range of hours. Write it like 08:00-18:00 or 22:00-06:00.")
    return Hours(start_s, (end_s - start_s) % _DAY_S or _DAY_S)


def _zone(value: Value) -> tzinfo:
    if (name := value.text()).upper() == "UTC":
        return UTC
    known = {zone.casefold(): zone for zone in sorted(available_timezones())}
    if name.casefold() not in known:
        value.fail(f"unknown time zone '{name}'. {suggest(name, known.values())}")
    return ZoneInfo(known[name.casefold()])


def _plugin(name: str, value: Value) -> tuple[str, ...]:
    if not _PLUGIN_NAME.fullmatch(name):
        value.fail("a plugin's name may hold only letters, digits, dots, dashes and underscores.")
    argv = []
    for item in _some(value):
        if item.is_mapping:
            item.fail('YAML reads this as keys and values. Put it in quotes, like "{address}".')
        argv.append(item.text(4096))
        if "\0" in argv[-1]:
            item.fail("an argument cannot hold a zero byte. Remove it.")
    if not argv[0].startswith("/") or "{address}" in argv[0]:
        value.fail(f"'{argv[0]}' is not a fixed, absolute path. Write it like /usr/lib/nagios/plugins/check_ssh.")
    if len(argv) == 1 and " -" in argv[0]:
        value.fail('no shell splits this into words. Write a list, like [/path/check_ssh, -H, "{address}"].')
    return tuple(argv)
