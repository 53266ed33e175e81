"""Where the recordings are heard: in this process, in a pool of processes, or on a Dask cluster.

All three give their outcomes in the order of the recordings.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, Generic, TypeVar

from madle.cohort.inputs import Hearing
from madle.cohort.tasks import About, Outcome, Task
from madle.errors import MadleError
from madle.support.parallel import cores, workers

BYTES_A_WORKER = 1_000_000  # less is heard sooner than another process starts
AHEAD_A_WORKER = 64  # recordings begun past the one that is awaited, so that a long one leaves no worker idle
AHEAD_ON_CLUSTER = 2048
KILLED = "its worker was killed, perhaps for lack of memory; try it alone"

T = TypeVar("T")


class Here(ExitStack, Generic[About, Outcome]):
    def __init__(self, task: Task[About, Outcome]) -> None:
        super().__init__()
        self._task = task

    def start(self) -> About:
        return self._task.start()

    def outcomes(self, hearings: Iterable[Hearing]) -> Iterator[Outcome | MadleError]:
        return map(self._task, hearings)


class Pool(Here[About, Outcome]):
    """A process that dies takes the whole pool with it, so a new one is opened."""

    def __init__(self, task: Task[About, Outcome], count: int) -> None:
        super().__init__(replace(task, threads=1))
        self._count = count

    def start(self) -> About:
        self._open()
        starts = [self._pool.submit(self._task.start) for _ in range(self._count)]  # so that all load at once
        try:
            return starts[0].result()
        except BrokenProcessPool:
            raise MadleError("a worker was killed as it started; give fewer --jobs, to use less memory") from None

    def outcomes(self, hearings: Iterable[Hearing]) -> Iterator[Outcome | MadleError]:
        futures: dict[int, tuple[Hearing, Future[Outcome | MadleError]]] = {}

        def begun() -> Iterator[int]:
            for number, hearing in enumerate(hearings):
                futures[number] = hearing, self._submit(hearing)
                yield number

        for number in ahead(begun(), AHEAD_A_WORKER * self._count):
            hearing, future = futures.pop(number)
            if not _is_broken(future):
                yield future.result()
                continue
            yield self._alone(hearing)
            for later, (hearing, future) in futures.items():
                if _is_broken(future):
                    futures[later] = hearing, self._submit(hearing)

    def _open(self) -> None:
        self.close()
        self._pool = self.enter_context(workers(self._count, self._count))

    def _submit(self, hearing: Hearing) -> Future[Outcome | MadleError]:
        try:
            return self._pool.submit(self._task, hearing)
        except BrokenProcessPool as error:
            failed: Future[Outcome | MadleError] = Future()
            failed.set_exception(error)
            return failed

    def _alone(self, hearing: Hearing) -> Outcome | MadleError:
        """With nothing else running, a recording whose worker dies is itself the cause."""
        self._open()
        if not _is_broken(future := self._submit(hearing)):
            return future.result()
        self._open()
        return MadleError(KILLED, "internal")


class Cluster(Here[About, Outcome]):
    """Its workers must see the files under the same paths. Dask hands a dead worker's recording to another."""

    def __init__(self, task: Task[About, Outcome], address: str) -> None:
        super().__init__(replace(task.absolute(), threads=1))
        self._address = address

    def start(self) -> About:
        from madle.support.cluster import connect

        self._client = self.enter_context(connect(self._address))
        about = self._result(self._client.submit(self._task.start, pure=False))
        if isinstance(about, MadleError):
            raise MadleError("the cluster's workers die as they load the model; give them 2 GB each")
        return about  # type: ignore[no-any-return]

    def outcomes(self, hearings: Iterable[Hearing]) -> Iterator[Outcome | MadleError]:
        from distributed.client import ClosedClientError

        futures = (self._client.submit(self._task.__call__, own.absolute(), pure=False) for own in hearings)
        try:
            yield from map(self._result, ahead(futures, AHEAD_ON_CLUSTER))
        except ClosedClientError:
            raise self._lost() from None

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            return MadleError(KILLED, "internal")
        except CancelledError:
            raise self._lost() from None

    def _lost(self) -> MadleError:
        return MadleError(f"lost the Dask scheduler at {self._address}; the rows so far are complete")


def choose_workers(
    task: Task[About, Outcome], hearings: Sequence[Hearing], jobs: int | None, scheduler: str | None
) -> Here[About, Outcome]:
    is_piped = any(hearing.is_piped for hearing in hearings)
    if scheduler and is_piped:
        raise MadleError("a cluster cannot read a pipe; save it to a file that its workers can see")
    if scheduler:
        return Cluster(task, scheduler)
    count = min(len(hearings), jobs or min(cores(), 1 + _total_bytes(hearings) // BYTES_A_WORKER))
    if count > 1 and not is_piped:
        return Pool(task, count)
    return Here(replace(task, threads=jobs and min(jobs, cores())))


def ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """The same items, each given only after `count` later ones have been drawn."""
    drawn: deque[T] = deque()
    for item in items:
        drawn.append(item)
        if len(drawn) > count:
            yield drawn.popleft()
    while drawn:
        yield drawn.popleft()


def _is_broken(future: Future[Any]) -> bool:
    return isinstance(future.exception(), BrokenProcessPool)


def _total_bytes(hearings: Iterable[Hearing]) -> int:
    total = 0
    for hearing in hearings:
        with suppress(OSError, ValueError):  # its worker will say what is wrong
            total += os.path.getsize(hearing.path)
    return total
