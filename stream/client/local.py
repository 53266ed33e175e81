"""A link to an engine in this process. It speaks the same protocol as a socket, without one."""

import json
from typing import Any

from madle.stream.client.client import Link
from madle.stream.engine.runner import Runner
from madle.stream.server.session import Session


class LocalLink(Link):
    def __init__(self, runner: Runner, encoding: str, **start: Any) -> None:
        super().__init__(encoding, start)
        self._session = Session(runner, self._messages.put_nowait)

    def _open(self) -> None:
        self._session.receive(json.dumps(self._start))

    def _post(self, item: str | bytes) -> None:
        self._session.receive(item)

    async def close(self) -> None:
        self._session.close()
