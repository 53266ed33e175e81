"""A corpus's recording, heard as `madle score` would hear it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from madle.audio.channels import Channels
from madle.audio.container import OnFrames, decode, resampled
from madle.audio.grid import Floats, FrontEndConfig
from madle.audio.pcm import Channel
from madle.corpora.records import Recording
from madle.corpora.turns import read_transcript
from madle.errors import MadleError
from madle.listening.listener import Update
from madle.listening.recording import Speakers, hear_recording, with_first_found


def hear_corpus_recording(
    recording: Recording,
    front_end: FrontEndConfig,
    notes: list[str],
    on_samples: Callable[[Floats], object] = lambda chunk: None,
) -> Iterator[Update]:
    """`on_samples` gets each chunk of the participant's channel at 16 kHz. Corrections are added to `notes`."""

    name, channels = recording.audio[0].name, Channels("mix" if recording.channel is None else recording.channel)
    speakers = with_first_found(speakers_in(recording), lambda: recording_chunks(recording, []), name, notes)

    def chunks() -> Iterator[Floats]:
        for chunk in recording_chunks(recording, notes, channels.add):
            on_samples(chunk)
            yield chunk

    return hear_recording(chunks(), name, speakers, front_end, notes, channels)


def recording_chunks(recording: Recording, notes: list[str], on_frames: OnFrames | None = None) -> Iterator[Floats]:
    """Its files one after another, at 16 kHz."""
    channel: Channel = "mix" if recording.channel is None else recording.channel
    for source in recording.audio:
        with source.open() as file:
            try:
                yield from resampled(decode(file, channel, track=recording.track, notes=notes, on_frames=on_frames))
            except MadleError as error:
                raise MadleError(f"{source.name}: {error}", error.code) from None


def speakers_in(recording: Recording) -> Speakers:
    """A manifest may say who speaks in several ways. The surest is used."""
    by_voice = Speakers(interviewer=recording.interviewer, first=None if recording.interviewer else recording.first)
    if not recording.turns:
        return Speakers(solo=True) if recording.solo else by_voice
    name = recording.participant or recording.speaker
    by_turns = Speakers(turns=recording.turns, participant=name, insist=bool(recording.participant))
    if by_voice.by_voice and not read_transcript(recording.turns, recording.audio[0].name, name).names_speakers:
        return replace(by_turns, interviewer=by_voice.interviewer, first=by_voice.first)
    return by_turns
