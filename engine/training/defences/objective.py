"""Supervised learning under any set of defences."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from structattack.engine.errors import UserError
from structattack.engine.models.layers import summed_cross_entropy
from structattack.engine.training.defences.asa import Asa
from structattack.engine.training.defences.base import Defence, Outcome, Step
from structattack.engine.training.defences.cut import CutHidden, CutInput
from structattack.engine.training.defences.flipout import Flipout
from structattack.engine.training.defences.freelb import FreeLB
from structattack.engine.training.defences.reattack import Reattack
from structattack.engine.training.options import TrainOptions
from structattack.engine.training.supervised import Supervised
from structattack.engine.training.transformer import Pieces

# From the inside out. ASA compares two passes under the same cut, FreeLB needs the batch's final shape, and reattack
# attacks the model with no other defence's hooks on it.
DEFENCES: dict[str, type[Defence]] = {
    "flipout": Flipout,
    "asa": Asa,
    "cut-hidden": CutHidden,
    "freelb": FreeLB,
    "cut-input": CutInput,
    "reattack": Reattack,
}


class Defended:
    def __init__(self, plain: Supervised, options: TrainOptions, epochs: int) -> None:
        self.plain = plain
        self.module = nn.ModuleDict({"tagger": plain.module})
        self.module.register_buffer("taken", torch.tensor(0))  # steps; a buffer, so that a resume restores it
        self.step: Step = self._undefended
        for name, kind in DEFENCES.items():
            if name in (options.defence or ()):
                if kind.needs_entities and plain.task != "ner":
                    raise UserError(f"--defence {name} needs entities, and this training's task is {plain.task}")
                defence = kind(plain.module, options, plain.mean_words)
                self.module[name], self.step = defence.own, partial(self._run, defence, self.step)
        self._steps = epochs * len(self.batches(np.random.default_rng(0)))

    def batches(self, random: np.random.Generator) -> Sequence[list[int]]:
        return self.plain.batches(random)

    def loss(self, batch: list[int]) -> Tensor:
        loss = self.step(self.plain.encode(batch)).loss
        self.module.get_buffer("taken").add_(1)
        return loss

    def evaluate(self) -> dict[str, float]:
        return self.plain.evaluate()

    def save(self, folder: Path) -> None:
        self.plain.save(folder)

    def _run(self, defence: Defence, step: Step, batch: Pieces) -> Outcome:
        waiting = int(self.module.get_buffer("taken")) < int(defence.after * self._steps)
        return step(batch) if waiting else defence(step, batch)

    def _undefended(self, batch: Pieces) -> Outcome:
        logits = self.plain.module(batch)
        return Outcome(summed_cross_entropy(logits, batch.tags) / self.plain.mean_words, logits)
