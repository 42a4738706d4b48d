"""MaDDash's report on a saved grid."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from meshglass.cli.options import PATH, print_json
from probes.text import one_line, plural, read_text

if TYPE_CHECKING:
    from probes.madalert.report import Entry

_STATUSES = ("OK", "warning", "critical", "unknown", "not run", "in maintenance")


@click.command()
@click.argument("grid_file", metavar="GRID.json", type=PATH)
@click.option("--rules", type=PATH, help="A maddash.yaml or a mesh file that defines reports.")
@click.option("--report", "report_id", metavar="ID", help="A report of that file, or one like ps-nagios-loss_2.")
@click.option("--json", "as_json", is_flag=True, help="Print what /maddash/report would answer.")
def madalert(grid_file: Path, rules: Path | None, report_id: str | None, as_json: bool) -> None:
    """Report on a saved reply of /maddash/grids/GRID, by MaDDash's rules. Needs no server."""
    from probes.madalert import saved
    from probes.madalert.report import make_report
    from probes.mesh.foreign.formats import MAX_FOREIGN_BYTES

    grid = saved.read_grid(read_text(grid_file, saved.MAX_GRID_BYTES), str(grid_file))
    if rules:
        rule = saved.rule_in(read_text(rules, MAX_FOREIGN_BYTES), str(rules), report_id, grid.name)
    else:
        rule = saved.named_rule(report_id)
    report = make_report(grid, rule)
    if as_json:
        print_json(report)
        return
    _show(grid.name, report.overall)
    troubled = {site: entry for site, entry in report.sites.items() if entry.problems}
    for site, entry in troubled.items():
        _show(site, entry)
    click.echo(f"Problems at {len(troubled)} of {plural(len(report.sites), 'site')}.")


def _word(status: int) -> str:
    return _STATUSES[status] if status < len(_STATUSES) else f"status {status}"


def _show(name: str, entry: "Entry") -> None:
    counts = ", ".join(f"{count:,} {_word(status)}" for status, count in enumerate(entry.stats) if count)
    click.echo(f"{one_line(name, 300)}: {counts or 'no checks'}")
    for problem in entry.problems:
        click.echo(f"  {_word(problem.severity).upper()} {one_line(f'[{problem.category}] {problem.name}', 2000)}")
        for solution in problem.solutions:
            click.echo(f"    - {one_line(solution, 2000)}")
    click.echo()


commands = [madalert]
