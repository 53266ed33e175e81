"""Visits in their order, from numbers, dates, or names such as baseline, V2 and week_4_arm_1."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import combinations

from madle.corpora.names import folded
from madle.corpora.records import Visit
from madle.corpora.tables import MISSING, as_number
from madle.errors import MadleError

DATE = re.compile(r"(\d{1,4})[/.-](\d{1,2})[/.-](\d{2}|\d{4})(?: (\d{1,2}):(\d\d)(?::\d\d)?)?")
NUMBERED = re.compile(r"(\D*?)([\W_]*)(\d+)[\W_]*(\D*)")
NUMERIC_DATE = re.compile(r"\d\d?[.,]20\d\d?|\d{3,4}20\d\d")  # whose year, at the end, would count least
MINUS = ("-", "\N{MINUS SIGN}", "\N{EN DASH}")
ARM = re.compile(r"_arm_\d+$")  # REDCap ends every event's name with it
FIRST = {"screening": -2.0, "baseline": -1.0, "pre": -1.0}

Visits = list[Visit | None]


def visits_of(cells: Sequence[str], people: Sequence[str]) -> Visits:
    """A column's visits, of which some may be missing. `people` says whose each is."""
    texts = {cell for cell in cells if not MISSING.fullmatch(cell)}
    if not texts:
        raise MadleError("it is empty")
    if all(map(NUMERIC_DATE.fullmatch, texts)):
        raise MadleError(f"{min(texts)} may be a date that ends in its year; write dates as 2024-03-31")
    if all(as_number(text) is not None for text in texts):
        visits = {text: _numbered(as_number(text) or 0.0) for text in texts}
    elif readings := _date_readings(texts):
        visits = readings[0]
        if not all(agree(list(map(visits.get, cells)), list(map(other.get, cells)), people) for other in readings):
            raise MadleError("its dates may have the day or the month first; write them as 2024-03-31")
        if len(readings) > 1:  # the order is sure, and the dates are not
            visits = {text: Visit(visit.order, text) for text, visit in visits.items()}
    else:
        visits = _named(texts)
    return [visits.get(cell) for cell in cells]


def agree(one: Visits, other: Visits, people: Sequence[str]) -> bool:
    """Whether no two visits of a person come in opposite orders."""
    orders: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for first, second, person in zip(one, other, people, strict=True):
        if first and second and person:
            orders[person].append((first.order, second.order))
    return all((a[0] - b[0]) * (a[1] - b[1]) >= 0 for own in orders.values() for a, b in combinations(own, 2))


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


def _named(texts: set[str]) -> dict[str, Visit]:
    """All must count in one unit, since nothing says whether week 6 or visit 2 came first."""
    names = {text: ARM.sub("", folded(text)) for text in sorted(texts)}
    matches = {text: match for text, name in names.items() if (match := NUMBERED.fullmatch(name))}
    units = {(match[1], match[4].rstrip("s")): text for text, match in matches.items()}
    if len(units) > 1:
        raise MadleError("{!r} and {!r} count in different units; number the visits".format(*units.values()))
    is_hyphen = all(match[2] == "-" for match in matches.values())  # visit-1
    visits = {}
    for text, match in matches.items():
        is_negative = match[2].endswith(MINUS) and not is_hyphen
        visits[text] = Visit(-float(match[3]) if is_negative else float(match[3]), text)
    for text in sorted(texts - set(matches)):
        is_known = names[text] in FIRST or (names[text] == "post" and len(texts) == 2)
        if not is_known or any(visits[numbered].order < 0 for numbered in matches):
            raise MadleError(f"{text!r} is neither a number nor a date; number the visits")
        visits[text] = Visit(FIRST.get(names[text], 0.0), text)
    return visits
