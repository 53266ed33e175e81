"""Many streams, advanced together: push samples, get messages.

One thread calls `Engine.step`. A stream's `push`, `speaker`, `end` and `close` only leave work for it,
so they are quick and may be called from another.
"""

import logging
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

from madle.audio.grid import BLOCK_SECONDS, Floats
from madle.audio.pcm import PcmDecoder, check_format
from madle.checkpoint import Checkpoint
from madle.errors import MadleError
from madle.kernels import Backend
from madle.listening.analyser import BATCH_BLOCKS, Analyser
from madle.listening.listener import Update
from madle.results import messages
from madle.results.messages import Message, Reading
from madle.stream.engine.handle import Stream
from madle.stream.engine.slots import Slots, choose_device

log = logging.getLogger("madle")
Item = TypeVar("Item")

LIVE_BLOCKS = 4  # a stream with more than this waiting is an upload, and yields to live streams
UPLOADS_A_STEP = 16
UPLOAD_BLOCKS = 96  # shared by the uploads of one step


class Engine:
    def __init__(
        self,
        model: Checkpoint | str | Path | None = None,
        *,
        max_streams: int = 16,
        compute: str = "auto",
        backend: Backend = "auto",
    ) -> None:
        self.model = model if isinstance(model, Checkpoint) else Checkpoint.load(model)
        self.max_streams = max_streams
        frames = self.model.front_end.segment_frames
        self.slots = Slots(self.model.network, max_streams, frames, choose_device(compute), backend)
        self.analyse = Analyser()
        self.streams: set[Stream] = set()
        self.on_wake: Callable[[], None] = lambda: None
        self.on_batch: Callable[[int], None] = lambda size: None
        self.arrivals: dict[Stream, float] = {}  # when the audio of the last step's live streams came
        self.behind = False  # whether the last step held uploads
        self._queue: deque[Stream] = deque()
        self._out: list[tuple[Stream, Message]] = []

    def open(self, sample_rate: int, decoder: PcmDecoder | None = None, lead_blocks: int = 0) -> Stream:
        """A new stream. It takes `push`, or with a `decoder`, `push_bytes`."""
        check_format(sample_rate, 1, 0)
        if len(self.streams) >= self.max_streams:
            raise MadleError(
                f"all {self.max_streams} streams are in use; try later, or raise max-streams", "overloaded"
            )
        stream = Stream(self, sample_rate, decoder or PcmDecoder("f32le", 1, 0), lead_blocks)
        self.streams.add(stream)
        return stream

    def wake(self, stream: Stream) -> None:
        if not stream.queued:
            stream.queued, stream.queued_at = True, time.perf_counter()
            self._queue.append(stream)
            self.on_wake()

    @property
    def has_work(self) -> bool:
        return bool(self._queue)

    def drain(self) -> list[tuple[Stream, Message]]:
        """Step until all pushed audio is done."""
        results = []
        while self.has_work:
            results += self.step()
        return results

    def step(self) -> list[tuple[Stream, Message]]:
        """Advance every live stream that has a new block, and some uploads. A fault ends only its stream."""
        chosen = self._choose()
        audio: list[tuple[Stream, list[Floats]]] = []
        for stream, most in chosen.items():
            if blocks := self._guarded(stream, stream.take_blocks, most):
                audio.append((stream, blocks))

        updates: dict[Stream, list[Update]] = {stream: [] for stream in chosen}
        for batch in _batches(audio, BATCH_BLOCKS, lambda item: len(item[1])):
            for stream, analysed in self._together(self._analyse, batch):
                updates[stream] += self._guarded(stream, _hear, stream, *analysed) or []
        finishing = [stream for stream in chosen if stream.flushed and not stream.cutter.ready]
        for stream in finishing:
            updates[stream] += self._guarded(stream, stream.listener.finish) or []

        # A stream's segments must go in order, so round n takes every stream's nth.
        readings: dict[int, Reading] = {}
        segments = [[(s, u) for u in own if u.segment is not None] for s, own in updates.items()]
        for column in zip_longest(*segments):
            alive = [item for item in column if item and not item[0].closed]
            for group in _batches(alive, self.slots.best_batch, lambda _: 1):
                own_update = dict(group)
                for stream, reading in self._together(self._read, group):
                    stream.reading = readings[id(own_update[stream])] = reading

        for stream, own in updates.items():
            self._guarded(stream, self._report, stream, own, readings, stream in finishing)
            if stream.has_work:
                self.wake(stream)
        results, self._out = self._out, []
        return results

    def _choose(self) -> dict[Stream, int]:
        """The streams of this step, with the most blocks for each. Closed streams give up their slots."""
        live: list[Stream] = []
        uploads: list[Stream] = []
        for stream in dict.fromkeys(self._queue.popleft() for _ in range(len(self._queue))):
            stream.queued = False
            if stream.closed:
                if stream.slot is not None:
                    self.slots.release(stream.slot)
                    stream.slot = None
            elif stream.backlog_seconds <= LIVE_BLOCKS * BLOCK_SECONDS:
                live.append(stream)
            elif len(uploads) < UPLOADS_A_STEP:
                uploads.append(stream)
            else:
                self.wake(stream)
        self.arrivals, self.behind = {stream: stream.queued_at for stream in live}, bool(uploads)
        share = min(BATCH_BLOCKS, UPLOAD_BLOCKS // max(1, len(uploads)))
        return dict.fromkeys(live, LIVE_BLOCKS + 1) | dict.fromkeys(uploads, share)

    def _analyse(self, batch: Sequence[tuple[Stream, list[Floats]]]) -> Sequence[Any]:
        return self.analyse([blocks for _, blocks in batch], [stream.listener.detector_state for stream, _ in batch])

    def _read(self, batch: Sequence[tuple[Stream, Update]]) -> Sequence[Reading]:
        slots, segments = [], []
        for stream, update in batch:
            assert update.segment is not None
            stream.slot = self.slots.acquire() if stream.slot is None else stream.slot
            slots.append(stream.slot)
            segments.append(update.segment)
        self.on_batch(len(slots))
        return self.slots.step(slots, segments)

    def _report(self, stream: Stream, updates: list[Update], readings: dict[int, Reading], last: bool) -> None:
        for update in updates:
            self._out.append((stream, messages.progress(self.model, stream.listener, update, readings.get(id(update)))))
        if last:
            self._out.append((stream, messages.final(self.model, stream.listener, stream.reading)))
            stream.close()

    def _together(
        self, work: Callable[[Sequence[tuple[Stream, Item]]], Sequence[Any]], batch: Sequence[tuple[Stream, Item]]
    ) -> list[tuple[Stream, Any]]:
        """Each stream's result of `work`. If the batch fails, its streams are tried one by one."""
        try:
            return [(stream, result) for (stream, _), result in zip(batch, work(batch), strict=True)]
        except Exception:
            alone = [(item[0], self._guarded(item[0], work, [item])) for item in batch]
            return [(stream, results[0]) for stream, results in alone if results]

    def _guarded(self, stream: Stream, work: Callable[..., Item], *arguments: Any) -> Item | None:
        if stream.closed:
            return None
        try:
            return work(*arguments)
        except Exception as cause:
            self._out.append((stream, messages.error(explained(cause))))
            stream.close()
            return None


def explained(cause: Exception) -> MadleError:
    """What to tell the client. An unforeseen exception's text could hold audio, so only its place is logged."""
    if isinstance(cause, MadleError):
        return cause
    log.error("a stream failed with %s\n%s", type(cause).__name__, "".join(traceback.format_tb(cause.__traceback__)))
    return MadleError(f"madle failed on this stream ({type(cause).__name__}); please report it", "internal")


def _hear(stream: Stream, blocks: Sequence[Any], state: Any) -> list[Update]:
    stream.listener.detector_state = state
    return [update for block in blocks for update in stream.listener.hear(block)]


def _batches(items: Sequence[Item], limit: int, size: Callable[[Item], int]) -> list[list[Item]]:
    batches: list[list[Item]] = []
    room = 0
    for item in items:
        if size(item) > room:
            batches.append([])
            room = limit
        batches[-1].append(item)
        room -= size(item)
    return batches
