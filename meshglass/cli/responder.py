"""The beacon: answers other people's tests, with no centre."""

import asyncio
import re
import signal
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

import click

from meshglass.cli.options import PATH, Parsed, log_to_stderr, say
from meshglass.cli.selftest import selftest_options, selftest_settings
from meshglass.stack.datadir import state_home
from probes.addresses import is_host_name, join_port, literal
from probes.errors import MeshglassError


class _Listener(Protocol):
    def close(self) -> None: ...


_Listen = Callable[[str | None, int], Awaitable[_Listener]]


def parse_ports(text: str) -> range:
    match = re.fullmatch(r"\s*([0-9]{1,5})\s*[-:–]\s*([0-9]{1,5})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 65535:
        raise ValueError(f"'{text}' is not a range of ports. Write it like 8760-9960.")
    return range(int(match[1]), int(match[2]) + 1)


def _parse_address(text: str) -> str:
    address = text.strip().removeprefix("[").removesuffix("]")
    if not literal(address) and not is_host_name(address):
        raise ValueError(f"'{text}' is not an address. Ports have options of their own, such as --owamp-port.")
    return address


_PORT = click.IntRange(1, 65535)
ADDRESS = Parsed("ADDR", _parse_address)
PORT_RANGE = Parsed("LOW-HIGH", parse_ports)


@click.command()
@click.option("--listen", type=ADDRESS, help="Default: every address.")
@click.option("--owamp-port", type=_PORT, metavar="PORT", help="TCP. Default: 861.")
@click.option("--twamp-port", type=_PORT, metavar="PORT", help="TCP. Default: 862.")
@click.option("--twamp-light-port", type=_PORT, metavar="PORT", help="UDP. Default: TWAMP Light is off.")
@click.option("--test-ports", type=PORT_RANGE, default="8760-9960", show_default=True, help="UDP, for test packets.")
@click.option("--policy", "policy_file", type=PATH, help="Who may test, and how much. Default: anyone.")
@selftest_options
def responder(
    listen: str | None,
    owamp_port: int | None,
    twamp_port: int | None,
    twamp_light_port: int | None,
    test_ports: range,
    policy_file: Path | None,
    **selftest: Any,
) -> None:
    """Answer other people's OWAMP and TWAMP tests, and their browsers' self-tests."""
    from probes.owamp.control import reason_of
    from probes.owamp.ports import allow_many_sockets, use_test_ports
    from probes.owamp.sender import Pacer
    from probes.owamp.server import Server
    from probes.owamp.wire import DEFAULT_PORT as OWAMP_PORT
    from probes.policy import Policy
    from probes.selftest.service import running
    from probes.twamp.server import TwampServer
    from probes.twamp.wire import DEFAULT_PORT as TWAMP_PORT

    policy = Policy.load(policy_file) if policy_file else None
    self_test = selftest_settings(listen, policy_file, state_home() / "meshglass-responder", **selftest)

    async def serve(cleanup: ExitStack) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        twamp = TwampServer(policy=policy)
        services: list[tuple[str, _Listen, int | None, int | None]] = [
            ("OWAMP", Server(Pacer(), policy=policy).listen, owamp_port, OWAMP_PORT),
            ("TWAMP", twamp.listen, twamp_port, TWAMP_PORT),
            ("TWAMP Light", twamp.listen_light, twamp_light_port, None),
        ]
        answering = []
        if self_test:
            cleanup.enter_context(running(self_test))
            answering.append(f"self-tests on {self_test.url}")
        # Ports that were asked for go first, so that a default cannot take one of them.
        for name, start, given, default in sorted(services, key=lambda service: service[2] is None):
            if (port := given or default) is None:
                continue
            where = join_port(listen or "*", port)
            try:
                cleanup.callback((await start(listen, port)).close)
            except OSError as error:
                problem = f"cannot listen on {where} for {name}: {reason_of(error)}"
                if given or not (owamp_port or twamp_port or twamp_light_port or self_test):
                    raise MeshglassError(problem) from error
                click.echo(f"Warning: {problem}. Going on without it.", err=True)
            else:
                answering.append(f"{name} on {where}")
        say(f"Answering {', '.join(sorted(answering))}")
        await stopping.wait()

    async def serve_and_close() -> None:
        with ExitStack() as cleanup:
            await serve(cleanup)

    log_to_stderr()
    allow_many_sockets()
    use_test_ports(test_ports)
    asyncio.run(serve_and_close())
