"""A corpus's recording, heard as `madle score` would hear it."""

from collections.abc import Callable, Iterator

from madle.audio.container import decode, resampled
from madle.audio.grid import Floats, FrontEndConfig
from madle.corpora.records import Recording
from madle.errors import MadleError
from madle.listening.listener import Update
from madle.listening.recording import Speakers, hear_recording


def hear_corpus_recording(
    recording: Recording,
    front_end: FrontEndConfig,
    notes: list[str],
    on_samples: Callable[[Floats], object] = lambda chunk: None,
) -> Iterator[Update]:
    """`on_samples` gets each chunk of the participant's channel at 16 kHz. Corrections are added to `notes`."""

    def chunks() -> Iterator[Floats]:
        for chunk in recording_chunks(recording, notes):
            on_samples(chunk)
            yield chunk

    return hear_recording(chunks(), recording.audio[0].name, speakers_in(recording), front_end, notes)


def recording_chunks(recording: Recording, notes: list[str]) -> Iterator[Floats]:
    """Its files one after another, at 16 kHz."""
    channel = recording.channel
    for source in recording.audio:
        with source.open() as file:
            try:
                yield from resampled(
                    decode(file, "mix" if channel is None else channel, track=recording.track, notes=notes)
                )
            except MadleError as error:
                raise MadleError(f"{source.name}: {error}", error.code) from None


def speakers_in(recording: Recording) -> Speakers:
    """A manifest may say who speaks in several ways. The surest is used."""
    if recording.turns:
        name = recording.participant or recording.speaker
        return Speakers(turns=recording.turns, participant=name, insist=bool(recording.participant))
    return Speakers(interviewer=recording.interviewer)
