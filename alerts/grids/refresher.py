"""A thread in each web process that rebuilds large grids' snapshots before they fall due."""

import logging
import threading
import time

from django.db import connection

from alerts.grids.snapshot import rebuild_ahead
from probes.centre.catalog import last_catalog

log = logging.getLogger(__name__)

_EVERY_S = 4


def _refresh() -> None:
    while True:
        time.sleep(_EVERY_S)
        try:
            rebuild_ahead(last_catalog(), time.time())
        except Exception as error:  # a request will rebuild it instead
            log.warning("Could not rebuild a snapshot ahead of time: %s", error)
        finally:
            connection.close()


def start_refresher() -> None:
    threading.Thread(target=_refresh, name="refresher", daemon=True).start()
