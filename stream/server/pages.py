"""The web page's files. A request only chooses among them, and never names a path on the disk."""

from functools import cache
from pathlib import Path

from madle.support.files import ASSETS

WEB = Path(__file__).parents[1] / "web"
TEXT = "text/plain; charset=utf-8"
# Windows would take these from its registry, where .js is often text/plain.
KINDS = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".mjs": "text/javascript; charset=utf-8",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".woff2": "font/woff2",
}
# The page reaches no other host. `blob:` is the audio that it holds itself, to play and to save.
POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; connect-src 'self' blob:; "
    "frame-ancestors 'none'"
)

FILES = {f"/{file.relative_to(WEB).as_posix()}": file for file in WEB.rglob("[!.]*") if file.is_file()}
FILES |= {f"/{file.name}": file for file in ASSETS.glob("view.*")}
FILES["/"] = WEB / "index.html"


def read_page(path: str) -> tuple[bytes, str] | None:
    """A file's bytes and content type."""
    file = FILES.get(path)
    return (file.read_bytes(), KINDS.get(file.suffix, TEXT)) if file else None


@cache
def report_form() -> bytes:
    from madle.results.report import blank_report  # Jinja would slow the server's start

    return blank_report().encode()
