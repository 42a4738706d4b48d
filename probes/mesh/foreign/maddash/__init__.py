from typing import Any

from probes.mesh.foreign.translation import ForeignError, Translation


def add_maddash(data: dict[str, Any], file: str, into: Translation) -> None:
    raise ForeignError(file, "", "maddash.yaml cannot be read yet")
