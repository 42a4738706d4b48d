"""What routers' readings add to the database, for the forecast of its disk."""

from collections import Counter

from django.conf import settings
from django.db.models import F, OuterRef, Subquery

from alerts.routers.counts import HOURLY, RAW
from alerts.routers.ingest import KEEP_HOURLY
from alerts.routers.models import FlowSum, Interface, LastPoll
from probes.mesh.model import Mesh

_FLOWS = FlowSum._meta.db_table
_COUNT_BYTES, _PERIOD_BYTES, _USUAL_INTERFACES = 165, 15_000, 50


def router_growth(mesh: Mesh) -> dict[str, float]:
    """Bytes a day by table."""
    answered = Subquery(LastPoll.objects.filter(router=OuterRef("router")).values("answered"))
    listed = Interface.objects.annotate(answered=answered).filter(seen__gte=F("answered"))
    known = Counter(listed.values_list("router", flat=True) if mesh.routers else ())
    per_day = dict.fromkeys((RAW, HOURLY, _FLOWS), 0.0)
    for router in mesh.routers.values():
        interfaces, turns = router.snmp * known.get(router.name, _USUAL_INTERFACES), 86400 / router.every_s
        per_day[RAW] += interfaces * turns * _COUNT_BYTES
        per_day[HOURLY] += interfaces * 24 * _COUNT_BYTES
        per_day[_FLOWS] += bool(router.flows) * turns * _PERIOD_BYTES
    return per_day


def router_days() -> dict[str, float]:
    """The most that each table holds, with its last chunk. Hours and days of flows weigh as three days of periods."""
    return {RAW: settings.KEEP_RAW.days + 2, HOURLY: KEEP_HOURLY.days + 30, _FLOWS: 5}
