"""Score a recording with the whole-recording pass."""

from pathlib import Path

from madle.audio.container import read_file
from madle.audio.pcm import Channel
from madle.checkpoint import Checkpoint
from madle.corpora.records import Source
from madle.listening.recording import Speakers, hear_recording
from madle.results.recording import score_updates
from madle.results.types import Result


def score_file(
    path: str | Path,
    model: Checkpoint,
    *,
    channel: Channel = "mix",
    track: int | None = None,
    solo: bool = False,
    interviewer: str | Path | None = None,
    turns: str | Path | None = None,
    participant: str | None = None,
    history: bool = False,
    notes: list[str] | None = None,
) -> list[Result]:
    """The messages for a file: just `final`, or with `history` also all that a stream would get before it.

    Give at most one of `solo`, `interviewer` (a file with that voice alone) and `turns` (a transcript or
    RTTM file, in which `participant` is the name to keep). What had to be corrected is added to `notes`.
    """
    sample = Path(interviewer) if interviewer else None
    speakers = Speakers(solo, sample, Source(Path(turns)) if turns else None, participant, bool(participant))
    notes = [] if notes is None else notes
    updates = hear_recording(read_file(path, channel, track, notes), Path(path).name, speakers, model.front_end, notes)
    return score_updates(updates, model, history)
