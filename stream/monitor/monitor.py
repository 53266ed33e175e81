"""Runs an interview in a terminal: the link, the keys, the screen or JSON lines, and the report."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Any, cast

from madle.audio.grid import Floats
from madle.errors import MadleError
from madle.results import messages
from madle.results.types import Message
from madle.stream.client.client import Client, Link
from madle.stream.monitor.interview import Interview, Mode
from madle.stream.monitor.output import Output, tell
from madle.stream.monitor.rescue import offer_to_save
from madle.stream.monitor.sources import Source
from madle.support import system

MICROPHONE = "Microphone"  # the title of an interview that is no file's
REDRAW_SECONDS = 0.2
UNATTENDED_SECONDS = 20.0  # how long the final is awaited once nobody is watching


@dataclass(frozen=True)
class MonitorOptions:
    title: str
    mode: Mode
    sample: Floats | None = None
    url: str | None = None
    token: str | None = None
    model: Path | None = None
    voice_model: str | None = None
    compute: str = "auto"
    as_json: bool = False
    report: Path | None = None
    label: str | None = None
    rescue_audio: Path | None = None
    repeatable: bool = False  # the run can simply be started again, so its audio needs no saving


class Monitor:
    def __init__(self, source: Source, options: MonitorOptions, drops: Callable[[], int] = lambda: 0) -> None:
        self._source, self._options, self._drops = source, options, drops
        self._began = datetime.now()
        self._output = Output(self._hang_up)
        self._interview = Interview(self._connect, source, options.mode, options.sample, self._on_message)
        # With --json no key can ask for a replay, and a run that can be repeated offers no rescue.
        self._interview.keeps_audio = bool(options.rescue_audio) or not (options.as_json and options.repeatable)
        self._runner: Any = None  # of the engine in this process, if no server is used
        self._running: asyncio.Task[None] | None = None
        self._has_keys = self._hidden = self._leave = self._unattended = False

    def run(self) -> None:
        try:
            asyncio.run(self._hold_interview())
        except MadleError as error:
            if self._interview.final and not self._interview.is_complete:
                self._on_message(messages.error(error))
            raise
        finally:
            self._source.stop()
            if self._interview.seconds and not self._interview.is_complete:
                may_ask = self._has_keys and not self._options.repeatable
                offer_to_save(self._interview.audio, self._options.rescue_audio, may_ask)
        if self._options.as_json and self._drops():
            tell(f"The microphone lost audio {self._drops()} time(s).")
        if self._source.failure:
            raise self._source.failure

    async def _hold_interview(self) -> None:
        async with AsyncExitStack() as stack:
            if not self._options.url:
                from madle.stream.engine import Engine
                from madle.stream.engine.runner import Runner

                options = self._options
                engine = Engine(options.model, max_streams=2, compute=options.compute, voice_model=options.voice_model)
                self._runner = await stack.enter_async_context(Runner(engine))
            stack.enter_context(system.stop_signals(self._interrupt, self._hang_up))
            self._has_keys = stack.enter_context(system.keyboard(self._press))
            await stack.enter_async_context(self._link_news() if self._options.as_json else self._screen())
            self._running = asyncio.create_task(self._interview.run())
            try:
                await self._running
            except asyncio.CancelledError:
                raise MadleError("stopped before there was a final result") from None
            finally:
                self._write_report()

    def _connect(self, **start: Any) -> Link:
        options = self._options
        if options.url is None:
            from madle.stream.client.local import LocalLink

            return LocalLink(self._runner, "f32le", **start)
        client = Client(options.url, "f32le", token=options.token, start_over=True, **start)
        if self._interview.ready:
            self._never_give_up(client)
        return client

    def _never_give_up(self, link: Link | None) -> None:
        """Once recording has begun, the audio may be nowhere else."""
        if isinstance(link, Client) and not self._options.repeatable:
            link.retry_seconds = math.inf

    def _on_message(self, message: Message) -> None:
        if message["type"] == "ready":
            self._never_give_up(self._interview.link)
        if self._options.as_json:
            self._output.write(json.dumps(message) + "\n")
            if self._output.lost and message["type"] == "final":
                tell(json.dumps(message))

    def _write_report(self) -> None:
        options, interview = self._options, self._interview
        if options.report and interview.ready and interview.results:
            from madle.results.report import About, write_report

            has_sample = interview.mode == "sample"
            about = About(
                recording=None if options.title == MICROPHONE else options.title,
                channel=self._source.channel,
                solo=interview.mode == "solo",
                first=interview.first,
                interviewer=has_sample and not interview.enrolled,
                sample=interview.enrolled if has_sample else None,
                date=self._began,
            )
            write_report(options.report, [interview.ready, *interview.results], options.label or options.title, about)

    def _give_up(self) -> None:
        self._leave = True
        if self._running:
            self._running.cancel()

    def _interrupt(self) -> None:
        """The first Ctrl-C asks for the final result, and the second gives up on it."""
        if self._source.stopped or not self._interview.ready or self._interview.final:
            self._give_up()
        self._source.stop()

    def _hang_up(self) -> None:
        """Nobody is watching any more. The report is written now too, since the system may not wait for the final."""
        if self._unattended or self._running is None or self._running.done():
            self._leave = True
            return
        self._unattended = self._leave = True
        self._source.stop()
        self._running.get_loop().call_later(UNATTENDED_SECONDS, self._give_up)
        with suppress(MadleError, OSError):  # the last attempt reports it
            self._write_report()

    def _press(self, key: str) -> None:
        interview = self._interview
        if key == system.CTRL_C:
            self._interrupt()
        elif not self._options.as_json:
            match key.lower():
                case "\n":
                    interview.finish_enrolment()
                case "e":
                    interview.toggle_enrolment()
                case "s":
                    interview.declare_solo()
                case "f":
                    interview.swap_first()
                case "p":
                    interview.paused = not interview.paused
                case "h":
                    self._hidden = not self._hidden

    @asynccontextmanager
    async def _link_news(self) -> AsyncIterator[None]:
        """With no screen, standard error says when the server is lost and found."""

        async def watch() -> None:
            was_down = False
            while True:
                await asyncio.sleep(1)
                problem = self._interview.link and self._interview.link.problem
                if self._interview.ready and bool(problem) != was_down:
                    was_down = not was_down
                    tell(f"Reconnecting, with the audio kept in memory ({problem})" if was_down else "Reconnected.")

        watching = asyncio.create_task(watch())
        try:
            yield
        finally:
            watching.cancel()

    @asynccontextmanager
    async def _screen(self) -> AsyncIterator[None]:
        from rich.console import Console
        from rich.live import Live

        from madle.stream.monitor.screen import draw

        console = Console(file=cast(IO[str], self._output))
        with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:

            def redraw() -> None:
                picture = draw(self._interview, self._options.title, self._hidden, self._has_keys, self._drops())
                live.update(picture, refresh=True)

            async def keep_drawing() -> None:
                while True:
                    redraw()
                    await asyncio.sleep(REDRAW_SECONDS)

            drawing = asyncio.create_task(keep_drawing()) if console.is_terminal else None
            try:
                yield
            finally:
                # The participant may still be looking.
                while self._hidden and self._interview.final and not self._leave:
                    await asyncio.sleep(REDRAW_SECONDS)
                if drawing:
                    drawing.cancel()
                redraw()
