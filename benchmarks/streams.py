"""The cost and noise of many OWAMP streams on one host: `python -m benchmarks.streams`.

All traffic stays on loopback. The contenders take turns, so that they do not disturb each other.
"""

import os
import shutil
import statistics
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks import streams_agent, streams_blackbox, streams_owping
from benchmarks.figures import PACKETS_PER_S, Figures, noticing_stalls

_CONTENDERS: dict[str, tuple[Callable[[int, float, Path], Figures], tuple[str, ...]]] = {
    "agent": (streams_agent.measure, ()),
    "owping": (streams_owping.measure, ("owping", "owampd")),
    "blackbox": (streams_blackbox.measure, (streams_blackbox.PROGRAM,)),
}
_MEMORY_TARGET_BYTES = 200e6


def _noise_us(figures: Figures) -> float | None:
    return statistics.median(figures.noise_us) if figures.noise_us else None


def _column(figures: Figures) -> dict[str, str]:
    def shown(value: float | None, digits: int = 0) -> str:
        return "-" if value is None else f"{value:,.{digits}f}"

    return {
        "": figures.name,
        "Packets a second, sent plus received": shown(figures.packets_per_s),
        "CPU, % of one core": shown(figures.cost.cores * 100, 1),
        "CPU a packet, us": shown(figures.cpu_us_per_packet, 1),
        "  from start to exit, us": shown(figures.whole_life_us_per_packet, 1),
        "P95-P50 of the median session, us": shown(_noise_us(figures), 1),
        "P95-P50 of the worst session, us": shown(max(figures.noise_us, default=None), 1),
        "Packets in the whole run": shown(figures.packets),
        "Lost": shown(figures.lost),
        "Dropped or skipped by a host": shown(figures.host_dropped),
        "Failed results": shown(len(figures.failures)),
        "Processes": shown(figures.cost.processes),
        "PSS, MB": shown(figures.cost.pss_bytes / 1e6),
        "Summed RSS, MB": shown(figures.cost.rss_bytes / 1e6),
    }


def _targets(ours: Figures, reference: Figures | None) -> dict[str, bool]:
    targets = {
        "no loss of our own making": not (ours.lost or ours.host_dropped or ours.failures),
        "under 200 MB, by summed RSS": ours.cost.rss_bytes < _MEMORY_TARGET_BYTES,
    }
    if reference and (cpu_us := ours.cpu_us_per_packet):
        costs_us = {"mid-session": reference.cpu_us_per_packet, "start to exit": reference.whole_life_us_per_packet}
        for span, cost_us in costs_us.items():
            if cost_us:
                targets[f"at most a third of owping's CPU, {span} ({cpu_us / cost_us:.2f})"] = cpu_us <= cost_us / 3
    if reference and (noise_us := _noise_us(ours)) is not None and (theirs_us := _noise_us(reference)):
        targets[f"no more delay noise than owping ({noise_us / theirs_us:.2f})"] = noise_us <= theirs_us
    return targets


@click.command()
@click.option("--streams", type=click.IntRange(1, 999), default=300, show_default=True, help="In each direction.")
@click.option("--seconds", type=click.IntRange(5, 600), default=60, show_default=True, help="The steady period.")
@click.option("--only", type=click.Choice(list(_CONTENDERS)), multiple=True, help="Default: all that are installed.")
def main(streams: int, seconds: int, only: tuple[str, ...]) -> None:
    click.echo(f"{streams} streams of {PACKETS_PER_S} packets/s each way, for {seconds} s; {os.cpu_count()} cores")
    measured: dict[str, Figures] = {}
    for name in only or _CONTENDERS:
        measure, programs = _CONTENDERS[name]
        if missing := [program for program in programs if not shutil.which(program)]:
            click.echo(f"Leaving out {name}: {' and '.join(missing)} not on PATH")
            continue
        click.echo(f"Measuring {name}, from a load average of {os.getloadavg()[0]:.1f}")
        with tempfile.TemporaryDirectory(prefix="meshglass-streams-") as folder, noticing_stalls() as stalls_s:
            measured[name] = measure(streams, seconds, Path(folder))
        if stalls_s:
            click.echo(f"The machine stood still for {sum(stalls_s):.1f} s, which makes senders skip; run it again")

    click.echo()
    columns = [_column(figures) for figures in measured.values()]
    for label in columns[0] if columns else ():
        click.echo(f"{label:38}" + "".join(f"{column[label]:>19}" for column in columns))
    click.echo()
    for figures in measured.values():
        failures = "".join(f" Failed: {count} x {why}." for why, count in Counter(figures.failures).most_common(5))
        click.echo(f"{figures.name}: {figures.note}{failures}")
    if "agent" in measured:
        for target, met in _targets(measured["agent"], measured.get("owping")).items():
            click.echo(f"{'met   ' if met else 'MISSED'}  {target}")


if __name__ == "__main__":
    main()
