"""Commands that need no server: one measurement, and reading saved output."""

import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, get_args, get_type_hints

import click
import msgspec
from click.core import ParameterSource

from meshglass.cli.describe import describe
from meshglass.cli.options import ENDPOINT, PATH, RATE, SECONDS, Parsed, print_json
from probes import units
from probes.errors import MeshglassError
from probes.mesh.model import DnsSpec, HttpSpec, LatencySpec, PluginSpec, RttSpec, Spec, ThroughputSpec, TraceSpec
from probes.results import IpVersion, Result
from probes.text import read_text, unpasted

_MAX_OUTPUT_BYTES = 20_000_000
_BYTES = Parsed("SIZE", units.parse_bytes)
_DSCP = Parsed("DSCP", units.parse_dscp)

_LATENCY = ("owamp", "owping")
_RTT = ("twamp", "twamp-light", "ping")
_THROUGHPUT = ("iperf3", "iperf2", "nuttcp")
_TRACE = ("traceroute", "tracepath")
_READABLE = (*_THROUGHPUT, "owping", "twping", "ping", *_TRACE, "dns", "http", "plugin", "pscheduler")
# Options that would be silently ignored by any other tool.
_ONLY_FOR = {
    **dict.fromkeys(("udp", "streams", "window", "mss", "congestion", "pacing", "omit", "zero_copy"), _THROUGHPUT),
    **dict.fromkeys(("query", "record"), ("dns",)),
    **dict.fromkeys(("path", "https"), ("http",)),
    **dict.fromkeys(("plugin", "policy"), ("plugin",)),
    "reverse": (*_LATENCY, *_THROUGHPUT),
    "padding": (*_LATENCY, *_RTT),
    "dscp": (*_LATENCY, *_RTT, *_THROUGHPUT),
}

_ipv4 = click.option("-4", "ip_version", flag_value=4, type=int, default=None, help="IPv4 only.")
_ipv6 = click.option("-6", "ip_version", flag_value=6, type=int, default=None, help="IPv6 only.")


@click.command()
@click.argument(
    "tool",
    type=click.Choice([*_LATENCY, *_RTT, *_THROUGHPUT, *_TRACE, "dns", "http", "plugin"], case_sensitive=False),
    metavar="TOOL",
)
@click.argument("target", type=ENDPOINT, metavar="HOST[:PORT]")
@click.option("--count", type=click.IntRange(1, 100_000), help="Packets to send. Default: 100, or 10 for ping.")
@click.option("--interval", type=SECONDS, help="Mean time between packets. Default: 100ms, or 200ms for ping.")
@click.option("--padding", type=click.IntRange(0, 8900), help="Bytes added to each packet.")
@click.option("--dscp", type=_DSCP, default=0, help="A number, or a name such as scavenger, ef or cs1.")
@click.option("--reverse", is_flag=True, help="Only from the host to here.")
@click.option("--duration", type=SECONDS, default="10s", show_default=True, help="Length of a throughput test.")
@click.option("--bandwidth", type=RATE, help="Cap on a throughput test, for all streams together.")
@click.option("--udp", is_flag=True, help="UDP in place of TCP.")
@click.option("--streams", type=click.IntRange(1, 32), default=1, help="Parallel streams.")
@click.option("--window", type=_BYTES, help="Socket buffer, such as 32MB.")
@click.option("--mss", type=click.IntRange(88, 9216), help="TCP segment size in bytes.")
@click.option("--congestion", metavar="NAME", help="TCP congestion control, such as cubic or bbr.")
@click.option("--pacing", type=RATE, help="Rate at which the kernel paces the streams.")
@click.option("--omit", type=SECONDS, default=0, help="Run for this long first, and leave it out of the result.")
@click.option("--zero-copy", is_flag=True, help="Send with less CPU.")
@click.option("--query", metavar="NAME", help="dns: the name to look up.")
@click.option(
    "--record",
    type=click.Choice(get_args(get_type_hints(DnsSpec)["record"]), case_sensitive=False),
    default="A",
    help="dns: the type of record. Default: A.",
)
@click.option("--path", default="/", help="http: what to get. Default: /.")
@click.option("--https", is_flag=True, help="http: use TLS.")
@click.option("--plugin", metavar="NAME", help="plugin: its name in the policy.")
@click.option("--policy", type=PATH, metavar="FILE", help="plugin: the policy that lists it.")
@_ipv4
@_ipv6
@click.option("--json", "as_json", is_flag=True, help="A JSON list of results.")
@click.option("--raw", is_flag=True, help="Include the tool's own output.")
def probe(
    tool: str, target: tuple[str, int | None], ip_version: IpVersion | None, as_json: bool, raw: bool, **options: Any
) -> None:
    """One measurement from here. Exits 1 if the test itself failed.

    \b
    TOOL is one of:
      owamp, owping              one-way delay and loss, both directions
      twamp, twamp-light, ping   round trips
      iperf3, iperf2, nuttcp     throughput, against a running server
      traceroute, tracepath      the route, and with tracepath its MTU
      dns, http, plugin          a service
    """
    from probes.tools.measure import run_tool

    host, port = target
    _check(tool, port, options)
    run = partial(run_tool, _spec(tool, options), host, ip_version=ip_version, port=port)
    if tool in _LATENCY:
        run = partial(run, packets=options["count"] or 100, gap_s=options["interval"])
    elif tool == "plugin":
        from probes.policy import Policy

        run = partial(run, plugins=Policy.load(options["policy"]).plugins)
    if sys.stderr.isatty():
        click.echo(f"Running {tool} to {host} ...", err=True)
    results = _both_ways(run) if tool in _LATENCY and not options["reverse"] else [run(reverse=options["reverse"])]
    if not raw:
        results = [msgspec.structs.replace(result, output=None) for result in results]
    if as_json:
        print_json(results)
    else:
        for result in results:
            click.echo(f"{result.output.strip()}\n\n" if result.output else "", nl=False)
            click.echo(describe(result))
    if any(result.outcome == "failed" for result in results):
        sys.exit(1)


