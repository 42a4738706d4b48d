"""Commands that need no server: one measurement, answering others', reading saved output."""

import asyncio
import signal
import sys
from pathlib import Path

import click

from meshglass.cli.options import ENDPOINT, PATH, RATE, SECONDS, log_to_stderr, print_json, say
from probes import units
from probes.addresses import join_port
from probes.errors import MeshglassError
from probes.mesh.model import RttSpec, ThroughputSpec, TraceSpec
from probes.results import IpVersion, Result
from probes.text import read_text, unpasted
from probes.tools import iperf3, ping, traceroute
from probes.tools.measure import run_tool

_MAX_OUTPUT_BYTES = 20_000_000

_ipv4 = click.option("-4", "ip_version", flag_value=4, type=int, default=None, help="IPv4 only.")
_ipv6 = click.option("-6", "ip_version", flag_value=6, type=int, default=None, help="IPv6 only.")


def _describe(result: Result) -> str:
    if result.outcome == "failed":
        text = f"FAILED: {result.error}"
    elif result.throughput_bps is not None:
        text = units.format_bps(result.throughput_bps)
        text += "" if result.retransmits is None else f", {result.retransmits} retransmits"
    elif isinstance(result.hops, list):
        text = "reached" if result.reached else "not reached"
        text += "".join(f"\n{ttl:3}  {' '.join(hop) or '*'}" for ttl, hop in enumerate(result.hops, 1))
    else:
        text = f"{result.sent} sent, {result.lost} lost, {result.duplicates} duplicates"
        if delay := result.delay_ms:
            text += f"; delay min/median/max {delay.min}/{delay.typical}/{delay.max} ms"
        text += " (clocks not synchronised)" if result.clock_trusted is False else ""
    return f"{result.source or 'here'} -> {result.dest or 'here'}: {text}"


@click.command()
@click.argument("tool", type=click.Choice(["owamp", "iperf3", "ping", "traceroute"], case_sensitive=False))
@click.argument("target", type=ENDPOINT, metavar="HOST[:PORT]")
@click.option("--count", type=click.IntRange(1, 100_000), help="Packets to send. Default: owamp 100, ping 10.")
@click.option("--interval", type=SECONDS, help="Mean time between packets. Default: owamp 100ms, ping 200ms.")
@click.option("--duration", type=SECONDS, default="10s", show_default=True, help="Length of an iperf3 test.")
@click.option("--bandwidth", type=RATE, help="Cap on an iperf3 test.")
@_ipv4
@_ipv6
@click.option("--json", "as_json", is_flag=True, help="A JSON list of results.")
def probe(
    tool: str,
    target: tuple[str, int | None],
    count: int | None,
    interval: float | None,
    duration: float,
    bandwidth: float | None,
    ip_version: IpVersion | None,
    as_json: bool,
) -> None:
    """One measurement from here. Exits 1 if the test itself failed."""
    host, port = target
    if interval is not None and not 0.001 <= interval <= 10:
        raise MeshglassError("--interval must be from 1ms to 10s")
    if not 1 <= duration <= 300:
        raise MeshglassError("--duration must be from 1s to 300s")
    if port is not None and tool in ("ping", "traceroute"):
        raise MeshglassError(f"{tool} takes no port")
    if sys.stderr.isatty():
        click.echo(f"Running {tool} to {host} ...", err=True)
    if tool == "owamp":
        from probes.owamp.once import both_ways

        results = asyncio.run(both_ways(host, port, ip_version, count or 100, interval or 0.1))
    else:
        specs: dict[str, RttSpec | TraceSpec | ThroughputSpec] = {
            "ping": RttSpec(count or 10, interval or 0.2),
            "traceroute": TraceSpec(),
            "iperf3": ThroughputSpec(round(duration), bandwidth),
        }
        results = [run_tool(specs[tool], host, ip_version=ip_version, port=port)]
    if as_json:
        print_json(results)
    else:
        click.echo("\n".join(map(_describe, results)))
    if any(result.outcome == "failed" for result in results):
        sys.exit(1)


@click.command()
@click.option("--listen", metavar="ADDR", help="Default: every address.")
@click.option("--owamp-port", type=click.IntRange(1, 65535), default=861, show_default=True)
def responder(listen: str | None, owamp_port: int) -> None:
    """Answer other people's OWAMP tests."""
    from probes.owamp.control import reason_of
    from probes.owamp.sender import Pacer, allow_many_sockets
    from probes.owamp.server import Server

    where = join_port(listen or "*", owamp_port)

    async def serve() -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        try:
            listener = await Server(Pacer()).listen(listen, owamp_port)
        except OSError as error:
            raise MeshglassError(f"cannot listen on {where}: {reason_of(error)}") from error
        say(f"Answering OWAMP on {where}")
        await stopping.wait()
        listener.close()

    log_to_stderr()
    allow_many_sockets()
    asyncio.run(serve())


@click.command()
@click.argument("tool", type=click.Choice(["iperf3", "ping", "traceroute"], case_sensitive=False))
@click.argument("file", type=PATH)
@_ipv4
@_ipv6
def parse(tool: str, file: Path, ip_version: IpVersion | None) -> None:
    """A tool's saved output, as a JSON list of results. FILE may be -.

    Exits 0 whenever it can tell what happened, a failed test included. With -4 or -6, an iperf3 run
    over the other family is a failure.
    """
    output = read_text(Path("/dev/stdin") if str(file) == "-" else file, _MAX_OUTPUT_BYTES)
    parsers = {
        "iperf3": lambda text: iperf3.parse(text, ip_version),
        "ping": ping.parse,
        "traceroute": traceroute.parse,
    }
    try:
        print_json(parsers[tool](unpasted(output)))
    except MeshglassError as error:
        raise MeshglassError(f"{file}: {error}") from error
