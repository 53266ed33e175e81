"""Self-contained HTML pages. An interview's report is drawn by the same script as the web page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader

from madle.results.describe import describe_cut, describe_scores
from madle.results.types import Message
from madle.results.wording import INTENDED_USE
from madle.support.files import ASSETS, write_text


class About(NamedTuple):
    """What a report says of its recording, and of how the speakers were separated. The fields are `score_file`'s."""

    recording: str | None = None  # a file's name; None for a microphone
    channel: int | str = "mix"
    solo: bool = False
    first: str | None = None
    interviewer: str | Path | None = None
    turns: str | Path | None = None


def blank_report() -> str:
    """A report with its slots unfilled, for the web page to fill."""
    return ""


def write_page(path: Path, template: str, **values: Any) -> None:
    pages = Environment(loader=FileSystemLoader(ASSETS), autoescape=True)
    page = pages.get_template(template).render(intended_use=INTENDED_USE, **values)
    write_text(path, page.encode(errors="replace").decode())  # a file's name may not be valid text


def write_report(path: Path, messages: Sequence[Message], title: str, about: About | None = None) -> None:
    """`messages` are a stream's, from `ready` on. Only the last model's count. The report says if they end early."""
    readies = [(place, message) for place, message in enumerate(messages) if message["type"] == "ready"]
    start, ready = readies[-1]
    shown = [message for message in messages[start:] if message["type"] != "error"]
    last = shown[-1]
    if last["type"] != "final":
        summary = "The stream was cut off before its final result."
    elif last["reason"]:
        summary = f"No estimate. {last['reason']}"
    else:
        summary = f"{last['notice'] or 'Estimate'}: {describe_scores(last, ready['model']['targets'])}"
    if last["type"] == "final" and last.get("cut_short"):
        summary = f"{describe_cut(last)} {summary}"
    write_page(path, "report.html", title=title, messages=shown, summary=summary, model=ready["model"])
