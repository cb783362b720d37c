"""The BiST transition parser (Kiperwasser and Goldberg, 2016): arc-hybrid, greedy, with a dynamic oracle."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from structattack.engine.models.batch import Batch
from structattack.engine.models.config import ModelConfig
from structattack.engine.models.layers import widen
from structattack.engine.models.parser import Parser
from structattack.engine.models.vocabulary import Vocabulary

SHIFT, LEFT, RIGHT = range(3)
_SLOTS = 4  # the top three of the stack, and the front of the buffer
_EXPLORATION = 0.9  # how often training follows the model's own move, right or wrong


class ArcHybrid:
    """A batch of parser configurations. Each sentence of n words takes exactly 2n moves, and then has none.

    Words count from 1, the root stands after the last word, and 0 is an empty place on the stack. SHIFT pushes the
    buffer's front; LEFT pops the top and attaches it to the front; RIGHT attaches it to the word below it.
    """

    def __init__(self, lengths: Tensor, width: int) -> None:
        self.root = lengths[:, None] + 1  # [B, 1], as are `top` and `front`
        self.top, self.front = torch.zeros_like(self.root), torch.ones_like(self.root)
        self.positions = torch.arange(width + 2, device=lengths.device)
        self.below = lengths.new_zeros(len(lengths), width + 2)  # the stack, as a linked list
        self.second = torch.zeros_like(self.root)
        self.heads = torch.zeros_like(self.below)  # 0 until a word is popped

    def slots(self) -> Tensor:
        """[B, 4]"""
        return torch.cat([self.top, self.second, self.below.gather(1, self.second), self.front], 1)

    def legal(self) -> Tensor:
        """[B, 3]. Only the last word left may go under the root."""
        words_left, deep = self.front < self.root, self.second > 0
        return torch.cat([words_left, (self.top > 0) & (words_left | ~deep), deep], 1)

    def costs(self, gold: Tensor) -> Tensor:
        """How many arcs of gold [B, T + 2], numbered as here, each move puts out of reach: [B, 3]."""
        buffered = self.positions >= self.front
        stacked = ~buffered & (self.heads == 0) & (self.positions > 0)
        top_head, front_head = gold.gather(1, self.top), gold.gather(1, self.front)
        # Only the bottom of the stack can go under the root, so a word that is pushed onto another loses that arc.
        top_head = top_head.masked_fill((top_head == self.root) & (self.second > 0), 0)
        uprooted = (front_head == self.root) & (self.top > 0)
        orphans = ((gold == self.top) & buffered).sum(1, keepdim=True)
        buried = ((gold == self.front) & stacked).sum(1, keepdim=True)
        shift = buried + uprooted + (stacked.gather(1, front_head) & (front_head != self.top))
        left = orphans + ((top_head == self.second) | (top_head > self.front))
        return torch.cat([shift, left, orphans + (top_head >= self.front)], 1)

    def apply(self, moves: Tensor) -> None:
        """moves [B, 1], legal wherever any move is."""
        shift = (moves == SHIFT) & (self.front < self.root)
        self.heads.scatter_(1, self.top, torch.where(moves == LEFT, self.front, self.second) * ~shift)
        self.below.scatter_(1, self.front, self.top)  # read only once the front has been pushed
        self.top = torch.where(shift, self.front, self.second)
        self.second = self.below.gather(1, self.top)
        self.front = self.front + shift

    def number(self, heads: Tensor) -> Tensor:
        """heads [B, T] with the root as 0 and negative padding -> [B, T + 2] as `costs` takes them."""
        return F.pad(torch.where(heads == 0, self.root, heads.clamp(min=0)), (1, 1))

    def tree(self) -> Tensor:
        """heads [B, T], with the root as 0."""
        return (self.heads * (self.heads != self.root))[:, 1:-1]


class BiST(Parser):
    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.empty = nn.Parameter(torch.zeros(2 * config.hidden))
        self.by_slot = nn.Linear(2 * config.hidden, _SLOTS * config.mlp_dim)
        self.output = nn.Linear(config.mlp_dim, 3)

    def _table(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Each position's share of the hidden layer in each slot, [B, T + 2, 4, mlp_dim], so that a move only adds."""
        padded = torch.cat([self.empty.to(states.dtype).expand(len(states), 1, -1), states[:, 1:], states[:, :1]], 1)
        at_root = torch.arange(padded.shape[1], device=states.device) == lengths[:, None] + 1
        return widen(self.by_slot(torch.where(at_root[..., None], states[:, :1], padded))).unflatten(2, (_SLOTS, -1))

    def _scores(self, table: Tensor, slots: Tensor) -> Tensor:
        """slots [..., B, 4] -> [..., B, 3]"""
        starts = torch.arange(len(table), device=table.device)[:, None] * table.shape[1]
        rows = (slots + starts) * _SLOTS + torch.arange(_SLOTS, device=table.device)
        hidden = F.embedding_bag(rows.view(-1, _SLOTS), table.flatten(0, 2), mode="sum").tanh()
        with torch.autocast(table.device.type, enabled=False):  # too small a product to repay the casts
            return self.output(hidden).view(*slots.shape[:-1], 3)

    def head_loss(self, states: Tensor, batch: Batch) -> Tensor:
        """Walk all the sentences without gradients, then score every configuration met in one pass."""
        table, state = self._table(states, batch.lengths), ArcHybrid(batch.lengths, batch.heads.shape[1])
        gold, walked = state.number(batch.heads), []
        with torch.no_grad():
            for _ in range(2 * batch.heads.shape[1]):
                slots, legal = state.slots(), state.legal()
                # The cheapest moves count as right: in a non-projective tree even they may lose an arc.
                costs = state.costs(gold).masked_fill(~legal, gold.shape[1])
                right = legal & (costs == costs.amin(1, keepdim=True))
                walked.append((slots, legal, right))
                choices = right
                if self.training:
                    choices = torch.where(torch.rand(len(gold), 1, device=gold.device) < _EXPLORATION, legal, right)
                state.apply(self._scores(table, slots).masked_fill(~choices, -torch.inf).argmax(1, keepdim=True))
        slots, legal, right = map(torch.stack, zip(*walked, strict=True))
        scores, wrong = self._scores(table, slots), legal & ~right
        margins = scores.masked_fill(~right, -torch.inf).amax(2) - scores.masked_fill(~wrong, -torch.inf).amax(2)
        return (1 - margins.where(wrong.any(2), 1)).relu().sum()

    def find_heads(self, states: Tensor, lengths: Tensor) -> Tensor:
        width = states.shape[1] - 1
        table, state = self._table(states, lengths), ArcHybrid(lengths, width)
        for _ in range(2 * width):
            scores = self._scores(table, state.slots())
            state.apply(scores.masked_fill(~state.legal(), -torch.inf).argmax(1, keepdim=True))
        return state.tree()