def _check(tool: str, port: int | None, options: dict[str, Any]) -> None:
    context = click.get_current_context()
    for name, tools in _ONLY_FOR.items():
        if tool not in tools and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise MeshglassError(f"--{name.replace('_', '-')} is for {', '.join(tools)}, not {tool}")
    for name in {"dns": ["query"], "plugin": ["plugin", "policy"]}.get(tool, []):
        if options[name] is None:
            raise MeshglassError(f"{tool} needs --{name}")
    if options["interval"] is not None and not 0.001 <= options["interval"] <= 10:
        raise MeshglassError("--interval must be from 1ms to 10s")
    if not 1 <= options["duration"] <= 300:
        raise MeshglassError("--duration must be from 1s to 300s")
    if port is not None and tool in ("ping", *_TRACE, "plugin"):
        raise MeshglassError(f"{tool} takes no port")


def _spec(tool: Any, options: dict[str, Any]) -> Spec:
    if tool in _LATENCY:
        return LatencySpec(padding_bytes=options["padding"] or 0, dscp=options["dscp"], tool=tool)
    if tool in _RTT:
        count, interval_s = (10, 0.2) if tool == "ping" else (100, 0.1)
        count, interval_s = options["count"] or count, options["interval"] or interval_s
        return RttSpec(count, interval_s, options["padding"], options["dscp"], tool)
    if tool in _TRACE:
        return TraceSpec(tool=tool)
    spec: Spec
    if tool == "dns":
        spec = DnsSpec(options["query"], options["record"])
    elif tool == "http":
        spec = HttpSpec("https" if options["https"] else "http", options["path"])
    elif tool == "plugin":
        spec = PluginSpec(options["plugin"])
    else:
        spec = ThroughputSpec(
            duration_s=round(options["duration"]),
            bandwidth_bps=options["bandwidth"],
            protocol="udp" if options["udp"] else "tcp",
            streams=options["streams"],
            window_bytes=options["window"],
            mss_bytes=options["mss"],
            congestion=options["congestion"],
            pacing_bps=options["pacing"],
            omit_s=round(options["omit"]),
            zero_copy=options["zero_copy"],
            dscp=options["dscp"],
            tool=tool,
        )
    try:
        msgspec.convert(msgspec.to_builtins(spec), type(spec))
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$.")
        raise MeshglassError(f"--{field.rstrip('`').partition('_')[0]} is not valid. {problem}") from error
    return spec


def _both_ways(run: Callable[..., Result]) -> list[Result]:
    """At the same time, as owping does. A daemon thread, so that Ctrl-C does not wait for it."""
    back: list[Result] = []
    thread = threading.Thread(target=lambda: back.append(run(reverse=True)), daemon=True)
    thread.start()
    there = run(reverse=False)
    thread.join()
    return [there, *back]


@click.command()
@click.argument("tool", type=click.Choice(_READABLE, case_sensitive=False))
@click.argument("file", type=PATH)
@_ipv4
@_ipv6
@click.option("--exit-status", type=int, help="plugin: its exit status. Default: from the word in its first line.")
def parse(tool: str, file: Path, ip_version: IpVersion | None, exit_status: int | None) -> None:
    """A tool's saved output, as a JSON list of results. FILE may be -.

    Exits 0 whenever it can tell what happened, a failed test included. With -4 or -6, an iperf3 run
    over the other family is a failure.
    """
    from probes.tools.parsers import parse_output

    output = read_text(Path("/dev/stdin") if str(file) == "-" else file, _MAX_OUTPUT_BYTES)
    try:
        print_json(parse_output(tool, unpasted(output), ip_version=ip_version, exit_status=exit_status))
    except MeshglassError as error:
        raise MeshglassError(f"{file}: {error}") from error
