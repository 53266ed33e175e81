"""Which speaker ids go with which audio, in the private cache.

A checkpoint is shared, and ids can be guessed, so it records only digests of audio. Whoever has read the corpus
can still turn those into speakers.
"""

import hashlib
from collections.abc import Iterable

from madle.corpora.names import person_key
from madle.support.cache import read_entry, write_entry
from madle.support.files import cache_folder


def id_digests(speaker: str) -> set[str]:
    """Of the id as a manifest's rows are compared, and as format 1 recorded it."""
    return {hashlib.sha256(form.encode()).hexdigest()[:16] for form in (person_key(speaker), speaker.casefold())}


def enrol(fingerprint: str, digests: Iterable[str]) -> None:
    known = enrolled([fingerprint])
    if more := set(digests) - known:
        write_entry(cache_folder("roster") / fingerprint, " ".join(known | more).encode())


def enrolled(fingerprints: Iterable[str]) -> set[str]:
    folder = cache_folder("roster")
    entries = [read_entry(folder / fingerprint) for fingerprint in fingerprints if fingerprint.isalnum()]
    return {digest for entry in entries if entry for digest in entry.decode().split()}
