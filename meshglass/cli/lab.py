"""`meshglass lab`: a routed network to break."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from meshglass.cli.options import PATH, PERCENT, RATE, SECONDS, Parsed, listen_option, print_json, say
from meshglass.cli.serving import checked_mesh
from meshglass.lab import faults
from meshglass.lab.network import HOSTS, ROUTERS, Network, killed_flag, network_file
from meshglass.stack.datadir import DataDir
from probes.units import parse_bytes

_NODE = click.Choice([*HOSTS, *ROUTERS], case_sensitive=False)
_ROUTER = click.Choice(ROUTERS, case_sensitive=False)
_HOST = click.Choice(HOSTS, case_sensitive=False)


@click.group()
def lab() -> None:
    """A routed network in namespaces, with real agents, in which to break links.

    \b
    h1 -+      +- r2 -+      +- h3
        +- r1 -+      +- r3 -+
    h2 -+      +- r4 -+      +- h4

    Traffic goes by r2. A fault on a link acts one way, from SOURCE to DEST.
    """


def _lab_command(function: Callable[..., None]) -> Callable[..., None]:
    """Gives the command --data, and passes it on as a DataDir."""

    @click.option("--data", type=PATH, help="Which lab. Default: ~/.local/state/meshglass-lab.")
    @functools.wraps(function)
    def command(data: Path | None, **arguments: Any) -> None:
        function(DataDir(data.absolute()) if data else DataDir.default("meshglass-lab"), **arguments)

    return command


def _on_link(function: Callable[..., None]) -> Callable[..., None]:
    source, dest = (click.argument(name, type=_NODE, metavar=name.upper()) for name in ("source", "dest"))
    return source(dest(function))


def _network(data: DataDir) -> Network:
    return Network.load(network_file(data))


@lab.command()
@click.argument("mesh", type=PATH, required=False)
@listen_option
@_lab_command
def up(data: DataDir, mesh: Path | None, listen: tuple[str, int | None]) -> None:
    """Build the network, and run Meshglass with an agent on each of h1 to h4."""
    from meshglass.lab.stack import LabStack

    LabStack(data, listen, say).run(checked_mesh([str(mesh)] if mesh else []))


@lab.command()
@_on_link
@click.argument("share", type=PERCENT, metavar="PERCENT")
@click.option("--exact", is_flag=True, help="Every nth packet, not at random.")
@click.option("--owamp-only", is_flag=True, help="Spare other traffic, so that the counter equals the loss measured.")
@_lab_command
def loss(data: DataDir, source: str, dest: str, share: float, exact: bool, owamp_only: bool) -> None:
    """Drop a share of the packets on a link; 100% cuts it."""
    faults.drop(_network(data), source, dest, share, exact=exact, owamp_only=owamp_only)


@lab.command()
@_on_link
@click.argument("rate", type=RATE)
@_lab_command
def limit(data: DataDir, source: str, dest: str, rate: float) -> None:
    """Limit a link's rate."""
    faults.limit(_network(data), source, dest, rate)


@lab.command()
@_on_link
@click.argument("rate", type=RATE)
@_lab_command
def policer(data: DataDir, source: str, dest: str, rate: float) -> None:
    """Drop, without queueing, whatever bursts above a rate on a link."""
    faults.police(_network(data), source, dest, rate)


@lab.command()
@_on_link
@click.argument("rate", type=RATE)
@_lab_command
def firewall(data: DataDir, source: str, dest: str, rate: float) -> None:
    """Drop packets of each flow that enters DEST from SOURCE faster than RATE."""
    faults.firewall(_network(data), source, dest, rate)


@lab.command()
@_on_link
@click.argument("rate", type=RATE)
@click.option("--for", "duration_s", type=SECONDS, default="10m", help="How long the traffic lasts. Default: 10m.")
@_lab_command
def congest(data: DataDir, source: str, dest: str, rate: float, duration_s: float) -> None:
    """Limit a link's rate, and overfill it with cross traffic."""
    faults.congest(_network(data), source, dest, rate, duration_s)


