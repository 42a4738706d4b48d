"""`meshglass names`: what people call hops and links."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from alerts.diagnosis.names import Entry, Given
from meshglass.cli.centre import centre_options, find_centre, json_and_centre_options
from meshglass.cli.name_files import read_names, write_names
from meshglass.cli.options import PATH, print_json, print_table
from probes.errors import MeshglassError
from probes.text import plural

if TYPE_CHECKING:
    from probes.client import Centre


def names_at(centre: "Centre") -> list[Given]:
    return list(map(Given.of, msgspec.convert(centre.call("GET", "names")["names"], list[Entry])))


def _put(centre: "Centre", wanted: Sequence[Given]) -> int:
    answer = centre.call("PUT", "names", {"names": [one.entry for one in wanted]})
    for warning in answer["warnings"]:
        click.echo(f"Warning: {warning}.", err=True)
    return int(answer["changed"])


def _given(place: Sequence[str], name: str) -> Given:
    if len(place) not in (1, 2):
        raise click.UsageError("give one address for a hop, or two for a link. A name with spaces needs quotes")
    return Given.of(Entry(start=place[0], end=place[1], name=name) if place[1:] else Entry(address=place[0], name=name))


@click.group()
def names() -> None:
    """Name the hops and links that traces show, for findings, incidents and notices."""


@names.command("list")
@json_and_centre_options
def list_names(as_json: bool, **where: Any) -> None:
    """Every name."""
    given = names_at(find_centre(**where))
    if as_json:
        print_json({"names": [one.entry for one in given]})
    elif given:
        print_table([["Hop or link", "Name"], *([one.place, one.name] for one in given)])
    else:
        click.echo("No names. Give one with: meshglass names set ADDRESS NAME")


@names.command("set")
@click.argument("place", nargs=-1, metavar="ADDRESS [TO]")
@click.argument("name")
@centre_options
def set_name(place: tuple[str, ...], name: str, **where: Any) -> None:
    """Name the hop at ADDRESS, or the link from it to TO. * is a link's silent end."""
    if not (one := _given(place, name)).name:
        raise click.UsageError("the name is empty; to take one away, use `meshglass names remove`")
    _put(find_centre(**where), [one])
    click.echo(f"{one.place} is {one.name}.")


@names.command()
@click.argument("place", nargs=-1, metavar="ADDRESS [TO]")
@centre_options
def remove(place: tuple[str, ...], **where: Any) -> None:
    """Take away the name of a hop or a link."""
    one = _given(place, "")
    if not _put(find_centre(**where), [one]):
        raise MeshglassError(f"{one.place} has no name")
    click.echo(f"{one.place} no longer has a name.")


@names.command()
@centre_options
def export(**where: Any) -> None:
    """Print every name as CSV, for `import` and `diagnose --names`."""
    click.echo(write_names(names_at(find_centre(**where))).encode(), nl=False)


@names.command("import")
@click.argument("file", type=PATH)
@click.option("--dry-run", is_flag=True, help="Only print what FILE holds. Needs no server.")
@centre_options
def import_names(file: Path, dry_run: bool, **where: Any) -> None:
    """Set the names in a CSV file, all or none, and leave the others. - is standard input.

    The columns are address,name for hops, from,to,name for links, or all four. An empty name removes.
    """
    wanted = read_names(file)
    if dry_run:
        return print_table([["Hop or link", "Name"], *([one.place, one.name or "(removed)"] for one in wanted)])
    changed, empty = _put(find_centre(**where), wanted), sum(not one.name for one in wanted)
    removals = f" and {plural(empty, 'removal')}" if empty else ""
    return click.echo(f"Read {plural(len(wanted) - empty, 'name')}{removals}; {changed:,} changed.")


commands: list[click.Command] = [names]
