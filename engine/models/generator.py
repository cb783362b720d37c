"""The interface of the attackers that rewrite sentences."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

Words = list[str]


class Choices(NamedTuple):
    """M decisions among V alternatives."""

    log_probs: Tensor  # [M, V]
    chosen: Tensor  # [M]
    owner: Tensor  # [M]: the sample that each belongs to
    place: Tensor  # [M]: the source word that each is about; 0 if the generator cannot say
    edits: bool = False  # whether any alternative but the first makes an edit

    def taken(self) -> Tensor:
        """[M]: the log-probability of each choice that was made."""
        return self.log_probs.gather(1, self.chosen[:, None])[:, 0]


class Generator(nn.Module, ABC):
    unknown: str | None = None  # the word that it writes for one outside its vocabulary

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def fits(self, words: Words) -> bool: ...

    @abstractmethod
    def sample(
        self, sources: Sequence[Words], seeds: Sequence[int], count: int, first_is_best: bool
    ) -> tuple[list[Words], Any]:
        """`count` sentences for each source in turn, none of them empty, and a trace of how they came about.

        A source's sentences depend only on it and its seed. With `first_is_best`, its first is the one-pass output.
        """

    @abstractmethod
    def forward(self, trace: Any) -> list[Choices]:
        """The decisions of a trace, under the present weights."""

    @abstractmethod
    def denoising_loss(self, sentences: Sequence[Words]) -> Tensor:
        """The mean loss of restoring the sentences from a corrupted form. Its noise comes from torch's generator."""


def uniforms(seeds: Sequence[int], shapes: Sequence[tuple[int, ...]], width: int, first_is_best: bool) -> Tensor:
    """For `draw`: each seed's [count, positions, ...] numbers, padded to `width` positions, one below the other."""
    count, _, *rest = shapes[0]
    table = np.zeros((len(seeds), count, width, *rest), np.float32)
    for row, seed, shape in zip(table, seeds, shapes, strict=True):
        row[:, : shape[1]] = np.random.default_rng(seed).random(shape, np.float32)
    if first_is_best:
        table[:, 0] = -1
    return torch.from_numpy(table).flatten(0, 1)


def draw(log_probs: Tensor, numbers: Tensor) -> Tensor:
    """log_probs [..., V] -> [...], by inverse transform. A negative number takes the likeliest."""
    totals = log_probs.exp().cumsum(-1)
    drawn = torch.searchsorted(totals, numbers[..., None] * totals[..., -1:], right=True)[..., 0]
    return torch.where(numbers < 0, log_probs.argmax(-1), drawn.clamp(max=log_probs.shape[-1] - 1))
