"""Transcripts that are tables, with a row for each turn."""

import re
from collections.abc import Sequence

from madle.corpora.names import folded
from madle.corpora.records import Source
from madle.corpora.tables import Row, as_number, read_table, without_asides
from madle.corpora.transcripts.turn import Turn, labelled_by_text, look_like_speakers
from madle.errors import MadleError
from madle.evidence.scale import plain_name

TIMES = {"start": ("start", "begin", "onset"), "end": ("stop", "end", "offset")}
SECONDS = ("", "s", "sec", "seconds", "hhmmss")
MILLISECONDS = ("ms", "msec", "milliseconds")
SPEAKER_HEADINGS = ("speakerlabel", "speakername", "speakerid", "role", "who", "spk", "talker")
NOT_SPEAKERS = re.compile(r"conf|prob|duration|length")
CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")


def _time_columns(units: Sequence[str]) -> dict[str, list[str]]:
    return {
        name: [f"{word}{time}{unit}" for word in words for time in ("", "time") for unit in units]
        for name, words in TIMES.items()
    }


def read_turn_table(source: Source, notes: list[str]) -> list[Turn]:
    rows, per_second = _rows(source)
    rows, skipped = without_asides(rows, lambda row: None not in (_seconds(row["start"]), _seconds(row["end"])))
    notes += skipped
    speakers = _speakers(rows, source.name)
    turns = [
        Turn(_time(row, "start", per_second), _time(row, "end", per_second), folded(speaker) or None, row["text"])
        for row, speaker in zip(rows, speakers, strict=True)
    ]
    return turns if any(speakers) else _labelled_if_conversation(turns)


def _rows(source: Source) -> tuple[list[Row], int]:
    """The rows, and how many of their times' units make a second."""

    def read(units: Sequence[str]) -> list[Row]:
        columns = {**_time_columns(units), "speaker": ["speaker"], "text": ["value", "text"]}
        return read_table(source, columns, ("start", "end"), prose="text")

    try:
        return read(SECONDS), 1
    except MadleError as in_seconds:
        try:
            return read(MILLISECONDS), 1000
        except MadleError:
            raise in_seconds from None


def _speakers(rows: Sequence[Row], name: str) -> list[str]:
    """Each row's speaker. A column that may hold them is never passed over, or both voices would count."""
    if not rows or any(row["speaker"] for row in rows):
        return [row.given("speaker") or "" for row in rows]
    columns = {heading: [row.others[heading] for row in rows] for heading in rows[0].others}
    by_plain_heading = {plain_name(heading): cells for heading, cells in columns.items()}
    for heading in SPEAKER_HEADINGS:
        if heading in by_plain_heading:
            return by_plain_heading[heading]
    for heading, cells in columns.items():
        if "speaker" in heading.lower() or (look_like_speakers(cells) and not NOT_SPEAKERS.search(heading.lower())):
            cure = "if it says who speaks, call it speaker, and if not, remove it"
            raise MadleError(f"{name} has no speaker column, but has one called {heading!r}; {cure}")
    for cells in columns.values():  # the text, under whatever heading, may open with a name
        labelled = _labelled_if_conversation([Turn(0, 0, None, cell) for cell in cells])
        if any(turn.speaker for turn in labelled):
            return [turn.speaker or "" for turn in labelled]
    return [""] * len(rows)


def _labelled_if_conversation(turns: list[Turn]) -> list[Turn]:
    labelled = labelled_by_text(turns)
    return labelled if look_like_speakers([turn.speaker or "" for turn in labelled]) else turns


def _seconds(text: str, per_second: int = 1) -> float | None:
    if clock := CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    number = as_number(text)
    return None if number is None else number / per_second


def _time(row: Row, column: str, per_second: int) -> float:
    if (seconds := _seconds(row[column], per_second)) is None:
        found = repr(row[column]) if row[column] else "empty"
        raise MadleError(f"{row.where}: the {column} is {found}; write a number of seconds, or hh:mm:ss")
    return seconds
