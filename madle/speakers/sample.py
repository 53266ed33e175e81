"""A file with the interviewer's voice alone."""

from pathlib import Path

from madle.audio.grid import SAMPLE_RATE, Floats
from madle.errors import MadleError
from madle.speakers.marks import as_lead

SHORTEST_SAMPLE, LONGEST_SAMPLE = 2 * SAMPLE_RATE, 120 * SAMPLE_RATE


def load_sample(path: Path) -> Floats:
    """A sample of the interviewer's voice, as the lead of a stream."""
    from madle.audio.container import load_file

    sample = load_file(path)
    if len(sample) < SHORTEST_SAMPLE:
        raise MadleError(f"{path} is under 2 s long; give about 10 s of the interviewer alone")
    return as_lead(sample[:LONGEST_SAMPLE])
