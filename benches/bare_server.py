"""Our server without voice prints, quality flags and voice measures, to show what those cost."""

import numpy as np

from madle.listening import analyser, listener, quality
from madle.speakers import attribution as speakers
from madle.speakers import voiceprint
from madle.stream.command import main


def nothing(*_):
    return None


voiceprint.VoiceEncoder.forward = lambda self, power, speech: speech * 1.0
analyser.pitch = analyser.clipped_cells = lambda cells: np.zeros(cells.shape[:-1], bool)
quality.Quality.add_block = quality.Quality.add_segment = listener.voice_measures = nothing
speakers.VoiceCount.add = speakers.Attribution.observe = speakers.Attribution.is_participant = nothing
main()
