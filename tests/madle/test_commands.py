import csv
import json
import os
import shutil
import zipfile

import numpy as np
import pytest

from madle.support.files import ASSETS
from tests.processes import ROOT, refusal, run
from tests.speech import RATE, write_wav
from tests.streams import whole_pass

DEMO = ASSETS / "demo.opus"


def test_score_gives_every_file_a_line_and_goes_on_after_a_bad_one(tmp_path):
    (tmp_path / "bad.wav").write_text("hello")
    shutil.copy(DEMO, tmp_path / "=1+1.opus")
    paths = ["./bad.wav", "=1+1.opus", "missing.wav"]
    done = run("madle", "score", *paths, "--json", cwd=tmp_path, check=False)
    lines = list(map(json.loads, done.stdout.splitlines()))
    assert done.returncode == 1
    assert [(line["path"], "error" in line) for line in lines] == list(zip(paths, [True, False, True], strict=True))
    rows = list(csv.DictReader(run("madle", "score", *paths, "--csv", cwd=tmp_path, check=False).stdout.splitlines()))
    assert (rows[1]["path"], rows[1]["validated"], float(rows[1]["phq8"])) == ("'=1+1.opus", "false", lines[1]["phq8"])
    assert "Demonstration: not this person's PHQ-8" in run("madle", "score", DEMO).stdout


@pytest.mark.parametrize("kind", ["empty", "silence", "noise", "tone", "short", "floats as integers"])
def test_no_speech_gives_a_reason_and_no_number(kind, bundled, demo):
    samples = {
        "empty": np.zeros(0),
        "silence": np.zeros(30 * RATE),
        "noise": np.random.default_rng(0).normal(0, 0.1, 60 * RATE),
        "tone": 0.3 * np.sin(np.arange(60 * RATE) * 0.1),
        "short": demo[: 8 * RATE],
        "floats as integers": np.frombuffer(demo.tobytes(), "<i2") / 32768,
    }[kind]
    messages = whole_pass(bundled, samples.astype(np.float32), history=True)
    assert all(message.get("phq8") is None for message in messages)
    assert messages[-1]["reason"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("madle score a.wav --json --csv", "cannot go together"),
        ("madle score a.wav --model no.safetensors", "does not exist"),
        ("madle score a.wav --report taken.html", "--force"),
        ("madle score a.wav --report no/r.html", "cannot write"),
        ("madle info --model taken.html", "not a whole madle checkpoint"),
        ("madle corpus .", "holds no manifest"),
        ("madle train . --out m --set epochs", "NAME=VALUE"),
        ("madle ablate . --table IV", "no table IV"),
        ("madle-stream --fast", "Choose one"),
        ("madle-stream --demo --serve", "cannot go together"),
        ("madle-stream --demo --port 1", "does not go with"),
        ("madle-stream --demo --report taken.html", "--force"),
        ("madle-stream --demo --json --url http://127.0.0.1/", "ws://host:port"),
        ("madle-stream --file no.wav", "no.wav: cannot be read"),
        ("madle-stream --serve --host 0.0.0.0", "MADLE_TOKEN"),
    ],
)
def test_a_mistake_gets_one_line(command, cause, tmp_path):
    (tmp_path / "taken.html").write_text("mine")
    assert cause in refusal(*command.split(), cwd=tmp_path)
    assert (tmp_path / "taken.html").read_text() == "mine"


def test_an_interviewers_sample_leaves_the_files_own_clock(tmp_path, demo):
    from tests.speech import adult

    sample = write_wav(tmp_path / "interviewer.wav", adult(0)[: 12 * RATE])
    audio = write_wav(tmp_path / "talk.wav", np.concatenate([adult(0)[12 * RATE : 22 * RATE], demo[: 20 * RATE]]))
    scored = json.loads(run("madle", "score", audio, "--interviewer", sample, "--json").stdout)
    watched = json.loads(
        run("madle-stream", "--file", audio, "--fast", "--interviewer", sample, "--json").stdout.splitlines()[-1]
    )
    assert scored["audio_seconds"] == 30
    assert scored["speech"][0][0] == pytest.approx(10, abs=0.7)
    assert watched["speech"] == scored["speech"]
    assert watched["phq8"] == pytest.approx(scored["phq8"], abs=0.05)


def test_scoring_leaves_nothing_on_disk(tmp_path):
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    run("madle-stream", "--demo", "--fast", env=env, cwd=tmp_path)
    run("madle", "score", DEMO, env=env, cwd=tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and path.parent.name != "exports"] == []


def test_help_imports_nothing_slow():
    code = "import sys, madle.commands, madle.stream.command; print({'torch', 'numpy'} & set(sys.modules))"
    assert run("python", "-c", code).stdout == "set()\n"


def test_kernels_model_and_engine_import_without_audio_or_socket_packages():
    absent = ["av", "soxr", "websockets", "sounddevice", "onnx", "onnxruntime", "safetensors", "rich", "click"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import madle.stream.engine.engine; print('ok')"
    assert run("python", "-c", code).stdout == "ok\n"


def test_the_wheel_holds_everything_under_one_name_and_runs(tmp_path):
    source = tmp_path / "source"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info")
    shutil.copytree(ROOT, source, symlinks=True, ignore=ignored)
    wanted = {
        f"{'' if top == 'madle' else 'madle/'}{file.relative_to(source)}"
        for top in ("madle", "kernels", "stream")
        for file in (source / top).rglob("*")
        if file.is_file()
    }
    run("python", "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    wheel = zipfile.ZipFile(next(tmp_path.glob("*.whl")))
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted
    wheel.extractall(tmp_path / "site")
    code = "import madle.stream.command as c; assert '/site/madle/' in c.__file__; c.main()"
    done = run("python", "-c", code, "--demo", "--fast", "--json", cwd=tmp_path / "site")
    assert json.loads(done.stdout.splitlines()[-1])["phq8"] is not None
