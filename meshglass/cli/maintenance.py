"""`meshglass maintenance`: planned work."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from meshglass.cli.centre import find_centre, json_and_centre_options
from meshglass.cli.options import print_json
from probes.text import plural

Command = Callable[..., None]

_WHERE = ("server", "token_file", "data")
_number = click.argument("number", type=click.IntRange(1, 2**62), metavar="ID")


def _window_options(command: Command) -> Command:
    for option in reversed(
        (
            click.option("--site", "sites", multiple=True, metavar="SITE", help="Every path from or to its hosts."),
            click.option("--host", "hosts", multiple=True, metavar="HOST", help="Every path from or to it."),
            click.option("--pair", "pairs", multiple=True, nargs=2, metavar="HOST HOST", help="Both ways."),
            click.option("--grid", "grids", multiple=True, metavar="GRID", help="Only this grid; alone, all of it."),
            click.option("--whole-mesh", is_flag=True, help="Every cell."),
            click.option("--start", metavar="TIME", help="now (the default), 22:00 or '2026-03-02 22:00'."),
            click.option("--for", "duration", metavar="LENGTH", help="Such as 2h or '1d 6h'."),
            click.option("--end", metavar="TIME", help="In place of --for: 06:00 or '2026-03-03 06:00'."),
            click.option("--zone", metavar="ZONE", help="Of the times, such as Europe/Amsterdam or UTC."),
            click.option("--repeat", metavar="HOW", help="once (the default), daily, weekly or monthly."),
            click.option("--on", multiple=True, metavar="DAYS", help="tue,thu; or 'second tuesday', 15, 'last day'."),
            click.option("--last-date", metavar="DATE", help="The last day on which a repeat may start."),
            click.option("--reason", help="Shown wherever a cell is in maintenance."),
            click.option("--dry-run", is_flag=True, help="Show what it would be, and change nothing."),
        )
    ):
        command = option(command)
    return json_and_centre_options(command)


def _call(method: str, path: str, options: dict[str, Any], with_body: bool = False) -> Any:
    centre = find_centre(*(options.pop(name) for name in _WHERE))
    body = {name: value for name, value in options.items() if value not in (None, (), False)}
    return centre.call(method, f"maintenance{path}", body if with_body else None)


def _span(times: dict[str, str], prefix: str = "") -> str:
    start, end = (datetime.fromisoformat(times[prefix + side]) for side in ("start", "end"))
    return f"{start:%a %Y-%m-%d %H:%M} to {end:{'%H:%M' if end.date() == start.date() else '%a %Y-%m-%d %H:%M'}}"


def _print(window: dict[str, Any], most: int | None = None) -> None:
    name = f"Window {window['id']}" if window["id"] else "A new window"
    status = "cancelled" if window["cancelled"] else window["status"]
    click.echo(f"{name} ({status}), by {window['author']}: {window['reason']}")
    click.echo(f"  Covers {window['covers']}: {plural(window['cells'], 'cell')}")
    if window["repeat"] != "once" or not window["occurrences"]:
        click.echo(f"  {window['when'][0].upper()}{window['when'][1:]}")
    for times in window["occurrences"][:most]:
        local = "" if window["zone"] == "UTC" else f"{_span(times, 'local_')} {window['zone']} = "
        click.echo(f"  {local}{_span(times)} UTC")


def _answer(window: dict[str, Any], as_json: bool, dry_run: bool = False) -> None:
    if as_json:
        print_json(window)
        return
    _print(window)
    if dry_run:
        click.echo("This was a dry run: nothing has changed.")


@click.group()
def maintenance() -> None:
    """Plan work, during which cells raise no alert. Measuring goes on."""


@maintenance.command()
@_window_options
def add(as_json: bool, dry_run: bool, **options: Any) -> None:
    """Make a window. Sites, hosts and pairs add up, and grids narrow them; each may be given many times.

    \b
    meshglass maintenance add --host ams --for 2h --reason 'new NIC'
    meshglass maintenance add --site AMS --start 22:00 --end 04:00 --zone Europe/Amsterdam \\
      --repeat monthly --on 'second tuesday' --reason 'router updates'
    """
    _answer(_call("POST", f"?dry_run={dry_run}", options, True), as_json, dry_run)


@maintenance.command()
@_number
@_window_options
def edit(number: int, as_json: bool, dry_run: bool, **options: Any) -> None:
    """Change a window from now on. What is left out stays.

    Any --site, --host, --pair or --grid replaces all that the window covered. --last-date '' removes the last date.
    """
    names = ("sites", "hosts", "pairs", "grids")
    if any(options[name] for name in names):
        options |= {name: list(options[name]) for name in names}
    _answer(_call("PATCH", f"/{number}?dry_run={dry_run}", options, True), as_json, dry_run)


@maintenance.command("list")
@click.argument("status", type=click.Choice(["open", "current", "upcoming", "past", "all"]), default="open")
@click.option("--limit", type=int, default=50, show_default=True, help="How many past windows.")
@json_and_centre_options
def list_windows(status: str, limit: int, as_json: bool, **options: Any) -> None:
    """List windows: by default the open ones, which are current or upcoming."""
    answer = _call("GET", f"?status={status}&limit={limit}", options)
    if as_json:
        print_json(answer)
        return
    for window in answer["windows"]:
        _print(window, 1)
    if not answer["windows"]:
        click.echo(f"There are no {'' if status == 'all' else f'{status} '}windows.")


@maintenance.command()
@_number
@json_and_centre_options
def show(number: int, as_json: bool, **options: Any) -> None:
    """Show a window, its next occurrences and who changed it."""
    _answer(window := _call("GET", f"/{number}", options), as_json)
    for change in () if as_json else window["changes"]:
        when = f"{datetime.fromisoformat(change['time']):%Y-%m-%d %H:%M} UTC"
        click.echo(f"{when} {change['action']} by {change['by']}: {change['covers']}; {change['when']}")


@maintenance.command()
@_number
@click.option("--by", metavar="LENGTH", help="Such as 1h.")
@click.option("--end", metavar="TIME", help="The new end, in the window's zone.")
@json_and_centre_options
def extend(number: int, as_json: bool, **options: Any) -> None:
    """Lengthen the occurrence in force."""
    _answer(_call("POST", f"/{number}/extend", options, True), as_json)


@maintenance.command()
@_number
@json_and_centre_options
def end(number: int, as_json: bool, **options: Any) -> None:
    """End the occurrence in force now. Later ones stand."""
    _answer(_call("POST", f"/{number}/end", options), as_json)


@maintenance.command()
@_number
@json_and_centre_options
def skip(number: int, as_json: bool, **options: Any) -> None:
    """Leave out the next occurrence of a window that repeats."""
    _answer(_call("POST", f"/{number}/skip", options), as_json)


@maintenance.command()
@_number
@json_and_centre_options
def cancel(number: int, as_json: bool, **options: Any) -> None:
    """End a window for good. What has been in force stays on record."""
    _answer(_call("DELETE", f"/{number}", options), as_json)


commands: list[click.Command] = [maintenance]
