"""Many streams, advanced together: push samples, get messages.

The engine only chooses batches. The work is the front end's `advance`, the model's step and each stream's narrator.
One thread calls `Engine.step`. A stream's methods only leave work for it, so they may be called from another.
"""

import logging
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from torch import Tensor

from madle.audio.grid import BLOCK_CELLS, BLOCK_SECONDS, CELL
from madle.audio.pcm import PcmDecoder, check_format
from madle.checkpoint import Checkpoint
from madle.errors import MadleError
from madle.kernels import Backend
from madle.listening.analyser import Analyser
from madle.listening.listener import Listener, Update
from madle.listening.pipeline import advance
from madle.listening.segments import Segment
from madle.model.reading import Reading
from madle.results import messages
from madle.results.narrator import Narrator
from madle.results.types import Error, Result
from madle.speakers.marks import Person
from madle.speakers.voice_model import VoiceModel
from madle.stream.engine.handle import Stream
from madle.stream.engine.slots import Slots
from madle.support.batches import in_batches
from madle.support.device import CPU, choose_device

log = logging.getLogger("madle")

LIVE_BLOCKS = 4  # a stream with more than this waiting is an upload, and yields to live streams
UPLOADS_A_STEP = 16
UPLOAD_BLOCKS = 96  # shared by the uploads of one step


@dataclass
class Kept:
    """What the engine's thread keeps of a stream between steps."""

    listener: Listener
    narrator: Narrator
    slot: int


@dataclass
class Work:
    """One stream's part of a step. Each stage fills in the next field, or the fault."""

    stream: Stream
    kept: Kept
    blocks: int
    updates: list[Update] = field(default_factory=list)
    features: list[Tensor] = field(default_factory=list)  # of the updates' segments
    readings: list[Reading] = field(default_factory=list)  # after each of those
    fault: Exception | None = None

    @property
    def unread(self) -> int:
        return len(self.features) - len(self.readings)


