"""Benchmarks report figures beside their targets, in one table at the end. They never fail on speed."""

import os
import platform
import re
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the commands do
os.environ.pop("MADLE_TOKEN", None)

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
torch.set_num_threads(1)
ROWS = []


def pytest_addoption(parser):
    parser.addoption("--tiny", action="store_true", help="Run the GPU benchmarks at tiny sizes, also without a GPU.")
    parser.addoption("--table", type=Path, help="Write the table of figures to this Markdown file.")


@pytest.fixture(scope="session")
def report():
    return lambda measure, figure, target="": ROWS.append((measure, figure, target))


def processor():
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return f"{named[1] if named else platform.machine()} with {torch.backends.cpu.get_cpu_capability()}"


def pytest_terminal_summary(terminalreporter, config):
    hardware = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{processor()}, no GPU"
    lines = [f"{hardware}; torch {torch.__version__}", "", "| Measure | Measured | Target |", "|---|---|---|"]
    text = "\n".join([*lines, *(f"| {' | '.join(row)} |" for row in ROWS), ""])
    terminalreporter.write(f"\n{text}")
    if path := config.getoption("--table"):
        path.write_text(text)


@pytest.fixture(scope="session")
def pretrained_file(tmp_path_factory):
    """A model of the default recipe. Its speed does not depend on training, so it has none."""
    from madle.checkpoint import Checkpoint
    from madle.model.encoders.pretrained import extractor_for
    from madle.model.network import Network
    from madle.training.recipe import WHISPER_TINY

    extractor, path = extractor_for(WHISPER_TINY), tmp_path_factory.mktemp("model") / "pretrained.safetensors"
    Checkpoint(Network(WHISPER_TINY, extractor.width), extractor=extractor).save(path)
    return path
