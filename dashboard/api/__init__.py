"""/api/v1. docs/api.md describes it."""

from django.core.exceptions import RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from ninja.errors import ValidationError

from dashboard.api import (
    accounts,
    admin,
    captures,
    channels,
    comparing,
    confirming,
    directory,
    experiments,
    findings,
    grids,
    hosts,
    imports,
    incidents,
    maintenance,
    monitoring,
    names,
    pairs,
    predicting,
    reports,
    results,
    routers,
    runs,
    setup,
    thresholds,
    topology,
)
from dashboard.api.schema import DescribedAPI
from dashboard.views.errors import error_response, respond_to
from probes.errors import MeshglassError
from probes.version import __version__

api = DescribedAPI(title="Meshglass", version=__version__, docs_url=None, urls_namespace="api")
for module in (
    *(results, grids, thresholds, pairs, hosts, runs),
    *(incidents, maintenance, channels, monitoring, accounts, admin, setup, imports),
    *(findings, confirming, topology, names),
    *(experiments, comparing, predicting, captures),
    *(routers, reports, directory),
):
    api.add_router("", module.router)


def _expected(request: HttpRequest, error: Exception | type[Exception]) -> HttpResponse:
    if isinstance(error, ValidationError):
        first = error.errors[0]
        return error_response(request, 400, f"{first['loc'][-1]}: {first['msg']}")
    assert isinstance(error, Exception)
    return respond_to(request, error)


for kind in (MeshglassError, OperationalError, InterfaceError, ValidationError, RequestDataTooBig):
    api.add_exception_handler(kind, _expected)
