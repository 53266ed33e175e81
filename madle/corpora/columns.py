"""Which of a table's columns mean what. The user's word counts first, then the usual headings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from madle.errors import MadleError
from madle.evidence.scale import PHQ8, QUESTIONNAIRES, plain_name, target_name

if TYPE_CHECKING:
    from madle.checkpoint import Checkpoint

PEOPLE = ("participant", "subject", "patient", "person", "client", "record", "study", "speaker", "user", "case")
# In the order of preference, in lower case and without punctuation.
HEADINGS = {
    "path": (
        *("path", "filepath", "audiopath", "audiofile", "recordingfile", "recordingpath", "wavfile", "wavpath"),
        *("audiofilename", "interviewfile", "speechfile", "filename", "file", "audio", "recording", "wav"),
    ),
    "speaker": (
        "speaker",
        *(f"{who}{what}" for who in PEOPLE for what in ("id", "no", "number", "code")),
        *("participant", "subject", "patient", "person", "usubjid", "subjid", "subj", "ptid", "pid", "mrn", "id"),
    ),
    "visit": (
        *("visit", "visitnumber", "visitnum", "visitno", "timepoint", "wave", "session", "week"),
        *("visitdate", "redcapeventname", "event", "recordingdate", "date"),
    ),
    "gender": ("gender", "sex"),
    **{
        name: (plain_name(name),)
        for name in ("split", "turns", "turns_speaker", "channel", "track", "interviewer", "first", "solo")
    },
}
TOTAL = ("", "total", "score", "totalscore", "sum", "tot")  # what may follow a questionnaire's name


@dataclass(frozen=True)
class Layout:
    """What the user, or a model, says of a table."""

    columns: Mapping[str, str] = field(default_factory=dict)  # our names to its headings; "" for none
    targets: Mapping[str, str | None] = field(default_factory=lambda: {PHQ8.name: None})  # to theirs, if given
    remembered: Mapping[str, str] = field(default_factory=dict)  # what they were when the model was trained
    needs_every_target: bool = True

    def headings_for(self, name: str) -> list[str]:
        """All that could mean one of our columns or a target, best first, and in plain form."""
        if (given := self.given(name)) is not None:
            return [plain_name(given)] if given else []
        remembered = [plain_name(self.remembered[name])] if name in self.remembered else []
        if name in self.targets:
            own = [plain_name(name) + end for end in (TOTAL if name in QUESTIONNAIRES else [""])]
            return [*(["score"] if name == PHQ8.name else []), *own, *remembered]
        taken = {plain_name(heading or "") for heading in (*self.columns.values(), *self.targets.values())}
        # The recordings' column may also stand for the people.
        usual = [heading for heading in HEADINGS[name] if heading not in taken or name == "path"]
        return list(dict.fromkeys([*usual[:1], *remembered, *usual]))

    def given(self, name: str) -> str | None:
        return self.targets[name] if name in self.targets else self.columns.get(name)

    def candidates(self, name: str, headings: Sequence[str], table: str) -> list[str]:
        """Those of a table's headings that could mean one of our columns or a target, best first."""
        found: list[str] = []
        for plain in self.headings_for(name):
            alike = [heading for heading in headings if plain_name(heading) == plain]
            if len(alike) > 1 and not found:
                raise MadleError(f"{table} has two {plain} columns; keep one")
            found += alike[:1]
        if self.given(name) and not found:
            raise MadleError(f"{table} has no column {self.given(name)!r}; {choices(headings)}")
        return found

    def target_headings(self, headings: Sequence[str], table: str) -> dict[str, str]:
        found = {name: heading for name in self.targets if (heading := self._target_heading(name, headings, table))}
        if len(set(found.values())) < len(found):
            raise MadleError(f"two targets name the same column of {table}; check --target")
        absent = [name for name in self.targets if name not in found]
        if absent and (self.needs_every_target or not found):
            what, name = ("score column", "NAME") if absent[0] == PHQ8.name else (f"column for {absent[0]}", absent[0])
            scales = f", where NAME is {', '.join(QUESTIONNAIRES)} or your own" if name == "NAME" else ""
            raise MadleError(f"{table} has no {what}; name it with --target {name}=COLUMN{scales}; {choices(headings)}")
        return found

    def _target_heading(self, name: str, headings: Sequence[str], table: str) -> str | None:
        candidates = self.candidates(name, headings, table)
        if self.given(name) is None and name in QUESTIONNAIRES and f"{name[:3]}1" in map(plain_name, headings):
            candidates = [own for own in candidates if plain_name(own) != name]  # beside phq1, phq9 is the ninth item
        remembered = [own for own in candidates if plain_name(own) == plain_name(self.remembered.get(name, ""))]
        if len(set(candidates)) > 1 and not remembered and plain_name(candidates[0]) != "score":
            raise MadleError(
                f"{table}: both {candidates[0]} and {candidates[1]} could be {name}; choose with --target {name}=COLUMN"
            )
        return next(iter(remembered or candidates), None)


def layout_for(columns: Sequence[str], targets: Sequence[str], model: "Checkpoint | None" = None) -> Layout:
    """From the texts of `--column` and `--target`. With a model, the targets are its own, in its order."""
    named: dict[str, str | None] = {}
    for text in targets:
        name, _, heading = (part.strip() for part in text.partition("="))
        if not plain_name(name) or name in HEADINGS:
            raise MadleError(f"--target takes NAME or NAME=COLUMN, where NAME is a scale such as phq9; not {text!r}")
        if plain_name(name) in map(plain_name, named):
            raise MadleError(f"--target names {name} twice; give it once")
        named[target_name(name)] = heading or None
    if model:
        own = {plain_name(name): name for name in model.targets}
        if unknown := [name for name in named if plain_name(name) not in own]:
            raise MadleError(f"the model has no target {unknown[0]}; it has {', '.join(model.targets)}")
        named = dict.fromkeys(model.targets) | {own[plain_name(name)]: heading for name, heading in named.items()}
    named = named or {PHQ8.name: None}

    ours = {}
    names = {plain_name(name): name for name in (*named, *HEADINGS)} | {"score": next(iter(named))}
    for text in columns:
        name, equals, heading = (part.strip() for part in text.partition("="))
        if not equals or plain_name(name) not in names or (plain_name(name) == "score" and len(named) > 1):
            known = ", ".join([*HEADINGS, *(named if len(named) > 1 else ["score"])])
            raise MadleError(f"--column takes OURS=THEIRS, where OURS is one of {known}; not {text!r}")
        ours[names[plain_name(name)]] = heading
    named = {name: ours.pop(name, heading) for name, heading in named.items()}
    return Layout(ours, named, model.card.get("headings", {}) if model else {}, needs_every_target=model is None)


def find_heading(wanted: str, headings: Sequence[str], table: str) -> str:
    """The heading that an option names, in any letter case."""
    return Layout({"path": wanted}).candidates("path", headings, table)[0]


def choices(headings: Sequence[str]) -> str:
    named = [heading for heading in headings if heading]
    return f"its columns are {', '.join(named[:30])}{' and more' * (len(named) > 30)}"
