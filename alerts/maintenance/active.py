"""The maintenance in force at a moment."""

from dataclasses import dataclass

from probes.mesh.model import Mesh


@dataclass(frozen=True)
class Active:
    id: int
    reason: str
    start: float
    end: float

    def covers(self, grid: str, source: str, dest: str, mesh: Mesh) -> bool:
        raise NotImplementedError


def in_force(now: float) -> tuple[Active, ...]:
    return ()
