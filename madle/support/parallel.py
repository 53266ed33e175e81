"""Worker processes that share the cores, and that end when their parent does."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

MOST_WORKERS = 4  # each holds its own torch, about 0.8 GB while it trains


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def progress_bar(transient: bool = False) -> "Progress":
    """A `transient` one is wiped when it stops."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console = Console(stderr=True)
    return Progress(*columns, console=console, refresh_per_second=2, redirect_stdout=False, transient=transient)


def end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _prepare(threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent()
    os.environ["OMP_NUM_THREADS"] = str(threads)  # read when torch is imported
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")


@contextmanager
def workers(tasks: int, wanted: int | None = None) -> Iterator[Executor]:
    """A pool for so many tasks. If the block fails, running tasks are ended and not awaited."""
    count = max(1, min(tasks, wanted or min(cores(), MOST_WORKERS)))
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(count, context, _prepare, (max(1, cores() // count),)) as pool:
        try:
            yield pool
        except BaseException:
            for process in set(multiprocessing.active_children()) - others:
                process.kill()
            raise
