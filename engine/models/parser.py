"""What the parsers share: the encoder and the labelling of arcs. They differ in how they find the heads."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import UserError
from structattack.engine.models.base import Model
from structattack.engine.models.batch import Batch
from structattack.engine.models.config import ModelConfig
from structattack.engine.models.embedder import Embedder
from structattack.engine.models.layers import BiLSTM, mlp, summed_cross_entropy, take
from structattack.engine.models.vocabulary import Vocabulary


class Parser(Model):
    """`states` are always [B, T + 1, 2 * hidden], the root first. Every prediction is a tree with one root."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.embedder = Embedder(config, vocabulary)
        self.norm = nn.LayerNorm(self.embedder.size)
        self.root = nn.Parameter(torch.randn(self.embedder.size))
        self.encoder = BiLSTM(self.embedder.size, config.hidden, config.layers, config.dropout)
        self.labeller = Labeller(config, vocabulary)
        # Learning to predict parts of speech stands in for reading them.
        self.side_tagger = nn.Linear(2 * config.hidden, len(vocabulary.tags)) if vocabulary.tags else None

    @abstractmethod
    def head_loss(self, states: Tensor, batch: Batch) -> Tensor: ...

    @abstractmethod
    def find_heads(self, states: Tensor, lengths: Tensor) -> Tensor:
        """-> [B, T], with any position of `states` in the padding."""

    def encode(self, batch: Batch) -> Tensor:
        words = self.norm(self.embedder(batch))
        return self.encoder(torch.cat([self.root.expand(len(words), 1, -1), words], 1), batch.lengths + 1)

    def check(self, sentence: Sentence) -> None:
        if sentence.heads is None:
            raise UserError(f"{sentence.place}: the sentence has no heads")

    def loss(self, batch: Batch) -> Tensor:
        states = self.encode(batch)
        loss = self.head_loss(states, batch)
        loss = loss + summed_cross_entropy(self.labeller(states, batch.heads.clamp(min=0)), batch.relations)
        if self.side_tagger is not None:
            loss = loss + summed_cross_entropy(self.side_tagger(states)[:, 1:], batch.tags)
        return loss

    def annotate(self, sentences: Sequence[Sentence], batch: Batch) -> None:
        states = self.encode(batch)
        heads = self.find_heads(states, batch.lengths)
        relations = self.labeller.best(states, heads)
        for sentence, found, labels in zip(sentences, heads.tolist(), relations.tolist(), strict=True):
            sentence.heads = found[: len(sentence.tokens)]
            sentence.relations = [self.vocabulary.relations[label] for label in labels[: len(sentence.tokens)]]


class Labeller(nn.Module):
    """A biaffine classifier of the relation between a word and its head."""

    unseen: Tensor

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        size, names = config.relation_dim, vocabulary.relations
        self.roles = mlp(2 * config.hidden, 2 * size, config.dropout)
        self.bilinear = nn.Parameter(torch.zeros(len(names) * size, size))
        self.linear = nn.Linear(2 * size, len(names))
        seen = (vocabulary.root_relations, vocabulary.word_relations)
        unseen = torch.tensor([[name not in kind for name in names] for kind in seen])
        self.register_buffer("unseen", unseen, persistent=False)

    def forward(self, states: Tensor, heads: Tensor) -> Tensor:
        """-> [B, T, relations]"""
        as_dependent, as_head = self.roles(states).chunk(2, 2)
        dependent, head = as_dependent[:, 1:].contiguous(), take(as_head, heads)
        paired = F.linear(dependent, self.bilinear).unflatten(2, (-1, head.shape[2])) * head[:, :, None]
        return paired.sum(3) * head.shape[2] ** -0.5 + self.linear(torch.cat([dependent, head], 2))

    def best(self, states: Tensor, heads: Tensor) -> Tensor:
        """-> [B, T]. A relation that training saw only under the root is given only there, and the reverse."""
        return self(states, heads).masked_fill(self.unseen[heads.clamp(max=1)], -torch.inf).argmax(2)
