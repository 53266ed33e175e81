"""Corpora as their publishers ship them, and manifests, read into one form."""

from pathlib import Path

from madle.corpora.columns import Layout
from madle.corpora.daic import read_daic
from madle.corpora.eatd import read_eatd
from madle.corpora.manifest import manifest_in
from madle.corpora.manifest_corpus import read_manifest
from madle.corpora.records import Corpus, Folder, Note
from madle.errors import MadleError
from madle.support.files import check_inputs


def read_corpus(path: Path, layout: Layout | None = None) -> Corpus:
    corpus = _read(path, layout or Layout())
    check_inputs(corpus.files())
    for target, name in enumerate(corpus.targets):
        if name in corpus.headings and (lacking := corpus.lacking(target)):
            text = f"it is missing for {lacking} recording(s), which count for the rest"
            corpus.notes.append(Note("noticed", name, text))
    return corpus


def _read(path: Path, layout: Layout) -> Corpus:
    if not path.exists():
        raise MadleError(f"{path} does not exist; name a manifest file or a corpus folder")
    if path.is_file():
        return read_manifest(path, layout)
    folder = Folder(path)
    if manifest := manifest_in(path):
        return read_manifest(manifest, layout)
    if corpus := read_daic(folder, layout) or read_eatd(folder, layout):
        return corpus
    raise MadleError(
        f"{path} holds no manifest.csv, no DAIC-WOZ or E-DAIC label files and no EATD speaker folders; "
        "name a manifest, or the corpus folder as it was downloaded"
    )
