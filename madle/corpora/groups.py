"""Recordings in groups by a column of their table, such as the site."""

from collections import Counter
from collections.abc import Sequence

from madle.corpora.columns import find_heading
from madle.corpora.names import person_key
from madle.corpora.records import Corpus, Recording
from madle.corpora.tables import MISSING
from madle.errors import MadleError

NO_GROUP = "(missing)"


def heading_of(corpus: Corpus, column: str) -> str:
    """The heading that an option names, by the table's word for it or by ours."""
    headings = list({heading: None for recording in corpus.recordings for heading in recording.cells})
    return find_heading(column if column in headings else corpus.headings.get(column, column), headings, corpus.name)


def groups_of(recordings: Sequence[Recording], heading: str) -> list[str]:
    """Each one's group, in its first spelling: Leeds and LEEDS are one site."""
    spellings: dict[str, str] = {}
    cells = [recording.cells.get(heading, "") for recording in recordings]
    return [NO_GROUP if MISSING.fullmatch(cell) else spellings.setdefault(person_key(cell), cell) for cell in cells]


def check_hold_out(recordings: Sequence[Recording], heading: str) -> None:
    groups = groups_of(recordings, heading)
    if NO_GROUP in groups:
        lacking = recordings[groups.index(NO_GROUP)]
        raise MadleError(f"--hold-out: {lacking.audio[0].name} has no {heading}; fill it in")
    if len(set(groups)) < 2:
        raise MadleError(f"--hold-out: every training recording has the same {heading}; it needs two or more")
    memberships = {(recording.speaker, group) for recording, group in zip(recordings, groups, strict=True)}
    counts = Counter(speaker for speaker, _ in memberships)
    if 2 * sum(count > 1 for count in counts.values()) > len(counts):
        raise MadleError(
            f"--hold-out: most people have more than one {heading}, so few would be left to train; use --by"
        )
