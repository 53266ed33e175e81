import json
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from madle.audio.grid import FrontEndConfig
from madle.checkpoint import Checkpoint
from madle.corpora import read_corpus
from madle.corpora.features import load_examples
from madle.corpora.records import Corpus
from madle.corpora.roster import id_digests
from madle.errors import MadleError
from madle.evidence.scale import PHQ8
from madle.model.encoders.netvlad import LogMel
from madle.training import fit
from madle.training.evaluate import unseen
from madle.training.recipe import RECIPES
from madle.training.speakers import folds_of, met_before, shareable_record, speakers_of
from tests.processes import BIN, refusal, run, running, wait_until
from tests.speech import control, voice, write_manifest
from tests.streams import whole_pass

SMALL = {"layers": "2", "memory": "none", "dynamic": "false", "longest_crop": "12", "copies": "0"}
SMALL_OPTIONS = ["--recipe=mel", *(f"--set={name}={value}" for name, value in SMALL.items())]


@pytest.fixture(scope="module")
def examples(control_folder):
    return load_examples(read_corpus(control_folder), FrontEndConfig(), ["train"])


def test_the_model_learns_the_control_label(control_folder, control_file, control_model):
    result = json.loads(run("madle", "eval", control_folder, "--model", control_file, "--json").stdout)
    assert control_model.calibration.validated
    assert result["spearman"] >= 0.4
    train, test = ([int(row["score"]) for row in control(split)] for split in ("train", "test"))
    assert result["constant"]["mae"]["value"] == pytest.approx(np.abs(test - np.median(train)).mean(), abs=0.01)
    folds = control_model.card["cross_validation"]
    assert folds["model"]["mae"]["value"] < 0.85 * folds["constant"]["mae"]["value"]
    assert set(result["by_gender"]) == {"f", "m"}


def test_the_query_depends_on_the_speaker(control_model, examples):
    network = control_model.network
    queries = [network.backbone(network.encoder(torch.from_numpy(e.whole())[None]))[0, -1] for e in examples[::6]]
    assert torch.stack(queries).std(0).mean() >= 0.05


def test_gain_does_not_move_a_trained_score(control_model):
    for row in control("train")[::30]:
        loud, quiet = (whole_pass(control_model, voice(row["speaker"]) / gain)[-1]["phq8"] for gain in (1, 4))
        assert loud == pytest.approx(quiet, abs=0.3)


def test_shuffled_labels_are_not_validated_and_the_test_split_is_never_read(tmp_path):
    rows = control("train")
    scores = random.Random(0).sample([row["score"] for row in rows], len(rows))
    path = write_manifest(tmp_path, [row | {"score": score} for row, score in zip(rows, scores, strict=True)])
    (tmp_path / "secret.wav").write_text("not audio")
    path.write_text(path.read_text() + "secret.wav,secret,test,3,m\n")
    done = run("madle", "train", path, "--out", tmp_path / "m", *SMALL_OPTIONS, "--set", "epochs=5", "--set", "folds=2")
    assert "Not validated" in done.stdout
    assert "secret" not in done.stdout + done.stderr
    assert not Checkpoint.load(tmp_path / "m").calibration.validated


def test_folds_share_no_speaker_and_no_audio(examples):
    alias = replace(examples[0], recording=replace(examples[0].recording, speaker="alias"))
    folds = folds_of([*examples, *examples[:9], alias], 5, 0)
    assert sum(len(speakers_of(fold)) for fold in folds) == len(examples) + 1
    assert any({"alias", examples[0].recording.speaker} <= speakers_of(fold) for fold in folds)


def test_a_resumed_run_equals_an_unbroken_one(examples, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "SAVE_EVERY", 0)
    recipe = RECIPES["mel"].with_settings(SMALL | {"epochs": "4", "averaging": "0.8"})

    def trainer(seed=0):
        return fit.Trainer(recipe, [PHQ8], examples[:6], [], seed)

    with pytest.raises(ZeroDivisionError):
        trainer().run(tmp_path / "state.pt", lambda epoch: 1 / (epoch - 2))
    epochs = []
    resumed = trainer().run(tmp_path / "state.pt", epochs.append)
    assert epochs == [3, 4]
    torch.testing.assert_close(resumed.state_dict(), trainer().run().state_dict(), atol=0, rtol=0)
    assert not resumed.head.weight.equal(trainer(seed=1).run().head.weight)


