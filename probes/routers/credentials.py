"""SNMP secrets, from a host's policy file. Each goes only to the addresses that it is listed for."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from probes.addresses import literal
from probes.errors import MeshglassError
from probes.mesh.document import Value
from probes.mesh.ranges import Network, read_ranges

AUTH = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")
PRIVACY = ("des", "aes128", "aes192", "aes256", "aes192c", "aes256c")  # c: with Cisco's way of lengthening the key
_USUAL_NAMES = {"sha": "sha1", "aes": "aes128"}
_SHORTEST_PASSWORD = 8  # RFC 3414, 11.2


class PollError(MeshglassError):
    """Its text goes to the centre, so it never holds a secret."""


@dataclass(frozen=True)
class Credentials:
    routers: tuple[Network, ...]
    community: str = field(default="", repr=False)
    user: str = field(default="", repr=False)
    auth: str = ""
    auth_password: str = field(default="", repr=False)
    privacy: str = ""
    privacy_password: str = field(default="", repr=False)


def credentials_for(address: str, known: Iterable[Credentials]) -> Credentials:
    router = literal(address)
    for one in known:
        if router and any(router in network for network in one.routers):
            return one
    raise PollError(f"this host's policy has no `snmp:` entry for {address}")


def read_credentials(value: Value) -> Credentials:
    keys = value.settings(["routers", "community", "user", "auth", "auth_password", "privacy", "privacy_password"])
    routers = tuple(one for item in keys["routers"].items() for one in read_ranges(item)) if "routers" in keys else ()
    if not routers:
        value.fail("an entry needs `routers:`, the addresses or ranges that its secret may be sent to.")
    if ("community" in keys) == ("user" in keys) or ("community" in keys and len(keys) > 2):
        value.fail("give either `community:` for SNMP v2c, or `user:` and its passwords for v3.")
    if "community" in keys:
        return Credentials(routers, community=keys["community"].text())
    if "privacy" in keys and "auth" not in keys:
        value.fail("SNMP has no privacy without authentication. Add `auth:` and `auth_password:`.")
    auth, privacy = _protection(value, keys, "auth", AUTH), _protection(value, keys, "privacy", PRIVACY)
    return Credentials(routers, "", keys["user"].text(32), *auth, *privacy)


def _protection(entry: Value, keys: dict[str, Value], key: str, methods: tuple[str, ...]) -> tuple[str, str]:
    password = keys.get(f"{key}_password")
    if key not in keys and password is None:
        return "", ""
    if key not in keys or password is None:
        entry.fail(f"`{key}:` and `{key}_password:` go together. Add the other.")
    method = keys[key].text().lower().replace("-", "")
    if (method := _USUAL_NAMES.get(method, method)) not in methods:
        keys[key].fail(f"this is not a method. Choose from: {', '.join(methods)}.")  # it may be a misplaced password
    if len(password.text().encode()) < _SHORTEST_PASSWORD:
        password.fail(f"SNMP v3 needs a password of {_SHORTEST_PASSWORD} characters or more.")
    return method, password.text()
