"""A post-norm transformer encoder over packed batches: the shape of BERT, RoBERTa, XLM-R, DistilBERT and ELECTRA.

It is written once. Its precision comes from the linear layers that it is built with.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from structattack.kernels.splice import Batch

Linear = Callable[[Tensor], Tensor]


class Affine(NamedTuple):
    weight: Tensor
    bias: Tensor

    def to(self, device: torch.device, dtype: torch.dtype) -> "Affine":
        return Affine(self.weight.to(device, dtype), self.bias.to(device, dtype))


@dataclass(frozen=True)
class Layer:
    qkv: Linear
    merge: Linear
    attention_norm: Affine
    up: Linear  # with its GELU
    down: Linear
    output_norm: Affine


def add_norm(update: Tensor, residual: Tensor, norm: Affine, eps: float) -> Tensor:
    return F.layer_norm(update.add_(residual), update.shape[1:], norm.weight, norm.bias, eps)


def attend(qkv: Tensor, batch: Batch, heads: int) -> Tensor:
    """Attention within each row of qkv [tokens, 3 * width]: one call for each run of equally long rows."""
    out = qkv.new_empty(len(qkv), qkv.shape[1] // 3)
    start = 0
    for length, rows in zip(*(part.tolist() for part in np.unique(batch.lengths, return_counts=True)), strict=True):
        end = start + rows * length
        q, k, v = qkv[start:end].view(rows, length, 3, heads, -1).permute(2, 0, 3, 1, 4).unbind()
        out[start:end].view(rows, length, heads, -1).copy_(F.scaled_dot_product_attention(q, k, v).transpose(1, 2))
        start = end
    return out


def _read(x: Tensor, batch: Batch) -> Tensor:
    """The wanted tokens. In fp32 attention carries one token's NaN to its whole row; int8 would round it away."""
    spoilt = x.new_zeros(len(batch.lengths)).index_add_(0, batch.rows, x[:, 0] * 0)
    return x.index_select(0, batch.read).add_(spoilt[batch.rows[batch.read], None])


@dataclass(frozen=True)
class Encoder:
    words: Tensor  # [vocabulary, embedding]
    positions: Tensor  # [positions, embedding], with the token type's embedding added
    padding_id: int | None  # RoBERTa numbers positions from this id on, and gives the id itself none
    embedding_norm: Affine
    projection: Linear | None  # ELECTRA's, where embeddings are narrower than the layers
    layers: list[Layer]
    head: Affine  # fp32
    heads: int
    eps: float
    attend: Callable[[Tensor, Batch, int], Tensor] = attend
    add_norm: Callable[[Tensor, Tensor, Affine, float], Tensor] = add_norm

    def __call__(self, batch: Batch) -> Tensor:
        """fp32 logits [words, labels]."""
        words, positions = self.words.index_select(0, batch.ids), self.positions.index_select(0, self._number(batch))
        x = self.add_norm(words, positions, self.embedding_norm, self.eps)
        if self.projection:
            x = self.projection(x)
        for layer in self.layers:
            context = self.attend(layer.qkv(x), batch, self.heads)
            if layer is self.layers[-1]:  # from here on, no token looks at another
                context, x = context.index_select(0, batch.read), _read(x, batch)
            x = self.add_norm(layer.merge(context), x, layer.attention_norm, self.eps)
            x = self.add_norm(layer.down(layer.up(x)), x, layer.output_norm, self.eps)
        return F.linear(x.float(), *self.head)

    def _number(self, batch: Batch) -> Tensor:
        if self.padding_id is None:
            return batch.positions
        real = batch.ids != self.padding_id  # a sentence may well hold the word "<pad>"
        seen = F.pad(real.cumsum(0), (1, 0))
        return (seen[1:] - seen[batch.bounds[batch.rows]]) * real + self.padding_id
