"""gunicorn --config python:meshglass.gunicorn_config --bind ADDRESS"""

import os
import sys

from gunicorn.http import message  # type: ignore[import-untyped]

wsgi_app = "meshglass.wsgi"
workers = int(os.environ.get("MESHGLASS_WEB_WORKERS", "2"))
# Threads, so that an idle browser connection or a slow upload does not hold a whole worker.
worker_class = "gthread"
threads = 4
keepalive = 30  # longer than an agent's check-in interval
graceful_timeout = 2
preload_app = True
control_socket_disable = True

# pScheduler's http archiver, as it is usually configured, sends Content-Type twice. Newer gunicorns refuse that, and
# have no setting for it. The header does not frame the body, so no proxy can be misled about where a request ends.
_once_only: frozenset[str] = getattr(message, "RFC9110_5_3_SINGLETON_FIELDS", frozenset())
message.RFC9110_5_3_SINGLETON_FIELDS = _once_only - {"CONTENT-TYPE"}


def post_worker_init(worker: object) -> None:
    from alerts.grids.refresher import start_refresher  # only now is Django set up

    # A read gives up the interpreter at each query, and by default would wait 5 ms behind ingest to get it back.
    sys.setswitchinterval(0.0005)
    start_refresher()
