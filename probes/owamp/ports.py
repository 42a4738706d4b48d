"""The UDP ports and sockets that OWAMP and TWAMP tests use."""

import errno
import itertools
import random
import resource
import socket

from probes.addresses import family_of
from probes.errors import ProbeError

TEST_PORTS = range(8760, 9961)  # the range that perfSONAR firewalls already allow

_ports = TEST_PORTS


def use_test_ports(ports: range) -> None:
    """For every OWAMP and TWAMP test of this process. Call it before making a server."""
    global _ports
    if not ports or min(ports) < 1 or max(ports) > 65535:
        raise ValueError("test ports must be from 1 to 65535, the lower one first")
    _ports = ports


def port_range() -> range:
    return _ports


def allow_many_sockets() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))


def open_test_socket(address: str, *, only_sends: bool = False) -> socket.socket:
    """Sockets that only send share one port, which leaves the rest of the range to those that receive."""
    try:
        udp = socket.socket(family_of(address), socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    except OSError as error:
        raise ProbeError("no_port", f"cannot open a UDP socket: {error.strerror}") from error
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, only_sends)
    first = 0 if only_sends else random.randrange(len(_ports))
    for port in itertools.chain(_ports[first:], _ports[:first]):
        try:
            udp.bind((address, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                udp.close()
                raise ProbeError("no_port", f"cannot use UDP port {port} on {address}: {error.strerror}") from error
        else:
            return udp
    udp.close()
    raise ProbeError("no_port", f"no UDP port from {_ports[0]} to {_ports[-1]} is free on {address}")
