"""The server's messages. To callers they are plain dictionaries; docs/protocol.md says what each field means."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict  # before Python 3.12, pydantic can read no other

Turn = list[float | str]  # [start, end, who]
Spans = list[list[float]]  # of [start, end]


class Voice(TypedDict):
    speaking_seconds: float
    pause_share: float | None
    mean_pause_seconds: float | None
    median_pitch_hz: float | None
    pitch_variability_semitones: float | None


class Moment(TypedDict):
    start: float
    end: float
    similarity: float


class Target(TypedDict):
    name: str
    title: str
    range: list[float]
    bands: dict[str, int]
    subject: str | None  # what it measures
    cut_off: float | None
    decimals: int  # to show
    validated: bool
    evidence: str
    notice: str | None  # to show beside its number


class ModelSummary(TypedDict):
    id: str
    validated: bool
    evidence: str
    targets: list[Target]


class Format(TypedDict):
    """The audio that a stream said it would send. A file's report has none."""

    encoding: NotRequired[str]
    sample_rate: NotRequired[int | None]
    channels: NotRequired[int | None]
    channel: NotRequired[int | Literal["mix"]]


class SampleSeconds(TypedDict):
    """How long a sample of the interviewer's voice should be."""

    least: float
    wanted: float
    most: float


class Ready(Format):
    type: Literal["ready"]
    min_speech_seconds: int
    sample_seconds: SampleSeconds
    model: ModelSummary
    notice: str | None
    intended_use: str
    findings: dict[str, str]  # what each quality flag means
    hints: dict[str, str]  # the same, with the commands' cures


class Progress(TypedDict):
    audio_seconds: float
    speech_seconds: float
    quality: list[str]
    withheld: str | None


class Score(TypedDict):
    """One target's. Only a `final` can have no value."""

    value: float | None
    interval: list[float] | None
    severity: list[str] | None
    validated: bool


class Numbers(TypedDict):
    """The first four repeat `scores["phq8"]`, if the model has that target."""

    phq8: float | None
    interval: list[float] | None
    severity: list[str] | None
    validated: bool
    scores: dict[str, Score]
    notice: str | None
    moments: list[Moment]


class Status(Progress):
    type: Literal["status"]
    turns: list[Turn]


class Estimate(Progress, Numbers):
    type: Literal["estimate"]
    turns: list[Turn]
    voice: Voice | None


class Final(Progress, Numbers):
    type: Literal["final"]
    reason: str | None
    cut_short: str | None  # the code of the error that follows
    voice: Voice | None
    speech: Spans
    interviewer_speech: Spans
    notes: list[str]  # what had to be mended in a recording


class Error(TypedDict):
    type: Literal["error"]
    code: str
    message: str


Result = Status | Estimate | Final
Message = Ready | Result | Error
