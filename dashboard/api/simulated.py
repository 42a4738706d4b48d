from typing import Any

from probes.centre.catalog import Catalog, current_catalog


def labelled(answer: dict[str, Any], *catalogs: Catalog) -> dict[str, Any]:
    """An answer that holds generated data says so. Giving the catalogs that it was read from saves a query."""
    simulated = any(catalog.mesh.simulated for catalog in catalogs or [current_catalog()])
    return answer | {"simulated": True} if simulated else answer
