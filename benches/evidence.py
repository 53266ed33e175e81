"""How right the results are, on test speakers: python -m benches.evidence [CONTROL_MODEL]

With a model trained on the control corpus, it also shows how far changes to the audio move a score.
"""

import io
import sys

import numpy as np
import parselmouth
import torch

from madle.audio.container import decode, load_file, resampled
from madle.checkpoint import Checkpoint
from madle.training.tables import markdown
from tests.real import control, data, unseen_conversations, voice
from tests.speech import RATE, Conversation, attribution, encoded, planted, with_noise
from tests.streams import whole_pass

SOLO = [(0, "participant")]


def meetings():
    """Each of the two voices in turn is the interviewer: their lone speech in dev00 is the sample for dev01."""
    lines = [line.split() for line in data("meetings/turns.rttm").read_text(encoding="utf-8").splitlines()]
    clips = {name: load_file(data(f"meetings/{name}.flac")) for name in ("dev00", "dev01")}

    def alone(clip, speaker):
        own, other = np.zeros((2, len(clips[clip])), bool)
        for _, name, _, start, length, _, _, who, *_ in lines:
            if name == clip:
                (own if who == speaker else other)[round(float(start) * RATE) :][: round(float(length) * RATE)] = True
        return own & ~other

    for pair in (("MEE009", "MEE012"), ("MEE012", "MEE009")):
        turns = [
            (start, end, who)
            for speaker, who in zip(pair, ("interviewer", "participant"), strict=True)
            for start, end in np.flatnonzero(np.diff(alone("dev01", speaker), prepend=0, append=0)).reshape(-1, 2)
            / RATE
        ]
        yield (pair[0], Conversation(clips["dev00"][alone("dev00", pair[0])][: 10 * RATE], clips["dev01"], turns))


def share(name, cases):
    return [name, f"{sum(cases)} of {len(cases)} ({np.mean(cases):.1%})"]


def front_end(model, voices):
    talks = unseen_conversations(200)
    yield ["Conversations: participant kept, interviewer leaked", "{:.1%}, {:.1%}".format(*attribution(model, talks))]
    each = np.array([attribution(model, [talk]) for talk in talks])
    yield share("Conversations that keep under 75%, or leak over 15%", (each[:, 0] < 0.75) | (each[:, 1] > 0.15))
    for speaker, talk in meetings():
        name = f"Meeting, {len(talk.sample) / RATE:.0f} s sample of {speaker}: kept, leaked"
        yield [name, "{:.1%}, {:.1%}".format(*attribution(model, [talk]))]
    yield share(
        "`multiple_voices` on conversations",
        ["multiple_voices" in whole_pass(model, t.audio)[-1]["quality"] for t in talks],
    )
    flags = [set(whole_pass(model, samples)[-1]["quality"]) - {"beyond_calibration"} for samples in voices]
    yield share("`multiple_voices` on single voices", ["multiple_voices" in own for own in flags])
    yield share("Other flags on clean recordings", [bool(own - {"multiple_voices"}) for own in flags])
    for flag in ("clipping", "noisy", "narrowband", "no_signal"):
        yield share(
            f"`{flag}` when planted", [flag in whole_pass(model, planted(flag, x))[-1]["quality"] for x in voices]
        )

    def is_praats(samples):
        praat = parselmouth.Sound(samples.astype(float), RATE).to_pitch().selected_array["frequency"]
        ours = whole_pass(model, samples, SOLO)[-1]["voice"]["median_pitch_hz"]
        return abs(12 * np.log2(ours / np.median(praat[praat > 0]))) <= 0.5

    yield share("Median pitch within half a semitone of Praat's", list(map(is_praats, voices)))


def robustness(model, voices):
    def through(*format):
        return lambda x: np.concatenate(list(resampled(decode(io.BytesIO(encoded(x, *format))))))

    changes = {
        "Gain of -12 dB, in 16 bits": lambda x: through("wav", "pcm_s16le")(x / 4),
        "White noise at 20 dB": lambda x: with_noise(x, 20),
        "Telephone (mu-law, 8 kHz)": through("wav", "pcm_mulaw", 8000),
        "MP3 at 32 kbit/s": through("mp3", "libmp3lame", RATE, 32000),
    }
    clean = np.array([whole_pass(model, samples, SOLO)[-1]["phq8"] for samples in voices])
    for name, change in changes.items():
        moved = abs([whole_pass(model, change(samples), SOLO)[-1]["phq8"] for samples in voices] - clean)
        yield [f"{name}: mean and largest move", f"{moved.mean():.2f}, {moved.max():.2f}"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    voices = [voice(row["speaker"]) for row in control("test")]
    rows = [["Measure", "Result"], *front_end(Checkpoint.load(), voices)]
    for path in sys.argv[1:]:
        rows += robustness(Checkpoint.load(path), voices)
    print(markdown(rows))
