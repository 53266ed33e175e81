"""The sentences that every view shows, so that the monitor, the page and the report agree."""

DEMONSTRATION = "Demonstration: not this person's {}"  # the titles of the targets that are not validated
HOW_TO_TRAIN = "For a real model, run `madle train CORPUS --out FILE` on labelled interviews, and pass --model FILE."
INTENDED_USE = (
    "For research and decision support, with the participant's consent. "
    "This is not a diagnosis, and it does not assess suicide risk."
)

# What each quality flag means. These name no option, since the web page and reports show them too.
FINDINGS = {
    "clipping": "The audio is clipping. Lower the input gain, or move back from the microphone.",
    "noisy": "The background is loud. Move the microphone closer, or find a quieter room.",
    "narrowband": "The audio has no treble, as on a telephone or a Bluetooth headset. Use a wired microphone.",
    "no_signal": "The audio is silent.",
    "multiple_voices": "There is a second voice.",
    "unclear_speakers": "It is not clear which voice is the participant's.",
    "no_voice_sample": "The voice sample holds under 2 s of speech.",
    "unfamiliar": (
        "The language, voice or channel is unlike those that the model was calibrated on, so its error here is unknown."
    ),
}
COMMAND_CURES = {
    "no_signal": "Check the microphone, its permission, and the channel (--channel).",
    "multiple_voices": (
        "Say who speaks first (--first), give a sample of the interviewer (--interviewer), "
        "or name the participant's channel of a call (--channel). If the participant is alone, use --solo."
    ),
    "unclear_speakers": (
        "Two voices could not be told apart, or neither is the sample's. Take the sample in the same room and seat, "
        "or use --first, a channel each (--channel) or a transcript (--turns). For one voice alone, use --solo."
    ),
    "no_voice_sample": "Give about 10 s of the interviewer alone.",
    "unfamiliar": "Calibrate it on recordings like this one.",
}
HINTS = {flag: f"{finding} {COMMAND_CURES.get(flag, '')}".strip() for flag, finding in FINDINGS.items()}

# For the flags under which there is no number: how to bring such a recording into a corpus.
CORPUS_HINTS = {
    "multiple_voices": (
        "it holds a second voice; fill in the manifest's first, interviewer, channel or turns, or solo if it does not"
    ),
    "unclear_speakers": "its voices could not be told apart, or neither is the sample's; give its channel or turns",
    "no_voice_sample": "the interviewer's sample holds under 2 s of speech; give a longer one",
}
