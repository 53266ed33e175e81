"""Runs an engine in its own thread, and hands its messages to an event loop."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Self

import torch

from madle.results.messages import Message
from madle.stream.engine.engine import Engine
from madle.stream.engine.handle import Stream

# A step costs much the same for one stream as for ten, so a busy engine waits to gather a batch.
GATHER_A_STREAM = 0.0005  # seconds
LONGEST_GATHER = 0.05


class Runner:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.receivers: dict[Stream, Callable[[Message], None]] = {}
        self.on_latency: Callable[[float], None] = lambda seconds: None
        self._woken = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        engine.on_wake = self._wake

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping = True
        self._woken.set()
        await asyncio.to_thread(self._thread.join)

    def _wake(self) -> None:
        if not self._woken.is_set():
            self._woken.set()

    def _run(self) -> None:
        torch.set_num_threads(1)
        engine = self.engine
        while self._woken.wait() and not self._stopping:
            self._woken.clear()
            started = time.perf_counter()
            if results := engine.step():
                self._loop.call_soon_threadsafe(self._deliver, results, engine.arrivals)
            if not engine.behind and len(engine.streams) > 1:
                gather = min(LONGEST_GATHER, GATHER_A_STREAM * len(engine.streams))
                time.sleep(max(0, started + gather - time.perf_counter()))
        engine.step()  # wipes the slots of streams that have just closed

    def _deliver(self, results: list[tuple[Stream, Message]], arrivals: dict[Stream, float]) -> None:
        for stream, message in results:
            if receive := self.receivers.get(stream):
                receive(message)
                if message["type"] == "estimate" and stream in arrivals:
                    self.on_latency(time.perf_counter() - arrivals[stream])
