"""`meshglass doctor`: examine this machine."""

import os
import resource
import socket
import stat
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import click
import msgspec

from meshglass.cli.options import PATH, RATE, SECONDS, print_json
from probes.doctor import Finding, NetworkPath, Setup, judge
from probes.errors import MeshglassError
from probes.facts import Facts
from probes.text import plural, read_token

_CAP_NET_BIND_SERVICE = 10


class _Host(msgspec.Struct):
    paths: list[NetworkPath]
    facts: Facts | None = None


@click.command()
@click.option("--rtt", type=SECONDS, help="The longest round trip to plan for. Default: 100ms.")
@click.option("--capacity", type=RATE, help="The rate to plan for. Default: the interface's speed.")
@click.option("--server", envvar="MESHGLASS_SERVER", metavar="URL", help="A centre that knows the real paths.")
@click.option("--host", metavar="NAME", help="This machine's name in that centre's mesh.")
@click.option("--token-file", type=PATH, envvar="MESHGLASS_TOKEN_FILE", help="If reading needs a token.")
@click.option("--strict", is_flag=True, help="Exit 1 if there is a warning.")
@click.option("--json", "as_json", is_flag=True, help="The facts and findings, as JSON.")
@click.pass_context
def doctor(
    context: click.Context,
    rtt: float | None,
    capacity: float | None,
    server: str | None,
    host: str | None,
    token_file: Path | None,
    strict: bool,
    as_json: bool,
) -> None:
    """Say what is missing or mistuned on this machine, with the line that mends it. Changes nothing."""
    from probes.agent.survey import survey

    if rtt == 0 or capacity == 0:
        raise click.UsageError("--rtt and --capacity must be more than zero")
    if host is not None and not server:
        raise click.UsageError("--host needs --server")
    if host is None and context.get_parameter_source("server") is click.core.ParameterSource.COMMANDLINE:
        raise click.UsageError("--server needs --host, this machine's name in the mesh")

    known = _ask_centre(server, host, token_file) if server and host is not None else _Host([])
    facts = survey()
    in_mesh = {interface.name for interface in known.facts.interfaces} if known.facts else set()
    if used := tuple(interface for interface in facts.interfaces if interface.name in in_mesh):
        facts = msgspec.structs.replace(facts, interfaces=used)
    findings = judge(facts, known.paths, _setup(), rtt_ms=rtt * 1000 if rtt else None, capacity_bps=capacity)

    if as_json:
        print_json({"facts": facts, "paths": known.paths, "findings": findings})
    else:
        _print(findings)
    if strict and any(finding.level == "warning" for finding in findings):
        sys.exit(1)


def _print(findings: list[Finding]) -> None:
    for finding in findings:
        click.echo(f"{finding.level:8}{finding.topic:11}{finding.message}")
        if finding.fix:
            click.echo(f"{'':21}{finding.fix}")
    levels = [finding.level for finding in findings]
    click.echo(f"\n{plural(levels.count('warning'), 'warning')}, {plural(levels.count('note'), 'note')}")


def _ask_centre(server: str, host: str, token_file: Path | None) -> _Host:
    from probes.client import Centre

    answer = Centre(server, read_token(token_file) if token_file else "").call("GET", f"hosts/{quote(host, safe='')}")
    try:
        return msgspec.convert(answer, _Host)
    except msgspec.ValidationError as error:
        raise MeshglassError(f"{server} did not describe {host} as Meshglass does: {error}") from error


def _setup() -> Setup:
    from probes.tools.runner import find_program

    _, open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    return Setup(
        open_files=open_files if open_files != resource.RLIM_INFINITY else None,
        may_ping=_may_ping(ping) if (ping := find_program("ping")) else None,
        may_bind_861=_may_bind(861),
        has_redis=bool(os.environ.get("MESHGLASS_REDIS_URL") or find_program("redis-server")),
        has_timescaledb=_has_timescaledb(),
    )


def _may_ping(program: str) -> bool:
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        with suppress(OSError), socket.socket(socket.AF_INET, kind, socket.IPPROTO_ICMP):
            return True
    with suppress(OSError):  # the program may bring the privilege itself
        privileged = Path(program).stat().st_mode & stat.S_ISUID or os.getxattr(program, "security.capability")
        return bool(privileged) and _status("NoNewPrivs") != "1"
    return False


def _may_bind(port: int) -> bool | None:
    """Worked out, not tried: a trial could take the port from a responder that is starting."""
    from probes.agent.survey import sysctl_number

    first_open = sysctl_number("net.ipv4.ip_unprivileged_port_start")
    if first_open is not None and first_open <= port:
        return True
    capabilities = _status("CapEff")
    return bool(int(capabilities, 16) >> _CAP_NET_BIND_SERVICE & 1) if capabilities else None


def _status(field: str) -> str | None:
    with suppress(OSError):
        for line in Path("/proc/self/status").read_text(errors="replace").splitlines():
            if line.startswith(f"{field}:"):
                return line.split()[-1]
    return None


def _has_timescaledb() -> bool | None:
    from meshglass.stack.postgres import find_binaries

    def refuse_to_unpack(_: str) -> None:  # it announces an unpacking before it begins one
        raise MeshglassError("not installed")

    if os.environ.get("MESHGLASS_DATABASE_URL"):
        return None
    try:
        find_binaries(None, refuse_to_unpack)
    except (MeshglassError, OSError):
        return False
    return True
