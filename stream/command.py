"""The `madle-stream` command."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from madle.commands import shell
from madle.errors import MadleError
from madle.support.files import ASSETS, check_output
from madle.support.tokens import read_token

WATCHING = ("url", "channel", "solo", "first", "interviewer", "as_json", "report", "label", "rescue_audio", "force")
SERVING = ("host", "port", "workers", "max_streams", "allow_origin", "tls_cert", "tls_key", "grace")
EVERYWHERE = ("model", "voice_model", "compute", "token_file")
ALLOWED = {
    "mic": (*WATCHING, *EVERYWHERE, "device", "backend"),
    "file": (*WATCHING, *EVERYWHERE, "fast", "track"),
    "demo": (*WATCHING, *EVERYWHERE, "fast"),
    "serve": (*SERVING, *EVERYWHERE),
}


@click.command(context_settings=shell.HELP, no_args_is_help=True)
@click.option("--mic", is_flag=True, help="Watch a microphone.")
@click.option("--file", metavar="PATH", help="Watch a recording in real time; - is standard input.")
@click.option("--demo", is_flag=True, help="Watch a bundled synthetic voice.")
@click.option("--serve", is_flag=True, help="Run the WebSocket server and the web page.")
@click.option("--list-devices", is_flag=True, help="List the microphones.")
@click.option("--device", metavar="ID", help="A microphone's id, or a part of its name.")
@click.option("--backend", type=click.Choice(["sounddevice", "pyaudio"]), default="sounddevice")
@click.option("--fast", is_flag=True, help="Read the recording at full speed.")
@shell.model_option
@click.option("--url", help="Use a server, such as ws://127.0.0.1:8765/v1/stream.")
@shell.channel_option
@shell.track_option
@shell.solo_option
@shell.first_option
@shell.interviewer_option
@shell.voice_model_option
@click.option("--json", "as_json", is_flag=True, help="Print the protocol's messages in place of the monitor.")
@shell.report_option
@shell.label_option
@click.option("--rescue-audio", type=shell.FILE, help="Save the audio as WAV, only if it gets no whole result.")
@shell.force_option
@shell.compute_option
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765)
@click.option("--workers", type=click.IntRange(1, 256), default=1, help="Server processes; one for each core.")
@click.option(
    "--max-streams",
    type=click.IntRange(1, 65536),
    help="Over all workers.  [default: 400 a worker, or 100 with Whisper]",
)
@click.option("--token-file", type=shell.EXISTING_FILE, help="The shared secret, unless it is in MADLE_TOKEN.")
@click.option("--allow-origin", multiple=True, metavar="ORIGIN", help="Let pages of this origin connect.")
@click.option("--tls-cert", type=shell.EXISTING_FILE, help="A PEM certificate, to serve wss and https.")
@click.option("--tls-key", type=shell.EXISTING_FILE, help="Its PEM key.")
@click.option("--grace", type=click.FloatRange(0), default=30.0, help="Seconds for open streams after SIGTERM.")
@click.version_option(package_name="madle")
@click.pass_context
def command(context: click.Context, /, **given: Any) -> None:
    """Estimate PHQ-8 from speech, live. For research and decision support; not a diagnosis."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # an engine is one thread; more cores take more workers
    if given["list_devices"]:
        return _list_devices(given["backend"])
    shell.at_most_one(**{mode: given[mode] for mode in ALLOWED})
    mode = next((mode for mode in ALLOWED if given[mode]), None)
    if mode is None:
        raise click.UsageError("Choose one of --mic, --file, --demo and --serve.")
    for option in context.command.params:
        typed = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if typed and option.name not in (mode, *ALLOWED[mode]):
            raise click.UsageError(f"{option.opts[0]} does not go with --{mode}.")
    return _serve(given) if mode == "serve" else _watch(mode, given)


def _list_devices(backend: str) -> None:
    from madle.stream.monitor.microphone import Microphone

    devices = Microphone(backend).devices
    for device in devices:
        mark = "*" if device.is_default else " "
        click.echo(f"{mark} {device.id:3d}  {device.name} ({device.channels} channels, {device.sample_rate} Hz)")
    if not devices:
        click.echo("No microphone was found.")


def _serve(given: dict[str, Any]) -> None:
    from madle.stream.server.options import ServerOptions
    from madle.stream.server.workers import run_server

    same = ("host", "port", "model", "voice_model", "compute", "workers", "tls_cert", "tls_key", "grace")
    options = ServerOptions(
        **{name: given[name] for name in same},
        max_streams=given["max_streams"],
        token=read_token(given["token_file"]),
        origins=tuple(origin.rstrip("/").lower() for origin in given["allow_origin"]),
    )
    run_server(options)


def _watch(mode: str, given: dict[str, Any]) -> None:
    from madle.audio.pcm import Channel
    from madle.speakers.sample import load_sample
    from madle.stream.monitor.interview import Mode
    from madle.stream.monitor.microphone import Microphone
    from madle.stream.monitor.monitor import Monitor, MonitorOptions
    from madle.stream.monitor.sources import Source, file_chunks

    shell.at_most_one(model=given["model"], url=given["url"])
    shell.at_most_one(voice_model=given["voice_model"], url=given["url"])
    shell.at_most_one(solo=given["solo"], first=given["first"], interviewer=given["interviewer"])
    for output in filter(None, (given["report"], given["rescue_audio"])):
        check_output(output, given["force"])
    if given["label"] and not given["report"]:
        raise MadleError("--label is the title of a report; add --report FILE.html")
    sample = load_sample(given["interviewer"]) if given["interviewer"] else None

    microphone = None
    if mode == "mic":
        microphone = Microphone(given["backend"])
        microphone.choose(given["device"], given["channel"] or 0)
        source, title = Source(microphone.open, microphone.stop), "Microphone"
    else:
        path = given["file"] or ASSETS / "demo.opus"
        channel: Channel = "mix" if given["channel"] is None else given["channel"]
        notes: list[str] = []
        chunks, channels = file_chunks(path, channel, given["track"], notes, given["fast"])
        source = Source(chunks, real_time=not given["fast"], notes=notes, channels=channels, channel=channel)
        title = "Demo: a synthetic voice" if mode == "demo" else Path(path).name

    usual: Mode = "interviewer" if mode == "mic" and not given["as_json"] else "unmarked"
    who: Mode = "solo" if given["solo"] else "sample" if sample is not None else given["first"] or usual
    names = ("url", "model", "voice_model", "compute", "as_json", "report", "label", "rescue_audio")
    same = {name: given[name] for name in names}
    repeatable = given["fast"] and given["file"] != "-"
    options = MonitorOptions(title, who, sample, token=read_token(given["token_file"]), repeatable=repeatable, **same)
    Monitor(source, options, lambda: microphone.drops if microphone else 0).run()


def main() -> None:
    try:
        shell.run(command)
    except SystemExit as ending:
        # A thread that is blocked in a decoder, a device or a model cannot be joined. If Python shut down around it,
        # the native libraries would print "leaked" over the result, or crash.
        if any(thread.name in ("source", "container", "engine") for thread in threading.enumerate()):
            for output in (sys.stdout, sys.stderr):
                with suppress(OSError):
                    output.flush()
            os._exit(ending.code if isinstance(ending.code, int) else 0)
        raise
