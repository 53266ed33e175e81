"""What stands against one recording's number, beyond what the front end can tell by itself."""

from collections.abc import Sequence

from madle.audio.grid import MIN_SPEECH_SECONDS, Floats
from madle.checkpoint import Checkpoint
from madle.evidence.familiarity import Strangeness


class Judge:
    def __init__(self, model: Checkpoint) -> None:
        self._model = model
        self._strangeness = Strangeness(model.familiarity) if model.familiarity else None
        self.seconds = 0  # of the speech that the model has heard

    def add(self, summary: Floats) -> None:
        """Give it every segment's, in order."""
        self.seconds += self._model.front_end.segment_seconds
        if self._strangeness:
            self._strangeness.add(self._model.extractor.outline(summary))

    def flags(self, raised: Sequence[str]) -> list[str]:
        """Those of the front end that the calibration has not accepted, and `unfamiliar`."""
        calibration = self._model.calibration
        flags = calibration.objections(raised)
        if self.seconds >= MIN_SPEECH_SECONDS:
            is_strange = self._strangeness and not self._strangeness.is_familiar(self.seconds)
            if is_strange or not set(calibration.expected_flags) <= set(raised):
                flags.append("unfamiliar")
        return flags
