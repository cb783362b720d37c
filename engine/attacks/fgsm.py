"""The word-level baseline of "Adversarial Attack and Defense of Structured Prediction Models", its section 2.3.

One step up the gradient of the victim's loss, then the nearest word to each moved embedding.
"""

from collections.abc import Mapping
from typing import Any

import torch

from structattack.engine.attacks.consensus import ConsensusAttack
from structattack.engine.attacks.requests import VICTIM, Ask, Search
from structattack.engine.attacks.results import apply_edits
from structattack.engine.attacks.structure import Attempt, Case
from structattack.engine.data.edits import Edit
from structattack.engine.data.words import cased_like

_DEFAULT_STEP = 2.5  # on UD English EWT dev the perplexity is then 1.5 times the originals'; the paper has 1.4


class Fgsm(ConsensusAttack):
    victim_gives = frozenset({"annotate", "gradients"})

    def prepare(self, models: Mapping[str, Any], sample: list[list[str]]) -> None:
        super().prepare(models, sample)
        victim = models[VICTIM]
        self._words, self._word_id, self._vectors = ["", *victim.words], victim.word_id, victim.vectors
        # The nearest row to x maximises x.v - |v|^2 / 2. The vocabulary has zeros for digits, which make no real word.
        self._offsets = -self._vectors.square().sum(1) / 2
        self._unreal = torch.tensor([not word or "0" in word for word in self._words], device=self._vectors.device)
        self._step = (self.options.step or _DEFAULT_STEP) * float(self._vectors.norm(dim=1).mean())

    def attempt(self, case: Case) -> Search[Attempt]:
        if self.options.budget is not None and self.options.budget < 3:
            return Attempt("budget")
        words = case.sentence.tokens
        (gradient,) = yield Ask(VICTIM, "gradients", [case.clean])
        case.record["queries"] += 1
        edits = self._nearest(words, gradient * (self._step / gradient.norm().clamp(min=1e-30)))
        if not edits:
            return Attempt("resisted")
        (annotated,) = yield Ask(VICTIM, "annotate", [apply_edits(words, edits)])
        case.record["queries"] += 1
        return Attempt("resisted", edits, annotated)

    def _nearest(self, words: list[str], step: torch.Tensor) -> list[Edit]:
        ids = torch.tensor(list(map(self._word_id, words)), device=step.device)
        closeness = torch.addmm(self._offsets, self._vectors[ids] + step, self._vectors.T)
        staying = closeness.gather(1, ids[:, None])[:, 0]
        best, nearest = closeness.masked_fill_(self._unreal, -torch.inf).max(1)
        moved = ((best > staying) & (nearest != ids)).nonzero()[:, 0].tolist()
        tokens = [self._words[number] for number in nearest.tolist()]
        return [{"op": "replace", "position": i, "token": cased_like(tokens[i], words[i])} for i in moved]
