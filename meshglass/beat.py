"""The beat, without Django or the tasks: `celery -A meshglass.beat beat`.

`python -m meshglass.beat` only says whether some beat is active.
"""

import os
import sys

from celery import Celery

from meshglass.schedule import CONFIG, LEASE_KEY, connect

_REDIS_URL = os.environ.get("MESHGLASS_REDIS_URL", "redis://127.0.0.1:6379/0")

app = Celery("meshglass", broker=_REDIS_URL, fixups=[])
app.conf.update(CONFIG)

if __name__ == "__main__":
    sys.exit(0 if connect(_REDIS_URL).exists(LEASE_KEY) else "no beat is active")
