"""int8 linear layers on oneDNN, for CPUs with VNNI. They screen; fp32 decides.

Input channels differ widely in range, so part of that range is moved into the weights (SmoothQuant). Inputs that come
from a layer norm are bounded and take fixed scales, which lets oneDNN fuse bias and GELU. The others have heavy tails
and take one scale a token. No scale depends on the batch, and nothing waits for a compiler.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from structattack.kernels.encoder import Affine
from structattack.kernels.linear import post_op

# Adding this rounds a float to the nearest integer and leaves that in the low bits. torch's own cast from float to
# uint8 is six times slower than its cast from int32.
_ROUNDER = 1.5 * 2**23
_ZERO = _ROUNDER + 128
_HEADROOM = 1.15  # over the range seen in calibration


class Spread(NamedTuple):
    """A layer's inputs during calibration, by channel."""

    centre: Tensor
    reach: Tensor

    @staticmethod
    def of(x: Tensor) -> "Spread":
        centre = x.mean(0)
        reach = torch.maximum(x.amax(0) - centre, centre - x.amin(0))
        return Spread(centre, reach.clamp(min=float(reach.median()) / 2 + 1e-6))


def is_supported() -> bool:
    """Without VNNI, int8 products saturate and are no faster than fp32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_vnni_supported()


def _smoothing(weight: Tensor, spread: Spread, strength: float) -> Tensor:
    return spread.reach**strength / weight.square().mean(0).sqrt().clamp(min=1e-6) ** (1 - strength)


def _bytes(rounded: Tensor) -> Tensor:
    return rounded.view(torch.int32).to(torch.uint8)


class Weights:
    """A matrix in int8, with a scale for each output. It overwrites the fp32 one."""

    def __init__(self, weight: Tensor, spare_columns: int = 0) -> None:
        self.scale = weight.abs().amax(1).clamp(min=1e-12) / 127
        integers = weight.div_(self.scale[:, None]).round_()
        self.row_sums = integers.sum(1) * self.scale
        padded = F.pad(integers.to(torch.int8), (0, spare_columns))
        self.packed = torch.ops.onednn.qlinear_prepack(padded, [512, padded.shape[1]])
        self.zeros = torch.zeros(len(weight), dtype=torch.long)

    def times(self, x: Tensor, zero: int, bias: Tensor | None, gelu: bool) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            x, 1.0, zero, self.packed, self.scale, self.zeros, bias, 1.0, 0, torch.float32, *post_op(gelu)
        )


class FixedInt8:
    """For inputs that come from a layer norm. A token past the calibrated range gets a scale of its own."""

    def __init__(self, affine: Affine, gelu: bool, spread: Spread) -> None:
        smoothing = _smoothing(affine.weight, spread, 0.8)
        step = smoothing * (spread.reach / smoothing).max() * _HEADROOM / 127
        self.centre = centre = (spread.centre / step).round()
        self.inverse, self.offset = 1 / step, _ZERO - centre
        self.bias = affine.bias + affine.weight @ (centre * step)
        self.weights, self.gelu = Weights(affine.weight * step), gelu

    def __call__(self, x: Tensor) -> Tensor:
        rounded = torch.addcmul(self.offset, x, self.inverse)
        reach = torch.maximum(rounded.amax(1) - _ZERO, _ZERO - rounded.amin(1))
        y = self.weights.times(_bytes(rounded), 128, self.bias, self.gelu)
        # Text unlike the calibration sample leaves the range. Clipping it would err by more than any band allows for.
        (wide,) = (reach > 127).nonzero(as_tuple=True)
        if len(wide):
            scale = reach[wide, None] / 126
            narrowed = (x[wide] * self.inverse).sub_(self.centre).div_(scale).add_(_ZERO)
            redone = self.weights.times(_bytes(narrowed), 128, None, False).mul_(scale).add_(self.bias)
            y[wide] = F.gelu(redone) if self.gelu else redone
        return y


class RowwiseInt8:
    """For the outputs of attention and of the GELU. It overwrites its input."""

    def __init__(self, affine: Affine, spread: Spread) -> None:
        smoothing = _smoothing(affine.weight, spread, 0.5)
        self.inverse = 1 / smoothing
        self.weights = Weights(affine.weight * smoothing, spare_columns=8)
        # Rounding the weights shifts the mean output; the bias takes that back.
        rounded_mean = self._product(spread.centre[None].clone())[0]
        self.bias = affine.bias + affine.weight @ spread.centre - rounded_mean

    def __call__(self, x: Tensor) -> Tensor:
        return self._product(x).add_(self.bias)

    def _product(self, x: Tensor) -> Tensor:
        # One fused pass gives each row as bytes followed by its fp32 scale and minimum. Those eight bytes meet the
        # weights' spare columns of zeros, so the rows need no copy.
        rows = torch.ops.quantized.embedding_bag_byte_prepack(x.mul_(self.inverse))
        scale, minimum = rows[:, -8:].contiguous().view(torch.float32).split(1, dim=1)
        return self.weights.times(rows, 0, None, False).mul_(scale).addcmul_(minimum, self.weights.row_sums)
