"""Our server without voice prints, quality flags and voice measures, to show what those cost."""

from madle.listening import listener, measures, pitch, quality
from madle.speakers.whose import Whose
from madle.stream.command import main


def nothing(*_):
    return None


Whose.wants_prints = lambda self, count: [False] * count
pitch.Pitch.spectra = lambda self, cells: cells[..., 0].contiguous()
pitch.Pitch.forward = lambda self, spectra: spectra * 0
quality.Quality.add_block = quality.Quality.add_segment = nothing
measures.PitchHistogram.add = listener.voice_measures = nothing
main()
