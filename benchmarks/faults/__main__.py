"""Break a real centre and its agents in ways that a seed chooses, and check that nothing was lost or misreported."""

import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import msgspec

from benchmarks.faults import schedule, trial
from benchmarks.faults.agents import FAKETIME
from benchmarks.faults.checks import CHECKS
from benchmarks.faults.disks import private_mounts
from benchmarks.faults.record import Record
from benchmarks.faults.rig import abandoned

_IN_NAMESPACE = "FAULTS_IN_NAMESPACE"
_SHOWN = 10


@click.command(help=__doc__)
@click.option("--seed", default=1, show_default=True)
@click.option("--faults", default=100, type=click.IntRange(1), show_default=True)
@click.option("--stacks", default=2, type=click.IntRange(1), show_default=True, help="Share the faults among so many.")
@click.option("--without", multiple=True, type=click.Choice(schedule.KINDS), help="Leave this kind out.")
@click.option("--brief", is_flag=True, help="No fault lasts more than 4 s.")
@click.option("--port", default=0, help="Of the first centre; the others follow. By default, any.")
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder for the logs, ledgers and records.")
def main(seed: int, faults: int, stacks: int, without: list[str], brief: bool, port: int, keep: Path | None) -> None:
    kinds = [kind for kind in schedule.KINDS if kind not in without]
    if not kinds:
        raise click.UsageError("no kind of fault is left")
    if keep and keep.exists():
        raise click.UsageError(f"{keep} exists already")
    if "step clock" in kinds and not FAKETIME:
        raise click.UsageError("install libfaketime, or add --without 'step clock'")
    if any(kind.startswith("fill") for kind in kinds) and _IN_NAMESPACE not in os.environ:
        if not (words := private_mounts()):
            raise click.UsageError("unshare cannot make a mount namespace here; leave out both kinds of 'fill'")
        os.execvpe(words[0], [*words, sys.executable, *sys.orig_argv[1:]], os.environ | {_IN_NAMESPACE: "1"})

    rounds, start = schedule.rounds(seed, faults, kinds, brief=brief), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="faults-") as scratch, ThreadPoolExecutor(stacks) as pool:

        def run(number: int) -> Record:
            def say(text: str) -> None:
                click.echo(f"{time.monotonic() - start:4.0f} s, stack {number}: {text}", err=True)

            folder = (keep or Path(scratch)).absolute() / str(number)
            record = trial.run(folder, port and port + number, rounds[number::stacks], say)
            (folder / "record.json").write_bytes(msgspec.json.encode(record))
            return record

        try:
            records = list(pool.map(run, range(min(stacks, len(rounds)))))
        finally:
            abandoned.set()
    click.echo(f"Seed {seed}: {faults} faults in {len(rounds)} rounds, {time.monotonic() - start:.0f} s")
    sys.exit(0 if _report(records) else 1)


def _report(records: list[Record]) -> bool:
    done = [done for record in records for one in record.rounds for done in one.faults]
    for kind in schedule.KINDS:
        if lengths := [one.end - one.start for one in done if one.fault.kind == kind]:
            click.echo(f"{kind:20} {len(lengths):4}, of which {sum(s > 15 for s in lengths)} lasted over 15 s")
    produced = [one for record in records for one in record.produced]
    generated, interrupted = sum(one.generated for one in produced), sum(one.interrupted for one in produced)
    click.echo(f"Results: {len(produced) - generated:,} measured, {generated:,} generated, {interrupted} cut by a kill")
    click.echo(f"Incidents: {dict(Counter(one.scope for record in records for one in record.incidents))}")
    passed = True
    for check, unit in CHECKS.items():
        verdicts = [check(record) for record in records]
        breaches = [breach for verdict in verdicts for breach in verdict.breaches]
        click.echo(f"{check.__name__:20} {len(breaches):4} breaches in {sum(v.examined for v in verdicts):,} {unit}")
        for breach in breaches[:_SHOWN]:
            click.echo(f"    {breach}")
        passed = passed and not breaches
    return passed


if __name__ == "__main__":
    main()
