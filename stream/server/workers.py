"""Starting and stopping a server: its port, its signals, and the work of one process."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
from collections.abc import Callable, MutableSequence
from functools import partial
from multiprocessing.connection import Connection

from madle.errors import MadleError
from madle.stream.server.options import ServerOptions
from madle.stream.server.supervisor import Shared, Supervisor
from madle.support import system

log = logging.getLogger("madle")

STREAMS_A_WORKER, PRETRAINED_STREAMS_A_WORKER = 400, 100


def run_server(options: ServerOptions) -> None:
    """Serve until SIGTERM or Ctrl-C. The port is claimed at once, but opens only when a worker can serve."""
    _tls(options)
    bound = _bind(options.host, options.port, shared=False)
    port = bound.getsockname()[1]

    def announce() -> None:
        secure = "s" if options.tls_cert else ""
        address = f"[{options.host}]:{port}" if ":" in options.host else f"{options.host}:{port}"
        log.info("serving ws%s://%s/v1/stream, and the page at http%s://%s/", secure, address, secure, address)

    _start_logging()
    if options.workers == 1:
        _work(options, bound, announce)
    else:
        bound.close()
        Supervisor(partial(_child, options, port), options.workers, options.grace).run(announce)


def _start_logging() -> None:
    logging.basicConfig(format="%(asctime)s madle[%(process)d] %(message)s")
    log.setLevel(logging.INFO)


def _bind(host: str, port: int, shared: bool) -> socket.socket:
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    system.claim_port(bound, shared)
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
    context.num_tickets = 0  # a threaded client that reads one while it writes can lose its request
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key)
    except OSError as error:
        raise MadleError(f"cannot load the TLS certificate and key ({error.strerror}); both must be PEM") from None
    return context


def _work(
    options: ServerOptions,
    bound: socket.socket,
    on_ready: Callable[[], None],
    shared: Shared | None = None,
    worker: int = 0,
) -> None:
    gc.disable()  # importing torch makes a million objects that never die; looking through them is slow
    from madle.checkpoint import Checkpoint
    from madle.stream.engine import Engine
    from madle.stream.server.server import Server

    model = Checkpoint.load(options.model)
    fitting = PRETRAINED_STREAMS_A_WORKER if model.network.config.is_pretrained else STREAMS_A_WORKER
    max_streams = options.max_streams or fitting * options.workers
    engine = Engine(model, max_streams=max_streams, compute=options.compute, voice_model=options.voice_model)
    server = Server(engine, options, shared.streams if shared else None, worker)
    gc.freeze()
    gc.set_threshold(5000, 5, 5)  # above what one step makes and drops, which would otherwise be searched in vain
    gc.enable()

    async def serve() -> None:
        signals: asyncio.Queue[None] = asyncio.Queue()
        stop = server.on_failure = partial(signals.put_nowait, None)
        with system.stop_signals(stop, stop):
            async with server.listening(bound, _tls(options)):
                beating = asyncio.create_task(_beat(shared.beats, worker)) if shared else None
                on_ready()
                await signals.get()
                ways_out = [asyncio.create_task(server.drain()), asyncio.create_task(signals.get())]
                await asyncio.wait(ways_out, return_when=asyncio.FIRST_COMPLETED)
                if beating:
                    beating.cancel()

    system.run_server_loop(serve())
    if server.runner.failure:  # only a new process is sure to work
        raise server.runner.failure


async def _beat(beats: MutableSequence[int], worker: int) -> None:
    while True:
        beats[worker] += 1
        await asyncio.sleep(0.5)


def _child(options: ServerOptions, port: int, shared: Shared, worker: int, report: Connection) -> None:
    from madle.support.parallel import end_with_parent

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent()
    _start_logging()
    try:
        _work(options, _bind(options.host, port, shared=True), lambda: report.send(None), shared, worker)
    except MadleError as error:
        report.send(error)
