"""Starting and stopping a server: its port, its signals, and its worker processes."""

import asyncio
import gc
import logging
import multiprocessing
import os
import resource
import signal
import socket
import ssl
import tempfile
from collections.abc import Callable, MutableSequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from madle.errors import MadleError
from madle.stream.server.options import ServerOptions

log = logging.getLogger("madle")


def run_server(options: ServerOptions) -> None:
    """Serve until SIGTERM or Ctrl-C. The port is claimed at once, but opens only when a worker can serve."""
    _tls(options)
    with suppress(ValueError, OSError):  # a default of 256 or 1,024 open files would cap the streams
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (65536 if most < 0 else most, most))
    bound = _bind(options.host, options.port, shared=False)
    port = bound.getsockname()[1]

    def announce() -> None:
        secure, host = ("s" if options.tls_cert else "", f"[{options.host}]" if ":" in options.host else options.host)
        log.info("serving ws%s://%s:%d/v1/stream, and the page at http%s://%s:%d/", *(secure, host, port) * 2)

    _start_logging()
    if options.workers == 1:
        _work(options, bound, None, 0, announce)
    else:
        bound.close()
        _supervise(options, port, announce)


def _start_logging() -> None:
    logging.basicConfig(format="%(asctime)s madle[%(process)d] %(message)s")
    log.setLevel(logging.INFO)


def _bind(host: str, port: int, shared: bool) -> socket.socket:
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
    try:
        bound.bind((host, port))
    except OSError as error:
        raise MadleError(
            f"cannot listen on {host}:{port} ({error.strerror}); choose another --host or --port"
        ) from None
    return bound


def _tls(options: ServerOptions) -> ssl.SSLContext | None:
    if options.tls_cert is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key)
    except OSError as error:
        raise MadleError(f"cannot load the TLS certificate and key ({error.strerror}); both must be PEM") from None
    return context


def _work(
    options: ServerOptions,
    bound: socket.socket,
    counts: MutableSequence[int] | None,
    worker: int,
    on_ready: Callable[[], None],
) -> None:
    gc.disable()  # importing torch makes a million objects that never die; looking through them is slow
    import uvloop

    from madle.stream.engine import Engine
    from madle.stream.server.server import Server

    engine = Engine(options.model, max_streams=options.max_streams, compute=options.compute)
    server = Server(engine, options, counts, worker)
    gc.freeze()
    gc.enable()

    async def serve() -> None:
        signals: asyncio.Queue[None] = asyncio.Queue()
        # Ctrl-C reaches the whole process group, and a supervisor passes it on as SIGTERM.
        for number in (signal.SIGTERM, signal.SIGINT) if counts is None else (signal.SIGTERM,):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
        async with server.listening(bound, _tls(options)):
            on_ready()
            await signals.get()
            ways_out = [asyncio.create_task(server.drain()), asyncio.create_task(signals.get())]
            await asyncio.wait(ways_out, return_when=asyncio.FIRST_COMPLETED)

    uvloop.run(serve())


def _child(options: ServerOptions, port: int, counts: Any, worker: int, report: Connection) -> None:
    from madle.support.parallel import end_with_parent

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent()
    _start_logging()
    try:
        _work(options, _bind(options.host, port, shared=True), counts, worker, lambda: report.send(None))
    except MadleError as error:
        report.send(error)


def _supervise(options: ServerOptions, port: int, announce: Callable[[], None]) -> None:
    """The kernel spreads connections over the workers. One that dies is replaced."""
    from prometheus_client import multiprocess

    context = multiprocessing.get_context("spawn")
    counts = context.RawArray("i", options.workers)
    running: dict[int, Any] = {}
    stopping = False

    def stop(*_: object) -> None:
        nonlocal stopping
        stopping = True
        for process in running.values():
            process.terminate()

    def launch(*workers: int) -> None:
        reports = []
        for worker in workers:
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=_child, args=(options, port, counts, worker, theirs), daemon=True)
            process.start()
            theirs.close()
            running[worker] = process
            reports.append(ours)
        for report in reports:
            try:
                failure = report.recv()
            except EOFError:
                failure = None if stopping else MadleError("a worker died as it started; try --workers 1 to see why")
            if failure:
                raise failure

    with tempfile.TemporaryDirectory(prefix="madle-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        launch(*range(options.workers))
        announce()
        while running:
            wait([process.sentinel for process in running.values()])
            for worker in [worker for worker, process in running.items() if not process.is_alive()]:
                multiprocess.mark_process_dead(running.pop(worker).pid, folder)
                counts[worker] = 0
                if not stopping:
                    log.warning("worker %d died, and is being replaced", worker)
                    launch(worker)
