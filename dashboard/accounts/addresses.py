"""Where a request comes from."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from django.conf import settings
from django.http import HttpRequest


def _parsed(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text.strip().partition("%")[0])
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def is_listed_proxy(text: str) -> bool:
    address = _parsed(text)
    return address is not None and any(address in network for network in settings.PROXY_ADDRESSES)


def client_address(request: HttpRequest) -> str:
    """X-Forwarded-For is read from the right, and only as far as our own proxies wrote it."""
    address = request.META.get("REMOTE_ADDR", "")
    forwarded = request.headers.get("X-Forwarded-For", "").split(",")
    believed = is_listed_proxy(address) if settings.PROXY_ADDRESSES else settings.BEHIND_PROXY
    while believed and forwarded and _parsed(forwarded[-1]):
        address = forwarded.pop()
        believed = is_listed_proxy(address)
    return str(_parsed(address) or "")


def network_of(address: str) -> str:
    """One IPv6 machine has a whole /64 to choose from."""
    return str(ip_network(f"{address}/64", strict=False)) if ":" in address else address
