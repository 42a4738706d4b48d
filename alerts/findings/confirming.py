"""Tests that confirm a finding: booking them, and taking in their results."""

from alerts.diagnosis.finding import Finding
from alerts.findings.models import StoredFinding


def with_test_results(stored: StoredFinding, diagnosed: Finding) -> Finding:
    """What to show of a finding. `stored` may be unsaved."""
    return diagnosed
