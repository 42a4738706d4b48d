"""A host as a directory describes it, and how what another site says is made safe to keep."""

import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from msgspec import Struct

from probes.addresses import canonical, ip_version_of, is_host_name, is_loopback, literal
from probes.mesh.hostreader import MAX_COMMUNITIES
from probes.mesh.locations import Location, stated_location
from probes.mesh.services import USUAL_PORTS, Service
from probes.text import one_line
from probes.units import format_bps, plain

MOST_ITEMS = 50  # of any list in an entry


class Hardware(Struct, frozen=True, kw_only=True, omit_defaults=True):
    cpus: int | None = None
    processor: str | None = None
    memory_bytes: int | None = None
    speed_bps: float | None = None
    mtu: int | None = None
    system: str | None = None

    @property
    def speed(self) -> str:
        return format_bps(self.speed_bps) if self.speed_bps else ""

    @property
    def rows(self) -> list[tuple[str, str]]:
        memory = self.memory_bytes and f"{plain(self.memory_bytes / 2**30, 3)} GiB"
        named = {"Interface": self.speed, "MTU": self.mtu, "CPUs": self.cpus, "Processor": self.processor}
        return [(name, str(one)) for name, one in (named | {"Memory": memory, "System": self.system}).items() if one]


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    label: str
    ipv4: str | None = None  # an address or a DNS name
    ipv6: str | None = None
    aliases: tuple[str, ...] = ()
    site: str | None = None
    region: str | None = None
    location: Location | None = None
    communities: tuple[str, ...] = ()
    services: tuple[Service, ...] = ()
    hardware: Hardware = Hardware()
    access: str | None = None  # whom its owner lets test to it
    contact: str | None = None
    expires: datetime | None = None

    @property
    def addresses(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.ipv4, self.ipv6))))

    def address_of(self, service: Service) -> str:
        return service.address or self.addresses[0]

    @property
    def words(self) -> str:
        """What a search looks through. The contact is not for strangers, so it is left out."""
        parts = [self.name, self.label, *self.addresses, *self.aliases, self.site, self.region, *self.communities]
        parts += [*(one.kind for one in self.services), *(value for _, value in self.hardware.rows)]
        return folded(" ".join(filter(None, parts)))


def folded(text: str) -> str:
    """So that zurich finds Zürich."""
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


def as_text(value: object, most: int = 100) -> str | None:
    if not isinstance(value, str):
        return None
    if len(value) <= most and value.isascii() and value.isprintable():  # nearly all, and far quicker
        return " ".join(value.split()) or None
    return unicodedata.normalize("NFC", one_line(value, most))[:most] or None


def as_list(value: object) -> list[Any]:
    return value[:MOST_ITEMS] if isinstance(value, list) else [] if value is None else [value]


def as_mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def as_address(value: object, *, loopback: bool) -> str | None:
    """Only what can name one far host. A directory must not point our agents at themselves or at their own link."""
    return _usable(value.strip()[:300], loopback) if isinstance(value, str) else None


@lru_cache(maxsize=256)  # each of a host's records repeats its addresses
def _usable(address: str, loopback: bool) -> str | None:
    if not address.isascii() or "%" in address:
        return None
    if parsed := literal(address):
        is_mapped = parsed.version == 6 and parsed.ipv4_mapped
        if parsed.is_unspecified or parsed.is_multicast or parsed.is_link_local or is_mapped:
            return None
        if parsed.is_reserved and not parsed.is_loopback:
            return None
    elif not is_host_name(address):
        return None
    address = canonical(address)
    is_here = is_loopback(address) or address.startswith("localhost.") or address.endswith(".localhost")
    return None if is_here and not loopback else address


def _amount(value: object, least: float, most: float) -> int | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return round(value) if least <= value <= most else None


def _moment(value: object) -> datetime | None:
    try:
        moment = datetime.fromisoformat(as_text(value) or "")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC) if 1971 <= moment.year <= 2199 else None


def _services(given: object, *, loopback: bool) -> tuple[Service, ...]:
    """A kind that this version does not know is passed over, as is one whose port or address is unusable."""
    found: dict[str, Service] = {}
    for one in map(as_mapping, as_list(given)):
        kind, port = (as_text(one.get("kind")) or "").lower(), _amount(one.get("port"), 1, 65535)
        address = as_address(one.get("address"), loopback=loopback)
        is_garbled = (one.get("port") is not None and not port) or (one.get("address") is not None and not address)
        if kind in USUAL_PORTS and not is_garbled and (port or USUAL_PORTS[kind]):
            found.setdefault(kind, Service(kind, None if port == USUAL_PORTS[kind] else port, address))
    return tuple(found[kind] for kind in USUAL_PORTS if kind in found)


def read_entry(given: Mapping[str, Any], *, loopback: bool) -> Entry | None:
    """None if it has no usable address. Any other field that makes no sense is left empty."""
    ipv4, ipv6 = (as_address(given.get(key), loopback=loopback) for key in ("ipv4", "ipv6"))
    ipv4 = ipv4 if ipv4 and ip_version_of(ipv4) != 6 else None
    ipv6 = ipv6 if ipv6 and ip_version_of(ipv6) != 4 else None
    if not (address := ipv4 or ipv6):
        return None
    name, hardware = as_text(given.get("name"), 253) or address, as_mapping(given.get("hardware"))
    aliases = (as_address(one, loopback=loopback) for one in as_list(given.get("aliases")))
    communities = (
        as_text(word) for one in as_list(given.get("communities")) for word in (as_text(one, 1000) or "").split(",")
    )
    location = as_list(given.get("location"))
    return Entry(
        name=name,
        label=as_text(given.get("label")) or one_line(name, 100),
        ipv4=ipv4,
        ipv6=ipv6,
        aliases=tuple(dict.fromkeys(one for one in aliases if one and one not in (ipv4, ipv6))),
        site=as_text(given.get("site")),
        region=as_text(given.get("region")),
        location=stated_location(*location) if len(location) == 2 else None,
        communities=tuple(dict.fromkeys(filter(None, communities)))[:MAX_COMMUNITIES],
        services=_services(given.get("services"), loopback=loopback),
        hardware=Hardware(
            cpus=_amount(hardware.get("cpus"), 1, 1e5),
            processor=as_text(hardware.get("processor")),
            memory_bytes=_amount(hardware.get("memory_bytes"), 2**20, 2**50),
            speed_bps=_amount(hardware.get("speed_bps"), 1e6, 1e13),
            mtu=_amount(hardware.get("mtu"), 68, 65536),
            system=as_text(hardware.get("system")),
        ),
        access=as_text(given.get("access"), 300),
        contact=as_text(given.get("contact"), 300),
        expires=_moment(given.get("expires")),
    )
