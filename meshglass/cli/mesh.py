"""Commands about the mesh file and the centre that holds it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

import click

from meshglass.cli.centre import centre_options, find_centre
from meshglass.cli.options import PATH, print_json, print_table
from probes.errors import MeshglassError

if TYPE_CHECKING:
    from probes.mesh.model import Mesh


@click.command()
@click.argument("file", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Every pair, as JSON.")
def plan(file: Path, as_json: bool) -> None:
    """Check a mesh file, and show what it would measure and cost. Uses no server, DNS or packets."""
    from probes.mesh.reader import parse_mesh, read_mesh_text

    reading = parse_mesh(read_mesh_text(file), str(file))
    if as_json:
        print_json(_plan_as_data(reading.mesh) | {"warnings": reading.warnings})
        return
    _print_plan(reading.mesh)
    for warning in reading.warnings:
        click.echo(f"warning: {warning}")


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
@click.argument("file", type=PATH)
@click.option("--dry-run", is_flag=True, help="Only show the difference.")
@click.option("--force", is_flag=True, help="Apply it even if that undoes edits made in the browser.")
@centre_options
def apply(file: Path, dry_run: bool, force: bool, **where: Any) -> None:
    """Show how a mesh file differs from the mesh in force, then apply it whole or not at all."""
    from probes.mesh.reader import parse_mesh, read_mesh_text

    text = read_mesh_text(file)
    parse_mesh(text, str(file))
    centre, path = find_centre(**where), f"mesh?{urlencode({'file': str(file)})}"
    preview = centre.call("PUT", f"{path}&dry_run=true", text.encode(), 600)
    _print_difference(preview)
    if preview["changes"] and not dry_run:
        centre.call("PUT", f"{path}&force=true" if force else path, text.encode(), 600)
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


commands = [stored_mesh]
