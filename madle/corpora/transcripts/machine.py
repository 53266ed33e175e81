"""What diarisation programs write: RTTM, and the JSON of WhisperX."""

import json
import re
from pathlib import PurePath

from madle.corpora.names import folded
from madle.corpora.records import Source
from madle.corpora.tables import parse_number, read_text
from madle.corpora.transcripts.turn import Turn
from madle.errors import MadleError

UNNAMED = {"<na>", "waveform"}  # pyannote's ids for audio that came from no file
AFTER_SPEAKER = re.compile(r"<NA>|\d*\.\d+", re.IGNORECASE)  # the confidence and the look-ahead time


def read_rttm(source: Source, audio_name: str) -> list[Turn]:
    """One RTTM file may describe many recordings."""
    turns: dict[str, list[Turn]] = {}
    for number, line in enumerate(read_text(source).splitlines(), 1):
        fields = line.split()
        if fields and fields[0].upper() == "SPEAKER":
            recording, turn = _rttm_turn(fields, f"{source.name} line {number}")
            turns.setdefault(recording, []).append(turn)
    wanted = {_file_id(audio_name), _file_id(PurePath(audio_name).stem)}
    matching = [recording for recording in turns if _file_id(recording) in wanted]
    if len(matching) > 1:
        raise MadleError(
            f"{source.name} describes both {' and '.join(matching)}; keep the turns of this recording alone"
        )
    if matching:
        return turns[matching[0]]
    if len(turns) == 1 and (audio_name == "-" or next(iter(turns)).lower() in UNNAMED):
        return next(iter(turns.values()))
    described = ", ".join(list(turns)[:10]) or "nothing"
    cure = "its file id must be the recording's name"
    raise MadleError(f"{source.name} describes {described}, but not {PurePath(audio_name).stem}; {cure}")


def _file_id(name: str) -> str:
    return folded(name.rpartition("/")[2]).replace(" ", "_")


def _rttm_turn(fields: list[str], where: str) -> tuple[str, Turn]:
    """SPEAKER file channel start length <NA> <NA> speaker <NA> <NA>. Either name may hold spaces."""
    if len(fields) < 8:
        raise MadleError(f"{where} has {len(fields)} fields, and RTTM needs 8 or more")
    unused = next((place for place in range(5, len(fields) - 2) if fields[place].upper() in ("<NA>", "NA")), None)
    if unused is None and len(fields) > 10:
        raise MadleError(f"{where} has {len(fields)} fields, and RTTM has 10; remove the spaces from its names")
    unused = unused or 5
    start, length = (parse_number(field, "time", where) for field in fields[unused - 2 : unused])
    speaker = fields[unused + 2 :]
    while len(speaker) > 1 and AFTER_SPEAKER.fullmatch(speaker[-1]):
        speaker.pop()
    return " ".join(fields[1 : unused - 3]), Turn(start, start + length, folded(" ".join(speaker)))


def read_json(source: Source) -> list[Turn]:
    try:
        content = json.loads(read_text(source))
    except (ValueError, RecursionError) as error:
        raise MadleError(f"{source.name} is not JSON ({error})") from None
    segments = content.get("segments") if isinstance(content, dict) else content
    if not (isinstance(segments, list) and all(isinstance(segment, dict) for segment in segments)):
        raise MadleError(f"{source.name} has no list of segments, each with a start, an end and a speaker")
    turns = []
    for number, segment in enumerate(segments, 1):
        where = f"{source.name} segment {number}"
        start, end = (parse_number(str(segment.get(edge, "")), edge, where) for edge in ("start", "end"))
        speaker = segment.get("speaker")
        turns.append(Turn(start, end, None if speaker is None else folded(str(speaker)), str(segment.get("text", ""))))
    return turns
