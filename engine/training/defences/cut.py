"""Boundary Cut, from section 5 of "Attack Named Entity Recognition by Entity Boundary Interference"."""

from dataclasses import replace

import torch
from torch import nn

from structattack.engine.data.schemes import spans
from structattack.engine.errors import UserError
from structattack.engine.training.defences.base import Defence, Outcome, Step
from structattack.engine.training.options import TrainOptions
from structattack.engine.training.transformer import Pieces, TransformerTagger


def draw_boundaries(batch: Pieces, probability: float) -> list[tuple[int, int]]:
    """(sentence, word) for the gold entities' first and last words, each kept with that probability."""
    found = [
        (row, word)
        for row, sentence in enumerate(batch.sentences)
        for start, end, _ in spans(sentence.tags or [])
        for word in dict.fromkeys((start, end - 1))
    ]
    return [place for place, draw in zip(found, torch.rand(len(found)).tolist(), strict=True) if draw < probability]


class CutInput(Defence):
    """A boundary word becomes one mask token, and keeps its label."""

    needs_entities = True

    def __init__(self, tagger: TransformerTagger, options: TrainOptions, mean_words: float) -> None:
        super().__init__(tagger, options, mean_words)
        self.mask = tagger.mask_word()

    def __call__(self, step: Step, batch: Pieces) -> Outcome:
        sentences = [replace(sentence, tokens=sentence.tokens.copy()) for sentence in batch.sentences]
        for row, word in draw_boundaries(batch, self.options.cut_probability):
            sentences[row].tokens[word] = self.mask
        return step(self.tagger.batch(sentences))


class CutHidden(Defence):
    """A boundary word's whole vector is zeroed before the classifier."""

    needs_entities = True

    def __init__(self, tagger: TransformerTagger, options: TrainOptions, mean_words: float) -> None:
        super().__init__(tagger, options, mean_words)
        if not isinstance(getattr(tagger.model, "classifier", None), nn.Module):
            raise UserError(f"--defence cut-hidden cannot find the classifier of {type(tagger.model).__name__}")

    def __call__(self, step: Step, batch: Pieces) -> Outcome:
        drawn = draw_boundaries(batch, self.options.cut_probability)
        rows, words = batch.ids.new_tensor(drawn).view(-1, 2).T
        cut = torch.zeros_like(batch.ids, dtype=torch.bool)
        cut[rows, batch.firsts[rows, words]] = True
        classifier = self.tagger.model.classifier
        with classifier.register_forward_pre_hook(lambda _, inputs: inputs[0].masked_fill(cut[..., None], 0)):
            return step(batch)
