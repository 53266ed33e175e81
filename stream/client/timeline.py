"""Two parties' tracks, laid on one clock as two channels. It does no I/O.

The participant's audio is what is scored, so none of it is ever dropped or overwritten, and it sets the pace. The
interviewer's only marks turns: it is fitted around the participant's, and what comes too late for that is left out.
"""

import time
from collections.abc import Callable

import numpy as np

from madle.speakers.marks import Person

SILENCE = {"s16le": b"\0\0", "mulaw": b"\xff"}  # one sample

# All in seconds.
PACKET = 0.24  # sending one costs more than all else here
LEAST_GAP = 0.015  # a timestamp that is off by less was only rounded; a lost packet is 0.02
SLACK = 0.25  # without timestamps, a track may trail the other by so much and still be continuous
STALL = 1.0  # with no audio for so long, the participant's track has stopped
PATIENCE = 5.0  # how long the interviewer's audio waits for a participant's track that has stopped
MOST_AHEAD = 120.0  # and for one that has not: a bot's speech may be made long before it is played
LONGEST_GAP = 600.0  # a timestamp that jumps further is taken for a jump of this much


class Timeline:
    """Positions are in samples from the call's start. The participant is channel 0.

    The participant's audio waits up to `wait_seconds` for the interviewer's of the same moment. The wall `clock`
    only tells a track that has stopped from one that trails, so jitter and the speed of a replay change nothing.
    """

    def __init__(
        self, encoding: str, sample_rate: int, wait_seconds: float = SLACK, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.sample_rate, self.wait_seconds, self._clock = sample_rate, wait_seconds, clock
        self._silence = SILENCE[encoding]
        self._width = len(self._silence)
        self._taken = 0  # where both buffers begin
        self._own, self._other = bytearray(), bytearray()
        self._own_end, self._heard_at = 0, clock()
        self._other_end: int | None = None
        self._origin = 0  # of the timestamps

    @property
    def seconds(self) -> float:
        return self._end / self.sample_rate

    def add(self, who: Person, audio: bytes, at_seconds: float | None = None) -> None:
        """Whole samples of one track. Without a timestamp they follow its last, or begin now if it had stopped."""
        stamp = None if at_seconds is None else self._position(at_seconds)
        if who == "participant":
            start = max(self._own_start(stamp), self._taken)
            self._own_end, self._heard_at = self._write(self._own, start, audio), self._clock()
        else:
            self._other_end = self._write(self._other, self._other_start(stamp), audio)

    def restart_timestamps(self) -> None:
        """From here on they count from 0 again."""
        self._origin = self._end

    def interrupt(self) -> None:
        """The interviewer's audio that lies ahead will not be played."""
        now = max(self._presumed_own_end(), self._taken)
        del self._other[(now - self._taken) * self._width :]
        self._other_end = None

    def take(self, everything: bool = False) -> bytes:
        """The interleaved audio that can no longer change, once it makes a packet."""
        count = (self._end if everything else self._settled()) - self._taken
        if count < (1 if everything else self._samples(PACKET)):
            return b""
        size = count * self._width
        frames = np.empty((count, 2), f"u{self._width}")
        for channel, track in enumerate((self._own, self._other)):
            frames[:, channel] = np.frombuffer(track[:size].ljust(size, self._silence[:1]), frames.dtype)
            del track[:size]
        self._taken += count
        return frames.tobytes()

    @property
    def _end(self) -> int:
        return max(self._own_end, self._other_end or 0, self._taken)

    def _samples(self, seconds: float) -> int:
        return round(seconds * self.sample_rate)

    def _position(self, at_seconds: float) -> int:
        position = self._origin + self._samples(at_seconds)
        excess = max(0, position - self._end - self._samples(LONGEST_GAP))
        self._origin -= excess
        return position - excess

    def _own_start(self, stamp: int | None) -> int:
        start, least_gap = (self._presumed_own_end(), SLACK) if stamp is None else (stamp, LEAST_GAP)
        return start if start - self._own_end >= self._samples(least_gap) else self._own_end

    def _other_start(self, stamp: int | None) -> int:
        end = self._other_end
        if stamp is not None:
            return end if end is not None and abs(stamp - end) < self._samples(LEAST_GAP) else stamp
        now = max(self._own_end, self._taken)
        return end if end is not None and now - end <= self._samples(SLACK) else now

    def _presumed_own_end(self) -> int:
        """A track that has stopped was silent while the other went on, for no longer than it has been away."""
        away = self._clock() - self._heard_at
        return self._own_end if away < STALL else min(self._end, self._own_end + self._samples(away))

    def _settled(self) -> int:
        own, other = self._own_end, self._other_end or 0
        if other <= own:
            return max(other, own - self._samples(self.wait_seconds))
        return max(own, self._presumed_own_end() - self._samples(PATIENCE), other - self._samples(MOST_AHEAD))

    def _write(self, track: bytearray, start: int, audio: bytes) -> int:
        """Gives the audio's end. A gap before it becomes silence, and what lies before the buffer is left out."""
        offset = (start - self._taken) * self._width
        if offset > len(track):
            track += self._silence[:1] * (offset - len(track))
        kept, offset = audio[max(0, -offset) :], max(0, offset)
        track[offset : offset + len(kept)] = kept
        return start + len(audio) // self._width
