from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from madle.audio.pcm import PcmDecoder
from madle.errors import MadleError
from madle.model.network import Network
from madle.model.reading import read
from madle.stream.engine import Engine
from madle.stream.engine.slots import Slots
from madle.support.device import choose_device
from madle.support.graphs import Replayed
from tests.speech import RATE, adult, conversation, s16
from tests.streams import assert_same, whole_pass

DEVICE = choose_device("auto")
NEAR_TIE = 1e-5


def with_bank(model, size):
    network = Network(replace(model.network.config, bank_size=size)).eval()
    network.load_state_dict(model.network.state_dict())
    return replace(model, network=network.requires_grad_(False))


def messages_of(stream, results):
    return [message for own, message in results if own is stream]


@pytest.fixture(scope="module")
def engine(control_file):
    return Engine(control_file, max_streams=6, compute="cpu")


@settings(max_examples=8)
@given(st.lists(st.integers(1, 40_000), min_size=1, max_size=6).filter(lambda sizes: sum(sizes) > 300))
def test_any_cut_of_the_bytes_equals_the_whole_pass(engine, control_model, sizes):
    data = s16(adult(2)[: 30 * RATE])
    stream, results, done = engine.open(RATE, PcmDecoder("s16le", 1, 0)), [], 0
    while done < len(data):
        for size in sizes:
            stream.push_bytes(data[done : (done := done + size)])
            results += engine.step()
    stream.end()
    expected = whole_pass(control_model, np.frombuffer(data, "<i2") / np.float32(32768), history=True)
    assert_same(messages_of(stream, results + engine.drain()), expected)


