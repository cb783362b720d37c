"""Keep fp32 what it says, whatever torch's defaults are and whatever the calling program has switched on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def true_fp32(gradients: bool = False) -> Iterator[None]:
    """No autocast, and full products. Tensors that are fp16 or int8 stay so."""
    no_autocast = torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False)
    with full_products(), no_autocast[0], no_autocast[1], torch.inference_mode(not gradients):
        yield


@contextmanager
def full_products() -> Iterator[None]:
    """No TF32 or bf16 inside fp32 matrix products, convolutions and LSTMs, on any thread.

    A nested use changes no setting, so threads may enter it while their parent holds it.
    """
    backends: Any = torch.backends
    cudnn, onednn = backends.cudnn, backends.mkldnn
    settings = backends.cuda.matmul, cudnn.conv, cudnn.rnn, onednn.matmul, onednn.conv, onednn.rnn
    before = [(setting, setting.fp32_precision) for setting in settings]
    with ExitStack() as undo:
        for setting, mode in before:
            undo.callback(_set_precision, setting, mode)
        # cuDNN also has an older switch, which is on by default. The ONNX export raises if it disagrees with the new.
        if _cudnn_allows_tf32():
            undo.callback(setattr, cudnn, "allow_tf32", True)
            cudnn.allow_tf32 = False
        for setting in settings:
            if setting.fp32_precision != "none":
                _set_precision(setting, "ieee")
        yield


def _set_precision(setting: Any, mode: str) -> None:
    if setting.fp32_precision != mode:
        setting.fp32_precision = mode


def _cudnn_allows_tf32() -> bool:
    try:
        return torch.backends.cudnn.allow_tf32
    except RuntimeError:  # The caller has used the new settings, and left the older switch at its default.
        return True
