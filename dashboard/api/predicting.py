"""What TCP should reach: for conditions that the caller gives, or for a pair as it is measured."""

from datetime import datetime
from typing import Literal

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router

from dashboard.api.wire import checked_moment, reply
from dashboard.pair.ends import find_pair
from dashboard.pair.prediction import prediction
from probes.centre.catalog import current_catalog
from probes.predict.answer import answer
from probes.predict.question import read_field, read_question

router = Router(tags=["pairs"])


@router.get("predict")
def get_predict(
    request: HttpRequest,
    rtt: str = "",
    loss: str = "",
    mss: str = "",
    window: str = "",
    capacity: str = "",
    cap: str = "",
    streams: str = "",
    congestion: str = "",
    size: str = "",
    most_loss: str = "",
) -> HttpResponse:
    """As `meshglass predict --json`, with values written as for it. `most_loss` is the most that may be unseen."""
    texts = {"rtt": rtt, "loss": loss, "mss": mss, "window": window, "capacity": capacity, "cap": cap}
    path, size_bytes = read_question(texts | {"streams": streams, "congestion": congestion, "size": size})
    return reply(answer(path, size_bytes, read_field("loss", most_loss, "most_") if most_loss else None))


@router.get("pairs/{source}/{dest}/prediction")
def get_pair_prediction(
    request: HttpRequest,
    source: str,
    dest: str,
    at: datetime | None = None,
    ip: Literal["4", "6"] | None = None,
    test: str | None = None,
    join: bool = False,
) -> HttpResponse:
    """The models' inputs at a time, each with its origin; the answer; and the last runs beside their predictions."""
    pair, now = find_pair(current_catalog(), source, dest, join), timezone.now()
    moment = min(checked_moment("at", at), now) if at else now
    return reply(prediction(pair, moment, ip and (4 if ip == "4" else 6), test))
