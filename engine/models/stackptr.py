"""The stack-pointer parser (Ma et al., 2018), decoded greedily.

The tree is built top-down. At each step the decoder reads the stack's top, its latest child and its parent, and
points at the top's next child, or at the top itself to pop it.
"""

import torch
from torch import Tensor, nn

from structattack.engine.models.batch import IGNORE, Batch, pad
from structattack.engine.models.config import ModelConfig
from structattack.engine.models.layers import Dropout, Pointer, mlp, summed_cross_entropy, take
from structattack.engine.models.parser import Parser
from structattack.engine.models.vocabulary import Vocabulary

NOTHING = -1  # for a child or parent that does not exist


def gold_steps(heads: list[int]) -> list[tuple[int, int, int, int]]:
    """(top, its latest child, its parent, the target) for each step, up to the last attachment.

    Children go inside-out: those on the left from the nearest, then those on the right.
    """
    waiting: list[list[int]] = [[] for _ in range(len(heads) + 1)]  # each word's children, the next one last
    for word in sorted(range(1, len(heads) + 1), key=lambda w: (w < heads[w - 1], -abs(w - heads[w - 1]))):
        waiting[heads[word - 1]].append(word)
    parents, latest = [NOTHING, *heads], [NOTHING] * (len(heads) + 1)
    steps, top, unattached = [], 0, len(heads)
    while unattached and top != NOTHING:
        target = waiting[top].pop() if waiting[top] else top
        steps.append((top, latest[top], parents[top], target))
        if target == top:
            top = parents[top]
        else:
            latest[top] = top = target
            unattached -= 1
    return steps


class StackPtr(Parser):
    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.bridge = mlp(2 * config.hidden, config.mlp_dim, config.dropout)
        # Without these gains the decoder could not tell which of the three summands is the top.
        self.role_gains = nn.Parameter(torch.tensor([1.0, 0.5, 0.5])[:, None].repeat(1, config.mlp_dim))
        self.decoder = nn.LSTM(config.mlp_dim, config.hidden, batch_first=True)
        self.dropout = Dropout(config.dropout)
        self.pointer = Pointer(config.hidden + config.mlp_dim, 2 * config.hidden, config.mlp_dim, config.dropout)

    def _read(self, memory: Tensor, context: Tensor) -> Tensor:
        """memory [B, T + 1, mlp_dim], context [B, S, 3] -> the decoder's inputs [B, S, mlp_dim]."""
        gains = self.role_gains.to(memory.dtype) * (context != NOTHING)[..., None]
        return (take(memory, context.clamp(min=0)) * gains).sum(2)

    def _point(self, outputs: Tensor, inputs: Tensor, tops: Tensor, keys: Tensor, free: Tensor) -> Tensor:
        """Scores [B, S, T + 1] for the words that are `free` and for the pop; -inf for anything else."""
        scores = self.pointer(torch.cat([self.dropout(outputs), inputs], 2), tops, keys)
        return scores.masked_fill(~free.scatter(2, tops[..., None], True), -torch.inf)

    def head_loss(self, states: Tensor, batch: Batch) -> Tensor:
        trees = [gold_steps([head for head in row if head != IGNORE]) for row in batch.heads.tolist()]
        width = max(map(len, trees))
        flat = pad([[item for step in tree for item in step] for tree in trees], 4 * width, IGNORE, states.device)
        context, targets = flat.view(-1, width, 4).split([3, 1], 2)
        context, positions = context.clamp(min=NOTHING), torch.arange(states.shape[1], device=states.device)
        pointed_at = (targets == positions).long()
        free = (pointed_at.cumsum(1) == pointed_at) & (positions > 0) & (positions <= batch.lengths[:, None, None])
        inputs = self._read(self.bridge(states), context)
        tops = context[..., 0].clamp(min=0)
        scores = self._point(self.decoder(inputs)[0], inputs, tops, self.pointer.keys(states), free)
        return summed_cross_entropy(scores, targets)

    def find_heads(self, states: Tensor, lengths: Tensor) -> Tensor:
        memory, keys = self.bridge(states), self.pointer.keys(states)
        positions = torch.arange(states.shape[1], device=states.device)
        free = (positions > 0) & (positions <= lengths[:, None])  # [B, T + 1]
        # The stack is the path from the top to the root, so `parents` holds it.
        parents = torch.full_like(free, NOTHING, dtype=torch.long)
        latest = parents.clone()
        top = torch.zeros_like(lengths)[:, None]
        hidden = cell = states.new_zeros(len(states), self.decoder.hidden_size)
        for step in range(2 * states.shape[1] - 3):  # n attachments, and fewer than n pops
            child, parent = latest.gather(1, top), parents.gather(1, top)
            inputs = self._read(memory, torch.stack([top, child, parent], 2))
            hidden, cell = torch.lstm_cell(inputs[:, 0], (hidden, cell), *self.decoder.all_weights[0])
            scores = self._point(hidden[:, None], inputs, top, keys, free[:, None])[:, 0]
            # The root and its one child stay on the stack: popping either would strand the words still free.
            scores = scores.masked_fill((positions == top) & (parent <= 0), -torch.inf)
            target = scores.argmax(1, keepdim=True)
            attach = free.gather(1, target)  # never, once a sentence is finished
            parents.scatter_(1, target, torch.where(attach, top, parents.gather(1, target)))
            latest.scatter_(1, top, torch.where(attach, target, child))
            free.scatter_(1, target, False)
            top = torch.where(attach, target, parent.clamp(min=0))
            if step % 8 == 7 and not free.any():  # seldom, as asking stalls a GPU
                break
        return parents[:, 1:].clamp(min=0)
