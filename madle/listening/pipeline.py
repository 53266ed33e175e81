"""A whole recording through the front end that live streams use."""

from collections.abc import Iterable, Iterator
from functools import cache

from madle.audio.blocks import BlockCutter
from madle.audio.grid import Floats
from madle.listening.analyser import BATCH_BLOCKS, Analyser
from madle.listening.listener import Listener, Update


@cache
def shared_analyser() -> Analyser:
    """An analyser holds no stream's state, so one serves a whole process."""
    return Analyser()


def listen(chunks: Iterable[Floats], listener: Listener, analyser: Analyser | None = None) -> Iterator[Update]:
    """Feed `listener` chunks at 16 kHz, and give its updates. Memory does not grow with the audio."""
    analyse, cutter = analyser or shared_analyser(), BlockCutter()

    def drain(least: int) -> Iterator[Update]:
        while cutter.ready >= least:
            [(blocks, listener.detector_state)] = analyse([cutter.take(BATCH_BLOCKS)], [listener.detector_state])
            for block in blocks:
                yield from listener.hear(block)

    for chunk in chunks:
        cutter.add(chunk)
        yield from drain(BATCH_BLOCKS)
    cutter.pad()
    listener.ends_at(cutter.samples)
    yield from drain(1)
    yield from listener.finish()
