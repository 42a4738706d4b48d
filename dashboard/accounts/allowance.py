"""How much one host's token may send, so that a stolen one or a runaway script cannot crowd out the other hosts.

Each web process counts for itself. That costs no query, and a restart loses nothing that matters.
"""

import math
import threading
import time
from datetime import timedelta

from django.http import HttpRequest

from dashboard.accounts.permissions import Denied, Throttled

BYTES_PER_S = 1_000_000
BURST_BYTES = 200_000_000  # hours of a large mesh's spool
REQUEST_BYTES = 25_000  # what a request costs beside its body
MOST_VALUES = 2_000_000  # decoded, 20 MB of `[{},{},...]` would take 500 MB

_lock = threading.Lock()
_full_at: dict[tuple[str, str], float] = {}  # when each allowance will be whole again


def charge(request: HttpRequest, host: str, purpose: str) -> None:
    """Each purpose has its own allowance, so that draining a spool stops no check-in."""
    size = len(request.body)  # left unread, it would break the connection, and the sender's next request with it
    with _lock:
        now = time.monotonic()
        full_at = max(now, _full_at.get((host, purpose), now)) + (size + REQUEST_BYTES) / BYTES_PER_S
        if (wait_s := math.ceil(full_at - now - BURST_BYTES / BYTES_PER_S)) > 0:
            raise Throttled(timedelta(seconds=wait_s), f"{host} is sending too fast; try again in {wait_s} s")
        _full_at[host, purpose] = full_at


def json_body(request: HttpRequest) -> bytes:
    """Values are counted by their commas and brackets, which needs no decoding."""
    body = request.body
    if len(body) > MOST_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MOST_VALUES:
        raise Denied(413, f"the body holds over {MOST_VALUES:,} values; send less at a time")
    return body


def sent_body(request: HttpRequest, host: str | None) -> bytes:
    """Results, from a host's own token or, with None, from one that may report for any."""
    if host is not None:
        charge(request, host, "results")
    return json_body(request)
