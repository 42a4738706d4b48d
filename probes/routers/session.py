"""Asking a router for values over SNMP v2c or v3, from any thread."""

import asyncio
import threading
import time
from collections.abc import Coroutine
from functools import cache
from typing import Any, TypeVar

from pyasn1.error import PyAsn1Error
from pyasn1.type import univ
from pysnmp.error import PySnmpError
from pysnmp.hlapi.v3arch import asyncio as snmp
from pysnmp.proto import errind, rfc1902

from probes.mesh.routers import Router
from probes.routers.credentials import Credentials, PollError
from probes.text import one_line

T = TypeVar("T")

WAIT_S = 2.0

_MOST_ROWS, _ROWS_A_REQUEST, _RETRIES, _LONGEST_S = 20_000, 25, 2, 50
_AUTH = {
    "": snmp.USM_AUTH_NONE,
    "md5": snmp.USM_AUTH_HMAC96_MD5,
    "sha1": snmp.USM_AUTH_HMAC96_SHA,
    "sha224": snmp.USM_AUTH_HMAC128_SHA224,
    "sha256": snmp.USM_AUTH_HMAC192_SHA256,
    "sha384": snmp.USM_AUTH_HMAC256_SHA384,
    "sha512": snmp.USM_AUTH_HMAC384_SHA512,
}
_PRIVACY = {
    "": snmp.USM_PRIV_NONE,
    "des": snmp.USM_PRIV_CBC56_DES,
    "aes128": snmp.USM_PRIV_CFB128_AES,
    "aes192": snmp.USM_PRIV_CFB192_AES_BLUMENTHAL,
    "aes256": snmp.USM_PRIV_CFB256_AES_BLUMENTHAL,
    "aes192c": snmp.USM_PRIV_CFB192_AES,
    "aes256c": snmp.USM_PRIV_CFB256_AES,
}
_starting = threading.Lock()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _await(work: Coroutine[Any, Any, T]) -> T:
    with _starting:
        loop = _loop()
    return asyncio.run_coroutine_threadsafe(work, loop).result()


class _Engine:
    """One for each secret, since pysnmp's knows only one password for a user's name. For the loop's thread alone."""

    def __init__(self, secret: Credentials) -> None:
        self.engine, self.heard = snmp.SnmpEngine(), set[str]()
        if secret.user:
            passwords = (password.encode() or None for password in (secret.auth_password, secret.privacy_password))
            self.login = snmp.UsmUserData(secret.user, *passwords, _AUTH[secret.auth], _PRIVACY[secret.privacy])
        else:
            self.login = snmp.CommunityData("meshglass", secret.community.encode())


_engines: dict[Credentials, _Engine] = {}


def _plain(value: object) -> int | bytes | str | None:
    if isinstance(value, rfc1902.IpAddress | univ.ObjectIdentifier):
        return ".".join(map(str, value.asNumbers() if isinstance(value, rfc1902.IpAddress) else value))
    if isinstance(value, univ.Null):  # also "no such object" and "end of view"
        return None
    if isinstance(value, univ.Integer):
        return int(value)
    return bytes(value) if isinstance(value, univ.OctetString) else None


class Session:
    """One poll's requests. Each is retried by itself: polls matter most when the path to the router loses packets."""

    def __init__(self, router: Router, secret: Credentials, wait_s: float) -> None:
        self._address, self._secret, self._deadline = router.address, secret, time.monotonic() + _LONGEST_S
        transport = snmp.Udp6TransportTarget if ":" in router.address else snmp.UdpTransportTarget
        self._target = self._run(transport.create((router.address, router.snmp_port), wait_s, _RETRIES))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return _await(work)
        except (OSError, PySnmpError, PyAsn1Error) as error:  # whose text may hold a secret
            raise PollError(f"cannot poll {self._address}: {type(error).__name__}") from error

    async def _request(self, oid: str, rows: int) -> Any:
        secret, asked = self._secret, snmp.ObjectType(snmp.ObjectIdentity(oid))
        ours = _engines.get(secret) or _engines.setdefault(secret, _Engine(secret))
        where = self._target, snmp.ContextData()
        answer = await snmp.bulk_cmd(ours.engine, ours.login, *where, 0, rows, asked, lookupMib=False)
        if not answer[0]:
            ours.heard.add(self._address)
        elif secret.user and self._address in ours.heard and _engines.get(secret) is ours:
            # The router may have come back with another engine id or count of boots, and the old ones are remembered.
            del _engines[secret]
            asyncio.get_running_loop().call_later(_LONGEST_S, ours.engine.close_dispatcher)
        return answer

    def _after(self, oid: str, rows: int) -> list[tuple[str, int | bytes | str | None]]:
        if time.monotonic() > self._deadline:
            raise PollError(f"the poll took over {_LONGEST_S} s")
        problem, status, _, values = self._run(self._request(oid, rows))
        if isinstance(problem, errind.RequestTimedOut):
            silent = "a wrong privacy password" if self._secret.user else "a wrong community"
            raise PollError(f"no answer from {self._address}; {silent} or an access list looks the same")
        if problem and self._secret.user:
            raise PollError(f"{self._address} did not take the SNMP v3 user or its password: {one_line(str(problem))}")
        if problem or status:
            raise PollError(f"{self._address} refused the request: {one_line(str(problem or status.prettyPrint()))}")
        return [(str(name), _plain(value)) for name, value in values]

    def column(self, oid: str, kind: type[T], rows: int = _ROWS_A_REQUEST) -> dict[str, T]:
        """By row, the values of that type."""
        values, last = dict[str, T](), oid
        for _ in range(_MOST_ROWS // _ROWS_A_REQUEST):
            for name, value in self._after(last, rows) or [("", None)]:
                if name == last or not name.startswith(f"{oid}."):
                    return values
                if isinstance(value, kind):
                    values[name.removeprefix(f"{oid}.")] = value
                last = name
        raise PollError(f"a table of the router's has over {_MOST_ROWS:,} rows, or no end")
