"""Three taggers with different inductive biases. Each tags parts of speech or entities."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import UserError
from structattack.engine.models.base import Model
from structattack.engine.models.batch import Batch
from structattack.engine.models.config import ModelConfig
from structattack.engine.models.embedder import Embedder
from structattack.engine.models.layers import BiLSTM, Dropout, lookup, mlp, widen
from structattack.engine.models.vocabulary import Vocabulary, set_tags, tags_of
from structattack.kernels.crf import log_partition, path_scores, viterbi

_WINDOW = 5


class Tagger(Model):
    """A score for each word's tag and for each pair of neighbouring tags, under a sentence-level likelihood."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        count = len(vocabulary.tags)
        self.transitions = nn.Parameter(torch.zeros(count, count))
        self.first, self.last = nn.Parameter(torch.zeros(count)), nn.Parameter(torch.zeros(count))

    @abstractmethod
    def tag_scores(self, batch: Batch) -> Tensor:
        """-> [B, T, tags]"""

    def emissions(self, batch: Batch) -> Tensor:
        positions = torch.arange(batch.mask.shape[1], device=self.device)[:, None]
        ends = positions == batch.lengths[:, None, None] - 1
        return widen(self.tag_scores(batch)) + (positions == 0) * self.first + ends * self.last

    def check(self, sentence: Sentence) -> None:
        tags = tags_of(sentence, self.config.task)
        if tags is None:
            raise UserError(f"{sentence.place}: the sentence has no {self.config.task.upper()} tags")
        if unknown := set(tags).difference(self.vocabulary.tags):
            raise UserError(f"{sentence.place}: the model does not know the tag {min(unknown)!r}")

    def loss(self, batch: Batch) -> Tensor:
        chain = self.emissions(batch), self.transitions, batch.lengths
        return (log_partition(*chain) - path_scores(*chain, batch.tags)).sum()

    def annotate(self, sentences: Sequence[Sentence], batch: Batch) -> None:
        paths = viterbi(self.emissions(batch), self.transitions, batch.lengths)
        for sentence, path in zip(sentences, paths.tolist(), strict=True):
            set_tags(sentence, self.config.task, self.vocabulary.tags, path)


class BiLSTMCRF(Tagger):
    """BiLSTM-CNN-CRF (Ma and Hovy, 2016)."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.embedder = Embedder(config, vocabulary)
        self.norm = nn.LayerNorm(self.embedder.size)
        self.encoder = BiLSTM(self.embedder.size, config.hidden, config.layers, config.dropout)
        self.hidden = mlp(2 * config.hidden, config.mlp_dim, config.dropout)
        self.output = nn.Linear(config.mlp_dim, len(vocabulary.tags))

    def tag_scores(self, batch: Batch) -> Tensor:
        return self.output(self.hidden(self.encoder(self.norm(self.embedder(batch)), batch.lengths)))


class Window(Tagger):
    """A network over a window of five words, as in SENNA (Collobert et al., 2011)."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.embedder = Embedder(config, vocabulary)
        self.dropout = Dropout(config.dropout)
        self.hidden = nn.Linear(_WINDOW * self.embedder.size, config.mlp_dim)
        self.output = nn.Linear(config.mlp_dim, len(vocabulary.tags))

    def tag_scores(self, batch: Batch) -> Tensor:
        windows = torch.cat(_neighbours(self.dropout(self.embedder(batch)), batch.mask, _WINDOW), 2)
        return self.output(self.dropout(F.hardtanh(self.hidden(windows))))


class LogLinear(Tagger):
    """A maximum-entropy Markov model in the manner of Stanford's tagger (Toutanova et al., 2003).

    A tag's probability is log-linear in the tag before it, the five words around it, the spelling of the middle
    three, and the two word pairs that hold it. An "embedding" here is a feature's weight for each tag and offset.
    """

    SPELLING_WINDOW = 3
    PAIR_ROWS = 131_071  # word pairs are hashed; a prime

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        count = len(vocabulary.tags)
        config = replace(config, word_dim=_WINDOW * count, spelling_dim=self.SPELLING_WINDOW * count, char_dim=0)
        super().__init__(config, vocabulary)
        self.embedder = Embedder(config, vocabulary, scale=0)
        self.pairs = nn.Parameter(torch.zeros(min(self.PAIR_ROWS, 2 * sum(vocabulary.counts) + 1), 2 * count))
        self.dropout = Dropout(config.dropout)

    def tag_scores(self, batch: Batch) -> Tensor:
        count = len(self.transitions)
        words, spelling = self.dropout(self.embedder(batch)).split([self.config.word_dim, self.config.spelling_dim], 2)
        ids = self.embedder.drop_words(batch.words)
        pairs = self.dropout(lookup(self.pairs, (ids[:, :-1] * 48_271 + ids[:, 1:]) % len(self.pairs)))
        as_first, as_second = (pairs * batch.mask[:, 1:, None]).chunk(2, 2)
        scores = F.pad(as_first, (0, 0, 0, 1)) + F.pad(as_second, (0, 0, 1, 0))
        for weights, size in ((words, _WINDOW), (spelling, self.SPELLING_WINDOW)):
            for offset, shifted in enumerate(_neighbours(weights, batch.mask, size)):
                scores = scores + shifted[..., offset * count : (offset + 1) * count]
        return scores

    def emissions(self, batch: Batch) -> Tensor:
        """Normalised word by word. A word's normaliser depends only on the tag before, so it is charged to that."""
        scores = super().emissions(batch)
        following = (scores[:, 1:, None] + self.transitions).logsumexp(3) * batch.mask[:, 1:, None]
        return torch.cat([scores[:, :1].log_softmax(2), scores[:, 1:]], 1) - F.pad(following, (0, 0, 0, 1))

    def loss(self, batch: Batch) -> Tensor:
        return -path_scores(self.emissions(batch), self.transitions, batch.lengths, batch.tags).sum()


def _neighbours(vectors: Tensor, mask: Tensor, size: int) -> list[Tensor]:
    """vectors [B, T, D] as seen from each offset of a centred window, zero beyond the sentence."""
    padded = F.pad(vectors * mask[..., None], (0, 0, size // 2, size // 2))
    return [padded[:, offset : offset + vectors.shape[1]] for offset in range(size)]
