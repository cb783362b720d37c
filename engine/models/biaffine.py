"""The Deep Biaffine parser (Dozat and Manning, 2017): score every arc, then take the best tree."""

import torch
from torch import Tensor

from structattack.engine.models.batch import Batch
from structattack.engine.models.config import ModelConfig
from structattack.engine.models.layers import Pointer, summed_cross_entropy
from structattack.engine.models.parser import Parser
from structattack.engine.models.vocabulary import Vocabulary
from structattack.kernels.trees import best_trees


class Biaffine(Parser):
    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.pointer = Pointer(2 * config.hidden, 2 * config.hidden, config.mlp_dim, config.dropout)

    def arc_scores(self, states: Tensor, lengths: Tensor) -> Tensor:
        """-> [B, T, T + 1]: each word under each head."""
        positions = torch.arange(states.shape[1], device=states.device)
        scores = self.pointer(states, positions[None], self.pointer.keys(states))[:, 1:]
        impossible = (positions > lengths[:, None, None]) | (positions[1:, None] == positions)
        return scores.masked_fill(impossible, -torch.inf)

    def head_loss(self, states: Tensor, batch: Batch) -> Tensor:
        return summed_cross_entropy(self.arc_scores(states, batch.lengths), batch.heads)

    def find_heads(self, states: Tensor, lengths: Tensor) -> Tensor:
        return best_trees(self.arc_scores(states, lengths), lengths)