class Engine:
    def __init__(
        self,
        model: Checkpoint | str | Path | None = None,
        *,
        max_streams: int = 16,
        compute: str = "auto",
        backend: Backend = "auto",
        voice_model: str | Path | None = None,
        analyser: Analyser | None = None,
    ) -> None:
        device = choose_device(compute)
        self.model = model if isinstance(model, Checkpoint) else Checkpoint.load(model)
        self.max_streams = max_streams
        self.slots = Slots(self.model.network, max_streams, self.model.feature_shape, device, backend)
        self.extract = self.model.extractor.on(device)
        self.analyser = analyser or Analyser(VoiceModel(voice_model) if voice_model else None, device)
        # A pretrained encoder hears samples less their block's mean, which is not known until the block ends.
        self._works_ahead = device == CPU and not self.model.network.config.is_pretrained
        self.streams: set[Stream] = set()
        self.on_wake: Callable[[], None] = lambda: None
        self.on_batch: Callable[[int], None] = lambda size: None
        self.arrivals: dict[Stream, float] = {}  # when the audio of the last step's live streams came
        self.behind = False  # whether the last step held uploads
        self._woken: dict[Stream, float] = {}  # since when each has waited, oldest first
        self._kept: dict[Stream, Kept] = {}

    def open(
        self, sample_rate: int, decoder: PcmDecoder | None = None, lead_blocks: int = 0, *, first: Person | None = None
    ) -> Stream:
        """A new stream. It takes `push`, or with a `decoder`, `push_bytes`. `first` speaks first."""
        check_format(sample_rate, 1, 0)
        if len(self.streams) >= self.max_streams:
            raise MadleError(
                f"all {self.max_streams} streams are in use; try later, or raise max-streams", "overloaded"
            )
        stream = Stream(sample_rate, decoder or PcmDecoder("f32le", 1, 0), lead_blocks, first, self._wake)
        self.streams.add(stream)
        return stream

    @property
    def has_work(self) -> bool:
        return bool(self._woken)

    def drain(self) -> list[tuple[Stream, Result | Error]]:
        """Step until all pushed audio is done."""
        results = []
        while self.has_work:
            results += self.step()
        return results

    def step(self) -> list[tuple[Stream, Result | Error]]:
        """Advance every live stream that has a new block, and some uploads. A fault ends only its stream."""
        chosen = self._choose()
        self._listen(chosen)
        self._extract(chosen)
        self._read(chosen)
        if self._works_ahead and len(self.streams) == len(chosen) == 1:
            with suppress(Exception):  # a fault that matters will come again in the real step
                self._work_ahead(chosen[0])
        results = []
        for work in chosen:
            told = list(_narrate(work))
            results += [(work.stream, message) for message in told]
            if told and told[-1]["type"] in ("final", "error"):
                work.stream.close()
            elif work.stream.has_work or work.kept.listener.audio.ready:
                self._wake(work.stream)
        return results

    def _wake(self, stream: Stream) -> None:
        if stream.closed:
            self.streams.discard(stream)
        if stream not in self._woken:
            self._woken[stream] = time.perf_counter()
            self.on_wake()

    def _choose(self) -> list[Work]:
        """The streams of this step, with the most blocks for each. Closed streams give up their slots."""
        live: dict[Stream, float] = {}
        uploads: list[Stream] = []
        for stream in list(self._woken):
            since = self._woken.pop(stream)
            if stream.closed:
                if kept := self._kept.pop(stream, None):
                    self.slots.release(kept.slot)
            elif stream.backlog_seconds <= LIVE_BLOCKS * BLOCK_SECONDS:
                live[stream] = since
            elif len(uploads) < UPLOADS_A_STEP:
                uploads.append(stream)
            else:
                self._wake(stream)
        self.arrivals, self.behind = live, bool(uploads)
        upload_blocks = UPLOAD_BLOCKS // max(1, len(uploads))
        shares = dict.fromkeys(live, LIVE_BLOCKS + 1) | dict.fromkeys(uploads, upload_blocks)
        return [Work(stream, self._kept_of(stream), blocks) for stream, blocks in shares.items()]

    def _kept_of(self, stream: Stream) -> Kept:
        if stream not in self._kept:
            listener = Listener(self.model.front_end, stream.marks, stream.lead_blocks, stream.channels)
            self._kept[stream] = Kept(listener, Narrator(self.model), self.slots.acquire())
        return self._kept[stream]

    def _listen(self, chosen: list[Work]) -> None:
        for work in chosen:
            try:
                _feed(work.stream, work.kept.listener, work.blocks)
            except Exception as cause:
                work.fault = cause
        fed = {work.kept.listener: work for work in chosen if not work.fault}
        for listener, heard in advance(self.analyser, {own: work.blocks for own, work in fed.items()}).items():
            if isinstance(heard, Exception):
                fed[listener].fault = heard
            else:
                fed[listener].updates = heard

    def _extract(self, chosen: list[Work]) -> None:
        def extract(batch: Sequence[tuple[Work, Segment]]) -> Sequence[Tensor]:
            return self.extract([segment for _, segment in batch]).unbind()

        segments = [(work, update.segment) for work in chosen for update in work.updates if update.segment]
        for (work, _), features in in_batches(extract, segments, self.slots.best_batch):
            if isinstance(features, Exception):
                work.fault = features
            elif not work.fault:
                work.features.append(features)

    def _read(self, chosen: list[Work]) -> None:
        """A stream's segments must go in order. A round takes every stream's next, or a long backlog by itself."""

        def step(batch: Sequence[Work], count: int) -> list[list[Reading]]:
            self.on_batch(len(batch))
            features = [own for work in batch for own in work.features[len(work.readings) :][:count]]
            readings = self.slots.step([work.kept.slot for work in batch], features)
            return [readings[first : first + count] for first in range(0, len(readings), count)]

        while chosen := [work for work in chosen if work.unread and not work.fault]:
            longest = max(chosen, key=lambda work: work.unread)
            count = min(longest.unread, self.slots.longest_run)
            streams, count = ([longest], count) if count > len(chosen) else (chosen, 1)
            for work, readings in in_batches(partial(step, count=count), streams, self.slots.best_batch):
                if isinstance(readings, Exception):
                    work.fault = readings
                else:
                    work.readings += readings

    def _work_ahead(self, work: Work) -> None:
        """A segment is usually complete a packet or two before its block is. A lone stream's step is done meanwhile.

        Only the whole block decides what is speech, so this is a guess, and changes no result.
        """
        listener = work.kept.listener
        needed = listener.cells_to_segment
        if needed is None or needed >= BLOCK_CELLS or listener.audio.ready:
            return
        samples, arrived = listener.audio.unfinished()
        cells = arrived // CELL
        if cells >= needed:
            [analysis] = self.analyser([[samples]], [listener.analyser_state], [False])
            if segment := listener.guess_segment(analysis.blocks[0], cells):
                return self.slots.step_ahead(work.kept.slot, self.extract([segment])[0])
        work.stream.wake_after(max(needed, cells + 1) * CELL - arrived)


def _feed(stream: Stream, listener: Listener, blocks: int) -> None:
    if not listener.ended:
        samples, is_last = stream.take(max(0, blocks - listener.audio.ready))
        listener.audio.add(samples)
        if is_last:
            listener.end()


def _narrate(work: Work) -> Iterator[Result | Error]:
    try:
        if work.fault:
            raise work.fault
        readings = iter(work.readings)
        for update in work.updates:
            message = work.kept.narrator.tell(update, next(readings) if update.segment else None)
            if message["type"] == "final" and (cut := work.stream.cut_short):
                if message["audio_seconds"]:
                    message["cut_short"] = cut.code
                    yield message
                yield messages.error(cut)
            else:
                yield message
    except Exception as cause:
        yield messages.error(explained(cause))


def explained(cause: BaseException) -> MadleError:
    """What to tell the client. An unforeseen exception's text could hold audio, so only its place is logged."""
    if isinstance(cause, MadleError):
        return cause
    log.error("a stream failed with %s\n%s", type(cause).__name__, "".join(traceback.format_tb(cause.__traceback__)))
    return MadleError(f"madle failed on this stream ({type(cause).__name__}); please report it", "internal")
