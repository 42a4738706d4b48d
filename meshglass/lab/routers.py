"""The real snmpd and softflowd that make the lab's routers answer polls and export flows."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from meshglass.lab.network import ROUTERS, Network
from meshglass.stack.supervisor import Service
from meshglass.stack.up import CENTRE
from probes.tools.runner import find_program

_IN_ERRORS = ".1.3.6.1.2.1.2.2.1.14"
# The interface that is watched, the collector, and the version. lab.yaml lists the same routers.
_EXPORTS = {"r1": ("to-r2", "192.0.2.2", 9), "r2": ("to-r3", "192.0.2.2", 10), "r3": ("to-h3", "203.0.113.2", 5)}
_SNMPD = """rocommunity lab
createUser lab SHA-256 lab-auth-secret AES lab-privacy-secret
rouser lab priv
dontLogTCPWrappersConnects yes
"""


def services(network: Network, folder: Path, say: Callable[[str], None]) -> Iterator[Service]:
    """The lab works without them. They are not installed unasked, since Debian would then run them on the machine."""
    if not all(map(find_program, ("snmpd", "softflowd", "nfacctd"))):
        say("For the routers' counters and flows, install snmpd, softflowd and pmacct: see docs/lab.md")
        return
    if network.rootless:
        say("The routers export no flows: softflowd needs a lab started as root")
    for router in ROUTERS:
        indexes = {x["ifname"]: x["ifindex"] for x in json.loads(network.run(router, "ip", "--json", "link"))}
        state = folder / router
        state.mkdir(parents=True, exist_ok=True)
        # A virtual cable counts no errors, so what `lab loss` dropped on arrival is given as such.
        counted = " ".join(f"{index}:{name[3:]}" for name, index in indexes.items() if name.startswith("to-"))
        script = Path(__file__).with_name("in_errors.sh")
        (state / "settings").write_text(f"{_SNMPD}pass -p 1 {_IN_ERRORS} /bin/sh {script}\n")
        variables = [f"SNMP_PERSISTENT_DIR={state}", "MIBS=", f"COUNTED={counted}", f"NFT={find_program('nft')}"]
        snmpd = [
            find_program("snmpd") or "",
            "-f",
            "-Le",
            "-C",
            "-c",
            str(state / "settings"),
            "-I",
            "-smux",
            "udp:161",
        ]
        yield Service(f"snmpd-{router}", network.command(router, ["env", *variables, *snmpd]), stage=CENTRE)
        if router in _EXPORTS and not network.rootless:
            name, collector, version = _EXPORTS[router]
            softflowd = [find_program("softflowd") or "", "-d", "-i", f"{indexes[name]}:{name}", "-v", str(version)]
            softflowd += ["-n", f"{collector}:2055", "-t", "maxlife=5", "-t", "expint=1", "-B", "8000000"]
            softflowd += ["-c", "none", "-p", str(state / "softflowd.pid")]
            yield Service(f"softflowd-{router}", network.command(router, softflowd), stage=CENTRE)
