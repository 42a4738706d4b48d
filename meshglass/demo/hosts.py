"""What the simulated hosts say of themselves, and what their tools print."""

from msgspec.structs import replace

from probes.facts import Facts, Interface
from probes.mesh.model import Spec
from probes.results import Result
from probes.simulation import noise
from probes.simulation.latency import CLOCK_ERROR_MS
from probes.simulation.world import World
from probes.units import format_bps

_BANNER = "SIMULATED by meshglass demo. No tool ran and no packet was sent."


def facts(world: World, name: str, time: float) -> Facts:
    host = world.network.hosts[name]
    own = [fault for fault in world.faults if fault.where == name]
    active = {fault.cause: fault.amount for fault in own if fault.is_active(time)}
    upgraded = any(
        time >= {"host-down": fault.end, "window-limited": fault.start}.get(fault.cause, time + 1) for fault in own
    )
    buffer_bytes = 2 * int(active.get("window-limited", host.window_bytes))  # Linux keeps half for itself
    cpus = {1e9: 4, 10e9: 8}.get(host.capacity_bps, 32)
    return Facts(
        kernel=f"6.{12 if upgraded else 6}.0-simulated",
        cpus=cpus,
        processor="Simulated processor",
        memory_bytes=cpus * 4 * 2**30,
        load=round(0.05 + 0.4 * noise.fraction(name, time // 60) + cpus * ("cpu-limited" in active), 2),
        interfaces=(Interface("eth0", host.capacity_bps, host.mtu),),
        tcp_read_max_bytes=buffer_bytes,
        tcp_write_max_bytes=buffer_bytes,
        socket_read_max_bytes=buffer_bytes,
        socket_write_max_bytes=buffer_bytes,
        congestion="cubic",
        congestion_allowed=("bbr", "cubic", "reno"),
        congestion_usable=("bbr", "cubic", "reno"),
        congestion_available=("bbr", "cubic", "reno"),
        clock_synchronised=True,
        clock_error_ms=CLOCK_ERROR_MS / 2,
        tools=dict.fromkeys(["iperf3", "ping", "tracepath", "traceroute"], "simulated"),
    )


def with_output(result: Result, spec: Spec, address: str) -> Result:
    lines = [_BANNER, ""]
    if isinstance(result.hops, list):
        for ttl, (hop, rtt_ms) in enumerate(zip(result.hops, result.hop_rtt_ms or (), strict=False), 1):
            lines.append(f"{ttl:2}:  {', '.join(hop):32} {rtt_ms:.3f} ms" if hop else f"{ttl:2}:  no reply")
        lines += [f"path MTU {result.path_mtu}"] if result.path_mtu else []
    for one in result.intervals or ():
        rate, window = format_bps(one.throughput_bps or 0), (one.window_bytes or 0) / 2**20
        lines.append(f"{one.start_s:3.0f} s  {rate:>13}  {one.retransmits:5} retransmits  window {window:.2f} MiB")
    if result.throughput_bps is not None:
        lines.append(f"total  {format_bps(result.throughput_bps):>13}")
    if result.sent:
        lines.append(f"{result.sent} packets sent, {result.lost} lost")
    if delay := result.delay_ms:
        lines.append(f"delay min/median/max = {delay.min}/{delay.median}/{delay.max} ms")
    return replace(result, command=["simulated", spec.tool, address], output="\n".join([*lines, result.error or ""]))
