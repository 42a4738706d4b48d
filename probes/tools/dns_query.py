"""Time one question to a name server."""

import socket
import time

import dns.exception
import dns.flags
import dns.message
import dns.query
import dns.rcode
import dns.reversename

from probes.addresses import join_port, literal
from probes.errors import ProbeError
from probes.mesh.model import DnsSpec
from probes.tools import service


def ask(spec: DnsSpec, address: str, port: int, bind: str | None, deadline_s: float) -> str:
    """The report that `service.parse` reads."""
    try:
        name = dns.reversename.from_address(spec.query) if spec.record == "PTR" and literal(spec.query) else spec.query
        question = dns.message.make_query(name, spec.record, use_edns=0, payload=1232)
    except dns.exception.DNSException as error:
        raise ProbeError("tool_error", f"cannot ask for '{spec.query}': {error}") from error
    asked = f"{spec.query} {spec.record} at {join_port(address, port)}"
    started = time.perf_counter()
    try:
        with service.open_socket(address, socket.SOCK_DGRAM, bind) as udp:
            udp.connect((address, port))  # so that a closed port shows at once
            udp.setblocking(False)
            started = time.perf_counter()
            reply = dns.query.udp(question, address, deadline_s, port, sock=udp)
        if reply.flags & dns.flags.TC:
            left_s = max(0.001, deadline_s - (time.perf_counter() - started))
            reply = dns.query.tcp(question, address, left_s, port, source=bind)
    except dns.exception.Timeout:
        return service.report("dns", asked, "critical", service.silence(TimeoutError(), deadline_s))
    except OSError as error:
        return service.report("dns", asked, "critical", service.silence(error, deadline_s))
    except (dns.exception.DNSException, EOFError) as error:
        return service.report("dns", asked, "critical", f"the answer cannot be read: {error}")
    figures = {"time_ms": (time.perf_counter() - started) * 1000}

    status: service.Status = "critical"
    answer = dns.rcode.to_text(reply.rcode())
    if reply.rcode() == dns.rcode.NOERROR:
        wanted = question.question[0].rdtype
        records = [record.to_text() for found in reply.answer if found.rdtype == wanted for record in found]
        status = "ok" if records else "warning"
        answer += f": {', '.join(sorted(records))}" if records else f", but no {spec.record} record"
    return service.report("dns", asked, status, answer, figures, reply.to_text())
