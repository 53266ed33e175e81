"""The sentences that every view shows, so that the monitor, the page and the report agree."""

DEMONSTRATION = "Demonstration: not this person's PHQ-8"
HOW_TO_TRAIN = "For a real model, run `madle train CORPUS --out FILE` on labelled interviews, and pass --model FILE."
INTENDED_USE = (
    "For research and decision support, with the participant's consent. "
    "This is not a diagnosis, and PHQ-8 does not assess suicide risk."
)

HINTS = {
    "clipping": "The audio is clipping. Lower the input gain, or move back from the microphone.",
    "noisy": "The background is loud. Move the microphone closer, or find a quieter room.",
    "narrowband": "The audio has no treble, as on a telephone or a Bluetooth headset. Use a wired microphone.",
    "no_signal": "No sound is arriving. Check the microphone, its permission, and the channel (--channel).",
    "multiple_voices": (
        "There is a second voice. Say who speaks first (--first), give a sample of the interviewer (--interviewer), "
        "or name the participant's channel of a call (--channel). If the participant is alone, use --solo."
    ),
    "unclear_speakers": (
        "Two voices could not be told apart, or neither is the sample's. Take the sample in the same room and seat, "
        "or use --first, a channel each (--channel) or a transcript (--turns). For one voice alone, use --solo."
    ),
    "no_voice_sample": "The voice sample holds under 2 s of speech. Give about 10 s of the interviewer alone.",
    "beyond_calibration": "There is over twice as much speech as the interval was calibrated on.",
}
