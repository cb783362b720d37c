"""Build a victim's int8 screen, from the inputs that its linear layers get on a sample."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from structattack.engine.victims import families
from structattack.engine.victims.checkpoint import padded_runner
from structattack.engine.victims.neural import Runner
from structattack.engine.victims.relinked import relinked
from structattack.kernels import int8
from structattack.kernels.encoder import Affine, Encoder, Linear

Calibrate = Callable[[Runner], object]  # runs the sample, in as few batches as the runner allows


def _watched(linear: Linear, spreads: list[int8.Spread]) -> Linear:
    def run(x: Tensor) -> Tensor:
        spreads.append(int8.Spread.of(x[x.isfinite().all(1)]))
        return linear(x)

    return run


def quantise_encoder(model: Any, exact: Encoder, calibrate: Calibrate) -> Runner:
    spreads: list[int8.Spread] = []
    watch = partial(_watched, spreads=spreads)
    layers = [
        replace(it, qkv=watch(it.qkv), merge=watch(it.merge), up=watch(it.up), down=watch(it.down))
        for it in exact.layers
    ]
    calibrate(Runner("calibration", replace(exact, layers=layers)))
    pending = iter(zip(("qkv", "merge", "up", "down") * len(layers), spreads, strict=True))

    def linear(affine: Affine, gelu: bool) -> Linear:
        role, spread = next(pending)
        return int8.FixedInt8(affine, gelu, spread) if role in ("qkv", "up") else int8.RowwiseInt8(affine, spread)

    return Runner("int8", families.build_encoder(model, linear, torch.device("cpu"), torch.float32))


def quantise_module(model: Any, pad_id: int | None, calibrate: Calibrate) -> Runner:
    twin = relinked(model, torch.int8)

    def forward(**inputs: Tensor) -> Any:
        output = twin(**inputs)
        # In fp32 attention carries one token's NaN to its whole row; int8 would round it away.
        output.logits += output.logits.sum((1, 2), keepdim=True) * 0
        return output

    runner = padded_runner(forward, pad_id, "int8")
    calibrate(replace(runner, stretch=None))
    return runner
