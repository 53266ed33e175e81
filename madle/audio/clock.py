"""The recording's own clock, which transcripts and marks refer to. Where audio is missing, silence keeps the time."""

JITTER = 0.1  # seconds by which timestamps may stray from the count of samples
LONGEST_GAP = 3600.0  # a longer jump forwards is a clock that was set anew, as is a jump backwards


class Clock:
    def __init__(self) -> None:
        self.seconds = 0.0  # of audio and silence so far
        self._origin: float | None = None  # the timestamp of second 0
        self._last: float | None = None  # the last frame's timestamp
        self._late_by = 0.0
        self._losses: list[float] = []  # when each began
        self._lost_seconds = 0.0
        self.restarts: list[float] = []

    def start_part(self, timestamp: float | None) -> None:
        """A file begins, alone or joined to another. Its picture or sound, whichever is first, has this timestamp."""
        self._origin = None if timestamp is None else timestamp - self.seconds
        self._last = None

    def silence_before(self, timestamp: float | None, after_damage: bool, lost_seconds: float) -> float:
        """The seconds of silence that belong before the next frame."""
        is_first = self._last is None
        missing = lost_seconds if timestamp is None else self._missing_before(timestamp)
        if not after_damage and missing <= JITTER:
            return 0.0
        if is_first and not self.seconds and not after_damage:
            self._late_by = missing
        elif missing or self.seconds:  # a stream that was joined midway starts with a broken packet, and loses nothing
            self.count_loss(missing)
        return missing

    def count_loss(self, seconds: float) -> None:
        self._losses.append(self.seconds)
        self._lost_seconds += seconds

    def _missing_before(self, timestamp: float) -> float:
        went_back = self._last is not None and timestamp < self._last - JITTER
        self._last = timestamp
        if self._origin is not None:
            missing = timestamp - self._origin - self.seconds
            if missing <= LONGEST_GAP and not went_back:
                return max(0.0, missing)
            self.restarts.append(self.seconds)
        self._origin = timestamp - self.seconds
        return 0.0

    def notes(self) -> list[str]:
        notes = []
        if self._late_by:
            notes.append(f"the sound starts {self._late_by:.1f} s into the recording; times count from the start")
        if self._losses:
            amount = f"{self._lost_seconds:.1f} s of" if self._lost_seconds >= 0.05 else "a moment of"
            notes.append(f"took {amount} damaged or missing audio for silence, {_places(self._losses)}")
        if self.restarts:
            notes.append(f"the timestamps start anew {_places(self.restarts)}; what follows was joined on")
        return notes


def _places(times: list[float]) -> str:
    return f"at {times[0]:.0f} s" if len(times) == 1 else f"in {len(times)} places from {times[0]:.0f} s on"
