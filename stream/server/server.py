"""One worker: WebSockets and HTTP on one port, in front of one engine."""

import asyncio
import json
import logging
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable, MutableSequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

from websockets.asyncio.server import ServerConnection, broadcast, serve
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from madle.errors import MadleError
from madle.results.types import Message
from madle.stream.engine import Engine
from madle.stream.engine.runner import Runner
from madle.stream.server.connection import Connection
from madle.stream.server.metrics import Metrics
from madle.stream.server.options import ServerOptions, is_loopback
from madle.stream.server.pages import POLICY, TEXT, read_page, report_form
from madle.stream.server.protocol import CLOSE_CODES, MAX_MESSAGE, PATH, is_last
from madle.stream.server.schema import schema_text
from madle.stream.server.session import Session

log = logging.getLogger("madle")
# At debug level websockets logs every frame, with its token, audio or score.
socket_log = logging.getLogger("madle.sockets")
socket_log.setLevel(logging.CRITICAL)

# A sender may upload everything before it reads. Four hours of messages are about 15 MB.
MOST_UNSENT = 32 * 2**20
encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(eq=False)
class Peer:
    session: Session
    heard_at: float


class Server:
    """`counts` holds each worker's open streams, and this worker writes place `worker` of it."""

    def __init__(
        self, engine: Engine, options: ServerOptions, counts: MutableSequence[int] | None = None, worker: int = 0
    ) -> None:
        self.options, self.runner, self.metrics = options, Runner(engine), Metrics()
        self.peers: set[Peer] = set()
        self.draining = False
        self._counts, self._worker = [0] if counts is None else counts, worker
        self._closing: set[asyncio.Task[None]] = set()
        self.on_failure: Callable[[], None] = lambda: None
        self.runner.on_failure = self._engine_failed
        self.runner.on_latency, engine.on_batch = self.metrics.latency.observe, self.metrics.batch.observe

    @asynccontextmanager
    async def listening(self, bound: socket.socket, tls: ssl.SSLContext | None = None) -> AsyncIterator[None]:
        async with self.runner:
            server = await serve(
                self._handle,
                sock=bound,
                backlog=1024,
                ssl=tls,
                process_request=self._route,
                create_connection=Connection,
                compression=None,
                ping_interval=None,  # an uploader's pong would wait behind its audio; the idle limit finds the dead
                close_timeout=self.options.idle_limit,
                max_size=MAX_MESSAGE,
                max_queue=8,
                write_limit=2 * MOST_UNSENT,
                server_header=None,
                logger=socket_log,
            )
            watcher = asyncio.create_task(self._watch())
            try:
                yield
            finally:
                watcher.cancel()
                self._send_away()
                server.close(close_connections=False)
                with suppress(TimeoutError):
                    await asyncio.wait_for(server.wait_closed(), 2)
                for connection in server.connections:
                    connection.transport.abort()

    async def drain(self) -> None:
        """Admit nobody, fail `/healthz`, and give open streams the grace time to finish."""
        self.draining = True
        log.info("draining %d stream(s), for up to %g s", len(self.peers), self.options.grace)
        deadline = time.monotonic() + self.options.grace
        while self.peers and time.monotonic() < deadline:
            await asyncio.sleep(0.05)

    def _send_away(self) -> None:
        """With no `final`, since a client would take that for the end of an interview that can go on elsewhere."""
        for peer in list(self.peers):
            peer.session.fail(MadleError("the server is shutting down; reconnect and replay", "shutting_down"))

    def _engine_failed(self) -> None:
        self.draining = True
        self._send_away()
        self.on_failure()

    async def _route(self, _: ServerConnection, request: Request) -> Response | None:
        path = request.path.partition("?")[0]
        if path == PATH:
            try:
                self._check_origin(request.headers)
                self._check_room()
            except MadleError as refusal:
                self.metrics.refusals.labels(refusal.code).inc()
                return _response(403 if refusal.code == "forbidden_origin" else 503, f"{refusal}\n".encode())
            return None
        if path == "/healthz":
            return _response(503, b"draining\n") if self.draining else _response(200, b"ok\n")
        if path == "/metrics":
            return _response(200, self.metrics.text(), "text/plain; version=0.0.4; charset=utf-8")
        if path == "/v1/schema.json":
            return _response(200, await asyncio.to_thread(schema_text), "application/schema+json")
        if path == "/report.html":  # as text, since it is a form for the page to fill and not one to show
            return _response(200, await asyncio.to_thread(report_form))
        if page := read_page(path):
            return _response(200, *page)
        return _response(404, f"Not found. Streams go to {PATH}\n".encode())

    def _check_origin(self, headers: Headers) -> None:
        """Only browsers send an origin. Without a token it must be loopback, or any site could rebind its name."""
        for origin in headers.get_all("Origin"):
            try:
                page = urlsplit(origin)
            except ValueError:
                page = urlsplit("")
            own = [page.netloc] == headers.get_all("Host") and (self.options.token or is_loopback(page.hostname or ""))
            if not own and origin not in self.options.origins:
                raise MadleError("pages from this origin may not connect; see --allow-origin", "forbidden_origin")

    def _check_room(self) -> None:
        if self.draining:
            raise MadleError("the server is shutting down; try another", "shutting_down")
        if sum(self._counts) >= (limit := self.runner.engine.max_streams):
            raise MadleError(f"the limit of {limit} streams (--max-streams) is reached", "overloaded")

    def _count_streams(self) -> None:
        self._counts[self._worker] = len(self.runner.receivers)
        self.metrics.streams.set(len(self.runner.receivers))

    async def _handle(self, connection: ServerConnection) -> None:
        assert isinstance(connection, Connection)
        outcome = "disconnected"

        def deliver(message: Message) -> None:
            nonlocal outcome
            last = is_last(message)
            if last or message["type"] == "ready":
                self._count_streams()  # first, so that other workers know of the stream as soon as its client does
            broadcast([connection], encode(message))  # unlike send, it never waits
            if last:
                outcome = message["code"] if message["type"] == "error" else "final"
                code = 1000 if outcome == "final" else CLOSE_CODES.get(outcome, 1008)
                self._closing.add(task := asyncio.create_task(connection.close(code, outcome)))
                task.add_done_callback(self._closing.discard)
            elif connection.transport.get_write_buffer_size() > MOST_UNSENT:
                session.cut(MadleError(f"{MOST_UNSENT // 2**20} MiB of messages are unread; read them", "not_reading"))

        def take_audio(packet: bytes) -> bool:
            if session.congested:  # the queue then fills, and the socket stops reading
                return False
            session.receive(packet)
            peer.heard_at = time.monotonic()
            return True

        session = Session(self.runner, deliver, self.options.token, self._check_room)
        self.peers.add(peer := Peer(session, time.monotonic()))
        connection.take_audio = take_audio
        try:
            while True:  # also after the last message, since the client's close frame comes behind its audio
                session.receive(await connection.next_message())
                if session.congested:
                    await session.relieved()
                peer.heard_at = time.monotonic()
        except ConnectionClosed as closed:
            if outcome == "disconnected" and closed.sent and closed.sent.code == 1009:
                outcome = "message_too_big"
        finally:
            connection.take_audio = None
            session.close()
            self.peers.discard(peer)
            self._count_streams()
            self.metrics.ended.labels(outcome).inc()
            if outcome not in ("final", "disconnected"):
                self.metrics.refusals.labels(outcome).inc()
            log.info("stream %s ended: %s", connection.id.hex[:8], outcome)

    async def _watch(self) -> None:
        """One timer for all streams is far cheaper than one for each message."""
        options = self.options
        while True:
            await asyncio.sleep(min(0.5, options.start_within / 4))
            now, backlog = time.monotonic(), 0.0
            for peer in list(self.peers):
                session, quiet = peer.session, now - peer.heard_at
                if session.stream is None:
                    if quiet > options.start_within:
                        session.fail(MadleError(f"no start within {options.start_within:g} s", "start_timeout"))
                elif not session.over:
                    backlog += session.stream.backlog_seconds
                    if quiet > options.idle_limit and not (session.protocol.ended or session.congested):
                        session.cut(MadleError(f"no message for {options.idle_limit:g} s; send keepalive", "idle"))
            self.metrics.backlog.set(backlog)


def _response(status: int, body: bytes, kind: str = TEXT) -> Response:
    headers = {
        "Content-Type": kind,
        "Content-Length": str(len(body)),
        "Connection": "close",
        "Cache-Control": "no-store",
        "Content-Security-Policy": POLICY,
        "X-Content-Type-Options": "nosniff",
    }
    return Response(status, HTTPStatus(status).phrase, Headers(headers), body)
