"""The self-test's options, which `responder` and `agent` share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from meshglass.cli.options import PATH

if TYPE_CHECKING:
    from probes.selftest.service import Settings

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = (
    click.option(
        "--selftest-port",
        type=click.IntRange(1, 65535),
        metavar="PORT",
        help="TCP, for the browser speed test and ndt7 clients. Default: off.",
    ),
    click.option("--selftest-cert", type=PATH, help="A PEM certificate chain, to serve the self-test over TLS."),
    click.option("--selftest-key", type=PATH, help="Its key, unless that is in the same file."),
    click.option("--selftest-reports", type=PATH, help="The folder for its reports. Default: with other state."),
)


def selftest_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def selftest_settings(
    address: str | None,
    policy_file: Path | None,
    state: Path,
    *,
    selftest_port: int | None,
    selftest_cert: Path | None,
    selftest_key: Path | None,
    selftest_reports: Path | None,
) -> "Settings | None":
    from probes.selftest.service import Settings

    if selftest_port is None:
        if selftest_cert or selftest_key or selftest_reports:
            raise click.UsageError("the self-test is off without --selftest-port")
        return None
    if selftest_key and not selftest_cert:
        raise click.UsageError("--selftest-key needs --selftest-cert")
    return Settings(
        address=address,
        port=selftest_port,
        reports=str(selftest_reports or state / "self-tests"),
        policy_file=str(policy_file) if policy_file else None,
        cert_file=str(selftest_cert) if selftest_cert else None,
        key_file=str(selftest_key) if selftest_key else None,
    )
