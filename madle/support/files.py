"""Where files go: bundled assets, the private cache, and outputs that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from madle.errors import MadleError

ASSETS = Path(__file__).parents[1] / "assets"


def cache_folder(name: str) -> Path:
    """A folder of the cache that only this user can read."""
    import platformdirs

    root = Path(os.environ.get("MADLE_CACHE") or platformdirs.user_cache_dir("madle")).absolute()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / name).mkdir(mode=0o700, exist_ok=True)
    return root / name


def check_output(path: Path, force: bool) -> None:
    """Fail now, before any long work, if `path` may not or cannot be written."""
    if path.is_dir():
        raise MadleError(f"{path} is a folder; name a file")
    if path.exists() and not force:
        raise MadleError(f"{path} exists; choose another name, or add --force to replace it")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise MadleError(f"cannot write {path}: {error.strerror}; choose another folder") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a private temporary file, which takes the place of `path` if the block succeeds."""
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.stem}-", suffix=path.suffix)
    os.close(handle)
    try:
        yield Path(name)
        os.replace(name, path)
    finally:
        Path(name).unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
