"""Where files go: bundled assets, the private cache, and outputs that appear whole or not at all."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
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
    """Fail now, before any long work, if `path` may not or cannot be written.

    Not even `force` lets it replace a file that the running command names elsewhere, or passes to `check_inputs`.
    """
    if path.is_dir():
        raise MadleError(f"{path} is a folder; name a file")
    _refuse_same(path, [*_named_in_command(besides=path), *_of_command("inputs")])
    _of_command("outputs").append(path)
    if path.exists() and not force:
        raise MadleError(f"{path} exists; choose another name, or add --force to replace it")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise MadleError(f"cannot write {path}: {error.strerror}; choose another folder") from None


def check_inputs(paths: Iterable[Path]) -> None:
    """For inputs that the command line does not name, such as a manifest's recordings."""
    inputs = list(paths)
    for output in _of_command("outputs"):
        if output.exists():
            _refuse_same(output, inputs)
    _of_command("inputs").extend(inputs)


def _of_command(kind: str) -> list[Path]:
    """The inputs or outputs that the running command has had checked."""
    import click

    context = click.get_current_context(silent=True)
    return context.meta.setdefault(f"madle.{kind}", []) if context else []


def _named_in_command(besides: Path) -> Iterator[Path]:
    """The files among the running command's arguments and options."""
    import click

    if (context := click.get_current_context(silent=True)) is None:
        return
    for parameter in context.command.params:
        names_files = isinstance(parameter, click.Argument) or (parameter.metavar or "").startswith(("FILE", "PATH"))
        given = context.params.get(parameter.name or "")
        for value in given if isinstance(given, tuple) else [given]:
            if value is not None and value is not besides and (names_files or isinstance(parameter.type, click.Path)):
                yield Path(value)


def _refuse_same(output: Path, others: Iterable[Path]) -> None:
    for other in others:
        is_same = os.path.realpath(output) == os.path.realpath(other)
        with suppress(OSError, ValueError):  # either may not exist
            found = os.fstat(sys.stdin.fileno()) if str(other) == "-" else other.stat()
            is_same = is_same or os.path.samestat(found, output.stat())
        if is_same:
            raise MadleError(f"{output} is an input or another output of this command; write to another name")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a private temporary file, which takes the place of `path` if the block succeeds."""
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.stem[:40]}-", suffix=path.suffix)
    os.close(handle)
    try:
        yield Path(name)
        os.replace(name, path)
    except OSError as error:
        if error.filename in (None, name):  # a full disk names no file, and the temporary one means nothing to a user
            error.filename = str(path)
        raise
    finally:
        Path(name).unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
