"""Plant mistakes in a copy of the source, one at a time, and check that tests catch each: python -m tests.mutants"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Mutant(NamedTuple):
    file: str
    right: str
    wrong: str
    tests: str  # the file that must fail


FORMAT_1, MODEL, FRONT_END = (f"tests/madle/test_{name}.py" for name in ("format1", "model", "front_end"))
CALIBRATION, PROTOCOL = "tests/madle/test_calibration.py", "tests/stream/test_session.py"
STATISTICS, COLUMNS = (f"tests/madle/test_{name}.py" for name in ("statistics", "columns"))
MUTANTS = [
    Mutant("madle/model/encoders/netvlad.py", "shares @ frames - shares", "shares @ frames + shares", MODEL),
    Mutant("madle/model/memory.py", ">= filled[", "> filled[", FORMAT_1),
    Mutant("madle/model/state.py", "(seen - 1) % EARLIER", "seen % EARLIER", MODEL),
    Mutant("madle/model/banks.py", "seen[:, None] - age", "0 * age", FORMAT_1),
    Mutant("madle/model/tally.py", "(1 - share) * score", "share * score", MODEL),
    Mutant("madle/results/narrator.py", "self._spans[segment]", "self._spans[0]", FORMAT_1),
    Mutant("madle/listening/segments.py", "LEVEL_SEGMENTS = 30", "LEVEL_SEGMENTS = 3", FORMAT_1),
    Mutant("madle/listening/listener.py", "SPEECH_OFF if self._is_speaking else SPEECH_ON", "SPEECH_ON", FORMAT_1),
    Mutant("madle/listening/measures.py", "silence >= SHORTEST_PAUSE", "silence > SHORTEST_PAUSE", FORMAT_1),
    Mutant("madle/listening/pitch.py", "SHORTEST_LAG = float(LAGS[1])", "SHORTEST_LAG = float(LAGS[0])", FORMAT_1),
    Mutant("madle/listening/detector.py", "steps[..., -MARGIN - 1 : -1]", "steps[..., -MARGIN:]", FRONT_END),
    Mutant(
        "madle/evidence/calibration.py",
        "(len(set(speakers)) + 1) * COVERAGE",
        "len(set(speakers)) * COVERAGE",
        CALIBRATION,
    ),
    Mutant("madle/evidence/calibration.py", "max(measured, default", "min(measured, default", CALIBRATION),
    Mutant("madle/evidence/verdict.py", "self.least_gain > 0", "self.most_gain > 0", CALIBRATION),
    Mutant("madle/evidence/change.py", "for key in sorted(visits)", "for key in visits", STATISTICS),
    Mutant("madle/evidence/verdict.py", "NO_CHANGE, 0.0)", "NO_CHANGE, 5.0)", STATISTICS),
    Mutant("madle/training/metrics.py", "covariance / variance", "variance / covariance", STATISTICS),
    Mutant("madle/corpora/people.py", "    if repeating:", "    if False:", COLUMNS),
    Mutant("madle/evidence/familiarity.py", "self._sum) - self._squares)", "self._sum) + self._squares)", CALIBRATION),
    Mutant("madle/results/narrator.py", "SEVERITY_SECONDS and not flags", "SEVERITY_SECONDS", CALIBRATION),
    Mutant("madle/support/tokens.py", "if hmac.compare_digest", "if not hmac.compare_digest", PROTOCOL),
    Mutant("stream/server/protocol.py", "if self.ended:", "if False:", PROTOCOL),
    Mutant("stream/server/session.py", '["audio_seconds"] <=', '["audio_seconds"] <', PROTOCOL),
]


def is_caught(mutant, copy):
    path = copy / mutant.file
    source = path.read_text(encoding="utf-8")
    assert mutant.right in source, f"{mutant.file} no longer holds {mutant.right!r}"
    path.write_text(source.replace(mutant.right, mutant.wrong), encoding="utf-8")
    env = os.environ | {"PYTHONPATH": str(copy), "PYTHONDONTWRITEBYTECODE": "1", "MADLE_DATA": str(copy / "none")}
    done = subprocess.run([sys.executable, "-m", "pytest", "-x", mutant.tests], cwd=copy, env=env, capture_output=True)
    path.write_text(source, encoding="utf-8")
    return done.returncode == 1  # a test failed; other codes mean that none could run


def main(*only):
    """`only` are parts of the names of the files to plant mistakes in."""
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(ROOT, Path(folder) / "copy", True, shutil.ignore_patterns(".*", "__pycache__"))
        for mutant in MUTANTS:
            if not only or any(part in mutant.file for part in only):
                caught = is_caught(mutant, copy)
                missed += not caught
                print("caught" if caught else "MISSED", f"{mutant.file}: {mutant.wrong}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main(*sys.argv[1:])
