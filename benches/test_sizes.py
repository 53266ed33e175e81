"""Every way through a recording, with both encoders, on a usual interview and on one ten times as long."""

import subprocess
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from madle.checkpoint import BUNDLED
from tests.processes import BIN, running
from tests.real import unseen_conversations
from tests.speech import RATE, write_wav

MINUTES = (15, 150)
FIRST = "--first interviewer"
WITH_A_MODEL = {
    "`madle score`": f"madle score FILE {FIRST} --model MODEL",
    "`madle score --report`": f"madle score FILE {FIRST} --model MODEL --report OUT.html --force",
    "`madle-stream --file --fast --json`": f"madle-stream --file FILE --fast --json {FIRST} --model MODEL",
}
WITHOUT = {
    "`madle features`": f"madle features FILE {FIRST}",
    "`madle turns`": f"madle turns FILE {FIRST} --out OUT.rttm --force",
}
CASES = [
    *((f"{name}, {encoder}", line) for name, line in WITH_A_MODEL.items() for encoder in ("Mel", "Whisper-tiny")),
    *WITHOUT.items(),
]


@pytest.fixture(scope="module")
def interviews(tmp_path_factory):
    folder, [talk] = tmp_path_factory.mktemp("interviews"), unseen_conversations(1)
    return [write_wav(folder / f"{minutes}.wav", np.resize(talk.audio, 60 * minutes * RATE)) for minutes in MINUTES]


def cost(command, folder):
    """Seconds of CPU, start-up included, and the peak of resident megabytes."""
    seconds = peak = 0
    with running(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as started:
        process = psutil.Process(started.pid)
        while started.poll() is None:
            with suppress(psutil.Error):
                seconds, peak = sum(process.cpu_times()[:2]), max(peak, process.memory_info().rss / 1e6)
            time.sleep(0.05)
        assert started.returncode == 0
    return seconds, peak


@pytest.mark.parametrize(("name", "line"), CASES, ids=[name for name, _ in CASES])
def test_ten_times_the_usual_size(benchmark, report, interviews, pretrained_file, tmp_path, name, line):
    def costs():
        program, *words = line.split()
        model = pretrained_file if "Whisper" in name else BUNDLED
        filled = [[{"FILE": file, "MODEL": model}.get(word, word) for word in words] for file in interviews]
        return [cost([BIN / program, *arguments], tmp_path) for arguments in filled]

    found = zip(MINUTES, benchmark.pedantic(costs, rounds=1), strict=True)
    report(name, "; ".join(f"{minutes} min: {seconds:.1f} s, {peak:.0f} MB" for minutes, (seconds, peak) in found))
