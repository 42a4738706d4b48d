"""`meshglass channel`: where notices go."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import click

from meshglass.cli.centre import centre_options, find_centre
from meshglass.cli.options import PATH, print_json
from probes.errors import MeshglassError
from probes.text import plural, read_text

_SETTINGS = [
    click.option(
        "--severity",
        "severities",
        multiple=True,
        type=click.Choice(["unknown", "warning", "critical"], case_sensitive=False),
        help="Only this severity. Repeat for more. Default: all.",
    ),
    click.option("--grid", "grids", multiple=True, help="Only incidents in this grid. Repeat for more."),
    click.option("--site", "sites", multiple=True, help="Only incidents at this site. Repeat for more."),
    click.option("--remind-every", metavar="TIME", help="Until acknowledged, such as 4h. Default: never."),
    click.option("--recoveries/--no-recoveries", default=None, help="Default: sent."),
    click.option("--acknowledgements/--no-acknowledgements", default=None, help="Default: sent to webhooks only."),
    click.option("--max-per-hour", type=click.IntRange(1, 36_000), help="Default: 60, or 600 for a webhook."),
    click.option("--to", multiple=True, metavar="ADDRESS", help="Email: a recipient. Repeat for more."),
    click.option("--sender", metavar="ADDRESS", help="Email: who it is from."),
    click.option("--smtp-host", help="Email: the server."),
    click.option("--smtp-port", type=click.IntRange(1, 65535), help="Email. Default: 25, 587 or 465, by security."),
    click.option(
        "--security", type=click.Choice(["none", "starttls", "tls"], case_sensitive=False), help="Default: starttls."
    ),
    click.option("--username", help="Email: the login."),
    click.option("--password-file", type=PATH, help="Email: holds the login's password."),
    click.option("--url", help="Webhook, Alertmanager or Apprise. If it holds a token, prefer --url-file."),
    click.option("--url-file", type=PATH, help="Holds the URL."),
    click.option("--signing-key-file", type=PATH, help="Webhook: holds the key, such as whsec_BASE64."),
    click.option("--bearer-token-file", type=PATH, help="Webhook or Alertmanager: holds a token that it asks for."),
    click.option("--ca-cert-file", type=PATH, help="PEM certificates to trust in place of the system's."),
    click.option("--label", "labels", multiple=True, metavar="NAME=VALUE", help="Alertmanager: an extra label."),
]


def _settings(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SETTINGS):
        command = option(command)
    return command


def _read_secret(path: Path) -> str:
    secret = read_text(Path("/dev/stdin") if str(path) == "-" else path, 8192).strip()
    if not secret or "\n" in secret:
        raise MeshglassError(f"{path} must hold one line and nothing else")
    return secret


def _fields(options: dict[str, Any]) -> dict[str, Any]:
    """Takes the channel's settings out of the options, which leaves those that find the centre."""
    given = {name: options.pop(name) for name in list(options) if name not in ("server", "token_file", "data")}
    fields = {name: value for name, value in given.items() if value not in (None, ())}
    if "url" in fields and "url_file" in fields:
        raise MeshglassError("give --url or --url-file, not both")
    for name in [name for name in fields if name.endswith("_file")]:
        path = fields.pop(name)
        fields[name.removesuffix("_file")] = read_text(path, 50_000) if name == "ca_cert_file" else _read_secret(path)
    if "labels" in fields:
        if odd := [label for label in fields["labels"] if "=" not in label]:
            raise MeshglassError(f"{odd[0]!r} is not NAME=VALUE, such as team=noc")
        fields["labels"] = dict(label.split("=", 1) for label in fields["labels"])
    return fields


def _call(where: dict[str, Any], method: str, name: str | None, action: str = "", body: object = None) -> Any:
    try:
        path = "channels" if name is None else f"channels/{quote(name, safe='')}{action}"
        return find_centre(**where).call(method, path, body, timeout_s=60)
    except UnicodeEncodeError:
        raise MeshglassError("an argument is not valid UTF-8") from None


def _line(one: dict[str, Any]) -> str:
    route = [", ".join(one["severities"]), *(f"{key} {', '.join(one[key])}" for key in ("grids", "sites") if one[key])]
    troubles = [
        *(f"{one[key]} {key.replace('_', ' ')}" for key in ("waiting", "given_up") if one[key]),
        *([one["error"]] if one.get("error") else []),
        *([f"no longer in the mesh: {', '.join(one['not_in_mesh'])}"] if one["not_in_mesh"] else []),
    ]
    where = f" to {one['destination']}" if "destination" in one else ""
    return f"{one['name']}: {one['state']}, {one['kind']}{where} ({'; '.join(route)})" + "".join(
        f"\n  {trouble}" for trouble in troubles
    )


