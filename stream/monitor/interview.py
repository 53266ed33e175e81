"""The monitor's logic: audio from a source to a link, enrolment, pauses and replays. It draws nothing."""

import asyncio
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from madle.audio.blocks import NOTHING
from madle.audio.grid import SAMPLE_RATE, Floats
from madle.results.messages import SAMPLE_SECONDS
from madle.results.types import Final, Message, Ready, Result
from madle.speakers.marks import Mark, Person, Span, Who, as_lead
from madle.speakers.sample import LONGEST_SAMPLE
from madle.stream.client.client import Link
from madle.stream.monitor.sources import Source

MOST_AHEAD = 60.0  # seconds that a fast source may run ahead of the results

Mode = Literal["unmarked", "solo", "sample"] | Person  # a person is the one who speaks first


class Interview:
    """`connect(**fields)` makes a link that takes float32, with those fields in its `start`."""

    def __init__(
        self,
        connect: Callable[..., Link],
        source: Source,
        mode: Mode,
        sample: Floats | None = None,
        on_message: Callable[[Message], None] = lambda message: None,
    ) -> None:
        self._connect, self._source, self._on_message = connect, source, on_message
        self._lead = as_lead(NOTHING if sample is None else sample)
        opening: dict[Mode, Who] = {"solo": "participant", "sample": "auto"}
        self._marks: list[Mark] = [(0.0, opening[mode])] if mode in opening else []
        self.mode = mode
        self.enrolled: Span | None = None  # where the sample was taken, if during the interview
        self._samples = 0
        self._news = asyncio.Event()
        self._replaying = self._ended = False
        self.audio: list[Floats] = []  # all of it, for a replay
        self.keeps_audio = True  # without it, what was sent is dropped
        self.link: Link | None = None
        self.ready: Ready | None = None
        self.results: list[Result] = []  # since `ready`, so all of one model
        self.enrolling_since: float | None = None
        self.sample_seconds = 0.0
        self.paused = False
        self.level_db = -math.inf

    @property
    def first(self) -> Person | None:
        return self.mode if self.mode == "interviewer" or self.mode == "participant" else None

    @property
    def seconds(self) -> float:
        return self._samples / SAMPLE_RATE

    @property
    def scored_seconds(self) -> float:
        return self.results[-1]["audio_seconds"] if self.results else 0.0

    @property
    def final(self) -> Final | None:
        last = self.results[-1] if self.results else None
        return last if last and last["type"] == "final" else None

    @property
    def is_complete(self) -> bool:
        return self.final is not None and not self.final.get("cut_short")

    @property
    def is_stopped(self) -> bool:
        return self._source.stopped

    @property
    def may_be_solo(self) -> bool:
        """Only until a second voice is heard, or while enrolling, so that a stray key cannot let an interviewer in."""
        return self.enrolling_since is not None or self.awaits_answer

    @property
    def awaits_answer(self) -> bool:
        return self.first == "interviewer" and not (self.results and self.results[-1]["speech_seconds"])

    async def run(self) -> None:
        """Until `final`. New marks for old audio need a new stream, so there may be several links in turn."""
        recorder = None
        try:
            while not self.final:
                self._replaying = False
                self.link = self._connect(
                    sample_rate=SAMPLE_RATE,
                    channels=self._source.channels,
                    channel=self._source.channel,
                    lead_seconds=len(self._lead) / SAMPLE_RATE,
                    first=self.first,
                )
                async with self.link:
                    if recorder is None:
                        self._source.open()
                        recorder = asyncio.create_task(self._record())
                    self._take(self.link.ready)
                    await self._use(self.link)
        finally:
            if recorder:
                recorder.cancel()

    async def _use(self, link: Link) -> None:
        sender, receiver = asyncio.create_task(self._send(link)), asyncio.create_task(self._receive(link))
        done, _ = await asyncio.wait([sender, receiver], return_when=asyncio.FIRST_COMPLETED)
        sender.cancel()
        receiver.cancel()
        done.pop().result()

    async def _record(self) -> None:
        async for chunk in self._source:
            if len(chunk):
                self.level_db = 20 * math.log10(float(np.abs(chunk).max()) + 1e-9)
            while self.paused and not (self._source.is_live or self._source.stopped):
                await asyncio.sleep(0.05)  # a recording waits, where a microphone's audio is dropped
            if not self.paused:
                self.audio.append(np.ascontiguousarray(chunk, "<f4"))
                self._samples += len(chunk)
                self._news.set()
            while self._source.can_hurry and not self.is_stopped and self.seconds - self.scored_seconds > MOST_AHEAD:
                await asyncio.sleep(0.005)
        self._ended = True
        self._news.set()

    async def _send(self, link: Link) -> None:
        """Returns when a replay is wanted. A mark always goes out before its audio."""
        lead = self._lead if self._lead.ndim > 1 else self._lead.repeat(self._source.channels)
        await link.send(lead.tobytes())
        marks = chunks = 0
        told_end = False
        while not self._replaying:
            self._news.clear()
            if marks < len(self._marks) and not told_end:
                await link.speaker(self._marks[marks][1], self._marks[marks][0])
                marks += 1
            elif chunks < len(self.audio):
                await link.send(self.audio[chunks].tobytes())
                if not self.keeps_audio:
                    self.audio[chunks] = NOTHING
                chunks += 1
            elif self._ended and not told_end:
                await link.end()
                told_end = True
            else:
                await self._news.wait()

    async def _receive(self, link: Link) -> None:
        async for message in link:
            self._take(message)

    def _take(self, message: Ready | Result) -> None:
        if message["type"] == "final":
            message["notes"] = list(self._source.notes)
        if message["type"] == "ready":  # a new link or another model: the results start over
            self.ready, self.results, self.sample_seconds = message, [], 0.0
        else:
            self.results.append(message)
        self._on_message(message)
        since = self.enrolling_since
        if since is not None and (message["type"] == "status" or message["type"] == "estimate"):
            for start, end, _ in message["turns"]:
                self.sample_seconds += max(0, float(end) - max(float(start), since))
            if self.sample_seconds >= SAMPLE_SECONDS["wanted"]:
                self.finish_enrolment()

    def finish_enrolment(self) -> None:
        since = self.enrolling_since
        if since is None or self.sample_seconds < SAMPLE_SECONDS["least"]:
            return
        self.enrolling_since = None
        sample = np.concatenate(self.audio)[round(since * SAMPLE_RATE) :]
        marks: list[Mark] = [(0.0, "auto"), (since, "interviewer"), (self.seconds, "auto")]
        self._replay("sample", marks, sample[-LONGEST_SAMPLE:])
        self.enrolled = since, self.seconds

    def toggle_enrolment(self) -> None:
        """Start it, or cancel it: the audio is then scored again as if it had never begun."""
        if self.enrolling_since is None:
            self.enrolling_since, self.sample_seconds, self.paused = self.seconds, 0.0, False
            self._mark("interviewer")
        else:
            self.enrolling_since = None
            self._replay(self.mode, self._marks[:-1], self._lead)

    def declare_solo(self) -> None:
        if self.may_be_solo:
            self.enrolling_since = None
            self._replay("solo", [(0.0, "participant")])

    def swap_first(self) -> None:
        """The other person spoke first, after all."""
        if self.first and self.enrolling_since is None:
            self._replay("participant" if self.first == "interviewer" else "interviewer", [])

    def _mark(self, who: Who) -> None:
        self._marks.append((self.seconds, who))
        self._news.set()

    def _replay(self, mode: Mode, marks: list[Mark], sample: Floats = NOTHING) -> None:
        self.mode, self._marks, self._lead, self._replaying = mode, marks, as_lead(sample), True
        self._news.set()
