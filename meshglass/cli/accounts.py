"""Commands about users, API tokens and the audit log."""

import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import click

from dashboard.accounts.permissions import PERMISSIONS, ROLES
from dashboard.spreadsheet import as_csv
from meshglass.cli.centre import centre_options, find_centre
from meshglass.cli.options import PATH, Parsed, print_json, print_table
from probes.errors import MeshglassError
from probes.text import decode, read_text
from probes.units import parse_seconds

_LONGEST_PASSWORD_FILE = 8192
_AUDIT_PAGE = 5000
_AUDIT_COLUMNS = ("id", "time", "actor", "via", "address", "action", "target", "detail")


def _utf8(text: str) -> str:
    if not text.isprintable():  # bytes that are not UTF-8 arrive as surrogates
        raise ValueError("it must be printable UTF-8 text")
    return text


def _name(text: str) -> str:
    if not _utf8(text).strip(". "):  # a URL would lose it
        raise ValueError(f"'{text}' is no name")
    return text


def _time(text: str) -> str:
    try:
        return datetime.fromisoformat(text).isoformat()
    except ValueError:
        try:
            return (datetime.now(UTC) - timedelta(seconds=parse_seconds(text))).isoformat()
        except (ValueError, OverflowError):
            raise ValueError("write a time like 2026-03-02T10:00Z, or an age like 7d") from None


_TEXT, _TIME = Parsed("TEXT", _utf8), Parsed("TIME", _time)
_ROLE = click.Choice(list(ROLES), case_sensitive=False)
_name_argument = click.argument("name", type=Parsed("NAME", _name))
_json_option = click.option("--json", "as_json", is_flag=True, help="As JSON.")
_password_option = click.option(
    "--password-file", type=PATH, help="Holds the password; - is standard input. Without it, you are asked."
)


def _password(file: Path | None) -> str:
    if file is None:
        if not sys.stdin.isatty():
            raise MeshglassError("there is no terminal to ask for the password on; give --password-file FILE, or -")
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    if str(file) == "-":
        return decode(sys.stdin.buffer.read(_LONGEST_PASSWORD_FILE)).strip()
    return read_text(file, _LONGEST_PASSWORD_FILE).strip()


def _when(time: str | None) -> str:
    return time[:19].replace("T", " ") if time else "never"


def _user_route(name: str) -> str:
    return f"users/{quote(name, safe='')}"


@click.group()
def user() -> None:
    """Manage the people who may log in."""


@user.command("add")
@_name_argument
@click.option("--role", type=_ROLE, default="viewer", show_default=True)
@_password_option
@centre_options
def add_user(name: str, role: str, password_file: Path | None, **where: Any) -> None:
    """Add a user, who can then log in at /login."""
    centre = find_centre(**where)
    added = centre.call("POST", "users", {"name": name, "role": role, "password": _password(password_file)})
    click.echo(f"Added {added['name']} as {role}. Log in at {centre.url}/login")


@user.command("list")
@_json_option
@centre_options
def list_users(as_json: bool, **where: Any) -> None:
    """List the users, with their roles and last logins."""
    answer = find_centre(**where).call("GET", "users")
    if as_json:
        print_json(answer)
        return
    rows = [("NAME", "ROLE", "LOGS IN BY", "LAST LOGIN (UTC)")]
    for one in answer["users"]:
        way = "disabled" if not one["enabled"] else "single sign-on" if one["single_sign_on"] else "password"
        rows.append((one["name"], one["role"], way, _when(one["last_login"])))
    print_table(rows)


@user.command("role")
@_name_argument
@click.argument("role", type=_ROLE)
@centre_options
def set_role(name: str, role: str, **where: Any) -> None:
    """Change a user's role, at once."""
    changed = find_centre(**where).call("PATCH", _user_route(name), {"role": role})
    click.echo(f"{changed['name']} has the role {role}")


@user.command("password")
@_name_argument
@_password_option
@centre_options
def set_password(name: str, password_file: Path | None, **where: Any) -> None:
    """Set a user's password, end their sessions, and forget their wrong passwords."""
    changed = find_centre(**where).call("PATCH", _user_route(name), {"password": _password(password_file)})
    click.echo(f"Set the password of {changed['name']}")


