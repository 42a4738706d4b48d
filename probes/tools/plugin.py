"""Nagios plugins: build an allowed command, and read its status and performance data."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from probes.errors import MeshglassError, ProbeError
from probes.mesh.model import PluginSpec
from probes.results import MAX_ERROR_LENGTH, Result
from probes.tools.reading import checked, failed

DEADLINE_S = 60

_STATUSES: dict[int, Literal["ok", "warning", "critical"]] = {0: "ok", 1: "warning", 2: "critical"}
_WORDS = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
_MOST_READ = 65_536
# Matches every word, item or not, so that no search starts again from the middle of one.
_ITEM = re.compile(r"(?:'((?:[^'\n]|''){1,255})'|([^\s=']{1,255}))=(\S*)|\S+")
_VALUE = re.compile(r"([-+]?(?:\d{1,40}(?:[.,]\d{0,40})?|\.\d{1,40})(?:[eE][-+]?\d{1,3})?)[^\d;.,]{0,20}(?:;|\Z)")


def command(spec: PluginSpec, address: str, plugins: Mapping[str, Sequence[str]]) -> list[str]:
    if not plugins.get(spec.plugin):
        raise ProbeError("refused", f"this host's policy has no plugin named '{spec.plugin}'")
    return [word.replace("{address}", address) for word in plugins[spec.plugin]]


def parse(output: str, exit_status: int | None = None) -> list[Result]:
    """Saved output has no exit status, so there the status is the word in its first line."""
    if len(output) > _MOST_READ:
        output = output[:_MOST_READ].rpartition(" ")[0]
    first, _, rest = output.replace("\0", "").strip().partition("\n")
    text, _, data = first.partition("|")
    answer = text.strip()[:MAX_ERROR_LENGTH]
    if exit_status is None:
        word = re.search(rf"\b({'|'.join(_WORDS)})\b", text)
        if word is None and first:
            raise MeshglassError("the first line names no status; give the plugin's with --exit-status")
        exit_status = _WORDS.index(word[1]) if word else 3
    if exit_status not in _STATUSES:
        how = "could not tell" if exit_status == 3 else f"ended with status {exit_status}"
        return [failed("plugin", "tool_error", f"the plugin {how}: {answer or 'it printed nothing'}")]
    values = _performance_data(f"{data}\n{rest.partition('|')[2]}")
    status = _STATUSES[exit_status]
    result = Result(kind="plugin", outcome="measured", status=status, answer=answer or None, values=values or None)
    return checked("plugin", [result])


def _performance_data(text: str) -> dict[str, float]:
    """In the units that the plugin printed. U, for unknown, is left out."""
    values: dict[str, float] = {}
    for quoted, bare, figures in _ITEM.findall(text):
        found = _VALUE.match(figures)
        if found and abs(value := float(found[1].replace(",", "."))) <= 1e30 and len(values) < 100:
            values.setdefault(bare or quoted.replace("''", "'"), value)
    return values
