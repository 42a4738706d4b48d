"""From a file to a plan: what it would run, what that costs, and what stands in its way."""

import secrets
from collections.abc import Iterator
from datetime import datetime, timedelta

import msgspec

from probes.centre import ability, fleet
from probes.centre.catalog import Catalog
from probes.experiments import limits
from probes.experiments.cost import Load, estimate, excesses
from probes.experiments.design import Design
from probes.experiments.models import Experiment
from probes.experiments.order import path_for
from probes.experiments.reader import read_experiment
from probes.experiments.reports import summaries
from probes.experiments.shapes import Plan, Refusal
from probes.facts import Facts
from probes.mesh.calendar import busy_share, runs_by_machine
from probes.mesh.model import Mesh, ThroughputSpec
from probes.models import Host
from probes.storage import read
from probes.text import plural

_RECENT, _RESULTS = timedelta(days=7), 5
_FEW_REPEATS = 6
_SHORT_S = 5
_LONG_S = 900


def plan(text: str, file: str | None, catalog: Catalog, now: datetime) -> Plan:
    design, again = read_experiment(text, file, catalog.mesh.hosts, secrets.randbelow(1_000_000))
    hosts = sorted({end for path in design.paths for end in path})
    known = Host.objects.filter(name__in=hosts, facts__isnull=False).values_list("name", "facts")
    facts = {name: msgspec.convert(found, Facts) for name, found in known if catalog.mesh.hosts[name].agent}

    under_way = summaries(list(Experiment.objects.under_way()))
    machines = {catalog.machines[name] for name in hosts}
    rivals = [x for x in under_way if machines & {catalog.machines.get(end) for path in x.paths for end in path}]
    others_s = sum(rival.progress.remaining_s or 0 for rival in rivals)
    cost = estimate(design, _loads(design, catalog, facts, now), others_s)

    reasons = excesses(cost)
    if len(under_way) >= limits.MOST_UNDER_WAY:
        reasons.append(f"{len(under_way)} experiments are under way, which is the limit; wait for one, or stop one")
    ready = fleet.ready_hosts(catalog, now)
    absent = [name for name in hosts if catalog.mesh.hosts[name].agent and name not in ready]
    reasons += [f"the agent on {name} is not taking commands now" for name in absent]
    refusals = [*_unable(design, catalog.mesh, facts), *(Refusal(reason=reason) for reason in reasons)]

    warnings = list(_doubts(design, catalog.mesh, hosts))
    if cost.time_s > _LONG_S and any(
        x.active and x.kind != "throughput" for name in hosts for x in catalog.by_host.get(name, ())
    ):
        warnings.append(
            "Other tests on these hosts will meet this load. Heavy or lasting loss or delay there still colours "
            "their cells, unless a maintenance window covers them."
        )
    warnings += [f"Experiment {rival.id} uses some of these hosts, so the two will take turns." for rival in rivals]
    return Plan(design=design, cost=cost, refusals=refusals, warnings=warnings, file=again)


def _unable(design: Design, mesh: Mesh, facts: dict[str, Facts]) -> Iterator[Refusal]:
    for source, dest in design.paths:
        for variant in design.variants:
            path = path_for(variant, source, dest, mesh)
            for reason in [path] if isinstance(path, str) else ability.why_not(variant.spec, mesh, path, facts):
                yield Refusal(variant=variant.label, source=source, dest=dest, reason=reason)


def _doubts(design: Design, mesh: Mesh, hosts: list[str]) -> Iterator[str]:
    if design.repeats < _FEW_REPEATS:
        yield f"With {plural(design.repeats, 'repeat')} there may be no verdict. Use {_FEW_REPEATS} or more."
    if any(one.spec.protocol == "tcp" and one.spec.sending_s < _SHORT_S for one in design.variants):
        yield f"On a long path, a TCP run of under {_SHORT_S} s is mostly slow start."
    for name in hosts:
        if not mesh.hosts[name].agent:
            yield f"{name} has no agent, so what it can run is not known beforehand."


def _loads(design: Design, catalog: Catalog, facts: dict[str, Facts], now: datetime) -> dict[tuple[str, str], Load]:
    scheduled, loads = runs_by_machine(catalog.mesh), {}
    for path in design.paths:
        share = max(busy_share(scheduled.get(catalog.machines[end], [])) for end in path)
        speeds = [speed for end in path if (speed := _speed_bps(catalog.mesh, end, facts))]
        if measured_bps := _measured_bps(path, catalog, now):
            loads[path] = Load(measured_bps, "measured", share)
        else:
            loads[path] = Load(min(speeds), "interface", share) if speeds else Load(busy_share=share)
    return loads


def _speed_bps(mesh: Mesh, name: str, facts: dict[str, Facts]) -> float | None:
    interfaces = facts[name].interfaces if name in facts else ()
    return mesh.hosts[name].capacity_bps or max((one.speed_bps or 0 for one in interfaces), default=None)


def _measured_bps(path: tuple[str, str], catalog: Catalog, now: datetime) -> float:
    """The best of late. A test with a cap says nothing of what the path could carry."""
    specs = {info: catalog.mesh.tests[info.test].spec for info in catalog.between(*path) if info.active}
    uncapped = [info for info, spec in specs.items() if isinstance(spec, ThroughputSpec) and not spec.cap_bps]
    return max(
        (entry.result.throughput_bps or 0 for entry in read.latest(uncapped, now - _RECENT, _RESULTS)), default=0
    )
