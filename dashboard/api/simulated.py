from typing import Any

from probes.catalog import current_catalog


def labelled(answer: dict[str, Any]) -> dict[str, Any]:
    """An answer that holds generated data says so."""
    return answer | {"simulated": True} if current_catalog().mesh.simulated else answer
