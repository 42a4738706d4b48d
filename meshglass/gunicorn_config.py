"""gunicorn --config python:meshglass.gunicorn_config --bind ADDRESS"""

import os

wsgi_app = "meshglass.wsgi"
workers = int(os.environ.get("MESHGLASS_WEB_WORKERS", "2"))
# Threads, so that an idle browser connection or a slow upload does not hold a whole worker.
worker_class = "gthread"
threads = 4
keepalive = 30  # longer than an agent's check-in interval
graceful_timeout = 2
preload_app = True
control_socket_disable = True
