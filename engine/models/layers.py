"""Small layers that the parsers and taggers share."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def lookup(table: Tensor, index: Tensor) -> Tensor:
    """Rows of table [N, D] -> [*index.shape, D]. On a CPU its backward pass is far quicker than an embedding's."""
    return table.index_select(0, index.flatten()).unflatten(0, index.shape)


def take(states: Tensor, positions: Tensor) -> Tensor:
    """states [B, T, D], positions [B, ...] within each sentence -> [B, ..., D]."""
    starts = torch.arange(len(states), device=states.device) * states.shape[1]
    return lookup(states.flatten(0, 1), positions + starts.view(-1, *[1] * (positions.dim() - 1)))


def widen(values: Tensor) -> Tensor:
    """At least fp32, for the sums and softmaxes that follow an autocast product."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def summed_cross_entropy(scores: Tensor, targets: Tensor) -> Tensor:
    """scores [..., K], targets [...]."""
    return F.cross_entropy(widen(scores.flatten(0, -2)), targets.flatten(), reduction="sum")


class Dropout(nn.Dropout):
    """On a CPU, drawing random numbers is most of dropout's cost. So cut each 64-bit draw into four."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.p or values.device.type != "cpu":
            return super().forward(values)
        bits = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: values.numel()].view(values.shape)
        keep = draws.ge_(int(self.p * 2**16) - 2**15).to(values.dtype)
        return values * keep.mul_(1 / (1 - self.p))


def mlp(inputs: int, outputs: int, dropout: float) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LeakyReLU(0.1), Dropout(dropout))


class BiLSTM(nn.Module):
    """A stack of bidirectional layers, with residual connections above the first.

    Each direction is a one-way LSTM over the padded batch; the backward one reads each sentence reversed within its
    own length. So padding always comes last and reaches no word, and the fused CPU kernel applies, as it does not to
    a PackedSequence.
    """

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        sizes = [inputs] + [2 * hidden] * (layers - 1)
        self.rightward = nn.ModuleList(nn.LSTM(size, hidden) for size in sizes)
        self.leftward = nn.ModuleList(nn.LSTM(size, hidden) for size in sizes)
        self.dropout = Dropout(dropout)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """[B, T, inputs] -> [B, T, 2 * hidden], with dropout on the inputs of each layer and on the result."""
        states = inputs.transpose(0, 1).contiguous()
        steps = torch.arange(len(states), device=states.device)[:, None]
        mirrored = torch.where(steps < lengths, lengths - 1 - steps, steps)
        order = mirrored * len(lengths) + torch.arange(len(lengths), device=states.device)  # [T, B]
        for depth, (rightward, leftward) in enumerate(zip(self.rightward, self.leftward, strict=True)):
            dropped = self.dropout(states)
            backwards = leftward(_Mirror.apply(dropped, order))[0]
            output = torch.cat([rightward(dropped)[0], _Mirror.apply(backwards, order)], 2)
            states = states + output if depth else output
        return self.dropout(states.transpose(0, 1).contiguous())


class _Mirror(torch.autograd.Function):
    """A permutation that is its own inverse, so that its gradient is a copy too and not a scattered sum."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, order: Tensor) -> Tensor:
        ctx.order = order
        return lookup(states.flatten(0, 1), order)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return lookup(gradient.flatten(0, 1), ctx.order), None


class Pointer(nn.Module):
    """Biaffine attention over a sentence, plus each query's own preference for a direction and distance."""

    REACH = 10  # longer distances are not told apart

    def __init__(self, query_dim: int, key_dim: int, size: int, dropout: float) -> None:
        super().__init__()
        self.query, self.keys = mlp(query_dim, size, dropout), mlp(key_dim, size, dropout)
        # The bias of the first `size` outputs gives the biaffine form its term for the key alone.
        self.affine = nn.Linear(size, size + 2 * self.REACH + 2)
        nn.init.zeros_(self.affine.weight)
        nn.init.zeros_(self.affine.bias)

    def forward(self, queries: Tensor, origins: Tensor, keys: Tensor) -> Tensor:
        """queries [B, Q, query_dim] at origins [B or 1, Q]; keys [B, N, size] from `self.keys` -> [B, Q, N]."""
        size = keys.shape[2]
        content, preference = self.affine(self.query(queries)).split([size, 2 * self.REACH + 2], 2)
        offsets = torch.arange(keys.shape[1], device=keys.device) - origins[..., None]
        distances = offsets.clamp(-self.REACH, self.REACH) + self.REACH + 1
        distances[..., 0] = 0  # the root is at no distance
        scores = widen(content @ keys.transpose(1, 2)) * size**-0.5
        return scores + widen(preference).gather(2, distances.expand_as(scores))
