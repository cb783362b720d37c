"""Run a transformers model of any family on our linear layers, which are where a CPU spends its time."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from structattack.kernels.encoder import Affine
from structattack.kernels.int8 import RowwiseInt8, Spread
from structattack.kernels.linear import Dense, PackedDense


class FrozenLinear(nn.Module):
    """A product in `dtype` between fp32 tensors. On a CPU it runs on oneDNN, with the weight laid out once."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        affine = Affine(weight.detach().contiguous(), weight.new_zeros(len(weight)) if bias is None else bias.detach())
        packs = weight.device.type == "cpu" and torch.backends.mkldnn.is_available()
        self._dense = (PackedDense if packs else Dense)(affine.to(weight.device, dtype), False)
        self._dtype = dtype

    def forward(self, x: Tensor) -> Tensor:
        return self._dense(x.to(self._dtype)).float()


class Int8Linear(nn.Module):
    """For screens and rewards, never for a reported figure. Its first inputs calibrate it."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._affine = Affine(weight.detach(), weight.new_zeros(len(weight)) if bias is None else bias.detach())
        self._product: RowwiseInt8 | None = None

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        if self._product is None:
            (weight, bias), (self._centre, reach) = self._affine, Spread.of(rows[rows.isfinite().all(1)])
            centred = Affine(weight.contiguous(), bias + weight @ self._centre)
            self._product = RowwiseInt8(centred, Spread(torch.zeros_like(reach), reach))
            del self._affine
        return self._product(rows - self._centre).unflatten(0, x.shape[:-1])


def relink(model: Any, dtype: torch.dtype, head: nn.Module | None = None) -> None:
    """In place. `head` is a language model's output layer."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            kind = type(child).__name__
            if kind == "NewGELUActivation":  # the same function, in one pass
                setattr(parent, name, nn.GELU("tanh"))
            elif kind in ("Linear", "Conv1D"):  # GPT-2's Conv1D is a transposed Linear
                weight = child.weight if kind == "Linear" else child.weight.t()
                if child is head and dtype != torch.float32:
                    weight = weight - weight.mean(0)  # no probability changes; GPT-2's logits near -100 would round
                fast = Int8Linear if dtype == torch.int8 else partial(FrozenLinear, dtype=dtype)
                setattr(parent, name, fast(weight, child.bias))


def relinked(model: Any, dtype: torch.dtype) -> Any:
    """A twin that shares the model's other weights, and whose head stays as it is."""
    twin = copy.deepcopy(model, {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())})
    relink(twin.base_model, dtype)
    return twin
