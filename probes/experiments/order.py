"""The order of an experiment's runs, and the path that each takes. No Django."""

from random import Random

from probes.experiments.design import Design, Trial, Variant
from probes.mesh.model import Mesh, Path, Test


def trials_of(design: Design) -> list[Trial]:
    """Each round has its own random order. A path's variants stay together, so that they meet the same load."""
    random = Random(design.seed)
    trials: list[Trial] = []
    for round_number in range(1, design.repeats + 1):
        for source, dest in random.sample(design.paths, len(design.paths)):
            for variant in random.sample(range(len(design.variants)), len(design.variants)):
                number = len(trials) + 1
                trials.append(
                    Trial(
                        number=number, round=round_number, source=source, dest=dest, variant=variant, status="waiting"
                    )
                )
    return trials


def path_for(variant: Variant, source: str, dest: str, mesh: Mesh) -> Path | str:
    """The path, or why the mesh has none."""
    for name in (source, dest):
        if name not in mesh.hosts:
            return f"{name} is no longer in the mesh"
    if mesh.runner("throughput", source, dest) is None:
        return f"neither {source} nor {dest} has an agent"
    test = Test(name="", spec=variant.spec, every_s=0, sources=(source,), dests=(dest,), ip_version=variant.ip_version)
    if paths := mesh.paths(test):
        return paths[0]
    if variant.ip_version is None:
        return f"{source} and {dest} have no address family in common"
    families = {name: [family for _, family in mesh.hosts[name].addresses_by_version] for name in (source, dest)}
    lacking = next(name for name in families if variant.ip_version not in families[name])
    return f"{lacking} has no IPv{variant.ip_version} address"
