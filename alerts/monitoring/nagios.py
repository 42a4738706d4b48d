"""Answers for Nagios, from stored state alone: a poll never starts a probe."""

from datetime import UTC, datetime

from alerts.health.check import check_self
from alerts.monitoring.incidents import check_incidents
from alerts.monitoring.interfaces import check_interfaces
from alerts.monitoring.paths import check_paths
from alerts.monitoring.question import Answer, Question, Word, unknown
from probes.centre.catalog import Catalog

__all__ = ["Answer", "Question", "Word", "check", "unknown"]


def check(catalog: Catalog, question: Question, now: float) -> Answer:
    if question.check == "self":
        return check_self(datetime.fromtimestamp(now, UTC))
    if question.check == "interfaces":
        return check_interfaces(catalog.mesh, question, datetime.fromtimestamp(now, UTC))
    return (check_incidents if question.check == "incidents" else check_paths)(catalog, question, now)
