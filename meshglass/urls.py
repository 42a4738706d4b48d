from django.urls import path, re_path

from dashboard.api import api
from dashboard.compat import psconfig
from dashboard.compat.archivers import views as archivers
from dashboard.compat.archivers.api import router as archivers_router
from dashboard.compat.esmond import views as esmond
from dashboard.compat.maddash import urls as maddash
from dashboard.views import (
    accounts,
    boards,
    captures,
    channels,
    comparing,
    directory,
    experiments,
    findings,
    health,
    hosts,
    incidents,
    maintenance,
    metrics,
    nagios,
    pairs,
    reports,
    routers,
    setup,
    thresholds,
    topology,
)

api.add_router("", archivers_router)

urlpatterns = [
    path("healthz", health.healthz),
    re_path(r"^nagios(?:/(?P<selection>.*))?\Z", nagios.check),
    path("api/v1/", api.urls),
    *archivers.routes,
    *(route for part in (boards, pairs, hosts, setup, findings, topology) for route in part.routes),
    *(route for part in (incidents, maintenance, thresholds, channels, accounts, metrics) for route in part.routes),
    *(route for part in (experiments, comparing, captures, routers, reports, directory) for route in part.routes),
    *maddash.routes,
    *psconfig.routes,
    *esmond.routes,
]

handler404 = "dashboard.views.errors.not_found"
