"""The monitor's picture of an interview."""

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from madle.results.describe import clock, describe_score, describe_voice
from madle.results.messages import Message
from madle.stream.monitor.interview import LEAST_SAMPLE_SECONDS, SAMPLE_SECONDS, Interview

BAR = 48  # characters, so two for each point of the scale
STEPS = "▁▂▃▄▅▆▇█"


def draw(interview: Interview, title: str, hidden: bool, has_keys: bool, drops: int) -> RenderableType:
    if not interview.messages:
        problem = interview.link and interview.link.problem
        return Text(f"Waiting for the server ({problem})" if problem else "Starting")
    ready, last = interview.messages[0], interview.messages[-1]
    over = last["type"] == "final"
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="bold", no_wrap=True)
    rows.add_column()

    def row(name: str, text: str | Text, style: str = "") -> None:
        rows.add_row(name, text if isinstance(text, Text) else Text(text, style))

    if interview.enrolling_since is not None and not over:
        row("Enrolment", "Interviewer, please speak alone. Read out the consent form, for example.", "bold cyan")
        row("", f"{_bar(interview.sample_seconds / SAMPLE_SECONDS)} {interview.sample_seconds:.0f} s")
    if interview.paused and not over:
        row("Paused", "Nothing is being recorded or scored.", "bold yellow")
    elif not (interview.is_stopped or over):
        level = max(interview.level_db, -99)
        row("Level", f"{_bar(1 + level / 60)} {level:3.0f} dB", "red" if level > -1 else "green")
    row("Speech", f"{last.get('speech_seconds', 0):.0f} s counted, in {clock(last.get('audio_seconds', 0))} of audio")

    estimates = [message for message in interview.messages if message["type"] == "estimate"]
    quality = last.get("quality", [])
    shown = last if over else estimates[-1] if estimates and "multiple_voices" not in quality else None
    if hidden:
        row("Estimate", "Hidden. Press h to show it.")
    elif shown and shown["phq8"] is not None:
        if shown["notice"]:
            row("", shown["notice"], "bold yellow")
        row("Final" if over else "Estimate", describe_score(shown), "bold")
        row("", _scale(shown))
        row("Trend", _trend(estimates))
        row("Voice", describe_voice(shown["voice"]))
        quality = list(dict.fromkeys([*quality, *(flag for flag in shown["quality"] if flag == "beyond_calibration")]))
    elif over:
        row("Final", f"No estimate. {last['reason']}", "bold")
    elif "multiple_voices" in quality:
        row("Estimate", "Withheld." + " Press e to enrol the interviewer." * has_keys)
    else:
        row("Estimate", f"Comes after {ready['min_speech_seconds']} s of the participant's speech.")

    for flag in quality:
        if ready["hints"].get(flag) != last.get("reason"):
            row("Check", ready["hints"].get(flag, flag), "yellow")
    if drops:
        row("Check", f"The microphone lost audio {drops} time(s). Close other programs.", "yellow")
    if interview.link and interview.link.problem:
        kept = f"{clock(interview.seconds)} of audio is kept in memory"
        row("Link", f"Reconnecting; {kept} ({interview.link.problem})", "yellow")
    if code := last.get("cut_short"):
        row("Cut short", f"The result covers only the first {clock(last['audio_seconds'])} ({code}).", "bold yellow")
    row("Evidence", ready["model"]["evidence"])
    keys = None if over else Text(_keys(interview, hidden, has_keys))
    body = Group(rows, Text(ready["intended_use"], "dim"))
    return Panel(body, title=Text(title), title_align="left", subtitle=keys, subtitle_align="left")


def _keys(interview: Interview, hidden: bool, has_keys: bool) -> str:
    if interview.is_stopped:
        return "Waiting for the result · Ctrl-C give up" + ", and save the audio if you wish" * has_keys
    if not has_keys:
        return "Ctrl-C finish"
    if interview.enrolling_since is not None:
        done = "Enter sample done · " * (interview.sample_seconds >= LEAST_SAMPLE_SECONDS)
        return f"{done}s participant is alone · Ctrl-C finish"
    pause, hide = "resume" if interview.paused else "pause", "show" if hidden else "hide"
    return f"p {pause} · h {hide} · e enrol again · Ctrl-C finish"


def _bar(share: float) -> str:
    filled = round(BAR * min(1, max(0, share)))
    return "█" * filled + "·" * (BAR - filled)


def _scale(estimate: Message) -> Text:
    low, high, point = (round(value * BAR / 24) for value in (*estimate["interval"], estimate["phq8"]))
    line = "".join("●" if at == point else "━" if low <= at <= high else "·" for at in range(BAR + 1))
    return Text.assemble("0 ", (line, "cyan"), " 24")


def _trend(estimates: list[Message]) -> str:
    """The whole interview on the whole scale, so that noise does not look like change."""
    stride = len(estimates) // BAR + 1
    return "".join(STEPS[min(7, int(message["phq8"] / 3))] for message in estimates[::-stride][::-1])
