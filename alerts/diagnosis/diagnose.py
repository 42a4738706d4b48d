"""Results in, one finding per fault out."""

from collections.abc import Sequence

from alerts.diagnosis.finding import Finding
from probes.results import Result


def diagnose(results: Sequence[Result]) -> list[Finding]:
    return []
