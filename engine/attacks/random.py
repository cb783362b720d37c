"""The control for a trained attacker: words inserted, replaced and deleted at random."""

from collections.abc import Mapping
from random import Random as Generator
from typing import Any

from structattack.engine.attacks.requests import Search
from structattack.engine.attacks.rewriting import RewritingAttack


class Random(RewritingAttack):
    def prepare(self, models: Mapping[str, Any], sample: list[list[str]]) -> None:
        super().prepare(models, sample)
        self._words = [word for words in sample for word in words]

    def write(self, words: list[str], seed: int) -> Search[list[list[str]]]:
        yield from ()
        rng = Generator(seed)

        def edit(word: str) -> list[str]:
            if rng.random() >= self.options.changed_share:
                return [word]
            new = rng.choice(self._words or words)
            return rng.choice([[new, word], [new], []])

        return [[new for word in words for new in edit(word)] or words for _ in range(self.options.samples)]
