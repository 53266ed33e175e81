"""`madle corpus`, and the reading of a corpus that other commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from madle.corpora.records import Corpus, Note

corpus_argument = click.argument("path", metavar="CORPUS", type=click.Path(path_type=Path))


def tell_notes(corpus: "Corpus", kinds: Sequence[str] = ("left out",), err: bool = True) -> None:
    print_notes((note for kind in kinds for note in corpus.notes if note.kind == kind), err)


def print_notes(notes: Iterable["Note"], err: bool = True) -> None:
    """Notes that say the same share a line."""
    subjects: dict[tuple[str, str], list[str]] = {}
    for note in notes:
        subjects.setdefault((note.kind, note.text), []).append(note.subject)
    for (kind, text), names in subjects.items():
        click.echo(f"{kind.capitalize()}: {', '.join(names)}: {text}", err=err)


@click.command()
@corpus_argument
@click.option("--json", "as_json", is_flag=True, help="A line for each recording. Notes go to standard error.")
def corpus(path: Path, as_json: bool) -> None:
    """Show what a corpus holds, and what was corrected or left out."""
    from statistics import median

    from madle.audio.grid import FrontEndConfig
    from madle.corpora import read_corpus
    from madle.corpora.features import load_examples
    from madle.corpora.records import SPLITS

    found = read_corpus(path)
    examples = load_examples(found, FrontEndConfig(), SPLITS)
    if as_json:
        for example in examples:
            labels = {name: getattr(example.recording, name) for name in ("speaker", "split", "score", "gender")}
            measured = {name: getattr(example.facts, name) for name in ("speech_seconds", "quality", "corrections")}
            click.echo(json.dumps({**labels, "file": example.recording.audio[0].name, **measured}))
    else:
        click.echo(f"{found.name}: {len(examples)} recordings. Scores: {found.scale}.")
        click.echo("split  speakers  recordings  speech (h)  median score  scores >= 10")
        for split in SPLITS:
            if own := [example for example in examples if example.recording.split == split]:
                scores = [example.recording.score for example in own]
                click.echo(
                    f"{split:5s}  {len({example.recording.speaker for example in own}):8d}  {len(own):10d}  "
                    f"{sum(example.facts.speech_seconds for example in own) / 3600:10.2f}  {median(scores):12.1f}  "
                    f"{sum(score >= 10 for score in scores):12d}"
                )
    tell_notes(found, ("corrected", "noticed", "left out"), err=as_json)
