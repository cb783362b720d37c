"""The interface that every parser and tagger has."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from structattack.engine.data.sentence import Sentence
from structattack.engine.models.batch import Batch, length_buckets
from structattack.engine.models.config import ModelConfig
from structattack.engine.models.embedder import Embedder
from structattack.engine.models.vocabulary import Vocabulary
from structattack.kernels.precision import true_fp32

BATCH_WORDS = 2000


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Dropout off, and back as it was afterwards: a model can be asked for predictions in mid-training."""
    if not module.training:
        yield
        return
    module.eval()
    try:
        yield
    finally:
        module.train()


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """cuDNN has no backward pass for an LSTM in evaluation mode. `cudnn.flags` would reset its other settings too."""
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled


class Model(nn.Module, ABC):
    embedder: Embedder

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary

    @property
    def device(self) -> torch.device:
        return self.embedder.words.device

    @abstractmethod
    def check(self, sentence: Sentence) -> None:
        """Raise UserError unless the sentence has the annotation that `loss` needs."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The sum of the sentences' losses."""

    @abstractmethod
    def annotate(self, sentences: Sequence[Sentence], batch: Batch) -> None:
        """Write the predictions for a batch into its sentences."""

    def batch(self, sentences: Sequence[Sentence]) -> Batch:
        """Annotated sentences, none of them empty, as `loss` takes them."""
        for sentence in sentences:
            self.check(sentence)
        return self.vocabulary.encode(sentences, self.config.task, self.device)

    def predict(self, sentences: Sequence[Sequence[str]], batch_words: int = BATCH_WORDS) -> list[Sentence]:
        """In input order. A parser fills `heads` and `relations`; a tagger fills `pos` or, for entities, `tags`."""
        results = [Sentence(list(words)) if words else self._empty() for words in sentences]
        with true_fp32(), evaluating(self):
            for bucket in length_buckets([len(words) for words in sentences], batch_words):
                chosen = [results[index] for index in bucket]
                self.annotate(chosen, self.vocabulary.encode(chosen, self.config.task, self.device))
        return results

    def word_gradients(self, sentences: Sequence[Sentence]) -> list[Tensor]:
        """For each sentence, the gradient of its loss with respect to its word embeddings: [words, word_dim].

        The loss is against the sentence's annotation, which may come from `predict`. No parameter's `grad` changes.
        """
        size = self.embedder.words.shape[1]
        gradients = [torch.zeros(0, size, device=self.device) for _ in sentences]
        with true_fp32(gradients=True), torch.enable_grad(), evaluating(self), _without_cudnn():
            for bucket in length_buckets([len(sentence.tokens) for sentence in sentences], BATCH_WORDS):
                batch = self.batch([sentences[index] for index in bucket])
                batch.perturbation = torch.zeros(*batch.words.shape, size, device=self.device, requires_grad=True)
                (padded,) = torch.autograd.grad(self.loss(batch), batch.perturbation)
                for index, gradient in zip(bucket, padded, strict=True):
                    gradients[index] = gradient[: len(sentences[index].tokens)]
        return gradients

    @torch.no_grad()
    def word_vectors(self) -> Tensor:
        """The space of `word_gradients`, by `vocabulary.word_id`: the unknown word, then `vocabulary.words`."""
        return self.embedder.embed_words(torch.arange(1 + len(self.vocabulary.words), device=self.device))

    def _empty(self) -> Sentence:
        if self.config.task == "parse":
            return Sentence([], heads=[], relations=[])
        return Sentence([], tags=[]) if self.config.task == "ner" else Sentence([], pos=[])
