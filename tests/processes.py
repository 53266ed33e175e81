"""The installed commands, and servers on loopback, as processes."""

import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def run(name, *arguments, check=True, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)  # or a monitor would take the terminal of `pytest -s`
    done = subprocess.run([BIN / name, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


def refusal(name, *arguments, **options):
    """The one line that a user's mistake must give."""
    done = run(name, *arguments, check=False, **options)
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, **options):
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Served:
    def __init__(self, port, process=None):
        self.port, self.process = port, process
        self.url = f"ws://127.0.0.1:{port}/v1/stream"

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://127.0.0.1:{self.port}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def workers(self):
        """The child processes that listen. One may die while it is being asked."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if any(link.status == "LISTEN" for link in child.net_connections()):
                    found.append(child)
        return found

    def metric(self, name):
        lines = self.get("/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


@contextmanager
def serving(*arguments, port=None, core=None, command=(BIN / "madle-stream", "--serve"), **options):
    port = port or free_port()
    pin = None if core is None else lambda: os.sched_setaffinity(0, {core})
    with running([*command, "--port", port, *arguments], preexec_fn=pin, **options) as process:
        wait_until(lambda: process.poll() is not None or is_open(port), 300)
        assert process.poll() is None, "the server did not start"
        yield Served(port, process)


@asynccontextmanager
async def in_process(model, **options):
    """A server on the running loop, so that a test can reach into it."""
    from madle.stream.engine import Engine
    from madle.stream.server.options import ServerOptions
    from madle.stream.server.server import Server

    with socket.create_server(("127.0.0.1", 0)) as bound:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        async with Server(Engine(model, max_streams=4), ServerOptions(**options)).listening(bound):
            yield Served(bound.getsockname()[1])


@contextmanager
def haproxy(first, second):
    port = free_port()
    ports = {"MADLE_BIND": port, "MADLE_SERVER_1": first.port, "MADLE_SERVER_2": second.port}
    env = os.environ | {name: f"127.0.0.1:{number}" for name, number in ports.items()}
    env["PATH"] += ":/usr/sbin"
    with running(["haproxy", "-db", "-f", ROOT / "deploy/haproxy.cfg"], env=env) as process:
        wait_until(lambda: is_open(port))
        yield Served(port, process)
