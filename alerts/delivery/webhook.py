"""JSON, signed as the Standard Webhooks specification has it."""

import base64
import hmac
import time

import msgspec
from msgspec.structs import replace

from alerts.delivery import network
from alerts.delivery.letter import Letter, link
from alerts.delivery.spec import Webhook
from alerts.delivery.wording import word
from alerts.incidents.report import Report


def signature(key: bytes, message_id: str, timestamp: int, body: bytes) -> str:
    signed = f"{message_id}.{timestamp}.".encode() + body
    return f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"


def _with_whole_links(incident: Report) -> Report:
    found = incident.diagnosis
    found = found and replace(found, page=link(found.page), topology=link(found.topology))
    return replace(incident, page=link(incident.page), graph=incident.graph and link(incident.graph), diagnosis=found)


def send(spec: Webhook, letter: Letter) -> str:
    item, words = letter.items[0], word(letter)
    incident = item.incident and _with_whole_links(item.incident)
    data = {"channel": spec.name, "title": words.title, "message": words.plain(), "note": item.text, "by": item.by}
    marks = {"simulated": True} if letter.simulated else {}
    body = msgspec.json.encode(
        {
            "type": f"incident.{item.kind}" if incident else "test",
            "timestamp": item.time,
            "data": data | {"missed": item.missed, "incident": incident} | marks,
        }
    )
    message_id, now = f"msg_{letter.id.hex}", int(time.time())
    headers = {
        "webhook-id": message_id,
        "webhook-timestamp": str(now),
        "webhook-signature": signature(spec.key, message_id, now, body),
    }
    return network.post(spec, spec.url, body, headers)
