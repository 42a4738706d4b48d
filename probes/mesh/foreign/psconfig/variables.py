"""`{% name %}` in a template's text."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from probes.mesh.foreign.node import Node
from probes.mesh.foreign.psconfig import jq
from probes.mesh.foreign.psconfig.pairs import Pair, runner_of
from probes.mesh.foreign.psconfig.template import End
from probes.text import one_line

Expand = Callable[[Pair], Any]

_LONGEST = 4000
_VARIABLE = re.compile(r"\{%\s(.*?)\s%\}")
_INDEXED = re.compile(r"(address|pscheduler_address|lead_bind_address)\[(\d{1,3})\]")
_OF_THE_TASK = re.compile(r'jq\s+\.(task|test|schedule)(\.\w+|\."[^"\\]*")*')


@dataclass(frozen=True)
class Text:
    expand: Expand
    cost: int  # for each pair; 0 if it is the same for all


@dataclass(frozen=True)
class Variables:
    ends: int
    scheduled_by: int
    scope: dict[str, Any]  # what jq sees, apart from the pair

    def compile(self, node: Node) -> Text | None:
        """None, with a warning, if it needs more of jq than we have."""
        if not isinstance(node.value, str) or "{%" not in node.value:
            return Text(lambda pair: node.value, 0)
        if len(node.value) > _LONGEST:
            node.fail(f"text with variables may be {_LONGEST:,} characters long", "too_large")
        pieces = _VARIABLE.split(node.value)
        names = [name.strip() for name in pieces[1::2]]
        try:
            values = [self._variable(name, node) for name in names]
        except jq.UnsupportedError:
            node.note("only jq's paths and comparisons are understood, so this has no value")
            return None
        cost = sum(0 if _OF_THE_TASK.fullmatch(name) else 1 + len(name) // 20 for name in names)

        def spliced(pair: Pair) -> str:
            text = pieces[0]
            for value, after in zip(values, pieces[2::2], strict=True):
                word = found if isinstance(found := value(pair), str) else json.dumps(found)
                text += (_bracketed(word) if text.endswith(("http://", "https://")) else word) + after
                if len(text) > _LONGEST:
                    node.fail(f"this expands to over {_LONGEST:,} characters", "too_large")
            return text

        expand = values[0] if pieces[::2] == ["", ""] else spliced
        if cost:
            return Text(expand, cost)
        constant = expand(())
        return Text(lambda pair: constant, 0)

    def runner(self, pair: Pair) -> End:
        return runner_of(pair, self.scheduled_by)

    def _variable(self, name: str, node: Node) -> Expand:
        if match := _INDEXED.fullmatch(name):
            if (index := int(match[2])) >= self.ends:
                node.fail(f"{node.shown} names an end that the task's group does not have", "unknown_variable")
            if match[1] == "address":
                return lambda pair: pair[index].address
            if match[1] == "lead_bind_address":
                return lambda pair: pair[index].node["lead-bind-address"].text(pair[index].address)
            return lambda pair: _bracketed(pair[index].node["pscheduler-address"].text(pair[index].address))
        if name == "scheduled_by_address":
            return lambda pair: self.runner(pair).address
        if name == "flip":
            return lambda pair: pair[self.scheduled_by].no_agent
        if name == "localhost":
            return lambda pair: self.runner(pair).address if pair[self.scheduled_by].no_agent else "localhost"
        if name.split(maxsplit=1)[:1] != ["jq"]:
            node.fail(f"unknown variable '{one_line(name, 100)}' in {node.shown}", "unknown_variable")
        script = jq.compile_script(name[2:])

        def run(pair: Pair) -> Any:
            ends = {"addresses": [end.node.value for end in pair], "hosts": [end.host.value or {} for end in pair]}
            found = script(self.scope | ends)
            return found[:_LONGEST] if isinstance(found, str) else found if isinstance(found, int | float) else ""

        return run


def _bracketed(address: str) -> str:
    return f"[{address}]" if address.count(":") > 1 and re.fullmatch(r"[0-9A-Fa-f:.]+", address) else address
