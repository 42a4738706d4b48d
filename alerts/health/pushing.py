"""Passive results that the centre itself sends. Its settings are listed in docs/nagios.md."""

import os
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qsl

from django.db.models import Q

from alerts.health.models import Push
from alerts.monitoring import services
from alerts.monitoring.config import check_interval
from alerts.monitoring.objects import Selection
from alerts.monitoring.passive import CheckResult, Receiver, push
from alerts.monitoring.perfdata import as_text
from alerts.monitoring.receivers import Icinga, Nrdp
from probes.centre.catalog import current_catalog
from probes.errors import MeshglassError
from probes.units import UnitError, parse_seconds

_BUDGET_S = 7  # the next round starts in 10 s
_CLAIM = timedelta(seconds=45)
_EARLY_S = 2  # rounds are not exactly 10 s apart
_SETTINGS = "settings"


def _receivers(environment: Mapping[str, str]) -> list[Receiver]:
    def needed(name: str) -> str:
        if not (value := environment.get(name)):
            raise MeshglassError(f"{name} is not set")
        return value

    ca_file = Path(path) if (path := environment.get("MESHGLASS_PASSIVE_CA_FILE")) else None
    found: list[Receiver] = []
    if url := environment.get("MESHGLASS_NRDP_URL"):
        found.append(Nrdp(url, needed("MESHGLASS_NRDP_TOKEN"), ca_file))
    if url := environment.get("MESHGLASS_ICINGA_URL"):
        found.append(Icinga(url, needed("MESHGLASS_ICINGA_USER"), needed("MESHGLASS_ICINGA_PASSWORD"), ca_file))
    return found


def _interval(environment: Mapping[str, str]) -> float:
    try:
        return check_interval(parse_seconds(environment.get("MESHGLASS_PASSIVE_EVERY") or "60s"))
    except (UnitError, MeshglassError) as error:
        raise MeshglassError(f"MESHGLASS_PASSIVE_EVERY: {error}") from error


def _results(environment: Mapping[str, str], now: datetime) -> list[CheckResult]:
    try:
        selection = Selection.parse(parse_qsl(environment.get("MESHGLASS_PASSIVE_CHECKS", ""), keep_blank_values=True))
        return services.results(current_catalog(), selection, now.timestamp())
    except MeshglassError as error:
        raise MeshglassError(f"MESHGLASS_PASSIVE_CHECKS: {error}") from error


def push_all(now: datetime, environment: Mapping[str, str] = os.environ) -> None:
    """How it went is stored for the self check, because the web server may not have these settings."""
    try:
        receivers = _receivers(environment)
        every_s, results = (_interval(environment), _results(environment, now)) if receivers else (0, [])
    except MeshglassError as error:
        Push.objects.update_or_create(receiver=_SETTINGS, defaults={"tried": now, "error": as_text(str(error))})
        return
    Push.objects.exclude(receiver__in=[receiver.name for receiver in receivers]).delete()
    for receiver in receivers:
        Push.objects.get_or_create(receiver=receiver.name)
        row = Push.objects.filter(receiver=receiver.name)
        # A round that started before the last one must not overwrite its results with older ones.
        free = row.filter(Q(claimed_until=None) | Q(claimed_until__lt=now)).exclude(
            tried__range=(now + now.resolution, now + _CLAIM)
        )
        if not free.update(claimed_until=now + _CLAIM):
            continue
        sent = row.get().sent
        outcome = push(receiver, results, sent, every_s - _EARLY_S, now.timestamp(), _BUDGET_S)
        row.update(claimed_until=None, tried=now, sent=sent, error=as_text(outcome.problem))
