"""Linear layers for the packed encoder, one for each device and precision. Each can end in a GELU."""

import os

import torch
import torch.nn.functional as F
from torch import Tensor

from structattack.kernels.encoder import Affine


def limit_kernel_cache() -> None:
    """oneDNN compiles a kernel for each number of tokens, and by default keeps 1,024 of them: over half a gigabyte.

    A batch needs about a dozen, which few later batches can use. oneDNN reads this as it runs its first kernel.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")


def post_op(gelu: bool) -> tuple[str, list[float], str]:
    """oneDNN's name, arguments and algorithm for what follows a product."""
    return ("gelu", [], "none") if gelu else ("none", [], "")


class Dense:
    """Plain torch, on any device."""

    def __init__(self, affine: Affine, gelu: bool) -> None:
        self.affine, self.gelu = affine, gelu

    def __call__(self, x: Tensor) -> Tensor:
        if self.gelu and x.dtype == torch.float16:
            # cuBLASLt's epilogue saves a pass over the widest tensor. Its tanh form errs by less than fp16 rounds.
            return torch._addmm_activation(self.affine.bias, x, self.affine.weight.t(), use_gelu=True)
        y = F.linear(x, *self.affine)
        return F.gelu(y) if self.gelu else y


class PackedDense:
    """fp32 on oneDNN, with the weights laid out for it once. torch's default BLAS repacks them on every call."""

    def __init__(self, affine: Affine, gelu: bool) -> None:
        self.weight = torch.ops.mkldnn._reorder_linear_weight(affine.weight, 512)
        self.bias = affine.bias
        self.post_op = post_op(gelu)

    def __call__(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, *self.post_op)
