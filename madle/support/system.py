"""What POSIX and Windows do differently: signals, the keyboard, ports and the event loop."""

import asyncio
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

CTRL_C = "\x03"
SHARES_PORTS = sys.platform == "linux"  # only its kernel spreads one port's connections over processes

Action = Callable[[], None]

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    _CONSOLE_CLOSED = 2  # events below it are Ctrl-C and Ctrl-Break
    _CLOSING_SECONDS = 5  # what Windows grants a program whose console has closed
    _PROCESSED_INPUT = 1  # the console mode in which Ctrl-C is a signal
    _KEY_POLL_SECONDS = 0.05

    @contextmanager
    def stop_signals(on_stop: Action, on_hang_up: Action) -> Iterator[None]:
        loop = asyncio.get_running_loop()

        def handle(event: int) -> bool:
            loop.call_soon_threadsafe(on_stop if event < _CONSOLE_CLOSED else on_hang_up)
            if event >= _CONSOLE_CLOSED:
                time.sleep(_CLOSING_SECONDS)  # the process is ended as soon as this thread returns
            return True

        handler = ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)(handle)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)

    @contextmanager
    def keyboard(on_key: Callable[[str], None]) -> Iterator[bool]:
        kernel, mode = ctypes.windll.kernel32, wintypes.DWORD()
        console = wintypes.HANDLE(msvcrt.get_osfhandle(0))
        if not kernel.GetConsoleMode(console, ctypes.byref(mode)):
            yield False
            return

        async def poll() -> None:
            # Wine's console passes on no key until it has been looked into.
            kernel.PeekConsoleInputW(console, ctypes.create_string_buffer(32), 1, ctypes.byref(wintypes.DWORD()))
            while True:
                while msvcrt.kbhit():
                    key = msvcrt.getwch()
                    if key in "\x00\xe0":  # an arrow or function key, whose second half looks like a letter
                        msvcrt.getwch()
                    else:
                        on_key(key.replace("\r", "\n"))
                await asyncio.sleep(_KEY_POLL_SECONDS)

        kernel.SetConsoleMode(console, mode.value & ~_PROCESSED_INPUT)
        polling = asyncio.create_task(poll())
        try:
            yield True
        finally:
            polling.cancel()
            kernel.SetConsoleMode(console, mode.value)

    def claim_port(bound: socket.socket, shared: bool) -> None:
        """Here SO_REUSEADDR would let a second program take the port over."""
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)

    def run_server_loop(main: Coroutine[Any, Any, None]) -> None:
        asyncio.run(main)

else:
    import multiprocessing
    import resource
    import termios
    import tty

    @contextmanager
    def stop_signals(on_stop: Action, on_hang_up: Action) -> Iterator[None]:
        """Call back on the running loop for Ctrl-C or SIGTERM, and when the terminal closes."""
        loop = asyncio.get_running_loop()
        actions = {signal.SIGINT: on_stop, signal.SIGTERM: on_stop, signal.SIGHUP: on_hang_up}
        if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:  # under nohup
            del actions[signal.SIGHUP]
        if multiprocessing.parent_process():  # a terminal signals the parent too, which passes it on as SIGTERM
            actions = {signal.SIGTERM: on_stop}
        for number, action in actions.items():
            loop.add_signal_handler(number, action)
        try:
            yield
        finally:
            for number in actions:
                loop.remove_signal_handler(number)

    @contextmanager
    def keyboard(on_key: Callable[[str], None]) -> Iterator[bool]:
        """Give each key to `on_key` on the running loop, if standard input is a terminal that is ours. Says whether.

        Ctrl-C comes as a key too. As a signal it would also end the programs that read our output.
        """
        if not os.isatty(0) or not _in_foreground():
            yield False
            return
        loop, before = asyncio.get_running_loop(), termios.tcgetattr(0)
        disabled = bytes([os.fpathconf(0, "PC_VDISABLE")])
        if before[tty.CC][termios.VINTR] == disabled:  # another monitor has this terminal
            yield False
            return

        def read() -> None:
            try:
                keys = os.read(0, 16)
            except OSError:
                keys = b""
            if not keys:  # the terminal has closed
                loop.remove_reader(0)
            for key in keys.decode("latin-1"):
                on_key(key)

        tty.setcbreak(0)
        mode = termios.tcgetattr(0)
        mode[tty.CC][termios.VINTR] = disabled
        termios.tcsetattr(0, termios.TCSANOW, mode)
        loop.add_reader(0, read)
        try:
            yield True
        finally:
            loop.remove_reader(0)
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSAFLUSH, before)

    def _in_foreground() -> bool:
        try:
            return os.tcgetpgrp(0) == os.getpgrp()
        except OSError:  # not our controlling terminal
            return False

    def claim_port(bound: socket.socket, shared: bool) -> None:
        """Call before `bind`. A restarted server gets its port back at once."""
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)

    def run_server_loop(main: Coroutine[Any, Any, None]) -> None:
        import uvloop

        with suppress(ValueError, OSError):  # a default of 256 or 1,024 open files would cap the streams
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            wanted = most if sys.platform == "linux" and most > 0 else 10240  # macOS refuses its own "unlimited"
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
        uvloop.run(main)
