import os
import shutil

import pytest
import torch
from filelock import FileLock
from hypothesis import HealthCheck, settings

from madle.checkpoint import Checkpoint
from madle.support.files import ASSETS

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
torch.set_num_threads(1)
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

CONTROL_TRAINING = (
    "--recipe mel --set copies=1 --set epochs=10 --set folds=2 --set layers=2 --set longest_crop=16 --set batch_size=8"
)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MADLE_CACHE"] = str(folder := tmp_path_factory.mktemp("cache"))
    os.environ.pop("MADLE_TOKEN", None)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def needs():
    """Skips a test whose program is missing, except in CI, which installs them all."""

    def check(program):
        path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}")
        return path

    return check


@pytest.fixture(scope="session")
def demo():
    from madle.audio.container import load_file

    return load_file(ASSETS / "demo.opus")


@pytest.fixture(scope="session")
def bundled():
    return Checkpoint.load()


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """Gives a folder that `build` has filled. Of several workers, the first to ask builds it for all."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def folder_of(name, build):
        folder, done = shared / name, shared / f"{name}.done"
        with FileLock(shared / f"{name}.lock"):
            if not done.exists():
                folder.mkdir(exist_ok=True)
                build(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def control_folder(built_once):
    """A corpus of 48 training and 12 test speakers, whose scores can be heard."""
    from tests.speech import control, write_manifest

    return built_once("control", lambda folder: write_manifest(folder, control("train") + control("test")))


@pytest.fixture(scope="session")
def control_file(built_once, control_folder):
    """A validated model of that corpus, whose score depends on the voice. A short run of `madle train`."""
    from tests.processes import run

    def train(folder):
        run("madle", "train", control_folder, "--out", folder / "control.safetensors", *CONTROL_TRAINING.split())

    return built_once("model", train) / "control.safetensors"


@pytest.fixture(scope="session")
def control_model(control_file):
    return Checkpoint.load(control_file)


@pytest.fixture(scope="session")
def server():
    """One server with the bundled model, for the tests that leave it as they found it."""
    from tests.processes import serving

    with serving() as served:
        yield served
