"""A real `meshglass up` under generated results, at each size of mesh, against the targets for scale.

python -m benchmarks.scale [HOSTS...] [--maddash URL]
"""

import statistics

import click
import requests

from benchmarks.connection import timed
from benchmarks.scale import report
from benchmarks.scale.run import measure

_MADDASH_S = 0.45  # MaDDash 4.3.4 on two cores, a 100 x 100 grid, with no checks running


def _maddash_s(url: str) -> float:
    try:
        answer = requests.get(url, timeout=60)
        answer.raise_for_status()
        grid = answer.json()["grid"]
        click.echo(f"MaDDash's grid is {len(grid)} x {len(grid[0])}, and {len(answer.content):,} bytes")
        return statistics.median(timed(lambda: requests.get(url, timeout=60).raise_for_status()) for _ in range(5))
    except (requests.RequestException, LookupError, TypeError) as error:
        raise click.BadParameter(f"it gave no MaDDash grid: {error!r}", param_hint="--maddash") from error


@click.command(help=__doc__)
@click.argument("hosts", nargs=-1, type=click.IntRange(6, 500))
@click.option("--maddash", metavar="URL", help="A 100 x 100 grid to time, as http://HOST/maddash/grids/NAME.")
@click.option("--steady", type=click.IntRange(10, 60), default=60, help="Seconds of ingest in real time.")
def main(hosts: tuple[int, ...], maddash: str | None, steady: int) -> None:
    maddash_s, sizes = _maddash_s(maddash) if maddash else _MADDASH_S, []
    for size in hosts or (30, 100, 300):
        sizes.append(measure(size, steady))
        click.echo("\n".join(report.describe(sizes[-1])))
    click.echo("\n".join(["\nTargets", *report.targets(sizes, maddash_s)]))


if __name__ == "__main__":
    main()
