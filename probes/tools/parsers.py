"""Saved output of any tool, by the tool's name."""

from collections.abc import Callable

from probes.pscheduler import saved
from probes.results import IpVersion, Result
from probes.tools import iperf2, iperf3, nuttcp, owping, ping, plugin, service, tracepath, traceroute


def parse_output(
    tool: str, output: str, *, ip_version: IpVersion | None = None, exit_status: int | None = None
) -> list[Result]:
    """Raises MeshglassError if this is not that tool's output. A test that failed is a result."""
    parsers: dict[str, Callable[[str], list[Result]]] = {
        "iperf3": lambda text: iperf3.parse(text, ip_version),
        "iperf2": iperf2.parse,
        "nuttcp": nuttcp.parse,
        "owping": owping.parse,
        "twping": lambda text: owping.parse(text, "twping"),
        "ping": ping.parse,
        "traceroute": traceroute.parse,
        "tracepath": tracepath.parse,
        "pscheduler": saved.parse,
        "dns": lambda text: service.parse(text, "dns"),
        "http": lambda text: service.parse(text, "http"),
        "plugin": lambda text: plugin.parse(text, exit_status),
    }
    return parsers[tool](output)
