"""Commands that run until they are stopped."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from meshglass.cli.options import PATH, listen_option, log_to_stderr, say
from meshglass.cli.responder import PORT_RANGE
from meshglass.stack.datadir import DataDir, state_home
from probes.text import read_token

if TYPE_CHECKING:
    from meshglass.stack.up import MeshFile


def checked_mesh(path: Path | None) -> "MeshFile | None":
    """Read before anything starts, so that a typo costs no wait."""
    from meshglass.stack.up import MeshFile
    from probes.mesh.reader import parse_mesh, read_mesh_text

    if path is None:
        return None
    text = read_mesh_text(path)
    parse_mesh(text, str(path))
    return MeshFile(str(path), text)


@click.command()
@click.argument("mesh", type=PATH, required=False)
@click.option("--data", type=PATH, help="Where all state is kept. Default: ~/.local/state/meshglass.")
@listen_option
def up(mesh: Path | None, data: Path | None, listen: tuple[str, int | None]) -> None:
    """Run the database, Redis, web server, worker, beat and local agents.

    With no MESH file, the one applied last goes on; the first time, four loopback hosts are measured.
    A file that would undo edits made in the browser is left unapplied, with a warning.
    """
    from meshglass.stack.up import Stack

    Stack(DataDir(data.absolute()) if data else DataDir.default(), listen, say).run(checked_mesh(mesh))


@click.command()
@click.option("--server", required=True, envvar="MESHGLASS_SERVER", metavar="URL", help="The centre.")
@click.option("--token-file", required=True, type=PATH, envvar="MESHGLASS_TOKEN_FILE", help="From `meshglass token`.")
@click.option("--data", type=PATH, help="For the spool and plan. Default: under ~/.local/state/meshglass-agent.")
@click.option(
    "--policy", type=PATH, envvar="MESHGLASS_POLICY", help="This host's own limits, and the plugins that it allows."
)
@click.option("--test-ports", type=PORT_RANGE, default="8760-9960", show_default=True, help="UDP, for test packets.")
def agent(server: str, token_file: Path, data: Path | None, policy: Path | None, test_ports: range) -> None:
    """Measure from this host, as the centre's mesh says."""
    import hashlib

    from probes.agent.worker import Agent
    from probes.client import Centre

    log_to_stderr()
    centre = Centre(server, read_token(token_file))
    # By the token's path, not its content, so that a new token finds the old spool.
    own_folder = hashlib.sha256(bytes(token_file.resolve())).hexdigest()[:12]
    Agent(centre, data or state_home() / "meshglass-agent" / own_folder, policy, test_ports).run()
