"""What a defence is: a wrapper around the step that takes a batch to its loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from structattack.engine.training.options import TrainOptions
from structattack.engine.training.transformer import Pieces, TransformerTagger


class Outcome(NamedTuple):
    loss: Tensor
    logits: Tensor  # [B, words, labels]


Step = Callable[[Pieces], Outcome]


class Defence(ABC):
    """It draws only on torch's global generators and keeps its weights in `own`, so that a resume is exact."""

    needs_entities: ClassVar[bool] = False
    after = 0.0  # the share of the training's steps that run without it

    def __init__(self, tagger: TransformerTagger, options: TrainOptions, mean_words: float) -> None:
        """A sum over words or sentences, divided by `mean_words`, is on the scale of the step's loss."""
        self.tagger, self.options, self.mean_words = tagger, options, mean_words
        self.own = nn.ModuleList()

    @abstractmethod
    def __call__(self, step: Step, batch: Pieces) -> Outcome: ...
