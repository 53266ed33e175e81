"""`madle turns` and `madle train-voices`."""

from pathlib import Path
from typing import Any

import click

from madle.commands import shell
from madle.errors import MadleError
from madle.results.wording import HINTS
from madle.support.files import check_output, replacing, write_text


@click.command()
@click.argument("file")
@click.option("--out", type=shell.FILE, required=True, help="The RTTM file to write.")
@shell.first_option
@shell.interviewer_option
@shell.voice_model_option
@shell.channel_option
@shell.track_option
@shell.force_option
def turns(file: str, out: Path, channel: int | None, force: bool, **options: Any) -> None:
    """Write who of two people spoke when. With --first, --interviewer or --channel, their roles are named."""
    shell.at_most_one(first=options["first"], interviewer=options["interviewer"])
    check_output(out, force)

    from madle.commands.data import print_notes
    from madle.corpora.records import Note
    from madle.scoring import find_turns
    from madle.speakers.rttm import as_rttm

    notes: list[str] = []
    found, doubt = find_turns(file, channel="mix" if channel is None else channel, notes=notes, **options)
    print_notes(Note("corrected", file, text) for text in notes)
    write_text(out, as_rttm(Path(file).stem, found))
    if doubt:
        click.echo(f"madle: {file}: no roles are named, and the turns may be wrong. {HINTS[doubt]}", err=True)
    click.echo(f"Wrote {len(found)} turns to {out}")


@click.command("train-voices")
@click.argument("paths", nargs=-1, required=True, metavar="CORPUS...", type=click.Path(path_type=Path))
@click.option("--out", type=shell.FILE, required=True, help="The file to write.")
@click.option("--steps", type=click.IntRange(1), default=12_000)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0)
@shell.force_option
def train_voices(paths: tuple[Path, ...], out: Path, steps: int, seed: int, force: bool) -> None:
    """Train the bundled speaker encoder again, on the train splits of single-speaker recordings."""
    from safetensors.torch import save_file

    from madle.corpora import read_corpus
    from madle.support.parallel import progress_bar
    from madle.training.voices import train_voices as train_encoder

    check_output(out, force)
    recordings = [
        recording
        for path in paths
        for recording in read_corpus(path).recordings
        if recording.split == "train" and not (recording.turns or recording.first or recording.interviewer)
    ]
    if len({recording.speaker for recording in recordings}) < 2:
        raise MadleError("the train splits need two or more speakers whose recordings have no other voice")
    with progress_bar() as bar:
        task = bar.add_task("Recordings, then steps", total=len(recordings) + steps)
        weights = train_encoder(recordings, steps, seed, lambda: bar.advance(task)).state_dict()
    with replacing(out) as temporary:
        save_file({name: own.half() if own.is_floating_point() else own for name, own in weights.items()}, temporary)
    click.echo(f"Wrote {out}")
