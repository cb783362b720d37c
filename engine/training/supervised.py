"""Learning from annotated sentences: the objective of every architecture that `train` knows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from structattack.engine.data.sentence import Sentence
from structattack.engine.models.batch import length_buckets
from structattack.engine.models.config import Task
from structattack.engine.scoring.spans import span_f1
from structattack.engine.scoring.syntax import las, tag_accuracy, uas
from structattack.engine.training.presets import Batching


def score(task: Task, gold: Sequence[Sentence], predicted: Sequence[Sentence]) -> dict[str, float]:
    """Shares from 0 to 1. The first is the one by which models are chosen."""
    if task == "parse":
        scores = {"uas": uas(gold, predicted), "las": las(gold, predicted)}
    elif task == "pos":
        scores = {"accuracy": tag_accuracy(gold, predicted)}
    else:
        spans = span_f1((sentence.tags or [] for sentence in gold), (sentence.tags or [] for sentence in predicted))
        scores = {name: spans[name] for name in ("f1", "precision", "recall")}
    return {name: value or 0.0 for name, value in scores.items()}


@dataclass
class Supervised:
    module: Any  # an nn.Module with `batch`, `loss` and `predict` as Model has them
    task: Task
    train: Sequence[Sentence]
    dev: Sequence[Sentence]
    batching: Batching
    save: Callable[[Path], None]
    lengths: Sequence[int] | None = None  # of `train`, in the unit that the module pads; by default words

    def __post_init__(self) -> None:
        words = [len(sentence.tokens) for sentence in self.train]
        self._lengths = self.lengths or words
        # One divisor for all batches, so that a word weighs the same in a short sentence as in a long one.
        self.mean_words = sum(words) / len(self.batches(np.random.default_rng(0)))

    def batches(self, random: np.random.Generator) -> list[list[int]]:
        order = random.permutation(len(self.train)).tolist()
        buckets = length_buckets(self._lengths, self.batching.batch_words, self.batching.batch_sentences, order)
        random.shuffle(buckets)
        return buckets

    def encode(self, batch: list[int]) -> Any:
        return self.module.batch([self.train[index] for index in batch])

    def loss(self, batch: list[int]) -> Tensor:
        return self.module.loss(self.encode(batch)) / self.mean_words

    def evaluate(self) -> dict[str, float]:
        return score(self.task, self.dev, self.module.predict([sentence.tokens for sentence in self.dev]))
