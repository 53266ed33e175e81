"""The pretrained encoder. Most tests use a very small Whisper with random weights, which needs no network."""

import json
import os
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from madle.audio.grid import CELL, FrontEndConfig
from madle.checkpoint import Checkpoint
from madle.corpora import imitation, read_corpus
from madle.corpora.extraction import CHANNELS
from madle.corpora.features import load_examples
from madle.errors import MadleError
from madle.listening.segments import Segment, Stretch
from madle.model.encoders.pretrained import fetch_whisper
from madle.model.encoders.timing import pauses_of, timing, windows
from madle.model.encoders.whisper import FRAMES, POSITIONS, Whisper, WhisperShape
from madle.results.describe import describe_score
from madle.results.messages import target
from madle.stream.engine import Engine
from madle.support.device import CPU
from madle.training.evaluate import recalibrate
from madle.training.probe import ridge
from tests.processes import ROOT, free_port, refusal, run
from tests.speech import RATE, adult, control, planted, score_of, write_manifest, write_wav
from tests.streams import assert_same, whole_pass

SOLO = [(0, "participant")]
OFFLINE = {"HF_HUB_OFFLINE": "1"}
QUICK = [f"--set={own}" for own in ("epochs=10", "folds=2", "layers=1", "longest_crop=16", "batch_size=8", "copies=1")]


@pytest.fixture(scope="module")
def small_whisper(tmp_path_factory):
    """In two shards, with 128 bands and five layers, unlike whisper-tiny."""
    torch.manual_seed(0)
    folder, shape = tmp_path_factory.mktemp("private") / "small-whisper", WhisperShape(128, 32, 5, 2, 48)
    folder.mkdir()
    weights = {f"model.encoder.{name}": value for name, value in Whisper("", shape).state_dict().items()}
    del weights["model.encoder.positions"]
    shards = {"a": weights, "b": {"model.encoder.embed_positions.weight": 0.01 * torch.randn(1500, 32)}}
    for name, own in shards.items():
        save_file(own, folder / name)
    index = {"weight_map": {key: name for name, own in shards.items() for key in own}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps({"model_type": "whisper", **vars(shape)}))
    return folder


