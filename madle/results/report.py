"""Self-contained HTML pages. An interview's report is drawn by the same script as the web page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from madle.results.describe import describe_score
from madle.results.wording import INTENDED_USE
from madle.support.files import ASSETS, write_text


def write_page(path: Path, template: str, **values: Any) -> None:
    pages = Environment(loader=FileSystemLoader(ASSETS), autoescape=True)
    page = pages.get_template(template).render(intended_use=INTENDED_USE, **values)
    write_text(path, page.encode(errors="replace").decode())  # a file's name may not be valid text


def write_report(path: Path, messages: Sequence[Any], title: str) -> None:
    """`messages` are a stream's, from `ready` on. If there is no `final`, the report says so."""
    last = messages[-1]
    if last["type"] != "final":
        summary = "The stream was cut off before its final result."
    elif last["phq8"] is None:
        summary = f"No estimate. {last['reason']}"
    else:
        summary = f"{last['notice'] or 'PHQ-8 estimate'}: {describe_score(last)}"
    write_page(path, "report.html", title=title, messages=messages, summary=summary, model=messages[0]["model"])
