"""Runs an engine in its own thread, and hands its messages to an event loop."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Self

import torch

from madle.errors import MadleError
from madle.results import messages
from madle.results.types import Error, Message, Result
from madle.stream.engine.engine import Engine, explained
from madle.stream.engine.handle import Stream

# A step costs much the same for one stream as for ten, so a busy engine waits to gather a batch.
GATHER_A_STREAM = 0.0005  # seconds
LONGEST_GATHER = 0.05
LONGEST_STEP = 60  # seconds, after which the engine counts as stuck


class Runner:
    """If the thread dies or sticks, `failure` is set for good, `on_failure` is called, and every stream is told."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.receivers: dict[Stream, Callable[[Message], None]] = {}
        self.on_latency: Callable[[float], None] = lambda seconds: None
        self.on_failure: Callable[[], None] = lambda: None
        self.failure: MadleError | None = None
        self._step_began: float | None = None
        self._woken = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        engine.on_wake = self._wake

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._thread.start()
        self._watching = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping = True
        self._woken.set()
        self._watching.cancel()
        if not self.failure:
            await asyncio.to_thread(self._thread.join, LONGEST_STEP)

    async def _watch(self) -> None:
        """It counts its own ticks, so that time in which the whole process was suspended is not counted."""
        seen, ticks = None, 0
        while ticks < LONGEST_STEP:
            await asyncio.sleep(1)
            step = self._step_began
            ticks = ticks + 1 if step is not None and step == seen else 0
            seen = step
        self._fail(MadleError(f"the engine has not moved for {LONGEST_STEP} s; please report it", "internal"))

    def _fail(self, cause: MadleError) -> None:
        self.failure = cause
        self.on_failure()
        for receive in list(self.receivers.values()):
            receive(messages.error(cause))

    def _wake(self) -> None:
        if not self._woken.is_set():
            self._woken.set()

    def _run(self) -> None:
        try:
            self._keep_stepping()
        except BaseException as cause:
            self._loop.call_soon_threadsafe(self._fail, explained(cause))

    def _keep_stepping(self) -> None:
        torch.set_num_threads(1)
        engine = self.engine
        while self._woken.wait() and not self._stopping:
            self._woken.clear()
            started = self._step_began = time.perf_counter()
            results = engine.step()
            self._step_began = None
            if results:
                self._loop.call_soon_threadsafe(self._deliver, results, engine.arrivals)
            if not engine.behind and len(engine.streams) > 1:
                gather = min(LONGEST_GATHER, GATHER_A_STREAM * len(engine.streams))
                time.sleep(max(0, started + gather - time.perf_counter()))
        engine.step()  # wipes the slots of streams that have just closed

    def _deliver(self, results: list[tuple[Stream, Result | Error]], arrivals: dict[Stream, float]) -> None:
        for stream, message in results:
            if receive := self.receivers.get(stream):
                receive(message)
                if message["type"] == "estimate" and stream in arrivals:
                    self.on_latency(time.perf_counter() - arrivals[stream])
