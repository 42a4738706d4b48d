"""`meshglass diagnose`: where and why, from saved results."""

import sys
import time
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit

import click
from click.core import ParameterSource
from msgspec import to_builtins
from msgspec.structs import replace

from alerts.diagnosis.finding import Finding, Link
from alerts.diagnosis.names import Given, Names
from meshglass.cli.centre import centre_options, find_centre
from meshglass.cli.name_files import read_names
from meshglass.cli.names import names_at
from meshglass.cli.options import MOMENT, PATH, SECONDS, print_json
from probes.errors import MeshglassError
from probes.results import MAX_BATCH
from probes.text import one_line, plural

if TYPE_CHECKING:
    from probes.client import Centre
    from probes.offline.gather import Gathered

_LONGEST_S = 10 * 365 * 86400


class _Progress:
    """Silent for short work. A terminal gets one line that changes; a log gets a line now and then."""

    def __init__(self) -> None:
        self._terminal, self._shown = sys.stderr.isatty(), False
        self._due = time.monotonic() + (0.5 if self._terminal else 2)

    def read(self, records: int) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + (0.2 if self._terminal else 5)
            self.show(f"Reading: {records:,} records so far")

    def show(self, text: str) -> None:
        self._shown = True
        click.echo(f"\r\x1b[K{text}" if self._terminal else text, err=True, nl=not self._terminal)

    def clear(self) -> None:
        if self._terminal and self._shown:
            self.show("")


@click.command()
@click.argument("files", type=PATH, nargs=-1, metavar="[FILE]...")
@click.option("--start", type=MOMENT, help="Leave out earlier results. UTC unless it has an offset.")
@click.option("--end", type=MOMENT, help="Leave out results from this time on.")
@click.option("--last", type=SECONDS, help="Start this long before --end, or before now. For a centre, default: 1h.")
@click.option("--names", "names_file", type=PATH, help="A CSV file of names for hops and links; see `names import`.")
@centre_options
@click.option("--json", "as_json", is_flag=True, help="The findings and what was read, as JSON.")
def diagnose(
    files: tuple[Path, ...],
    start: datetime | None,
    end: datetime | None,
    last: float | None,
    names_file: Path | None,
    as_json: bool,
    **where: Any,
) -> None:
    """Say where the faults are, and why, from saved results.

    Each FILE holds Meshglass results or pScheduler archiver bodies: as JSON lines, a JSON list, pages of the API or
    the pair page's exports, gzipped or not. - is standard input. Files need no server, and no name is looked up.

    With no FILE, --last, --server or --data reads a centre's results instead, with its names for hops and links.

    Exits 0 with or without findings, and 1 if there is nothing to judge.
    """
    from alerts.diagnosis.diagnose import diagnose as find
    from meshglass.cli.findings import Coverage, report
    from probes.offline.gather import Gathered

    source_of = click.get_current_context().get_parameter_source
    if files and any(source_of(name) is ParameterSource.COMMANDLINE for name in where):
        raise click.UsageError("give files or a centre, not both")
    if not files and not (last is not None or start or where["server"] or where["data"]):
        raise click.UsageError("give a FILE of results (- for standard input), or --last 1h to read from a centre")
    start = _start(start, end, 3600 if last is None and not (files or start) else last)

    if str(names_file) == "-" and "-" in map(str, files):
        raise click.UsageError("standard input cannot hold both the results and the names")
    given = read_names(names_file) if names_file else []

    progress = _Progress()
    gathered = Gathered(start, end, progress.read)
    try:
        for file in files:
            gathered.read_file(file)
        if not files:
            _fetch(centre := find_centre(**where), gathered)
            given = _names_of(centre) + given
    finally:
        progress.clear()
    if not gathered.results:
        reasons = [*_left_out(gathered), *(f"The first: {problem}" for problem in gathered.problems[:1])]
        empty = "The input is empty." if files else "The centre has none in that time range."
        raise MeshglassError(f"no usable results. {' '.join(reasons) or empty}")
    for problem in gathered.problems:
        click.echo(f"skipped {problem}", err=True)
    if gathered.skipped > len(gathered.problems):
        click.echo(f"skipped {gathered.skipped - len(gathered.problems):,} more", err=True)

    gathered.settle_families()
    read = Coverage.of(gathered.results)
    if read.results > 20_000:
        progress.show(f"Diagnosing {read.results:,} results on {plural(read.paths, 'path')} ...")
    names = Names.of(given)
    findings = list(map(names.in_finding, find(gathered.results)))
    progress.clear()
    if not findings and not (read.paths_measured or read.paths_traced):
        first = next((f" The first error: {one_line(r.error)}" for r in gathered.results if r.error), "")
        counts = f"{plural(read.results, 'result')} ({read.failed:,} failed)"
        raise MeshglassError(f"nothing to judge: no path was measured in {counts}.{first}")
    warnings = [*_left_out(gathered), *read.blind_spots()]
    if as_json:
        named = [to_builtins(one) | {"suspect_names": list(map(names.link, one.suspects))} for one in findings]
        print_json({"findings": named, "read": read, "warnings": warnings, "simulated": gathered.simulated})
    else:
        click.echo(report([_with_named_links(one, names) for one in findings], read, warnings, gathered.simulated))


