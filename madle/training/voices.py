"""Train the speaker encoder: `madle train-voices`.

A few hundred speakers are too few, so each is also played faster and slower, and counts as a new
speaker at each speed. Each crop gets a random room and microphone, since in these corpora a
microphone would give its speaker away.
"""

from collections.abc import Callable, Sequence

import numpy as np
import soxr
import torch
import torch.nn.functional as F
from torch import Tensor

from madle.audio.blocks import BlockCutter
from madle.audio.container import load_file
from madle.audio.grid import BLOCK_CELLS, CELL_FRAMES, MEL_BANDS, SAMPLE_RATE, Floats
from madle.corpora.records import Recording
from madle.listening.analyser import Analyser, AnalyserState
from madle.listening.pipeline import BATCH_BLOCKS
from madle.speakers.voiceprint import PRINT_WIDTH, VoiceEncoder
from madle.training.augment import degrade
from madle.training.fit import fast_products, rate_share

SPEEDS = (0.78, 0.83, 0.885, 0.94, 1.0, 1.06, 1.13, 1.2, 1.28)
CHANCES = {"reverberation": 0.6, "microphone": 0.9, "noise": 0.5, "band_limit": 0.15, "codec": 0.1}
BATCH, CROP_BLOCKS = 96, 3
MARGIN, SCALE = 0.2, 24.0


def _speech_cells(audio: Floats, analyse: Analyser) -> tuple[Tensor, Tensor]:
    """Mel power [cells, 4, 80] and speech probability [cells], of the blocks that hold speech."""
    cutter, state, blocks = BlockCutter(), AnalyserState(), []
    cutter.add(audio)
    while cutter.ready:
        [(found, state)] = analyse([cutter.take(BATCH_BLOCKS)], [state])
        blocks += [(block.sound.mel, block.speech) for block in found if block.sound and sum(block.speech) > 3]
    mel = np.array([mel for mel, _ in blocks], np.float32).reshape(-1, CELL_FRAMES, MEL_BANDS)
    return torch.from_numpy(mel).bfloat16(), torch.tensor([speech for _, speech in blocks]).flatten()


def train_voices(recordings: Sequence[Recording], steps: int, seed: int, advance: Callable[[], None]) -> VoiceEncoder:
    """Calls `advance` after each recording and each step."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    encoder, crop = VoiceEncoder(), CROP_BLOCKS * BLOCK_CELLS
    analyse = Analyser(encoder.eval())
    classes: dict[tuple[str, float], int] = {}
    voices = []
    for recording in recordings:
        audio = np.concatenate([load_file(source.path) for source in recording.audio])
        for speed in SPEEDS:
            mel, speech = _speech_cells(soxr.resample(audio, SAMPLE_RATE * speed, SAMPLE_RATE), analyse)
            if len(mel) >= 4 * crop:
                voices.append((mel, speech, classes.setdefault((recording.speaker, speed), len(classes))))
        advance()

    encoder.train()
    centres = torch.nn.Parameter(torch.randn(len(classes), PRINT_WIDTH) * 0.1)
    optimiser = torch.optim.AdamW([*encoder.parameters(), centres], weight_decay=0.1, fused=True)
    shares = np.sqrt([len(mel) for mel, _, _ in voices])
    for step in range(steps):
        chosen = [voices[index] for index in random.choice(len(voices), BATCH, p=shares / shares.sum())]
        starts = random.integers([len(mel) - crop for mel, _, _ in chosen])
        crops = [
            (mel[at : at + crop], speech[at : at + crop]) for (mel, speech, _), at in zip(chosen, starts, strict=True)
        ]
        mel, speech = (torch.stack(part) for part in zip(*crops, strict=True))
        power = degrade(mel.flatten(1, 2).float() + 1e-14, CHANCES)
        with fast_products(power.device):
            prints = encoder(power.reshape(BATCH * CROP_BLOCKS, -1, MEL_BANDS), speech.reshape(-1, BLOCK_CELLS))
        prints = prints.float().unflatten(0, (BATCH, CROP_BLOCKS))

        # Additive-margin softmax on each crop's print; single blocks, which say less, get no margin.
        labels = torch.tensor([label for _, _, label in chosen])
        cosines = F.normalize(torch.cat([prints.sum(1, keepdim=True), prints], 1), dim=2) @ F.normalize(centres).T
        margin = MARGIN * min(1.0, 4 * step / steps) * F.one_hot(labels, len(classes))
        loss = F.cross_entropy(SCALE * (cosines[:, 0] - margin), labels)
        loss += F.cross_entropy(SCALE * cosines[:, 1:].flatten(0, 1), labels.repeat_interleave(CROP_BLOCKS))
        optimiser.param_groups[0]["lr"] = 3e-3 * rate_share(step, steps, 0.05)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        advance()
    return encoder.eval()
