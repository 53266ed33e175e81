"""WebVTT and SRT, as Teams, Zoom and transcription programs write them. FFmpeg finds the cues."""

import html
import io
import re

from madle.corpora.names import folded
from madle.corpora.records import Source
from madle.corpora.tables import read_text
from madle.corpora.transcripts.turn import Turn, labelled_by_text
from madle.errors import MadleError

VOICE = re.compile(r"<v(?:\.\S*)?\s+([^>]+)>")
STYLE = re.compile(r"</?(?:[biuc]|font)\b[^>]*>")
CUE = re.compile(r"^[\d:., ]+-->.*\n.+", re.MULTILINE)


def read_subtitles(source: Source) -> list[Turn]:
    cues = _cues(source)
    if not any(VOICE.search(cue.text) for cue in cues):
        return labelled_by_text([cue._replace(text=html.unescape(STYLE.sub("", cue.text))) for cue in cues])
    turns = []
    for cue in cues:
        voices = {folded(html.unescape(name)) for name in VOICE.findall(cue.text)}
        turns.append(cue._replace(speaker=voices.pop() if len(voices) == 1 else None))
    return turns


def _cues(source: Source) -> list[Turn]:
    import av

    text = "\n".join(line.strip() for line in read_text(source).strip().splitlines())
    cues = []
    try:
        with av.open(io.BytesIO(text.encode()), "r", "webvtt" if text.startswith("WEBVTT") else "srt") as container:
            for packet in container.demux():
                if packet.pts is not None and packet.time_base:
                    start = float(packet.pts * packet.time_base)
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    cues.append(Turn(start, end, None, bytes(packet).decode()))
    except av.FFmpegError:
        raise MadleError(f"{source.name} is neither WebVTT nor SRT; export it again") from None
    # FFmpeg stops at a cue that it cannot read, without a word.
    written = len(set(CUE.findall(text)))
    if len(cues) < written:
        raise MadleError(f"{source.name}: only {len(cues)} of {written} cues can be read; check the times of the next")
    return cues
