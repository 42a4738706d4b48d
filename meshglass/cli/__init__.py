"""The `meshglass` command. Subcommands import their machinery late, so an agent never loads Django."""

import sys

import click

from meshglass.cli import (
    accounts,
    backup,
    channels,
    comparing,
    confirm,
    demo,
    diagnose,
    directory,
    doctor,
    experiments,
    history,
    incidents,
    lab,
    madalert,
    maintenance,
    measuring,
    mesh,
    nagios,
    names,
    predict,
    reports,
    responder,
    routers,
    run,
    serving,
    stored_findings,
    thresholds,
)
from probes.errors import MeshglassError
from probes.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="meshglass")
def meshglass() -> None:
    """Measure every path of a network mesh, and show it as a coloured grid."""


for command in (
    *(serving.up, serving.agent, mesh.plan, mesh.apply, mesh.token, run.run),
    *history.commands,
    *backup.commands,
    *(measuring.probe, measuring.parse, responder.responder, doctor.doctor, lab.lab),
    *(
        command
        for part in (demo, diagnose, mesh, incidents, maintenance, thresholds, channels, nagios, accounts)
        for command in part.commands
    ),
    *(command for part in (stored_findings, confirm, madalert, names) for command in part.commands),
    *(command for part in (experiments, comparing, predict, routers, reports, directory) for command in part.commands),
):
    meshglass.add_command(command)


def main() -> None:
    try:
        status = meshglass.main(prog_name="meshglass", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = 2
    except click.ClickException as error:
        click.echo(f"error: {' '.join(error.format_message().split())}", err=True)
        status = 2
    except MeshglassError as error:
        click.echo(f"error: {error}", err=True)
        status = 1
    except click.Abort:
        status = 130
    sys.exit(status)