def test_a_killed_command_leaves_no_file_and_resumes(tmp_path, private_cache):
    out = tmp_path / "m.safetensors"
    command = [
        "train",
        write_manifest(tmp_path, control("train")[:12]),
        "--out",
        out,
        *SMALL_OPTIONS,
        "--set",
        "epochs=9",
    ]
    before = set(private_cache.glob("runs/*/result"))
    with running([BIN / "madle", *command]):
        wait_until(lambda: set(private_cache.glob("runs/*/result")) - before)
    assert not out.exists()
    assert "Resuming" in run("madle", *command).stderr
    assert "--force" in refusal("madle", *command)


def test_calibrate_refits_the_evidence_and_keeps_the_weights(control_file, control_model, tmp_path):
    clinic = write_manifest(tmp_path, [row | {"split": "train"} for row in control("test")[:12]], "clinic.csv")
    run("madle", "calibrate", clinic, "--model", control_file, "--out", tmp_path / "local", "--copies", 1)
    local = Checkpoint.load(tmp_path / "local")
    assert "12 unseen speakers of clinic" in local.calibration.evidence
    assert not local.calibration.validated
    assert local.id != control_model.id
    assert local.network.head.weight.equal(control_model.network.head.weight)
    assert "not independent" in run("madle", "eval", clinic, "--model", tmp_path / "local").stderr


def test_a_large_corpus_spares_its_calibration_speakers(control_folder, examples, tmp_path, monkeypatch):
    from madle.training import train

    monkeypatch.setattr(train, "SPARE_SPEAKERS", 20)
    recipe = RECIPES["mel"].with_settings(SMALL | {"epochs": "1"})
    model, _ = train.train(read_corpus(control_folder), examples[:20], LogMel(), train.Plan(recipe), tmp_path / "m")
    assert (model.card["speakers"], model.calibration.speakers[0]) == (16, 4)
    assert not set(model.trained_on) & set(model.calibrated_on)


def test_the_paper_recipe_is_section_v_c():
    flat = RECIPES["paper"].flat()
    wanted = {"optimiser": "adam", "learning_rate": 1e-3, "weight_decay": 1e-5, "batch_size": 2, "epochs": 500}
    wanted |= {"dropout": 0.7, "longest_crop": 0, "prefixes": 0, "keep": "best_dev", "gain_db": 0, "noise": 0}
    wanted |= {"encoder": "netvlad", "altering": 0, "probe_share": 0, "average_from": 0, "rescale_head": False}
    assert {name: flat[name] for name in wanted} == wanted


@pytest.mark.parametrize(
    "setting", [{"epoch": "3"}, {"epochs": "x"}, {"epochs": "0"}, {"fusion": "x"}, {"beta": "nan"}, {"noise": "0.2"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(MadleError, match=next(iter(setting))):
        RECIPES["default"].with_settings(setting)


def test_two_identical_trainings_at_once_both_write_their_model(tmp_path):
    command = [BIN / "madle", "train", write_manifest(tmp_path, control("train")[12:16]), *SMALL_OPTIONS]
    command += ["--set=folds=0", "--set=epochs=30", "--out"]
    with running([*command, tmp_path / "a"]) as first, running([*command, tmp_path / "b"]) as second:
        assert (first.wait(300), second.wait(300)) == (0, 0)
    assert Checkpoint.load(tmp_path / "a").id == Checkpoint.load(tmp_path / "b").id


def test_only_who_has_read_the_corpus_learns_who_took_part(
    control_folder, control_file, control_model, tmp_path, monkeypatch
):
    def seen(rows):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        examples = load_examples(read_corpus(write_manifest(folder, rows)), FrontEndConfig(), ["train", "test"])
        return met_before([replace(e, recording=replace(e.recording, speaker="S0")) for e in examples], trained_on)

    trained_on, guess = control_model.trained_on, control("test")[:1]
    assert not any(digest.encode() in control_file.read_bytes() for digest in id_digests("s0"))
    assert seen(guess) == {"S0"}
    monkeypatch.setenv("MADLE_CACHE", str(tmp_path / "another machine"))
    assert seen(guess) == set()
    assert seen(control("train")[:1]) == {"S0"}
    assert seen(guess) == {"S0"}


def test_a_format_1_record_of_ids_is_kept_here_and_not_passed_on(bundled, examples, tmp_path, monkeypatch):
    old = replace(bundled, trained_on=sorted(id_digests("s0")))
    record = shareable_record(old)
    assert not set(record) & set(old.trained_on)
    assert met_before(examples, record) == met_before(examples, old.trained_on) == {"s0"}
    monkeypatch.setenv("MADLE_CACHE", str(tmp_path))
    with pytest.raises(MadleError, match="--new-speakers"):
        unseen(replace(old, trained_on=record, format=2), Corpus("elsewhere"), examples, by_id=True)
