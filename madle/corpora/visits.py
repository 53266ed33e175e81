"""Visits in their order, from numbers, dates, or names such as baseline, V2 and week_4_arm_1."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import combinations, groupby

from madle.corpora.names import folded
from madle.corpora.records import Visit
from madle.corpora.tables import MISSING, as_number
from madle.errors import MadleError

DATE = re.compile(r"(\d{1,4})[/.-](\d{1,2})[/.-](\d{2}|\d{4})(?: (\d{1,2}):(\d\d)(?::\d\d)?)?")
NUMBERED = re.compile(r"(\D*?)[\W_]*(\d+)[\W_]*(\D*)")
ARM = re.compile(r"_arm_\d+$")  # REDCap ends every event's name with it
FIRST = {"screening": -2.0, "baseline": -1.0, "pre": -1.0}


def visits_of(cells: Sequence[str], people: Sequence[str]) -> list[Visit | None]:
    """A column's visits, of which some may be missing. `people` says whose each is."""
    texts = {cell for cell in cells if not MISSING.fullmatch(cell)}
    if not texts:
        raise MadleError("it is empty")
    if all(as_number(text) is not None for text in texts):
        visits = {text: _numbered(as_number(text) or 0.0) for text in texts}
    elif readings := _date_readings(texts):
        visits = readings[0]
        if len({tuple(_precedences(reading, cells, people)) for reading in readings}) > 1:
            raise MadleError("its dates may have the day or the month first; write them as 2024-03-31")
        if len(readings) > 1:  # the order is sure, and the dates are not
            visits = {text: Visit(visit.order, text) for text, visit in visits.items()}
    else:
        visits = _named(texts)
    return [visits.get(cell) for cell in cells]


def _numbered(number: float) -> Visit:
    return Visit(number, int(number) if number.is_integer() else number)


def _date_readings(texts: set[str]) -> list[dict[str, Visit]]:
    """Each way of reading all of them as dates."""
    readings = []
    for read in (datetime.fromisoformat, _day_first, _month_first):
        with suppress(ValueError):
            readings.append({text: _dated(read(text)) for text in texts})
    return readings


def _dated(moment: datetime) -> Visit:
    days = moment.toordinal() + (moment.hour + moment.minute / 60) / 24
    return Visit(days, moment.isoformat(" ", "minutes").removesuffix(" 00:00"))


def _day_first(text: str, swapped: bool = False) -> datetime:
    """A date that begins with its year is read in one way only."""
    if not (match := DATE.fullmatch(text)):
        raise ValueError(text)
    day, month, year, hour, minute = (int(part or 0) for part in match.groups())
    if day > 999:
        return datetime(day, month, year, hour, minute)
    if swapped:
        day, month = month, day
    return datetime(year + 2000 * (year < 100), month, day, hour, minute)


def _month_first(text: str) -> datetime:
    return _day_first(text, swapped=True)


def _precedences(visits: dict[str, Visit], cells: Sequence[str], people: Sequence[str]) -> list[bool]:
    """For every two visits of one person, whether the first written is the earlier."""
    known = sorted((person, cell) for person, cell in zip(people, cells, strict=True) if cell in visits)
    pairs = [pair for _, own in groupby(known, lambda row: row[0]) for pair in combinations(own, 2)]
    return [visits[one].order < visits[other].order for (_, one), (_, other) in pairs]


def _named(texts: set[str]) -> dict[str, Visit]:
    """All must count in one unit, since nothing says whether week 6 or visit 2 came first."""
    visits, units = {}, {}
    for text in sorted(texts):
        name = ARM.sub("", folded(text))
        if match := NUMBERED.fullmatch(name):
            units[match[1], match[3].rstrip("s")] = text
            visits[text] = Visit(float(match[2]), text)
        elif name in FIRST or (name == "post" and len(texts) == 2):
            visits[text] = Visit(FIRST.get(name, 0.0), text)
        else:
            raise MadleError(f"{text!r} is neither a number nor a date; number the visits")
    if len(units) > 1:
        raise MadleError("{!r} and {!r} count in different units; number the visits".format(*units.values()))
    return visits
