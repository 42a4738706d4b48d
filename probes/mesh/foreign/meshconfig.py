from typing import Any

from probes.mesh.foreign.translation import ForeignError, Translation


def as_template(data: dict[str, Any], file: str, into: Translation) -> dict[str, Any]:
    raise ForeignError(file, "", "MeshConfig cannot be read yet")
