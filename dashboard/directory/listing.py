"""A whole directory, in either format, into entries. Nothing here touches the network."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from dashboard.directory import lookup_service
from dashboard.directory.entries import Entry, as_mapping, as_text, read_entry
from probes.errors import MeshglassError
from probes.mesh.foreign.formats import read_json
from probes.text import plural, unpasted

FORMAT_KEY, VERSION = "meshglass_directory", 1
MAX_BYTES = 20_000_000
MAX_HOSTS = 10_000
MAX_RECORDS = 100_000

_NEVER = datetime.max.replace(tzinfo=UTC)


class Listing(Struct, frozen=True, kw_only=True):
    format: Literal["meshglass", "perfsonar"]
    title: str = ""
    simulated: bool = False
    entries: list[Entry]
    warnings: list[str] = []


def read_listing(text: str, name: str, *, loopback: bool = False) -> Listing:
    """`loopback` keeps hosts on loopback, for a directory that is on this machine itself."""
    if not (text := unpasted(text)).strip():
        raise MeshglassError(f"{name} is empty")
    if text.lstrip().startswith("<"):
        raise MeshglassError(f"{name} is a web page, not a directory. A Meshglass site's is at /directory.json")
    data = read_json(text, name, [])
    top = as_mapping(data)
    if FORMAT_KEY not in top:
        records, warnings = _records(data, name)
        entries, skipped = _entries(*lookup_service.hosts_in(records, loopback=loopback), name, loopback=loopback)
        return Listing(format="perfsonar", entries=entries, warnings=warnings + skipped)
    if top[FORMAT_KEY] != VERSION:
        raise MeshglassError(f"{name} is not in version {VERSION} of the format. A newer Meshglass may read it")
    hosts = top["hosts"] if isinstance(top.get("hosts"), list) else []
    shared = {"contact": top.get("contact")}
    entries, skipped = _entries(len(hosts), (shared | dict(as_mapping(one)) for one in hosts), name, loopback=loopback)
    title, simulated = as_text(top.get("name")) or "", bool(top.get("simulated"))
    return Listing(format="meshglass", title=title, simulated=simulated, entries=entries, warnings=skipped)


def _records(data: Any, name: str) -> tuple[list[Mapping[str, Any]], list[str]]:
    """A list, one record, or what the service's search engine answers."""
    warnings = []
    if isinstance((hits := as_mapping(as_mapping(data).get("hits"))).get("hits"), list):
        data = [as_mapping(hit).get("_source") for hit in hits["hits"]]
        total = as_mapping(hits.get("total")).get("value", hits.get("total"))
        is_capped = as_mapping(hits.get("total")).get("relation") == "gte"
        if isinstance(total, int) and (total > len(data) or is_capped):
            warnings.append(
                f"it gave only {plural(len(data), 'record')} of those that it has; raise `size` in the query"
            )
    records = data if isinstance(data, list) else [data]
    if len(records) > MAX_RECORDS:
        raise MeshglassError(f"{name} has {len(records):,} records, and the limit is {MAX_RECORDS:,}")
    records = [one for one in records if isinstance(one, dict) and one.keys() & {"type", "host"}]
    if not records:
        raise MeshglassError(f"{name} holds neither a Meshglass directory nor perfSONAR lookup-service records")
    return records, warnings


def _entries(
    count: int, hosts: Iterable[Mapping[str, Any]], name: str, *, loopback: bool
) -> tuple[list[Entry], list[str]]:
    if count > MAX_HOSTS:
        raise MeshglassError(f"{name} lists more than the limit of {MAX_HOSTS:,} hosts")
    read = [read_entry(one, loopback=loopback) for one in hosts]
    # A host that has registered again is listed twice until its older record expires.
    usable = sorted(filter(None, read), key=lambda entry: entry.expires or _NEVER)
    if not usable:
        raise MeshglassError(f"{name} lists no host with a usable address")
    unusable = len(read) - len(usable)
    warnings = [f"left out {plural(unusable, 'host')} with no usable address"] if unusable else []
    by_name = {entry.name: entry for entry in usable}
    return [by_name[key] for key in sorted(by_name)], warnings
