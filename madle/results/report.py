"""Self-contained HTML pages. An interview's report is drawn by the same scripts as the web page."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from madle.results.describe import describe_cut, describe_scores
from madle.results.types import Message, Ready
from madle.results.wording import INTENDED_USE
from madle.support.files import ASSETS, write_text

VIEW_MODULES = ("view.dom.js", "view.words.js", "view.results.js", "view.charts.js", "view.js")
IMPORT = re.compile(r"^import [^;]*;\n", re.MULTILINE)


class About(NamedTuple):
    """What a report says of its recording, and of how the speakers were separated. Most are `score_file`'s options."""

    recording: str | None = None  # a file's name; None for a microphone
    channel: int | str = "mix"
    solo: bool = False
    first: str | None = None
    interviewer: str | Path | bool | None = None  # a sample's file, or True if its name is not known
    turns: str | Path | None = None
    sample: tuple[float, float] | None = None  # where the interviewer speaks alone in the recording itself
    date: datetime | None = None  # now, by default


def write_page(path: Path, template: str, **values: Any) -> None:
    page = _render(template, intended_use=INTENDED_USE, **values)
    write_text(path, page.encode(errors="replace").decode())  # a file's name may not be valid text


def write_report(path: Path, messages: Sequence[Message], title: str, about: About) -> None:
    """`messages` are a stream's, from `ready` on. Only the last model's count. The report says if they end early."""
    readies = [(place, message) for place, message in enumerate(messages) if message["type"] == "ready"]
    start, ready = readies[-1]
    shown = [message for message in messages[start:] if message["type"] != "error"]
    interview = htmlsafe_json_dumps({"about": _as_json(about), "messages": shown})
    summary = f"{_summary(ready, shown[-1])} {ready['model']['evidence']}"
    write_page(path, "report.html", title=title, summary=summary, interview=interview, script=_view_script())


def blank_report() -> str:
    """A report with @@name@@ in place of each value, for the web page to fill."""
    slots = {name: f"@@{name}@@" for name in ("title", "intended_use", "summary", "interview")}
    return _render("report.html", script=_view_script(), **slots)


def _render(template: str, **values: Any) -> str:
    return Environment(loader=FileSystemLoader(ASSETS), autoescape=True).get_template(template).render(**values)


def _view_script() -> Markup:
    """The view's modules as one, since a report has no files beside it to import."""
    return Markup("\n".join(IMPORT.sub("", (ASSETS / name).read_text(encoding="utf-8")) for name in VIEW_MODULES))


def _as_json(about: About) -> dict[str, Any]:
    """Files go by their names alone: a folder's may say who the participant is."""
    files = {"interviewer": about.interviewer, "turns": about.turns}
    names = {field: Path(file).name for field, file in files.items() if isinstance(file, str | Path)}
    date = (about.date or datetime.now()).astimezone().isoformat(timespec="seconds")
    return about._asdict() | names | {"date": date}


def _summary(ready: Ready, last: Message) -> str:
    """For a reader without scripts."""
    if last["type"] != "final":
        return "The stream was cut off before its final result."
    if last["reason"]:
        summary = f"No estimate. {last['reason']}"
    else:
        summary = f"{last['notice'] or 'Estimate'}: {describe_scores(last, ready['model']['targets'])}."
    return f"{describe_cut(last)} {summary}" if last.get("cut_short") else summary
