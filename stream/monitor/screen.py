"""The monitor's picture of an interview."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from madle.results.describe import clock, describe_cut, describe_score, describe_voice
from madle.results.messages import SAMPLE_SECONDS
from madle.results.types import Estimate, Ready, Score, Target
from madle.stream.monitor.interview import Interview

BAR = 48  # characters
STEPS = "▁▂▃▄▅▆▇█"

Row = tuple[str, Text]


def draw(interview: Interview, title: str, hidden: bool, has_keys: bool, drops: int) -> RenderableType:
    ready = interview.ready
    if ready is None:
        problem = interview.link and interview.link.problem
        return Text(f"Waiting for the server ({problem})" if problem else "Starting")
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="bold", no_wrap=True)
    rows.add_column()
    estimate = [("Estimate", Text("Hidden. Press h to show it."))] if hidden else _estimate(interview, ready, has_keys)
    for name, text in (*_recording(interview), *estimate, *_checks(interview, ready, drops)):
        rows.add_row(name, text)
    rows.add_row("Evidence", Text(ready["model"]["evidence"]))
    keys = None if interview.final else Text(_keys(interview, hidden, has_keys))
    body = Group(rows, Text(ready["intended_use"], "dim"))
    return Panel(body, title=Text(title), title_align="left", subtitle=keys, subtitle_align="left")


def _recording(interview: Interview) -> Iterator[Row]:
    if not (interview.final or interview.is_stopped):
        if interview.enrolling_since is not None:
            request = "Interviewer, please speak alone. Read out the consent form, for example."
            yield "Enrolment", Text(request, "bold cyan")
            heard = interview.sample_seconds
            yield "", Text(f"{_bar(heard / SAMPLE_SECONDS['wanted'])} {heard:.0f} s")
        elif interview.awaits_answer:
            request = "Interviewer, please speak first. The participant's speech counts once both voices are known."
            yield "Begin", Text(request, "bold cyan")
        if interview.paused:
            yield "Paused", Text("Nothing is being recorded or scored.", "bold yellow")
        else:
            level = max(interview.level_db, -99)
            yield "Level", Text(f"{_bar(1 + level / 60)} {level:3.0f} dB", "red" if level > -1 else "green")
    counted = interview.results[-1]["speech_seconds"] if interview.results else 0
    yield "Speech", Text(f"{int(counted)} s counted, in {clock(interview.scored_seconds)} of audio")


def _estimate(interview: Interview, ready: Ready, has_keys: bool) -> Iterator[Row]:
    final = interview.final
    estimates = [message for message in interview.results if message["type"] == "estimate"]
    if final and final["reason"]:
        yield "Final", Text(f"No estimate. {final['reason']}", "bold")
    elif not final and interview.results and interview.results[-1]["withheld"]:
        yield "Estimate", Text("Withheld. Press e to enrol the interviewer." if has_keys else "Withheld.")
    elif shown := final or (estimates[-1] if estimates else None):
        for target in ready["model"]["targets"]:
            if target["notice"]:
                yield "", Text(target["notice"], "bold yellow")
            yield "Final" if final else "Estimate", Text(describe_score(shown, target), "bold")
            yield (target["subject"] or "").capitalize(), _scale(shown["scores"][target["name"]], target)
            yield "Trend", Text(_trend(estimates, target))
        if shown["voice"]:
            yield "Voice", Text(describe_voice(shown["voice"]))
    else:
        yield "Estimate", Text(f"Comes after {ready['min_speech_seconds']} s of the participant's speech.")


def _checks(interview: Interview, ready: Ready, drops: int) -> Iterator[Row]:
    final = interview.final
    if final and final.get("cut_short"):
        yield "Check", Text(describe_cut(final), "bold yellow")
    for flag in interview.results[-1]["quality"] if interview.results else ():
        hint = ready["hints"].get(flag, flag)
        if not final or hint != final["reason"]:
            yield "Check", Text(hint, "yellow")
    for note in final.get("notes", ()) if final else ():
        yield "Check", Text(f"About the recording: {note}.", "yellow")
    if drops:
        yield "Check", Text(f"The microphone lost audio {drops} time(s). Close other programs.", "yellow")
    if interview.link and interview.link.problem:
        kept = f"{clock(interview.seconds)} of audio is kept in memory"
        yield "Link", Text(f"Reconnecting; {kept} ({interview.link.problem})", "yellow")


def _keys(interview: Interview, hidden: bool, has_keys: bool) -> str:
    if interview.is_stopped:
        offer = ", and save the audio if you wish" if has_keys else ""
        return f"Waiting for the result · Ctrl-C give up{offer}"
    if not has_keys:
        return "Ctrl-C finish"
    if interview.enrolling_since is not None:
        is_enough = interview.sample_seconds >= SAMPLE_SECONDS["least"]
        keys = ["Enter sample done" if is_enough else "", "e cancel", "s participant is alone"]
    else:
        keys = [
            "s alone" if interview.may_be_solo else "",
            "f swap roles" if interview.first else "",
            "e enrol",
            "p resume" if interview.paused else "p pause",
            "h show" if hidden else "h hide",
        ]
    return " · ".join(key for key in [*keys, "Ctrl-C finish"] if key)


def _bar(share: float) -> str:
    filled = round(BAR * min(1, max(0, share)))
    return "█" * filled + "·" * (BAR - filled)


def _share(score: float | None, target: Target) -> float:
    """Where a score lies on its scale, from 0 to 1."""
    lowest, highest = target["range"]
    return ((score or 0) - lowest) / (highest - lowest)


def _scale(score: Score, target: Target) -> Text:
    point = round(BAR * _share(score["value"], target))
    low, high = (round(BAR * _share(end, target)) for end in score["interval"] or target["range"])
    line = "".join("●" if at == point else "━" if low <= at <= high else "·" for at in range(BAR + 1))
    lowest, highest = target["range"]
    return Text.assemble(f"{lowest:g} ", (line, "cyan"), f" {highest:g}")


def _trend(estimates: list[Estimate], target: Target) -> str:
    """The whole interview on the whole scale, so that noise does not look like change."""
    stride = len(estimates) // BAR + 1
    sampled = estimates[::-stride][::-1]  # counted from the end, so that the newest is among them
    heights = (int(len(STEPS) * _share(message["scores"][target["name"]]["value"], target)) for message in sampled)
    return "".join(STEPS[min(len(STEPS) - 1, height)] for height in heights)
