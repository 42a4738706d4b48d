"""Commands about the mesh file and the centre that holds it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

import click

from meshglass.cli.centre import centre_options, find_centre
from meshglass.cli.options import PATH, print_json, print_table
from probes.units import format_bytes, format_seconds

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
    from probes.mesh.preview import disk_bytes_per_day, limit_words, load_by_host

    tests = [(t.name, t.kind, format_seconds(t.every_s), f"{len(mesh.paths(t)):,}") for t in mesh.tests.values()]
    print_table([("TEST", "KIND", "EVERY", "PAIRS"), *tests])
    grids = [(g.name, g.test, g.metric, *limit_words(g), format_seconds(g.stale_after_s)) for g in mesh.grids.values()]
    print_table([("GRID", "TEST", "METRIC", "WARNING", "CRITICAL", "STALE AFTER"), *grids])
    hosts = [
        (name, load.streams, load.packets_per_s, f"{load.runs_per_day:,.0f}", f"{load.throughput_share:.1%}")
        for name, load in load_by_host(mesh).items()
    ]
    print_table([("HOST", "STREAMS", "PACKETS/S", "OTHER RUNS/DAY", "IN THROUGHPUT TESTS"), *hosts])
    click.echo(
        f"Disk: about {format_bytes(disk_bytes_per_day(mesh))} of results a day, not counting the tools' raw output"
    )


@click.command()
@click.argument("file", type=PATH)
@click.option("--dry-run", is_flag=True, help="Only show the difference.")
@centre_options
def apply(file: Path, dry_run: bool, **where: Any) -> None:
    """Show how a mesh file differs from the mesh in force, then apply it whole or not at all."""
    from probes.mesh.reader import parse_mesh, read_mesh_text

    text = read_mesh_text(file)
    parse_mesh(text, str(file))
    centre, path = find_centre(**where), f"mesh?{urlencode({'file': str(file)})}"
    preview = centre.call("PUT", f"{path}&dry_run=true", text.encode(), 600)
    for line in [*preview["changes"], *(f"warning: {warning}" for warning in preview["warnings"])]:
        click.echo(line)
    if not preview["changes"]:
        click.echo("Nothing to change")
    elif not dry_run:
        centre.call("PUT", path, text.encode(), 600)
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
