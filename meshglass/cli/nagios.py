"""`meshglass nagios`: object configuration and passive results for Nagios and Icinga."""

import hashlib
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from meshglass.cli.centre import centre_options, find_centre
from meshglass.cli.options import PATH, SECONDS, say
from meshglass.stack.datadir import state_home
from probes.errors import MeshglassError
from probes.text import plural, read_text, read_token

if TYPE_CHECKING:
    from alerts.monitoring.objects import Selection
    from alerts.monitoring.passive import Receiver
    from probes.client import Centre

_LOOK_EVERY_S = 10
_CHECK_OPTIONS = {
    "missing": ("STATE", "For missing data: unknown (the default), warning or critical."),
    "maintenance": ("STATE", "In maintenance: ok (the default), warning, critical, unknown or measured."),
    "acknowledged": ("STATE", "For acknowledged incidents: likewise. Default: measured."),
    "count-warning": ("N|N%", "How many paths of a grid, site or host may be bad. Default: 0."),
    "count-critical": ("N|N%", "How many of them may be critical. Default: 0."),
    "prefix": ("NAME", "Starts every host's name. Default: meshglass."),
}


def _selection_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, (metavar, about) in reversed(_CHECK_OPTIONS.items()):
        command = click.option(f"--{name}", metavar=metavar, help=about)(command)
    about = "Any of self, incidents, grid, site, host, pair and router. Default: self,incidents,grid,router."
    command = click.option("--grid", multiple=True, metavar="GRID", help="Only this grid; repeatable.")(command)
    return click.option("--checks", multiple=True, metavar="LIST", help=about)(command)


def _take_selection(options: dict[str, Any]) -> "Selection":
    from alerts.monitoring.objects import Selection

    pairs = [(name, value) for name in ("checks", "grid") for value in options.pop(name)]
    pairs += [(name, value) for name in _CHECK_OPTIONS if (value := options.pop(name.replace("-", "_"))) is not None]
    return Selection.parse(pairs)


def _take_centre(options: dict[str, Any]) -> "Centre":
    from alerts.monitoring.relay import OpenCentre

    server, token_file, data = (options.pop(name) for name in ("server", "token_file", "data"))
    return OpenCentre(server) if server and not (token_file or data) else find_centre(server, token_file, data)


@click.group()
def nagios() -> None:
    """Generate objects for Nagios or Icinga, and submit passive results."""


@nagios.command()
@click.option("--format", "form", type=click.Choice(["nagios", "icinga2"], False), default="nagios", show_default=True)
@click.option("-o", "--output", type=PATH, help="Replace this file, whole or not at all. Default: print.")
@click.option("--passive", is_flag=True, help="Wait for passive results, and go UNKNOWN when they stop.")
@click.option("--every", "every_s", type=SECONDS, default="60s", show_default=True, help="Between polls or pushes.")
@click.option("--url", metavar="URL", help="The centre as Nagios reaches it. Default: as this command does.")
@click.option("--plugin", metavar="PATH", help="Default: /usr/local/lib/nagios/check_meshglass.")
@click.option("--plugin-token-file", metavar="PATH", help="For the plugin, if the centre is private.")
@click.option("--plugin-ca-file", metavar="PATH", help="For the plugin, if the centre has a private authority.")
@click.option("--host-template", metavar="NAME", help="One of yours to inherit from, such as generic-host.")
@click.option("--service-template", metavar="NAME", help="Likewise, such as generic-service.")
@click.option("--contact-group", metavar="NAME", help="Whom to notify.")
@_selection_options
@centre_options
def config(form: str, output: Path | None, **options: Any) -> None:
    """Write hosts and services for the mesh in force. Their names stay the same from run to run."""
    from alerts.monitoring.config import Setup, render
    from alerts.monitoring.objects import Objects

    selection, centre = _take_selection(options), _take_centre(options)
    options["url"] = options["url"] or centre.url
    setup = Setup(**{name: value for name, value in options.items() if value is not None})
    try:
        objects = msgspec.convert(centre.call("GET", f"monitoring/objects?{selection.query}"), Objects)
    except msgspec.ValidationError as error:
        raise MeshglassError(f"{centre.url} did not answer as Meshglass does: {error}") from error
    text = render("nagios" if form == "nagios" else "icinga2", objects, setup).encode()
    if output is None:
        click.echo(text, nl=False)
    else:
        _replace(output, text)
    click.echo(f"{plural(len(objects.services), 'service')} on {plural(len(objects.hosts), 'host')}", err=True)
    if not setup.passive and not setup.plugin_token_file and _is_private(centre):
        click.echo("warning: the centre is private, so every check will be UNKNOWN; give --plugin-token-file", err=True)


