"""Commands about the mesh file and the centre that holds it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from meshglass.cli.centre import centre_options, find_centre
from meshglass.cli.mesh_files import file_arguments, follow_option, read_files
from meshglass.cli.options import PATH, print_json, print_table
from probes.errors import MeshglassError

if TYPE_CHECKING:
    from probes.mesh.model import Mesh


@click.command()
@file_arguments()
@click.option("--json", "as_json", is_flag=True, help="Every pair, as JSON.")
def plan(as_json: bool, **given: Any) -> None:
    """Check a mesh, and show what it would measure and cost. Uses no server, and looks up none of its hosts.

    FILE is a path or URL: a mesh file, or any of a pSConfig template, MeshConfig, maddash.yaml and maddash-agent.json.
    """
    from probes.mesh.foreign.summary import summary, tasks_as_data
    from probes.mesh.foreign.translate import translate
    from probes.mesh.model import Mesh

    made = translate(read_files(**given))
    mesh = made.reading.mesh if made.reading else Mesh()
    if as_json:
        data = _plan_as_data(mesh)
        print_json(data | {"tests": tasks_as_data(made.translation, data["tests"]), "warnings": made.warnings})
        return
    if mesh.tests or not made.translation:
        _print_plan(mesh)
    for line in [*(f"warning: {warning}" for warning in made.warnings), *summary(made)]:
        click.echo(line)


@click.command()
@file_arguments()
def convert(**given: Any) -> None:
    """Print, as one mesh file, what perfSONAR's and MaDDash's files say. Warnings go to standard error."""
    from probes.mesh.foreign.translate import translate

    made = translate(files := read_files(**given))
    for warning in made.warnings:
        click.echo(f"warning: {warning}", err=True)
    if made.reading is None:
        raise MeshglassError(f"{files.name} names no hosts. Give it together with the template that it is for")
    if made.translation and made.translation.channels:
        click.echo("warning: a mesh file holds no notices; `meshglass apply` makes channels of them", err=True)
    click.echo(made.text.encode(), nl=False)


def _plan_as_data(mesh: "Mesh") -> dict[str, Any]:
    from probes.mesh.preview import disk_bytes_per_day, load_by_host

    tests = {
        test.name: {
            "kind": test.kind,
            "every_s": test.every_s,
            "pairs": [[mesh.hosts[end].address(family) for end in ends] for *ends, family in mesh.paths(test)],
        }
        for test in mesh.tests.values()
    }
    costs = {"load": load_by_host(mesh), "disk_bytes_per_day": round(disk_bytes_per_day(mesh))}
    return {"tests": tests, "grids": mesh.grids, **costs}


def _print_plan(mesh: "Mesh") -> None:
    from probes.mesh.preview import plan_of

    shown = plan_of(mesh)
    for headings, *rows in (shown.tests, shown.grids, shown.hosts):
        print_table([tuple(heading.upper() for heading in headings), *rows])
    click.echo(shown.disk)
    if shown.confirming:
        click.echo(shown.confirming)


def _print_difference(preview: dict[str, Any]) -> None:
    for line in [*preview["changes"], *(f"warning: {warning}" for warning in preview["warnings"])]:
        click.echo(line)
    if not preview["changes"]:
        click.echo("Nothing to change")


@click.command()
@file_arguments()
@follow_option
@click.option("--dry-run", is_flag=True, help="Only show the difference.")
@click.option("--force", is_flag=True, help="Apply it even if that undoes edits made in the browser.")
@centre_options
def apply(
    files: list[str], includes: list[str], agents: list[str], follow: bool, dry_run: bool, force: bool, **where: Any
) -> None:
    """Show how a mesh differs from the one in force, then apply it whole or not at all. FILE is as for `plan`."""
    from probes.mesh.foreign.summary import summary
    from probes.mesh.foreign.translate import translate

    made = translate(given := read_files(files, includes, agents))
    centre, path = find_centre(**where), f"mesh/files?follow={follow}&force={force}"
    preview = centre.call("PUT", f"{path}&dry_run=true", given, 600)
    _print_difference(preview)
    for line in summary(made) if made.reading else ():
        click.echo(line)
    if not dry_run and centre.call("PUT", path, given, 600)["applied"]:
        click.echo("Applied")


@click.command()
@click.argument("name")
@click.option("--role", type=click.Choice(["agent", "read", "admin"]), default="agent", show_default=True)
@centre_options
def token(name: str, role: str, **where: Any) -> None:
    """Print a new token. NAME is a host of the mesh or, for other roles, a label.

    The token that NAME had before stops working.
    """
    if role == "agent":
        answer = find_centre(**where).call("POST", f"hosts/{quote(name, safe='')}/token")
    else:
        answer = find_centre(**where).call("POST", "tokens", {"name": name, "role": role})
    click.echo(answer["token"])


@click.group("mesh")
def stored_mesh() -> None:
    """The mesh file that the centre holds, and its history."""


_NUMBER = click.IntRange(1, 2**31 - 1)


@stored_mesh.command()
@click.argument("revision", type=_NUMBER, required=False)
@centre_options
def export(revision: int | None, **where: Any) -> None:
    """Print the file in force, with edits made in the browser, or an earlier REVISION."""
    text = find_centre(**where).call("GET", f"mesh/revisions/{revision}" if revision else "mesh")["text"]
    if text is None:
        raise MeshglassError("no mesh has been applied yet")
    click.echo(text.encode(), nl=False)


@stored_mesh.command()
@click.argument("revision", type=_NUMBER, required=False)
@click.option("--before", type=_NUMBER, help="List the 50 revisions before this one, not the newest 50.")
@centre_options
def history(revision: int | None, before: int | None, **where: Any) -> None:
    """List who changed the mesh and when, or show what one REVISION changed."""
    centre = find_centre(**where)
    if revision:
        shown = centre.call("GET", f"mesh/revisions/{revision}", timeout_s=600)
        click.echo("\n".join([*shown["changes"], "", *shown["diff"]]))
        return
    found = centre.call("GET", f"mesh/revisions{f'?before={before}' if before else ''}")["revisions"]
    rows = [(r["id"], r["applied"][:19].replace("T", " "), r["author"] or "-", r["origin"], r["note"]) for r in found]
    print_table([("REVISION", "UTC", "BY", "FROM", "WHAT"), *rows])


@stored_mesh.command()
@click.argument("revision", type=_NUMBER)
@click.option("--dry-run", is_flag=True, help="Only show the difference.")
@centre_options
def restore(revision: int, dry_run: bool, **where: Any) -> None:
    """Put an earlier REVISION in force again, as a new one."""
    centre = find_centre(**where)
    edit = {"restore": revision, "base": centre.call("GET", "mesh")["revision"]}
    preview = centre.call("POST", "mesh/edits", edit | {"dry_run": True}, 600)
    _print_difference(preview)
    if preview["changes"] and not dry_run:
        centre.call("POST", "mesh/edits", edit, 600)
        click.echo("Restored")


@stored_mesh.command()
@click.option("--now", is_flag=True, help="Fetch them now.")
@click.option("--stop", is_flag=True, help="Stop following. The mesh stays as it is.")
@centre_options
def follow(now: bool, stop: bool, **where: Any) -> None:
    """Show the URLs that `apply --follow` named. Exits 1 if the last fetch was of no use."""
    centre = find_centre(**where)
    for change in centre.call("POST", "mesh/following", timeout_s=600)["changes"] if now else ():
        click.echo(change)
    if stop:
        centre.call("DELETE", "mesh/following")
    state = centre.call("GET", "mesh/following")
    for url in state["urls"]:
        click.echo(f"Following {url}; last tried at {state['checked'][:19].replace('T', ' ')} UTC")
    if not state["urls"]:
        click.echo("The mesh follows no URL")
    if state["problem"]:
        raise MeshglassError(f"the last good version stays in force: {state['problem']}")


@stored_mesh.command()
@click.argument("file", type=PATH, required=False)
@click.option("--everything", is_flag=True, help="Also the pairs that Meshglass agents run, to move them to perfSONAR.")
@click.option("--archive", metavar="URL", help="The centre, as hosts reach it, to name as each task's archive.")
@click.option("--archive-token-file", type=PATH, help="Holds the ingest token for --archive. The output then holds it.")
@centre_options
def psconfig(
    file: Path | None, everything: bool, archive: str | None, archive_token_file: Path | None, **where: Any
) -> None:
    """Print the mesh in force, or a mesh FILE, as a pSConfig template for its perfSONAR hosts."""
    from probes.client import Centre
    from probes.mesh.foreign.psconfig.publish import as_template, http_archive
    from probes.mesh.reader import parse_mesh, read_mesh_text
    from probes.text import read_token

    if bool(archive) != bool(archive_token_file):
        raise MeshglassError("--archive and --archive-token-file go together")
    text = read_mesh_text(file) if file else find_centre(**where).call("GET", "mesh")["text"]
    if text is None:
        raise MeshglassError("no mesh has been applied yet")
    mesh, sink = parse_mesh(text, str(file or "mesh")).mesh, None
    if archive and archive_token_file:
        sink = http_archive(Centre(archive, token := read_token(archive_token_file)).url, token)
    if not everything and not any(host.perfsonar for host in mesh.hosts.values()):
        click.echo("warning: no host has `agent: perfsonar`, so this asks for no test. See --everything", err=True)
    print_json(as_template(mesh, everything=everything, archive=sink))


commands = [stored_mesh, convert]
