"""Commands for trying thresholds before they are saved, and for accepting a new normal."""

import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from meshglass.cli.centre import centre_options, find_centre
from meshglass.cli.options import PATH, print_json, print_table
from probes.errors import MeshglassError
from probes.text import plural
from probes.units import format_seconds, plain

if TYPE_CHECKING:
    from alerts.grids.raised import Preview
    from probes.client import Centre

_SAMPLE_RESULTS = 1_000_000
_MOST_PATHS = 15


def _path_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--host", metavar="HOST", help="Only paths from or to this host."),
        click.option("-d", "--dest", metavar="HOST", help="Only paths to this host."),
        click.option("-s", "--source", metavar="HOST", help="Only paths from this host."),
    ):
        command = option(command)
    return command


def _paths(options: dict[str, Any]) -> dict[str, str | None]:
    return {key: options.pop(key) for key in ("source", "dest", "host")}


def _call(centre: "Centre", grid: str, action: str, body: dict[str, Any]) -> Any:
    try:
        return centre.call("POST", f"grids/{quote(grid, safe='')}/{action}", body, 300)
    except UnicodeError as error:
        raise MeshglassError("an argument is not valid UTF-8 text") from error


@click.command()
@click.argument("file", type=PATH, required=False)
@click.option("-g", "--grid", metavar="GRID", help="The grid. With FILE, the default is each one that changes.")
@click.option("-w", "--warning", metavar="LIMIT", help="Like 25ms, 5ms:40ms or '70% of baseline'.")
@click.option("-c", "--critical", metavar="LIMIT")
@click.option("--set", "others", multiple=True, metavar="KEY=VALUE", help="Another setting, like confirm=2.")
@_path_options
@click.option("--days", type=click.IntRange(1, 31), default=7, show_default=True)
@click.option("--all", "every_path", is_flag=True, help="Replay every path. Else it stops after a million results.")
@click.option("--json", "as_json", is_flag=True)
@centre_options
def preview(
    file: Path | None, grid: str | None, others: tuple[str, ...], every_path: bool, as_json: bool, **options: Any
) -> None:
    """Show what a changed mesh FILE, or other limits for a grid, would have raised last week. Saves nothing."""
    from probes.mesh.reader import parse_mesh, read_mesh_text

    if not all("=" in other for other in others):
        raise MeshglassError("--set takes KEY=VALUE, like confirm=2")
    settings = dict(other.split("=", 1) for other in others)
    settings |= {key: limit for key in ("warning", "critical") if (limit := options.pop(key)) is not None}
    body: dict[str, Any] = _paths(options) | {"days": options.pop("days"), "settings": settings}
    if (file and settings) or not (file or grid):
        raise MeshglassError("give either a mesh file, or --grid with the limits to try")
    if file:
        body["mesh"] = read_mesh_text(file)
        parse_mesh(body["mesh"], str(file))
    centre, grids = find_centre(**options), [grid] if grid else []
    if not grids:
        answer = centre.call("POST", "preview", {"mesh": body["mesh"]}, 300)
        grids = answer["changed"]
        for name in answer["unmeasured"]:
            click.echo(f"Grid {name} is left out: its test is new, so it has no results", err=True)
    previews = [_replayed(centre, name, body, every_path) for name in grids]
    if as_json:
        print_json({"grids": previews})
        return
    for one in previews:
        _print(one)
    if not previews:
        click.echo("No grid with stored results would be judged differently")


def _replayed(centre: "Centre", grid: str, body: dict[str, Any], every_path: bool) -> "Preview":
    import msgspec

    from alerts.grids.raised import Preview

    whole = msgspec.convert(_call(centre, grid, "preview", body), Preview)
    with click.progressbar(length=whole.paths_in_all, label=f"Replaying {grid}", file=sys.stderr) as bar:
        bar.update(whole.paths_replayed)
        while whole.next is not None and (every_path or whole.results < _SAMPLE_RESULTS):
            rest = body | {"end": whole.end, "offset": whole.next}
            whole.add(part := msgspec.convert(_call(centre, grid, "preview", rest), Preview))
            bar.update(part.paths_replayed)
    whole.paths.sort(key=lambda path: (-path.proposed.alarms, -path.present.alarms))
    return whole


def _print(one: "Preview") -> None:
    paths = plural(one.paths_in_all, "path")
    if one.sampled:
        paths = f"a sample of {one.paths_replayed:,} of {paths} (--all replays them all)"
    click.echo(f"Grid {one.grid}, {one.start:%Y-%m-%d %H:%M} to {one.end:%Y-%m-%d %H:%M} UTC")
    click.echo(f"{plural(one.results, 'result')} of {paths}")
    if one.shortened:
        click.echo("Only the newest results of the busiest paths were replayed")
    click.echo()
    sides, heads = (one.present, one.proposed), ("PRESENT", "PROPOSED")
    if one.results:
        totals = [
            ("Alarms", *(side.alarms for side in sides)),
            ("Of them critical", *(side.critical for side in sides)),
            ("Time in alarm", *(format_seconds(round(side.seconds_in_alarm)) for side in sides)),
            ("Results not judged", *(side.unjudged for side in sides)),
        ]
        print_table([("", *heads), *totals])
    else:
        click.echo("No results are stored for this time, so this shows nothing\n")
    if one.paths:
        days = (one.start.date() + timedelta(n) for n in range((one.end.date() - one.start.date()).days + 1))
        print_table([("DAY", *heads), *((day, *(side.by_day.get(day, 0) for side in sides)) for day in days)])
        rows = [(f"{x.source} -> {x.dest}", x.present.alarms, x.proposed.alarms) for x in one.paths[:_MOST_PATHS]]
        more = [(f"and {len(one.paths) - _MOST_PATHS:,} more", "", "")] if len(one.paths) > _MOST_PATHS else []
        print_table([("PATH", *heads), *rows, *more])
    if one.lines:
        click.echo(f"To save it, put this in the mesh file and run `meshglass apply`:\n\n{one.lines}")


@click.command("accept-baseline")
@click.argument("grid")
@_path_options
@click.option("--all", "every_path", is_flag=True, help="Every path of the grid.")
@click.option("--value", help="The new baseline, like 9.4Gbps. Default: each path's present value.")
@centre_options
def accept_baseline(grid: str, every_path: bool, value: str | None, **options: Any) -> None:
    """Accept what paths of GRID now measure as their normal."""
    paths = _paths(options)
    if any(paths.values()) == every_path:
        raise MeshglassError("choose paths with --source, --dest or --host, or else give --all")
    answer = _call(find_centre(**options), grid, "baseline", paths | {"value": value})
    for path in answer["accepted"]:
        was = "none" if path["was"] is None else plain(path["was"])
        click.echo(f"{path['source']} -> {path['dest']}: {plain(path['baseline'])} {answer['unit']} (was {was})")


commands: list[click.Command] = [preview, accept_baseline]
