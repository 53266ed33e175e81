"""The scores of a manifest's recordings, for commands that go on to compute with them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from madle.cohort.inputs import Hearing
from madle.cohort.output import progress
from madle.cohort.tasks import Scoring
from madle.cohort.workers import choose_workers
from madle.corpora.records import Recording
from madle.errors import MadleError
from madle.results.types import Final


def score_recordings(
    recordings: Sequence[Recording], model: Path | None, jobs: int | None = None
) -> Iterator[tuple[Recording, Final | MadleError]]:
    """In order, with a progress bar on a terminal. The caller may print between two of them."""
    hearings = list(map(Hearing.of, recordings))
    with choose_workers(Scoring(model, voice_model=None), hearings, jobs, scheduler=None) as workers:
        workers.start()
        with progress(len(recordings)) as printing:
            for recording, outcome in zip(recordings, workers.outcomes(hearings), strict=True):
                with printing():
                    yield recording, outcome if isinstance(outcome, MadleError) else outcome.final
