"""An async client that loses no interview: it keeps what it sent, and replays it after a broken connection.

async with Client("ws://127.0.0.1:8765/v1/stream", sample_rate=16000) as client:
    await client.send(pcm)
    await client.end()
    async for message in client:
        print(message)
"""

import asyncio
import inspect
import json
import random
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, Self, cast

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, InvalidURI, WebSocketException

from madle.errors import MadleError
from madle.results.types import Message, Ready, Result
from madle.speakers.marks import Who
from madle.stream.server.protocol import PATH, WORTH_RETRYING, is_last
from madle.support.tokens import read_token

Token = str | Callable[[], str | Awaitable[str]]

PACKET_BYTES = 2**16
WINDOW_BYTES = 2**18  # so much is sent before the client waits for the server to have taken it


class Link(ABC):
    """One stream, to a server or to an engine in this process. Iterating gives its messages up to `final`,
    and raises MadleError for an `error`, which also follows a `final` that was cut short."""

    ready: Ready
    problem: str | None = None  # why the link is down, while it tries to come back

    def __init__(self, encoding: str, fields: dict[str, Any]) -> None:
        self._start = {"type": "start", "encoding": encoding, **fields}
        self._messages: asyncio.Queue[Message | Exception] = asyncio.Queue()
        self._over = False

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _post(self, item: str | bytes) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def __aenter__(self) -> Self:
        self._open()
        try:
            self.ready = cast(Ready, await self._next())
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def send(self, audio: bytes) -> None:
        """Audio in the stream's encoding, of any size."""
        self.send_nowait(audio)
        await asyncio.sleep(0)

    def send_nowait(self, audio: bytes) -> None:
        data = bytes(audio)
        for start in range(0, len(data), PACKET_BYTES):
            self._post(data[start : start + PACKET_BYTES])

    async def speaker(self, who: Who, at_seconds: float | None = None) -> None:
        self._post(json.dumps({"type": "speaker", "who": who, "at_seconds": at_seconds}))

    async def end(self) -> None:
        self.end_nowait()

    def end_nowait(self) -> None:
        self._post('{"type": "end"}')

    async def __aiter__(self) -> AsyncIterator[Ready | Result]:
        while not self._over:
            yield await self._next()

    async def _next(self) -> Ready | Result:
        message = await self._messages.get()
        self._over = isinstance(message, Exception) or is_last(message)
        if isinstance(message, Exception):
            raise message
        if message["type"] == "error":
            raise MadleError(message["message"], message["code"])
        return message


class _connect_directly(connect):
    """The token and the audio go to the address given, and nowhere else."""

    def process_redirect(self, exc: Exception) -> Exception:
        return exc


