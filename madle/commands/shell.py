"""What both commands share. It imports nothing slow, so `--help` and mistakes are answered at once."""

import io
import os
import sys
from pathlib import Path

import click

from madle.errors import MadleError

FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
COMPUTE = click.Choice(["auto", "cpu", "cuda"])
HELP = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110}

model_option = click.option("--model", type=EXISTING_FILE, help="A checkpoint. Without it, the bundled demonstration.")
force_option = click.option("--force", is_flag=True, help="Replace existing output.")
channel_option = click.option("--channel", type=click.IntRange(0), help="Use this channel alone, counted from 0.")
track_option = click.option("--track", type=click.IntRange(0), help="Use this sound track, counted from 0.")
solo_option = click.option("--solo", is_flag=True, help="The participant is alone: all speech counts.")
first_option = click.option(
    "--first", type=click.Choice(["interviewer", "participant"]), help="Who speaks first. It needs no sample."
)
voice_model_option = click.option(
    "--voice-model", metavar="FILE|HUB_ID", help="Tell voices apart with an ONNX model of WeSpeaker or 3D-Speaker."
)
interviewer_option = click.option("--interviewer", type=EXISTING_FILE, help="About 10 s of the interviewer alone.")
compute_option = click.option("--compute", type=COMPUTE, default="auto", help="auto takes a GPU that passes a check.")
jobs_option = click.option("--jobs", type=click.IntRange(1), metavar="N", help="Use so many cores. Without it, all.")
report_option = click.option("--report", type=FILE, help="Write a one-page HTML report.")
label_option = click.option("--label", help="The report's title.")


def at_most_one(**given: object) -> None:
    names = [f"--{name.replace('_', '-')}" for name, value in given.items() if value]
    if len(names) > 1:
        raise MadleError(f"{' and '.join(names)} cannot go together; give one")


def run(command: click.Command) -> None:
    """A user's mistake gets one line on standard error, and no traceback."""
    # Our matrices are small. Idle BLAS threads would only spin, and they start when NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.platform == "win32" and isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output would be in a legacy code page, and each CSV row would end in two carriage returns.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    name = Path(sys.argv[0]).stem
    try:
        sys.exit(command.main(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.Abort:
        sys.exit(130)
    except click.ClickException as error:
        cause, status = f"{error.format_message()} See --help.", 2
    except MadleError as error:
        cause, status = str(error), 1
    except OSError as error:
        cause, status = f"{error.filename or 'the system'}: {error.strerror or error}", 1
    print(f"{name}: {' '.join(cause.splitlines())}", file=sys.stderr)
    sys.exit(status)
