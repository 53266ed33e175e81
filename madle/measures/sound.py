"""Measures of how the participant sounds, from the frames of their speech."""

import numpy as np
from numpy.typing import NDArray

from madle.audio.grid import Floats
from madle.listening.measures import FARTHEST_SEMITONES
from madle.measures.frames import FRAMES_A_SECOND, Frames
from madle.measures.pitch import track_pitch
from madle.results.types import Spans

LEAST_FRAMES = FRAMES_A_SECOND  # under a second says nothing of a voice
LEAST_VOICED_SHARE = 0.25  # less is a whisper, whose syllables would go uncounted
KNOCK = 6  # a peak so many times the upper quartile's is no speech
SOUNDING = 0.45  # of the upper quartile's peak: quieter frames are left out of the harmonics-to-noise ratio
SYLLABLE_DIP_DB = 4.0
SMOOTHING = np.array([1, 2, 1], np.float32) / 4


def sound_measures(frames: Frames, speech: Spans, paused_seconds: float) -> dict[str, float]:
    """`frames` are the whole recording's. What too little speech, or too little voice, cannot tell is left out."""
    is_spoken = np.zeros(len(frames), bool)
    for start, end in speech:
        is_spoken[round(start * FRAMES_A_SECOND) : round(end * FRAMES_A_SECOND)] = True
    spoken = frames[is_spoken]
    if len(spoken) < LEAST_FRAMES:
        return {}
    pitches = track_pitch(spoken, loudest_peak(spoken["peak"]))
    is_voiced = pitches > 0
    measures = {"voiced_share": is_voiced.mean(), "cepstral_peak_prominence_db": spoken["cepstral_prominence"].mean()}
    if is_voiced.sum() < max(LEAST_FRAMES, LEAST_VOICED_SHARE * len(spoken)):
        return measures

    syllables = count_syllables(spoken["vowel_power"], is_voiced)
    seconds = len(spoken) / FRAMES_A_SECOND
    tilts = smoothed_levels(spoken["high_power"]) - smoothed_levels(spoken["low_power"])
    return measures | {
        "speech_rate": syllables / (seconds + paused_seconds),
        "articulation_rate": syllables / seconds,
        "pitch_range_semitones": pitch_range(pitches[is_voiced]),
        "loudness_variation_db": spread(smoothed_levels(spoken["power"])[is_voiced]),
        "harmonics_to_noise_db": harmonics_to_noise(spoken),
        "alpha_ratio_db": tilts[is_voiced].mean(),
    }


def loudest_peak(frame_peaks: Floats) -> float:
    """Quiet frames are judged against this. A knock on the microphone must not make all the speech seem silent."""
    upper_quartile, top = np.percentile(frame_peaks, [75, 99.9])
    return float(min(top, KNOCK * upper_quartile)) + 1e-12


def decibels(power: Floats) -> Floats:
    return 10 * np.log10(power)


def smoothed_levels(power: Floats) -> Floats:
    return decibels(np.convolve(power, SMOOTHING, "same").astype(np.float32))


def spread(values: Floats) -> float:
    """A standard deviation that a few stray values do not inflate."""
    low, high = np.percentile(values, [25, 75])
    return float(high - low) / 1.349


def pitch_range(pitches: Floats) -> float:
    """In semitones, of pitches in Hz."""
    semitones = 12 * np.log2(pitches / np.percentile(pitches, 50, method="lower"))
    low, high = np.percentile(semitones[np.abs(semitones) <= FARTHEST_SEMITONES], [10, 90])
    return float(high - low)


def harmonics_to_noise(frames: Frames) -> float:
    """A frame's best correlation is the share of its power that repeats."""
    is_sounding = frames["peak"] >= SOUNDING * np.percentile(frames["peak"], 75)
    repeating = frames["correlations"][is_sounding].max(1).clip(1e-3, 1 - 1e-4)
    return float(decibels(repeating / (1 - repeating)).mean())


def count_syllables(vowel_power: Floats, is_voiced: NDArray[np.bool_]) -> int:
    """Voiced peaks of loudness with a dip on either side (after de Jong and Wempe, 2009)."""
    return int(is_voiced[peaks(smoothed_levels(vowel_power), SYLLABLE_DIP_DB)].sum())


def peaks(levels: Floats, dip: float) -> list[int]:
    """The places of the peaks whose prominence is at least `dip`. SciPy's would add most of a second to each start."""
    found = []
    top_place, top, bottom = 0, -np.inf, np.inf
    for place, level in enumerate(levels.data):
        if level > top:
            top_place, top = place, level
        if min(top - level, top - bottom) >= dip:
            found.append(top_place)
            top = bottom = level
        elif level < bottom:
            top = bottom = level
    return found
