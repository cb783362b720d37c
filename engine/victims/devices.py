"""Choose the device to compute on, and say why a GPU cannot be used."""

import logging
import re
import warnings
from functools import cache

import torch

from structattack.engine.errors import UserError

# What torch says on a machine that simply has no GPU, which is worth no remark.
_ABSENT = re.compile("Found no NVIDIA driver|No (CUDA|HIP) GPUs are available|not compiled with CUDA")
_ARCH = re.compile(r"(sm|compute)_(\d+)(\d)[a-z]?")


def choose_device(name: str) -> torch.device:
    """`name` is auto, cpu, cuda or cuda:N. Both auto and cuda mean torch's current GPU, where Triton launches."""
    if name == "cpu":
        return torch.device("cpu")
    gpus = [f"cuda:{index}" for index in range(_gpu_count())]
    if name not in ("auto", "cuda", *gpus):
        cause = "" if gpus else f". {why_no_gpu()}"
        raise UserError(f"--device {name} is not on this machine, which has {', '.join(['cpu', *gpus])}{cause}")
    if not gpus:
        cause = _why_no_cuda()
    else:
        index = gpus.index(name) if name in gpus else torch.cuda.current_device()
        if not (cause := _why_unusable(index) or ""):
            return torch.device("cuda", index)
        if others := usable_gpus():
            cause += f" To use another GPU, set CUDA_VISIBLE_DEVICES={others[0]}."
    if name != "auto":
        raise UserError(f"There is no GPU that torch can use for --device {name}. {cause} Or pass --device cpu.")
    if not _ABSENT.search(cause):
        _warn_once(f"Using the CPU. {cause}")
    return torch.device("cpu")


def usable_gpus() -> list[int]:
    """The indices of the visible GPUs for which this build of torch has code."""
    return [index for index in range(_gpu_count()) if not _why_unusable(index)]


def why_no_gpu() -> str | None:
    """The cause in whole sentences, or None if some GPU is usable."""
    if usable_gpus():
        return None
    return _why_unusable(0) if _gpu_count() else _why_no_cuda()


def is_ampere_or_later(device: torch.device) -> bool:
    """Older GPUs only emulate bf16, and Triton does not use their tensor cores."""
    return device.type == "cuda" and torch.cuda.get_device_properties(device).major >= 8


def require_bf16(device: torch.device) -> None:
    if device.type == "cuda" and not is_ampere_or_later(device):
        raise UserError(f"--precision bf16 needs compute capability 8.0. {_describe(device.index)}. Use fp32.")


def _gpu_count() -> int:
    """With a driver that is too old, torch counts the GPUs all the same, and warns. We report that ourselves."""
    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _why_no_cuda() -> str:
    """`is_available` only warns of the cause, once in a process. Starting CUDA raises it every time."""
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        if re.search("driver.*(too old|insufficient)", cause):
            return f"{cause}. This torch needs a driver for CUDA {torch.version.cuda}: update it, or change the torch."
        return f"{cause}."
    return "No CUDA GPUs are available."


def _why_unusable(index: int) -> str | None:
    """Machine code (sm) runs on later cards of the same major version, and PTX (compute) on all later cards."""
    gpu = torch.cuda.get_device_properties(index)
    matches = filter(None, map(_ARCH.fullmatch, torch.cuda.get_arch_list()))
    built = [(match[1], (int(match[2]), int(match[3]))) for match in matches]
    if not built or any(
        version <= (gpu.major, gpu.minor) and (kind == "compute" or version[0] == gpu.major) for kind, version in built
    ):
        return None
    versions = ", ".join(dict.fromkeys(f"{major}.{minor}" for _, (major, minor) in built))
    return f"{_describe(index)}, and torch {torch.__version__} is built for {versions}. Install a build that has it."


def _describe(index: int) -> str:
    gpu = torch.cuda.get_device_properties(index)
    return f"GPU {index} ({gpu.name}) has compute capability {gpu.major}.{gpu.minor}"


@cache
def _warn_once(message: str) -> None:
    """Every model of a run chooses its device. Unless logging is configured, this goes to standard error."""
    logging.getLogger("structattack").warning(message)
