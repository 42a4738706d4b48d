"""Reading what tap/sitecustomize.py noted inside an agent."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from benchmarks.faults.record import Key, Produced, Span, Value
from probes.results import Result


class _Line(msgspec.Struct):
    """A call has one line as it begins, and a bare one as it ends."""

    call: str
    at: float
    results: list[Result] = []
    argv: list[str] = []


def produced(host: str, at: float, result: Result, *, generated: bool = False, interrupted: bool = False) -> Produced:
    assert result.test and result.source and result.dest and result.time
    measured = result.outcome == "measured"
    value = Value(True, result.sent, result.lost, result.throughput_bps) if measured else Value(False, None, None, None)
    return Produced(host, at, Key(result.test, result.source, result.dest, result.time), value, generated, interrupted)


def read(path: Path, host: str, names: Mapping[str, str], kills: list[float]) -> tuple[list[Produced], list[Span]]:
    """`names` are by address. A run with no end died with its agent, at the next of `kills`."""
    lines = msgspec.json.Decoder(_Line).decode_lines(path.read_bytes())
    ended = {line.call: line.at for line in lines if not line.results and not line.argv}
    results, transfers = [], []
    for line in lines:
        results += [produced(host, line.at, one, interrupted=line.call not in ended) for one in line.results]
        if line.argv:
            peer = names[line.argv[line.argv.index("--client") + 1]]
            source, dest = (peer, host) if "--reverse" in line.argv else (host, peer)
            end = ended.get(line.call) or min(at for at in kills if at >= line.at)
            transfers.append(Span(source, dest, line.at, end))
    return results, transfers