def _with_named_links(finding: Finding, names: Names) -> Finding:
    """Only to be printed. The addresses stay, as they are what an engineer searches a router for."""

    def hop(address: str | None) -> str | None:
        return address if address is None or names.hop(address) == address else f"{names.hop(address)} ({address})"

    def link(one: Link) -> Link:
        if name := names.given_to(one):
            return Link(f"{name}: {hop(one.start) or '(silent hop)'}", hop(one.end))
        return Link(hop(one.start), hop(one.end))

    return replace(finding, suspects=list(map(link, finding.suspects)))


def _names_of(centre: "Centre") -> list[Given]:
    from probes.client import CentreError

    try:
        return names_at(centre)
    except CentreError as error:
        if error.status not in (None, 404):  # an older centre keeps no names
            raise
        return []


def _start(start: datetime | None, end: datetime | None, last_s: float | None) -> datetime | None:
    if last_s is not None:
        if start:
            raise click.UsageError("give --start or --last, not both")
        if not 0 < last_s <= _LONGEST_S:
            raise click.UsageError("--last must be more than 0s, and at most 10y")
        return (end or datetime.now(UTC)) - timedelta(seconds=last_s)
    if start and end and start >= end:
        raise click.UsageError("--start must be before --end")
    return start


def _fetch(centre: "Centre", gathered: "Gathered") -> None:
    span = {"start": gathered.start, "end": gathered.end or datetime.now(UTC)}
    query = urlencode({"limit": MAX_BATCH} | {name: at.isoformat() for name, at in span.items() if at})
    for number in count(1):
        page = centre.call("GET", f"results?{query}", timeout_s=120)
        gathered.take(page, f"page {number}")
        # Only the query is followed: behind a proxy, `next` may name another host, which must not get the token.
        query, asked = urlsplit(str(page.get("next") or "")).query, query
        if query in ("", asked):
            return


def _left_out(gathered: "Gathered") -> list[str]:
    others = ", ".join(name for name, _ in gathered.other_types.most_common(5))
    counts = (
        (gathered.skipped, "unusable record", ""),
        (gathered.duplicates, "duplicate", ""),
        (gathered.out_of_range, "result", " outside the time range"),
        (gathered.other_types.total(), "pScheduler run", f" of other types ({others})"),
    )
    parts = [plural(number, noun) + rest for number, noun, rest in counts if number]
    notes = [f"Left out {', '.join(parts)}."] if parts else []
    return notes + ["The export has further pages (`next`), so whole paths may be missing."] * gathered.pages_missing


commands: list[click.Command] = [diagnose]
