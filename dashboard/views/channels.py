"""/notifications: channels, and the delivery log."""

import re
from typing import Any

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.views.decorators.http import require_safe

from alerts.delivery import channels, log
from alerts.delivery.models import Notice
from alerts.delivery.spec import KINDS
from alerts.incidents.models import Severity
from dashboard.api.channels import may
from dashboard.views.pages import page
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.mesh.model import Mesh
from probes.text import unknown


@require_safe
def notifications(request: HttpRequest) -> HttpResponse:
    catalog, query = current_catalog(), request.GET
    operates, administers = may(request, "operate"), may(request, "administer")
    shown = channels.describe(catalog.mesh, timezone.now(), addresses=operates or administers)
    context: dict[str, Any] = {"channels": shown, "public_url": settings.PUBLIC_URL}
    if administers and "edit" in query:
        name = channels.find(query["edit"]).name
        context |= _form(next(one for one in shown if one["name"] == name), catalog.mesh)
    elif administers and "add" in query:
        context |= _form(_defaults(query["add"]), catalog.mesh)
    if operates:
        if not re.fullmatch(r"[0-9]{0,18}", before := query.get("before", "")):
            raise MeshglassError("before must be the id of a notice")
        notices, older = log.search(query.get("channel"), None, query.get("status"), int(before or 0) or None, 50)
        context |= {"notices": notices, "before": older, "statuses": Notice.Status.choices}
    return page(request, "notifications/list.html", catalog, **context)


def _defaults(kind: str) -> dict[str, Any]:
    if kind not in KINDS:
        raise MeshglassError(unknown("kind of channel", kind, KINDS))
    plain = {
        one.name: one.default for one in msgspec.structs.fields(KINDS[kind]) if one.default is not msgspec.NODEFAULT
    }
    return plain | {"kind": kind, "severities": Severity.values, "grids": [], "sites": []}


def _form(fields: dict[str, Any], mesh: Mesh) -> dict[str, Any]:
    routes = [
        (name, name.title(), hint, [(one, one in fields[name]) for one in dict.fromkeys([*known, *fields[name]])])
        for name, hint, known in (
            ("severities", "Unknown: tests fail, or results are missing", Severity.values),
            ("grids", "Tick none for all", list(mesh.grids)),
            ("sites", "Tick none for all", channels.sites_of(mesh)),
        )
    ]
    return {"form": fields, "routes": routes, "labels": fields.get("labels", {}).items()}


routes: list[URLPattern] = [path("notifications", notifications, name="notifications")]
