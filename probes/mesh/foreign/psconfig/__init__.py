from typing import Any

from probes.mesh.foreign.translation import ForeignError, Translation


def add_template(data: dict[str, Any], file: str, into: Translation, includes: dict[str, Any]) -> None:
    raise ForeignError(file, "", "pSConfig templates cannot be read yet")
