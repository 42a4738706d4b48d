"""Before against after."""

from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

import click
import msgspec

from meshglass.cli.centre import find_centre, json_and_centre_options
from meshglass.cli.options import MOMENT, print_json
from probes.text import one_line


@click.command()
@click.argument("source")
@click.argument("dest")
@click.option("--at", type=MOMENT, required=True, help="The moment, such as 2026-03-02T10:00. UTC without an offset.")
@click.option("--span", metavar="TIME", help="The length of each side. Default: 1d, or as much as has passed since.")
@click.option("--before", metavar="TIME", help="Another length for the earlier side.")
@click.option("--after", metavar="TIME", help="Another length for the later side.")
@click.option("--gap", metavar="TIME", help="Leave out this much on either side of the moment.")
@click.option("--join", is_flag=True, help="Let other hosts of the two sites fill in missing kinds of test.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_and_centre_options
def compare(source: str, dest: str, at: datetime, as_json: bool, as_csv: bool, **options: Any) -> None:
    """Compare a path before and after a moment: each test, in both directions."""
    from dashboard.comparing.table import report_csv
    from probes.comparing.report import Report

    if as_json and as_csv:
        raise click.UsageError("choose --json or --csv, not both")
    asked = {name: value for name in ("span", "before", "after", "gap", "join") if (value := options.pop(name))}
    query = urlencode({"at": at.isoformat(), **asked}, errors="replace")
    ends = "/".join(quote(name, safe="", errors="replace") for name in (source, dest))
    answer = find_centre(**options).call("GET", f"pairs/{ends}/comparison?{query}", timeout_s=120)
    if as_json:
        print_json(answer)
        return
    report = msgspec.convert(answer, Report)
    if as_csv:
        click.echo(report_csv(report), nl=False)
        return
    if report.simulated:
        click.echo("Simulated data. Nothing here was measured.")
    click.echo(f"{report.headline}\n")
    for name, span in (("Before:", report.before), ("After: ", report.after)):
        click.echo(f"{name} {span.start:%F %H:%M} to {span.end:%F %H:%M} UTC")
    heading, said = "", set[str]()
    for row in report.rows:
        rolled_up = "" if row.detail == "results" else f", from rollups of whole {row.detail}"
        if heading != (heading := f"{row.source} → {row.dest}, {row.test}{rolled_up}"):
            click.echo(f"\n{heading}")
            said.clear()
        click.echo(f"  {row.title:<14} {row.verdict:<8} {one_line(row.sentence, 500)}")
        for caution in (one for one in row.cautions if one not in said):
            click.echo(f"{'':<26}{caution}")
        said.update(row.cautions)


commands: list[click.Command] = [compare]
