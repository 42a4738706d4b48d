"""A metadata object as the API gives it."""

from typing import Any

from probes.esmond.events import BASE_PATH, PLURALS
from probes.esmond.metadata import Metadata, Summary


def metadata(test: Metadata, server: str, measured: float | None, failed: float | None) -> dict[str, Any]:
    """With the times of its newest run of each outcome."""
    uri = f"{BASE_PATH}/{test.key}/"
    described = [
        _event_type(uri, name, summaries, failed if name == "failures" else measured)
        for name, summaries in test.event_types.items()
    ]
    # Histograms are read back in ms, whatever was written. A client must not scale them again.
    fields = test.fields | ({"sample-bucket-width": "0.001"} if "sample-bucket-width" in test.fields else {})
    return {"url": server + uri, "uri": uri, "metadata-key": test.key, **fields, "event-types": described}


def _event_type(uri: str, name: str, summaries: tuple[Summary, ...], time: float | None) -> dict[str, Any]:
    updated = None if time is None else int(time)
    return {
        "event-type": name,
        "time-updated": updated,
        "base-uri": f"{uri}{name}/base",
        "summaries": [
            {
                "summary-type": kind,
                "summary-window": str(window_s),
                "time-updated": updated,
                "uri": f"{uri}{name}/{PLURALS[kind]}/{window_s}",
            }
            for kind, window_s in summaries
        ],
    }
