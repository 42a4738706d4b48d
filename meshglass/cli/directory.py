"""`meshglass directory`: finding hosts at other sites, adding them to tests, and publishing ours."""

from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import click
import msgspec

from meshglass.cli.centre import centre_options, find_centre, json_and_centre_options
from meshglass.cli.options import PATH, print_json, print_table
from probes.errors import MeshglassError
from probes.mesh.foreign.names import as_name
from probes.text import plural, read_text, unknown

_READING_S = 120


def _at(name: str) -> str:
    return f"directory/sources/{quote(name, safe='', errors='replace')}"


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {warning}.", err=True)


def _tell(source: dict[str, Any]) -> None:
    if source["problem"]:
        raise MeshglassError(f"{source['problem']}. The hosts last read are kept")
    _warn(source["warnings"])
    click.echo(f"{source['name']} lists {plural(source['hosts'], 'host')}{', all simulated' * source['simulated']}.")


def _row(host: dict[str, Any]) -> list[str]:
    services = " ".join(f"{one['kind']}:{one['port']}" if one.get("port") else one["kind"] for one in host["services"])
    addresses = " ".join(dict.fromkeys(filter(None, (host["ipv4"], host["ipv6"]))))
    return [host["name"], host["site"] or "", addresses, services, ", ".join(host["communities"])]


def _origin(host: dict[str, Any]) -> str:
    return str(host["source"]) + " (simulated)" * bool(host["simulated"]) + " (stale)" * bool(host["stale"])


_HEADS = ["Host", "Site", "Addresses", "Services", "Communities"]


@click.group()
def directory() -> None:
    """Find hosts at other sites, add them to tests, and publish ours."""


@directory.command()
@click.argument("words", nargs=-1)
@click.option("--community", default="", help="Only its members.")
@click.option("--service", default="", help="Only hosts with this open service, such as owamp.")
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True, help="The most far hosts.")
@json_and_centre_options
def search(words: tuple[str, ...], community: str, service: str, limit: int, as_json: bool, **where: Any) -> None:
    """Hosts of the mesh and of other sites that have all the WORDS."""
    query = urlencode(
        {"q": " ".join(words), "community": community, "service": service, "limit": limit}, errors="replace"
    )
    found = find_centre(**where).call("GET", f"directory/hosts?{query}")
    if as_json:
        return print_json(found)
    rows = [["", *_row(host), "this mesh" + " (simulated)" * found.get("simulated", False)] for host in found["hosts"]]
    rows += [[host["id"], *_row(host), _origin(host)] for host in found["far_hosts"]]
    if rows:
        print_table([["Number", *_HEADS, "Directory"], *rows])
    return click.echo(f"Found {plural(len(found['hosts']), 'host')} of the mesh, and {found['far_total']:,} elsewhere.")


@directory.command()
@click.argument("number", type=int)
@json_and_centre_options
def show(number: int, as_json: bool, **where: Any) -> None:
    """A far host, by its NUMBER in a search, with the commands that test to it."""
    host = find_centre(**where).call("GET", f"directory/hosts/{number}")
    if as_json:
        return print_json(host)
    about = [*zip(_HEADS, _row(host), strict=True), ("Directory", _origin(host))]
    about += [(key.capitalize().replace("_", " "), host[key]) for key in ("stale", "access", "contact", "in_mesh")]
    print_table([row for row in about if row[1]])
    return print_table([[way["measures"], command] for way in host["commands"] for command in way["commands"]])


@directory.command("test")
@click.argument("number", type=int)
@click.argument("test", required=False)
@click.option("--new", "tool", metavar="TOOL", help="Make a new test with this tool, such as owamp or ping.")
@click.option("--from", "starts", multiple=True, metavar="HOST", help="With --new. Default: the first that can.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@centre_options
def add_to_test(
    number: int, test: str | None, tool: str | None, starts: tuple[str, ...], dry_run: bool, **where: Any
) -> None:
    """Add a far host, by its NUMBER in a search, to a TEST of the mesh or to a new one."""
    if (test is None) == (tool is None) or (starts and tool is None):
        raise click.UsageError("give a TEST, or else --new TOOL and any --from")
    centre = find_centre(**where)
    host = centre.call("GET", f"directory/hosts/{number}")
    if "offers" not in host:
        raise MeshglassError("this needs a token with the scope administer")
    if not host["offers"]:
        raise MeshglassError("that host is simulated" if host["simulated"] else "no mesh has been applied yet")
    offers = {one["test"] or one["tool"]: one for one in host["offers"] if (one["test"] is None) == (test is None)}
    if (offer := offers.get(wanted := test or tool or "")) is None:
        raise MeshglassError(unknown("test" if test else "tool for this host", wanted, offers))
    if offer["edit"] is None:
        raise MeshglassError(f"{host['name']} cannot be added to {wanted}: {offer['note']}")
    (entry,) = offer["edit"].values()
    entry["settings"] |= {"new_test_from": list(starts)} if starts else {}
    answer = centre.call("POST", "mesh/edits", offer["edit"] | {"base": host["base"], "dry_run": dry_run}, 600)
    _warn(
        list(
            filter(None, [host["stale"] and f"its entry is stale. {host['stale']}", offer["note"], *answer["warnings"]])
        )
    )
    click.echo("\n".join([*answer["changes"], "Applied" if answer["applied"] else "Nothing was applied"]))


@directory.command("list")
@json_and_centre_options
def list_sources(as_json: bool, **where: Any) -> None:
    """The other sites' directories, and whether they can be read."""
    answer = find_centre(**where).call("GET", "directory/sources")
    if as_json:
        return print_json(answer)
    if not answer["sources"]:
        return click.echo("None. Add one with: meshglass directory add URL")
    rows = []
    for one in answer["sources"]:
        notes = [
            "simulated" * one["simulated"],
            "stale" * one["stale"],
            one["failing_since"] and (one["problem"] or "failing"),
        ]
        read = f"{one['read'][:16].replace('T', ' ')} UTC"
        rows.append(
            [
                one["name"],
                one["hosts"],
                read,
                "a file" if one["file"] else one["url"] or "",
                "; ".join(filter(None, notes)),
            ]
        )
    return print_table([["Name", "Hosts", "Read", "From", "Notes"], *rows])


@directory.command()
@click.argument("url")
@click.option("--name", help="Default: the site's own name.")
@centre_options
def add(url: str, name: str | None, **where: Any) -> None:
    """Read a Meshglass site's directory, or a perfSONAR lookup service, now and then hourly."""
    _tell(find_centre(**where).call("POST", "directory/sources", {"url": url, "name": name}, _READING_S))


@directory.command("import")
@click.argument("file", type=PATH)
@click.option("--name", help="It updates an earlier file of this name. Default: the file's.")
@click.option("--dry-run", is_flag=True, help="Only print what FILE holds. Needs no server.")
@centre_options
def import_file(file: Path, name: str | None, dry_run: bool, **where: Any) -> None:
    """Import saved lookup-service records, or a saved Meshglass directory."""
    from dashboard.directory.listing import MAX_BYTES, read_listing

    text = read_text(file, MAX_BYTES)
    listing = read_listing(text, str(file))
    if not dry_run:
        return _tell(find_centre(**where).call("PUT", _at(name or as_name(file.stem)), text.encode(), _READING_S))
    _warn(listing.warnings + ["these hosts are simulated"] * listing.simulated)
    hosts = msgspec.to_builtins([msgspec.structs.asdict(entry) for entry in listing.entries])
    rows = [[*_row(host), ", ".join(map(str, host["location"] or ()))] for host in hosts]
    return print_table([[*_HEADS, "Location"], *rows])


@directory.command()
@click.argument("name")
@centre_options
def read(name: str, **where: Any) -> None:
    """Read a directory again now."""
    _tell(find_centre(**where).call("POST", f"{_at(name)}/read", timeout_s=_READING_S))


@directory.command()
@click.argument("name")
@centre_options
def remove(name: str, **where: Any) -> None:
    """Forget a directory. Its hosts that are in the mesh stay there."""
    click.echo(f"Removed {find_centre(**where).call('DELETE', _at(name))['removed']}.")


@directory.command()
@click.argument("hosts", nargs=-1)
@click.option("--contact", help="Whom other sites should ask, such as the NOC's address.")
@click.option("--hardware/--no-hardware", default=None, help="Also CPUs, memory, interface speed and MTU.")
@centre_options
def publish(hosts: tuple[str, ...], contact: str | None, hardware: bool | None, **where: Any) -> None:
    """Let anyone read these HOSTS' names, addresses, places, communities and open services.

    With no HOSTS, those chosen last time.
    """
    wanted = {"enabled": True, "hosts": hosts or None, "contact": contact, "hardware": hardware}
    answer = find_centre(**where).call("PUT", "directory/publishing", wanted)
    click.echo(f"Publishing {plural(len(answer['hosts']), 'host')} at {answer['url']}")


@directory.command()
@centre_options
def unpublish(**where: Any) -> None:
    """Stop publishing. Other sites keep what they have read, marked as stale."""
    find_centre(**where).call("PUT", "directory/publishing", {"enabled": False})
    click.echo("Nothing is published.")


commands: list[click.Command] = [directory]
