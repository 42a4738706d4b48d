"""A routed network in throw-away namespaces, with no route to anything outside it."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from meshglass.stack.datadir import DataDir
from probes.errors import MeshglassError
from probes.tools.runner import find_program

HOSTS = ("h1", "h2", "h3", "h4")
ROUTERS = ("r1", "r2", "r3", "r4")
LINKS = (("r1", "h1"), ("r1", "h2"), ("r3", "h3"), ("r3", "h4"), ("r1", "r2"), ("r2", "r3"), ("r1", "r4"), ("r4", "r3"))
DIAGRAM = """\
h1 -+      +- r2 -+      +- h3
    +- r1 -+      +- r3 -+
h2 -+      +- r4 -+      +- h4"""

_PACKAGES = {"unshare": "util-linux", "nsenter": "util-linux", "ip": "iproute2", "nft": "nftables", "sysctl": "procps"}
_PACKAGES |= {"wirefilter": "vde-wirefilter", "vde_switch": "vde-switch"}


def network_file(data: DataDir) -> Path:
    return data.path / "lab.json"


def killed_flag(data: DataDir, host: str) -> Path:
    return data.path / f"{host}.killed"


def skew_file(host: str) -> str:
    """In the lab's own /run."""
    return f"/run/skew-{host}"


def require_programs(*names: str) -> None:
    if missing := [_PACKAGES.get(name, name) for name in names if find_program(name) is None]:
        raise MeshglassError(f"the lab needs more programs. On Debian: sudo apt-get install {' '.join(missing)}")


def _environment() -> dict[str, str]:
    return os.environ | {"PATH": f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin", "LC_ALL": "C"}


def _birth(pid: int) -> str:
    """With the pid, names one process for good: pids are reused."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]


@dataclass(frozen=True)
class Network:
    pid: int  # of the process that holds the namespaces
    birth: str
    rootless: bool

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path: Path) -> "Network":
        try:
            network = cls(**json.loads(path.read_text()))
            if _birth(network.pid) == network.birth:
                return network
        except OSError:
            pass
        raise MeshglassError(f"no lab is running in {path.parent}; start one with `meshglass lab up`")

    def command(self, node: str, argv: Sequence[str], *, ends_with_lab: bool = False) -> list[str]:
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", f"--wd={Path.cwd()}"]
        if self.rootless:
            enter += ["--user", "--preserve-credentials"]
        if ends_with_lab:
            enter.append(f"--pid=/proc/{self.pid}/ns/pid_for_children")
        return [*enter, find_program("ip") or "ip", "netns", "exec", node, *argv]

    def run(self, node: str, *argv: str, stdin: str = "", check: bool = True, ends_with_lab: bool = False) -> str:
        done = subprocess.run(
            self.command(node, argv, ends_with_lab=ends_with_lab),
            input=stdin,
            capture_output=True,
            text=True,
            env=_environment(),
            timeout=30,
            check=False,
        )
        if check and done.returncode:
            raise MeshglassError(f"{argv[0]} failed on {node}: {' '.join(done.stderr.split())}")
        return done.stdout


@contextmanager
def built() -> Iterator[Network]:
    require_programs("unshare", "nsenter", "ip", "nft", "sysctl", "ethtool", "socat")
    rootless = os.geteuid() != 0
    unshare = ["unshare", *(["--map-root-user"] if rootless else []), "--net", "--mount", "--pid", "--kill-child"]
    pipe = subprocess.PIPE
    script = str(Path(__file__).with_name("topology.sh"))
    with subprocess.Popen(
        [*unshare, "bash", script], stdin=pipe, stdout=pipe, stderr=pipe, env=_environment(), start_new_session=True
    ) as holder:
        if holder.stdout is None or holder.stdout.readline() != b"ready\n":
            why = " ".join(holder.communicate()[1].decode(errors="replace").split())
            raise MeshglassError(f"could not build the lab, which needs root or user namespaces: {why}")
        yield Network(holder.pid, _birth(holder.pid), rootless)