@pytest.fixture(scope="module")
def model_file(small_whisper, control_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.safetensors"
    arguments = ["--out", path, f"--set=encoder={small_whisper}", "--set=average_from=20", *QUICK]
    run("madle", "train", control_folder, *arguments, env=os.environ | OFFLINE)
    return path


@pytest.fixture(scope="module")
def model(model_file):
    return Checkpoint.load(model_file)


def test_our_whisper_equals_that_of_transformers(demo, monkeypatch):
    try:
        ours = fetch_whisper("openai/whisper-tiny")
    except MadleError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs openai/whisper-tiny from the hub")
    # transformers would take our folder `kernels` for its own package of that name.
    monkeypatch.setattr(sys, "path", [path for path in sys.path if os.path.abspath(path) != str(ROOT)])
    from transformers import WhisperFeatureExtractor, WhisperModel

    samples = demo[2 * RATE :][: FRAMES * 160]
    mel = WhisperFeatureExtractor()(samples, sampling_rate=RATE, padding=False, return_tensors="pt").input_features
    torch.testing.assert_close(ours.log_mel(torch.from_numpy(samples)[None]), mel, atol=1e-3, rtol=0)

    theirs = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.requires_grad_(False)
    theirs.config.max_source_positions = POSITIONS
    theirs.embed_positions = torch.nn.Embedding.from_pretrained(theirs.embed_positions.weight[:POSITIONS])
    expected, found = theirs(mel, output_hidden_states=True).hidden_states, ours.states(mel)
    torch.testing.assert_close([*found[:-1], theirs.layer_norm(found[-1])], list(expected), atol=2e-3, rtol=1e-3)


def test_eight_bits_round_alike_in_the_exported_graph_and_in_the_module(small_whisper, demo):
    rounded, exact = (fetch_whisper(str(small_whisper), bits) for bits in (8, 32))
    mel = rounded.log_mel(torch.from_numpy(demo[: 6 * FRAMES * 160]).view(6, -1))
    [exported] = rounded._statistics(mel)
    rounding = (exported - exact.statistics(mel)).abs().mean()
    assert (exported - rounded.statistics(mel)).abs().mean() < 0.2 * rounding
    torch.testing.assert_close(rounded._statistics(mel[2:3])[0], exported[2:3], atol=1e-5, rtol=0)
    assert rounded.digest != exact.digest


def test_pauses_go_back_in_as_short_silences_and_are_counted():
    cells = np.arange(1, 76, dtype=np.float32).repeat(CELL)
    stretches = [Stretch(1.0, 1.4, 0.08), Stretch(3.4, 5.0, 2.0)]
    segment = Segment(cells[25 * CELL :], cells[: 25 * CELL], None, stretches, 1, 1, 0)
    pauses = pauses_of(segment)
    first, second = windows(segment, pauses)[:, ::CELL].tolist()
    assert first == [0, 0, *range(26, 36), 0, 0, 0, 0, 0, *range(36, 51)]
    assert second == list(range(44, 76))
    np.testing.assert_allclose(timing(pauses), [[1, 0, 0, 0, 0, 0, 1, np.log(1.08 * 3)], [0] * 8], rtol=1e-6)


def test_the_checkpoint_stands_alone_and_names_no_path(model_file, model, small_whisper, control_folder):
    assert str(small_whisper.parent).encode() not in model_file.read_bytes()
    assert json.loads(run("madle", "info", "--json", "--model", model_file).stdout)["encoder"] == "small-whisper"
    result = json.loads(run("madle", "eval", control_folder, "--model", model_file, "--json").stdout)
    assert model.calibration.validated
    assert max(result[name]["mae"]["value"] for name in ("model", "probe")) < 0.6 * result["constant"]["mae"]["value"]
    evaluated = result["predictions"][1]
    scored = json.loads(
        run("madle", "score", control_folder / evaluated["file"], "--model", model_file, "--json").stdout
    )
    assert scored["phq8"] == pytest.approx(evaluated["phq8"], abs=0.02)
    assert scored["quality"] == evaluated["quality"]


def test_a_stream_equals_the_whole_pass(model):
    engine, results = Engine(model, max_streams=2), []
    streams = {engine.open(RATE): adult(number) for number in (50, 51)}
    for start in range(0, 60 * RATE, 4000):
        for stream, samples in streams.items():
            stream.push(samples[start : start + 4000])
        results += engine.drain()
    for stream, samples in streams.items():
        stream.end()
        found = [message for own, message in results + engine.drain() if own is stream]
        assert sum(message["type"] == "estimate" for message in found) > 30
        assert_same(found, whole_pass(model, samples, history=True))
        assert_same(found[-1:], whole_pass(model, samples))


def test_ten_minutes_are_as_useful_as_their_first(model):
    first, all_ten = (whole_pass(model, np.tile(adult(52), minutes), SOLO)[-1] for minutes in (1, 10))
    assert all_ten["severity"] is not None
    assert all_ten["phq8"] == pytest.approx(first["phq8"], abs=0.5)
    assert np.ptp(all_ten["interval"]) <= 1.25 * np.ptp(first["interval"])


def test_unfamiliar_audio_gets_no_severity_and_no_interval(model):
    known = [whole_pass(model, adult(number), SOLO)[-1] for number in range(48, 54)]
    assert sum(final["severity"] is not None for final in known) >= 5
    hum = 0.02 * np.sin(np.arange(60 * RATE) * 2, dtype=np.float32)
    strange = whole_pass(model, adult(50) + hum * (abs(adult(50)) > 0.01), SOLO)[-1]
    assert (strange["quality"], strange["severity"], strange["interval"]) == (["unfamiliar"], None, [0, 24])
    assert "90%" not in describe_score(strange, target(model.calibration))


def test_after_calibration_on_calls_a_call_gets_a_severity_and_wideband_audio_none(model, tmp_path):
    def call(number):
        return planted("narrowband", adult(number))

    rows = [f"{write_wav(tmp_path / f'{n}.wav', call(n)[: 16 * RATE]).name},c{n},{score_of(n)}" for n in range(60, 102)]
    (tmp_path / "manifest.csv").write_text("\n".join(["path,speaker,score", *rows]))
    corpus = read_corpus(tmp_path)
    local = recalibrate(model, corpus, load_examples(corpus, FrontEndConfig(), ["train"], model.extractor), CPU)
    assert local.calibration.accepted_flags == ["narrowband"]
    narrow, wide = (whole_pass(local, samples, SOLO)[-1] for samples in (call(50), adult(50)))
    assert narrow["severity"] is not None
    assert (wide["quality"], wide["severity"]) == (["unfamiliar"], None)


def test_a_model_is_adapted_to_a_small_corpus_that_it_has_not_met(model_file, model, tmp_path):
    """At this clinic, everybody scores 12 and half their old score."""
    rows = [
        row | {"split": "train", "score": 12 + int(row["score"]) / 2}
        for row in control("test")[:8] + control("train")[:1]
    ]
    command = ["train", write_manifest(tmp_path, rows), "--from", model_file, "--out", tmp_path / "local"]
    assert "cannot change it" in refusal("madle", *command, "--set=layers=3")
    done = run("madle", *command, "--set=folds=0", "--set=copies=0", "--set=longest_crop=12", "--set=epochs=10")
    assert "s0: the model was trained on this speaker" in done.stderr
    local = Checkpoint.load(tmp_path / "local")
    assert (local.card["adapted_from"]["id"], local.card["speakers"]) == (model.id, 8)
    assert set(model.trained_on) < set(local.trained_on)
    errors = [
        [whole_pass(own, adult(n), SOLO)[-1]["phq8"] - 12 - score_of(n) / 2 for n in (57, 58, 59)]
        for own in (model, local)
    ]
    before, after = np.abs(errors).mean(1)
    assert after < before / 2


def test_a_missing_or_wrong_encoder_is_named(control_folder, small_whisper, tmp_path):
    over_weights = ["--out", small_whisper / "a", "--force", f"--set=encoder={small_whisper}"]
    assert "is an input" in refusal("madle", "train", control_folder, *over_weights)
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    assert "--recipe mel" in refusal("madle", "train", control_folder, "--out", tmp_path / "m", env=offline)
    with pytest.raises(MadleError, match=r"config\.json"):
        fetch_whisper(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "wav2vec2"}')
    with pytest.raises(MadleError, match="name a Whisper model"):
        fetch_whisper(str(tmp_path))
    with pytest.raises(MadleError, match="is no folder"):
        fetch_whisper(str(tmp_path / "missing"))


@pytest.mark.parametrize("codec", imitation.CALL_CODECS + imitation.WIDE_CODECS, ids=lambda codec: codec.name)
def test_every_codec_carries_speech(codec, demo):
    heard = imitation._coded(demo[: 3 * RATE], codec)
    assert len(heard) == pytest.approx(3 * RATE, abs=2000)
    likeness = np.correlate(heard, demo[RATE : 2 * RATE]).max() / np.linalg.norm(demo[RATE : 2 * RATE])
    assert likeness > 0.7 * np.linalg.norm(heard[RATE : 2 * RATE])


def test_copies_hold_the_participants_speech_alone_through_each_channel(tmp_path):
    write_wav(tmp_path / "a.wav", np.concatenate([adult(n % 2)[n * 8 * RATE :][: 8 * RATE] for n in range(6)]))
    turns = [f"{8 * n},{8 * n + 8},{'Participant' if n % 2 else 'Interviewer'}" for n in range(6)]
    (tmp_path / "turns.csv").write_text("\n".join(["start,end,speaker", *turns]))
    (tmp_path / "manifest.csv").write_text("path,score,turns\na.wav,3,turns.csv")
    [example] = load_examples(read_corpus(tmp_path), FrontEndConfig(), ["train"], copies=3)
    assert [copy.channel for copy in example.copies] == list(imitation.CHANNELS) == list(CHANNELS)
    assert "narrowband" in example.copies[0].facts.quality
    for copy in example.copies:
        assert copy.seconds == pytest.approx(example.seconds, abs=3)
        assert all(start // 8 % 2 == 1 and start // 8 == (end - 0.01) // 8 for start, end in copy.facts.turns)
        assert abs(np.subtract(copy.facts.statistics, example.facts.statistics)).mean() > 0.2


def test_the_probe_learns_to_ignore_a_channel_and_corrects_an_earlier_one():
    random = np.random.default_rng(0)
    labels = random.uniform(0, 24, 60)
    clean = np.outer(labels, np.ones(40)) + random.normal(0, 2, (60, 40))
    channel, speakers = np.r_[np.full(20, 6), np.zeros(20)], list(map(str, range(60)))
    plain = ridge(clean[:, None], labels, speakers, None)
    robust = ridge(np.stack([clean, clean + channel], 1), labels, speakers, None)
    assert abs(robust.weights @ channel) < 0.5 < 2 < plain.weights @ channel
    corrected = ridge(clean[:5, None], labels[:5] + 3, speakers[:5], plain)
    assert abs(np.array(list(map(corrected, clean))) - labels - 3).mean() < 0.6
