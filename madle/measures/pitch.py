"""One pitch for each frame: the path through its candidates that repeats best and jumps least (Boersma, 1993).

The costs are Praat's defaults. The live path's pitch judges each 40 ms alone, which suffices for a median.
"""

import numpy as np

from madle.audio.grid import Floats
from madle.measures.frames import HIGHEST_HZ, OCTAVE_COST, Frames

VOICED = 0.45  # the correlation that a pitch has to beat
SILENT_PEAK = 0.03  # of the loudest speech's
JUMP_COST, VOICING_COST = 0.35, 0.14  # of an octave, and of starting or ceasing to be voiced
PIECE = 3000  # frames decided at once, which bounds the memory


def track_pitch(frames: Frames, loudest_peak: float) -> Floats:
    """Hz, with 0 for unvoiced frames."""
    pieces = [frames[first : first + PIECE] for first in range(0, len(frames), PIECE)]
    return np.concatenate([_track_piece(piece, loudest_peak) for piece in pieces])


def _track_piece(frames: Frames, loudest_peak: float) -> Floats:
    """A frame's state 0 is unvoiced, and its others are its candidates."""
    octaves = np.log2(frames["pitches"] / HIGHEST_HZ)
    quietness = 2 - frames["peak"] / loudest_peak * (1 + VOICED) / SILENT_PEAK
    gains = np.column_stack([VOICED + np.maximum(quietness, 0), frames["correlations"] + OCTAVE_COST * octaves])
    costs = np.full((len(frames) - 1, gains.shape[1], gains.shape[1]), VOICING_COST)
    costs[:, 0, 0] = 0
    costs[:, 1:, 1:] = JUMP_COST * np.abs(octaves[1:, :, None] - octaves[:-1, None, :])
    choices = np.column_stack([np.zeros(len(frames), np.float32), frames["pitches"]])
    pitches: Floats = choices[np.arange(len(frames)), best_path(gains, costs)]
    return pitches


def best_path(gains: Floats, costs: Floats) -> list[int]:
    """The Viterbi algorithm. `gains` is [steps, states], and `costs` [steps - 1, to, from]."""
    steps = gains[1:, :, None] - costs
    best = gains[0]
    for step in steps:
        step += best
        best = step.max(1)
    path = [int(best.argmax())]
    for came_from in reversed(steps.argmax(2).tolist()):
        path.append(came_from[path[-1]])
    return path[::-1]
