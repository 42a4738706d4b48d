"""Carrying out one task with a tool, within the host's own policy."""

import time
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from probes.addresses import resolve
from probes.agent.messages import Task
from probes.errors import ProbeError
from probes.mesh.model import LatencySpec, RttSpec, ThroughputSpec
from probes.policy import Policy
from probes.results import Result

_HEADER_BYTES = 84  # near enough for OWAMP, TWAMP and ping, in either family
_OWPING_OVERHEAD_S = 4


def admitted(task: Task, policy: Policy, peer: str | None = None) -> Task:
    """The task, held to the address that the policy allowed. Raises ProbeError if it does not allow it now."""
    peer = peer or resolve(task.peer, task.ip_version)
    spec = task.spec
    rate_bps: float | None
    if isinstance(spec, ThroughputSpec):
        duration_s, rate_bps = float(spec.sending_s), spec.cap_bps
    elif isinstance(spec, LatencySpec):
        duration_s, rate_bps = task.every_s, spec.packets_per_s * (spec.padding_bytes + _HEADER_BYTES) * 8
    elif isinstance(spec, RttSpec):
        duration_s = spec.count * spec.interval_s
        rate_bps = ((spec.padding_bytes or 0) + _HEADER_BYTES) * 8 / spec.interval_s
    else:
        duration_s, rate_bps = 0, 0
    host = task.source if task.outgoing else task.dest
    # Only the client captures.
    if isinstance(spec, ThroughputSpec) and spec.capture and task.leads and "capture" not in policy.permits:
        raise ProbeError("refused", f"{host} refused: it keeps packets only with `permit: [capture]` in its policy")
    tool = "owamp" if isinstance(spec, LatencySpec) else spec.tool
    if refusal := policy.admit(peer, tool, duration_s, rate_bps, datetime.now(UTC)):
        raise ProbeError("refused", f"{host} refused: {refusal}")
    return task if spec.kind == "http" else replace(task, peer=peer)  # HTTP needs the name


def measure(task: Task, policy: Policy, deadline_s: float | None = None) -> Result:
    from probes.tools.measure import run_tool  # late: the stream process needs only `admitted`

    spec, packets = task.spec, 0
    if isinstance(spec, LatencySpec):
        # A scheduled owping must be over before the next one is due.
        sending_s = max(1, 0.9 * task.every_s - _OWPING_OVERHEAD_S) if task.test else task.every_s
        packets = round(sending_s * spec.packets_per_s)
    run = partial(
        run_tool,
        spec,
        task.peer,
        ip_version=task.ip_version,
        local=task.local,
        port=task.peer_port,
        reverse=not task.outgoing,
        plugins=policy.plugins,
        packets=packets,
        may_ping=policy.forbids(task.peer, "ping") is None,
        may_switch_ecn="ecn" in policy.permits,
    )
    if isinstance(spec, ThroughputSpec) and spec.capture and "capture" in policy.permits:
        from probes.tools.capture import capturing

        began = time.monotonic()
        with capturing(spec, task.peer, ip_version=task.ip_version, local=task.local, port=task.peer_port) as captured:
            result = run(deadline_s=deadline_s and max(0.1, deadline_s - (time.monotonic() - began)))
        result = captured.added_to(result)
    else:
        result = run(deadline_s=deadline_s)
    if spec.kind == "plugin":
        result = replace(result, command=None)  # its arguments are the host's own, and may hold secrets
    elif spec.kind == "latency":
        result = replace(result, time=datetime.now(UTC))
    return task.label(result)
