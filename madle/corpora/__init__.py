"""Corpora as their publishers ship them, and manifests, read into one form."""

from pathlib import Path

from madle.corpora.daic import read_daic
from madle.corpora.eatd import read_eatd
from madle.corpora.manifest import read_manifest
from madle.corpora.records import Corpus, Folder
from madle.errors import MadleError
from madle.support.files import check_inputs


def read_corpus(path: Path) -> Corpus:
    corpus = _read(path)
    check_inputs(corpus.files())
    return corpus


def _read(path: Path) -> Corpus:
    if not path.exists():
        raise MadleError(f"{path} does not exist; name a manifest file or a corpus folder")
    if path.is_file():
        return read_manifest(path)
    folder = Folder(path)
    if manifest := next((file for file in path.iterdir() if file.name.lower() == "manifest.csv"), None):
        return read_manifest(manifest)
    if corpus := read_daic(folder) or read_eatd(folder):
        return corpus
    raise MadleError(
        f"{path} holds no manifest.csv, no DAIC-WOZ or E-DAIC label files and no EATD speaker folders; "
        "name a manifest, or the corpus folder as it was downloaded"
    )