def _is_private(centre: "Centre") -> bool:
    from alerts.monitoring.relay import OpenCentre
    from probes.client import CentreError

    try:
        OpenCentre(centre.url).call("GET", "monitoring/objects?checks=self")
    except CentreError as error:
        return error.status == 401
    return False


def _replace(path: Path, content: bytes) -> None:
    try:
        if path.exists() and not path.is_file():
            raise MeshglassError(f"{path} is not a plain file")
        path = path.resolve()
        draft = path.with_name(f".{path.name}.new")
        draft.write_bytes(content)
        if path.exists():  # Nagios must still be able to read it
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise MeshglassError(f"cannot write {path}: {error.strerror}") from error


def _receiver(
    command_file: Path | None,
    nrdp: str | None,
    nrdp_token_file: Path | None,
    icinga: str | None,
    icinga_user: str | None,
    icinga_password_file: Path | None,
    ca_file: Path | None,
) -> "Receiver":
    from alerts.monitoring.receivers import CommandFile, Icinga, Nrdp

    if sum(way is not None for way in (command_file, nrdp, icinga)) != 1:
        raise MeshglassError("give one of --command-file, --nrdp and --icinga")
    if command_file is not None:
        return CommandFile(command_file)
    if nrdp is not None:
        if nrdp_token_file is None:
            raise MeshglassError("--nrdp needs --nrdp-token-file")
        return Nrdp(nrdp, read_token(nrdp_token_file), ca_file)
    if icinga_user is None or icinga_password_file is None:
        raise MeshglassError("--icinga needs --icinga-user and --icinga-password-file")
    return Icinga(icinga or "", icinga_user, read_text(icinga_password_file, 4096).strip(), ca_file)


@nagios.command()
@click.option("--command-file", type=PATH, help="The named pipe, such as /var/lib/nagios4/rw/nagios.cmd.")
@click.option("--nrdp", metavar="URL", help="Such as https://nagios.example.net/nrdp/.")
@click.option("--nrdp-token-file", type=PATH)
@click.option("--icinga", metavar="URL", help="Such as https://icinga.example.net:5665.")
@click.option("--icinga-user", metavar="NAME")
@click.option("--icinga-password-file", type=PATH)
@click.option("--ca-file", type=PATH, help="The authority behind the NRDP or Icinga server's certificate.")
@click.option("--every", "every_s", type=SECONDS, help="Keep running: submit changes at once, and all this often.")
@click.option("--state-file", type=PATH, help="Where to remember the services' names, for when the centre is down.")
@_selection_options
@centre_options
def push(every_s: float | None, state_file: Path | None, **options: Any) -> None:
    """Submit passive results for the services that `config --passive` writes with the same choices.

    If the centre does not answer, they are submitted as UNKNOWN.
    """
    from alerts.monitoring import passive
    from alerts.monitoring.config import check_interval
    from alerts.monitoring.relay import Relay

    selection, data = _take_selection(options), options["data"]
    centre, receiver = _take_centre(options), _receiver(**options)
    digest = hashlib.sha256(f"{data or centre.url} {selection.query}".encode(errors="replace")).hexdigest()[:16]
    relay = Relay(centre, selection, state_file or state_home() / "meshglass-push" / f"{digest}.json")
    sent: passive.Sent = {}

    def submit() -> tuple[str, bool]:
        results, problem = relay.fetch()
        outcome = passive.push(receiver, results, sent, every_s or 0, time.time())
        problems = [f"{problem}; its services are UNKNOWN" if outcome.submitted else problem] if problem else []
        problems += [f"{receiver.name}: {outcome.problem}"] if outcome.problem else []
        return "; ".join(problems) or f"Submitted {plural(outcome.submitted, 'result')} to {receiver.name}", bool(
            problems
        )

    if every_s is None:
        text, failed = submit()
        if failed:
            raise MeshglassError(text)
        say(text)
        return
    pause_s = min(check_interval(every_s), _LOOK_EVERY_S)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    was_failing = None
    with suppress(KeyboardInterrupt):
        while True:
            text, failed = submit()
            if failed != was_failing:
                say(f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {'error: ' * failed}{text}")
            was_failing = failed
            time.sleep(pause_s)


commands: list[click.Command] = [nagios]