@lab.command()
@click.argument("host", type=_HOST)
@click.argument("size", type=Parsed("SIZE", parse_bytes))
@_lab_command
def window(data: DataDir, host: str, size: int) -> None:
    """Limit a host's TCP buffers, which slows it over a link with `delay`."""
    faults.set_window(_network(data), host, size)


@lab.command()
@click.argument("host", type=_HOST)
@click.argument("time", type=SECONDS)
@click.option("--behind", is_flag=True, help="Not ahead.")
@_lab_command
def clock(data: DataDir, host: str, time: float, behind: bool) -> None:
    """Put a host's clock ahead, as it stamps the OWAMP packets that it sends and receives."""
    faults.skew_clock(_network(data), host, -time if behind else time)


@lab.command("black-hole")
@_on_link
@click.argument("size", type=click.IntRange(1280, 9000), default=1400)
@_lab_command
def black_hole(data: DataDir, source: str, dest: str, size: int) -> None:
    """Have a link lose packets over SIZE (default 1400) both ways, and send no ICMP error."""
    faults.black_hole(_network(data), source, dest, size)


@lab.command()
@_on_link
@click.argument("time", type=SECONDS)
@_lab_command
def delay(data: DataDir, source: str, dest: str, time: float) -> None:
    """Add delay to a link. Needs root, and slows TCP over that link."""
    faults.delay(_network(data), source, dest, time * 1000)


@lab.command()
@_on_link
@click.argument("size", type=click.IntRange(1280, 9000))
@_lab_command
def mtu(data: DataDir, source: str, dest: str, size: int) -> None:
    """Set a link's MTU, at both ends."""
    faults.set_mtu(_network(data), source, dest, size)


@lab.command()
@click.argument("router", type=click.Choice(["r1", "r3"]))
@click.argument("via", type=click.Choice(["r2", "r4"]), nargs=-1, required=True)
@_lab_command
def route(data: DataDir, router: str, via: tuple[str, ...]) -> None:
    """Send what leaves r1 (eastward) or r3 (westward) by r2 or r4, or balance it over both."""
    faults.route(_network(data), router, tuple(dict.fromkeys(via)))


@lab.command()
@click.argument("router", type=_ROUTER)
@_lab_command
def silence(data: DataDir, router: str) -> None:
    """Stop a router sending ICMP errors: a silent hop, or with `mtu` a black hole."""
    faults.silence(_network(data), router)


@lab.command()
@click.argument("router", type=_ROUTER)
@_lab_command
def reject(data: DataDir, router: str) -> None:
    """Have a router answer "host unreachable" instead of forwarding."""
    faults.reject(_network(data), router)


@lab.command()
@click.argument("host", type=_HOST)
@click.option("--unplug", is_flag=True, help="Cut its link too, as if it had lost power.")
@_lab_command
def kill(data: DataDir, host: str, unplug: bool) -> None:
    """Kill a host's agent, until the next repair."""
    network = _network(data)
    killed_flag(data, host).touch()
    if unplug:
        faults.unplug(network, host)


@lab.command()
@_lab_command
def repair(data: DataDir) -> None:
    """Undo every fault, and start killed agents again."""
    faults.repair(_network(data))
    for host in HOSTS:
        killed_flag(data, host).unlink(missing_ok=True)


@lab.command()
@click.option("--json", "as_json", is_flag=True)
@_lab_command
def counters(data: DataDir, as_json: bool) -> None:
    """How many packets `loss` has dropped on each link, by nftables' own count."""
    counts = faults.dropped(_network(data))
    if as_json:
        print_json(counts)
    else:
        click.echo("\n".join(f"{link}: {count:,} dropped" for link, count in counts.items()) or "Nothing dropped")


@lab.command("exec")
@click.argument("node", type=_NODE, metavar="NODE")
@click.argument("argv", nargs=-1, required=True, metavar="-- COMMAND...")
@_lab_command
def execute(data: DataDir, node: str, argv: tuple[str, ...]) -> None:
    """Run a command on a host or router."""
    command = _network(data).command(node, argv)
    os.execvp(command[0], command)
