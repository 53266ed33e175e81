"""Keeps a server's worker processes running. The kernel spreads the connections over them."""

import logging
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable, MutableSequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, cast

from madle.errors import MadleError

log = logging.getLogger("madle")

TICK_SECONDS = 0.1
LONGEST_SILENCE = 10.0  # seconds without a heartbeat, after which a worker is killed
LONGEST_RESTART = 300.0
LONGEST_PAUSE = 30.0  # between attempts to start a worker
CLOSING_SECONDS = 5.0  # for a worker to close its connections, after the grace time


class Shared(NamedTuple):
    """Memory that all the processes see. Each worker writes its own place in each array."""

    streams: MutableSequence[int]
    beats: MutableSequence[int]


@dataclass
class Worker:
    number: int
    process: BaseProcess | None = None
    report: Any = None  # a pipe that brings None once the worker serves, or the MadleError that stopped it
    serving: bool = False
    failure: MadleError | None = None
    beats: int = 0
    silent_for: float = 0.0
    start_at: float = 0.0
    pause: float = 0.0


class Supervisor:
    """Runs `work(shared, number, report)` in each process. It never waits for one of them, since that may be stuck."""

    def __init__(self, work: Callable[[Shared, int, Any], None], count: int, grace: float) -> None:
        self._work, self._grace = work, grace
        self._context = multiprocessing.get_context("spawn")
        self._shared = Shared(*(cast(MutableSequence[int], self._context.RawArray("q", count)) for _ in Shared._fields))
        self._workers = [Worker(number) for number in range(count)]
        self._announced = False
        self._stop_by: float | None = None

    def run(self, announce: Callable[[], None]) -> None:
        with tempfile.TemporaryDirectory(prefix="madle-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            signal.signal(signal.SIGTERM, self._stop)
            signal.signal(signal.SIGINT, self._stop)
            try:
                while self._stop_by is None or (self._processes and time.monotonic() < self._stop_by):
                    for worker in self._workers:
                        self._tend(worker)
                    if not self._announced and all(worker.serving for worker in self._workers):
                        self._announced = True
                        announce()
                    time.sleep(TICK_SECONDS)
            finally:
                for process in self._processes:
                    process.kill()
                    process.join()

    @property
    def _processes(self) -> list[BaseProcess]:
        return [worker.process for worker in self._workers if worker.process]

    def _stop(self, *_: object) -> None:
        """The first signal starts the workers' grace time, and a second one ends it."""
        grace = self._grace if self._stop_by is None else 0
        self._stop_by = time.monotonic() + grace + CLOSING_SECONDS
        for process in self._processes:
            process.terminate()

    def _tend(self, worker: Worker) -> None:
        if worker.process is None:
            if self._stop_by is None and time.monotonic() >= worker.start_at:
                self._start(worker)
            return
        alive = worker.process.is_alive()  # asked first, so that a dead worker's last report is read below
        with suppress(EOFError):
            while worker.report.poll():
                worker.failure = worker.report.recv()
                worker.serving = worker.serving or worker.failure is None
        if not alive:
            self._bury(worker, worker.process)
        elif self._is_stuck(worker):
            log.warning("worker %d does not answer, and is killed", worker.number)
            worker.process.kill()

    def _start(self, worker: Worker) -> None:
        worker.serving, worker.failure, worker.silent_for = False, None, 0.0
        try:
            worker.report, theirs = self._context.Pipe(duplex=False)
            with theirs:
                process = self._context.Process(target=self._work, args=(self._shared, worker.number, theirs))
                process.start()
        except OSError as error:
            worker.failure = MadleError(f"cannot start a process ({error.strerror})")
            self._plan_restart(worker)
        else:
            worker.process = process

    def _is_stuck(self, worker: Worker) -> bool:
        """Silence is counted in our own ticks, so that time in which the whole server was suspended is not."""
        beats = self._shared.beats[worker.number]
        worker.silent_for = worker.silent_for + TICK_SECONDS if beats == worker.beats else 0.0
        worker.beats = beats
        if worker.serving:
            return worker.silent_for > LONGEST_SILENCE
        return self._announced and worker.silent_for > LONGEST_RESTART

    def _bury(self, worker: Worker, process: BaseProcess) -> None:
        from prometheus_client import multiprocess

        multiprocess.mark_process_dead(process.pid)
        self._shared.streams[worker.number] = 0
        worker.process = None
        worker.report.close()
        if self._stop_by is None:
            self._plan_restart(worker)

    def _plan_restart(self, worker: Worker) -> None:
        if worker.serving:
            worker.pause = 0.0
            log.warning("worker %d died, and is being replaced", worker.number)
        else:
            failure = worker.failure or MadleError("a worker died as it started; try --workers 1 to see why")
            if not self._announced:
                raise failure
            worker.pause = min(LONGEST_PAUSE, max(1.0, 2 * worker.pause))
            log.warning("worker %d did not start (%s); trying again in %g s", worker.number, failure, worker.pause)
        worker.serving, worker.start_at = False, time.monotonic() + worker.pause
