"""What an agent and the centre say to each other. Both ignore fields that they do not know."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from probes.facts import Allowance, Facts
from probes.mesh.model import Spec
from probes.mesh.routers import Router
from probes.results import IpVersion, Result

ORDER_TASK = "meshglass.agent.carry_out"
QUEUE = "commands"

Port = Annotated[int, Meta(ge=0, le=65535)]
Line = Annotated[str, Meta(max_length=500, pattern=r"^[^\x00-\x1f]*\Z")]


class Task(Struct, frozen=True, kw_only=True):
    """This host's part in one series."""

    test: str  # empty for a run that stays out of the history
    source: str
    dest: str
    ip_version: IpVersion
    every_s: Annotated[float, Meta(ge=5)]
    spec: Spec
    local: str
    peer: str
    peer_port: Port | None = None
    outgoing: bool  # the data leaves this host
    leads: bool = True  # false: only answer the peer, which reports the result
    same_clock: bool = False  # both ends run on one kernel

    def label(self, result: Result) -> Result:
        if self.same_clock and result.delay_ms:
            result = replace(result, clock_trusted=True, clock_error_ms=0.0)
        return replace(result, test=self.test or None, source=self.source, dest=self.dest, ip_version=self.ip_version)


class Broker(Struct, frozen=True):
    url: str
    key_prefix: str


class Plan(Struct, frozen=True, kw_only=True):
    version: str = ""
    host: str = ""
    check_in_s: Annotated[float, Meta(ge=1, le=60)] = 10
    broker: Broker | None = None
    addresses: tuple[tuple[str, IpVersion], ...] = ()
    # Ports to listen on, best first; 0 means any.
    owamp_ports: tuple[Port, ...] = ()
    twamp_ports: tuple[Port, ...] = ()
    iperf3_ports: tuple[Port, ...] = ()
    targets: frozenset[str] = frozenset()  # every host of the mesh: all that an order may name
    callers: tuple[tuple[str, IpVersion], ...] = ()  # those with an agent: all that the responder answers
    tasks: tuple[Task, ...] = ()
    routers: tuple[Router, ...] = ()


class Terms(Struct, frozen=True):
    """The part of a host's facts that comes from its policy."""

    permits: tuple[str, ...] = ()
    allowances: tuple[Allowance, ...] = ()


class Listening(Struct, frozen=True):
    owamp_port: Port | None = None
    twamp_port: Port | None = None
    iperf3_port: Port | None = None
    problem: Line = ""
    terms: Terms | None = None  # from the stream process, which looks up the peers' names. The centre gets facts


class CheckIn(Struct, frozen=True, kw_only=True):
    agent_version: Line = ""
    plan_version: Line = ""
    clock_id: Line = ""
    takes_commands: bool = False
    listening: Listening = Listening()
    facts: Facts | None = None  # about once a minute


class CheckInReply(Struct, frozen=True):
    time: float  # the centre's clock, in Unix seconds
    plan: Plan | None = None  # only when the agent's is out of date


class Order(Struct, frozen=True):
    """A booked slot, on the centre's clock."""

    run: int
    test: str
    source: str
    dest: str
    start: float
    end: float
    task: Task | None = None  # on demand; otherwise it is the one of those names in the agent's plan
    peer_port: Port | None = None
