"""`madle corpus`, and the reading of a corpus that other commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from madle.corpora.records import Corpus, Note

corpus_argument = click.argument("path", metavar="CORPUS", type=click.Path(path_type=Path))
column_option = click.option(
    "--column", "columns", multiple=True, metavar="OURS=THEIRS", help="A manifest's heading for a column. Repeatable."
)
target_option = click.option(
    "--target", "targets", multiple=True, metavar="NAME[=COLUMN]", help="phq8, phq9, gad7 or any number. Repeatable."
)


def tell_notes(corpus: "Corpus", kinds: Sequence[str] = ("left out",), err: bool = True) -> None:
    print_notes((note for kind in kinds for note in corpus.notes if note.kind == kind), err)


def print_notes(notes: Iterable["Note"], err: bool = True) -> None:
    from madle.corpora.records import note_lines

    for line in note_lines(notes):
        click.echo(line, err=err)


@click.command()
@corpus_argument
@column_option
@target_option
@click.option("--json", "as_json", is_flag=True, help="A line for each recording. Notes go to standard error.")
def corpus(path: Path, columns: tuple[str, ...], targets: tuple[str, ...], as_json: bool) -> None:
    """Show what a corpus holds, and what was corrected or left out."""
    from madle.corpora import read_corpus
    from madle.corpora.columns import layout_for

    found = read_corpus(path, layout_for(columns, targets))  # a mistake is named before the slow imports

    from madle.audio.grid import FrontEndConfig
    from madle.corpora.features import load_examples
    from madle.corpora.overview import overview, recording_facts
    from madle.corpora.records import SPLITS

    examples = load_examples(found, FrontEndConfig(), SPLITS)
    if as_json:
        for example in examples:
            click.echo(json.dumps(recording_facts(found, example)))
    else:
        click.echo(overview(found, examples))
    tell_notes(found, ("corrected", "noticed", "left out"), err=as_json)