class Client(Link):
    """Keywords other than those named go into `start`: `sample_rate`, `channels`, `channel`, `first`.

    `token` is MADLE_TOKEN unless given. A function is asked before each connection, since a token that expires in
    mid-interview could not replay it.

    A server with another model brings a second `ready`. With `start_over`, its messages then begin at the
    interview's start, and otherwise where the old model's ended.
    """

    def __init__(
        self,
        url: str,
        encoding: str = "s16le",
        *,
        token: Token | None = None,
        retry_seconds: float = 60.0,
        keepalive_seconds: float = 15.0,
        silence_seconds: float = 45.0,
        start_over: bool = False,
        tls: ssl.SSLContext | None = None,
        **start: Any,
    ) -> None:
        super().__init__(encoding, start)
        self._url, self._tls, self._start_over = url, tls, start_over
        self._token = token or read_token()
        self.retry_seconds = retry_seconds
        self._keepalive_seconds, self._silence_seconds = keepalive_seconds, silence_seconds
        self._sent: list[str | bytes] = []
        self._more = asyncio.Event()
        self._model: str | None = None
        self._position = (0.0, 0.0)  # audio and speech seconds of the last message delivered
        self._cut_final: Message | None = None  # held until its error says whether the interview can go on

    def _open(self) -> None:
        self._task = asyncio.create_task(self._stay_connected())

    def _post(self, item: str | bytes) -> None:
        self._sent.append(item)
        self._more.set()

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        self._sent.clear()

    async def _stay_connected(self) -> None:
        failing_since, pause = None, 0.1
        while True:
            position, began = self._position, time.monotonic()
            try:
                await self._converse()
                return
            except Exception as cause:
                was_up = self.problem is None and time.monotonic() - began > self.retry_seconds
                if failing_since is None or self._position != position or was_up:
                    failing_since, pause = time.monotonic(), 0.1
                self.problem = str(cause) or type(cause).__name__
                if fatal := self._fatal(cause, time.monotonic() - failing_since):
                    self._messages.put_nowait(fatal)
                    return
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))  # so that clients do not all return at once
            pause = min(2 * pause, 2.0)

    def _fatal(self, cause: Exception, failing_for: float) -> Exception | None:
        if isinstance(cause, InvalidStatus) and 300 <= cause.response.status_code < 400:
            return MadleError(f"{self._url} redirects elsewhere, which is not followed; give the server's own address")
        if isinstance(cause, InvalidURI) or (isinstance(cause, InvalidStatus) and cause.response.status_code < 500):
            return MadleError(f"cannot stream to {self._url} ({cause}); the address is ws://host:port{PATH}")
        if isinstance(cause, ssl.SSLCertVerificationError):
            return MadleError(f"the certificate of {self._url} is not trusted; name its issuer in SSL_CERT_FILE")
        if not isinstance(cause, OSError | WebSocketException | EOFError):
            return cause
        if failing_for > self.retry_seconds:
            return MadleError(f"no server at {self._url} for {failing_for:.0f} s ({self.problem})", "unreachable")
        return None

    async def _current_token(self) -> str | None:
        if not callable(self._token):
            return self._token
        try:
            async with asyncio.timeout(self._silence_seconds):
                token = await asyncio.to_thread(self._token)  # a plain function may wait for the network
                return await token if inspect.isawaitable(token) else token
        except Exception as cause:  # whatever gives tokens may be down for a while, as a server may
            raise ConnectionError(f"no token could be had: {cause!r}") from cause

    async def _converse(self) -> None:
        """One connection. It asks for all messages, also those delivered before: they show that a replay advances."""
        start = self._start | {"token": await self._current_token()}
        if self._tls is None and self._url.startswith("wss:"):
            self._tls = await asyncio.to_thread(ssl.create_default_context)  # slow enough to be heard in a call
        secure: dict[str, Any] = {"ssl": self._tls} if self._tls else {}
        # The library's own pings wait for room in the send buffer, which a dead peer never makes.
        connection = await _connect_directly(
            self._url, proxy=None, compression=None, max_size=None, ping_interval=None, close_timeout=1, **secure
        )
        loop, helpers = asyncio.get_running_loop(), []
        self._cut_final = None
        try:
            async with asyncio.timeout(self._silence_seconds) as deadline:

                def alive() -> None:
                    if not deadline.expired():
                        deadline.reschedule(loop.time() + self._silence_seconds)

                await connection.send(json.dumps(start))
                helpers = [asyncio.create_task(work(connection, alive)) for work in (self._send_all, self._probe)]
                while not self._take(json.loads(await connection.recv())):
                    alive()
        except TimeoutError:
            raise ConnectionError(f"the server was silent for {self._silence_seconds:g} s") from None
        finally:
            for helper in helpers:
                helper.cancel()
            await _hang_up(connection)

    def _take(self, message: Message) -> bool:
        """Deliver a message unless it was delivered before. Says whether it was the last."""
        if message["type"] == "ready":
            self.problem = None
            if message["model"]["id"] == self._model:
                return False
            self._model = message["model"]["id"]
            if self._start_over:
                self._position = (0.0, 0.0)
        elif message["type"] == "status" or message["type"] == "estimate":
            position = message["audio_seconds"], message["speech_seconds"]
            if position <= self._position:
                return False
            self._position = position
        elif message["type"] == "final" and message.get("cut_short"):
            self._cut_final = message
            return False
        elif message["type"] == "error":
            if message["code"] in (*WORTH_RETRYING, "idle"):
                raise ConnectionError(message["message"])
            if self._cut_final:
                self._messages.put_nowait(self._cut_final)
        self._messages.put_nowait(message)
        return is_last(message)

    async def _send_all(self, connection: ClientConnection, alive: Callable[[], None]) -> None:
        """A server reads only as fast as it scores, and answers a ping once it has read all that came before."""
        done = unconfirmed = 0
        with suppress(WebSocketException):  # the receiver reports it
            while True:
                while done < len(self._sent):
                    await connection.send(self._sent[done])
                    unconfirmed += len(self._sent[done])
                    done += 1
                    if unconfirmed >= WINDOW_BYTES:
                        await (await connection.ping())
                        alive()
                        unconfirmed = 0
                self._more.clear()
                try:
                    async with asyncio.timeout(self._keepalive_seconds):
                        await self._more.wait()
                except TimeoutError:
                    await connection.send('{"type": "keepalive"}')

    async def _probe(self, connection: ClientConnection, alive: Callable[[], None]) -> None:
        """In a pause there are no messages, so pongs must show that the server is there."""
        with suppress(WebSocketException):
            while True:
                await asyncio.sleep(self._silence_seconds / 3)
                await (await connection.ping())
                alive()


async def _hang_up(connection: ClientConnection) -> None:
    """A polite close would wait for ever behind a full send buffer."""
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(connection.close(), 1)
    finally:
        connection.transport.abort()
