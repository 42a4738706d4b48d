"""A TCP relay between one agent and the centre, which can be cut, or made to lose the replies to uploads."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, listen: tuple[str, int], to_port: int) -> None:
        super().__init__(listen, _Connection)
        self.to_port = to_port
        self.cut = self.loses_replies = False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.cut = True
        self.shutdown()
        self.server_close()


class _Connection(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        agent, relay, is_upload = self.request, self.server, False
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.to_port)) as centre:
            for end in (agent, centre):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not relay.cut:
                for end in select.select([agent, centre], [], [], 0.5)[0]:
                    data = end.recv(65536)
                    if not data or relay.cut or (end is centre and is_upload and relay.loses_replies):
                        return
                    if end is agent and data.startswith(b"POST "):
                        is_upload = data.startswith(b"POST /api/v1/results")
                    (centre if end is agent else agent).sendall(data)
