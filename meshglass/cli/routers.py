"""`meshglass interfaces`, from the centre, and `meshglass poll`, which tries a host's SNMP secrets."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import click

from meshglass.cli.centre import find_centre, json_and_centre_options
from meshglass.cli.options import ENDPOINT, PATH, SECONDS, print_json, print_table
from probes.addresses import literal
from probes.errors import MeshglassError
from probes.text import one_line
from probes.units import format_bps


@click.command()
@click.argument("router", required=False)
@json_and_centre_options
def interfaces(router: str | None, as_json: bool, **where: Any) -> None:
    """The state of the routers' interfaces, or of one ROUTER's."""
    answer = find_centre(**where).call("GET", f"interfaces?{urlencode({'router': router} if router else {})}")
    if as_json:
        return print_json(answer)
    if not answer["routers"]:
        raise MeshglassError("the mesh polls no router; list some under `routers:`")
    if answer.get("simulated"):
        click.echo("SIMULATED DATA: these counts were generated, not measured.\n")
    rows = [[x["name"], "", x["state"], x["reason"]] for x in answer["routers"] if x["state"] != "ok"]
    rows += [[x["router"], x["name"], x["state"], x["reason"]] for x in answer["interfaces"]]
    return print_table([["Router", "Interface", "State", "Why"], *([one_line(x, 500) for x in row] for row in rows)])


@click.command()
@click.argument("router", type=ENDPOINT, metavar="ADDRESS[:PORT]")
@click.option("--policy", "policy_file", type=PATH, required=True, envvar="MESHGLASS_POLICY", help="With the secrets.")
@click.option("--over", "over_s", type=SECONDS, default="10s", help="The time between its two polls. Default: 10s.")
@click.option("--json", "as_json", is_flag=True, help="Print the second poll as an agent would send it.")
def poll(router: tuple[str, int | None], policy_file: Path, over_s: float, as_json: bool) -> None:
    """Read a router's counters twice from here, as an agent does. Needs no server."""
    from probes.mesh.routers import Router
    from probes.policy import Policy
    from probes.routers.poller import Poller

    if literal(address := router[0]) is None:
        raise MeshglassError(f"'{one_line(address)}' is not an IP address")
    if not 1 <= over_s <= 900:
        raise MeshglassError("--over must be from 1s to 15m")
    poller = Poller(Policy.load(policy_file).snmp, lambda: datetime.now(UTC), lambda _: None)
    target = Router(name=address, address=address, agent="", snmp_port=router[1] or 161)
    if not (read := poller.poll(target)).error:
        click.echo(f"{address} answers. Counting for {over_s:g} s.", err=True)
        time.sleep(over_s)
        read = poller.poll(target)
    if read.error:
        raise MeshglassError(read.error)
    if as_json:
        return print_json(read)
    rows = [["Interface", "Link", "Speed", "In", "Out", "Addresses"]]
    for port in read.interfaces:
        counts = port.counts
        rates = [format_bps(8 * x / counts.seconds) for x in (counts.in_bytes, counts.out_bytes)] if counts else "--"
        speed = format_bps(port.speed_bps) if port.speed_bps else "-"
        rows.append([port.name, "up" if port.up else "down", speed, *rates, " ".join([*port.addresses, port.gap])])
    return print_table(rows)


commands: list[click.Command] = [interfaces, poll]
