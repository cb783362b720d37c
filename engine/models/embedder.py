"""A word's vector: its own embedding, then that of its spelling features, then a CNN over its characters."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from structattack.engine.models.batch import Batch
from structattack.engine.models.config import ModelConfig
from structattack.engine.models.layers import lookup, widen
from structattack.engine.models.vocabulary import FIRST_CHAR, UNKNOWN, Vocabulary

_CHAR_EMBEDDING = 32


class Embedder(nn.Module):
    rarity: Tensor
    pretrained: Tensor | None

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, scale: float = 0.1) -> None:
        """`scale` is the standard deviation of the first embeddings."""
        super().__init__()
        self.size = config.word_dim + config.spelling_dim + config.char_dim
        self.part_dropout = config.part_dropout
        self.words = nn.Parameter(torch.randn(1 + len(vocabulary.counts), config.word_dim) * scale)
        self.spelling = nn.Parameter(torch.randn(1 + len(vocabulary.spelling), config.spelling_dim) * scale / 3)
        self.chars = CharCNN(FIRST_CHAR + len(vocabulary.chars), config.char_dim) if config.char_dim else None
        # Pretrained vectors stay fixed, so that words of the training data do not drift away from all the others.
        fixed = torch.zeros(1 + len(vocabulary.words), config.word_dim) if vocabulary.pretrained else None
        self.register_buffer("pretrained", fixed)
        counts = torch.tensor([1, *vocabulary.counts] + [1] * (len(vocabulary.words) - len(vocabulary.counts)))
        self.register_buffer("rarity", config.word_dropout / (config.word_dropout + counts), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        """-> [B, T, size], arbitrary in the padding."""
        vectors = self.embed_words(self.drop_words(batch.words))
        if batch.perturbation is not None:
            vectors = vectors + batch.perturbation
        parts = [vectors]
        if self.spelling.shape[1]:
            parts.append(lookup(lookup(self.spelling, batch.spelling).sum(1), batch.index))
        if self.chars is not None:
            parts.append(lookup(widen(self.chars(batch.chars)), batch.index))
        if self.training and self.part_dropout:
            # Any one part is enough to memorise a rare word by, which teaches nothing about unseen ones.
            parts = [part * F.dropout(torch.ones_like(part[..., :1]), self.part_dropout) for part in parts]
        return torch.cat(parts, 2)

    def drop_words(self, words: Tensor) -> Tensor:
        if not self.training:
            return words
        return words.masked_fill(torch.rand(words.shape, device=words.device) < self.rarity[words], UNKNOWN)

    def embed_words(self, words: Tensor) -> Tensor:
        if self.pretrained is None:
            return lookup(self.words, words)
        return lookup(self.words, words.masked_fill(words >= len(self.words), UNKNOWN)) + self.pretrained[words]


class CharCNN(nn.Module):
    """Filters three characters wide, and the maximum of each over the word."""

    def __init__(self, chars: int, filters: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(chars, _CHAR_EMBEDDING) * 0.3)
        self.filters = nn.Linear(3 * _CHAR_EMBEDDING, filters)

    def forward(self, chars: Tensor) -> Tensor:
        """[V, W] -> [V, filters]. W is fixed, so a word's vector does not depend on the other words."""
        responses = self.filters(lookup(self.embedding, chars.unfold(1, 3, 1)).flatten(2))
        pooled = F.max_pool2d(responses.transpose(1, 2)[..., None], (responses.shape[1], 1))  # channels last: quick
        return pooled.flatten(1).tanh()
