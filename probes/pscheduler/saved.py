"""Archiver bodies saved in a file: one, a list, or one after another."""

import io

from probes.errors import MeshglassError
from probes.offline.values import Unreadable, objects
from probes.pscheduler.body import OtherTestType, read_body
from probes.results import Result


def parse(output: str) -> list[Result]:
    """A body that was delivered twice counts once. Other types of test are left out, unless there is nothing else."""
    results: dict[object, Result] = {}
    nothing = MeshglassError("there is no pScheduler archiver body in it")
    for line, value in objects(io.StringIO(output)):
        try:
            if isinstance(value, Unreadable):
                raise MeshglassError(f"not a pScheduler archiver body: {value.reason}")
            result = read_body(value)
            run = value["id"] if isinstance(value.get("id"), str) else len(results)
            results.setdefault((run, result.kind, result.source, result.dest, result.time), result)
        except OtherTestType as other:
            nothing = other
        except MeshglassError as error:
            raise MeshglassError(f"line {line}: {error}") from error
    if not results:
        raise nothing
    return list(results.values())
