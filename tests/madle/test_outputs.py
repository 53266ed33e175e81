"""What the commands say and write: notes are told, results survive, and no output replaces an input."""

import csv
import errno
import json
import os
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from madle.commands.score import score
from madle.errors import MadleError
from tests.processes import BIN, refusal, running, wait_until
from tests.speech import RATE, adult, encoded, write_wav


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "a.wav", adult(0)[: 20 * RATE])
    (tmp_path / "turns.csv").write_text("start,end,speaker\n0,18,Participant\n9,3,Participant\n18,90,Participant\n")
    (tmp_path / "list.csv").write_text("path,score,turns\na.wav,3,turns.csv\n")
    return tmp_path


def invoke(arguments):
    return CliRunner().invoke(score, arguments.split())


def test_score_tells_its_corrections_in_every_form(folder):
    told = ["skipped rows that run backwards (1)", "cut turns that run past the end of the audio (1)"]
    assert invoke("a.wav --turns turns.csv").stderr.splitlines()[:2] == [f"Corrected: a.wav: {text}" for text in told]
    assert json.loads(invoke("a.wav --turns turns.csv --json").stdout)["notes"] == told
    (row,) = csv.DictReader(invoke("a.wav --turns turns.csv --csv").stdout.splitlines())
    assert row["notes"].split(" | ") == told


def test_score_tells_of_damage_and_takes_a_track(folder):
    data = encoded(adult(0)[: 20 * RATE], "mp3", "libmp3lame")
    (folder / "hole.mp3").write_bytes(data[:9000] + bytes(2048) + data[11048:])
    assert "damaged" in invoke("hole.mp3 --track 0").stderr
    assert "no track 1" in invoke("hole.mp3 --track 1").stderr


@pytest.mark.parametrize(
    "arguments", ["--report a.wav", "--report ./link.html", "--turns turns.csv --report turns.csv"]
)
def test_a_report_may_not_replace_an_input(arguments, folder):
    os.link("a.wav", "link.html")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    error = invoke(f"a.wav {arguments} --force").exception
    assert isinstance(error, MadleError)
    assert "is an input" in str(error)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    "command",
    [
        "madle train . --out manifest.csv",
        "madle train list.csv --out a.wav",
        "madle eval list.csv --report turns.csv",
        "madle eval list.csv --report new --out new",
        "madle calibrate list.csv --model a.wav --out a.wav",
        "madle score - --report a.wav",
        "madle-stream --file a.wav --report a.wav",
    ],
)
def test_no_command_replaces_an_input(command, folder):
    os.link("list.csv", "manifest.csv")
    with open("a.wav", "rb") as recording:
        assert "is an input or another output" in refusal(*command.split(), "--force", stdin=recording)


def test_a_full_disk_loses_the_report_but_not_the_score(folder, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    (folder / "r.html").write_text("the old one")
    monkeypatch.setattr(Path, "write_text", full)
    done = invoke("a.wav --json --report r.html --force")
    assert json.loads(done.stdout)["phq8"] is not None
    assert done.exception.filename == "r.html"
    assert [path.read_text() for path in folder.glob("*.html")] == ["the old one"]


def test_a_finished_row_is_written_while_the_next_file_is_read(folder):
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    command = [BIN / "madle", "score", "a.wav", "-", "--csv"]
    with open("out.csv", "w") as out, running(command, stdin=subprocess.PIPE, stdout=out, env=buffered):
        wait_until(lambda: (folder / "out.csv").read_text().count("\n") == 2)
    (row,) = csv.DictReader((folder / "out.csv").read_text().splitlines())
    assert 0 <= float(row["phq8"]) <= 24
