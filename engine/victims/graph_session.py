"""Open an ONNX Runtime session on the device that was asked for, or say why that cannot be done."""

import io
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch

from structattack.engine.errors import UserError
from structattack.engine.victims.locate import keep_private

_CUDA = "CUDAExecutionProvider"
_LOGGED_ERROR = re.compile(r"\[E:onnxruntime[^\]]*\] (?:.* with error: )?([^\n\x1b]+)")


def has_cuda_provider() -> bool:
    """Whether the installed ONNX Runtime was built with one. It may still fail to start."""
    return _CUDA in _runtime().get_available_providers()


def open_session(path: str | Path, device: torch.device) -> Any:
    if device.type == "cpu":
        return _open(path, "CPUExecutionProvider", {})
    if not has_cuda_provider():
        raise UserError("This ONNX Runtime is built for CPUs. Replace it with onnxruntime-gpu, or pass --device cpu.")
    runtime, settings = _runtime(), {"device_id": device.index or 0, "use_tf32": 0}
    with redirect_stdout(io.StringIO()):  # It prints its failures, and standard output may hold a command's results.
        runtime.preload_dlls()  # torch does not load all the libraries that the provider needs, such as cuRAND.
    session = _open(path, _CUDA, settings)
    if session.get_providers()[0] == _CUDA:
        return session
    # ONNX Runtime has fallen back to the CPU, and gives the cause only in its log.
    logged = _LOGGED_ERROR.search(_standard_error_of(lambda: _open(path, _CUDA, settings)))
    raise UserError(
        f"ONNX Runtime {runtime.__version__} cannot start its CUDA provider: "
        f"{logged[1].rstrip('. ') if logged else 'it logs no cause'}. It needs NVIDIA's driver, and the libraries of "
        f"CUDA {runtime.cuda_version} that onnxruntime-gpu[cuda] brings. To do without, pass --device cpu."
    )


def _runtime() -> Any:
    keep_private()
    import onnxruntime

    return onnxruntime


def _open(path: str | Path, provider: str, provider_settings: dict[str, int]) -> Any:
    runtime = _runtime()
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    settings.log_severity_level = 3
    settings.add_session_config_entry("session.force_spinning_stop", "1")  # torch's threads run between the calls
    try:
        return runtime.InferenceSession(str(path), settings, [(provider, provider_settings)], enable_fallback=False)
    except Exception as error:
        raise UserError(f"Cannot load {path}: {error}") from None


def _standard_error_of(action: Callable[[], object]) -> str:
    """What native code writes there while `action` runs."""
    with tempfile.TemporaryFile() as log:
        original = os.dup(2)
        try:
            os.dup2(log.fileno(), 2)
            action()
        finally:
            os.dup2(original, 2)
            os.close(original)
        log.seek(0)
        return log.read().decode(errors="replace")
