"""Exports, features and runs are kept only for the code that made them."""

import os
import shutil

import pytest
import torch

from madle.audio.grid import FrontEndConfig
from madle.corpora import read_corpus
from madle.corpora.features import load_examples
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


def test_weights_that_were_equal_at_the_export_need_not_stay_so(cache):
    first, second = (torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)) for _ in range(2))
    first[1].load_state_dict(first[0].state_dict())
    assert_exports(first)
    assert_exports(second)


def test_a_damaged_export_is_made_again_and_no_cache_is_needed(cache, monkeypatch):
    assert_exports(InPlace(4, 4))
    [entry] = (cache / "exports").iterdir()
    entry.write_bytes(bytes(entry.stat().st_size))
    assert_exports(InPlace(4, 4))
    monkeypatch.setenv("MADLE_CACHE", str(entry / "not a folder"))
    assert_exports(InPlace(4, 4))


@pytest.mark.parametrize("bias", [True, False])
def test_eight_bit_products_are_close_and_do_not_depend_on_the_batch(cache, bias):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(4, 64), torch.nn.Linear(64, 32, bias)).requires_grad_(False)
    module[1].weight[0] = 1  # with large inputs, this would overflow a sum in 16 bits
    module[0].bias += 5
    stage = exported(module, "forward", examples, eight_bit=["1"])
    x = torch.randn(9, 4) * torch.logspace(0, 4, 9)[:, None]
    [found], expected = stage(x), module(x)
    error = (found - expected).norm(dim=1) / expected.norm(dim=1)
    assert error.min() > 1e-5
    assert error.max() < 0.02
    torch.testing.assert_close(stage(x[:1])[0], found[:1])


def test_an_export_that_differs_from_pytorch_is_refused(cache):
    with pytest.raises(AssertionError, match="not close"):
        exported(Branching(4, 4), "forward", examples)
    assert not list((cache / "exports").iterdir())


def test_features_and_runs_are_named_anew_after_their_code_changes(tmp_path):
    shutil.copytree(ROOT / "madle", tmp_path / "madle", ignore=shutil.ignore_patterns("stream", "__pycache__"))
    code = """
from madle.corpora.features import _code_key
from madle.training.jobs import Job
from madle.training.recipe import Recipe
print(_code_key(), Job(Recipe(), [], 0, []).key)"""

    def keys_after_editing(file):
        with (tmp_path / "madle" / file).open("a", encoding="utf-8") as source:
            source.write("EDITED = True\n")
        return run("python", "-c", code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}).stdout.split()

    edits = ["errors.py", "listening/spectra.py", "model/encoders/netvlad.py", "model/fusion.py"]
    features, runs = zip(*map(keys_after_editing, edits), strict=True)
    assert len(set(runs)) == 4
    assert len(set(features)) == 3
    assert features[-1] == features[-2]


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: bytes(len(data))])
def test_damaged_features_are_computed_again(tmp_path, damage):
    corpus = write_manifest(tmp_path, control("train")[20:22])
    examples = load_examples(read_corpus(corpus), FrontEndConfig(), ["train"])
    expected = [example.whole() for example in examples]
    for file in (examples[0].file, examples[1].file.with_suffix(".facts")):
        file.write_bytes(damage(file.read_bytes()))
    again = load_examples(read_corpus(corpus), FrontEndConfig(), ["train"])
    assert again == examples
    assert all((example.whole() == features).all() for example, features in zip(again, expected, strict=True))
