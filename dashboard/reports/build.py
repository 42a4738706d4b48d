"""From a question to its report."""

from datetime import datetime

from msgspec.structs import asdict

from alerts.grids.past import catalog_at
from dashboard.reports import availability, changes, distance, incidents, matrix, trend
from dashboard.reports.periods import midnight
from dashboard.reports.question import Question
from dashboard.reports.report import Report
from dashboard.reports.scope import Scope
from probes.centre.catalog import Catalog

_CONTENTS = {
    "matrix": matrix.contents,
    "trend": trend.contents,
    "distance": distance.contents,
    "availability": availability.contents,
    "changes": changes.contents,
    "incidents": incidents.contents,
}


def build(question: Question, catalog: Catalog, now: datetime) -> Report:
    scope = Scope(question, catalog, now)
    found = _CONTENTS[question.report](scope)
    simulated = catalog.mesh.simulated or catalog_at(catalog, midnight(scope.period.start).timestamp()).mesh.simulated
    return Report(**asdict(found), question=question, period=scope.period, scope=str(scope), simulated=simulated)
