"""Which rows of a manifest are one person's.

If one person's visits pass for several people, they land on both sides of a split, and a model is praised for
knowing a voice. So wherever rows may share a person, and it is unclear which do, we ask.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from madle.corpora.columns import Layout
from madle.corpora.names import folded, person_key
from madle.corpora.tables import MISSING, Row, as_number
from madle.errors import MadleError
from madle.evidence.scale import plain_name

LIKE_AN_ID = re.compile(r"(?i:(^|[\W_])(id|no|nr|num|number|code|key|name|initials|#)$)|[a-z]I[Dd]$")
DATE_OR_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|(19|20)\d\d[-_.]?\d\d[-_.]?\d\d")
JOINED = re.compile(r"([a-z]*\d+)((?:v|visit|t|s|ses|w)\d\d?|[ab]|bl|fu|pre|post)")  # p01v2 has two parts
VISIT_SUFFIX = re.compile(
    r"(?:[\W_]|(?<=\d))((v|visit|t|s|ses|session|wave|w|week)[\W_]?\d+|bl|fu\d*|pre|post|baseline)$"
)
SPLIT_PARTS = {"train", "dev", "val", "test"}


def person_heading(rows: Sequence[Row], layout: Layout, ours: Mapping[str, str], table: str) -> str | None:
    """None if no column names the people, and nothing suggests that one has two rows. `ours` are known headings."""
    candidates = layout.candidates("speaker", list(rows[0].written), table)
    if layout.given("speaker") is not None:
        return candidates[0] if candidates else None
    rows = list({row["path"]: row for row in rows if row.given("path")}.values())
    if candidates and plain_name(candidates[0]) == "speaker":
        heading: str | None = candidates[0]
    else:
        heading = _best_candidate(rows, candidates, ours, table)
    if heading and (example := _with_visit_suffix([row.written[heading] for row in rows])):
        raise MadleError(
            f"{table}: ids such as {example} seem to name a visit, and not a person; name the column of people with "
            f"--column speaker=COLUMN, or if these are the people, add --column speaker={heading}"
        )
    return heading


def _best_candidate(rows: Sequence[Row], candidates: Sequence[str], ours: Mapping[str, str], table: str) -> str | None:
    groups = {heading: _groups([row.written[heading] for row in rows]) for heading in candidates}
    # A row's own number differs in every row, and a study's name in none.
    repeating = [heading for heading in candidates if len(set(groups[heading])) < len(rows)]
    if len(candidates) > 1:
        repeating = [heading for heading in repeating if len(set(groups[heading])) > 1]
    if rivals := [heading for heading in repeating if groups[heading] != groups[repeating[0]]]:
        raise MadleError(
            f"{table}: both {repeating[0]} and {rivals[0]} could name the people, and they disagree; "
            "choose with --column speaker=COLUMN"
        )
    if repeating:
        return repeating[0]
    if sign := next(_signs_of_sharing(rows, candidates, ours), None):
        raise MadleError(
            f"{table}: some rows may be the same person's, since {sign}; name the column of people with "
            f"--column speaker=COLUMN, or if every row is another person, add --column speaker={ours['path']}"
        )
    return next((heading for heading in candidates if len(set(groups[heading])) == len(rows)), None)


def _groups(cells: Sequence[str]) -> list[int]:
    """For each cell, the place of the first like it."""
    first: dict[str, int] = {}
    return [first.setdefault(person_key(cell), place) for place, cell in enumerate(cells)]


def _with_visit_suffix(ids: Sequence[str]) -> str | None:
    stems = {own: VISIT_SUFFIX.sub("", folded(own)) for own in ids}
    if _repeats_like_people(list(stems.values())) and len(set(stems.values())) < len(set(map(folded, stems))):
        return next(own for own, stem in stems.items() if stem != folded(own))
    return None


def _signs_of_sharing(rows: Sequence[Row], candidates: Sequence[str], ours: Mapping[str, str]) -> Iterator[str]:
    for heading in rows[0].written if rows else ():
        cells = [row.written[heading] for row in rows if not MISSING.fullmatch(row.written[heading])]
        if heading not in ours.values() and _repeats_like_people(cells) and _may_be_ids(heading, cells):
            yield f"values repeat in the column {heading}"
    if "visit" in ours and len({row["visit"] for row in rows}) > 1:
        yield f"it has several visits in the column {ours['visit']}"
    names = {"files' names": [row["path"].rpartition(".")[0] or row["path"] for row in rows]}
    names |= {f"values of {heading}": [row.written[heading] for row in rows] for heading in candidates}
    for what, texts in names.items():
        for parts in zip_longest(*map(_parts, texts)):
            if _repeats_like_people(cells := [part for part in parts if part]):
                yield f"several {what} share {Counter(cells).most_common(1)[0][0].split()[-1]!r}"


def _repeats_like_people(cells: Sequence[str]) -> bool:
    """Sites, arms and languages repeat too, but there are few of them."""
    return min(8, max(3, len(cells) / 10)) <= len(set(_groups(cells))) < len(cells)


def _may_be_ids(heading: str, cells: Sequence[str]) -> bool:
    """Ages and other scores repeat by chance, so their groups differ in size. People mostly have equally many rows."""
    if LIKE_AN_ID.search(heading) or any(as_number(cell) is None for cell in cells):
        return True
    sizes = Counter(Counter(_groups(cells)).values())
    size, groups = sizes.most_common(1)[0]
    return size > 1 and groups >= 0.6 * sizes.total()


def _parts(name: str) -> list[str]:
    """Its words and numbers. Those in different splits differ, since each split may number its files anew."""
    parts: list[str] = []
    for word in re.findall(r"[^\W_]+", DATE_OR_UUID.sub(" ", folded(name))):
        joined = JOINED.fullmatch(word)
        parts += joined.groups() if joined else [word]
    split = next((part for part in parts if part in SPLIT_PARTS), "")
    return [f"{split} {part}" for part in parts]
