"""`meshglass predict`: what TCP can reach on a path, and what limits it."""

import click

from meshglass.cli.options import print_json, print_table
from probes.predict.answer import answer
from probes.predict.question import FIELDS, USUAL_SIZE, read_question
from probes.units import format_bps


@click.command()
@click.option("--rtt", required=True, metavar="TIME", help="The round trip, like 50ms.")
@click.option("--loss", metavar="PERCENT", help="Of packets, in the data's direction, like 0.0046%.")
@click.option("--mss", default="1460", show_default=True, metavar="BYTES", help="Data in one segment.")
@click.option("--window", metavar="SIZE", help="The most that one stream may have in flight, like 4MiB.")
@click.option("--capacity", metavar="RATE", help="Of the narrowest link, like 10Gbps.")
@click.option("--cap", metavar="RATE", help="A rate that the sender holds itself to.")
@click.option("--streams", default="1", show_default=True, metavar="N", help="Parallel connections.")
@click.option("--congestion", default="reno", show_default=True, metavar="NAME", help="reno, cubic or bbr.")
@click.option("--size", default=USUAL_SIZE, show_default=True, metavar="SIZE", help="The data to move.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def predict(as_json: bool, **texts: str | None) -> None:
    """Say what TCP can reach on a path, what limits it, and what to set. Needs no server.

    \b
    meshglass predict --rtt 50ms --loss 0.0046% --mss 1460
    meshglass predict --rtt 90ms --window 4MiB --capacity 10Gbps --congestion cubic --streams 4
    """
    found = answer(*read_question(texts, "--"))
    if as_json:
        print_json(found)
        return
    values = {name: getattr(found.inputs, field.attribute, None) for name, field in FIELDS.items()}
    used = ", ".join(f"{name} {FIELDS[name].write(value)}" for name, value in values.items() if value is not None)
    click.echo(f"{found.summary}\nFor {used}\n")
    rows = [(one.limited_by, format_bps(one.throughput_bps), one.method) for one in found.limits]
    print_table([("Limit", "Allows", "Model"), *rows])
    for line in (*found.advice, *(f"  {line}" for line in found.sysctl), *(f"Note: {note}" for note in found.notes)):
        click.echo(line)


commands: list[click.Command] = [predict]
