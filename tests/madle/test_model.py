import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from madle.audio.grid import FrontEndConfig
from madle.checkpoint import BUNDLED, FORMAT, Checkpoint
from madle.errors import MadleError
from madle.model.banks import GrowingBanks
from madle.model.config import ModelConfig
from madle.model.encoders.netvlad import SHARPNESS, NetVlad
from madle.model.network import Network
from madle.model.reading import Reading
from madle.model.state import State
from madle.model.tally import Probe, Tally
from madle.model.transformer import Block, side_by_side
from madle.studies.cost import count_cost

TABLE_XIII = {"bank_size": 5, "dynamic_bank": True}


def test_size_is_the_papers_and_flops_grow_with_length(bundled):
    assert bundled.network.config.streaming_obstacles() == []
    short, long = count_cost(bundled, 10), count_cost(bundled, 110)
    assert short["parameters"] == pytest.approx(9.00e6, rel=0.05)
    gru = 8 * 2 * 2 * 256 * 768  # layers, matrices, multiply and add
    assert gru < (long["flops"] - short["flops"]) / 100 < 2 * gru


def test_a_block_equals_pytorchs_own_layer():
    torch.manual_seed(0)
    stock, block = torch.nn.TransformerEncoderLayer(32, 4, 48, 0.0, batch_first=True), Block(32, 48)
    order = [stock.self_attn, stock.norm1, stock.linear1, stock.linear2, stock.norm2]
    block.load_state_dict(dict(zip(block.state_dict(), (p for part in order for p in part.parameters()), strict=True)))
    tokens, age = torch.randn(2, 70, 32), torch.arange(70)[:, None] - torch.arange(70)
    torch.testing.assert_close(block(tokens), stock(tokens))
    torch.testing.assert_close(block(tokens[:, :1]), stock(tokens[:, :1]))
    torch.testing.assert_close(block.windowed(tokens, 8), stock(tokens, (age < 0) | (age >= 8)))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"backbone": "bilstm"},
        {"backbone": "transformer"},
        {"memory": "full"},
        {"dynamic_split": False},
        TABLE_XIII,
        {"dynamic_attention": "unmasked"},
    ],
)
def test_a_prefix_score_never_sees_the_future(settings):
    torch.manual_seed(0)
    network, mel = Network.untrained(ModelConfig(layers=2, **settings)).eval(), torch.randn(2, 9, 100, 80)
    alone = torch.cat([network(mel[:, :end]) for end in (1, 4, 9)], 1)
    torch.testing.assert_close(network(mel, [1, 4, 9]), alone, atol=1e-4, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize("runs", [[1] * 40, [31, 9], [1, 2, 3, 31, 3], [5, 20, 1, 14]])
def test_steps_equal_the_whole_pass_before_and_after_the_window_and_the_bank_roll(runs):
    torch.manual_seed(0)
    config = ModelConfig(layers=2, bank_size=20)
    network, mel = Network.untrained(config).eval(), torch.randn(2, 40, 100, 80)
    state, banks, slots = State.zeros(config, 3, torch.device("cpu")), GrowingBanks(config), torch.tensor([2, 0])
    stepped = torch.cat([network.step(run, state, banks, slots).scores.view(2, -1, 1) for run in mel.split(runs, 1)], 1)
    torch.testing.assert_close(stepped, network(mel, range(1, 41)), atol=1e-4, rtol=0)


def test_netvlad_sums_each_frames_residual_from_its_centres():
    torch.manual_seed(0)
    encoder, mel = NetVlad(), torch.randn(100, 80) * 3 - 5
    encoder.initialise(torch.randn(500, 80) * 3 - 5)
    frames = (mel - encoder.band_mean) * encoder.band_scale
    shares = (-SHARPNESS * torch.cdist(frames, encoder.centres).square()).softmax(1)
    sums = [(shares[:, [k]] * (frames - centre)).sum(0) for k, centre in enumerate(encoder.centres)]
    expected = encoder.norm(encoder.project(torch.cat([own / own.norm() for own in sums])))
    torch.testing.assert_close(encoder(mel), expected, atol=1e-4, rtol=0)


def test_shared_parts_of_tokens_give_the_same_block():
    torch.manual_seed(0)
    block, parts = Block(48, 64), [torch.randn(2, 1, 16), torch.randn(2, 5, 16), torch.randn(2, 1, 16)]
    torch.testing.assert_close(block.joined(parts), block(side_by_side(parts)))


def test_table_xiii_limits_both_memories():
    torch.manual_seed(0)
    network, x = Network(ModelConfig(layers=1, **TABLE_XIII)).eval(), torch.randn(1, 12, 256)
    other_past = torch.cat([torch.randn(1, 7, 256), x[:, 7:]], 1)
    one, other = (network.branches(own, [12])[0] for own in (x, other_past))
    assert one.dynamics.equal(other.dynamics)
    assert sorted(one.recalled[0, :, 0].tolist()) == sorted(x[0, 7:, 0].tolist())
    assert not one.query.equal(other.query)


def test_the_bundled_model_is_small_and_says_what_it_is(bundled):
    assert BUNDLED.stat().st_size < 20e6
    assert not bundled.calibration.validated
    assert "EATD" in bundled.card["corpus"]
    assert "research" in bundled.card["terms"]
    assert "approximate" in bundled.card["scale"]


def test_a_checkpoint_comes_back_whole(bundled, tmp_path):
    saved = Checkpoint(bundled.network, FrontEndConfig(2), bundled.calibrations, {"corpus": "x"}, ["a"], ["b"])
    saved.save(tmp_path / "m.safetensors")
    loaded = Checkpoint.load(tmp_path / "m.safetensors")
    torch.testing.assert_close(loaded.network.state_dict(), saved.network.state_dict(), atol=0, rtol=0)
    modules = {"network": None, "extractor": None}
    assert vars(loaded) | modules == vars(saved) | modules


def test_files_that_are_no_whole_checkpoint_are_refused(tmp_path):
    path, data = tmp_path / "m.safetensors", BUNDLED.read_bytes()
    for content, cause in [(b"", "not a whole"), (data[:-9], "not a whole"), (data[:-9] + b"123456789", "damaged")]:
        path.write_bytes(content)
        with pytest.raises(MadleError, match=cause):
            Checkpoint.load(path)
    with safe_open(BUNDLED, "pt") as file:
        fields = json.loads(file.metadata()["madle"])
    save_file(load_file(BUNDLED), path, {"madle": json.dumps(fields | {"format": FORMAT + 1})})
    with pytest.raises(MadleError, match="upgrade"):
        Checkpoint.load(path)


def test_no_flipped_bit_in_a_new_checkpoint_goes_unnoticed(bundled, tmp_path):
    small = Network(ModelConfig(layers=1, memory="none", dynamic=False))
    replace(bundled, network=small).save(path := tmp_path / "m")
    data = path.read_bytes()
    header = len(data[: 8 + int.from_bytes(data[:8], "little")].rstrip())
    in_an_interval = data.index(b"half_widths") + 16
    for place in [in_an_interval, len(data) - 1, *np.random.default_rng(0).integers(header, size=60)]:
        path.write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        with pytest.raises(MadleError):
            Checkpoint.load(path)


def test_a_long_interviews_scores_are_averaged_and_joined_with_the_probes():
    tally = Tally(ModelConfig(probe_share=0.25, average_from=3), Probe(np.array([[2.0]]), np.array([1.0])))
    scores = []
    for value, score in enumerate([9, 8, 4, 6, 11]):
        tally.add(Reading(np.array([value], np.float32), [] if score is None else [score]))
        scores += tally.scores
    assert scores == pytest.approx(0.75 * np.array([9, 8, 4, 5, 7]) + 0.25 * np.array([1, 2, 3, 4, 5]))
