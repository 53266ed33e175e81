"""Exports, features and runs are kept only for the code that made them."""

import os
import shutil

import pytest
import torch

from madle.support.export import exported
from tests.processes import ROOT, run
from tests.speech import control, write_manifest


class InPlace(torch.nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        y += x
        return y


class Branching(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) * (2 if len(x) == 2 else 3)


def examples(size):
    return [torch.randn(size, 4)]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MADLE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def assert_exports(module):
    stage = exported(module, "forward", examples)
    for size in (1, 7):
        [x] = examples(size)
        torch.testing.assert_close(stage(x)[0], module(x))


def test_one_export_serves_any_weights_at_any_batch_size(cache):
    assert_exports(InPlace(4, 4))
    [entry] = (cache / "exports").iterdir()
    written = entry.stat().st_mtime_ns
    assert_exports(InPlace(4, 4))
    assert entry.stat().st_mtime_ns == written


def test_a_damaged_export_is_made_again_and_no_cache_is_needed(cache, monkeypatch):
    assert_exports(InPlace(4, 4))
    [entry] = (cache / "exports").iterdir()
    entry.write_bytes(bytes(entry.stat().st_size))
    assert_exports(InPlace(4, 4))
    monkeypatch.setenv("MADLE_CACHE", str(entry / "not a folder"))
    assert_exports(InPlace(4, 4))


def test_an_export_that_differs_from_pytorch_is_refused(cache):
    with pytest.raises(AssertionError, match="not close"):
        exported(Branching(4, 4), "forward", examples)
    assert not list((cache / "exports").iterdir())


def test_a_study_is_run_again_after_its_code_changes(tmp_path, cache):
    shutil.copytree(ROOT / "madle", tmp_path / "madle", ignore=shutil.ignore_patterns("stream", "__pycache__"))
    corpus = write_manifest(tmp_path, control("train")[:5])
    settings = [f"--set={setting}" for setting in ("epochs=1", "layers=1", "longest_crop=10")]
    command = ["-c", "from madle.commands import main; main()", "ablate", corpus, "--table=IX", "--seeds=1", "--force"]

    def study():
        return run("python", *command, *settings, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})

    def edit(file, old, new):
        path = tmp_path / "madle" / file
        assert old in path.read_text(encoding="utf-8")
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")

    first = study()
    edit("listening/spectra.py", "FLOOR = 1e-5", "FLOOR = 1e-1")
    second = study()
    assert "Caching features" in second.stderr
    edit(
        "model/fusion.py", "parts_of(query, recalled, dynamics)).mean(1)", "parts_of(query, recalled, dynamics)).sum(1)"
    )
    third = study()
    assert "Caching features" not in third.stderr
    assert len({first.stdout, second.stdout, third.stdout}) == 3
