import csv
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
import torch

from madle.audio.grid import FrontEndConfig
from madle.checkpoint import Checkpoint
from madle.corpora import read_corpus
from madle.corpora.features import load_examples
from madle.errors import MadleError
from madle.evidence.scale import PHQ8
from madle.stream.engine import Engine
from madle.studies.ablate import compare, run_study
from madle.studies.tables import TABLES, Row
from madle.training.fit import Trainer
from madle.training.jobs import Done
from madle.training.predict import Prediction
from madle.training.recipe import RECIPES
from tests.processes import BIN, free_port, refusal, run, running, wait_until
from tests.speech import RATE, control, write_manifest
from tests.streams import whole_pass

VARIANTS = sorted({row.settings.strip() for table in TABLES.values() for row in table.rows} - {""})
QUICK = ("--recipe", "mel", "--set", "epochs=2", "--set", "longest_crop=10", "--set", "layers=1")


@pytest.fixture(scope="module")
def examples(control_folder):
    return load_examples(read_corpus(control_folder), FrontEndConfig(), ["train"])


def briefly_trained(settings, examples):
    short = {"epochs": "2", "shortest_crop": "44", "longest_crop": "44", "warm_up": "0", "prefixes": "0", "mixing": "0"}
    # Errors on both sides of each beta, or the losses would give the same gradients.
    labelled = zip(examples[::16], (10.0, 10.7, 14.0), strict=True)
    trio = [replace(example, recording=replace(example.recording, scores=(score,))) for example, score in labelled]
    trainer = Trainer(RECIPES["mel"].with_settings(short | Row("", settings).overrides), [PHQ8], trio, [], 0)
    return trainer.run().cpu()


@pytest.fixture(scope="module")
def full_model(examples):
    return briefly_trained("", examples)


@pytest.mark.parametrize("settings", VARIANTS)
def test_a_variant_trains_differs_saves_and_scores(settings, examples, full_model, demo, tmp_path):
    network = briefly_trained(settings, examples)
    assert [name for name, weight in network.named_parameters() if weight.grad is None or not weight.grad.any()] == []
    mel = torch.from_numpy(examples[1].rows(0, 6000)).view(1, 60, 100, 80)
    assert not network(mel, [30, 60]).equal(full_model(mel, [30, 60]))

    Checkpoint(network).save(tmp_path / "m")
    loaded = Checkpoint.load(tmp_path / "m")
    assert loaded.network(mel).item() == pytest.approx(network(mel).item(), abs=1e-4)
    assert 0 <= whole_pass(loaded, demo[: 15 * RATE])[-1]["phq8"] <= 24
    if obstacles := network.config.streaming_obstacles():
        with pytest.raises(MadleError, match=f"{obstacles[0]}.*cannot stream"):
            Engine(loaded)


def test_shared_rows_train_once_on_speakers_apart_from_dev(examples):
    def runner(jobs):
        seen.extend(jobs)
        return [
            Done([Prediction([[e.recording.scores[0] + job.seed]], None) for e in job.held_out], b"") for job in jobs
        ]

    seen = []
    results = run_study(["V", "VI", "IX", "XII"], examples, PHQ8, RECIPES["paper"], 2, runner)
    assert len(seen) == 2 * (5 + 2 + 2 + 3)
    for job in seen:
        assert not {e.recording.speaker for e in job.held_out} & {e.recording.speaker for e in [*job.train, *job.dev]}
    assert (results["V"][0]["mae"], results["V"][0]["mae_sd"]) == (0.5, 0.707)


def test_the_interval_of_a_difference_resamples_seeds_too():
    full, speakers = np.ones((3, 50)), list(map(str, range(50)))
    steady, uneven = (compare(full + 1, full, speakers), compare(full + np.array([[0], [0], [3]]), full, speakers))
    assert steady["mae_difference"] == uneven["mae_difference"] == steady["difference_low"] == 1
    assert uneven["difference_low"] == 0


def test_ablate_lists_runs_and_resumes(tmp_path):
    assert all(f"{name}: " in run("madle", "ablate", "--list").stdout for name in ("V", "XIII"))
    corpus = write_manifest(tmp_path, control("train")[::4] + control("test")[:3])
    command = ("madle", "ablate", corpus, "--table", "ix", "--seeds", 2, "--test", "--out", tmp_path, *QUICK)
    first = run(*command).stdout
    rows = list(csv.DictReader((tmp_path / "table-IX.csv").open()))
    assert [(row["split"], row["row"]) for row in rows][2:5] == [
        ("dev", "Smooth L1"),
        ("dev", "Training median"),
        ("test", "MAE"),
    ]
    assert "4.39 / 5.84" in (tmp_path / "table-IX.md").read_text()
    assert (tmp_path / "table-IX.png").read_bytes().startswith(b"\x89PNG")
    assert "--force" in refusal(*command)
    again = run(*command, "--force")
    assert "Resuming" in again.stderr
    assert again.stdout == first


def test_a_study_on_a_cluster_survives_a_killed_worker(tmp_path, private_cache):
    from distributed import Client

    port, corpus = free_port(), write_manifest(tmp_path, control("train")[1::4])
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with ExitStack() as stack:
        stack.enter_context(running([BIN / "dask", "scheduler", "--port", port, *local]))
        command = [BIN / "dask", "worker", address, "--nthreads", 1, "--no-nanny", *local]
        workers = [stack.enter_context(running([*command, "--name", name])) for name in ("0", "1")]
        client = stack.enter_context(Client(address, timeout=60))
        client.wait_for_workers(2, timeout=60)
        before = set(private_cache.glob("runs/*/epoch"))
        arguments = [
            "ablate",
            corpus,
            "--table",
            "VIII",
            "--seeds",
            2,
            "--scheduler",
            address,
            "--out",
            tmp_path,
            *QUICK,
        ]
        study = stack.enter_context(running([BIN / "madle", *arguments]))
        wait_until(lambda: set(private_cache.glob("runs/*/epoch")) - before)
        assert all(client.processing().values())
        workers[0].kill()
        assert study.wait(240) == 0
    assert len((tmp_path / "table-VIII.csv").read_text().splitlines()) == 6


@pytest.mark.parametrize("figure", ["similarity", "tsne"])
def test_figures_are_drawn(figure, tmp_path):
    run("madle", "plot", figure, write_manifest(tmp_path, control("test")[::2]), "--out", tmp_path / "f.svg")
    assert ("With memory" if figure == "tsne" else "Cosine with the GRU output") in (tmp_path / "f.svg").read_text()
