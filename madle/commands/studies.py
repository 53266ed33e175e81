"""`madle ablate` and `madle plot`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from madle.commands import shell
from madle.commands.data import column_option, corpus_argument, target_option, tell_notes
from madle.commands.evaluation import TRAINING_SPLITS, out_option, split_option, splits_named
from madle.commands.training import fetch_encoder, make_recipe, recipe_option, set_option
from madle.errors import MadleError
from madle.studies.tables import TABLES
from madle.support.files import check_output, replacing


def _list_tables(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        for name, table in TABLES.items():
            click.echo(f"{name}: {table.title}")
            for row in table.rows:
                click.echo(f"  {row.name:32s}{row.settings.strip() or '(the full model)'}")
        context.exit()


@click.command()
@corpus_argument
@click.option("--table", "tables", required=True, multiple=True, metavar="NAME", help="V to XIII, or all. Repeatable.")
@click.option("--list", is_flag=True, is_eager=True, expose_value=False, callback=_list_tables, help="Show all rows.")
@click.option("--seeds", type=click.IntRange(1), default=3)
@column_option
@target_option
@recipe_option
@set_option
@click.option("--test", is_flag=True, help="Also report on the test split.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler. Without it, local processes.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default=".", help="The folder to write to.")
@shell.compute_option
@shell.force_option
def ablate(
    path: Path,
    tables: tuple[str, ...],
    seeds: int,
    columns: tuple[str, ...],
    targets: tuple[str, ...],
    recipe: str | None,
    settings: tuple[str, ...],
    test: bool,
    scheduler: str | None,
    out: Path,
    compute: str,
    force: bool,
) -> None:
    """Train every row of a table of the paper. Run the same command again to resume it."""
    from madle.corpora import read_corpus
    from madle.corpora.columns import layout_for

    if len(targets) > 1:
        raise MadleError("a table compares errors on one scale; give one --target")
    names = list(dict.fromkeys(name.upper() for name in tables))
    if unknown := [name for name in names if name not in (*TABLES, "ALL")]:
        raise MadleError(f"there is no table {unknown[0]}; choose from {', '.join(TABLES)} or all")
    names = list(TABLES) if "ALL" in names else names
    chosen, corpus = make_recipe(recipe, settings), read_corpus(path, layout_for(columns, targets))
    varied = {setting for name in names for row in TABLES[name].rows for setting in row.overrides}
    plain = make_recipe(recipe, ()).flat()
    if fixed := [name for name in sorted(varied) if chosen.flat()[name] != plain[name]]:
        raise MadleError(f"the table varies {fixed[0]}, so --set cannot fix it")
    if test and not any(recording.split == "test" for recording in corpus.recordings):
        raise MadleError(f"{corpus.name} has no test split; leave out --test")
    out.mkdir(parents=True, exist_ok=True)
    for name in names:
        for suffix in ("md", "csv", "png"):
            check_output(out / f"table-{name}.{suffix}", force)

    from madle.corpora.features import load_examples
    from madle.studies.ablate import run_study
    from madle.studies.cluster import run_on_cluster
    from madle.studies.output import write_table
    from madle.training.jobs import run_locally
    from madle.training.train import scales_for

    chosen, extractor = fetch_encoder(replace(chosen, folds=0))
    splits = splits_named("all") if test else TRAINING_SPLITS
    examples = load_examples(corpus, chosen.front_end, splits, extractor, chosen.copies_needed)
    tell_notes(corpus)
    (scale,) = scales_for(corpus, [example for example in examples if example.recording.split != "test"])
    run = partial(run_on_cluster, scheduler) if scheduler else run_locally
    results = run_study(names, examples, scale, chosen, seeds, run, compute)
    caption = f"{scale.title} in corpus `{corpus.name}`, recipe `{' '.join([recipe or 'default', *settings])}`."
    for name, records in results.items():
        click.echo(write_table(name, records, caption, out / f"table-{name}"))
    click.echo(f"Wrote Markdown, CSV and PNG files to {out}", err=True)


@click.command()
@click.argument("figure", type=click.Choice(["similarity", "tsne"]))
@corpus_argument
@shell.model_option
@click.option("--baseline", type=shell.EXISTING_FILE, help="For tsne: a model trained without memory.")
@column_option
@target_option
@split_option
@out_option
@shell.force_option
def plot(
    figure: str,
    path: Path,
    model: Path | None,
    baseline: Path | None,
    columns: tuple[str, ...],
    targets: tuple[str, ...],
    split: str | None,
    out: Path,
    force: bool,
) -> None:
    """Draw the paper's figure 1 (similarity) or figure 5 (tsne), by default on the test split."""
    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise MadleError("--out must end in .png, .svg or .pdf")
    check_output(out, force)

    from madle.checkpoint import Checkpoint
    from madle.corpora import read_corpus
    from madle.corpora.columns import layout_for
    from madle.corpora.features import load_examples
    from madle.studies.figures import similarity_figure, tsne_figure
    from madle.training.speakers import met_before

    checkpoint, other = Checkpoint.load(model), Checkpoint.load(baseline) if baseline else None
    if other and (other.front_end, other.extractor.digest) != (checkpoint.front_end, checkpoint.extractor.digest):
        raise MadleError("the two models have different segment lengths or encoders; train both with the same")
    corpus = read_corpus(path, layout_for(columns, targets, checkpoint))
    split = corpus.split_to_report(split)
    examples = load_examples(corpus, checkpoint.front_end, splits_named(split), checkpoint.extractor)
    examples = [example for example in examples if example.scorable]
    tell_notes(corpus)
    if not examples:
        raise MadleError(f"no recording in split {split} has 10 s of speech; see why with madle corpus")
    drawn = (
        similarity_figure(checkpoint, examples) if figure == "similarity" else tsne_figure(checkpoint, examples, other)
    )
    seen = len(met_before(examples, checkpoint.trained_on))
    drawn.suptitle(
        f"{corpus.name}, split {split}" + f"; the model was trained on {seen} of these speakers" * bool(seen),
        parse_math=False,
    )
    with replacing(out) as temporary:
        drawn.savefig(temporary, dpi=120)
    click.echo(f"Wrote {out}")
