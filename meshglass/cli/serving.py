"""Commands that run until they are stopped."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from meshglass.cli.mesh_files import file_arguments, follow_option, read_files
from meshglass.cli.options import PATH, listen_option, log_to_stderr, say
from meshglass.cli.responder import ADDRESS, PORT_RANGE
from meshglass.cli.selftest import selftest_options, selftest_settings
from meshglass.stack.datadir import DataDir, state_home
from probes.text import read_token

if TYPE_CHECKING:
    from meshglass.stack.up import GivenMesh


def checked_mesh(
    files: Sequence[str], includes: Sequence[str] = (), agents: Sequence[str] = (), *, follow: bool = False
) -> "GivenMesh | None":
    """Read before anything starts, so that a typo costs no wait."""
    from meshglass.stack.up import GivenMesh
    from probes.mesh.foreign.translate import translate

    if not files and (includes or agents or follow):
        raise click.UsageError("--include, --agents and --follow need a FILE")
    if not files:
        return None
    translate(given := read_files(files, includes, agents))
    return GivenMesh(given, follow)


@click.command()
@file_arguments(required=False)
@follow_option
@click.option("--data", type=PATH, help="Where all state is kept. Default: ~/.local/state/meshglass.")
@listen_option
def up(data: Path | None, listen: tuple[str, int | None], **mesh: Any) -> None:
    """Run the database, Redis, web server, worker, beat and local agents.

    FILE is as for `plan`. With none, the mesh applied last goes on; the first time, four loopback hosts are measured.
    A file that would undo edits made in the browser is left unapplied, with a warning.
    """
    from meshglass.stack.up import Stack

    Stack(DataDir(data.absolute()) if data else DataDir.default(), listen, say).run(checked_mesh(**mesh))


@click.command()
@click.option("--server", required=True, envvar="MESHGLASS_SERVER", metavar="URL", help="The centre.")
@click.option("--token-file", required=True, type=PATH, envvar="MESHGLASS_TOKEN_FILE", help="From `meshglass token`.")
@click.option("--data", type=PATH, help="For the spool and plan. Default: under ~/.local/state/meshglass-agent.")
@click.option(
    "--policy", type=PATH, envvar="MESHGLASS_POLICY", help="This host's own limits, and the plugins that it allows."
)
@click.option("--test-ports", type=PORT_RANGE, default="8760-9960", show_default=True, help="UDP, for test packets.")
@click.option("--ca-file", type=PATH, envvar="MESHGLASS_CA_FILE", help="The authority of the centre's certificates.")
@selftest_options
@click.option("--selftest-listen", type=ADDRESS, help="Where the self-test listens. Default: every address.")
def agent(
    server: str,
    token_file: Path,
    data: Path | None,
    policy: Path | None,
    test_ports: range,
    ca_file: Path | None,
    selftest_listen: str | None,
    **selftest: Any,
) -> None:
    """Measure from this host, as the centre's mesh says."""
    import hashlib

    from probes.agent.worker import Agent
    from probes.client import Centre

    log_to_stderr()
    centre = Centre(server, read_token(token_file), ca_file)
    # By the token's path, not its content, so that a new token finds the old spool.
    own_folder = hashlib.sha256(bytes(token_file.resolve())).hexdigest()[:12]
    data = data or state_home() / "meshglass-agent" / own_folder
    self_test = selftest_settings(selftest_listen, policy, data, **selftest)
    if selftest_listen and not self_test:
        raise click.UsageError("the self-test is off without --selftest-port")
    Agent(centre, data, policy, test_ports, self_test).run()
