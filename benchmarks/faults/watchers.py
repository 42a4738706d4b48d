"""What people would see meanwhile: the grids, read twice a second, and the notices that reach a webhook."""

import json
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.faults.record import Notice, Sample
from probes.client import Centre, CentreError


def watch_grids(centre: Centre, tests: Mapping[str, str], samples: list[Sample], stopping: threading.Event) -> None:
    """`tests` are by grid."""
    while not stopping.wait(0.5):
        for grid, test in tests.items():
            start = time.monotonic()
            with suppress(CentreError):  # a wall that gets no answer covers itself
                cells = centre.call("GET", f"grids/{grid}", timeout_s=5)["cells"]
                green = [(cell["source"], cell["dest"]) for cell in cells if cell["state"] == "ok"]
                samples.append(Sample(start, time.monotonic(), test, green, len(cells)))


class Webhook(ThreadingHTTPServer):
    def __init__(self, notices: list[Notice]) -> None:
        super().__init__(("127.0.0.1", 0), _Delivery)
        self.notices, self.url = notices, f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Delivery(BaseHTTPRequestHandler):
    server: Webhook

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.notices.append(Notice(self.headers["webhook-id"], body["data"]["incident"]["id"], body["type"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass
