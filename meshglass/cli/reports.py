"""`meshglass report`: the long view, and the schedules by which it is mailed."""

from collections.abc import Callable, Iterable
from typing import Any, get_args
from urllib.parse import quote, urlencode

import click

from dashboard.reports.periods import Unit
from dashboard.reports.question import KINDS, OPTIONS
from meshglass.cli.centre import find_centre, json_and_centre_options
from meshglass.cli.options import print_json
from probes.errors import MeshglassError
from probes.text import one_line

Command = Callable[..., None]

_WHERE = ("server", "token_file", "data")
_FLAGS = {"source": "--from", "dest": "--to"}
_MAILED = [name for name in OPTIONS if not name.endswith("_day")]


def _report_options(names: Iterable[str], defaults: dict[str, str]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        command = json_and_centre_options(command)
        for name in reversed(list(names)):
            about = OPTIONS[name] + (f" Default: {defaults[name]}." if defaults.get(name) else "")
            command = click.option(_FLAGS.get(name, f"--{name.replace('_', '-')}"), name, help=about)(command)
        return command

    return decorate


def _call(method: str, path: str, options: dict[str, Any], body: object = None) -> Any:
    return find_centre(*(options[name] for name in _WHERE)).call(method, path, body, timeout_s=120)


@click.group()
def report() -> None:
    """Matrices, trends, availability and incidents over months and years; and mailing them."""


def _add_report(name: str) -> None:
    @report.command(name, help=f"{KINDS[name].about}.")
    @click.option("--csv", "as_csv", is_flag=True, help="Print every row as CSV.")
    @_report_options(KINDS[name].defaults, KINDS[name].defaults)
    def show(as_json: bool, as_csv: bool, **options: Any) -> None:
        if as_json and as_csv:
            raise click.UsageError("choose --json or --csv, not both")
        query = urlencode({key: options[key] for key in KINDS[name].defaults if options[key]}, errors="replace")
        if as_json:
            print_json(_call("GET", f"reports/{name}?{query}", options))
            return
        form, content_type = ("csv", "text/csv") if as_csv else ("text", "text/plain")
        centre = find_centre(*(options[key] for key in _WHERE))
        click.echo(centre.download(f"reports/{name}?format={form}&{query}", f"{content_type}; charset=utf-8"), nl=False)


for _name in KINDS:
    _add_report(_name)


@report.group()
def schedule() -> None:
    """Mail a report after each day, week, month, quarter or year."""


def _mailing_line(mailing: dict[str, Any]) -> str:
    by = f", asked for by {one_line(mailing['by'])}" if mailing["by"] else ""
    detail = f", {one_line(mailing['detail'], 300)}" if mailing["detail"] else ""
    again = f"; next attempt at {mailing['next_attempt'][:16].replace('T', ' ')} UTC" if mailing["next_attempt"] else ""
    return f"Mailing {mailing['id']}, {mailing['period']}{by}: {mailing['status']}{detail}{again}"


def _print(one: dict[str, Any]) -> None:
    options = "".join(f" {name}={one_line(value)}" for name, value in one["options"].items())
    to = ", ".join(one["to"]) or "its own addresses"
    click.echo(f"{one['name']} ({one['state']}): {one['report']}{options}, every {one['every']}")
    click.echo(f"  By the channel {one['channel']}, to {to}" if one["channel"] else "  Its channel has been removed")
    if one["next"]:
        click.echo(f"  Next at {one['next'][:16].replace('T', ' ')} UTC")
    for mailing in one["mailings"][:5]:
        click.echo(f"  {_mailing_line(mailing)}")


def _path(name: str) -> str:
    return f"report-schedules/{quote(name, safe='', errors='replace')}"


def _schedule_options(command: Command) -> Command:
    command = _report_options(_MAILED, {})(command)
    for option in (
        click.option("--mail-to", multiple=True, metavar="ADDRESS", help="In place of the channel's addresses."),
        click.option("--channel", help="The email channel whose server and sender are used."),
        click.option("--every", type=click.Choice(get_args(Unit)), help="Default: month."),
        click.argument("name"),
    ):
        command = option(command)
    return command


def _settings(options: dict[str, Any], kept: dict[str, str]) -> dict[str, Any]:
    fields = {"every": options["every"], "channel": options["channel"], "to": list(options["mail_to"])}
    fields["options"] = kept | {name: options[name] for name in _MAILED if options[name] is not None}
    return {name: value for name, value in fields.items() if value}


@schedule.command()
@_schedule_options
@click.argument("kind", type=click.Choice(list(KINDS)))
def add(name: str, kind: str, as_json: bool, **options: Any) -> None:
    """Make a schedule. Each mail covers the period that has just ended, or with --period 12mo a longer one.

    \b
    meshglass report schedule add sla availability --channel noc-mail --mail-to boss@example.net --target 99.9
    """
    if not options["channel"]:
        raise click.UsageError("give --channel, the name of an email channel")
    answer = _call("POST", "report-schedules", options, {"name": name, "report": kind} | _settings(options, {}))
    (print_json if as_json else _print)(answer)


@schedule.command()
@click.option("--on/--off", "enabled", default=None, help="Periods that end while it is off are not mailed.")
@_schedule_options
def edit(name: str, enabled: bool | None, as_json: bool, **options: Any) -> None:
    """Change what is given, and keep the rest. An empty option, or --mail-to '', returns to its default."""
    known = {one["name"]: one["options"] for one in _call("GET", "report-schedules", options)["schedules"]}
    fields = _settings(options, known.get(name, {}) if any(options[key] is not None for key in _MAILED) else {})
    fields |= ({} if enabled is None else {"enabled": enabled}) | ({"to": []} if options["mail_to"] == ("",) else {})
    (print_json if as_json else _print)(_call("PATCH", _path(name), options, fields))


@schedule.command("list")
@json_and_centre_options
def list_schedules(as_json: bool, **options: Any) -> None:
    """The schedules, each with its newest mailings."""
    answer = _call("GET", "report-schedules", options)
    if as_json:
        print_json(answer)
        return
    for one in answer["schedules"]:
        _print(one)
    if not answer["schedules"]:
        click.echo("No report is mailed.")


@schedule.command()
@click.argument("name")
@json_and_centre_options
def remove(name: str, as_json: bool, **options: Any) -> None:
    """Remove a schedule, with its log."""
    answer = _call("DELETE", _path(name), options)
    if as_json:
        print_json(answer)
    else:
        click.echo(f"Removed {answer['removed']}.")


def _attempted(mailing: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(mailing)
    if mailing["status"] != "sent":
        raise MeshglassError(_mailing_line(mailing))
    if not as_json:
        click.echo(_mailing_line(mailing))


@schedule.command()
@click.argument("name")
@json_and_centre_options
def send(name: str, as_json: bool, **options: Any) -> None:
    """Mail the last whole period's report now, as an extra."""
    _attempted(_call("POST", f"{_path(name)}/send", options), as_json)


@schedule.command()
@click.argument("number", type=click.IntRange(1, 2**62), metavar="MAILING")
@json_and_centre_options
def retry(number: int, as_json: bool, **options: Any) -> None:
    """Try now a mailing that is waiting, was given up or was skipped."""
    _attempted(_call("POST", f"report-mailings/{number}/retry", options), as_json)


commands: list[click.Command] = [report]
