from django.urls import path, re_path

from dashboard.api import api
from dashboard.views import (
    accounts,
    channels,
    health,
    hosts,
    incidents,
    maintenance,
    metrics,
    nagios,
    pages,
    thresholds,
)

urlpatterns = [
    path("healthz", health.healthz),
    re_path(r"^nagios(?:/(?P<selection>.*))?\Z", nagios.check),
    path("api/v1/", api.urls),
    path("", pages.overview, name="overview"),
    path("wall", pages.wall, name="wall"),
    path("grids/<name>", pages.grid, name="grid"),
    path("calendar", hosts.calendar, name="calendar"),
    path("hosts/<name>", hosts.host, name="host"),
    path("pairs/<source>/<dest>", pages.pair, name="pair"),
    *(route for part in (incidents, maintenance, thresholds, channels, accounts, metrics) for route in part.routes),
]

handler404 = "dashboard.views.errors.not_found"
