"""One stream's updates and readings to its messages. It decides what may be shown, for files and streams alike."""

import math

from madle.audio.grid import MIN_SPEECH_SECONDS
from madle.checkpoint import Checkpoint
from madle.errors import MadleError
from madle.evidence.calibration import Calibration
from madle.evidence.scale import PHQ8
from madle.listening.listener import Ending, Update
from madle.model.reading import Reading
from madle.model.tally import Tally
from madle.results.judge import Judge
from madle.results.messages import notice
from madle.results.types import Final, Moment, Numbers, Progress, Result, Score
from madle.results.wording import HINTS

SEVERITY_SECONDS = 30


class Narrator:
    def __init__(self, model: Checkpoint) -> None:
        self._model = model
        self._spans: list[tuple[float, float]] = []
        self._tally = Tally(model.network.config, model.probe)
        self._judge = Judge(model)
        self._notice = notice(model)
        self._reading: Reading | None = None

    def note(self, update: Update, reading: Reading) -> None:
        """Take in an update's segment, and the model's reading after it."""
        assert update.segment is not None
        self._spans.append(update.segment.span)
        self._tally.add(reading)
        self._judge.add(reading.summary)
        self._reading = reading

    def tell(self, update: Update, reading: Reading | None = None) -> Result:
        """Give it the updates in order, with a reading for each that has a segment."""
        if reading:
            self.note(update, reading)
        progress = Progress(
            audio_seconds=update.audio_seconds,
            speech_seconds=update.speech_seconds,
            quality=self._judge.flags(update.quality),
            withheld=update.withheld,
        )
        is_due = (update.segment or update.ending) and not update.withheld
        numbers = self._numbers(progress["quality"]) if is_due else None
        if update.ending:
            return self._final(update, update.ending, progress, numbers)
        if numbers:
            return {"type": "estimate", **progress, "turns": update.turns, **numbers, "voice": update.voice}
        return {"type": "status", **progress, "turns": update.turns}

    def _numbers(self, flags: list[str]) -> Numbers | None:
        """None if there is nothing that may be shown."""
        reading, seconds = self._reading, self._judge.seconds
        if reading is None or not reading.scores or seconds < MIN_SPEECH_SECONDS:
            return None
        values = zip(self._model.calibrations, self._tally.scores, strict=True)
        scores = {own.scale.name: shown_score(own, value, seconds, flags) for own, value in values}
        return self._with_phq8(scores, self._moments(reading))

    def _no_numbers(self) -> Numbers:
        return self._with_phq8({own.scale.name: _no_score(own.validated) for own in self._model.calibrations}, [])

    def _with_phq8(self, scores: dict[str, Score], moments: list[Moment]) -> Numbers:
        phq8 = scores.get(PHQ8.name) or _no_score(False)
        return Numbers(
            phq8=phq8["value"],
            interval=phq8["interval"],
            severity=phq8["severity"],
            validated=phq8["validated"],
            scores=scores,
            notice=self._notice,
            moments=moments,
        )

    def _moments(self, reading: Reading) -> list[Moment]:
        return [
            Moment(start=self._spans[segment][0], end=self._spans[segment][1], similarity=round(similarity, 3))
            for segment, similarity in zip(reading.retrieved, reading.similarity, strict=True)
            if similarity > -math.inf
        ]

    def _final(self, update: Update, ending: Ending, progress: Progress, numbers: Numbers | None) -> Final:
        return {
            "type": "final",
            **progress,
            **(numbers or self._no_numbers()),
            "reason": None if numbers else _reason(update, ending),
            "cut_short": None,
            "notes": [],
            "voice": None if update.withheld in ("multiple_voices", "unclear_speakers") else update.voice,
            "speech": ending.speech,
            "interviewer_speech": ending.interviewer_speech,
        }


def shown_score(calibration: Calibration, value: float, seconds: float, flags: list[str]) -> Score:
    """What may be said of one target's raw score, after so many seconds of speech."""
    if not math.isfinite(value):
        raise MadleError("the model gave no finite score; check the checkpoint", "internal")
    scale = calibration.scale
    value = scale.rounded(value)
    interval = calibration.interval(value, seconds, flags)
    names_bands = scale.bands and calibration.validated and seconds >= SEVERITY_SECONDS and not flags
    severity = [scale.band(end) for end in interval] if names_bands else None
    return Score(value=value, interval=interval, severity=severity, validated=calibration.validated)


def _no_score(validated: bool) -> Score:
    return Score(value=None, interval=None, severity=None, validated=validated)


def _reason(update: Update, ending: Ending) -> str:
    if update.withheld:
        return HINTS[update.withheld]
    if update.audio_seconds and not ending.heard_anything:
        return HINTS["no_signal"]
    reason = (
        f"Heard {update.speech_seconds:.1f} s of the participant's speech, and an estimate needs "
        f"{MIN_SPEECH_SECONDS} s. Record for longer, close to the microphone."
    )
    if update.speech_seconds < 0.1 * update.audio_seconds:
        reason += " If there was more, check the audio's format, and for stereo name one channel (--channel)."
    return reason
