"""Names for protocols, and a guess at the application from a flow's ports."""

_PROTOCOLS = {1: "ICMP", 2: "IGMP", 4: "IP in IP", 6: "TCP", 17: "UDP", 41: "IPv6 in IP", 47: "GRE", 50: "ESP"}
_PROTOCOLS |= {51: "AH", 58: "ICMPv6", 89: "OSPF", 103: "PIM", 112: "VRRP", 132: "SCTP"}
_TCP, _UDP = 6, 17
_PORTS = {
    "FTP": (20, 21), "SSH": (22,), "Mail": (25, 110, 143, 465, 587, 993, 995), "DNS": (53, 853), "DHCP": (67, 68),
    "HTTP": (80, 8080), "NTP": (123,), "SNMP": (161, 162), "BGP": (179,), "LDAP": (389, 636), "HTTPS": (443, 8443),
    "SMB": (445,), "IPsec": (500, 4500), "Syslog": (514,), "OWAMP": (861, 8861), "TWAMP": (862, 8862),
    "rsync": (873,), "XRootD": (1094, 1095), "OpenVPN": (1194,), "iRODS": (1247,), "NFS": (2049,),
    "NetFlow": (2055, 4739), "GridFTP": (2811,), "iSCSI": (3260,), "RDP": (3389,), "STUN": (3478,), "VXLAN": (4789,),
    "iperf": (5001, 5201), "SIP": (5060, 5061), "Aspera": (33001,), "WireGuard": (51820,),
}  # fmt: skip
_NAMES = {port: name for name, ports in _PORTS.items() for port in ports}
_FIRST_EPHEMERAL = 32768


def protocol_name(number: int) -> str:
    return _PROTOCOLS.get(number) or f"protocol {number}"


def application(protocol: int, one_port: int, other_port: int) -> str:
    """The lower port is taken for the server's."""
    if protocol != _TCP and protocol != _UDP:
        return protocol_name(protocol)
    low, high = (one_port, other_port) if one_port < other_port else (other_port, one_port)
    if low == 443 and protocol == _UDP:
        return "QUIC"
    if name := _NAMES.get(low) or (low >= 1024 and _NAMES.get(high)):
        return name
    return f"{_PROTOCOLS[protocol]} {low}" if 0 < low < _FIRST_EPHEMERAL else f"other {_PROTOCOLS[protocol]}"
