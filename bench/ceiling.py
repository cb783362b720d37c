"""The most tokens a second that a victim's matrix products allow on this machine, at each precision."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from structattack.engine.victims.checkpoint import load_checkpoint
from structattack.engine.victims.load import pick_device
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import VictimOptions
from structattack.kernels import int8
from structattack.kernels.encoder import Affine
from structattack.kernels.linear import PackedDense

_ROWS = {"cpu": 512, "cuda": 32768}


@torch.inference_mode()
def token_ceilings(options: VictimOptions) -> dict[str, float]:
    """Each shape's product is timed alone, on random data, by the fastest library at hand."""
    location, device = locate(options.victim), pick_device(options)
    if location.kind not in ("hub", "folder"):
        return {}
    modules = load_checkpoint(location, options).model.base_model.modules()
    shapes = Counter(tuple(module.weight.shape) for module in modules if isinstance(module, torch.nn.Linear))
    seconds: dict[str, float] = {}
    for shape, count in shapes.items():
        x, weight = torch.randn(_ROWS[device.type], shape[1], device=device), torch.randn(shape, device=device)
        for precision, products in _products(x, weight).items():
            seconds[precision] = seconds.get(precision, 0) + count * min(_best_time(f, device) for f in products)
    return {precision: _ROWS[device.type] / spent for precision, spent in seconds.items()}


def _products(x: torch.Tensor, weight: torch.Tensor) -> dict[str, list[Callable[[], Any]]]:
    products: dict[str, list[Callable[[], Any]]] = {"fp32": [partial(torch.mm, x, weight.t())]}
    if x.is_cuda:
        return products | {"fp16": [partial(torch.mm, x.half(), weight.half().t())]}
    if torch.backends.mkldnn.is_available():
        products["fp32"].append(partial(PackedDense(Affine(weight, weight[:, 0].clone()), False), x))
    if int8.is_supported():
        whole = (x * 20).to(torch.int8).view(torch.uint8)
        products["int8"] = [partial(int8.Weights(weight.clone()).times, whole, 0, None, False)]
    return products


def _best_time(product: Callable[[], Any], device: torch.device, repeats: int = 8) -> float:
    times = []
    for _ in range(5):
        began = time.perf_counter()
        for _ in range(repeats):
            product()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - began) / repeats)
    return min(times)
