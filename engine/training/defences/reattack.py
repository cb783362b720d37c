"""Attack the model afresh at every step, and close the gaps that ViBA's two criteria look for.

Tags hardly ever flip on sentences that the model has learnt, and there a loss on labels or probabilities is flat. But
the logits still move, as they do on unseen sentences, where it is enough to flip a tag. So the gaps are in the logits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from structattack.engine.attacks import viba_rules as rules
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.data.sentence import Sentence
from structattack.engine.models.base import evaluating
from structattack.engine.models.layers import widen
from structattack.engine.training.defences.base import Defence, Outcome, Step
from structattack.engine.training.options import TrainOptions
from structattack.engine.training.transformer import Pieces, TransformerTagger

_VIBA = AttackOptions()


class Trial(NamedTuple):
    words: list[str]
    candidates: list[rules.Candidate]


class Reattack(Defence):
    needs_entities = True

    def __init__(self, tagger: TransformerTagger, options: TrainOptions, mean_words: float) -> None:
        super().__init__(tagger, options, mean_words)
        self.mask, self.after = tagger.mask_word(), options.reattack_after

    def __call__(self, step: Step, batch: Pieces) -> Outcome:
        loss, logits = step(batch)
        drawn = map(self.draw, batch.sentences, logits.argmax(2).tolist())
        if trials := [trial for trial in drawn if trial.candidates]:
            with evaluating(self.tagger):  # dropout would drown the edit's effect
                gaps = self.gaps(self.worst(trials))
            loss = loss + self.options.reattack_weight * gaps.sum() / self.mean_words
        return Outcome(loss, logits)

    def draw(self, sentence: Sentence, labels: list[int]) -> Trial:
        """A sample of ViBA's candidates for the tags that the model has just given."""
        words, vocabulary = sentence.tokens, self.tagger.vocabulary
        every = list(rules.candidates(words, [vocabulary.labels[label] for label in labels[: len(words)]], _VIBA))
        sample = [every[i] for i in torch.randperm(len(every))[: self.options.reattack_candidates].tolist()]
        # Masking never lengthens a sentence.
        lengths = self.tagger.lengths([candidate.tokens(words) for candidate in sample])
        return Trial(words, [it for it, length in zip(sample, lengths, strict=True) if length <= vocabulary.max_length])

    def worst(self, trials: Sequence[Trial]) -> list[Trial]:
        """Each sentence with only its candidate of the widest gap."""
        if self.options.reattack_candidates == 1:
            return list(trials)
        with torch.no_grad():
            gaps = self.gaps(trials).split([len(trial.candidates) for trial in trials])
        return [Trial(words, [tried[int(gap.argmax())]]) for (words, tried), gap in zip(trials, gaps, strict=True)]

    def gaps(self, trials: Sequence[Trial]) -> Tensor:
        """For each candidate, how far the logits that Criterion 1 watches move, plus the same for Criterion 2.

        A distance, not its square, so that the pull does not fade as a gap narrows. It pulls on both sides.
        """
        pairs = [(row, words, candidate) for row, (words, tried) in enumerate(trials) for candidate in tried]
        sentences = [words for words, _ in trials]
        sentences += [candidate.tokens(words) for _, words, candidate in pairs]
        sentences += [candidate.masked(words, self.mask) for _, words, candidate in pairs]
        logits = widen(self.tagger(self.tagger.batch([Sentence(words) for words in sentences])))
        logits = logits - logits.mean(2, keepdim=True)  # a shift of all labels changes no tag
        clean, edited, masked = logits.split([len(trials), len(pairs), len(pairs)])

        places = [(row, len(words), candidate.edit["position"]) for row, words, candidate in pairs]
        row, length, j = torch.tensor(places, device=logits.device).T[..., None]  # each [candidates, 1]
        position = torch.arange(logits.shape[1], device=logits.device)  # in the edited sentence
        before = clean[row, (position - (position > j).long())]
        far = ((position - j).abs() > _VIBA.safety_distance) & (position <= length)
        return _distance(edited - before, far) + _distance(edited - masked, position == j)


def _distance(moves: Tensor, watched: Tensor) -> Tensor:
    return torch.linalg.vector_norm(moves * watched[..., None], dim=(1, 2))
