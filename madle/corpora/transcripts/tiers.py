"""Praat's TextGrid and ELAN's files. Each speaker has a tier, or one tier's labels name the speakers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from madle.corpora.names import folded
from madle.corpora.records import Source
from madle.corpora.transcripts.turn import ROLES, Turn, labelled_by_text, look_like_speakers
from madle.errors import MadleError

Tiers = dict[str, list[Turn]]  # by folded name

OF_SPEAKERS = re.compile(r"(speaker|role|turn)s?")
OF_NOBODY = re.compile(r"default|(word|phone|text|sentence|utterance|transcript(ion)?|translation|note|comment)s?")
LEVEL = re.compile(r" - (words|phones)$")  # the Montreal Forced Aligner gives each speaker two tiers
SILENCE = {"sil", "sp", "silent", "silence", "pause", "<p>", "<sil>", "#"}


def read_textgrid(source: Source) -> list[Turn]:
    from praatio import textgrid

    with _errors(source, "a TextGrid in text form"):
        grid = textgrid.openTextgrid(str(source.path), False, "silence", "rename")
    tiers: Tiers = {}
    for tier in grid.tiers:
        if isinstance(tier, textgrid.IntervalTier):
            own = tiers.setdefault(LEVEL.sub("", folded(tier.name)), [])
            own += [Turn(start, end, None, label) for start, end, label in tier.entries]
    return _turns(tiers)


def read_elan(source: Source) -> list[Turn]:
    from pympi.Elan import Eaf

    tiers: Tiers = {}
    with _errors(source, "an ELAN file"):
        document = Eaf(str(source.path), suppress_version_warning=True)
        origins = {int(media.get("TIME_ORIGIN", 0)) for media in document.media_descriptors} or {0}
        origin = min(origins)  # where in the recording the annotations' time 0 lies, in milliseconds
        for tier in document.get_tier_names():
            facts = document.get_parameters_for_tier(tier)
            if facts.get("PARENT_REF"):  # words, glosses or translations of another tier
                continue
            name = folded(tier if folded(tier) in ROLES else facts.get("PARTICIPANT") or tier)
            for start, end, text in document.get_annotation_data_for_tier(tier):
                turn = Turn((origin + start) / 1000, (origin + end) / 1000, None, text)
                tiers.setdefault(name, []).append(turn)
    if len(origins) > 1:
        raise MadleError(f"{source.name} links recordings with different offsets; keep only the link to this one")
    return _turns(tiers)


@contextmanager
def _errors(source: Source, kind: str) -> Iterator[None]:
    source.open().close()  # a file that is missing gets its usual message
    try:
        yield
    except Exception as error:  # neither library has one type for a malformed file
        raise MadleError(f"{source.name} is not {kind} ({error}); save it again") from None


def _turns(tiers: Tiers) -> list[Turn]:
    spoken = {name: [turn for turn in own if folded(turn.text) not in SILENCE] for name, own in tiers.items()}
    spoken = {name: own for name, own in spoken.items() if own}
    for name, own in spoken.items():
        is_alone = len(spoken) == 1 and name not in ROLES
        names_roles = name not in ROLES and any(folded(turn.text) in ROLES for turn in own) and _few_labels(own)
        if OF_SPEAKERS.fullmatch(name) or names_roles or (is_alone and _few_labels(own)):
            return [turn._replace(speaker=folded(turn.text) or None) for turn in own]
    people = {name: own for name, own in spoken.items() if not OF_NOBODY.fullmatch(name)}
    if not people:
        return labelled_by_text([turn for own in spoken.values() for turn in own])
    return [turn._replace(speaker=name) for name, own in people.items() for turn in own]


def _few_labels(turns: list[Turn]) -> bool:
    return look_like_speakers([turn.text for turn in turns])
