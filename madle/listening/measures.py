"""Who spoke when, and measures of the participant's voice that need no model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from madle.audio.grid import CELL_SECONDS
from madle.listening.pitch import HIGHEST_HZ, LOWEST_HZ
from madle.results.types import Turn, Voice

# A pause is a silence between two stretches of the participant's speech, with nobody else in it.
SHORTEST_PAUSE = round(0.24 / CELL_SECONDS)
LONGEST_PAUSE = round(10 / CELL_SECONDS)  # longer is a break in the interview
BINS_A_SEMITONE = 10
BINS_AN_OCTAVE = 12 * BINS_A_SEMITONE
PITCH_BINS = round(BINS_AN_OCTAVE * math.log2(HIGHEST_HZ / LOWEST_HZ)) + 1
LEAST_VOICED_CELLS = 25
QUARTILES = np.array([0.25, 0.75])
FARTHEST_SEMITONES = 9  # from the median pitch; beyond lie creak and octave errors


@dataclass(slots=True)
class Run:
    """Unbroken speech of one person, in cells."""

    first: int
    end: int
    counted: bool


class Timeline:
    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._told_runs = self._told_cell = 0
        self.counted_cells = self.pauses = self.pause_cells = 0

    def add(self, first: int, end: int, counted: bool) -> int:
        """Gives the cells of silence since this person's speech before, or 0 if a turn starts here."""
        last = self._runs[-1] if self._runs else None
        gap = first - last.end if last and last.counted == counted else None
        if last and gap == 0:
            last.end = end
        else:
            self._runs.append(Run(first, end, counted))
        silence = gap if gap and gap <= LONGEST_PAUSE else 0
        if counted:
            self.counted_cells += end - first
            if silence >= SHORTEST_PAUSE:
                self.pauses += 1
                self.pause_cells += silence
        return silence

    def counts_up_to(self, cell: int) -> bool:
        """Whether the last speech is the participant's, and ends just there."""
        return bool(self._runs) and self._runs[-1].counted and self._runs[-1].end == cell

    def spans(self, counted: bool) -> list[list[float]]:
        return [[seconds(run.first), seconds(run.end)] for run in self._runs if run.counted == counted]

    def news(self) -> list[Turn]:
        """The speech since the last call."""
        news: list[Turn] = []
        for run in self._runs[self._told_runs :]:
            if run.end > self._told_cell:
                start = seconds(max(run.first, self._told_cell))
                news.append([start, seconds(run.end), "participant" if run.counted else "interviewer"])
        if self._runs:
            self._told_runs, self._told_cell = len(self._runs) - 1, self._runs[-1].end
        return news


class PitchHistogram:
    def __init__(self) -> None:
        self._counts = np.zeros(PITCH_BINS, np.int64)
        self._cells = self._counts.data  # far quicker than NumPy for one element

    def add(self, pitches: Iterable[float]) -> None:
        """In Hz, with 0 for unvoiced cells."""
        for hertz in filter(None, pitches):
            place = round(BINS_AN_OCTAVE * math.log2(hertz / LOWEST_HZ))
            if 0 <= place < PITCH_BINS:
                self._cells[place] += 1

    def summary(self) -> tuple[float | None, float | None]:
        """The median in Hz, and the spread in semitones.

        The spread is the interquartile range over 1.349, of the pitches near the median: a standard deviation
        that octave errors do not inflate.
        """
        running = self._counts.cumsum()
        if running[-1] < LEAST_VOICED_CELLS:
            return None, None
        median = int(running.searchsorted(0.5 * running[-1]))
        reach = FARTHEST_SEMITONES * BINS_A_SEMITONE
        near = self._counts[max(0, median - reach) : median + reach + 1].cumsum()
        low, high = near.searchsorted(QUARTILES * near[-1]).tolist()
        return round(LOWEST_HZ * 2 ** (median / BINS_AN_OCTAVE), 1), round((high - low) / BINS_A_SEMITONE / 1.349, 2)


def seconds(cells: int) -> float:
    return cells * 4 / 100  # exact to the hundredth, unlike cells * 0.04


def voice_measures(timeline: Timeline, pitches: PitchHistogram) -> Voice:
    spoken, paused = timeline.counted_cells, timeline.pause_cells
    median, spread = pitches.summary()
    return {
        "speaking_seconds": seconds(spoken),
        "pause_share": round(paused / (spoken + paused), 3) if spoken else None,
        "mean_pause_seconds": round(seconds(paused) / timeline.pauses, 2) if timeline.pauses else None,
        "median_pitch_hz": median,
        "pitch_variability_semitones": spread,
    }
