"""/reports: the long view, and who is mailed it."""

from datetime import date
from typing import Any, get_args
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.views.decorators.http import require_safe

from alerts.delivery.models import Channel
from alerts.grids.cells import NotFound
from dashboard.api.channels import may
from dashboard.api.reports import question_in
from dashboard.reports import schedules
from dashboard.reports.build import build
from dashboard.reports.health import count_failing
from dashboard.reports.measures import MEASURES
from dashboard.reports.periods import ROLLING, Unit, last_whole
from dashboard.reports.question import KINDS, STATISTICS, read_question
from dashboard.views.pages import page
from probes.centre.catalog import Catalog, current_catalog
from probes.errors import MeshglassError

Choices = dict[str, str]  # value -> label

_LABELS = {"source": "From", "dest": "To", "place": "At", "grid": "Judged by", "ip_version": "IP version"}
_SELDOM = ("first_day", "last_day", "test", "ip_version")
_ROLLING = {"7d": "7 days", "30d": "30 days", "90d": "90 days", "12mo": "12 months", "2y": "2 years", "5y": "5 years"}


def _periods(today: date) -> Choices:
    choices = {name: f"Last {words}" for name, words in _ROLLING.items()} | {"this-month": "This month so far"}
    month = today
    for _ in range(12):
        month = last_whole("month", month).start
        choices[f"{month:%Y-%m}"] = f"{month:%B %Y}"
    return choices | {str(year): str(year) for year in range(today.year, today.year - 3, -1)}


def _controls(report: str, values: dict[str, str], catalog: Catalog, periods: Choices) -> list[dict[str, Any]]:
    """A field for each of the report's options."""
    mesh, hosts = catalog.mesh, catalog.mesh.hosts.values()
    names = [*sorted({x.region or "" for x in hosts}), *sorted({x.site or "" for x in hosts}), *mesh.hosts]
    places = {name: name for name in names} | {"": "Anywhere"}
    tests = [name for name, test in mesh.tests.items() if test.kind in ("latency", "rtt", "throughput")]
    choices: dict[str, Choices] = {
        "period": periods,
        "measure": {name: measure.title for name, measure in MEASURES.items()},
        "statistic": {name: words.capitalize() for name, words in STATISTICS.items()},
        "by": {name: name.capitalize() for name in KINDS[report].groups},
        "step": {"": "To suit"} | {name: name.capitalize() for name in get_args(Unit)},
        "test": {"": "Any"} | {name: name for name in tests},
        "ip_version": {"": "Both", "4": "IPv4", "6": "IPv6"},
        "grid": {"": "Packets getting through"} | {x.name: f"Grid: {x.title}" for x in mesh.grids.values()},
        **dict.fromkeys(("source", "dest", "place"), places),
    }
    return [
        {
            "name": name,
            "label": _LABELS.get(name, name.replace("_", " ").capitalize()) + ", %" * (name == "target"),
            "value": value,
            "choices": name in choices and list((choices[name] | {value: choices[name].get(value, value)}).items()),
            "seldom": name in _SELDOM,
        }
        for name, value in values.items()
    ]


def _page(request: HttpRequest, template: str, catalog: Catalog, **context: Any) -> HttpResponse:
    return page(request, f"reports/{template}.html", catalog, kinds=KINDS, failing=count_failing(), **context)


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    return _page(request, "index", current_catalog(), measures=MEASURES)


@require_safe
def report(request: HttpRequest, name: str) -> HttpResponse:
    """A question that cannot be answered keeps its form, so that it can be mended."""
    catalog, now = current_catalog(), timezone.now()
    try:
        question = question_in(request, name)
        made = build(question, catalog, now)
        mailed = {key: x for key, x in question.options.items() if key not in ("period", "first_day", "last_day")}
        mailed |= {"period": question.period} if name == "trend" and ROLLING.fullmatch(question.period) else {}
        context = {"report": made, "first": made.chart, "now": now, "query": urlencode(question.options)}
        context["mail_query"] = urlencode({"add": name} | mailed)
    except NotFound:
        raise
    except MeshglassError as error:
        context = {"problem": str(error)}
    values = {key: request.GET.get(key) or usual for key, usual in KINDS[name].defaults.items()}
    controls = _controls(name, values, catalog, _periods(now.date()))
    unusual = any(control["seldom"] and control["value"] for control in controls)
    response = _page(request, "report", catalog, name=name, controls=controls, unusual=unusual, **context)
    response.status_code = 400 if "problem" in context else 200
    return response


def _form(fields: dict[str, Any], catalog: Catalog) -> dict[str, Any]:
    question = read_question(fields["report"], fields["options"])
    values = {name: getattr(question, name) for name in KINDS[question.report].defaults if not name.endswith("_day")}
    periods = {"": "The one that has just ended"} | {name: f"The last {words}" for name, words in _ROLLING.items()}
    return {
        "form": fields,
        "form_title": KINDS[question.report].title,
        "controls": _controls(
            question.report, values | {"period": fields["options"].get("period", "")}, catalog, periods
        ),
        "units": get_args(Unit),
        "channels": list(Channel.objects.filter(kind="email").order_by("name").values_list("name", flat=True)),
    }


@require_safe
def mail(request: HttpRequest) -> HttpResponse:
    catalog, query, administers = current_catalog(), request.GET.dict(), may(request, "administer")
    context: dict[str, Any] = {}
    if administers or may(request, "operate"):
        context["schedules"] = schedules.describe_all()
    if administers and "edit" in query:
        context |= _form(schedules.describe(schedules.find(query["edit"])), catalog)
    elif administers and "add" in query:
        context |= _form({"report": query.pop("add"), "options": query, "every": "month"}, catalog)
    return _page(request, "schedules", catalog, name="mail", **context)


routes: list[URLPattern] = [
    path("reports", index, name="reports"),
    path("reports/mail", mail),
    path("reports/<name>", report),
]
