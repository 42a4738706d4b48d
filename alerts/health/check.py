"""The one check of Meshglass itself."""

from datetime import datetime

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.utils.module_loading import import_string

from alerts.health import parts
from alerts.health.parts import Part
from alerts.monitoring.perfdata import perfdata, plugin_output
from alerts.monitoring.question import Answer, badness, worst
from probes.centre.catalog import current_catalog

# Figure -> its label, scale, unit and limits in performance data.
_PERFDATA: dict[str, tuple[str, float, str, tuple[float | str, ...]]] = {
    "beat_age_seconds": ("beat_age", 1, "s", parts.BEAT_AGE_S),
    "queue_delay_seconds": ("queue_delay", 1, "s", parts.QUEUE_DELAY_S),
    "correlator_age_seconds": ("correlator_age", 1, "s", (parts.STOPPED_AFTER_S,) * 2),
    "diagnosis_age_seconds": ("diagnosis_age", 1, "s", parts.DIAGNOSIS_AGE_S),
    "disk_used_ratio": ("disk_used", 100, "%", parts.DISK_USED_PERCENT),
    "disk_free_bytes": ("disk_free", 1, "B", ()),
    "disk_left_seconds": ("disk_days_left", 1 / 86400, "", tuple(f"{days}:" for days in parts.DISK_DAYS_LEFT)),
    "database_bytes": ("database_size", 1, "B", ()),
    "database_forecast_bytes": ("database_forecast", 1, "B", ()),
    "notices_oldest_seconds": ("notices_oldest", 1, "s", parts.NOTICE_AGE_S),
}


def examine(now: datetime) -> list[Part]:
    """Causes come before their effects."""
    redis = parts.broker()
    try:
        return [
            *(parts.database(), redis, parts.disk(now)),
            *parts.scheduling(redis.figures.get("queue_tasks"), now),
            *(parts.correlator(now), parts.diagnosis(now), parts.agents(current_catalog(), now)),
            *parts.followed(now),
            *(parts.notices(now), parts.passive(now)),
            *(part for name in settings.HEALTH_PARTS for part in import_string(name)()),
        ]
    except (OperationalError, InterfaceError):
        return [Part("database", "CRITICAL", "Meshglass cannot reach its database"), redis]


def check_self(now: datetime) -> Answer:
    found = sorted(examine(now), key=lambda part: -badness(part.word))
    word, unwell = worst(part.word for part in found), [part for part in found if part.word != "OK"]
    others = [part.name for part in unwell[1:] if part.word != "UNKNOWN"]
    summary = unwell[0].text if unwell else f"all {len(found)} parts are working"
    items = []
    for figure, value in sorted(pair for part in found for pair in part.figures.items()):
        label, scale, unit, limits = _PERFDATA.get(figure, (figure, 1, "", ()))
        warning, critical = map(str, limits) if limits else (None, None)
        items.append(perfdata(label, round(value * scale, 3), unit, warning, critical, 0))
    details = [f"{part.word} {part.name}: {part.text}" for part in found]
    return Answer(
        word,
        plugin_output(word, f"self: {summary}" + (f" (also {', '.join(others)})" if others else ""), items, details),
    )
