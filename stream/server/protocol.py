"""The client's half of `/v1/stream` as a state machine with no I/O: messages in, checked events out."""

import json
import math
from typing import Any, Literal, NamedTuple, NotRequired

from typing_extensions import TypedDict

from madle.audio.grid import BLOCK_SECONDS
from madle.audio.pcm import ENCODINGS, Channel, check_format
from madle.errors import MadleError
from madle.results.types import Message
from madle.speakers.marks import PEOPLE, Person, Who
from madle.support.tokens import check_token

PATH = "/v1/stream"
MAX_MESSAGE = 2**20
START_WITHIN = 10.0  # seconds
IDLE_LIMIT = 60.0
LONGEST_LEAD = 600.0

# The close code that follows each error. Any other error is the client's, and gets 1008.
CLOSE_CODES = {"internal": 1011, "shutting_down": 1012, "overloaded": 1013}
WORTH_RETRYING = ("shutting_down", "overloaded")


def is_last(message: Message) -> bool:
    """Whether the server's message ends its stream. A `final` that was cut short still has its `error` to come."""
    return message["type"] == "error" or (message["type"] == "final" and not message.get("cut_short"))


# What a client writes, for the schema. A null is the same as a field left out.
class StartMessage(TypedDict):
    type: Literal["start"]
    encoding: Literal["s16le", "f32le", "mulaw", "alaw", "container"]
    sample_rate: NotRequired[int | None]
    channels: NotRequired[int | None]
    channel: NotRequired[Channel | None]
    first: NotRequired[Person | None]
    track: NotRequired[int | None]
    token: NotRequired[str | None]
    from_seconds: NotRequired[float | None]
    lead_seconds: NotRequired[float | None]


class SpeakerMessage(TypedDict):
    type: Literal["speaker"]
    who: Who
    at_seconds: NotRequired[float | None]


class BareMessage(TypedDict):
    type: Literal["keepalive", "end"]


ClientMessage = StartMessage | SpeakerMessage | BareMessage


class Start(NamedTuple):
    encoding: str
    sample_rate: int | None
    channels: int | None
    channel: Channel
    from_seconds: float
    lead_blocks: int
    track: int | None
    first: Person | None


class Speaker(NamedTuple):
    who: Who
    at_seconds: float | None


class End(NamedTuple):
    pass


Event = Start | Speaker | End | bytes | None


class Protocol:
    def __init__(self, token: str | None = None) -> None:
        self._token = token
        self.start: Start | None = None
        self.ended = False

    def receive(self, data: str | bytes) -> Event:
        """Audio comes back as it is, and `keepalive` as None. A MadleError ends the stream."""
        if isinstance(data, bytes) and self.start and not self.ended:
            return data
        fields = {"type": "audio"} if isinstance(data, bytes) else _parse(data)
        kind = fields["type"]
        if self.start is None:
            if kind != "start":
                raise _bad('the first message must be {"type": "start", ...}')
            if self._token:
                check_token(fields.get("token"), self._token)
            self.start = _start(fields)
            return self.start
        if kind == "keepalive":
            return None
        if self.ended:
            raise _bad("only keepalive may follow end")
        if kind == "end":
            self.ended = True
            return End()
        if kind == "speaker":
            at_seconds = _seconds(fields, "at_seconds")
            if at_seconds is None and self.start.encoding == "container":
                raise _bad("a speaker mark in a container stream needs at_seconds")
            return Speaker(fields.get("who"), at_seconds)  # type: ignore[arg-type]  # Marks checks it
        raise _bad("start was already sent" if kind == "start" else "type must be start, speaker, keepalive or end")


def _bad(message: str) -> MadleError:
    return MadleError(message, "bad_message")


def _parse(text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not isinstance(fields.get("type"), str):
        raise _bad('a text message must be a JSON object with a "type"; send audio as binary')
    return fields


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e9


def _whole(fields: dict[str, Any], name: str) -> int | None:
    if (value := fields.get(name)) is None:
        return None
    if not _is_number(value) or value != int(value):
        raise _bad(f"{name} must be a whole number")
    return int(value)


def _seconds(fields: dict[str, Any], name: str) -> float | None:
    if (value := fields.get(name)) is None:
        return None
    if not _is_number(value) or value < 0:
        raise _bad(f"{name} must be a number of seconds, 0 or more")
    return float(value)


def _start(fields: dict[str, Any]) -> Start:
    encoding = fields.get("encoding")
    if encoding not in (*ENCODINGS, "container"):
        raise MadleError(f"encoding must be {', '.join(ENCODINGS)} or container", "bad_format")
    index = None if fields.get("channel") == "mix" else _whole(fields, "channel")
    channel: Channel = "mix" if index is None else index
    sample_rate = channels = None
    if encoding != "container":
        sample_rate, channels = _whole(fields, "sample_rate"), _whole(fields, "channels")
        channels = 1 if channels is None else channels
        if sample_rate is None:
            raise MadleError(f"{encoding} needs a sample_rate; none is guessed", "bad_format")
        check_format(sample_rate, channels, channel)
        if channels > 1 and fields.get("channel") is None:
            raise MadleError(f'with {channels} channels, set channel to an index or "mix"', "bad_format")
    lead = _seconds(fields, "lead_seconds") or 0.0
    if lead > LONGEST_LEAD or not math.isclose(lead, round(lead / BLOCK_SECONDS) * BLOCK_SECONDS, abs_tol=1e-4):
        raise _bad(f"lead_seconds must be a multiple of {BLOCK_SECONDS}, up to {LONGEST_LEAD:g}")
    from_seconds = _seconds(fields, "from_seconds")
    track = _whole(fields, "track")
    if track is not None and (track < 0 or encoding != "container"):
        raise MadleError("track is the index of a container's sound track, from 0", "bad_format")
    first = fields.get("first")
    if first not in (None, *PEOPLE):
        raise _bad("first must be interviewer or participant")
    if first and lead:
        raise _bad("first and lead_seconds cannot go together; give one")
    lead_blocks = round(lead / BLOCK_SECONDS)
    return Start(encoding, sample_rate, channels, channel, from_seconds or 0.0, lead_blocks, track, first)
