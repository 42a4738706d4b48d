"""`meshglass findings`: what the centre's own diagnosis has found."""

from typing import Any

import click
import msgspec

from meshglass.cli.centre import find_centre, json_and_centre_options
from meshglass.cli.options import print_json, print_table
from probes.errors import MeshglassError
from probes.text import one_line, plural
from probes.units import format_seconds

_UNCHECKED_S = 180


def _doubt(answer: dict[str, Any]) -> str | None:
    """Why the answer may not be the state of the network."""
    if (age_s := answer["checked_ago_s"]) is None:
        return "the centre has not searched its results for faults yet"
    if age_s > _UNCHECKED_S:
        return f"the centre's diagnoser last ran {format_seconds(round(age_s))} ago"
    return "no path has fresh results" if answer["checked_paths"] == 0 else None


def _print_one(one: dict[str, Any]) -> None:
    from alerts.diagnosis.finding import Finding
    from meshglass.cli.findings import details

    state = f"merged into {one['merged_into']}" if one["merged_into"] else one["state"]
    click.echo(f"Finding {one['id']} ({state}), {one['cause']}: {one_line(one['summary'], 500)}")
    click.echo("\n".join(details(msgspec.convert(one, Finding), one["suspect_names"])))


def _print_list(answer: dict[str, Any]) -> None:
    rows = [
        [
            x["id"],
            x["state"],
            x["cause"],
            (x["since"] or x["opened"])[:16].replace("T", " "),
            x["pair_count"],
            one_line(x["summary"], 500),
        ]
        for x in answer["findings"]
    ]
    print_table([["ID", "State", "Cause", "Since (UTC)", "Paths", "Summary"], *rows])
    newest = f"These are the newest {len(rows):,}. " if answer["next"] else ""
    click.echo(f"{newest}`meshglass findings ID` gives the evidence and the next step.")


@click.command()
@click.argument("number", type=click.IntRange(1, 2**62), metavar="[ID]", required=False)
@click.option("--state", type=click.Choice(["open", "closed", "all"]), default="open", show_default=True)
@click.option("--limit", type=click.IntRange(1, 1000), default=200, show_default=True, help="The most to list.")
@json_and_centre_options
def findings(number: int | None, state: str, limit: int, as_json: bool, **where: Any) -> None:
    """Where the faults are, and why. With an ID, one finding in full."""
    path = f"findings/{number}" if number else f"findings?state={state}&limit={limit}&brief={not as_json}"
    answer = find_centre(**where).call("GET", path)
    doubt, empty = _doubt(answer), not number and not answer["findings"]
    if doubt and empty and not as_json:
        raise MeshglassError(f"it is not known whether there are faults: {doubt}")
    if doubt:
        click.echo(f"Warning: this may be out of date: {doubt}.", err=True)
    if as_json:
        return print_json(answer)
    if answer.get("simulated"):
        click.echo("SIMULATED DATA: these results were generated, not measured.\n")
    if not empty:
        return _print_one(answer) if number else _print_list(answer)
    checked = f"{plural(answer['checked_paths'] or 0, 'path')} checked {format_seconds(round(answer['checked_ago_s']))}"
    return click.echo(f"No {'' if state == 'all' else state + ' '}findings: {checked} ago.")


commands: list[click.Command] = [findings]
