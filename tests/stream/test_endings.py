"""However the monitor is ended, the interview keeps its result, or else its audio."""

import fcntl
import json
import os
import re
import shlex
import signal
import subprocess
import termios
import time
from contextlib import contextmanager, suppress

import numpy as np

from madle.audio.container import load_file
from madle.stream.client import Client
from madle.stream.monitor.monitor import Monitor, MonitorOptions
from madle.stream.monitor.sources import Source
from tests.processes import BIN, running, wait_until
from tests.relay import Relay
from tests.speech import RATE

MONITOR = shlex.quote(str(BIN / "madle-stream"))


class Terminal:
    """A pseudo-terminal in which a shell runs one command line."""

    def __init__(self, master, shell):
        self.master, self.shell, self._shown = master, shell, b""
        os.set_blocking(master, False)

    @property
    def text(self):
        with suppress(OSError):
            self._shown += os.read(self.master, 2**16)
        return self._shown.decode(errors="replace")

    def expect(self, pattern):
        wait_until(lambda: re.search(pattern, self.text))

    def type(self, keys):
        os.write(self.master, keys.encode())


@contextmanager
def terminal(line, folder):
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (40, 120))
    with running(
        ["sh", "-c", line],
        **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
        cwd=folder,
        env=os.environ | {"TERM": "xterm"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as shell:
        os.close(slave)
        try:
            yield Terminal(master, shell)
        finally:
            with suppress(OSError):
                os.killpg(shell.pid, signal.SIGKILL)


def test_closing_the_terminal_writes_the_report(server, tmp_path):
    report = tmp_path / "r.html"
    with terminal(f"{MONITOR} --demo --url {server.url} --report r.html; true", tmp_path) as window:
        window.expect(r"in 0:0[1-9] of audio")
        os.close(window.master)
        wait_until(lambda: report.exists() and '"type": "final"' in report.read_text())


def test_ctrl_c_spares_the_reader_of_the_json_and_prints_nothing_over_the_result(server, tmp_path):
    with terminal(f"{MONITOR} --demo --json --url {server.url} | tee log; stty -a", tmp_path) as window:
        window.expect('"status"')
        window.type("\x03")
        window.expect(r"intr = \^C")  # so the terminal is as it was
        assert json.loads((tmp_path / "log").read_text().splitlines()[-1])["type"] == "final"
        assert "leaked" not in window.text


def test_the_final_goes_to_standard_error_if_the_reader_is_gone(server):
    command = [BIN / "madle-stream", "--demo", "--json", "--url", server.url]
    with running(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as monitor:
        monitor.stdout.readline()
        monitor.stdout.close()
        assert json.loads(monitor.stderr.read())["type"] == "final"


def test_whoever_gives_up_on_a_lost_server_can_save_the_audio(server, demo, tmp_path):
    (tmp_path / "taken.wav").write_text("precious")
    with Relay(server.port) as relay, terminal(f"{MONITOR} --demo --url {relay.url}", tmp_path) as window:
        window.expect(r"in 0:0[1-9] of audio")
        relay.switch(None)
        window.expect(r"Reconnecting; 0:(0[3-9]|[1-5]\d) of audio is kept")
        window.type("\x03")
        window.expect("Ctrl-C give up")
        window.type("\x03")
        window.expect("Name a WAV file")
        window.type("\ntaken.wav\nkept\n")
        window.expect("stopped before there was a final result")
    kept = load_file(tmp_path / "kept.wav")
    assert len(kept) >= 3 * RATE
    np.testing.assert_allclose(kept, demo[: len(kept)].clip(-1, 1), atol=1e-4)
    assert (tmp_path / "taken.wav").read_text() == "precious"


def test_the_monitor_records_through_an_outage_longer_than_a_client_would_wait(server, demo, monkeypatch, capsys):
    monkeypatch.setitem(Client.__init__.__kwdefaults__, "retry_seconds", 0.05)
    with Relay(server.port) as relay:

        def chunks():
            relay.switch(None)
            yield from np.split(demo[: 80 * RATE], 80)  # more than a fast source may run ahead
            time.sleep(1)
            relay.switch(server.port)

        source = Source(chunks, on_stop=lambda: None)
        Monitor(source, MonitorOptions("", "solo", url=relay.url, as_json=True)).run()
    final = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (final["type"], final["audio_seconds"]) == ("final", 80)
