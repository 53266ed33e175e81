"""Which device to compute on: `--compute`."""

import logging
from importlib.util import find_spec

import torch

from madle.errors import MadleError
from madle.kernels.selfcheck import faulty_kernels

log = logging.getLogger("madle")

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
OLDEST_CARD = (8, 0)  # the compute capability that Triton supports, and that bfloat16 needs


def choose_device(compute: str) -> torch.device:
    """A GPU is used only after it has passed a check. If it fails, `auto` warns and takes the CPU."""
    if compute not in ("auto", "cpu", "cuda"):
        raise MadleError(f"compute cannot be {compute!r}; choose auto, cpu or cuda")
    if compute == "cpu" or (compute == "auto" and not torch.cuda.is_available()):
        return CPU
    obstacle = _gpu_obstacle()
    if obstacle is None:
        return CUDA
    if compute == "cuda":
        raise MadleError(f"{obstacle}; use --compute cpu")
    log.warning("%s; using the CPU", obstacle)
    return CPU


def _gpu_obstacle() -> str | None:
    if not torch.cuda.is_available():
        return "PyTorch finds no CUDA device"
    try:
        if (capability := torch.cuda.get_device_capability()) < OLDEST_CARD:
            return "the GPU is too old: its compute capability is {}.{}, under {}.{}".format(*capability, *OLDEST_CARD)
        faulty = faulty_kernels(CUDA, "triton" if find_spec("triton") else "torch")
    except Exception as cause:  # a missing C compiler, a driver and a full card each raise their own kind
        first_line = str(cause).strip().partition("\n")[0]
        return f"the GPU's kernels cannot be built or run ({type(cause).__name__}: {first_line})"
    return f"the kernel {faulty[0]} differs from its reference on this GPU" if faulty else None
