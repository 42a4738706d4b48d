"""`meshglass confirm`: run the tests that would confirm a finding, and say what they show."""

import sys
import time
from typing import TYPE_CHECKING, Any

import click

from meshglass.cli.centre import find_centre, json_and_centre_options
from meshglass.cli.options import print_json
from meshglass.cli.run import run_progress
from probes.errors import MeshglassError
from probes.text import one_line, plural

if TYPE_CHECKING:
    from probes.client import Centre

_FOLLOW_S, _MOST_MISSES = 1, 30
_ENDED = {"done": "", "untested": "Could not test", "skipped": "Not run"}


def _say(*lines: str | None) -> None:
    for line in filter(None, lines):
        click.echo(" " * (len(line) - len(line.lstrip())) + one_line(line, 2000))


def _question(number: int, trial: dict[str, Any]) -> None:
    _say(f"{number}. {trial['question']}", f"   {trial['source']} → {trial['dest']}: {trial['what']}")


def _show_plan(plan: dict[str, Any]) -> None:
    for number, trial in enumerate(plan["trials"], 1):
        _question(number, trial)
        _say(f"   If yes: {trial['if_yes']}", f"   If no: {trial['if_no']}")
        _say(f"   {'. '.join(filter(None, (trial['cost'], trial['condition'])))}")
    _say(f"{plural(len(plan['trials']), 'test')}: {plan['cost']}.", *plan["notes"])


def _show_trial(number: int, trial: dict[str, Any]) -> None:
    _question(number, trial)
    if trial["status"] == "done":
        _say(f"   {trial['answer'].capitalize()}: {trial['figures']}. {trial['meaning']}")
    else:
        _say(f"   {_ENDED.get(trial['status'], trial['status'].capitalize())}: {trial['reason'] or 'no result yet'}")


def _show_conclusion(asked: dict[str, Any]) -> None:
    if asked["out_of_date"]:
        _say(f"Out of date. {asked['out_of_date']}")
    else:
        _say(asked["conclusion"] or "The tests are still under way.")


def _follow(centre: "Centre", route: str, report: dict[str, Any], *, quiet: bool) -> dict[str, Any]:
    """Until the round ends. It goes on at the centre whatever becomes of this command, so a restart is waited out."""
    from probes.client import CentreError

    shown, misses, on_terminal = 0, 0, sys.stderr.isatty()
    while True:
        trials = report["round"]["trials"]
        click.echo("\r\x1b[K" * on_terminal, err=True, nl=False)
        while shown < len(trials) and trials[shown]["status"] in _ENDED:
            shown += 1
            if not quiet:
                _show_trial(shown, trials[shown - 1])
        if not report["round"]["running"]:
            return report
        if stuck := trials[shown]["reason"]:
            raise MeshglassError(f"test {shown + 1} has not ended: {stuck}")
        if on_terminal:
            click.echo(f"Test {shown + 1} of {len(trials)}: {run_progress(trials[shown])}", err=True, nl=False)
        time.sleep(_FOLLOW_S)
        try:
            report, misses = centre.call("GET", route), 0
        except CentreError as error:
            if (misses := misses + 1) > _MOST_MISSES or (error.status or 500) < 500:
                raise


@click.command()
@click.argument("finding", type=click.IntRange(min=1))
@click.option("--dry-run", is_flag=True, help="Show the tests and their cost, and run nothing.")
@click.option("--results", is_flag=True, help="Show the latest tests' answers, and run nothing.")
@click.option("--no-wait", is_flag=True, help="Book the tests and return.")
@json_and_centre_options
def confirm(finding: int, dry_run: bool, results: bool, no_wait: bool, as_json: bool, **where: Any) -> None:
    """Run the tests that would confirm a finding, through the calendar. Exits 1 if none gave a result.

    FINDING is a number from `meshglass findings`. If its tests are already under way, this follows them.
    """
    if dry_run + results + no_wait > 1:
        raise MeshglassError("give at most one of --dry-run, --results and --no-wait")
    centre, route = find_centre(**where), f"findings/{finding}/tests"
    report = centre.call("GET" if dry_run or results else "POST", route)
    if report.get("simulated") and not as_json:
        _say("Simulated data. Nothing here was measured.")
    if not (dry_run or results):
        doing = "Running" if report["started"] else "Already running"
        click.echo(f"{doing} {plural(len(report['round']['trials']), 'test')} for finding {finding}.", err=True)
        report = report if no_wait else _follow(centre, route, report, quiet=as_json)
    if as_json:
        print_json(report)
    elif dry_run and report["plan"]:
        _show_plan(report["plan"])
    elif dry_run or not report["round"]:
        _say(report["cannot"] if dry_run else f"No tests have been asked for finding {finding}.")
    elif not no_wait:
        for number, trial in enumerate(report["round"]["trials"] if results else [], 1):
            _show_trial(number, trial)
        _show_conclusion(report["round"])
    if not (dry_run or results or report["round"]["running"]):
        sys.exit(0 if any(trial["status"] == "done" for trial in report["round"]["trials"]) else 1)


commands: list[click.Command] = [confirm]
