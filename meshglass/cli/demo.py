from pathlib import Path

import click

from meshglass.cli.options import PATH, listen_option, say
from meshglass.stack.datadir import DataDir, state_home


@click.command()
@click.option("--data", type=PATH, help="Where the demo is kept. Default: ~/.local/state/meshglass-demo.")
@listen_option
@click.option("--days", type=click.IntRange(1, 60), help="Of history: 30 at first. Another number starts afresh.")
@click.option("--fresh", is_flag=True, help="Discard the demo's data, with any changes made to it, and start again.")
def demo(data: Path | None, listen: tuple[str, int | None], days: int | None, fresh: bool) -> None:
    """Show a simulated 30-site network, with a month of history and faults to find. It sends no test packet."""
    from meshglass.demo.stack import DemoStack

    DemoStack(DataDir((data or state_home() / "meshglass-demo").absolute()), listen, say, days, fresh).run()


commands: list[click.Command] = [demo]