@click.group()
def channel() -> None:
    """Send notices of incidents by email, webhook, Alertmanager or Apprise."""


@channel.command("list")
@click.option("--json", "as_json", is_flag=True, help="With every setting but the secrets.")
@centre_options
def list_channels(as_json: bool, **where: Any) -> None:
    """Show the channels, and any that is failing."""
    answer = _call(where, "GET", None)
    if as_json:
        print_json(answer)
    else:
        click.echo("\n".join(map(_line, answer["channels"])) or "There are no channels; see `meshglass channel add`.")


@channel.command()
@click.argument("name")
@click.argument("kind", type=click.Choice(["email", "webhook", "alertmanager", "apprise"], case_sensitive=False))
@_settings
@centre_options
def add(**options: Any) -> None:
    """Add a channel. It is told at once of the open incidents on its route.

    \b
    meshglass channel add noc email --to noc@example.net --sender meshglass@example.net --smtp-host smtp.example.net
    meshglass channel add pager apprise --url-file pager.url --severity critical --remind-every 30m
    """
    fields = _fields(options)
    click.echo(_line(_call(options, "POST", None, body=fields)))
    click.echo(f"Try it with: meshglass channel test {fields['name']}")


@channel.command("set")
@click.argument("name")
@click.option("--rename", metavar="NAME", help="Its new name.")
@click.option("--reset", multiple=True, metavar="SETTING", help="Restore a default, such as --reset grids.")
@_settings
@centre_options
def change(name: str, rename: str | None, reset: tuple[str, ...], **options: Any) -> None:
    """Change the settings given, and keep the others. A repeated option replaces its whole list."""
    fields = dict.fromkeys(setting.replace("-", "_") for setting in reset) | _fields(options)
    fields |= {"name": rename} if rename else {}
    if not fields:
        raise MeshglassError("give a setting to change; see --help")
    click.echo(_line(_call(options, "PATCH", name, body=fields)))


@channel.command()
@click.argument("name")
@centre_options
def on(name: str, **where: Any) -> None:
    """Switch a channel on. It is told of the open incidents that it missed."""
    click.echo(_line(_call(where, "PATCH", name, body={"enabled": True})))


@channel.command()
@click.argument("name")
@centre_options
def off(name: str, **where: Any) -> None:
    """Switch a channel off, and drop its waiting notices."""
    click.echo(_line(_call(where, "PATCH", name, body={"enabled": False})))


@channel.command()
@click.argument("name")
@centre_options
def remove(name: str, **where: Any) -> None:
    """Remove a channel. Its log stays."""
    click.echo(f"Removed {_call(where, 'DELETE', name)['removed']}.")


@channel.command()
@click.argument("name")
@centre_options
def test(name: str, **where: Any) -> None:
    """Send a test message now. Exits 1 if it was not taken."""
    click.echo(f"Sending a test to {name!a} ...", err=True)
    answer = _call(where, "POST", name, "/test")
    if not answer["sent"]:
        raise MeshglassError(f"the test was not sent: {answer['detail']}")
    click.echo(f"Sent, {answer['detail']}" if answer["detail"] else "Sent.")


@channel.command()
@click.argument("name")
@centre_options
def retry(name: str, **where: Any) -> None:
    """Try now all that is waiting, or was given up in the last day."""
    click.echo(f"{plural(_call(where, 'POST', name, '/retry')['retried'], 'notice')} will be tried now.")


@channel.command()
@click.argument("name", required=False)
@click.option("--incident", type=int, metavar="ID", help="Only notices of this incident.")
@click.option("--status", type=click.Choice(["waiting", "sent", "superseded", "dropped", "given-up"]))
@click.option("--limit", type=click.IntRange(1, 500), default=30, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="With each attempt.")
@centre_options
def log(name: str | None, incident: int | None, status: str | None, limit: int, as_json: bool, **where: Any) -> None:
    """Show the delivery log, newest first, in UTC."""
    wanted = {"channel": name, "incident": incident, "status": status, "limit": limit}
    query = urlencode({key: value for key, value in wanted.items() if value is not None}, errors="replace")
    answer = find_centre(**where).call("GET", f"notices?{query}")
    if as_json:
        print_json(answer)
        return
    for one in answer["notices"]:
        summary = "".join(letter if letter.isprintable() else " " for letter in one["summary"])
        click.echo(
            f"{one['time'][:19].replace('T', ' ')}  {one['status']:10}  {one['channel']}  {one['kind']}: {summary}"
        )
        if one["attempts"] and (detail := one["attempts"][0]["detail"]):
            click.echo(f"{'':21}attempt {one['attempt_count']}: {detail}")
    if not answer["notices"]:
        click.echo("There are no such notices.")


commands: list[click.Command] = [channel]
