"""The front end's one loop. Files, the feature cache and the engine all drive it.

A listener's waiting blocks go through the analyser, in a batch with other streams', and come back to it
to become updates. `advance` does that once. The engine chooses its batches, and `listen` has one stream.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import torch

from madle.audio.grid import Floats
from madle.listening.analyser import Analyser, Analysis
from madle.listening.listener import Listener, Update
from madle.speakers.voice_model import VoiceModel
from madle.support.batches import in_batches
from madle.support.device import CPU

BATCH_BLOCKS = 48  # of one recording at a time


def shared_analyser(voice_model: str | Path | None = None, device: torch.device = CPU) -> Analyser:
    """An analyser holds no stream's state, so one serves a whole process."""
    return _analyser(voice_model, device)


@cache
def _analyser(voice_model: str | Path | None, device: torch.device) -> Analyser:
    return Analyser(VoiceModel(voice_model) if voice_model else None, device)


def advance(analyser: Analyser, shares: Mapping[Listener, int]) -> dict[Listener, list[Update] | Exception]:
    """Hear up to so many waiting blocks of each listener. A fault is the result of its listener alone."""
    audio = {listener: listener.audio.take(share) for listener, share in shares.items()}
    by_length: defaultdict[int, list[Listener]] = defaultdict(list)
    for listener, blocks in audio.items():
        by_length[len(blocks)].append(listener)

    def analyse(batch: Sequence[Listener]) -> list[Analysis]:
        states = [listener.analyser_state for listener in batch]
        if not audio[batch[0]]:  # a stream may end with no block left
            return [Analysis([], state) for state in states]
        printed = [wanted for listener in batch for wanted in listener.whose.wants_prints(len(audio[listener]))]
        return analyser([audio[listener] for listener in batch], states, printed)

    results: dict[Listener, list[Update] | Exception] = {}
    for length, listeners in by_length.items():
        for listener, analysis in in_batches(analyse, listeners, max(1, analyser.best_batch // max(1, length))):
            try:
                results[listener] = analysis if isinstance(analysis, Exception) else listener.hear(analysis)
            except Exception as cause:
                results[listener] = cause
    return results


def listen(chunks: Iterable[Floats], listener: Listener, analyser: Analyser | None = None) -> Iterator[Update]:
    """The updates of a whole recording, given in chunks at 16 kHz. Memory does not grow with the audio."""

    analyser = analyser or shared_analyser()

    def hear_next() -> list[Update]:
        result = advance(analyser, {listener: BATCH_BLOCKS})[listener]
        if isinstance(result, Exception):
            raise result
        return result

    for chunk in chunks:
        listener.audio.add(chunk)
        while listener.audio.ready >= BATCH_BLOCKS:
            yield from hear_next()
    listener.end()
    yield from hear_next()
