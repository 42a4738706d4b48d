"""`meshglass incident`: what is wrong, and who has it."""

from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

import click

from meshglass.cli.centre import find_centre, json_and_centre_options
from meshglass.cli.options import SECONDS, print_json, print_table
from probes.errors import MeshglassError
from probes.text import plural

_UNCHECKED_S = 60
_number = click.argument("number", type=click.IntRange(1, 2**62), metavar="ID")


def _time(text: str) -> str:
    return f"{datetime.fromisoformat(text):%Y-%m-%d %H:%M}"


def _status(one: dict[str, Any]) -> str:
    marks = [name.replace("_", " ") for name in ("acknowledged", "flapping", "in_maintenance") if one[name]]
    return ", ".join(marks) if marks and one["state"] == "open" else one["state"]


def _show(method: str, path: str, body: object, as_json: bool, **where: Any) -> None:
    one = find_centre(**where).call(method, f"incidents/{path}", body)
    if as_json:
        return print_json(one)
    click.echo(f"Incident {one['id']}, {one['severity']} ({_status(one)}): {one['summary']}")
    click.echo(f"  Since {_time(one['since'])} UTC, on {plural(one['paths'], 'path')}")
    for name in ("owner", "ticket"):
        if one[name]:
            click.echo(f"  {name.capitalize()}: {one[name]}")
    if found := one.get("diagnosis"):
        click.echo(f"  Cause: {one['cause']}: {found['summary']} (finding {found['finding']})")
        click.echo(f"  Next step: {found['next_step']}")
    for cell in one["worst"]:
        click.echo(f"  {cell['grid']}, {cell['source']} to {cell['dest']}: {cell['reason']}")
    click.echo()
    return print_table([[_time(e["time"]), e["kind"], e["by"], " ".join(e["text"].split())] for e in one["timeline"]])


@click.group()
def incident() -> None:
    """List incidents, acknowledge them, and keep their notes."""


@incident.command("list")
@click.option("--last", type=SECONDS, help="Also those that ended within this time, such as 12h.")
@click.option("--host", help="Only those that touch this host.")
@click.option("--site", help="Only those that touch this site.")
@click.option("--grid", help="Only those on this grid.")
@json_and_centre_options
def list_incidents(
    last: float | None, host: str | None, site: str | None, grid: str | None, as_json: bool, **where: Any
) -> None:
    """The open incidents."""
    query = {name: value for name, value in {"host": host, "site": site, "grid": grid, "limit": 1000}.items() if value}
    if last is not None:
        if not 0 < last <= 3650 * 86400:
            raise MeshglassError("--last must be more than 0 s and at most 10 years")
        query |= {"state": "all", "start": (datetime.now(UTC) - timedelta(seconds=last)).isoformat()}
    answer = find_centre(**where).call("GET", f"incidents?{urlencode(query, errors='replace')}")
    if answer["checked_ago_s"] is None or answer["checked_ago_s"] > _UNCHECKED_S:
        click.echo("Warning: this may be out of date, because the centre's beat or worker is not running.", err=True)
    if as_json:
        return print_json(answer)
    rows = [
        [one["id"], one["severity"], _status(one), _time(one["since"]), one["paths"], one["owner"], one["summary"]]
        for one in answer["incidents"]
    ]
    if rows:
        print_table([["ID", "Severity", "Status", "Since (UTC)", "Paths", "Owner", "Summary"], *rows])
    if answer["next"]:
        click.echo(f"The newest {len(rows):,} of {answer['total']:,}.")
    return None if rows else click.echo("No incidents.")


@incident.command()
@_number
@json_and_centre_options
def show(number: int, **options: Any) -> None:
    """One incident, with its worst cells and its timeline."""
    _show("GET", f"{number}", None, **options)


@incident.command()
@_number
@click.argument("note", default="")
@json_and_centre_options
def acknowledge(number: int, note: str, **options: Any) -> None:
    """Take it. Reminders stop until it worsens or clears."""
    _show("POST", f"{number}/acknowledge", {"note": note}, **options)


@incident.command()
@_number
@json_and_centre_options
def unacknowledge(number: int, **options: Any) -> None:
    """Take the acknowledgement back."""
    _show("POST", f"{number}/unacknowledge", None, **options)


@incident.command()
@_number
@click.argument("text")
@json_and_centre_options
def note(number: int, text: str, **options: Any) -> None:
    """Add a note to its timeline."""
    _show("POST", f"{number}/notes", {"note": text}, **options)


@incident.command()
@_number
@click.option("--owner", help="Who has it; '' for nobody.")
@click.option("--ticket", help="A reference or a web address; '' for none.")
@json_and_centre_options
def edit(number: int, owner: str | None, ticket: str | None, **options: Any) -> None:
    """Set its owner or its ticket."""
    _show("PATCH", f"{number}", {"owner": owner, "ticket": ticket}, **options)


commands: list[click.Command] = [incident]
