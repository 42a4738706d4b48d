"""Which cells a MaDDash grid has, and what each of its checks asks there."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeVar

from probes.addresses import ip_version_of
from probes.mesh.foreign.maddash.commands import Meaning, Measure, meaning, read_command
from probes.mesh.foreign.maddash.fields import Field, some
from probes.mesh.foreign.maddash.members import Member, expand, is_address
from probes.mesh.foreign.maddash.ranges import Thresholds, UntranslatableError
from probes.mesh.foreign.maddash.rules import Rule
from probes.text import plural

_MOST_CHARACTERS = 50_000_000
_CHECK_KEYS = ("name", "description", "type", "params", "checkInterval", "retryInterval", "retryAttempts", "timeout")

T = TypeVar("T")
Cell = tuple[Member, Member]  # row and column


class Ask(NamedTuple):
    """A check in one cell."""

    source: Member
    dest: Member
    addresses: tuple[str, str]
    reverse: bool
    meaning: Meaning


@dataclass
class Band:
    """A check in all of a grid's cells."""

    check: Field
    measure: Measure
    rule: Rule
    reverse: bool
    asks: list[Ask]

    def paths(self) -> Iterator[tuple[Member, Member, Thresholds]]:
        for ask in self.asks:
            yield ask.source, ask.dest, ask.meaning.limits
            if ask.meaning.both_ways:
                yield ask.dest, ask.source, ask.meaning.limits


def cells_of(grid: Field, rows: list[Member], columns: list[Member]) -> list[Cell]:
    algorithm = grid["columnAlgorithm"].text("all").lower()
    if algorithm not in ("all", "afterself", "beforeself"):
        grid["columnAlgorithm"].fail("expected all, afterSelf or beforeSelf")
    if not grid["excludeSelf"].count(1):
        grid["excludeSelf"].warn("a host is never tested against itself, so those cells are left out")
    excluded = {row: set(listed.texts()) for row, listed in grid["excludeChecks"].entries().items()}
    places, cells = {column.id: place for place, column in enumerate(columns)}, []
    for row in rows:
        skipped, own = excluded.get(row.id, excluded.get("default", set())), places.get(row.id, len(columns))
        shown = columns if algorithm == "all" else columns[own:] if algorithm == "afterself" else columns[:own]
        if "all" not in skipped:
            cells += [(row, column) for column in shown if column.id != row.id and column.id not in skipped]
    return cells


class BandReader:
    """One for each file: most cells repeat a command, which is then read once."""

    def __init__(self) -> None:
        self._command, self._meaning = cache(_or_reason(read_command)), cache(_or_reason(meaning))
        self._is_address, self._version = cache(is_address), cache(ip_version_of)
        self._characters = 0

    def band(self, check: Field, cells: list[Cell]) -> Band | None:
        """A grid of ours has one metric and one window, so cells that ask otherwise give way to the most."""
        check.warn_of_others(*_CHECK_KEYS)
        check["params"].warn_of_others("command", "maUrl", "graphUrl", "metaDataKeyLookup")
        if not (kind := check["type"].text("NagiosCheck")).endswith("NagiosCheck"):
            check.warn(f"this is left out: {kind[:100]} judges no measurement")
            return None
        commands, asks = check["params"]["command"], []
        by_row = commands.entries() if isinstance(commands.data, dict) else {"default": commands}
        lookup = {row: _by_column(entry) for row, entry in by_row.items()}
        refused: dict[str, list[str]] = {}
        for row, column in cells:
            mine = lookup.get(row.id, {})
            text = mine.get(column.id) or mine.get("default") or lookup.get("default", {}).get("default")
            ask = self._ask(text, row, column, commands) if text else "there is no command"
            if isinstance(ask, str):
                refused.setdefault(ask, []).append(f"{row.id} -> {column.id}")
            else:
                asks.append(ask)
        for reason, where in list(refused.items())[:10]:
            which = "this is" if len(where) == len(cells) else f"{plural(len(where), 'cell')} ({some(where)})"
            commands.warn(f"{which} left out: {reason}")
        return self._most_common(check, asks) if asks else None

    def _ask(self, text: str, row: Member, column: Member, commands: Field) -> Ask | str:
        command = self._command(text)
        if isinstance(command, str):
            return command
        source, dest = expand(command.source, row, column), expand(command.dest, row, column)
        # Of -a only its presence matters, and expanding it would make every cell's options differ.
        options = tuple((k, expand(v, row, column) if "%" in v and k != "agent" else v) for k, v in command.options)
        self._characters += len(source) + len(dest) + sum(len(key) + len(value) for key, value in options)
        if self._characters > _MOST_CHARACTERS:
            commands.fail(f"with their variables, the commands pass the limit of {_MOST_CHARACTERS:,} characters")
        asked = self._meaning(command.plugin, options)
        if isinstance(asked, str):
            return asked
        if not (self._is_address(source) and self._is_address(dest)):
            return "-s or -d gives no address or host name"
        versions = {asked.measure.ip_version, self._version(source), self._version(dest)} - {None}
        if len(versions) > 1:
            return "it mixes IPv4 and IPv6"
        if "%row" in command.source or "%col" in command.dest:
            reverse = False
        elif "%col" in command.source or "%row" in command.dest:
            reverse = True
        else:
            reverse = column.goes_by(source, row) or row.goes_by(dest, column)
        return Ask(*((column, row) if reverse else (row, column)), (source, dest), reverse, asked)

    def _most_common(self, check: Field, asks: list[Ask]) -> Band:
        def essence(ask: Ask) -> tuple[Measure, str, str | None, bool]:
            return ask.meaning.measure, ask.meaning.rule.metric, ask.meaning.rule.statistic, ask.reverse

        commands, usual = check["params"]["command"], Counter(map(essence, asks)).most_common(1)[0][0]
        if odd := [f"{ask.source.id} -> {ask.dest.id}" for ask in asks if essence(ask) != usual]:
            commands.warn(f"these ask for another measurement than the rest, so they are left out: {some(odd)}")
            asks = [ask for ask in asks if essence(ask) == usual]
        (rule, _), *others = Counter(ask.meaning.rule for ask in asks).most_common()
        if others:
            commands.warn(f"-r differs between cells, and all take the commonest, {rule.range_s}")
        for remark in list(dict.fromkeys(remark for ask in asks for remark in ask.meaning.remarks))[:10]:
            commands.warn(remark)
        rule = rule._replace(attempts=check["retryAttempts"].count(1), retry_s=check["retryInterval"].count(0))
        return Band(check, usual[0], rule, usual[3], asks)


def _by_column(entry: Field) -> dict[str, str]:
    entries = entry.entries() if isinstance(entry.data, dict) else {"default": entry}
    return {column: command.text("") for column, command in entries.items()}


def _or_reason(read: Callable[..., T]) -> Callable[..., T | str]:
    """A cache keeps no exception."""

    def attempt(*arguments: object) -> T | str:
        try:
            return read(*arguments)
        except UntranslatableError as error:
            return str(error)

    return attempt
