import time

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router

from alerts.health.check import examine
from alerts.monitoring import services
from alerts.monitoring.config import Format, Setup, render
from alerts.monitoring.objects import PARAMETERS, Selection
from alerts.monitoring.question import choice, worst
from dashboard.api.wire import reply
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.text import unknown
from probes.units import UnitError, parse_seconds

router = Router(tags=["monitoring"])

_TEXTS = ("url", "plugin", "plugin-token-file", "plugin-ca-file", "host-template", "service-template", "contact-group")
_SETUP = (*_TEXTS, "passive", "every")


def _parameters(*names: str) -> dict[str, object]:
    return {"parameters": [{"in": "query", "name": name, "schema": {"type": "string"}} for name in names]}


def _selection(request: HttpRequest, others: tuple[str, ...] = ()) -> Selection:
    for key in request.GET.keys() - {*PARAMETERS, *others}:
        raise MeshglassError(unknown("parameter", key, (*PARAMETERS, *others)))
    return Selection.parse((key, value) for key in PARAMETERS for value in request.GET.getlist(key))


def _setup(request: HttpRequest) -> Setup:
    query = {"url": settings.PUBLIC_URL or request.build_absolute_uri("/")} | request.GET.dict()
    try:
        every_s = parse_seconds(query.get("every", "60s"))
    except UnitError as error:
        raise MeshglassError(f"every: {error}") from error
    passive = choice("value for 'passive'", query.get("passive", "false"), ("true", "false")) == "true"
    return Setup(
        passive=passive, every_s=every_s, **{key.replace("-", "_"): query[key] for key in _TEXTS if key in query}
    )


def _configuration(request: HttpRequest, form: Format) -> HttpResponse:
    objects = services.objects(current_catalog(), _selection(request, _SETUP))
    return HttpResponse(render(form, objects, _setup(request)), "text/plain; charset=utf-8")


@router.get("health")
def health(request: HttpRequest) -> HttpResponse:
    """The check of Meshglass itself, part by part. The HTTP status is 200 whatever the state."""
    found = examine(timezone.now())
    parts = {part.name: {"state": part.word.lower(), "text": part.text, **part.figures} for part in found}
    return reply({"state": worst(part.word for part in found).lower(), "parts": parts})


@router.get("monitoring/nagios.cfg", openapi_extra=_parameters(*PARAMETERS, *_SETUP))
def nagios_configuration(request: HttpRequest) -> HttpResponse:
    """Object configuration for Nagios 4."""
    return _configuration(request, "nagios")


@router.get("monitoring/icinga2.conf", openapi_extra=_parameters(*PARAMETERS, *_SETUP))
def icinga_configuration(request: HttpRequest) -> HttpResponse:
    """Object configuration for Icinga 2."""
    return _configuration(request, "icinga2")


@router.get("monitoring/objects", openapi_extra=_parameters(*PARAMETERS))
def monitoring_objects(request: HttpRequest) -> HttpResponse:
    """The hosts and services of the generated configuration, each service with its query of /nagios."""
    return reply(services.objects(current_catalog(), _selection(request)))


@router.get("monitoring/results", openapi_extra=_parameters(*PARAMETERS))
def monitoring_results(request: HttpRequest) -> HttpResponse:
    """The present result of each of those services: host, service, state (0 to 3) and output."""
    return reply({"results": services.results(current_catalog(), _selection(request), time.time())})