def test_among_other_streams_and_in_reused_slots(engine, control_model):
    talk = conversation(adult(0), adult(40))
    cases = [(adult(n), ()) for n in range(5)]
    cases.append((np.concatenate([talk.sample, talk.audio]), [(0, "interviewer"), (10, "auto")]))
    for order in (cases, cases[::-1]):
        streams, results = [engine.open(RATE) for _ in order], []
        for stream, (_, marks) in zip(streams, order, strict=True):
            for seconds, who in marks:
                stream.speaker(who, seconds)
        for turn in range(max(len(samples) for samples, _ in order) // 1600 + 1):
            for speed, (stream, (samples, _)) in enumerate(zip(streams, order, strict=True)):
                size = 1600 * 3**speed
                stream.push(samples[turn * size :][:size])
            results += engine.step()
        for stream in streams:
            stream.end()
        results += engine.drain()
        for stream, (samples, marks) in zip(streams, order, strict=True):
            assert_same(messages_of(stream, results), whole_pass(control_model, samples, marks, history=True))
    assert not any(tensor.any() for tensor in engine.slots.state.tensors())
    assert not engine.slots.banks.rings


@pytest.mark.parametrize(("backend", "segments"), [("auto", 150), ("torch", 45), ("triton", 25)])
def test_every_step_equals_the_whole_pass_after_the_bank_rolls(control_model, backend, segments):
    from madle.listening.listener import Listener
    from madle.listening.pipeline import listen
    from madle.speakers.marks import Marks

    updates = listen([adult(n) for n in range(5)], Listener(control_model.front_end, Marks()))
    mel = control_model.extractor.features([update.segment for update in updates if update.segment][:segments])
    network = with_bank(control_model, 16).network
    x, summaries = network.encoder(mel)[None], network.encoder.summary(mel).numpy()
    expected, queries = read(network, x[0], summaries, range(1, segments + 1)), network.backbone(x)[0]
    slots, near_ties = Slots(network, 3, control_model.feature_shape, DEVICE, backend), 0
    first, _, last = (slots.acquire() for _ in range(3))
    for count, wanted in enumerate(expected, 1):
        _, found = slots.step([first, last], [mel[-count], mel[count - 1]])
        cosines = torch.cosine_similarity(x[0, :count][-16:], queries[count - 1]).sort(descending=True).values
        np.testing.assert_allclose(found.summary, wanted.summary, atol=1e-4)
        if found.retrieved != wanted.retrieved:
            assert -cosines[:6].diff().max() < NEAR_TIE
            near_ties += 1
        else:
            assert found.scores == pytest.approx(wanted.scores, abs=0.02 if backend == "auto" else 0.005)
    assert near_ties <= segments // 20


@pytest.mark.parametrize(("gain", "most_error"), [(1, 0.02), (30, 0.002)])
def test_a_model_that_8_bits_would_move_too_much_runs_in_float32(bundled, gain, most_error):
    torch.manual_seed(0)
    network, mel = with_bank(bundled, 16).network, torch.randn(20, 100, 80)
    network.head.weight *= gain
    found = [reading.scores for reading in Slots(network, 1, (100, 80)).step([1], mel.unbind())]
    error = (torch.tensor(found) - network(mel[None], range(1, 21))[0]).abs().max()
    assert error < most_error
    assert gain > 1 or error > 1e-4


def test_a_backlog_goes_through_the_model_in_long_runs(bundled, demo):
    engine, steps = Engine(bundled, max_streams=1, compute="cpu"), []
    engine.on_batch = steps.append
    stream = engine.open(RATE)
    stream.push(demo)
    stream.end()
    messages = messages_of(stream, engine.drain())
    assert_same(messages, whole_pass(bundled, demo, history=True))
    assert len(steps) < messages[-1]["speech_seconds"] / 5


@pytest.mark.parametrize("offset", [0, 0.1])
def test_a_lone_streams_steps_are_done_before_their_last_packet(bundled, demo, offset):
    """A constant offset makes the guesses worse. Those that are wrong must be dropped."""
    engine, samples = Engine(bundled, max_streams=1, compute="cpu"), demo[: 30 * RATE] + np.float32(offset)
    stream, results = engine.open(RATE), []
    engine.slots._run = on_time = Mock(wraps=engine.slots._run)
    for packet in np.split(samples, 300):
        stream.push(packet)
        results += engine.drain()
    stream.end()
    messages = messages_of(stream, results + engine.drain())
    assert_same(messages, whole_pass(bundled, samples, history=True))
    assert offset or on_time.call_count < 0.4 * messages[-1]["speech_seconds"]


def test_a_step_ahead_with_other_features_or_of_another_stream_is_dropped(bundled):
    torch.manual_seed(0)
    mel, slots = torch.randn(3, 100, 80), Slots(bundled.network, 2, (100, 80), backend="torch")
    for segment in mel:
        slots.step_ahead(1, segment + 0.01)
        [guessed_wrongly] = slots.step([1], [segment])
        slots.step_ahead(1, segment)
        assert slots.step([2], [segment])[0][1:] == guessed_wrongly[1:]


def test_the_engine_runs_through_the_triton_kernels(bundled, demo):
    engine = Engine(with_bank(bundled, 64), max_streams=1, backend="triton")
    stream = engine.open(RATE)
    stream.push(demo[: 16 * RATE])
    stream.end()
    assert_same(messages_of(stream, engine.drain()), whole_pass(bundled, demo[: 16 * RATE], history=True))


def test_padding_a_graphs_batch_changes_no_stream(bundled):
    plain, padded = (Slots(with_bank(bundled, 8).network, 5, (100, 80), DEVICE, "triton") for _ in range(2))
    plain.reserve(5)
    padded.reserve(5)
    replayed = Replayed(padded.step_tensors, DEVICE)
    with torch.inference_mode():
        for slots in ([5, 1, 2, 3, 4], [4, 5, 2], [1], [3, 2, 1]):
            inputs = torch.tensor(slots, device=DEVICE), torch.randn(len(slots), 1, 100, 80, device=DEVICE)
            torch.testing.assert_close(tuple(replayed(*inputs)), tuple(plain.step_tensors(*inputs)), atol=1e-3, rtol=0)


def test_a_message_comes_for_every_second_and_an_estimate_for_every_segment(bundled, demo):
    messages = whole_pass(bundled, np.concatenate([np.zeros(5 * RATE, np.float32), demo]), history=True)
    assert np.diff([0, *(message["audio_seconds"] for message in messages)]).max() <= 1
    spoken = [message["speech_seconds"] for message in messages if message["type"] == "estimate"]
    assert spoken == list(range(10, int(messages[-1]["speech_seconds"]) + 1))


@pytest.mark.parametrize("stage", ["analyser", "model"])
def test_an_exception_ends_its_stream_alone(bundled, demo, stage, caplog):
    engine = Engine(bundled, max_streams=2, compute="cpu")
    good, bad = engine.open(RATE), engine.open(RATE)
    owner, name = (engine.analyser, "_detect") if stage == "analyser" else (engine.slots.network, "score")
    original, alone, secret = getattr(owner, name), [], "7.43"

    def failing(batch, *rest):
        """For the two streams together, and then for the second alone. In the model, that is midway through a step."""
        if len(batch) == 1:
            alone.append(batch)
        if len(batch) == 2 or len(alone) == 2:
            raise RuntimeError(secret)
        return original(batch, *rest)

    setattr(owner, name, failing)
    results = []
    for packet in np.split(demo[: 20 * RATE], 100):
        for stream in (good,) if bad.closed else (good, bad):
            stream.push(packet)
        results += engine.drain()
    good.end()
    results += engine.drain()
    assert messages_of(bad, results)[-1]["code"] == "internal"
    assert_same(messages_of(good, results), whole_pass(bundled, demo[: 20 * RATE], history=True))
    assert engine.slots.free == 2
    assert "RuntimeError" in caplog.text
    assert secret not in caplog.text + str(messages_of(bad, results))


def test_uploads_yield_to_a_live_stream(bundled, demo):
    engine = Engine(bundled, max_streams=41)
    for _ in range(40):
        engine.open(RATE).push(demo)
    live = engine.open(RATE)
    live.push(demo[:RATE])
    results = engine.step()
    assert messages_of(live, results)
    assert sum(message["audio_seconds"] for _, message in results) < 60


def test_a_stream_ends_at_the_longest_time(bundled, monkeypatch):
    monkeypatch.setattr("madle.audio.blocks.MAX_SECONDS", 0.5)
    engine = Engine(bundled, max_streams=1)
    stream = engine.open(RATE)
    stream.push(np.zeros(RATE))
    assert [message["code"] for _, message in engine.drain()] == ["too_long"]


def test_misuse_of_the_api_is_named(bundled):
    engine = Engine(bundled, max_streams=1)
    with engine.open(RATE) as stream:
        with pytest.raises(MadleError, match="in use"):
            engine.open(RATE)
        for samples in (np.zeros((2, 9)), np.zeros(9, np.int32)):
            with pytest.raises(MadleError, match="one channel of floats or int16"):
                stream.push(samples)
    with pytest.raises(MadleError, match="ended"):
        stream.push([0.0])
    with pytest.raises(MadleError, match="sample rate"):
        engine.open(100)
