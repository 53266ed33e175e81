"""Who speaks when, from the files that transcription, meeting and annotation programs write."""

from pathlib import PurePath

from madle.corpora.records import Source
from madle.corpora.transcripts.machine import read_json, read_rttm
from madle.corpora.transcripts.subtitles import read_subtitles
from madle.corpora.transcripts.table import read_turn_table
from madle.corpora.transcripts.tiers import read_elan, read_textgrid
from madle.corpora.transcripts.turn import Turn
from madle.errors import MadleError

READERS = {
    ".vtt": read_subtitles,
    ".srt": read_subtitles,
    ".json": read_json,
    ".textgrid": read_textgrid,
    ".eaf": read_elan,
}


def read_turns(source: Source, audio_name: str, notes: list[str]) -> list[Turn]:
    """The file's suffix decides how it is read. Any suffix that we do not know is a table's."""
    suffix = PurePath(source.name).suffix.lower()
    if suffix == ".rttm":
        return read_rttm(source, audio_name)
    if suffix not in READERS:
        return read_turn_table(source, notes)
    turns = READERS[suffix](source)
    if turns and not any(turn.speaker for turn in turns):  # so it covers the interviewer's speech too
        raise MadleError(f"{source.name} names no speakers; export it with their names, or use --interviewer instead")
    return turns
