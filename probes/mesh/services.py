"""The servers that a host runs for anyone to test to."""

from collections.abc import Iterable

from msgspec import Struct

# The usual port of each. Where there is none, a port must be given.
USUAL_PORTS: dict[str, int | None] = {
    "owamp": 861, "twamp": 862, "twamp-light": 862, "iperf3": 5201, "iperf2": 5001, "nuttcp": 5000,
    "pscheduler": 443, "selftest": None,
}  # fmt: skip
# The key of a host that says where tests find each one.
PORT_KEYS = dict.fromkeys(("twamp", "twamp-light"), "twamp_port") | {"owamp": "owamp_port"}
PORT_KEYS |= dict.fromkeys(("iperf3", "iperf2", "nuttcp"), "iperf3_port")


class Service(Struct, frozen=True, omit_defaults=True):
    kind: str
    port: int | None = None  # None: the usual one
    address: str | None = None  # None: the host's. Only a directory gives another

    @property
    def port_in_use(self) -> int | None:
        return self.port or USUAL_PORTS.get(self.kind)

    def __str__(self) -> str:
        return f"{self.kind}:{self.port}" if self.port else self.kind


def by_port_key(services: Iterable[Service]) -> dict[str, Service]:
    """The service whose port each key takes. Where several share a key, iperf3 and TWAMP come first."""
    by_kind = {service.kind: service for service in services}
    return {PORT_KEYS[kind]: by_kind[kind] for kind in reversed(USUAL_PORTS) if kind in by_kind and kind in PORT_KEYS}
