"""Keep fp32 what it says, whatever the calling program has switched on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def true_fp32() -> Iterator[None]:
    """No autocast, and full products. Tensors that are fp16 or int8 stay so."""
    no_autocast = torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False)
    with full_products(), no_autocast[0], no_autocast[1], torch.inference_mode():
        yield


@contextmanager
def full_products() -> Iterator[None]:
    """No TF32 or bf16 inside fp32 products, on any thread."""
    products = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    lowered = [(backend, mode) for backend in products if (mode := backend.fp32_precision) not in ("none", "ieee")]
    try:
        for backend, _ in lowered:
            backend.fp32_precision = "ieee"
        yield
    finally:
        for backend, mode in lowered:
            backend.fp32_precision = mode
