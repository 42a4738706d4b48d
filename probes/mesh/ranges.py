"""Address ranges, as the mesh and policy files write them."""

import ipaddress

from probes.mesh.document import Value

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
EVERYONE = (ipaddress.ip_network("0.0.0.0/0"), ipaddress.ip_network("::/0"))


def read_ranges(value: Value) -> tuple[Network, ...]:
    if (text := value.text()).lower() == "any":
        return EVERYONE
    try:
        interface = ipaddress.ip_interface(text)
    except ValueError:
        value.fail(f"'{text}' is not an address or a range. Write it like 192.0.2.0/24, 2001:db8::/32 or any.")
    network = interface.network
    if int(interface.ip) != int(network.network_address):
        value.fail(f"'{text}' could be one address or a range. Write {interface.ip} or {network}.")
    if isinstance(network, ipaddress.IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        return (ipaddress.IPv4Network((mapped, network.prefixlen - 96)),)
    return (network,)
