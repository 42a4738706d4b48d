"""Apprise, in a process of its own: one order on standard input, one answer on standard output.

Its plugins take 40 MB, which the centre would never get back. Here it can also be stopped on time, and what it logs,
URLs included, goes nowhere. This module imports no Django.
"""

import re
import sys
from typing import Any

import msgspec


class Order(msgspec.Struct, frozen=True):
    url: str
    title: str = ""
    body: str = ""  # empty: only check the URL
    type: str = "info"
    keys: list[str] = []  # what the alerts concerned are known by, at a service that keeps them
    acknowledge: bool = False


class Answer(msgspec.Struct, frozen=True):
    service: str = ""
    resolves: bool = False
    problem: str = ""  # with the URL
    sent: bool = False
    http_status: int | None = None


def carry_out(order: Order) -> Answer:
    import apprise

    asset = apprise.AppriseAsset(app_id="Meshglass", app_desc="Meshglass", app_url="", http_redirects=False)
    asset.image_url_mask = asset.image_url_logo = ""

    def load(query: str = "") -> Any:
        return apprise.Apprise.instantiate(order.url + (query and "?&"["?" in order.url] + query), asset)

    if (service := load()) is None:
        return Answer(
            problem="Apprise does not understand url; its forms are listed at https://appriseit.com/services/"
        )
    if any(isinstance(value, apprise.AppriseAttachment) and len(value) for value in vars(service).values()):
        return Answer(problem="url names a template or key file, and channels may not read the centre's files")
    options = service.template_args
    key_name = next((name for name in ("dedup", "entity_id") if name in options), None)
    found = Answer(str(service.service_name), resolves=key_name is not None)
    if not order.body:
        return found

    services = [service]
    if key_name:
        can_acknowledge = "acknowledge" in options["action"]["values"]
        action = "acknowledge" if order.acknowledge and can_acknowledge else "map"
        services = [load(f"{key_name}={key}&action={action}") for key in order.keys]
    elif "alias" in options and "action" in options:
        # Opsgenie and Jira: Apprise closes only alerts that it remembers, and calls it success when it has none.
        services = [load(f"alias={order.keys[0]}&action=new")]
    # Turning text into Markdown puts backslashes in links, and the text holds no markup by now.
    formats = service.notify_format if isinstance(service.notify_format, tuple) else (service.notify_format,)
    body_format = "markdown" if formats[0] == "markdown" and "text" not in formats else "text"
    for one in services:
        result = apprise.Apprise(one, asset).notify(order.body, order.title, order.type, body_format=body_format)
        if not result:
            status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
            return msgspec.structs.replace(found, http_status=int(status[1]) if status else None)
    return msgspec.structs.replace(found, sent=True)


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(carry_out(msgspec.json.decode(sys.stdin.buffer.read(), type=Order))))
