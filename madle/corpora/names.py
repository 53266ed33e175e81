"""Names of people and files, which mean the same in several spellings."""

import re
import unicodedata
from pathlib import Path


def folded(text: str) -> str:
    """The same for any letter case, Unicode form and spacing, with or without invisible characters."""
    spaced = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return "".join(filter(str.isprintable, spaced)).strip()


def person_key(speaker: str) -> str:
    """The same for ids that a spreadsheet may have made of one another, such as 007, 7 and 7.0."""
    whole = re.sub(r"^(\d+)[.,]0+$", r"\1", folded(speaker))
    return re.sub(r"(?<![\d.,])0+(?=\d)", "", whole)


def find_file(folder: Path, name: str) -> Path | None:
    """A file by the name that another system gave it: with backslashes, in another Unicode form or letter case."""
    written = Path(name.replace("\\", "/"))
    path = folder
    try:
        for part in written.parts:
            if (path / part).exists():
                path /= part
                continue
            alike = [entry for entry in path.iterdir() if folded(entry.name) == folded(part)]
            if len(alike) != 1:
                return None
            path = alike[0]
        return path.resolve() if path.is_file() else None
    except (OSError, ValueError):  # not a folder, or not a possible name
        return None
