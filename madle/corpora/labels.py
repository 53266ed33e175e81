"""A column of scores, some of which are missing."""

import re
from collections.abc import Sequence

from madle.corpora.tables import MISSING, Row, as_number
from madle.errors import MadleError
from madle.evidence.scale import plain_name, published_scale

NOT_TAKEN = re.compile(r"refused|declined|not (done|completed|available)|n\.?[ad]\.?", re.IGNORECASE)
CODE = re.compile(r"999+|888+|777+")  # for no value, where no score is so high
THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def scores_in(rows: Sequence[Row], target: str, heading: str | None) -> list[float | None]:
    """A plain number's column is read as a whole, since only its other cells tell what -9 or 1,250 means."""
    texts = [row.written[heading] if heading else "" for row in rows]
    if published_scale(target):
        return [score_of(text, target, row.where) for text, row in zip(texts, rows, strict=True)]
    with_commas = [text for text in texts if "," in text]
    if with_commas and all(map(THOUSANDS.fullmatch, with_commas)):
        raise MadleError(
            f"{rows[texts.index(with_commas[0])].where}: the comma in {with_commas[0]} may mark thousands or decimals; "
            f"write {heading} without thousands' separators, or with a decimal point"
        )
    is_signed = any(text.startswith("-") and not MISSING.fullmatch(text) for text in texts)
    return [
        -9.0 if is_signed and as_number(text) == -9 else score_of(text, target, row.where)
        for text, row in zip(texts, rows, strict=True)
    ]


def score_of(text: str, target: str, where: str) -> float | None:
    scale = published_scale(target)
    if MISSING.fullmatch(text) or NOT_TAKEN.fullmatch(text) or (scale and CODE.fullmatch(text)):
        return None
    score, cure = as_number(text), "correct it, or empty the cell if it is missing"
    if score is None:
        raise MadleError(f"{where}: the score {text!r} for {target} is no number; {cure}")
    if scale and not scale.holds(score):
        other = ", or name another scale with --target" * (plain_name(target) == "phq8")
        raise MadleError(f"{where}: the score {text} is outside {scale.range_text} of {scale.title}; {cure}{other}")
    return score
