"""The measures in the order of their columns, each with the decimals that it is given to."""

DECIMALS = {
    "speaking_seconds": 2,
    "pause_share": 3,
    "mean_pause_seconds": 2,
    "pause_variability_seconds": 2,
    "pauses_per_minute": 2,
    "long_pauses_per_minute": 2,
    "responses": 0,
    "response_latency_seconds": 2,
    "mean_turn_seconds": 2,
    "talk_share": 3,
    "speech_rate": 2,
    "articulation_rate": 2,
    "median_pitch_hz": 1,
    "pitch_variability_semitones": 2,
    "pitch_range_semitones": 2,
    "voiced_share": 3,
    "loudness_variation_db": 2,
    "harmonics_to_noise_db": 2,
    "cepstral_peak_prominence_db": 2,
    "alpha_ratio_db": 2,
}
