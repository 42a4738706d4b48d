"""The self-test's port: ndt7 for any client, and the page with its own WebSocket."""

import logging
import socket
import ssl
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from websockets.asyncio import server as websockets
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.typing import Subprotocol

from probes.addresses import join_port
from probes.results import Pings
from probes.selftest import pages
from probes.selftest.connection import Connection
from probes.selftest.gate import Gate, Refused, Turn, client_key
from probes.selftest.judge import judge
from probes.selftest.ndt7 import GAVE_WAY, MAX_MESSAGE_BYTES, SUBPROTOCOL, Flow
from probes.selftest.report import Direction, Report, Transfer
from probes.selftest.store import KEPT_FOR, Store, new_id
from probes.selftest.visit import Visit, say
from probes.text import one_line

log = logging.getLogger(__name__)

MAX_CONNECTIONS, MAX_CONNECTIONS_PER_CLIENT = 256, 32
_MAX_QUERY_BYTES, _MAX_METADATA = 4096, 20
_PAGE_PATIENCE_S = 100
_CLIENT_PATIENCE_S = 4  # ndt7 clients give a handshake 5 to 10 s
_DIRECTIONS: dict[str, Direction] = {"/ndt/v7/download": "download", "/ndt/v7/upload": "upload"}


class Server:
    def __init__(self, gate: Gate, store: Store) -> None:
        self._gate, self._store = gate, store
        self._open: Counter[str] = Counter()
        self._visit: Visit | None = None

    async def listen(self, listener: socket.socket, tls: ssl.SSLContext | None = None) -> websockets.Server:
        def connect(*arguments: Any, **options: Any) -> Connection:
            connection = Connection(*arguments, **options)
            connection.on_open = self._has_room
            return connection

        hooks: dict[str, Any] = {"create_connection": connect, "process_request": self._route}
        return await websockets.serve(
            _do_job,
            sock=listener,
            ssl=tls,
            select_subprotocol=lambda _, offered: Subprotocol(SUBPROTOCOL) if SUBPROTOCOL in offered else None,
            compression=None,
            server_header=None,
            ping_interval=None,
            close_timeout=3,
            max_size=MAX_MESSAGE_BYTES,
            max_queue=None,  # Connection bounds what is read, and does the pausing
            **hooks,
        )

    def _has_room(self, connection: Connection) -> bool:
        key = client_key(connection.client)
        if self._open.total() >= MAX_CONNECTIONS or self._open[key] >= MAX_CONNECTIONS_PER_CLIENT:
            return False
        self._open[key] += 1
        connection.when_lost(partial(self._closed, key))
        return True

    def _closed(self, key: str) -> None:
        self._open -= Counter([key])

    async def _route(self, connection: Connection, request: Request) -> Response | None:
        """None lets the WebSocket open."""
        path, _, query = request.path.partition("?")
        if request.method != "GET":
            return pages.refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Only GET is answered here.")
        if path == "/visit":
            connection.job = partial(self._host_visit, connection)
            return None
        if (direction := _DIRECTIONS.get(path)) is None:
            return pages.answer(path, self._store)
        offered = ",".join(request.headers.get_all("Sec-WebSocket-Protocol")).split(",")
        try:
            if SUBPROTOCOL not in map(str.strip, offered):
                raise Refused(HTTPStatus.BAD_REQUEST, f"this needs a WebSocket with the subprotocol {SUBPROTOCOL}")
            turn = await self._admit(connection, direction, _metadata(query))
        except Refused as refused:
            return pages.refusal(refused.status, str(refused))
        if direction == "upload":
            connection.expect_upload(turn.cap_bps)
        return None

    async def _admit(self, connection: Connection, direction: Direction, metadata: dict[str, str]) -> Turn:
        if (key := metadata.get("meshglass_visit")) is not None:
            if self._visit is None or not self._visit.expects(direction, key):
                raise Refused(HTTPStatus.FORBIDDEN, "this test is over; start another from the page")
            connection.job = partial(self._visit.carry, connection)
            return self._visit.turn
        turn = await self._gate.enter(connection.client, connection.local, _CLIENT_PATIENCE_S)
        connection.when_lost(turn.end)  # even if the handshake fails from here on
        connection.job = partial(self._serve_client, connection, direction, turn, metadata)
        return turn

    async def _serve_client(
        self, connection: Connection, direction: Direction, turn: Turn, metadata: dict[str, str]
    ) -> None:
        flow = Flow(connection, direction, turn, report_id := new_id())
        try:
            self._store.save(_report(report_id, connection, metadata, None, [await flow.measure()]))
        finally:
            await flow.finish()

    async def _host_visit(self, control: Connection) -> None:
        try:
            turn = await self._gate.enter(
                control.client, control.local, _PAGE_PATIENCE_S, lambda what: say(control, step="waiting", what=what)
            )
        except Refused as refused:
            await say(control, step="refused", reason=str(refused))
            return
        visit = self._visit = Visit(control, turn, report_id := new_id())
        try:
            at_rest = await visit.at_rest()
            transfers = [await visit.transfer("download")]
            if transfers[0].problem == GAVE_WAY:
                transfers.append(Transfer(direction="upload", problem=GAVE_WAY))
            elif not self._gate.has_time_for(control.client, turn):
                transfers.append(Transfer(direction="upload", problem="This server's hours for tests have ended."))
            else:
                transfers.append(await visit.transfer("upload"))
        finally:
            self._visit = None
            turn.end()
        report = _report(report_id, control, {}, at_rest, transfers)
        await say(control, step="done", report=report, saved=self._store.save(report))


async def _do_job(connection: Any) -> None:
    with suppress(ConnectionClosed):
        await connection.job()


def _metadata(query: str) -> dict[str, str]:
    if len(query) > _MAX_QUERY_BYTES:
        raise Refused(HTTPStatus.BAD_REQUEST, f"the query string is longer than {_MAX_QUERY_BYTES} bytes")
    try:
        pairs = parse_qsl(query, keep_blank_values=True, errors="strict")
    except ValueError:
        raise Refused(HTTPStatus.BAD_REQUEST, "the query string is not UTF-8") from None
    # Clients made for M-Lab may send a credential, which has no place in a report.
    kept = [(one_line(name, 50), one_line(value)) for name, value in pairs if name != "access_token"]
    return dict(reversed(kept[:_MAX_METADATA]))  # of duplicates, the first


def _report(
    report_id: str, connection: Connection, metadata: dict[str, str], at_rest: Pings | None, transfers: list[Transfer]
) -> Report:
    judged, now = {one.direction: judge(one, at_rest) for one in transfers}, datetime.now(UTC)
    causes = ", ".join(f"{direction}: {one.limit.cause}" for direction, one in judged.items())
    log.info("self-test %s from %s (%s)", report_id, connection.client, causes)
    return Report(
        id=report_id,
        time=now,
        expires=now + KEPT_FOR,
        client=connection.client,
        server=join_port(connection.local, connection.local_port),
        user_agent=one_line(" ".join(connection.request.headers.get_all("User-Agent")) if connection.request else ""),
        metadata=metadata,
        at_rest=at_rest,
        download=judged.get("download"),
        upload=judged.get("upload"),
    )
