"""What a worker does for one recording. The slow modules are imported only there, so the parent starts at once."""

import os
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, Self, TypeVar
from uuid import UUID, uuid4

from madle.cohort.inputs import Hearing
from madle.errors import MadleError
from madle.results.types import Final, Ready, Result

if TYPE_CHECKING:
    import torch

    from madle.audio.pcm import Channel
    from madle.checkpoint import Checkpoint
    from madle.listening.recording import Speakers
    from madle.measures.recording import Features
    from madle.model.extracting import Extract

About = TypeVar("About")
Outcome = TypeVar("Outcome")

_one_at_a_time = threading.Lock()  # a Dask worker may have several threads, which share the models


@dataclass(frozen=True)
class Task(ABC, Generic[About, Outcome]):
    model: Path | None  # None for the bundled one
    voice_model: str | None
    threads: int | None = None  # PyTorch's, if they are to be limited
    run: UUID = field(default_factory=uuid4)  # a cluster's workers outlive a run, and its model's file may change

    def start(self) -> About:
        """Load the models, so that a bad one is one error and not every recording's."""
        with _one_at_a_time:
            self._prepare()
            return self._about()

    def __call__(self, hearing: Hearing) -> Outcome | MadleError:
        with _one_at_a_time:
            try:
                self._prepare()
                channel: Channel = "mix" if hearing.channel is None else hearing.channel
                return self._hear(hearing.path, channel, hearing.track, self._speakers(hearing))
            except MadleError as error:
                return MadleError(error.message, error.code)  # without the traceback, which holds on to audio
            except Exception as error:  # whatever one recording sets off must not lose the rest
                return MadleError(f"madle failed on this recording ({type(error).__name__}: {error})", "internal")

    def absolute(self) -> Self:
        """For a worker that runs in another folder."""
        voices = self.voice_model
        voices = os.path.abspath(voices) if voices and os.path.exists(voices) else voices
        return replace(self, model=self.model and self.model.absolute(), voice_model=voices)

    @abstractmethod
    def _about(self) -> About: ...

    @abstractmethod
    def _hear(self, path: str, channel: "Channel", track: int | None, speakers: "Speakers") -> Outcome: ...

    def _prepare(self) -> None:
        import torch

        from madle.listening.pipeline import shared_analyser

        if self.threads:
            torch.set_num_threads(self.threads)
        shared_analyser(self.voice_model)

    def _speakers(self, hearing: Hearing) -> "Speakers":
        from madle.corpora.hearing import speakers_in
        from madle.scoring import speakers_from

        who = (hearing.solo, hearing.first, hearing.interviewer, hearing.turns, hearing.participant)
        return replace(speakers_in(hearing.row) if hearing.row else speakers_from(*who), voice_model=self.voice_model)


class Scored(NamedTuple):
    earlier: list[Result]  # what a stream would have been sent first, if that was asked for
    final: Final


@dataclass(frozen=True)
class Scoring(Task[Ready, Scored]):
    history: bool = False
    compute: str = "cpu"

    def _about(self) -> Ready:
        from madle.results.messages import ready

        _extraction(self.model, self.run, self.compute)
        return ready(_checkpoint(self.model, self.run))

    def _hear(self, path: str, channel: "Channel", track: int | None, speakers: "Speakers") -> Scored:
        from madle.results.recording import score_updates
        from madle.scoring import hear_file

        model = _checkpoint(self.model, self.run)
        device, extract = _extraction(self.model, self.run, self.compute)
        notes: list[str] = []
        updates = hear_file(path, channel, track, speakers, model.front_end, notes, device=device)
        *earlier, final = score_updates(updates, model, self.history, extract)
        assert final["type"] == "final"
        final["notes"] = notes
        return Scored(earlier, final)


@dataclass(frozen=True)
class Measuring(Task[int, "Features"]):
    embeddings: bool = False

    def _about(self) -> int:
        """The size of an embedding."""
        from madle.measures.embedding import embedding_size

        return embedding_size(_checkpoint(self.model, self.run)) if self.embeddings else 0

    def _hear(self, path: str, channel: "Channel", track: int | None, speakers: "Speakers") -> "Features":
        from madle.measures.recording import measure

        return measure(path, channel, track, speakers, _checkpoint(self.model, self.run) if self.embeddings else None)


@lru_cache(1)
def _checkpoint(path: Path | None, run: UUID) -> "Checkpoint":
    from madle.checkpoint import Checkpoint

    return Checkpoint.load(path)


@lru_cache(1)
def _extraction(path: Path | None, run: UUID, compute: str) -> tuple["torch.device", "Extract"]:
    from madle.support.device import choose_device

    device = choose_device(compute)
    return device, _checkpoint(path, run).extractor.on(device)
