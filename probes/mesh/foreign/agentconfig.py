from typing import Any

from probes.mesh.foreign.translation import ForeignError, Translation


def add_task_grids(into: Translation, config: dict[str, Any] | None, file: str) -> None:
    if config is not None:
        raise ForeignError(file, "", "maddash-agent.json cannot be read yet")
