"""The acoustic measures as a phonetician would take them with Praat, at its usual settings."""

import numpy as np
import parselmouth
from parselmouth.praat import call
from scipy.stats import iqr

from tests.speech import RATE


def praat_measures(samples, speech):
    """`speech` lists the spans to measure. Praat gets only those, joined."""
    joined = np.concatenate([samples[round(start * RATE) : round(end * RATE)] for start, end in speech])
    sound = parselmouth.Sound(joined.astype(float), RATE)
    pitch = sound.to_pitch()
    hertz = pitch.selected_array["frequency"]
    voiced = hertz > 0
    median = np.median(hertz[voiced])
    semitones = 12 * np.log2(hertz[voiced] / median)
    semitones = semitones[abs(semitones) <= 9]

    def voiced_levels(own):
        intensity = own.to_intensity()
        return np.interp(pitch.xs()[voiced], intensity.xs(), intensity.values[0])

    low, high = (call(sound, "Filter (pass Hann band)", *band, 10) for band in ((50, 1000), (1000, 5000)))
    return {
        "median_pitch_hz": median,
        "pitch_variability_semitones": iqr(semitones) / 1.349,
        "pitch_range_semitones": iqr(semitones, rng=(10, 90)),
        "voiced_share": voiced.mean(),
        "loudness_variation_db": iqr(voiced_levels(sound)) / 1.349,
        "harmonics_to_noise_db": call(sound.to_harmonicity_cc(), "Get mean", 0, 0),
        "cepstral_peak_prominence_db": smoothed_prominence(sound),
        "alpha_ratio_db": np.mean(voiced_levels(high) - voiced_levels(low)),
    }


def smoothed_prominence(sound):
    """CPPS, with the quickest of Praat's ways to fit the trend."""
    cepstrogram = call(sound, "To PowerCepstrogram", 60, 0.002, 5000, 50)
    smoothing, peak, trend = (0.01, 0.001), (60, 330, 0.05, "Parabolic"), (0.001, 0, "Straight", "Least squares")
    return call(cepstrogram, "Get CPPS", False, *smoothing, *peak, *trend)
