"""maddash.yaml, as hosts, tests, grids and dashboards of ours. Its commands are read, and never run."""

from typing import Any

from probes.madalert.reader import rule_problem
from probes.mesh.foreign.maddash.boards import add_dashboards, their_name
from probes.mesh.foreign.maddash.fields import Field, some
from probes.mesh.foreign.maddash.grids import add_grids
from probes.mesh.foreign.maddash.notices import add_notices
from probes.mesh.foreign.translation import Translation

_MOST_REPORTS = 200
_SECTIONS = ("groups", "groupMembers", "checks", "grids", "dashboards", "reports", "defaultReport", "notifications")
_SERVER_KEYS = (
    "database", "serverHost", "http", "https", "resourceURL", "web", "jobThreadPoolSize", "jobBatchSize",
    "disableScheduler", "disableChecks", "skipTableBuild", "dbCleanSchedule", "dbDataMaxAge",
)  # fmt: skip


def add_maddash(data: dict[str, Any], file: str, into: Translation) -> None:
    root = Field(data, file, into)
    root.warn_of_others(*_SECTIONS, *_SERVER_KEYS)
    if server := [key for key in _SERVER_KEYS if key in data]:
        root.warn(f"these set up MaDDash's own server, so they have no effect: {', '.join(server)}")
    add_grids(root)
    _add_dashboards(root["dashboards"])
    reports = _add_reports(root["reports"])
    if default := root["defaultReport"].text(""):
        into.maddash["default_report"] = their_name(default)
    add_notices(root["notifications"])
    if reports and not into.hosts:
        root["reports"].warn(f"these apply once a grid names them: {some(reports)}")


def _add_dashboards(section: Field) -> None:
    known, wanted = section.into.maddash.get("grids", {}), dict[str, list[str]]()
    for dashboard in section.items():
        dashboard.warn_of_others("name", "grids")
        title, listed = their_name(dashboard["name"].text()), dashboard["grids"].items()
        names = [their_name((one["name"] if isinstance(one.data, dict) else one).text()) for one in listed]
        wanted.setdefault(title, []).extend(name for name in names if name in known)
        if missing := [name for name in names if name not in known]:
            dashboard.warn(f"'{title}' lacks these grids, which no file before it gives: {some(missing)}")
    add_dashboards(section.into, wanted, section.file)


def _add_reports(section: Field) -> list[str]:
    if len(reports := section.items()) > _MOST_REPORTS:
        section.fail(f"there are {len(reports):,} reports, and the limit is {_MOST_REPORTS}")
    added = []
    for report in reports:
        report.warn_of_others("id", "rule")
        name = their_name(report["id"].text())
        if problem := rule_problem(report["rule"].data):
            report.warn(f"'{name}' is left out, and its grids take the default report: {problem}")
        else:
            section.into.maddash.setdefault("reports", {})[name] = report["rule"].data
            added.append(name)
    return added