def _switch(enabled: bool) -> Callable[..., None]:
    @_name_argument
    @centre_options
    def command(name: str, **where: Any) -> None:
        changed = find_centre(**where).call("PATCH", _user_route(name), {"enabled": enabled})
        click.echo(f"{changed['name']} is {'enabled' if enabled else 'disabled'}")

    return command


user.command("disable", help="Keep a user out, and end their sessions.")(_switch(False))
user.command("enable", help="Let a disabled user log in again.")(_switch(True))


@user.command("remove")
@_name_argument
@centre_options
def remove_user(name: str, **where: Any) -> None:
    """Remove a user. Tokens that they made stay."""
    click.echo(f"Removed {find_centre(**where).call('DELETE', _user_route(name))['removed']}")


@click.group("api-token")
def api_token() -> None:
    """Manage tokens for scripts, Nagios and walls. `meshglass token HOST` makes an agent's."""


@api_token.command("create")
@_name_argument
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(PERMISSIONS, case_sensitive=False),
    multiple=True,
    default=["read"],
    show_default=True,
    help="Repeat it for more; none includes another.",
)
@click.option("--expires-in", type=_TEXT, metavar="TIME", help="Such as 90d. Default: never.")
@click.option("--replace", is_flag=True, help="End any token that has this name.")
@centre_options
def create_token(name: str, scopes: tuple[str, ...], expires_in: str | None, replace: bool, **where: Any) -> None:
    """Print a new token. It cannot be shown again."""
    wanted = {"name": name, "scopes": scopes, "expires_in": expires_in, "replace": replace}
    click.echo(find_centre(**where).call("POST", "tokens", wanted)["token"])


@api_token.command("list")
@_json_option
@centre_options
def list_tokens(as_json: bool, **where: Any) -> None:
    """List the tokens, with their scopes and when each was last used."""
    answer = find_centre(**where).call("GET", "tokens")
    if as_json:
        print_json(answer)
        return
    rows = [("NAME", "SCOPES", "MADE BY", "EXPIRES (UTC)", "LAST USED (UTC)")]
    for one in answer["tokens"]:
        expires = "expired" if one["expired"] else _when(one["expires"])
        rows.append((one["name"], ",".join(one["scopes"]), one["created_by"] or "-", expires, _when(one["last_used"])))
    print_table(rows)


@api_token.command("revoke")
@_name_argument
@centre_options
def revoke_token(name: str, **where: Any) -> None:
    """End a token at once, and any wall that it opened."""
    find_centre(**where).call("DELETE", f"tokens/{quote(name, safe='')}")
    click.echo(f"Revoked {name}")


@click.command()
@click.option("--actor", type=_TEXT, default="", metavar="NAME", help="A user or a token.")
@click.option("--action", type=_TEXT, default="", help="Such as user.add, or user for all of its kind.")
@click.option("--text", type=_TEXT, default="", help="Part of the target or detail, or an address.")
@click.option("--start", type=_TIME, help="A time (UTC unless it says), or an age such as 7d.")
@click.option("--end", type=_TIME)
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, metavar="N")
@click.option("--csv", "in_csv", is_flag=True, help="As CSV.")
@_json_option
@centre_options
def audit(limit: int, in_csv: bool, as_json: bool, **options: Any) -> None:
    """Show who changed what, newest first."""
    if in_csv and as_json:
        raise click.UsageError("give --csv or --json, not both")
    query = {key: value for key in ("actor", "action", "text", "start", "end") if (value := options.pop(key))}
    centre = find_centre(**options)
    entries: list[dict[str, Any]] = []
    while len(entries) < limit:
        page = centre.call("GET", f"audit?{urlencode(query | {'limit': min(limit - len(entries), _AUDIT_PAGE)})}")
        entries += page["entries"]
        if page["next"] is None:
            break
        query["before"] = entries[-1]["id"]
    if as_json:
        print_json({"entries": entries})
    elif in_csv:
        click.echo(as_csv([_AUDIT_COLUMNS, *([one[key] for key in _AUDIT_COLUMNS] for one in entries)]), nl=False)
    else:
        rows = [[_when(one["time"]), *(one[key] or "-" for key in _AUDIT_COLUMNS[2:])] for one in entries]
        print_table([["TIME (UTC)", *map(str.upper, _AUDIT_COLUMNS[2:])], *rows])


commands: list[click.Command] = [user, api_token, audit]
