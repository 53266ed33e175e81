"""The baseline: the same model behind a server written the plain way.

Each stream runs eager PyTorch by itself, in its handler, with the stock Silero model and every library
default. It keeps the same incremental state as ours. It has no speaker, quality or voice features.
"""

import argparse
import asyncio
import json

import numpy as np
import torch
from silero_vad import load_silero_vad
from websockets.asyncio.server import serve

from madle.checkpoint import Checkpoint
from madle.listening.spectra import FILTER_BANK, FLOOR
from madle.stream.engine.slots import Slots

MODEL = Checkpoint.load()
WINDOW = torch.hann_window(400)


async def handle(socket):
    await socket.recv()
    detector, state = load_silero_vad(), Slots(MODEL.network, 1, MODEL.feature_shape, backend="torch")
    await socket.send(json.dumps({"type": "ready"}))
    waiting, speech, position = torch.zeros(0), torch.zeros(240), 0
    async for data in socket:
        if isinstance(data, str):
            if json.loads(data)["type"] == "end":
                return await socket.send(json.dumps({"type": "final"}))
            continue
        waiting = torch.cat([waiting, torch.from_numpy(np.frombuffer(data, "<i2") / np.float32(32768))])
        while len(waiting) >= 512:
            frame, waiting, position = waiting[:512], waiting[512:], position + 512
            with torch.no_grad():
                if detector(frame, 16000).item() >= 0.5:
                    speech = torch.cat([speech, frame])
            if len(speech) >= 16240:
                spectrum = torch.stft(speech[:16240], 400, 160, window=WINDOW, center=False, return_complex=True)
                power, speech = (FILTER_BANK @ spectrum.abs().square()).T, speech[16000:]
                [reading] = state.step([0], [(power / power.mean() + FLOOR).log()])
                await socket.send(
                    json.dumps({"type": "estimate", "audio_seconds": position / 16000, "phq8": reading.scores[0]})
                )


async def main(port):
    async with serve(handle, "127.0.0.1", port) as server:
        await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    asyncio.run(main(parser.parse_args().port))
