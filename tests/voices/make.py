"""Has three Piper voices read text.txt: pip install piper-tts huggingface_hub av soxr, then python make.py

Piper draws random noise, so each run gives other samples, and results that tests have pinned on them will move.
"""

import json
from pathlib import Path

import av
import numpy as np
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

HERE = Path(__file__).parent
RATE = 16_000
MODELS = {
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}


def read_aloud(model, sentences):
    files = [hf_hub_download("rhasspy/piper-voices", name) for name in (model, f"{model}.json")]
    reader = PiperVoice.load(*files)
    for sentence in sentences:
        samples = np.concatenate([chunk.audio_float_array for chunk in reader.synthesize(sentence)])
        samples = soxr.resample(samples, reader.config.sample_rate, RATE)
        yield (samples * (0.05 / samples.std())).astype(np.float32)


def write_opus(path, samples):
    with av.open(path, "w", "ogg") as output:
        stream = output.add_stream("libopus", rate=RATE, layout="mono")
        stream.codec_context.bit_rate = 28_000
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        output.mux(stream.encode(frame))
        output.mux(stream.encode(None))


def main():
    sentences = (HERE / "text.txt").read_text(encoding="utf-8").splitlines()
    ends = {}
    for name, model in MODELS.items():
        spoken = list(read_aloud(model, sentences))
        write_opus(HERE / f"{name}.opus", np.concatenate(spoken))
        ends[name] = np.cumsum([len(samples) for samples in spoken]).tolist()
    (HERE / "sentence_ends.json").write_text(json.dumps(ends) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
