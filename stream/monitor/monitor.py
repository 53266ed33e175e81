"""Runs an interview in a terminal: the link, the keys, the screen or JSON lines, and the report."""

import asyncio
import json
import os
import signal
import sys
import termios
import tty
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from madle.audio.grid import SAMPLE_RATE, Floats
from madle.errors import MadleError
from madle.results.messages import Message
from madle.stream.client.client import Client, Link
from madle.stream.monitor.interview import Interview, Mode
from madle.stream.monitor.sources import Source

REDRAW_SECONDS = 0.2


@dataclass
class Monitor:
    source: Source
    title: str
    mode: Mode
    sample: Floats | None
    url: str | None
    token: str | None
    model: Path | None
    compute: str
    as_json: bool
    report: Path | None
    label: str | None
    drops: Callable[[], int] = lambda: 0
    hidden: bool = False
    _leave: bool = False

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            connect = await self._connector(stack)
            on_message = _print_json if self.as_json else lambda message: None
            interview = Interview(connect, self.source, self.mode, self.sample, on_message)
            running = asyncio.create_task(interview.run())
            asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupt, interview, running)
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._interrupt, interview, running)
            if not self.as_json:
                await stack.enter_async_context(self._screen(interview))
            try:
                await running
            except asyncio.CancelledError:
                raise MadleError("stopped before there was a final result") from None
            finally:
                if self.report and len(interview.messages) > 1:
                    from madle.results.report import write_report

                    write_report(self.report, interview.messages, self.label or self.title)
        if self.as_json and self.drops():
            print(f"The microphone lost audio {self.drops()} time(s).", file=sys.stderr)
        if self.source.failure:
            raise self.source.failure

    async def _connector(self, stack: AsyncExitStack) -> Callable[[float], Link]:
        start: dict[str, Any] = {"sample_rate": SAMPLE_RATE}
        if url := self.url:
            return lambda lead: Client(url, "f32le", token=self.token, lead_seconds=lead, **start)
        from madle.stream.client.local import LocalLink
        from madle.stream.engine import Engine
        from madle.stream.engine.runner import Runner

        runner = await stack.enter_async_context(Runner(Engine(self.model, max_streams=2, compute=self.compute)))
        return lambda lead: LocalLink(runner, "f32le", lead_seconds=lead, **start)

    def _interrupt(self, interview: Interview, running: asyncio.Task[None]) -> None:
        """The first Ctrl-C asks for the final result, and the second gives up on it."""
        if self.source.stopped or not interview.messages or running.done():
            running.cancel()
            self._leave = True
        self.source.stop()

    @asynccontextmanager
    async def _screen(self, interview: Interview) -> AsyncIterator[None]:
        from rich.live import Live

        from madle.stream.monitor.screen import draw

        with self._keys(interview) as has_keys, Live(auto_refresh=False) as live:

            def redraw() -> None:
                live.update(draw(interview, self.title, self.hidden, has_keys, self.drops()), refresh=True)

            async def keep_drawing() -> None:
                while live.console.is_terminal:
                    redraw()
                    await asyncio.sleep(REDRAW_SECONDS)

            drawing = asyncio.create_task(keep_drawing())
            try:
                yield
                while self.hidden and not self._leave:  # the participant may still be looking
                    await asyncio.sleep(REDRAW_SECONDS)
            finally:
                drawing.cancel()
                redraw()

    @contextmanager
    def _keys(self, interview: Interview) -> Iterator[bool]:
        if not (sys.stdin and sys.stdin.isatty()) or os.tcgetpgrp(0) != os.getpgrp():
            yield False
            return
        actions: dict[str, Callable[[], None]] = {
            "\n": interview.finish_enrolment,
            "e": interview.enrol_again,
            "s": interview.declare_solo,
            "p": lambda: setattr(interview, "paused", not interview.paused),
            "h": lambda: setattr(self, "hidden", not self.hidden),
        }

        def on_keys() -> None:
            for key in os.read(0, 16).decode("latin-1").lower():
                actions.get(key, lambda: None)()

        loop, before = asyncio.get_running_loop(), termios.tcgetattr(0)
        tty.setcbreak(0)
        loop.add_reader(0, on_keys)
        try:
            yield True
        finally:
            loop.remove_reader(0)
            termios.tcsetattr(0, termios.TCSAFLUSH, before)


def _print_json(message: Message) -> None:
    print(json.dumps(message), flush=True)
